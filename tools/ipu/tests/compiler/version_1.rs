//! What users stored with the first release must open, and give the results that it gave.

use crate::support::{ipu, testdata};
use ipu_driver::npz::Arrays;
use serde_json::Value;

const FOLDER: &str = "Version1/Inputs";
/// Each stored package, and the error allowed as a share of an output's largest value.
pub const PACKAGES: [(&str, f32); 7] = [
    ("attention", 5e-3),
    ("invented", 1e-5),
    ("pool", 0.0),
    ("layers", 2e-2),
    ("wide", 2e-3),
    ("casts", 0.0),
    ("mixed", 3e-3),
];

fn succeeds(command: &str) -> String {
    let (code, stdout, stderr) = ipu(command);
    assert_eq!(code, 0, "{command}: {stderr}");
    stdout
}

/// Runs a file on the stored inputs of its name, and compares with the stored outputs.
fn assert_runs(file: &str, options: &str) {
    let (name, tolerance) = PACKAGES.into_iter().find(|(name, _)| file.starts_with(name)).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let result = folder.path().join("out.npz");
    succeeds(&format!(
        "run {FOLDER}/{file} --inputs {FOLDER}/{name}.in.npz -o {} {options}",
        result.display()
    ));
    let [found, expected] = [result, testdata(&format!("{FOLDER}/{name}.out.npz"))]
        .map(|path| Arrays::read(&path).unwrap().all().unwrap());
    assert!(found.keys().eq(expected.keys()), "{file}");
    for ((output, found), expected) in found.iter().zip(expected.values()) {
        assert_eq!(found.ty(), expected.ty());
        let (found, expected) = (found.to_f32(), expected.to_f32());
        let bound = tolerance * expected.iter().fold(0.0, |most, value| value.abs().max(most));
        for (found, expected) in found.into_iter().zip(expected) {
            assert!((found - expected).abs() <= bound, "{file}, {output}: {found}, not {expected}");
        }
    }
}

#[test]
fn packages_run() {
    for (name, _) in PACKAGES {
        assert_runs(&format!("{name}.ipu"), "--checked");
        // Its exchange has words of two bytes, which no instruction moves.
        if name != "invented" {
            assert_runs(&format!("{name}.ipu"), "--engine instructions");
        }
    }
}

#[test]
fn ir_of_every_stage_runs() {
    for stage in ["nn", "rewritten", "precision", "planned", "tile", "vertices", "placed"] {
        assert_runs(&format!("attention.{stage}.mlir"), "--checked");
    }
    for file in
        ["attention.placed.mlirbc", "invented.nn.mlir", "invented.placed.mlir", "pool.placed.mlir"]
    {
        assert_runs(file, "--checked");
    }
}

#[test]
fn a_target_file_still_describes_its_machine() {
    let options = format!("--target {FOLDER}/invented.toml --tiles 3");
    let report = succeeds(&format!("run Pipeline/Inputs/block.mlir {options} --check"));
    assert!(report.contains("on 3 tiles of invented"), "{report}");
}

#[test]
fn a_profile_answers_queries() {
    let query =
        format!("profile {FOLDER}/attention.profile --critical-path --group-by kind --json");
    let table: Value = serde_json::from_str(&succeeds(&query)).unwrap();
    let rows = table["rows"].as_array().unwrap().iter();
    assert_eq!(rows.map(|row| row["work_cycles"].as_u64().unwrap()).sum::<u64>(), 13_211);
}

#[test]
fn a_record_verifies() {
    let folder = testdata(FOLDER);
    let verdict = succeeds(&format!(
        "compare --verify {FOLDER}/experiment.record.json --folder {}",
        folder.display()
    ));
    assert!(verdict.contains("pass"), "{verdict}");
}
