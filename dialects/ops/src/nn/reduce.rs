use crate::rows::{mean, require_axis};
use crate::{Attribute, Attributes, Lowering, OpDefinition, Placement, Range, Site, Work};
use crate::{map_rows, require_floats};
use ipu_nn::{DType, Tensor, TensorType};
use strum::{Display, EnumIter, EnumString};

/// `nn.reduce`, which leaves its axis with extent 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reduce {
    /// What it makes of a row.
    pub kind: Reduction,
    /// The axis of the rows.
    pub axis: usize,
}

/// What a [`Reduce`] makes of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Reduction {
    /// Added in f32.
    Sum,
    /// The sum over the count.
    Mean,
    /// NaN if any element is.
    Max,
}

impl OpDefinition for Reduce {
    fn name() -> &'static str {
        "nn.reduce"
    }

    fn read(attributes: &dyn Attributes, _: &TensorType) -> Result<Self, String> {
        let word = attributes.text("kind")?;
        let kind = word.parse().map_err(|_| format!("has the unknown kind `{word}`"))?;
        Ok(Self { kind, axis: attributes.index("axis")? })
    }

    fn attributes(&self) -> Vec<(&'static str, Attribute)> {
        vec![("kind", Attribute::Text(self.kind.to_string())), ("axis", self.axis.into())]
    }

    fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String> {
        let [x] = require_floats(operands)?;
        require_axis(self.axis, x)?;
        let mut result = x.clone();
        result.shape[self.axis] = 1;
        Ok(result)
    }

    fn evaluate(&self, operands: &[&Tensor], result: TensorType) -> Tensor {
        map_rows(operands[0], self.axis, result, |row| match self.kind {
            Reduction::Sum => vec![row.iter().sum()],
            Reduction::Mean => vec![mean(row.iter().copied())],
            Reduction::Max if row.iter().any(|x| x.is_nan()) => vec![f64::NAN],
            Reduction::Max => vec![row.iter().copied().fold(f64::NEG_INFINITY, f64::max)],
        })
    }

    fn range(&self) -> Range {
        Range::Statistic
    }

    fn rough_cycles(&self, work: Work) -> f64 {
        work.in_passes(2, 2 * work.target.slots.f32.simple)
    }

    fn row_axis(&self, _: usize) -> Option<usize> {
        Some(self.axis)
    }

    fn placements(&self, site: &Site) -> Vec<Placement> {
        site.whole_rows(self.axis)
    }

    fn lower(&self, operands: &[DType], result: DType) -> Result<Lowering, String> {
        let body = match self.kind {
            _ if result.is_f8() => return Err("cannot write f8".into()),
            Reduction::Sum => "total = sum(x); out = total",
            Reduction::Mean => "total = sum(x); out = div(total, width)",
            Reduction::Max => "top = max(x); out = top",
        };
        format!("(x:{}) {{{body}}}", operands[0]).parse().map(Lowering::Rows)
    }
}
