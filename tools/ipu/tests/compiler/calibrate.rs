//! `ipu calibrate`, on made-up measurements.

use crate::support::ipu;
use serde_json::{Value, json};

fn run(text: &str, options: &str) -> (i32, String, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    ipu(&format!("calibrate {}{options}", file.path().display()))
}

fn file_of(kind: &str, parameters: &Value) -> String {
    json!([{ "id": "a", "kind": kind, "parameters": parameters, "cycles": 1000 }]).to_string()
}

fn replay(kind: &str, parameters: &Value) -> Value {
    let (code, stdout, stderr) = run(&file_of(kind, parameters), " --json");
    assert_eq!(code, 0, "{stderr}");
    serde_json::from_str::<Value>(&stdout).unwrap()["points"][0].clone()
}

fn cycles(kind: &str, parameters: &Value) -> u64 {
    let point = replay(kind, parameters);
    point["simulated"].as_u64().unwrap_or_else(|| panic!("{point}"))
}

fn assert_listed(kind: &str, parameters: &Value, reason: &str) {
    let point = replay(kind, parameters);
    assert_eq!(point.get("simulated"), Some(&Value::Null), "{point}");
    assert!(point["reason"].as_str().unwrap().contains(reason), "{point}");
}

/// The formulas are ipu-stack's, fitted to its kernels on a card.
#[test]
fn our_kernels_are_near_the_published_formulas() {
    let product = 294 + 2 * 3 * (4 * 54 + 160);
    let cast = |order, separate| json!({ "op": "cast_f16_f8", "rows": 96, "columns": 64, "order": order, "separate_elements": separate });
    let cases = [
        (json!({ "op": "gemm", "m": 54, "k": 32, "n": 40 }), product, 1.03),
        (
            json!({ "op": "gemm", "m": 54, "k": 32, "n": 40, "weights": "standard" }),
            product + 192,
            1.03,
        ),
        (json!({ "op": "reduce", "elements": 480, "partials": 3 }), 282 + 60 * 15, 1.15),
        (json!({ "op": "gelu", "elements": 960 }), 330 + 4620, 1.15),
        (json!({ "op": "bias_gelu", "rows": 2, "width": 240 }), 222 + 2 * (228 + 900), 1.15),
        (json!({ "op": "add", "rows": 2, "width": 240 }), 270 + 2 * (234 + 180), 1.15),
        (json!({ "op": "layernorm", "rows": 2, "width": 240 }), 132 + 2 * (1419 + 60 + 1020), 1.15),
        (cast("row_major", true), 714 + 12 * 128, 1.15),
        (cast("row_major", false), 330 + 24 * 128, 1.15),
        (cast("amp_panels", true), 714 + 2 * (600 + 48 * 16), 1.15),
        (cast("amp_panels", false), 330 + 2 * (120 + 81 * 16), 1.15),
    ];
    for (parameters, card, most) in cases {
        let ratio = cycles("kernel", &parameters) as f64 / f64::from(card);
        assert!((0.5..=most).contains(&ratio), "{parameters}: {ratio}");
    }
}

#[test]
fn an_older_kernel_is_listed_apart() {
    let gelu = |latest| json!({ "op": "gelu", "elements": 960, "latest_version": latest });
    let [older, latest] = [false, true].map(|latest| replay("kernel", &gelu(latest)));
    assert_eq!([&older["basis"], &latest["basis"]], ["older-kernel", "kernel"]);
    assert_eq!(older["simulated"], latest["simulated"]);
}

#[test]
fn errors_are_signed() {
    for (length, error) in [(640, "1000       900  -10.0%"), (790, "1000      1050   +5.0%")] {
        let (_, stdout, _) = run(&file_of("exchange", &json!({ "scheduled_cycles": length })), "");
        assert!(stdout.contains(error), "{stdout}");
    }
}

#[test]
fn what_cannot_be_replayed_is_listed_with_its_reason() {
    let huge = i32::MAX;
    for (parameters, reason) in [
        (json!({ "op": "sort" }), "no sort kernel"),
        (json!({ "op": "gemm", "m": 4, "k": 16 }), "lacks parameters.n"),
        (json!({ "op": "gemm", "output": "packed" }), "output = \"packed\""),
        (json!({ "op": "gemm", "implementation": "poplar-sdk" }), "poplar-sdk"),
        (json!({ "op": "softmax", "rows": 1, "keys": 64 }), "division; ours takes"),
        (json!({ "op": "rearrange", "rows": 4, "columns": 32 }), "a copy; ours takes"),
        (json!({ "op": "cast_f16_f8", "columns": 32, "order": "zigzag" }), "zigzag"),
        (json!({ "op": "cast_f16_f8", "rows": huge, "columns": huge }), "elements"),
        (json!({ "op": "gelu", "elements": 1 << 20 }), "a tile cannot hold"),
        (json!({ "op": "gemm", "m": huge, "k": huge, "n": huge }), "elements"),
    ] {
        assert_listed("kernel", &parameters, reason);
    }
    assert_listed("program", &json!({ "plan_published": false }), "not published");
    assert_listed("weather", &json!({}), "weather");
}

