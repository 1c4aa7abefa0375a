//! The layout of the workspace.

use serde_json::Value;
use std::path::Path;
use std::process::Command;

/// Imports run from earlier ones to later ones.
const FOLDERS: [&str; 6] = ["tools", "lowering", "passes", "dialects", "targets", "support"];

fn crates() -> Vec<Value> {
    let arguments = ["metadata", "--format-version", "1", "--no-deps", "--offline"];
    let printed = Command::new(env!("CARGO")).args(arguments).output().unwrap().stdout;
    let metadata: Value = serde_json::from_slice(&printed).unwrap();
    metadata["packages"].as_array().unwrap().clone()
}

fn folder(one: &Value) -> &Path {
    Path::new(one["manifest_path"].as_str().unwrap()).parent().unwrap()
}

fn layer(folder: &Path) -> usize {
    FOLDERS.iter().position(|name| folder.parent().unwrap().ends_with(name)).unwrap()
}

#[test]
fn imports_run_one_way() {
    let mut edges = 0;
    for one in crates() {
        // A test may take the real thing from above, as the planner's takes a lowering.
        for used in one["dependencies"].as_array().unwrap().iter().filter(|it| it["kind"] != "dev")
        {
            let Some(path) = used["path"].as_str() else { continue };
            assert!(
                layer(folder(&one)) <= layer(path.as_ref()),
                "{} imports {}",
                one["name"],
                used["name"]
            );
            edges += 1;
        }
    }
    assert!(edges > 50);
}

#[test]
fn each_crate_is_named_for_its_folder() {
    for one in crates().iter().filter(|one| one["name"] != "ipu") {
        assert_eq!(one["name"], format!("ipu-{}", folder(one).file_name().unwrap().display()));
    }
}
