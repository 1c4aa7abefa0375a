// What MLIR's C API lacks: named passes with options, the tools' mains, and a few accessors.

#include "IpuDialect.h"
#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Remarks.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"
#include <map>

using namespace mlir;

// registry.rs mirrors these two.
struct IpuOption {
  MlirStringRef key;
  MlirStringRef text; // The help or, when a pass runs, the value.
};

struct IpuPass {
  MlirStringRef name, summary;
  const IpuOption *options;
  size_t optionCount;
  bool writesUpstream;
  const void *rust;
};

extern "C" void ipu_insert_dialects(MlirDialectRegistry registry);
extern "C" void ipu_insert_upstream_dialects(MlirDialectRegistry registry);
// Returns the new module, the same if nothing changes, or null once it has emitted an error.
extern "C" MlirModule ipu_run_pass(const void *rust, MlirModule module,
                                   const IpuOption *given, size_t count, bool isInPipeline);
// Returns false once it has emitted an error.
extern "C" bool ipu_check_function(MlirOperation function);

namespace {

// MLIR checks a module's symbol uses last, when every op is known to be valid on its own.
struct WholeFunction : SymbolUserOpInterface::ExternalModel<WholeFunction, func::FuncOp> {
  LogicalResult verifySymbolUses(Operation *function, SymbolTableCollection &) const {
    return success(ipu_check_function(wrap(function)));
  }
};

// Leads from a context to what Rust knows of it.
struct Host : DialectInterface::Base<Host> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Host)
  Host(Dialect *dialect, const void *rust) : Base(dialect), rust(rust) {}
  const void *rust;
};

struct NoEffects : MemoryEffectOpInterface::FallbackModel<NoEffects> {
  void getEffects(Operation *, SmallVectorImpl<MemoryEffects::EffectInstance> &) const {}
};

// `OPERANDS ATTRIBUTES : TYPES -> TYPES`, as most of nn is written.
ParseResult parseDefined(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  SMLoc start = parser.getCurrentLocation();
  return failure(parser.parseOperandList(operands) || parser.parseOptionalAttrDict(state.attributes) ||
                 parser.parseColon() ||
                 (!operands.empty() && (parser.parseTypeList(types) || parser.parseArrow())) ||
                 parser.parseTypeList(state.types) ||
                 parser.resolveOperands(operands, types, start, state.operands));
}

void printDefined(Operation *op, OpAsmPrinter &printer, StringRef) {
  printer << op->getName().getStringRef() << (op->getNumOperands() ? " " : "") << op->getOperands();
  printer.printOptionalAttrDict(op->getAttrs());
  printer << " : " << op->getOperandTypes() << (op->getNumOperands() ? " -> " : "")
          << op->getResultTypes();
}

void define(StringRef mnemonic, ExtensibleDialect *dialect) {
  auto op = DynamicOpDefinition::get(
      mnemonic, dialect, ipu::verifyOp, [](Operation *) { return success(); }, parseDefined, printDefined);
  op->setFoldHookFn([](Operation *op, ArrayRef<Attribute>, SmallVectorImpl<OpFoldResult> &results) {
    return ipu::foldOp(op, results);
  });
  op->getInterfaceMap().insertModels<NoEffects>();
  dialect->registerDynamicOp(std::move(op));
}

// As each dialect is loaded, gives it the ops that have no record in a .td file.
struct Definitions : DialectExtensionBase {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Definitions)
  Definitions(const void *rust, std::vector<StringRef> ops) : DialectExtensionBase({}), rust(rust), ops(ops) {}

  void apply(MLIRContext *context, MutableArrayRef<Dialect *> dialects) const override {
    for (Dialect *dialect : dialects) {
      if (isa<BuiltinDialect>(dialect))
        dialect->addInterface<Host>(rust);
      auto *extensible = dyn_cast<ExtensibleDialect>(dialect);
      for (StringRef name : ops) {
        auto [prefix, mnemonic] = name.split('.');
        if (extensible && prefix == dialect->getNamespace() && !RegisteredOperationName::lookup(name, context))
          define(mnemonic, extensible);
        // A pass on nn ops may write an op that its input does not name.
        if (dialect->getNamespace() == "nn" && prefix != "nn")
          context->getOrLoadDialect(prefix);
      }
    }
  }

  std::unique_ptr<DialectExtensionBase> clone() const override {
    return std::make_unique<Definitions>(rust, ops);
  }

  const void *rust;
  std::vector<StringRef> ops;
};

