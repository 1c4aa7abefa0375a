use ipu_nn::{DType, Tensor, TensorType};
use ipu_ops::{Attribute, Attributes, Lowering, OpDefinition, Placement, Range, Site, Work};

#[derive(Debug)]
pub struct RmsNorm {
    pub epsilon: f32,
}

impl OpDefinition for RmsNorm {
    fn name() -> &'static str {
        "demo.rms_norm"
    }

    fn read(attributes: &dyn Attributes, _: &TensorType) -> Result<Self, String> {
        Ok(Self { epsilon: attributes.float("epsilon")? })
    }

    fn attributes(&self) -> Vec<(&'static str, Attribute)> {
        vec![("epsilon", Attribute::Float(self.epsilon))]
    }

    fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String> {
        let [x, scale] = ipu_ops::require_floats(operands)?;
        match x.shape.last() {
            Some(&width) if scale.shape == [width] => Ok(x.clone()),
            _ => Err(format!("needs a scale as long as the last axis of {x}")),
        }
    }

    fn evaluate(&self, operands: &[&Tensor], result: TensorType) -> Tensor {
        let scale = operands[1].to_f32();
        ipu_ops::map_rows(operands[0], result.rank() - 1, result, |row| {
            let mean = row.iter().map(|x| x * x).sum::<f64>() / row.len() as f64;
            let root = (mean + f64::from(self.epsilon)).sqrt();
            row.iter().zip(&scale).map(|(x, &scale)| x / root * f64::from(scale)).collect()
        })
    }

    fn range(&self) -> Range {
        Range::Normalised
    }

    fn row_axis(&self, rank: usize) -> Option<usize> {
        Some(rank - 1)
    }

    fn placements(&self, site: &Site) -> Vec<Placement> {
        site.whole_rows(site.result.rank() - 1)
    }

    fn rough_cycles(&self, work: Work) -> f64 {
        work.in_passes(2, 3 * work.target.slots.f16.multiply)
    }

    fn lower(&self, operands: &[DType], _: DType) -> Result<Lowering, String> {
        let (own, epsilon) = (operands[0], self.epsilon);
        let vertex = format!(
            "(x:{own}, scale:{own}) {{
                squares = sum(mul(f32(x), f32(x)));
                gain = div(1.0:f32, sqrt(add(div(squares, width), {epsilon:e}:f32)));
                out = mul({own}(mul(f32(x), gain)), scale)
            }}"
        );
        vertex.parse().map(Lowering::Rows)
    }
}