#[test]
fn a_malformed_file_is_a_located_error() {
    let point = r#"{"id": "a", "kind": "kernel", "parameters": {}, "cycles": 1}"#;
    for (text, expected) in [
        ("[\n{".into(), "line 2 column 1"),
        ("{}".into(), "expected a sequence"),
        (r#"[{"id": "a"}]"#.into(), "missing field `kind` at line 1"),
        (format!("[{}]", point.replace('1', "0")), "nonzero"),
        (format!("[{point}, {point}]"), "point \"a\": another point has the same id"),
        (file_of("kernel", &json!({ "op": "gelu", "elements": -4 })), "\"a\": parameters.elements"),
        (file_of("program", &plan_with("/up/grid_m", json!(0))), "parameters.up.grid_m must be"),
    ] {
        let (code, stdout, stderr) = run(&text, " --json");
        assert!(code == 1 && stdout.is_empty() && stderr.contains(expected), "{stderr}");
    }
}

fn plan() -> Value {
    let pins = |n, k| {
        json!({
            "grid_m": 2, "grid_n": n, "grid_k": k, "result_split_m": k, "result_split_n": 1,
            "weight_home": "standard", "remote_partials_per_round": k - 1,
        })
    };
    json!({
        "workload": "mlp", "plan_published": true, "tokens": 96, "width": 64, "hidden": 256,
        "tiles": 16, "up": pins(4, 2), "down": pins(2, 4),
        "scheduled_exchange_cycles": null, "scheduled_reduction_rounds": null,
    })
}

fn plan_with(path: &str, value: Value) -> Value {
    let mut plan = plan();
    *plan.pointer_mut(path).unwrap() = value;
    plan
}

#[test]
fn a_plan_takes_its_kernels_and_its_published_lengths() {
    let plan = plan_with("/scheduled_exchange_cycles", json!([1000, 2000, 3000, 4000]));
    let point = replay("program", &plan);
    assert_eq!(point["basis"], "published-schedules");
    // Each tile's products have 8 panels and 48 rows. It sums and activates 24 × 64
    // elements, and then sums 12 × 32.
    let kernel = |parameters| cycles("kernel", &parameters);
    let kernels = 2 * kernel(json!({ "op": "gemm", "m": 48, "k": 32, "n": 64 }))
        + kernel(json!({ "op": "reduce", "elements": 24 * 64, "partials": 2 }))
        + kernel(json!({ "op": "gelu", "elements": 24 * 64 }))
        + kernel(json!({ "op": "reduce", "elements": 12 * 32, "partials": 4 }));
    let copies = point["simulated"].as_u64().unwrap() - kernels - 10_000 - 4 * 260;
    assert!((0..3000).contains(&copies), "{copies}");

    assert_eq!(point["on_our_schedules"], cycles("program", &self::plan()));
    // Two multicasts of 16 × 64 weights, and the route to the last receiver.
    let weights = json!({ "name": "up weights", "published": 1000, "ours": 2 * 512 + 71 });
    assert_eq!(point["schedules"][0], weights);
}

#[test]
fn a_plan_takes_the_measured_times_of_its_kernels() {
    let product = json!({ "op": "gemm", "m": 48, "k": 32, "n": 64 });
    let ours = cycles("kernel", &product);
    let with_product = |measured: u64| {
        let points = json!([
            { "id": "plan", "kind": "program", "parameters": plan(), "cycles": 1 },
            { "id": "product", "kind": "kernel", "parameters": product, "cycles": measured },
        ]);
        let report: Value = serde_json::from_str(&run(&points.to_string(), " --json").1).unwrap();
        let plan = report["points"].as_array().unwrap().iter().find(|it| it["id"] == "plan");
        plan.unwrap()["simulated"].as_u64().unwrap()
    };
    // It has two such products.
    assert!((with_product(3 * ours) - with_product(ours)).abs_diff(4 * ours) < ours / 10);
}

#[test]
fn each_round_of_a_sum_is_an_exchange() {
    let mut plan = plan_with("/down/remote_partials_per_round", json!(1));
    assert!(cycles("program", &plan) > cycles("program", &self::plan()) + 2 * (260 + 282));
    plan["scheduled_reduction_rounds"] = json!([700, null, 900]);
    let point = replay("program", &plan);
    let schedules = point["schedules"].as_array().unwrap();
    let published: Value = schedules.iter().map(|one| one["published"].clone()).collect();
    assert_eq!(published, json!([null, null, null, 700, null, 900]));
    assert_eq!(point["basis"], "our-schedules");
}

#[test]
fn a_plan_that_cannot_hold_is_listed() {
    for (path, value, reason) in [
        ("/tiles", json!(8), "needs 16 tiles"),
        ("/up/grid_k", json!(i32::MAX), "does not compile"),
        ("/up/result_split_n", json!(2), "more parts than grid_k"),
        ("/tokens", json!(1_000_000), "cannot hold"),
        ("/tokens", json!(5000), "does not compile"),
        ("/scheduled_exchange_cycles", json!([1]), "are not of up weights"),
        ("/scheduled_reduction_rounds", json!([1, 2]), "takes 2 rounds"),
    ] {
        assert_listed("program", &plan_with(path, value), reason);
    }
}
