fn main() {
    ipu_dialect_build::compile_dialect("demo", "td/DemoOps.td");
}
