//! Kernels against cycle counts that follow from the published IPU21 formulas.

use ipu_nn::{DType, TensorType};
use ipu_target::Target;
use ipu_tile::{BufferType, Compute};

const SOFTMAX: &str = "softmax f16 by worker of $0:f16 where (x:f16) {
    top = peak(x); out = exp(sub(x, top)); total = sum(out);
    share = f16(div(1.0:f32, total)); out = mul(out, share)}";
/// The name decides the price of a measured kernel.
const NORM: &str = "where (x:f16, scale:f16, bias:f16) {out = add(mul(x, scale), bias)}";

/// An f16 buffer on one tile.
fn buffer(shape: &[usize], grain_and_order: &str) -> BufferType {
    let layout = format!("grid [], {grain_and_order}").parse().unwrap();
    BufferType { tensor: TensorType::new(DType::F16, shape), layout }
}

fn rows(count: usize, width: usize) -> BufferType {
    buffer(&[count, width], "grain [1, 4], order [d0, d1]")
}

fn cycles(kernel: &str, geometry: &str, inputs: &[&BufferType], output: &BufferType) -> u64 {
    let (kernel, geometry) = (&kernel.parse().unwrap(), &geometry.parse().unwrap());
    let step = Compute { kernel, geometry, inputs, output };
    step.check().unwrap();
    step.worst_cycles(&Target::named("ipu21", None).unwrap())
}

#[test]
fn a_product_pays_for_each_panel_and_each_row() {
    let panels = |shape: &[usize]| buffer(shape, "grain [1, 16], order [d1/16, d0]");
    let weights = buffer(&[288, 48], "grain [16, 16], order [d0/16, d1]");
    let found = cycles(
        "amp f16",
        "contract mk,kn->mn",
        &[&panels(&[184, 288]), &weights],
        &panels(&[184, 48]),
    );
    assert_eq!(found, 294 + 18 * 3 * (4 * 184 + 160));
}

#[test]
fn padding_is_paid_for() {
    let panels = |shape: &[usize]| buffer(shape, "grain [1, 16], order [d1/16, d0]");
    let weights = buffer(&[17, 1], "grain [16, 16], order [d0/16, d1]");
    let found =
        cycles("amp f16", "contract mk,kn->mn", &[&panels(&[5, 17]), &weights], &panels(&[5, 1]));
    assert_eq!(found, 294 + 2 * (4 * 5 + 160));
}

#[test]
fn elementwise_kernels_follow_their_formulas() {
    let (x, bias) = (&rows(3, 1152), &buffer(&[1152], "grain [4], order [d0]"));
    assert_eq!(cycles("map gelu_tanh($0:f16)", "aligned", &[x], x), 330 + 462 * 36);
    assert_eq!(cycles("map add($0:f16, $1:f16)", "aligned", &[x, x], x), 270 + 234 + 18 * 144);
    assert_eq!(
        cycles("map add($0:f16, $1:f16)", "aligned", &[x, bias], x),
        270 + 3 * (234 + 18 * 48)
    );
    assert_eq!(
        cycles("map gelu_tanh(add($0:f16, $1:f16))", "aligned", &[x, bias], x),
        222 + 3 * (228 + 90 * 48)
    );
    let norm =
        cycles(&format!("layer_norm f16 by tile of $0:f16 {NORM}"), "aligned", &[x, bias, bias], x);
    assert_eq!(norm, 132 + 3 * (1419 + 12 * 24 + 102 * 48));
    let fused = &format!("layer_norm f16 by tile of add($0:f16, $1:f16) {NORM}");
    assert_eq!(
        cycles(fused, "aligned", &[x, x, bias, bias], x),
        132 + 3 * (1476 + 30 * 24 + 126 * 48)
    );
}

#[test]
fn standardise_pays_for_its_statistics_and_the_slots_of_its_last_pass() {
    let x = &rows(3, 1152);
    let priced = |body: &str| {
        cycles(
            &format!("standardise f16 by tile of $0:f16 where (x:f16) {{{body}}}"),
            "aligned",
            &[x],
            x,
        )
    };
    // A load, a product and a store.
    let (scaled, last_pass) = ("s = sum(x); g = f16(s); out = mul(x, g)", 6 * 3 * 48);
    assert_eq!(priced(scaled), 132 + 3 * (946 + 30 * 48 + last_pass));
    assert_eq!(
        priced(&format!("t = sum(x); {scaled}")),
        132 + 3 * (1419 + 12 * 24 + 30 * 48 + last_pass)
    );
}

#[test]
fn a_sum_pays_for_each_term() {
    let sum = buffer(&[2208], "grain [4], order [d0]");
    assert_eq!(cycles("sum f16", "aligned", &[&rows(4, 2208)], &sum), 282 + 6 * 46 * (9 + 2 * 4));
}

#[test]
fn softmax_is_no_cheaper_than_the_chip_has_shown_without_the_division() {
    for (count, width) in [(1, 16), (6, 768), (23, 128)] {
        let x = &rows(count, width);
        let seen = 216 + 6 * count.div_ceil(6) * (38 + 41 * width / 16);
        assert!(cycles(SOFTMAX, "aligned", &[x], x) >= seen as u64);
    }
}

