//! Case files that are sound, and the message for each kind of mistake.

use ipu_driver::cases::{Case, Mistake, Model};

const SOUND: &str = r#"{"cases": [{
  "name": "marks", "preset": "smoke", "attrs": {"axis": 0},
  "inputs": {
    "indices": {"dtype": "uint32", "shape": [500], "dist": "uniform", "seed": 9, "min": 2, "max": 6},
    "depth": {"dtype": "uint32", "shape": [1], "data": {"kind": "values", "values": [7]}},
    "values": {"dtype": "float16", "shape": [2], "data": {"kind": "values", "values": [0.0, 1.0]}}
  },
  "outputs": {"output": {"dtype": "float16", "shape": [7, 500], "dist": "empty"}},
  "bench": {"primary": true, "metrics": [{"type": "bandwidth", "value": "numel(shapes.output) * 2"}]}
}]}"#;

fn load(bytes: impl AsRef<[u8]>) -> Result<(Case, Model), Mistake> {
    let case = ipu_driver::cases::read(bytes.as_ref(), Some("OneHot"))?.remove(0);
    case.import().map(|model| (case, model))
}

fn metric(text: &str) -> f64 {
    load(SOUND.replace("numel(shapes.output) * 2", text)).unwrap().1.metrics[0].value
}

#[test]
fn seeded_inputs_are_the_same_each_time_and_reach_both_bounds() {
    let values = |text: &str| {
        let (case, model) = load(text).unwrap();
        let [indices] = &case.inputs(&model.graph).unwrap()[..] else {
            panic!("two are constants")
        };
        indices.to_i64()
    };
    let first = values(SOUND);
    assert_eq!((first.iter().min(), first.iter().max()), (Some(&2), Some(&6)));
    assert_eq!(first, values(SOUND));
    assert_ne!(first, values(&SOUND.replace("\"seed\": 9", "\"seed\": 10")));
}

#[test]
fn metrics_follow_the_rules_of_arithmetic() {
    assert_eq!(metric("numel(shapes.output) * 2"), 7000.0);
    assert_eq!(metric("10 - 2 - 3 + 2 * shapes.output[0] / 7 / 2"), 6.0);
    assert_eq!(metric(" -(1 - shapes.output[-1])*1e1 "), 4990.0);
}

#[test]
fn files_from_windows_are_read() {
    let text = format!("\u{feff}{}", SOUND.replace('\n', "\r\n"));
    let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), wide] {
        assert_eq!(load(bytes).unwrap().0.preset(), Some("smoke"));
    }
}

#[test]
fn a_whole_number_serves_as_a_float() {
    let text = r#"{"op": "Gemm", "cases": [{"name": "scaled", "attrs": {"alpha": 2, "transB": true},
        "inputs": {"a": {"dtype": "float32", "shape": [2, 3]}, "b": {"dtype": "float32", "shape": [5, 3]}, "c": null}}]}"#;
    let graph = load(text).unwrap().1.graph;
    assert_eq!(graph[graph.outputs[0].node].ty.shape, [2, 5]);
}

#[test]
fn a_mistake_is_reported_with_its_case_and_field() {
    for (sound, wrong, expected) in [
        (
            "\"uint32\", \"shape\": [500]",
            "\"u32\", \"shape\": [500]",
            "inputs.indices.dtype: there is no element type",
        ),
        ("[500], ", "[-500], ", "inputs.indices.shape[0]: invalid value"),
        ("[500], ", "[0], ", "inputs.indices.shape: 0xui32 is empty"),
        ("[500], ", "[99999, 99999], ", "inputs.indices.shape: 99999x99999xui32 has more than"),
        ("\"seed\"", "\"sead\"", "inputs.indices.sead: unknown field"),
        ("\"uniform\"", "\"normal\"", "inputs.indices.dist: only floats"),
        ("\"min\": 2", "\"min\": -2", "inputs.indices.min: -2 is not a value of ui32"),
        ("\"max\": 6", "\"max\": 1", "inputs.indices.max: it is 1, which is below"),
        ("[7]}", "[7.5]}", "inputs.depth.data.values: 7.5 is not a value"),
        ("[7]}", "[7]}, \"constant\": false", "inputs.depth: "),
        ("[0.0, 1.0]", "[0.0]", "inputs.values.data.values: there are 1, and the shape has 2"),
        ("\"depth\":", "\"indices\":", "inputs: the name \"indices\" is empty, or is used twice"),
        ("\"axis\": 0", "\"axes\": 0", "attrs.axes: "),
        ("\"axis\": 0", "\"axis\": 5", "attrs.axis: "),
        ("\"axis\": 0", "\"axis\": null", "attrs.axis: null is not a number"),
        ("\"preset\"", "\"op\"", "op: \"smoke\" is not a supported ONNX op"),
        ("\"preset\": \"smoke\"", "\"opset\": 99", "opset: the case uses opset 99"),
        ("[7, 500]", "[500, 7]", "outputs.output.shape: it is [500, 7], but OneHot gives [7, 500]"),
        (
            "\"float16\", \"shape\": [7",
            "\"float32\", \"shape\": [7",
            "outputs.output.dtype: it is f32",
        ),
        ("\"bandwidth\"", "\"speed\"", "bench.metrics[0].type: unknown variant"),
        ("shapes.output", "shapes.y", "bench.metrics[0].value: there is no shapes.y"),
        ("* 2", "* ", "bench.metrics[0].value: expected a number"),
        ("* 2", "/ 0", "bench.metrics[0].value: it comes to inf"),
        ("* 2", "* shapes.depth[-2]", "bench.metrics[0].value: the shape [1] has no axis -2"),
    ] {
        let message = load(SOUND.replace(sound, wrong)).err().expect(wrong).to_string();
        assert!(message.starts_with(&format!("case \"marks\": {expected}")), "{wrong}: {message}");
    }
    let message = load(SOUND.replace("]}\n}]}", "]},\n}]}")).err().unwrap().to_string();
    assert!(message.contains("trailing comma at line 10"), "{message}");
}
