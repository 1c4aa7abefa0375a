//! Elementwise ops that are a formula of the tile's own functions. A new one is an entry here,
//! and a line in the ONNX importer's table.

use crate::{Attributes, Lowering, OpDefinition, Ops, Placement, Range, Site, require_floats};
use ipu_nn::{DType, Tensor, TensorType};

/// Each has its name in the IR, its range, what it means, and an expression of `x` in f32.
macro_rules! formulas {
    ($($op:ident: $name:literal, $range:ident, $meaning:expr, $expression:expr;)*) => {
        $(
            #[doc = concat!("`", $name, "`")]
            #[derive(Debug)]
            pub struct $op;

            impl OpDefinition for $op {
                fn name() -> &'static str {
                    $name
                }

                fn read(_: &dyn Attributes, _: &TensorType) -> Result<Self, String> {
                    Ok(Self)
                }

                fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String> {
                    require_floats(operands).map(|[x]| x.clone())
                }

                fn evaluate(&self, operands: &[&Tensor], result: TensorType) -> Tensor {
                    let values = operands[0].to_f32().into_iter().map(|x| $meaning(f64::from(x)) as f32);
                    Tensor::from_floats(result, values.collect())
                }

                fn range(&self) -> Range {
                    Range::$range
                }

                fn placements(&self, site: &Site) -> Vec<Placement> {
                    site.elementwise()
                }

                fn lower(&self, operands: &[DType], _: DType) -> Result<Lowering, String> {
                    in_f32($expression, operands[0]).parse().map(Lowering::Map)
                }
            }
        )*

        pub(crate) fn add_all(ops: &mut Ops) {
            $(ops.add::<$op>();)*
        }
    };
}

fn in_f32(expression: impl Fn(&str) -> String, own: DType) -> String {
    match own {
        DType::F32 => expression("$0:f32"),
        _ => format!("{own}({})", expression(&format!("f32($0:{own})"))),
    }
}

/// Each exponential is taken as a square, so that it overflows only where the result does.
fn cosh(x: &str) -> String {
    let [rising, falling] = [0.5, -0.5].map(|factor| {
        let root = format!("exp(mul({x}, {factor}:f32))");
        format!("mul(mul({root}, 0.5:f32), {root})")
    });
    format!("add({rising}, {falling})")
}

/// `x·(1 + a·x² + b·x⁴ + c·x⁶)` within 1/8 of zero, where `elsewhere` would cancel.
fn odd_near_zero(x: &str, [a, b, c]: [f32; 3], elsewhere: &str) -> String {
    let square = format!("mul({x}, {x})");
    let term = |rest, term| format!("add(mul({square}, {rest}), {term:?}:f32)");
    let series = [b, a, 1.0].into_iter().fold(format!("{c:?}:f32"), term);
    format!("select(less({square}, 0.015625:f32), mul({x}, {series}), {elsewhere})")
}

/// `log(x + √(x² ± 1))` for a positive `x`, with no square to overflow.
fn log_of_root(x: &str, sum: &str) -> String {
    let root = format!("sqrt({sum}(1.0:f32, div(div(1.0:f32, {x}), {x})))");
    format!("add(log({x}), log(add(1.0:f32, {root})))")
}

fn asinh(x: &str) -> String {
    let sign = format!("select(less({x}, 0.0:f32), -1.0:f32, 1.0:f32)");
    let far = format!("mul({sign}, {})", log_of_root(&format!("mul({x}, {sign})"), "add"));
    odd_near_zero(x, [-1.0 / 6.0, 3.0 / 40.0, -15.0 / 336.0], &far)
}

fn atanh(x: &str) -> String {
    let far = format!("mul(0.5:f32, log(div(add(1.0:f32, {x}), sub(1.0:f32, {x}))))");
    odd_near_zero(x, [1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0], &far)
}

formulas! {
    Acos: "nn.acos", Bounded, libm::acos,
        |x| format!("mul(2.0:f32, atan(sqrt(div(sub(1.0:f32, {x}), add(1.0:f32, {x})))))");
    Acosh: "nn.acosh", Bounded, libm::acosh, |x| log_of_root(x, "sub");
    Asin: "nn.asin", Bounded, libm::asin,
        |x| format!("atan(div({x}, sqrt(mul(sub(1.0:f32, {x}), add(1.0:f32, {x})))))");
    Asinh: "nn.asinh", Bounded, libm::asinh, asinh;
    Atanh: "nn.atanh", Statistic, libm::atanh, atanh;
    Cosh: "nn.cosh", Statistic, libm::cosh, cosh;
    // A difference of exponentials would lose its digits near zero.
    Sinh: "nn.sinh", Statistic, libm::sinh, |x| format!("mul(tanh({x}), {})", cosh(x));
    Tan: "nn.tan", Statistic, libm::tan, |x| format!("div(sin({x}), cos({x}))");
}
