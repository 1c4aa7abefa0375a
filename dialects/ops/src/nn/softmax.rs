use crate::rows::require_axis;
use crate::{Attribute, Attributes, Lowering, OpDefinition, Placement, Range, Site, Work};
use crate::{map_rows, require_floats};
use ipu_nn::{DType, Tensor, TensorType};

/// `nn.softmax`
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Softmax {
    /// The axis of the rows.
    pub axis: usize,
    /// Whether a row that is all -∞ gives zeros, and not NaN.
    pub masked: bool,
}

impl Softmax {
    /// One that is not masked.
    pub fn along(axis: usize) -> Self {
        Self { axis, masked: false }
    }

    /// Scores below it count as masked. In f16 a mask is finite, and has had a score added to it.
    pub fn lowest_score(dtype: DType) -> f32 {
        if dtype == DType::F16 { -32768.0 } else { f32::MIN }
    }
}

impl OpDefinition for Softmax {
    fn name() -> &'static str {
        "nn.softmax"
    }

    fn read(attributes: &dyn Attributes, _: &TensorType) -> Result<Self, String> {
        Ok(Self { axis: attributes.index("axis")?, masked: attributes.flag("masked") })
    }

    fn attributes(&self) -> Vec<(&'static str, Attribute)> {
        let masked = self.masked.then_some(("masked", Attribute::Flag));
        [("axis", self.axis.into())].into_iter().chain(masked).collect()
    }

    fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String> {
        let [x] = require_floats(operands)?;
        require_axis(self.axis, x).map(|()| x.clone())
    }

    fn evaluate(&self, operands: &[&Tensor], result: TensorType) -> Tensor {
        let lowest = f64::from(Self::lowest_score(result.dtype));
        map_rows(operands[0], self.axis, result, |row| {
            if self.masked && row.iter().all(|&x| x < lowest) {
                return vec![0.0; row.len()];
            }
            let largest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            let powers: Vec<_> = row.iter().map(|x| libm::exp(x - largest)).collect();
            let total: f64 = powers.iter().sum();
            powers.iter().map(|power| power / total).collect()
        })
    }

    fn range(&self) -> Range {
        Range::Bounded
    }

    fn rough_cycles(&self, work: Work) -> f64 {
        let slots = &work.target.slots.f16;
        work.in_passes(3, 2 * slots.simple + slots.exp + slots.multiply)
    }

    fn row_axis(&self, _: usize) -> Option<usize> {
        Some(self.axis)
    }

    fn placements(&self, site: &Site) -> Vec<Placement> {
        site.whole_rows(self.axis)
    }

    fn lower(&self, operands: &[DType], result: DType) -> Result<Lowering, String> {
        let own = operands[0];
        let narrow = if result.is_f8() { own } else { result };
        let wide = if own == narrow { own } else { DType::F32 };
        // The largest power of a row is 1, so only a row that is all -∞ has a smaller total.
        let lowest = Self::lowest_score(own);
        let (peak, total) = match self.masked {
            true => {
                (format!("any = peak(x); top = max(any, {lowest:e}:{own})"), "max(total, 1.0:f32)")
            }
            false => ("top = peak(x)".into(), "total"),
        };
        let power = format!("exp({narrow}(sub({wide}(x), {wide}(top))))");
        // f8 cannot keep the powers until they are divided, so they are worked out twice.
        let (kept, power) = match result.is_f8() {
            true => (String::new(), power),
            false => (format!("out = {power};"), "out".into()),
        };
        let program = format!(
            "(x:{own}) {{
                {peak}; {kept} total = sum({power});
                share = {narrow}(div(1.0:f32, {total}));
                out = mul({power}, share)
            }}"
        );
        program.parse().map(Lowering::Rows)
    }
}