// Upstream's would also canonicalise.
std::unique_ptr<Pass> plainInliner() {
  std::unique_ptr<Pass> inliner = createInlinerPass();
  (void)inliner->initializeOptions("default-pipeline=''", [](const Twine &) { return failure(); });
  return inliner;
}

// A crash reproducer prints every option, so "not given" needs a spelling.
constexpr const char *unset = "unset";

using TextOption = detail::PassOptions::Option<std::string>;

class RustPass : public OperationPass<ModuleOp> {
public:
  RustPass(const IpuPass &pass, TypeID id) : OperationPass(id), pass(pass) {
    for (const IpuOption &option : ArrayRef(pass.options, pass.optionCount))
      options.push_back(std::make_unique<Option<std::string>>(
          *this, unwrap(option.key), llvm::cl::desc(unwrap(option.text)),
          llvm::cl::init(unset)));
  }

  StringRef getName() const override { return unwrap(pass.name); }
  StringRef getArgument() const override { return unwrap(pass.name); }
  StringRef getDescription() const override { return unwrap(pass.summary); }

  void getDependentDialects(DialectRegistry &registry) const override {
    ipu_insert_dialects(wrap(&registry));
    if (pass.writesUpstream)
      ipu_insert_upstream_dialects(wrap(&registry));
  }

  std::unique_ptr<Pass> clonePass() const override {
    auto copy = std::make_unique<RustPass>(pass, getTypeID());
    copy->isInPipeline = isInPipeline;
    return copy;
  }

  void runOnOperation() override {
    std::vector<IpuOption> given;
    for (auto &option : options)
      if (option->getValue() != unset)
        given.push_back({wrap(option->ArgStr), wrap(StringRef(option->getValue()))});
    ModuleOp module = getOperation();
    ModuleOp result =
        unwrap(ipu_run_pass(pass.rust, wrap(module), given.data(), given.size(), isInPipeline));
    if (!result)
      return signalPassFailure();
    if (result == module)
      return markAllAnalysesPreserved();
    module.getBodyRegion().takeBody(result.getBodyRegion());
    module->setDiscardableAttrs(result->getDiscardableAttrDictionary());
    result.erase();
  }

  std::vector<std::unique_ptr<Option<std::string>>> options;
  bool isInPipeline = false;

private:
  IpuPass pass;
};

struct PipelineOptions : detail::PassOptions {
  explicit PipelineOptions(ArrayRef<IpuPass> passes) {
    for (const IpuPass &pass : passes)
      for (const IpuOption &option : ArrayRef(pass.options, pass.optionCount))
        if (auto &known = byKey[unwrap(option.key)]; !known)
          known = std::make_unique<TextOption>(*this, unwrap(option.key),
                                               llvm::cl::desc(unwrap(option.text)),
                                               llvm::cl::init(unset));
  }

  std::map<StringRef, std::unique_ptr<TextOption>> byKey;
};

// The generic form and bytecode hold a path as it is, with no printer to make it relative.
struct RelativePaths : PassWrapper<RelativePaths, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RelativePaths)
  StringRef getName() const override { return "relative paths"; }

  void runOnOperation() override {
    getOperation()->walk([](Operation *op) {
      if (auto path = op->getAttrOfType<StringAttr>("file"); path && op->getName().getStringRef() == "nn.weight")
        op->setAttr("file", StringAttr::get(op->getContext(), ipu::printedPath(op, path)));
    });
  }
};

