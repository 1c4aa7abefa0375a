//! Finds LLVM. This script has no dependencies, so it runs early, and its advice
//! comes before the less helpful failures of the crates that bind LLVM.

use std::{env, path::PathBuf, process::Command};

const PREFIX_VARIABLE: &str = "MLIR_SYS_220_PREFIX";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed={PREFIX_VARIABLE}");
    match llvm_prefix() {
        Some(prefix) => println!("cargo::rustc-env=IPU_LLVM_PREFIX={}", prefix.display()),
        None => println!(
            "cargo::error=LLVM and MLIR 22 were not found: install llvm-22-dev, libmlir-22-dev \
             and mlir-22-tools, and set {PREFIX_VARIABLE} to their prefix, such as /usr/lib/llvm-22."
        ),
    }
}

/// Looks where mlir-sys does, so that both use the same copy.
fn llvm_prefix() -> Option<PathBuf> {
    let bin = env::var_os(PREFIX_VARIABLE).map(|prefix| PathBuf::from(prefix).join("bin"));
    let mut llvm_config = Command::new(bin.unwrap_or_default().join("llvm-config"));
    let output = llvm_config.args(["--version", "--prefix"]).output().ok()?;
    let output = String::from_utf8(output.stdout).ok()?;
    let (version, prefix) = output.trim().split_once('\n')?;
    let prefix = PathBuf::from(prefix);
    let needed = ["bin/mlir-tblgen", "include/mlir/IR/OpBase.td"];
    let is_complete = needed.iter().all(|file| prefix.join(file).exists());
    (version.starts_with("22.") && is_complete).then_some(prefix)
}
