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

formulas! {
    Cosh: "nn.cosh", Statistic, libm::cosh, cosh;
    // A difference of exponentials would lose its digits near zero.
    Sinh: "nn.sinh", Statistic, libm::sinh, |x| format!("mul(tanh({x}), {})", cosh(x));
}