LogicalResult runWithRelativePaths(StringRef input, StringRef output, DialectRegistry &registry,
                                   const MlirOptMainConfig &given) {
  MlirOptMainConfig config = given;
  config.setPassPipelineSetupFn([&](PassManager &manager) {
    LogicalResult result = given.setupPassPipeline(manager);
    manager.addPass(std::make_unique<RelativePaths>());
    return result;
  });
  std::string error;
  auto from = openInputFile(input, &error);
  auto to = from ? openOutputFile(output, &error) : nullptr;
  if (!to) {
    llvm::errs() << error << "\n";
    return failure();
  }
  to->keep();
  return MlirOptMain(to->os(), std::move(from), registry, config);
}

TypeID passId(const IpuPass &pass) {
  static TypeIDAllocator allocator;
  static std::map<StringRef, TypeID> ids;
  auto [entry, isNew] = ids.try_emplace(unwrap(pass.name));
  if (isNew)
    entry->second = allocator.allocate();
  return entry->second;
}

} // namespace

extern "C" void ipuCheckWholeFunctions(MlirDialectRegistry registry) {
  unwrap(registry)->addExtension(+[](MLIRContext *context, func::FuncDialect *) {
    func::FuncOp::attachInterface<WholeFunction>(*context);
  });
}

// `rust` and the names must outlive every context that is made from the registry.
extern "C" void ipuAttachHost(MlirDialectRegistry wrapped, const void *rust, const MlirStringRef *ops, size_t count) {
  DialectRegistry &registry = *unwrap(wrapped);
  std::vector<StringRef> names;
  for (MlirStringRef op : ArrayRef(ops, count)) {
    names.push_back(unwrap(op));
    if (StringRef prefix = names.back().split('.').first; !registry.getDialectAllocator(prefix))
      registry.insertDynamic(prefix, [](MLIRContext *, DynamicDialect *dialect) {
        dialect->addInterfaces<ipu::AlwaysInlined>();
      });
  }
  registry.addExtension(TypeID::get<Definitions>(), std::make_unique<Definitions>(rust, names));
  func::registerInlinerExtension(registry);
}

extern "C" const void *ipuHostOf(MlirContext context) {
  return unwrap(context)->getLoadedDialect<BuiltinDialect>()->getRegisteredInterface<Host>()->rust;
}

extern "C" bool ipuInlineCalls(MlirModule module) {
  PassManager manager(unwrap(module).getContext());
  manager.addPass(plainInliner());
  return succeeded(manager.run(unwrap(module)));
}

extern "C" void ipuEmitDiagnostic(MlirLocation location, MlirStringRef text, bool isWarning) {
  (isWarning ? emitWarning(unwrap(location)) : emitRemark(unwrap(location))) << unwrap(text);
}

// For --remarks-filter.
extern "C" bool ipuWantsRemarks(MlirContext context) {
  return unwrap(context)->getRemarkEngine() != nullptr;
}

extern "C" void ipuEmitAnalysis(MlirLocation location, MlirStringRef pass, MlirStringRef text) {
  remark::analysis(unwrap(location), remark::RemarkOpts::name(unwrap(pass)).category(unwrap(pass)))
      << unwrap(text);
}

// Here and below, everything that the arguments point to must live for ever.
extern "C" void ipuRegisterPass(const IpuPass *pass) {
  if (!PassInfo::lookup(unwrap(pass->name)))
    registerPass([pass, id = passId(*pass)] { return std::make_unique<RustPass>(*pass, id); });
}

extern "C" void ipuRegisterPipeline(MlirStringRef name, MlirStringRef summary,
                                    const IpuPass *first, size_t count) {
  ArrayRef<IpuPass> passes(first, count);
  for (const IpuPass &pass : passes)
    ipuRegisterPass(&pass);
  if (PassPipelineInfo::lookup(unwrap(name)))
    return;

  auto expand = [=](OpPassManager &manager, StringRef text,
                    function_ref<LogicalResult(const Twine &)> fail) {
    if (manager.getOpName().value_or("builtin.module") != "builtin.module")
      return fail(unwrap(name) + " runs on builtin.module");
    PipelineOptions given(passes);
    std::string error;
    llvm::raw_string_ostream errors(error);
    if (failed(given.parseFromString(text, errors)))
      return fail(error);
    manager.addPass(plainInliner());
    for (const IpuPass &pass : passes) {
      auto instance = std::make_unique<RustPass>(pass, passId(pass));
      instance->isInPipeline = true;
      for (auto &option : instance->options)
        *option = given.byKey[option->ArgStr]->getValue();
      manager.addPass(std::move(instance));
    }
    return success();
  };
  registerPassPipeline(unwrap(name), unwrap(summary), expand,
                       [=](function_ref<void(const detail::PassOptions &)> show) {
                         show(PipelineOptions(passes));
                       });
}

