//! `seq.cumsum`: the running sums along the last axis.

use ipu_nn::{DType, Tensor, TensorType};
use ipu_ops::{Attributes, Lowering, OpDefinition, Placement, Range, Site};

#[derive(Debug)]
pub struct CumSum;

/// It counts down to zero, so the back end makes a hardware loop of it.
const KERNEL: &str = "
define void @row(ptr %out, ptr %x, i32 %width, i32 %x_width) {
entry:
  %last = sub i32 %width, 1
  br label %element
element:
  %left = phi i32 [%last, %entry], [%fewer, %element]
  %from = phi ptr [%x, %entry], [%next_from, %element]
  %to = phi ptr [%out, %entry], [%next_to, %element]
  %before = phi float [0.0, %entry], [%sum, %element]
  %value = load float, ptr %from
  %sum = fadd float %before, %value
  store float %sum, ptr %to
  %next_from = getelementptr float, ptr %from, i32 1
  %next_to = getelementptr float, ptr %to, i32 1
  %fewer = add i32 %left, -1
  %done = icmp eq i32 %left, 0
  br i1 %done, label %exit, label %element
exit:
  ret void
}";

impl OpDefinition for CumSum {
    fn name() -> &'static str {
        "seq.cumsum"
    }

    fn read(_: &dyn Attributes, _: &TensorType) -> Result<Self, String> {
        Ok(Self)
    }

    fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String> {
        match operands {
            [x] if x.dtype == DType::F32 && x.rank() > 0 => Ok((*x).clone()),
            _ => Err("needs rows of f32".into()),
        }
    }

    fn evaluate(&self, operands: &[&Tensor], result: TensorType) -> Tensor {
        ipu_ops::map_rows(operands[0], result.rank() - 1, result, |row| {
            let add = |sum: &mut f64, x: &f64| {
                *sum += x;
                Some(*sum)
            };
            row.iter().scan(0.0, add).collect()
        })
    }

    fn fold(&self, operands: &[&TensorType]) -> Option<usize> {
        (operands[0].shape.last() == Some(&1)).then_some(0)
    }

    fn range(&self) -> Range {
        Range::Statistic
    }

    fn placements(&self, site: &Site) -> Vec<Placement> {
        site.last_axis_whole()
    }

    fn lower(&self, _: &[DType], _: DType) -> Result<Lowering, String> {
        Ok(Lowering::Llvm(KERNEL.into()))
    }
}
