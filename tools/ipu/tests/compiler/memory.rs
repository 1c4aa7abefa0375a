//! What is reported when a program fits, and when it does not.

use crate::support::ipu;
use serde_json::Value;

const MLP: &str = "compile Pipeline/Inputs/mlp.mlir";

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn each_kind_of_failure_is_explained() {
    let cases = [
        ("capacity", format!("{MLP} --tiles 3")),
        ("budget", format!("{MLP} --budget 4k")),
        ("whole_chip", "compile Pipeline/Inputs/outer.mlir --tiles 2".into()),
        ("pins", "compile Transforms/Inputs/clashing-pins.mlir".into()),
        ("fragmentation", "compile Transforms/Inputs/fragmented.mlir".into()),
    ];
    for (name, command) in cases {
        let (code, stdout, stderr) = ipu(&command);
        assert_eq!((code, stdout.as_str()), (3, ""), "{stderr}");
        insta::assert_snapshot!(name, stderr);
    }
}

#[test]
fn a_failure_is_also_json() {
    let (code, stdout, _) = ipu(&format!("{MLP} --budget 4k --json"));
    assert_eq!(code, 3);
    let memory = &json(&stdout)["memory"];
    let live: u64 = memory["buffers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|buffer| buffer["size"].as_u64().unwrap())
        .sum();
    assert_eq!(memory["bytes_short"], live - 4096);
    insta::assert_snapshot!("budget_json", stdout);
}

#[test]
fn the_budget_bounds_the_placed_peak_to_the_byte() {
    let (_, placed, _) = ipu("compile Pipeline/Inputs/block.mlir --tiles 4 --emit vertices");
    let file = tempfile::Builder::new().suffix(".mlir").tempfile().unwrap();
    std::fs::write(&file, placed).unwrap();
    let command = format!("compile {} --json", file.path().display());
    let peak = json(&ipu(&command).1)["peak_bytes"]["all"].as_u64().unwrap();
    assert_eq!(ipu(&format!("{command} --budget {peak}")).0, 0);
    let (code, stdout, _) = ipu(&format!("{command} --budget {}", peak - 1));
    assert_eq!((code, &json(&stdout)["memory"]["bytes_short"]), (3, &Value::from(1)));
}

/// The peak comes from replaying the package, and the allocator counts on its own.
#[test]
fn the_reported_peak_is_what_the_allocator_finds_on_that_tile() {
    let report = json(&ipu(&format!("{MLP} --tiles 61 --json")).1);
    let folder = tempfile::tempdir().unwrap();
    let problem = folder.path().join("tile.json");
    let dump = format!(
        "{MLP} --tiles 61 --emit problem --tile {} -o {}",
        report["fullest_tile"],
        problem.display()
    );
    assert_eq!(ipu(&dump).0, 0);
    let (code, solved, errors) =
        ipu(&format!("alloc {} --capacity 949168 --json", problem.display()));
    assert_eq!(code, 0, "{errors}");
    assert_eq!(json(&solved)["results"][0]["peak_live_bytes"], report["peak_bytes"]["all"]);
}

#[test]
fn alloc_writes_a_csv_back_with_offsets_or_not_at_all() {
    let folder = tempfile::tempdir().unwrap();
    let [problem, solution] = ["problem.csv", "solution.csv"].map(|name| folder.path().join(name));
    let command = format!("alloc {} -o {}", problem.display(), solution.display());
    std::fs::write(&problem, "id,lower,upper,size\na,0,2,8\nb,1,3,8\nc,2,4,8\n").unwrap();

    let (code, _, errors) = ipu(&format!("{command} --capacity 15"));
    assert!(code == 3 && errors.contains("1 over") && !solution.exists(), "{errors}");
    let (code, summary, _) = ipu(&command);
    assert!(code == 0 && summary.contains("height 16"), "{summary}");
    let written = std::fs::read_to_string(&solution).unwrap();
    let offsets: Vec<_> = written.lines().map(|line| line.rsplit(',').next().unwrap()).collect();
    assert!(
        offsets == ["offset", "0", "8", "0"] || offsets == ["offset", "8", "0", "8"],
        "{written}"
    );

    std::fs::write(&problem, "id,lower,upper,size\na,0,2,8\nb,1,3,eight\n").unwrap();
    let (code, _, errors) = ipu(&command);
    assert!(code == 1 && errors.contains("line 3"), "{errors}");
}
