//! Profiles of real packages.

use crate::support::{block, compile, ipu, parse_file, testdata};
use ipu_package::Package;
use ipu_profile::{Filter, Group, Profile};
use serde_json::Value;

fn useful_cycles(profile: &Profile, kernel: &str) -> f64 {
    let own = profile.samples().iter().filter(|it| profile.phase_of(it).kernel.starts_with(kernel));
    own.map(|sample| sample.useful().unwrap()).sum()
}

fn mlp(options: &str) -> Package {
    compile(parse_file(&testdata("Pipeline/Inputs/mlp.mlir")).unwrap(), options).unwrap()
}

#[test]
fn every_tile_accounts_for_the_whole_run() {
    let package = block();
    let profile = ipu_simulator::profile(&package).unwrap();
    let rows = profile.summary(&Filter::default(), Group::Tile).rows;
    let totals: Vec<u64> = rows.iter().map(|row| row.by_kind.iter().sum()).collect();
    assert_eq!(totals, [ipu_simulator::timing(&package).cycles; 4]);
    for sample in profile.samples() {
        let useful = sample.useful().unwrap_or(0.0);
        assert!(useful <= sample.cycles.into(), "{:?}", profile.phase_of(sample));
    }
}

#[test]
fn useful_work_is_the_models_whatever_the_plan() {
    for options in ["tiles=13", "tiles=47"] {
        let profile = ipu_simulator::profile(&mlp(options)).unwrap();
        let expected = 2.0 * 256.0 * 256.0 * 1024.0 / 64.0; // Two products, at 64 MACs a cycle.
        assert!((useful_cycles(&profile, "amp") - expected).abs() < 1.0, "{options}");
    }
}

#[test]
fn names_and_work_come_from_the_package() {
    let mut package = block();
    package.vertices.iter_mut().for_each(|vertex| vertex.name = "foreign".into());
    package.work.clear();
    let filter = Filter { kernel: Some("foreign".into()), ..Filter::default() };
    let rows = ipu_simulator::profile(&package).unwrap().summary(&filter, Group::Kernel).rows;
    assert_eq!((rows.len(), rows[0].useful_percent, rows[0].coverage_percent), (1, None, 0.0));
}

#[test]
fn a_recorded_run_can_be_queried() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.profile").display().to_string();
    let json = |command: String| {
        let (code, stdout, stderr) = ipu(&format!("{command} --json"));
        assert_eq!(code, 0, "{stderr}");
        serde_json::from_str::<Value>(&stdout).unwrap()
    };
    let run = json(format!("run Pipeline/Inputs/block.mlir --tiles 4 --profile {path}"));
    let path_by_kind = json(format!("profile {path} --critical-path --group-by kind"));
    let rows = path_by_kind["rows"].as_array().unwrap().iter();
    assert_eq!(run["cycles"], rows.map(|row| row["work_cycles"].as_u64().unwrap()).sum::<u64>());
    assert_eq!(json(format!("profile {path} --diff {path}"))["span_change"], 0);
    for (arguments, code, message) in [
        (format!("{path} --tile 4"), 1, "there is no tile 4"),
        (format!("{path} --cycles 9..3"), 2, "a rising range"),
        (format!("{path} --trace {path}"), 2, "would overwrite"),
        ("Pipeline/Inputs/block.mlir".into(), 1, "this is not a profile"),
    ] {
        let (found, _, stderr) = ipu(&format!("profile {arguments}"));
        assert!(found == code && stderr.contains(message), "{arguments}: {stderr}");
    }
}
