// What the classes of IpuDialect.td call. Every decision is made in Rust.

#pragma once

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/ExtensibleDialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Transforms/InliningUtils.h"

// Defined by the ipu-mlir crate. Each says why it failed through `reply`.
extern "C" {
bool ipu_verify_op(MlirOperation op, MlirStringCallback reply, void *replyTo);
bool ipu_verify_symbol_use(MlirOperation op, MlirOperation symbol,
                           MlirStringCallback reply, void *replyTo);
// On success, the reply is the canonical text.
bool ipu_canonical_text(MlirStringRef attribute, MlirStringRef text,
                        MlirStringCallback reply, void *replyTo);
// Sets one of the two, or neither if it has changed the op in place.
bool ipu_fold(MlirOperation op, MlirValue *value, MlirAttribute *constant);
// The reply is the path as the IR's new file should have it.
void ipu_printed_path(MlirOperation op, MlirStringRef path, MlirStringCallback reply, void *replyTo);
}

namespace ipu {

inline void appendTo(MlirStringRef text, void *string) {
  static_cast<std::string *>(string)->append(text.data, text.length);
}

inline mlir::LogicalResult verifyOp(mlir::Operation *op) {
  std::string reason;
  if (ipu_verify_op(wrap(op), appendTo, &reason))
    return mlir::success();
  return op->emitOpError(reason);
}

inline mlir::LogicalResult foldOp(mlir::Operation *op,
                                  llvm::SmallVectorImpl<mlir::OpFoldResult> &results) {
  MlirValue value{};
  MlirAttribute constant{};
  if (!ipu_fold(wrap(op), &value, &constant))
    return mlir::failure();
  if (value.ptr)
    results.push_back(unwrap(value));
  if (constant.ptr)
    results.push_back(unwrap(constant));
  return mlir::success();
}

inline mlir::Operation *makeConstant(mlir::OpBuilder &builder, mlir::Attribute value,
                                     mlir::Type type, mlir::Location location) {
  mlir::OperationState state(location, "nn.constant");
  state.addAttribute("value", value);
  state.addTypes(type);
  return builder.create(state);
}

struct AlwaysInlined : mlir::DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(mlir::Operation *, mlir::Region *, bool, mlir::IRMapping &) const override {
    return true;
  }
  // Into the body of a loop.
  bool isLegalToInline(mlir::Region *, mlir::Region *callee, bool, mlir::IRMapping &) const override {
    return callee->hasOneBlock();
  }
};

inline mlir::ParseResult parsePath(mlir::OpAsmParser &parser, mlir::StringAttr &path) {
  std::string text;
  if (parser.parseString(&text))
    return mlir::failure();
  path = parser.getBuilder().getStringAttr(text);
  return mlir::success();
}

inline std::string printedPath(mlir::Operation *op, mlir::StringAttr path) {
  std::string text;
  ipu_printed_path(wrap(op), wrap(path.getValue()), appendTo, &text);
  return text;
}

inline void printPath(mlir::OpAsmPrinter &printer, mlir::Operation *op, mlir::StringAttr path) {
  printer.printString(printedPath(op, path));
}

template <typename Op>
struct VerifiedInRust : mlir::OpTrait::TraitBase<Op, VerifiedInRust> {
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) {
    return verifyOp(op);
  }
  static mlir::LogicalResult foldTrait(mlir::Operation *op, llvm::ArrayRef<mlir::Attribute>,
                                       llvm::SmallVectorImpl<mlir::OpFoldResult> &results) {
    return foldOp(op, results);
  }
};

inline mlir::LogicalResult verifySymbolUse(mlir::Operation *op,
                                           mlir::SymbolRefAttr name,
                                           mlir::SymbolTableCollection &tables) {
  mlir::Operation *symbol = tables.lookupNearestSymbolFrom(op, name);
  if (!symbol)
    return op->emitOpError("refers to ") << name << ", which is not defined";
  std::string reason;
  if (ipu_verify_symbol_use(wrap(op), wrap(symbol), appendTo, &reason))
    return mlir::success();
  return op->emitOpError(reason);
}

