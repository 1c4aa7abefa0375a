//! The data of a report, against the package that it is of. `test_report.py` tests the page.

use crate::support::{block, compile, parse_file, testdata};
use ipu_package::Package;
use ipu_report::Report;
use serde_json::Value;

pub fn check_report(package: &Package) -> Value {
    let profile = ipu_simulator::profile(package).unwrap();
    let program = Some((package.into(), &profile));
    let data =
        Report { title: "", target: &package.target, budget: 1, program, failure: None }.data();
    let list = |value: &Value| value.as_array().unwrap().clone();

    let peaks = list(&data["memory"]["peaks"]).into_iter().map(|peak| peak[1].as_u64().unwrap());
    assert_eq!(peaks.max(), Some(package.verify().unwrap().all));

    // As the page does it.
    let mut clocks = vec![0; package.target.tiles];
    for phase in list(&data["timeline"]["phases"]) {
        let row = &data["timeline"]["rows"][phase["row"].as_u64().unwrap() as usize];
        for (tile, clock) in clocks.iter_mut().enumerate() {
            *clock = phase["barrier"].as_u64().unwrap_or(*clock) + row[tile].as_u64().unwrap_or(0);
        }
    }
    assert_eq!(clocks.into_iter().max(), Some(ipu_simulator::timing(package).cycles));
    data
}

#[test]
fn the_ops_cycles_add_up_to_the_run() {
    let data = check_report(&block());
    let ops = data["ops"].as_array().unwrap().iter();
    assert_eq!(
        data["summary"]["cycles"],
        ops.map(|op| op["cycles"].as_u64().unwrap()).sum::<u64>()
    );
}

#[test]
fn the_roofline_is_the_products_at_the_peak_rate() {
    let mlp = parse_file(&testdata("Pipeline/Inputs/mlp.mlir")).unwrap();
    let data = check_report(&compile(mlp, "tiles=32").unwrap());
    let expected = 2.0 * 256.0 * 256.0 * 1024.0 / (64.0 * 32.0);
    assert!((data["summary"]["productRoofline"].as_f64().unwrap() - expected).abs() < 0.1);
    let first = data["ops"].as_array().unwrap().iter().find(|op| op["name"] == "fc1").unwrap();
    assert_eq!(first["precision"], "f16");
    assert!(first["layout"].as_str().unwrap().contains("/16"), "a product's result is in panels");
}
