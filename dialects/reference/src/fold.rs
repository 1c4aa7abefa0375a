//! What an op can be replaced with, by a look at its operands. No fold changes a bit of a result.

use ipu_nn::{Binary, MAX_INLINE_BYTES, Op, Tensor, TensorType};
use ipu_ops::Definitions;

/// An operand, as a fold sees it.
pub struct Known {
    /// Its type.
    pub ty: TensorType,
    /// The op that gives it, and the type of that op's first operand.
    pub source: Option<(Op, Option<TensorType>)>,
}

/// What stands for an op's result.
#[derive(Debug, PartialEq)]
pub enum Fold {
    /// The operand at this place.
    Operand(usize),
    /// What the op that gives its first operand takes: this op undoes that one.
    Undone,
    /// The same op, on what that op takes.
    Skipped,
    /// These values.
    Constant(Tensor),
}

impl Known {
    fn constant(&self) -> Option<&Tensor> {
        if let Some((Op::Constant(value), _)) = &self.source { Some(value) } else { None }
    }

    /// Bit for bit, so 0 is not -0.
    fn is_all(&self, value: f32) -> bool {
        self.constant().is_some_and(|it| {
            *it == Tensor::from_f32(self.ty.clone(), &vec![value; self.ty.elements()])
        })
    }
}

/// `None` if nothing simpler is known.
pub fn fold(op: &Op, operands: &[Known]) -> Option<Fold> {
    let types: Vec<_> = operands.iter().map(|it| &it.ty).collect();
    let (result, first) = (op.result_type(&types).ok()?, operands.first()?);
    let constants: Option<Vec<_>> = operands.iter().map(Known::constant).collect();
    if let Some(constants) =
        constants.filter(|_| result.bytes() <= MAX_INLINE_BYTES && !result.dtype.is_f8())
    {
        return crate::apply(op, &constants).ok().map(Fold::Constant);
    }
    if let Some(place) =
        equal_operand(op, operands, &types).filter(|&it| types.get(it) == Some(&&result))
    {
        return Some(Fold::Operand(place));
    }
    let (before, original) = first.source.as_ref()?;
    match (before, op) {
        (Op::Reshape { .. }, Op::Reshape { .. }) => {
            Some(if *original == Some(result) { Fold::Undone } else { Fold::Skipped })
        }
        (Op::Transpose { permutation: inner }, Op::Transpose { permutation: outer }) => {
            outer.iter().map(|&axis| inner[axis]).is_sorted().then_some(Fold::Undone)
        }
        _ => None,
    }
}

/// It counts only if it also has the result's type.
fn equal_operand(op: &Op, operands: &[Known], types: &[&TensorType]) -> Option<usize> {
    let beside = |neutral: f32| (0..2).find(|&place| operands[1 - place].is_all(neutral));
    match op {
        Op::Cast(_) | Op::Reshape { .. } | Op::Concat { .. } => Some(0),
        Op::Transpose { permutation } => permutation.is_sorted().then_some(0),
        Op::Slice { steps, .. } => steps.iter().all(|&step| step == 1).then_some(0),
        Op::Binary(Binary::Mul) => beside(1.0),
        // Adding 0 would turn -0 into 0.
        Op::Binary(Binary::Add) => beside(-0.0),
        Op::Binary(Binary::Sub) => operands[1].is_all(0.0).then_some(0),
        Op::Binary(Binary::Div) => operands[1].is_all(1.0).then_some(0),
        Op::Select => [1.0, 0.0].iter().position(|&it| operands[0].is_all(it)).map(|it| it + 1),
        _ => op.definition()?.fold(types),
    }
}
