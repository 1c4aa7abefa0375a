//! Compiles both dialects from their `.td` files, and the C++ glue.

fn main() {
    ipu_dialect_build::compile_dialect("nn", "td/NnOps.td");
    ipu_dialect_build::compile_dialect("tile", "td/TileOps.td");
    ipu_dialect_build::compile_glue("glue", "src/ffi/glue.cpp");
}
