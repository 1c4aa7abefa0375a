//! The registers that fused work needs, known before its vertex is generated.
//!
//! These are bounds. `ipu-vertex-ir` counts what the generated code really holds.

use crate::{Expr, Kernel};
use ipu_nn::{Binary, DType, Unary};
use ipu_target::Registers;
use std::cmp::Reverse;

impl Kernel {
    /// The most that the loop over groups holds at once, if the kernel has an expression.
    pub fn registers(&self) -> Option<Registers> {
        let expr = self.expression()?;
        let sums = matches!(self, Self::SumThen { .. });
        let float = Registers::PER_VALUE * expr.live_values(sums);
        // An address and a stride for each operand, and the counter.
        let walk = |inputs: usize| 2 * (1 + inputs) + 1;
        let integer = walk(self.input_types().len());
        // An f8 scale that the kernel does not name is an argument.
        let is_open = |dtype: DType| dtype.is_f8() && dtype.scale() == 0;
        let converts_f8 =
            |term: &&Expr| matches!(term, Expr::Cast(to, x) if is_open(*to) || is_open(x.dtype()));
        let scales = expr.terms().into_iter().filter(converts_f8).count();
        Some(match self {
            // The count of the terms, their stride and their counter.
            Self::SumThen { .. } => Registers { integer: integer + 3 + scales, float },
            Self::Rows(rows) => {
                let result = rows.result;
                // A pass that folds also holds the row's width, its total and a statistic.
                let folding = walk(expr.inputs().len()) + 1;
                let total_and_statistic = Registers::PER_VALUE + 1;
                // The last holds two statistics, and a value with its scale and its bias.
                let last = 2 + Registers::PER_VALUE * cast_values(expr.dtype(), result).max(3);
                Registers {
                    integer: integer.max(folding) + scales + usize::from(is_open(result)),
                    float: last.max(float + total_and_statistic),
                }
            }
            _ => Registers { integer: integer + scales, float },
        })
    }
}

impl Expr {
    /// The operands of the outermost op.
    pub fn operands(&self) -> Vec<&Expr> {
        match self {
            Self::Input { .. } | Self::Constant { .. } => Vec::new(),
            Self::Unary(_, x) | Self::Cast(_, x) => vec![x],
            Self::Binary(_, a, b) => vec![a, b],
            Self::Select(operands) => operands.iter().collect(),
        }
    }

    /// The places of the operands, in the order that holds the fewest values: the neediest
    /// first, as Sethi and Ullman showed. With `sums`, input 0 is a sum of terms.
    pub fn evaluation_order(&self, sums: bool) -> Vec<usize> {
        let operands = self.operands();
        let mut order: Vec<_> = (0..operands.len()).collect();
        order.sort_by_cached_key(|&place| Reverse(operands[place].need(sums)));
        order
    }

    /// An input is loaded at its first use, and stays until its last.
    fn live_values(&self, sums: bool) -> usize {
        let terms = self.terms();
        let uses = |wanted: usize| {
            let is_use =
                |term: &&&Expr| matches!(term, Self::Input { index, .. } if *index == wanted);
            terms.iter().filter(is_use).count()
        };
        self.need(sums) + (0..self.inputs().len()).filter(|&input| uses(input) > 1).count()
    }

    fn need(&self, sums: bool) -> usize {
        let own = match self {
            // It is an immediate, or is loaded where it is used.
            Self::Constant { .. } => 0,
            Self::Input { index: 0, .. } if sums => 2,
            Self::Unary(Unary::Erf | Unary::Gelu | Unary::GeluTanh, _)
            | Self::Binary(Binary::Pow, ..) => 4,
            Self::Binary(Binary::Div, x, _) if !x.dtype().is_float() => 4,
            Self::Binary(Binary::Max | Binary::Min, ..) => 3,
            Self::Unary(Unary::Relu, _) => 2,
            Self::Cast(to, x) => cast_values(x.dtype(), *to),
            _ => 1,
        };
        let mut needs: Vec<_> = self.operands().iter().map(|operand| operand.need(sums)).collect();
        needs.sort_by_key(|&need| Reverse(need));
        let with_earlier = needs.iter().filter(|&&need| need > 0).enumerate();
        with_earlier.map(|(held, need)| held + need).fold(own, usize::max)
    }
}

/// The chip converts f8 only to and from f16, so f32 takes a longer way.
fn cast_values(from: DType, to: DType) -> usize {
    match (from, to) {
        (DType::F32, DType::F8 { .. }) => 4,
        (DType::F8 { .. }, DType::F32) => 2,
        _ => 1,
    }
}