// Reads `<TEXT>` straight from the source, since the text need not be made of
// MLIR's tokens. MLIR moves past it once a dialect's attribute is parsed.
inline mlir::StringAttr parseText(mlir::AsmParser &parser,
                                  llvm::StringRef attribute) {
  llvm::SMLoc start = parser.getCurrentLocation();
  const char *open = start.getPointer(), *close = open;
  for (int depth = 0; *open == '<' && *close; ++close) {
    depth += (*close == '<') - (*close == '>' && close[-1] != '-');
    if (depth == 0)
      break;
  }
  std::string reply = "expected `<...>`";
  if (*open == '<' && *close == '>') {
    reply.clear();
    llvm::StringRef text(open + 1, close - open - 1);
    if (ipu_canonical_text(wrap(attribute), wrap(text), appendTo, &reply))
      return mlir::StringAttr::get(parser.getContext(), reply);
  }
  parser.emitError(start, "invalid #") << attribute << ": " << reply;
  return {};
}

inline mlir::ParseResult parseKeyword(mlir::AsmParser &parser,
                                      mlir::StringAttr &value) {
  llvm::StringRef keyword;
  if (parser.parseKeyword(&keyword))
    return mlir::failure();
  value = mlir::StringAttr::get(parser.getContext(), keyword);
  return mlir::success();
}

inline void printKeyword(mlir::AsmPrinter &printer, mlir::Operation *,
                         mlir::StringAttr value) {
  printer.getStream() << value.getValue();
}

inline mlir::ParseResult parseRepeat(mlir::OpAsmParser &parser,
                                     mlir::OperationState &state) {
  llvm::SmallVector<mlir::OpAsmParser::Argument> arguments;
  int64_t trips;
  auto parseArgument = [&](bool isSequence) -> mlir::ParseResult {
    llvm::SmallVector<mlir::OpAsmParser::UnresolvedOperand> operands;
    llvm::SmallVector<mlir::Type> types;
    llvm::SMLoc start = parser.getCurrentLocation();
    if (parser.parseArgument(arguments.emplace_back()) || parser.parseEqual() ||
        (isSequence ? parser.parseOperandList(operands, mlir::AsmParser::Delimiter::Square)
                    : parser.parseOperand(operands.emplace_back())) ||
        parser.parseColonTypeList(types))
      return mlir::failure();
    if (isSequence && static_cast<int64_t>(operands.size()) != trips)
      return parser.emitError(start, "needs a value for each of the ") << trips << " trips";
    mlir::Type first = arguments.back().type = types[0];
    if (types.size() == 1)
      types.resize(operands.size(), first);
    return parser.resolveOperands(operands, types, start, state.operands);
  };
  if (parser.parseInteger(trips))
    return mlir::failure();
  while (!parser.parseOptionalKeyword("carry"))
    if (parseArgument(false))
      return mlir::failure();
  state.addAttribute("trips", parser.getBuilder().getI64IntegerAttr(trips));
  state.addAttribute("carried", parser.getBuilder().getI64IntegerAttr(arguments.size()));
  while (!parser.parseOptionalKeyword("each"))
    if (parseArgument(true))
      return mlir::failure();
  return mlir::failure(parser.parseOptionalArrowTypeList(state.types) ||
                       parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
                       parser.parseRegion(*state.addRegion(), arguments));
}

inline void printRepeat(mlir::OpAsmPrinter &printer, mlir::Operation *op,
                        uint64_t trips, uint64_t carried) {
  printer << ' ' << trips;
  printer.increaseIndent();
  printer.increaseIndent();
  mlir::OperandRange rest = op->getOperands();
  for (mlir::BlockArgument argument : op->getRegion(0).getArguments()) {
    bool isCarried = argument.getArgNumber() < carried;
    mlir::OperandRange own = rest.take_front(isCarried ? 1 : trips);
    rest = rest.drop_front(own.size());
    printer.printNewline();
    printer << (isCarried ? "carry " : "each ") << argument << (isCarried ? " = " : " = [")
            << own << (isCarried ? " : " : "] : ");
    if (llvm::all_equal(own.getTypes()))
      printer << argument.getType();
    else
      llvm::interleaveComma(own.getTypes(), printer);
  }
  printer.decreaseIndent();
  printer.decreaseIndent();
  printer.printOptionalArrowTypeList(op->getResultTypes());
  printer.printOptionalAttrDictWithKeyword(op->getAttrs(), {"trips", "carried"});
  printer << ' ';
  printer.printRegion(op->getRegion(0), /*printEntryBlockArgs=*/false);
}

} // namespace ipu
