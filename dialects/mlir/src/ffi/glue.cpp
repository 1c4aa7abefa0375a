// What MLIR's C API lacks: named passes with options, the tools' mains, and a few accessors.

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Config/llvm-config.h"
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
// Returns the new module, or null once it has emitted an error.
extern "C" MlirModule ipu_run_pass(const void *rust, MlirModule module,
                                   const IpuOption *given, size_t count);
// Returns false once it has emitted an error.
extern "C" bool ipu_check_function(MlirOperation function);

namespace {

// MLIR checks a module's symbol uses last, when every op is known to be valid on its own.
struct WholeFunction : SymbolUserOpInterface::ExternalModel<WholeFunction, func::FuncOp> {
  LogicalResult verifySymbolUses(Operation *function, SymbolTableCollection &) const {
    return success(ipu_check_function(wrap(function)));
  }
};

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
    return std::make_unique<RustPass>(pass, getTypeID());
  }

  void runOnOperation() override {
    std::vector<IpuOption> given;
    for (auto &option : options)
      if (option->getValue() != unset)
        given.push_back({wrap(option->ArgStr), wrap(StringRef(option->getValue()))});
    ModuleOp module = getOperation();
    ModuleOp result =
        unwrap(ipu_run_pass(pass.rust, wrap(module), given.data(), given.size()));
    if (!result)
      return signalPassFailure();
    module.getBodyRegion().takeBody(result.getBodyRegion());
    module->setDiscardableAttrs(result->getDiscardableAttrDictionary());
    result.erase();
  }

  std::vector<std::unique_ptr<Option<std::string>>> options;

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
    for (const IpuPass &pass : passes) {
      auto instance = std::make_unique<RustPass>(pass, passId(pass));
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
  return succeeded(MlirOptMain(argc, argv, unwrap(overview), *unwrap(registry)));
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
