use crate::{Attributes, Lowering, OpDefinition, Placement, Site, Work, require_floats};
use ipu_layout::GROUP;
use ipu_machine::ACCESS_BYTES;
use ipu_nn::{
    Binary, DType, Error, Graph, Location, MAX_RANK, NodeId, Op, Tensor, TensorType,
    broadcast_shapes,
};

/// `nn.rotary`: `x·cosines + [-second half of x, first half of x]·sines`, along the last axis.
/// The tables are as wide as `x`, and broadcast along its other axes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rotary;

/// A worker takes a whole row. With no more rows than this, it is quicker to swap the halves in an exchange.
const FEW_ROWS: usize = 64;

const ROW: &str = "
define void @row(ptr %out, ptr %x, ptr %cos, ptr %sin, i32 %width, i32 %w1, i32 %w2, i32 %w3) {
  %half = lshr i32 %width, SHIFT
  %out2 = getelementptr VECTOR, ptr %out, i32 %half
  %x2 = getelementptr VECTOR, ptr %x, i32 %half
  %cos2 = getelementptr VECTOR, ptr %cos, i32 %half
  %sin2 = getelementptr VECTOR, ptr %sin, i32 %half
  call void @fsub(ptr %out, ptr %x, ptr %x2, ptr %cos, ptr %sin, i32 %half)
  call void @fadd(ptr %out2, ptr %x2, ptr %x, ptr %cos2, ptr %sin2, i32 %half)
  ret void
}";

/// Half of a row: `own·cos ± other·sin`. Its pointers step, which loads and stores do for nothing.
const HALF: &str = "
define void @JOIN(ptr %out0, ptr %own0, ptr %other0, ptr %cos0, ptr %sin0, i32 %vectors) {
entry:
  %last = add i32 %vectors, -1
  br label %vector
vector:
  %left = phi i32 [%last, %entry], [%fewer, %vector]
  %out = phi ptr [%out0, %entry], [%out1, %vector]
  %own = phi ptr [%own0, %entry], [%own1, %vector]
  %other = phi ptr [%other0, %entry], [%other1, %vector]
  %cos = phi ptr [%cos0, %entry], [%cos1, %vector]
  %sin = phi ptr [%sin0, %entry], [%sin1, %vector]
  %a = load VECTOR, ptr %own, align 8
  %own1 = getelementptr i8, ptr %own, i32 8
  %c = load VECTOR, ptr %cos, align 8
  %cos1 = getelementptr i8, ptr %cos, i32 8
  %b = load VECTOR, ptr %other, align 8
  %other1 = getelementptr i8, ptr %other, i32 8
  %s = load VECTOR, ptr %sin, align 8
  %sin1 = getelementptr i8, ptr %sin, i32 8
  %ac = fmul VECTOR %a, %c
  %bs = fmul VECTOR %b, %s
  %value = JOIN VECTOR %ac, %bs
  store VECTOR %value, ptr %out, align 8
  %out1 = getelementptr i8, ptr %out, i32 8
  %fewer = add i32 %left, -1
  %more = icmp ne i32 %left, 0
  br i1 %more, label %vector, label %exit
exit:
  ret void
}";

