//! `seq.rotary`: turns each pair of elements, half a row apart, by an angle of its own.

use ipu_nn::{DType, NodeId, Tensor, TensorType};
use ipu_onnx_to_nn::{Importer, OnnxNode};
use ipu_ops::{Attribute, Attributes, Lowering, OpDefinition, Placement, Range, Site};

/// Its operands are the rows, and the cosines and sines for the last axes of those.
#[derive(Debug)]
pub struct Rotary {
    pub scale: f32,
}

const KERNEL: &str = "
define void @row(ptr %out, ptr %x, ptr %cos, ptr %sin, i32 %width, i32 %x_width, i32 %half, i32 %sines) {
entry:
  br label %pair
pair:
  %i = phi i32 [0, %entry], [%next, %pair]
  %j = add i32 %i, %half
  %a = call float @get(ptr %x, i32 %i)
  %b = call float @get(ptr %x, i32 %j)
  %c = call float @get(ptr %cos, i32 %i)
  %s = call float @get(ptr %sin, i32 %i)
  %minus_b = fneg float %b
  call void @put(ptr %out, i32 %i, float %a, float %c, float %minus_b, float %s)
  call void @put(ptr %out, i32 %j, float %b, float %c, float %a, float %s)
  %next = add i32 %i, 1
  %done = icmp eq i32 %next, %half
  br i1 %done, label %exit, label %pair
exit:
  ret void
}

define float @get(ptr %row, i32 %i) {
  %at = getelementptr float, ptr %row, i32 %i
  %value = load float, ptr %at
  ret float %value
}

; row[i] = (p q + r s) scale
define void @put(ptr %row, i32 %i, float %p, float %q, float %r, float %s) {
  %pq = fmul float %p, %q
  %rs = fmul float %r, %s
  %sum = fadd float %pq, %rs
  %value = fmul float %sum, SCALE
  %at = getelementptr float, ptr %row, i32 %i
  store float %value, ptr %at
  ret void
}";

impl OpDefinition for Rotary {
    fn name() -> &'static str {
        "seq.rotary"
    }

    fn read(attributes: &dyn Attributes, _: &TensorType) -> Result<Self, String> {
        Ok(Self { scale: attributes.float("scale")? })
    }

    fn attributes(&self) -> Vec<(&'static str, Attribute)> {
        vec![("scale", Attribute::Float(self.scale))]
    }

    fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String> {
        let [x, cos, sin] = ipu_ops::require_floats(operands)?;
        let mut doubled = cos.shape.clone();
        doubled.last_mut().into_iter().for_each(|half| *half *= 2);
        match x.dtype == DType::F32 && cos == sin && cos.rank() > 0 && x.shape.ends_with(&doubled) {
            true => Ok(x.clone()),
            false => Err(format!("needs an f32 cosine and sine for each pair of {x}")),
        }
    }

    fn evaluate(&self, operands: &[&Tensor], result: TensorType) -> Tensor {
        let [x, cos, sin] = [0, 1, 2].map(|at| operands[at].to_f32());
        let half = result.shape[result.rank() - 1] / 2;
        let turned = |at: usize| {
            let angle = (at / (2 * half) * half + at % half) % cos.len();
            let other = if at % (2 * half) < half { -x[at + half] } else { x[at - half] };
            (x[at] * cos[angle] + other * sin[angle]) * self.scale
        };
        Tensor::from_floats(result, (0..x.len()).map(turned).collect())
    }

    fn range(&self) -> Range {
        Range::Statistic
    }

    fn placements(&self, site: &Site) -> Vec<Placement> {
        site.last_axis_whole()
    }

    fn lower(&self, _: &[DType], _: DType) -> Result<Lowering, String> {
        // LLVM writes a float as the bits of the equal double.
        let scale = format!("{:#018X}", f64::from(self.scale).to_bits());
        Ok(Lowering::Llvm(KERNEL.replace("SCALE", &scale)))
    }
}

pub const ONNX: Importer = Importer { domain: "example.seq", op_type: "Rotary", import };

fn import(node: &mut OnnxNode) -> Result<Vec<NodeId>, String> {
    let operands = [node.operand(0)?, node.operand(1)?, node.operand(2)?];
    let scale = node.float("scale")?.unwrap_or(1.0);
    Ok(vec![node.push(Rotary { scale }.into_op(), &operands)?])
}
