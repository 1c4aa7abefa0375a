//! `seq.top_k`: the `k` largest of each row, and their indices. A NaN counts as minus infinity.

use ipu_nn::{DType, NodeId, Op, Tensor, TensorType};
use ipu_onnx_to_nn::{Importer, OnnxNode};
use ipu_ops::{Attribute, Attributes, Lowering, OpDefinition, Placement, Range, Site};

#[derive(Debug)]
pub struct TopK {
    k: usize,
    /// Which of its two results this stands for.
    gives_indices: bool,
}

/// Each round takes the largest that comes after the last one taken. Cycles may not depend on
/// data, so it chooses with `select` and never with a branch.
const KERNEL: &str = "
define void @row(ptr %out, ptr %x, i32 %k, i32 %width) {
entry:
  br label %round
round:
  %rank = phi i32 [0, %entry], [%next_rank, %taken]
  %last = phi float [0x7FF0000000000000, %entry], [%value, %taken]
  %last_at = phi i32 [-1, %entry], [%at, %taken]
  br label %element
element:
  %i = phi i32 [%width, %round], [%here, %element]
  %best = phi float [0xFFF0000000000000, %round], [%value, %element]
  %best_at = phi i32 [0, %round], [%at, %element]
  %here = sub i32 %i, 1
  %from = getelementptr float, ptr %x, i32 %here
  %loaded = load float, ptr %from
  %is_nan = fcmp uno float %loaded, %loaded
  %own = select i1 %is_nan, float 0xFFF0000000000000, float %loaded
  %is_less = fcmp olt float %own, %last
  %is_tie = fcmp oeq float %own, %last
  %is_later = icmp sgt i32 %here, %last_at
  %is_later_tie = and i1 %is_tie, %is_later
  %is_left = or i1 %is_less, %is_later_tie
  %is_large = fcmp oge float %own, %best
  %wins = and i1 %is_left, %is_large
  %value = select i1 %wins, float %own, float %best
  %at = select i1 %wins, i32 %here, i32 %best_at
  %is_first = icmp eq i32 %here, 0
  br i1 %is_first, label %taken, label %element
taken:
  %index = zext i32 %at to i64
  %to = getelementptr TYPE, ptr %out, i32 %rank
  store TYPE RESULT, ptr %to
  %next_rank = add i32 %rank, 1
  %done = icmp eq i32 %next_rank, %k
  br i1 %done, label %exit, label %round
exit:
  ret void
}";

impl OpDefinition for TopK {
    fn name() -> &'static str {
        "seq.top_k"
    }

    fn read(attributes: &dyn Attributes, _: &TensorType) -> Result<Self, String> {
        Ok(Self { k: attributes.index("k")?, gives_indices: false })
    }

    fn attributes(&self) -> Vec<(&'static str, Attribute)> {
        vec![("k", self.k.into())]
    }

    fn all_results(&self) -> Vec<Op> {
        [false, true].map(|gives_indices| Self { k: self.k, gives_indices }.into_op()).into()
    }

    fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String> {
        let [x] = ipu_ops::require_floats(operands)?;
        match x.shape.split_last() {
            Some((&width, rows)) if x.dtype == DType::F32 && (1..=width).contains(&self.k) => {
                let dtype = if self.gives_indices { DType::I64 } else { DType::F32 };
                Ok(TensorType::new(dtype, [rows, &[self.k]].concat()))
            }
            _ => Err(format!("cannot take {} from each row of {x}", self.k)),
        }
    }

    fn evaluate(&self, operands: &[&Tensor], result: TensorType) -> Tensor {
        let floats = TensorType::new(DType::F32, result.shape.clone());
        let taken = ipu_ops::map_rows(operands[0], result.rank() - 1, floats, |row| {
            let value = |at: usize| row[at].max(f64::NEG_INFINITY) + 0.0;
            let mut order: Vec<_> = (0..row.len()).collect();
            order.sort_by(|&a, &b| value(b).total_cmp(&value(a)));
            order.iter().map(|&at| if self.gives_indices { at as f64 } else { value(at) }).collect()
        });
        taken.cast(result.dtype)
    }

    fn range(&self) -> Range {
        Range::Statistic
    }

    fn placements(&self, site: &Site) -> Vec<Placement> {
        site.last_axis_whole()
    }

    fn lower(&self, _: &[DType], _: DType) -> Result<Lowering, String> {
        let (ty, result) = if self.gives_indices { ("i64", "%index") } else { ("float", "%value") };
        Ok(Lowering::Llvm(KERNEL.replace("TYPE", ty).replace("RESULT", result)))
    }
}

pub const ONNX: Importer = Importer { domain: "", op_type: "TopK", import };

fn import(node: &mut OnnxNode) -> Result<Vec<NodeId>, String> {
    let (x, k) = (node.operand(0)?, node.constant(1)?.to_i64());
    let last = node.ty(x).rank() as i64 - 1;
    let (&[k], true) = (&k[..], node.int("axis")?.is_none_or(|axis| axis == -1 || axis == last))
    else {
        return Err("needs one `k`, along the last axis".into());
    };
    let results = TopK { k: k as usize, gives_indices: false }.all_results();
    results.into_iter().map(|op| node.push(op, &[x])).collect()
}
