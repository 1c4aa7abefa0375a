//! Finds LLVM and MLIR 22, or stops the build and says what to install.

use std::{env, path::PathBuf, process::Command};

/// The bindings read these, and without them run the `llvm-config` on PATH.
const VARIABLES: [&str; 2] = ["MLIR_SYS_220_PREFIX", "TABLEGEN_220_PREFIX"];
const PACKAGES: &str = "llvm-22-dev libmlir-22-dev mlir-22-tools libclang-22-dev libpolly-22-dev \
                        clang-22 libzstd-dev zlib1g-dev";
const FILES: [&str; 4] =
    ["bin/mlir-tblgen", "include/mlir/IR/OpBase.td", "lib/libMLIRIR.a", "lib/libclang.so"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    for variable in VARIABLES {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    let prefixes: Result<Vec<_>, _> =
        VARIABLES.into_iter().map(|variable| llvm_prefix(variable).ok_or(variable)).collect();
    match prefixes {
        Ok(prefixes) => println!("cargo::rustc-env=IPU_LLVM_PREFIX={}", prefixes[0].display()),
        Err(variable) => {
            let remedy = match env::var_os(variable) {
                Some(_) => format!("set {} to their prefix", VARIABLES.join(" and ")),
                None => "put their bin folder first on PATH".into(),
            };
            println!(
                "cargo::error=LLVM and MLIR 22 were not found: install them (on Debian 12, in \
                 /usr/lib/llvm-22, with `apt-get install {PACKAGES}`) and {remedy}."
            );
        }
    }
}

fn llvm_prefix(variable: &str) -> Option<PathBuf> {
    let bin = env::var_os(variable).map(|prefix| PathBuf::from(prefix).join("bin"));
    let mut llvm_config = Command::new(bin.unwrap_or_default().join("llvm-config"));
    let arguments = ["--version", "--prefix", "--link-static", "--libfiles"];
    let output = llvm_config.args(arguments).output().ok().filter(|it| it.status.success())?;
    let output = String::from_utf8(output.stdout).ok()?;
    let mut lines = output.lines();
    let (version, prefix) = (lines.next()?, PathBuf::from(lines.next()?));
    // Debian lists Polly's libraries, but ships them in a package of their own.
    let polly = output.contains("libPolly.a").then_some("lib/libPolly.a");
    let is_complete = FILES.into_iter().chain(polly).all(|file| prefix.join(file).exists());
    (version.starts_with("22.") && is_complete).then_some(prefix)
}
