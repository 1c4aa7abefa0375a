//! Build-script helper that turns a TableGen dialect into linkable code.
//!
//! The dialect's `.td` file includes `IpuDialect.td` and derives from its classes,
//! whose verifiers and attribute parsers call into Rust. Then `build.rs` says:
//!
//! ```no_run
//! ipu_dialect_build::compile_dialect("nn", "td/NnOps.td");
//! ```

use std::path::{Path, PathBuf};
use std::process::{Command, exit};
use std::{env, fmt::Display, fs};

const INCLUDES: [(&str, &str); 2] = [
    ("IpuDialect.td", include_str!("../include/IpuDialect.td")),
    ("IpuDialect.h", include_str!("../include/IpuDialect.h")),
];

const DIALECT_SOURCE: &str = include_str!("../include/Dialect.cpp.in");

const GENERATORS: [&str; 6] =
    ["dialect-decls", "dialect-defs", "attrdef-decls", "attrdef-defs", "op-decls", "op-defs"];

/// Generates, compiles and links the dialect `name` that `definition` defines.
///
/// The crate can then call the C function `mlirGetDialectHandle__NAME__`.
/// A failure stops the build.
pub fn compile_dialect(name: &str, definition: impl AsRef<Path>) {
    let definition = definition.as_ref();
    println!("cargo::rerun-if-changed={}", definition.display());
    let directory = prepare_directory(name);
    for generator in GENERATORS {
        run_tblgen(generator, name, definition, &directory);
    }
    let source = directory.join("Dialect.cpp");
    write(&source, &DIALECT_SOURCE.replace("@NAME@", name).replace("@CLASS@", &class_name(name)));
    compile(name, &source, &directory);
}

/// Compiles and links a C++ file that uses MLIR, for what the C API lacks.
///
/// A failure stops the build.
pub fn compile_glue(name: &str, source: impl AsRef<Path>) {
    let source = source.as_ref();
    println!("cargo::rerun-if-changed={}", source.display());
    compile(name, source, &prepare_directory(name));
}

/// `my_ops` gives `MyOpsDialect`.
fn class_name(dialect: &str) -> String {
    let words = dialect.split('_').filter_map(|word| word.split_at_checked(1));
    words.map(|(first, rest)| first.to_uppercase() + rest).collect::<String>() + "Dialect"
}

fn prepare_directory(name: &str) -> PathBuf {
    let out = env::var_os("OUT_DIR").unwrap_or_else(|| stop("call this from a build script"));
    let directory = Path::new(&out).join(name);
    fs::create_dir_all(&directory)
        .unwrap_or_else(|error| stop(format!("cannot create {}: {error}", directory.display())));
    for (file, text) in INCLUDES {
        write(&directory.join(file), text);
    }
    directory
}

fn run_tblgen(generator: &str, dialect: &str, definition: &Path, directory: &Path) {
    let status = Command::new(llvm("bin/mlir-tblgen"))
        .arg(format!("--gen-{generator}"))
        .args([format!("--dialect={dialect}"), format!("--attrdefs-dialect={dialect}")])
        .args([Path::new("-I"), &llvm("include"), Path::new("-I"), directory])
        .args([definition, Path::new("-o"), &directory.join(format!("{generator}.inc"))])
        .status()
        .unwrap_or_else(|error| stop(format!("cannot run mlir-tblgen: {error}")));
    if !status.success() {
        stop(format!("mlir-tblgen rejected {}", definition.display()));
    }
}

fn compile(name: &str, source: &Path, directory: &Path) {
    let mut build = cc::Build::new();
    let clang = llvm("bin/clang++");
    if env::var_os("CXX").is_none() && clang.exists() {
        build.compiler(clang);
    }
    // Glue does little work, and optimising it would double the time to build it.
    // NDEBUG must match the libraries, whose classes change with it.
    build
        .cpp(true)
        .std("c++17")
        .opt_level(0)
        .debug(false)
        .warnings(false)
        .define("NDEBUG", None)
        .flag("-fno-exceptions")
        .include(llvm("include"))
        .include(directory)
        .file(source)
        .compile(&format!("ipu_{name}"));
}

fn llvm(file: &str) -> PathBuf {
    Path::new(ipu_find_llvm::PREFIX).join(file)
}

fn write(path: &Path, text: &str) {
    fs::write(path, text)
        .unwrap_or_else(|error| stop(format!("cannot write {}: {error}", path.display())));
}

fn stop(message: impl Display) -> ! {
    eprintln!("error: {message}");
    exit(1)
}