#[test]
fn gelu_pays_for_a_tail_on_the_worker_that_takes_it() {
    let gelu = |x: &BufferType| cycles("map gelu_tanh($0:f16)", "aligned", &[x], x);
    assert_eq!(gelu(&rows(1, 108)), 342 + 480 + 6 * 120);
    assert_eq!(gelu(&rows(1, 116)), 342 + 2 * 480);
}

fn in_f8(mut buffer: BufferType) -> BufferType {
    buffer.tensor.dtype = "f8E4M3FNUZ[-4]".parse().unwrap();
    buffer
}

#[test]
fn an_f8_product_has_panels_twice_as_deep() {
    let x = in_f8(buffer(&[184, 288], "grain [1, 32], order [d1/32, d0]"));
    let weights = in_f8(buffer(&[288, 48], "grain [32, 16], order [d0/32, d1]"));
    let sums = buffer(&[184, 48], "grain [1, 16], order [d1/16, d0]");
    let found = cycles("amp f8E4M3FNUZ", "contract mk,kn->mn", &[&x, &weights], &sums);
    assert_eq!(found, 294 + 9 * 3 * (4 * 184 + 160));
}

#[test]
fn kernels_that_write_f8_follow_their_formulas() {
    let writing = |family: &str, of: &str, inputs: &[&BufferType], output: &BufferType| {
        cycles(&format!("{family} f8E4M3FNUZ[-4]({of})"), "aligned", inputs, &in_f8(output.clone()))
    };
    let (x, bias) = (&rows(3, 1152), &buffer(&[1152], "grain [4], order [d0]"));
    assert_eq!(writing("map", "$0:f16", &[x], x), 330 + 24 * 72);
    assert_eq!(writing("map", "gelu_tanh($0:f16)", &[x], x), 138 + 372 + 1002 * 18);
    assert_eq!(
        writing("map", "gelu_tanh(add($0:f16, $1:f16))", &[x, bias], x),
        330 + 3 * (198 + 1104 * 6)
    );
    let halves = &buffer(&[46, 96], "grain [1, 16], order [d1/16, d0]");
    let panels = &buffer(&[46, 96], "grain [1, 32], order [d1/32, d0]");
    assert_eq!(writing("pack", "$0:f16", &[halves], panels), 330 + 3 * (120 + 81 * 8));
    assert_eq!(writing("pack", "gelu_tanh($0:f16)", &[halves], panels), 138 + 3 * (372 + 1002 * 8));
}

#[test]
fn a_paced_cast_is_faster_only_in_the_loops_that_were_measured() {
    let cast = |family: &str, x: &BufferType, y: &BufferType| {
        cycles(&format!("{family} f8E4M3FNUZ[-4]($0:f16)"), "aligned", &[x], &in_f8(y.clone()))
    };
    let x = &rows(3, 1152);
    assert_eq!(cast("paced_map", x, x), 714 + 12 * 72);
    let panels = &buffer(&[180, 96], "grain [1, 32], order [d1/32, d0]");
    let halves = &buffer(&[180, 96], "grain [1, 16], order [d1/16, d0]");
    assert_eq!(cast("paced_pack", halves, panels), 714 + 3 * (600 + 48 * 30));
    let x = &rows(180, 96);
    assert_eq!(cast("paced_pack", x, panels), cast("pack", x, panels));
}

#[test]
fn work_in_a_sum_saves_one_launch_a_store_and_at_most_a_load() {
    let terms = &buffer(&[4, 24, 96], "grain [1, 1, 16], order [d0, d2/16, d1]");
    let x = &buffer(&[24, 96], "grain [1, 16], order [d1/16, d0]");
    let packed = &in_f8(buffer(&[24, 96], "grain [1, 32], order [d1/32, d0]"));
    let sum = cycles("sum f16", "aligned", &[terms], x);
    let one_access = 24 * 96 / 4;
    for (kernel, others, output, accesses) in [
        ("map add($0:f16, $1:f16)", &[x][..], x, 2),
        ("map gelu_tanh($0:f16)", &[], x, 1),
        ("pack f8E4M3FNUZ[-4]($0:f16)", &[], packed, 1),
        ("pack f8E4M3FNUZ[-4](gelu_tanh($0:f16))", &[], packed, 1),
    ] {
        let after = cycles(kernel, "aligned", &[&[x], others].concat(), output);
        let fused =
            cycles(&format!("sum_{kernel}"), "aligned", &[&[terms], others].concat(), output);
        assert_eq!(fused, sum + after - 282 - accesses * one_access, "{kernel}");
        assert!(fused > sum.max(after), "{kernel}");
    }
}

#[test]
fn a_layer_norm_that_writes_f8_pays_for_the_loop_of_the_cast() {
    let (x, row) = (&rows(3, 1152), &buffer(&[1152], "grain [4], order [d0]"));
    let norm = |output: &BufferType| {
        let kernel = format!("layer_norm {} by tile of $0:f16 {NORM}", output.tensor.dtype);
        cycles(&kernel, "aligned", &[x, row, row], output)
    };
    assert_eq!(norm(&in_f8(x.clone())), norm(x) + 3 * 24 * 24);
}
