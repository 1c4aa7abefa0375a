//! Generates each kernel's vertex as LLVM IR.
