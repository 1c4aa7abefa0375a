// Base classes for dialects whose rules are written in Rust.

#ifndef IPU_DIALECT_TD
#define IPU_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

// The glue finds the dialect's C++ class by its name: the record for the dialect
// `my_ops` must be called `MyOps_Dialect`.
class Ipu_Dialect<string dialectName> : Dialect {
  let name = dialectName;
  let cppNamespace = "::ipu::dialect_" # dialectName;
  // An op that has only a definition in Rust can join it.
  let isExtensible = 1;
  let extraClassDeclaration = [{
    ::mlir::Operation *materializeConstant(::mlir::OpBuilder &builder, ::mlir::Attribute value,
                                           ::mlir::Type type, ::mlir::Location location) override {
      return ::ipu::makeConstant(builder, value, type, location);
    }
  }];
}

def Ipu_VerifiedInRust : NativeOpTrait<"VerifiedInRust"> {
  let cppNamespace = "::ipu";
}

// An op whose verifier and folds are in Rust. The verifier runs once the ODS constraints hold.
//
// In an assembly format, `custom<Keyword>($name)` writes a string without quotes.
class Ipu_Op<Dialect dialect, string mnemonic, list<Trait> traits = []>
    : Op<dialect, mnemonic, traits # [Ipu_VerifiedInRust]> {
  // Rust builds ops by name, and C++ builders are slow to compile.
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins), [{}]>];
}

// `repeat TRIPS (carry %x = %initial : TYPE)* (each %w = [%w0, ...] : TYPES)* -> TYPES {...}`.
// The operands are the `carried` initial values, and then each sequence whole.
class Ipu_RepeatOp<Dialect dialect, Type value, list<Trait> traits>
    : Ipu_Op<dialect, "repeat", traits> {
  let arguments = (ins I64Attr:$trips, I64Attr:$carried, Variadic<value>:$inputs);
  let results = (outs Variadic<value>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let hasCustomAssemblyFormat = 1;
  let extraClassDefinition = [{
    ::mlir::ParseResult $cppClass::parse(::mlir::OpAsmParser &parser,
                                         ::mlir::OperationState &state) {
      return ::ipu::parseRepeat(parser, state);
    }
    void $cppClass::print(::mlir::OpAsmPrinter &printer) {
      ::ipu::printRepeat(printer, *this, getTrips(), getCarried());
    }
  }];
}

class Ipu_YieldOp<Dialect dialect, Type value, list<Trait> traits>
    : Ipu_Op<dialect, "yield", traits # [Terminator, HasParent<"RepeatOp">]> {
  let arguments = (ins Variadic<value>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

// `#dialect.mnemonic<TEXT>`, where Rust parses the text and gives its canonical
// form. The text may hold any characters, so long as its brackets balance.
//
// MLIR's lexer skips such text only after the attribute's name, so an assembly
// format must say `qualified($attribute)`, and no `:` may follow it. The dialect
// must set `useDefaultAttributePrinterParser`.
class Ipu_TextAttr<Dialect dialect, string name, string attrMnemonic>
    : AttrDef<dialect, name> {
  let mnemonic = attrMnemonic;
  let parameters = (ins "::mlir::StringAttr":$text);
  let hasCustomAssemblyFormat = 1;
  let extraClassDefinition = [{
    ::mlir::Attribute $cppClass::parse(::mlir::AsmParser &parser, ::mlir::Type) {
      ::mlir::StringAttr text = ::ipu::parseText(parser, name);
      return text ? get(parser.getContext(), text) : ::mlir::Attribute();
    }
    void $cppClass::print(::mlir::AsmPrinter &printer) const {
      printer.getStream() << '<' << getText().getValue() << '>';
    }
  }];
}

#endif // IPU_DIALECT_TD
