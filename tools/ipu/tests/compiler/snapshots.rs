//! The IR of every stage. After an intended change, run with `INSTA_UPDATE=always`.

use crate::support::ipu;

#[test]
fn every_stage_of_a_transformer_block() {
    for stage in ["nn", "rewritten", "precision", "planned", "tile", "vertices", "placed"] {
        let (code, ir, errors) = ipu(&format!(
            "compile Pipeline/Inputs/block.mlir --tiles 4 --precision f16 --emit {stage}"
        ));
        assert_eq!(code, 0, "{errors}");
        insta::assert_snapshot!(stage, ir);
    }
}

#[test]
fn the_assembly_of_a_product() {
    let (code, ir, errors) = ipu(
        "compile Pipeline/Inputs/mlp.mlir --tiles 16 --precision f16 --host-layout packed --emit asm",
    );
    assert_eq!(code, 0, "{errors}");
    insta::assert_snapshot!("asm", ir);
}