impl OpDefinition for Rotary {
    fn name() -> &'static str {
        "nn.rotary"
    }

    fn read(_: &dyn Attributes, _: &TensorType) -> Result<Self, String> {
        Ok(Self)
    }

    fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String> {
        let [x, cosines, sines] = require_floats(operands)?;
        let suits = |table: &TensorType| {
            table.shape.last() == x.shape.last()
                && broadcast_shapes(&x.shape, &table.shape).as_ref() == Some(&x.shape)
        };
        if !x.shape.last().is_some_and(|width| width.is_multiple_of(2 * GROUP)) {
            Err(format!("needs rows of a multiple of {} elements, not {x}", 2 * GROUP))
        } else if !suits(cosines) || !suits(sines) {
            Err(format!("needs a row of cosines and one of sines for each row of {x}"))
        } else {
            Ok(x.clone())
        }
    }

    fn evaluate(&self, operands: &[&Tensor], result: TensorType) -> Tensor {
        let (x, half) = (operands[0].to_f32(), result.shape[result.rank() - 1] / 2);
        let [cosines, sines] = [1, 2].map(|it| {
            let (values, shape) = (operands[it].to_f32(), &operands[it].ty().shape);
            (0..x.len()).map(|at| values[source(at, &result.shape, shape)]).collect::<Vec<_>>()
        });
        let turned = |at: usize| {
            let other = if at % (2 * half) < half { -x[at + half] } else { x[at - half] };
            x[at] * cosines[at] + other * sines[at]
        };
        Tensor::from_floats(result, (0..x.len()).map(turned).collect())
    }

    fn rough_cycles(&self, work: Work) -> f64 {
        work.in_passes(1, 2 * work.target.slots.f16.multiply)
    }

    fn expand(
        &self,
        graph: &mut Graph,
        operands: &[NodeId],
        location: &Location,
    ) -> Result<Option<NodeId>, Error> {
        let ([x, cosines, sines], ty) =
            ([0, 1, 2].map(|it| operands[it]), graph[operands[0]].ty.clone());
        let (axis, width) = (ty.rank() - 1, ty.shape[ty.rank() - 1]);
        if ty.elements() > FEW_ROWS * width
            || ty.rank() == MAX_RANK
            || width * ty.dtype.bytes() > ipu_nn::MAX_INLINE_BYTES
        {
            return Ok(None);
        }
        let mut push = |op, operands: &[NodeId]| graph.push(op, operands, location);
        let signs = (0..width).map(|at| if at < width / 2 { -1.0 } else { 1.0 }).collect();
        let signs = push(
            Op::Constant(Tensor::from_floats(TensorType::new(ty.dtype, [width]), signs)),
            &[],
        )?;
        let sines = push(Op::Binary(Binary::Mul), &[sines, signs])?;
        let shape = [&ty.shape[..axis], &[2, width / 2]].concat();
        let starts = (0..shape.len()).map(|it| usize::from(it == axis)).collect();
        let steps = (0..shape.len()).map(|it| if it == axis { -1 } else { 1 }).collect();
        let halves = push(Op::Reshape { shape: shape.clone() }, &[x])?;
        let swapped = push(Op::Slice { starts, steps, shape }, &[halves])?;
        let swapped = push(Op::Reshape { shape: ty.shape }, &[swapped])?;
        let terms = [[x, cosines], [swapped, sines]];
        let terms =
            [push(Op::Binary(Binary::Mul), &terms[0])?, push(Op::Binary(Binary::Mul), &terms[1])?];
        push(Op::Binary(Binary::Add), &terms).map(Some)
    }

    fn placements(&self, site: &Site) -> Vec<Placement> {
        site.last_axis_whole()
    }

    fn lower(&self, operands: &[DType], result: DType) -> Result<Lowering, String> {
        let element = match (operands[0], result) {
            (DType::F16, DType::F16) => "half",
            (DType::F32, DType::F32) => "float",
            _ => return Err(format!("cannot give {result}")),
        };
        let lanes = ACCESS_BYTES as usize / result.bytes();
        let halves = ["fsub", "fadd"].map(|join| HALF.replace("JOIN", join)).concat();
        let kernel = ROW.replace("SHIFT", &(2 * lanes).ilog2().to_string()) + &halves;
        Ok(Lowering::Llvm(kernel.replace("VECTOR", &format!("<{lanes} x {element}>"))))
    }
}

/// The element of a tensor of shape `own` that is broadcast to element `at` of `whole`.
fn source(mut at: usize, whole: &[usize], own: &[usize]) -> usize {
    let (mut found, mut stride) = (0, 1);
    for (&extent, &own) in whole.iter().rev().zip(own.iter().rev()) {
        found += at % extent % own * stride;
        (at, stride) = (at / extent, stride * own);
    }
    found
}