extern "C" bool ipuOptMain(int argc, char **argv, MlirDialectRegistry registry,
                           MlirStringRef version, MlirStringRef overview) {
  // The options so far are those of LLVM's back end, which no pass here runs.
  for (auto &[name, option] : llvm::cl::getRegisteredOptions())
    if (name != "help" && name != "version" && option->getOptionHiddenFlag() == llvm::cl::NotHidden)
      option->setHiddenFlag(llvm::cl::Hidden);
  llvm::cl::SetVersionPrinter([=](llvm::raw_ostream &out) {
    out << unwrap(version) << " (MLIR " LLVM_VERSION_STRING ")\n";
  });
  // These need a build of MLIR with assertions, or one that is linked dynamically.
  MlirOptMainConfig::registerCLOptions(*unwrap(registry));
  registerPassManagerCLOptions();
  for (StringRef name : {"load-dialect-plugin", "load-pass-plugin", "mlir-enable-debugger-hook",
                         "mlir-pass-statistics-display"})
    if (auto *option = llvm::cl::getRegisteredOptions().lookup(name))
      option->setHiddenFlag(llvm::cl::ReallyHidden);
  auto [input, output] = registerAndParseCLIOptions(argc, argv, unwrap(overview), *unwrap(registry));
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  bool isRaw = config.shouldEmitBytecode() || OpPrintingFlags().shouldPrintGenericOpForm();
  if (isRaw && !config.shouldShowDialects() && !config.shouldListPasses())
    return succeeded(runWithRelativePaths(input, output, *unwrap(registry), config));
  return succeeded(MlirOptMain(argc, argv, input, output, *unwrap(registry)));
}

extern "C" bool ipuLanguageServerMain(int argc, char **argv, MlirDialectRegistry registry) {
  return succeeded(MlirLspServerMain(argc, argv, *unwrap(registry)));
}

// The text of an `Ipu_TextAttr` called `name`; null for any other attribute.
extern "C" MlirAttribute ipuTextOfAttribute(MlirAttribute attribute, MlirStringRef name) {
  Attribute text;
  if (unwrap(attribute).getAbstractAttribute().getName() == unwrap(name))
    unwrap(attribute).walkImmediateSubElements([&](Attribute inner) { text = inner; },
                                               [](Type) {});
  return wrap(text);
}

extern "C" MlirAttribute ipuAttributeWithText(MlirAttribute model, MlirStringRef text) {
  Attribute string = StringAttr::get(unwrap(model).getContext(), unwrap(text));
  SmallVector<Attribute> attributes;
  SmallVector<Type> types;
  unwrap(model).walkImmediateSubElements(
      [&](Attribute inner) { attributes.push_back(isa<StringAttr>(inner) ? string : inner); },
      [&](Type inner) { types.push_back(inner); });
  return wrap(unwrap(model).replaceImmediateSubElements(attributes, types));
}

extern "C" bool ipuDenseBytes(MlirAttribute attribute, MlirStringRef *bytes) {
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(unwrap(attribute));
  if (dense)
    *bytes = {dense.getRawData().data(), dense.getRawData().size()};
  return bool(dense);
}

extern "C" bool ipuResourceBytes(MlirAttribute attribute, MlirStringRef *bytes) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(unwrap(attribute));
  const AsmResourceBlob *blob = resource ? resource.getRawHandle().getBlob() : nullptr;
  if (blob)
    *bytes = {blob->getData().data(), blob->getData().size()};
  return blob;
}

extern "C" bool ipuHasPlainStrides(MlirType memref) {
  auto map = dyn_cast<AffineMapAttr>(cast<MemRefType>(unwrap(memref)).getLayout());
  return map && map.isIdentity();
}
