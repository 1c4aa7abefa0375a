//! The f8 scales that a vertex takes as arguments, and so need not have in its code.

use crate::{Expr, Kernel};
use ipu_nn::DType;

impl Kernel {
    /// The operands whose scales an expression leaves open, by naming none. The output is 0.
    pub fn open_scales(&self) -> Vec<usize> {
        if self.expression().is_none() {
            return Vec::new();
        }
        let operands = [self.output_type()].into_iter().chain(self.input_types()).enumerate();
        operands.filter(|(_, dtype)| dtype.is_f8() && dtype.scale() == 0).map(|it| it.0).collect()
    }

    /// The scales that end each call's arguments, from those of the output and the inputs.
    pub fn scale_arguments(&self, operands: &[i8]) -> Vec<i8> {
        match self {
            Self::Amp(matrices) if matrices.operands.is_f8() => vec![operands.iter().sum()],
            _ => self.open_scales().into_iter().map(|operand| operands[operand]).collect(),
        }
    }

    /// The same kernel for operands of every scale.
    pub fn for_any_scales(mut self) -> Self {
        match &mut self {
            Self::Rows(rows) => {
                rows.result = rows.result.unscaled();
                open_inputs(&mut rows.of);
            }
            Self::Map(expr)
            | Self::Pack(expr)
            | Self::SumThen { expr, .. }
            | Self::Paced { expr, .. } => {
                if let Expr::Cast(result @ DType::F8 { .. }, _) = expr {
                    *result = result.unscaled();
                }
                open_inputs(expr);
            }
            _ => {}
        }
        self
    }
}

fn open_inputs(expr: &mut Expr) {
    match expr {
        Expr::Input { dtype, .. } => *dtype = dtype.unscaled(),
        Expr::Constant { .. } => {}
        Expr::Unary(_, x) | Expr::Cast(_, x) => open_inputs(x),
        Expr::Binary(_, a, b) => [a, b].into_iter().for_each(|operand| open_inputs(operand)),
        Expr::Select(operands) => operands.iter_mut().for_each(open_inputs),
    }
}
