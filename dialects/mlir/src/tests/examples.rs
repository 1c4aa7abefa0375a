//! The examples in the op definitions parse and verify.

use super::parse;

/// What the examples in the op definitions may refer to.
const PRELUDE: &str = "
    #rows = #nn.layout<grid [d0:4], grain [1, 4], order [d0, d1]>
    #columns = #nn.layout<grid [d1:2], grain [1, 4], order [d0, d1]>
    nn.state @cache : tensor<4x8xf32>
    tile.vertex @relu #tile.kernel<map relu($0:f32)>";
const FUNCTION: &str = "
    func.func @example(
        %x: tensor<4x8xf32>, %row: tensor<8xf32>, %w: tensor<8x16xf32>, %ids: tensor<3xi64>,
        %placed: tensor<4x8xf32, #rows>, %a: memref<4x8xf32, #rows>,
        %w0: tensor<8x8xf32>, %w1: tensor<8x8xf32>,
        %b: memref<4x8xf32, #columns>, %c: memref<2x16xf32, #columns>) {
      %known = nn.constant dense<1.0> : tensor<4x8xf32>";

fn examples(text: &str) -> Vec<&str> {
    let blocks = text.split("```mlir").skip(1);
    let examples: Vec<_> = blocks.map(|rest| rest.split_once("```").unwrap().0.trim()).collect();
    assert!(!examples.is_empty());
    examples
}

#[test]
fn op_definitions() {
    let definitions =
        concat!(include_str!("../../td/NnOps.td"), include_str!("../../td/TileOps.td"));
    // The elementwise ops share two examples, which TableGen completes.
    let definitions = definitions
        .replace("}] # mnemonic # [{ %x,", "add %x,")
        .replace("}] # result # [{", "f32")
        .replace("}] # mnemonic # [{", "relu");
    for example in examples(&definitions) {
        let text = if example.starts_with('#') {
            format!("#example = {example}")
        } else if example.starts_with("tile.vertex") || example.starts_with("nn.state") {
            example.to_owned()
        } else {
            format!("{PRELUDE} {FUNCTION}\n{example}\nreturn }}")
        };
        parse(text).unwrap_or_else(|error| panic!("{example}\n{error}"));
    }
}
