//! Precisions that are given to ops by name.

use crate::support::{Builder, listing};
use ipu_nn::Binary::{Add, Mul};
use ipu_precision::Precision::{self, F8, F16, F32};
use ipu_precision::assign_pinned;

/// `contract2`, `add4`, `contract6` and `mul8`.
fn chain(x: f32) -> Builder {
    let mut b = Builder::default();
    let x = b.input(&[1, 2], &[x, 2.0]);
    let y = b.through_product(x);
    let y = b.with_scalar(Add, y, 1.0);
    let y = b.through_product(y);
    let y = b.with_scalar(Mul, y, 1e6);
    b.output(y);
    b
}

fn pinned(b: &Builder, default: Precision, pins: &[(&str, Precision)]) -> Result<String, String> {
    let pins: Vec<_> = pins.iter().map(|&(name, precision)| (name.to_owned(), precision)).collect();
    let assigned =
        assign_pinned(&b.graph, (default, usize::MAX), std::slice::from_ref(&b.inputs), &pins);
    assigned.map(|graph| listing(&graph)).map_err(|error| error.message)
}

#[test]
fn a_pin_overrides_any_default_for_its_op_alone() {
    let program = |default, pin| pinned(&chain(1.0), default, &[("contract2", pin)]).unwrap();
    assert_eq!(program(F16, F32), "contract:f32 cast:f16 add:f16 contract:f16 cast:f32 mul:f32");
    assert_eq!(program(F32, F16), "cast:f16 contract:f16 cast:f32 add:f32 contract:f32 mul:f32");
    assert_eq!(
        program(F16, F8),
        "cast:f8E4M3FNUZ[-5] contract:f16 add:f16 contract:f16 cast:f32 mul:f32"
    );
    assert_eq!(
        program(F8, F16),
        "cast:f16 contract:f16 add:f16 cast:f8E4M3FNUZ[-5] contract:f16 cast:f32 mul:f32"
    );
}

#[test]
fn a_pin_that_cannot_hold_is_named() {
    let refused = |x, pins: &[(&str, Precision)], reason: &str| {
        let message = pinned(&chain(x), F16, pins).unwrap_err();
        let (name, precision) = pins[pins.len() - 1];
        assert!(message.contains(&format!("{name}={precision}")), "{message}");
        assert!(message.contains(reason), "{message}");
    };
    refused(1.0, &[("missing", F32)], "no op has that name");
    refused(1.0, &[("constant1", F32)], "at run time");
    refused(1.0, &[("add4", F8)], "only a product");
    refused(1.0, &[("mul8", F16)], "too large for f16");
    refused(1.0, &[("add4", F16), ("add4", F32)], "also pinned to f16");
    refused(1e30, &[("contract2", F8)], "any f8 scales");
}
