//! The data of a report, against the package that it is of. `python/tests/report` tests the page.

use crate::support::{block, compile, parse_file, testdata};
use ipu_package::{Action, Package};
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

    for op in list(&data["ops"]) {
        for key in ["cycles", "exchange"] {
            let trips = list(&op["byTrip"]).into_iter().map(|trip| trip[key].as_u64().unwrap());
            assert_eq!(op[key], trips.sum::<u64>());
        }
    }
    let kernels = list(&data["kernels"]["rows"]);
    let critical = kernels.iter().map(|kernel| kernel["cycles"].as_u64().unwrap());
    assert_eq!(data["summary"]["cycles"], critical.sum::<u64>());
    for kernel in kernels.iter().filter(|it| !it["kernel"].as_str().unwrap().starts_with('(')) {
        check_assembly(package, kernel["kernel"].as_str().unwrap(), &kernel["assembly"]);
    }
    data
}

/// The report runs a call. The back end priced it, and a loop's instructions price a trip.
fn check_assembly(package: &Package, kernel: &str, assembly: &Value) {
    let launches = package.steps.iter().filter_map(|step| match step.action {
        Action::Compute { vertex, launch, .. } if package.vertices[vertex].name == kernel => {
            Some(launch)
        }
        _ => None,
    });
    let calls = launches.flat_map(|launch| package.launches[launch].variants.iter().flatten());
    let longest = calls.max_by_key(|call| call.cycles).unwrap();
    let cycles = assembly["cycles"].as_u64().unwrap();
    assert!([longest.cycles, longest.slow_cycles].contains(&cycles), "{kernel}: {cycles}");
    for one in assembly["loops"].as_array().unwrap() {
        let [own, trips] = ["cycles", "trips"].map(|key| one[key].as_u64().unwrap());
        assert!(own < cycles, "{kernel}: {one}");
        assert!(
            one["cyclesATrip"].as_u64().is_none_or(|each| each * trips == own),
            "{kernel}: {one}"
        );
    }
}

#[test]
fn a_loop_counts_the_hand_written_code_that_it_calls() {
    let kernels = parse_file(&testdata("Pipeline/assembly-kernels.mlir")).unwrap();
    let data = check_report(&compile(kernels, "").unwrap());
    let assemblies = data["kernels"]["rows"].as_array().unwrap().iter().map(|it| &it["assembly"]);
    let mut found = 0;
    for assembly in assemblies.filter(|it| it.is_object()) {
        let loops = assembly["loops"].as_array().unwrap();
        let has = |one: &Value, text: &str| {
            let mut rows =
                one["rows"].as_array().unwrap().iter().map(|row| row.as_u64().unwrap() as usize);
            rows.any(|row| assembly["rows"][row].as_str().unwrap().contains(text))
        };
        let most = loops
            .iter()
            .filter(|it| it["thread"] == "worker")
            .map(|it| it["cycles"].as_u64())
            .max();
        for caller in loops.iter().filter(|one| has(one, "call ")) {
            let callee = loops.last().unwrap();
            assert!(!has(callee, "call ") && callee["cycles"] != 0);
            assert!(caller["cycles"].as_u64() > callee["cycles"].as_u64());
            found += usize::from(Some(caller["cycles"].as_u64()) == most);
        }
    }
    assert!(found > 0);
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
