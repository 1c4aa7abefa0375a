//! The kernel that carries out each op.

use ipu_nn::Op;
use ipu_target::Target;
use ipu_tile::{BufferType, Compute, Expr, Geometry, Kernel, PACKED_PANEL, RowFunction, Team};

/// The kernel for one op on its own, or the rule that its layouts break.
/// The planner prices what this returns.
pub fn kernel_of(
    op: &Op,
    inputs: &[&BufferType],
    output: &BufferType,
    target: &Target,
) -> Result<(Kernel, Geometry), String> {
    let input =
        |index: usize| Expr::Input { index, dtype: inputs[index].tensor.dtype, splat: false };
    let expr = match op {
        _ if op.is_elementwise() => Some(apply(op, (0..inputs.len()).map(input).collect())),
        _ => is_row_op(op).then(|| input(0)),
    };
    select(op, expr, inputs, output, target)
}

pub(crate) fn is_row_op(op: &Op) -> bool {
    matches!(op, Op::Reduce { .. } | Op::Softmax { .. } | Op::LayerNorm { .. })
}

/// The expression for an elementwise op.
pub(crate) fn apply(op: &Op, operands: Vec<Expr>) -> Expr {
    let mut operands = operands.into_iter().map(Box::new);
    let mut next = || operands.next().expect("the op is well typed");
    match *op {
        Op::Unary(function) => Expr::Unary(function, next()),
        Op::Binary(function) => Expr::Binary(function, next(), next()),
        Op::Select => Expr::Select(Box::new([*next(), *next(), *next()])),
        Op::Cast(dtype) => Expr::Cast(dtype, next()),
        _ => unreachable!("only elementwise ops are fused"),
    }
}

pub(crate) fn select(
    op: &Op,
    expr: Option<Expr>,
    inputs: &[&BufferType],
    output: &BufferType,
    target: &Target,
) -> Result<(Kernel, Geometry), String> {
    let dtype = output.tensor.dtype;
    if let (Op::Contract { axes, .. }, &[a, b, accumulator]) = (op, inputs) {
        if accumulator != output {
            return Err("needs its accumulator in the layout of its result".into());
        }
        let (kernel, _) = select(op, None, &[a, b], output, target)?;
        return Ok((kernel, Geometry::Accumulate(axes.clone())));
    }
    let (kernels, geometry) = match (op, expr) {
        (Op::Contract { axes, .. }, _) => {
            (vec![Kernel::Amp(inputs[0].tensor.dtype.unscaled())], Geometry::Contract(axes.clone()))
        }
        (&Op::Gather { axis, .. }, _) => (
            vec![Kernel::Lookup { table: dtype, index: inputs[1].tensor.dtype }],
            Geometry::Gather { axis },
        ),
        (Op::SumPartials, None) => (vec![Kernel::Sum(dtype)], Geometry::Aligned),
        (&Op::OneHot { axis, .. }, _) => {
            let (index, geometry) = (inputs[0].tensor.dtype, Geometry::OneHot { axis });
            let [whole, columns] =
                [false, true].map(|in_columns| Kernel::OneHot { value: dtype, index, in_columns });
            let suits = Compute { kernel: &columns, geometry: &geometry, inputs, output }.check();
            ([whole].into_iter().chain(suits.is_ok().then_some(columns)).collect(), geometry)
        }
        (_, Some(expr)) => (expression_kernels(op, expr, inputs, output)?, Geometry::Aligned),
        _ => return Err("has no kernel".into()),
    };
    let step = |kernel| Compute { kernel, geometry: &geometry, inputs, output };
    step(&kernels[0]).check()?;
    step(&kernels[0]).check_on(target)?;
    let fastest = match &kernels[..] {
        [a, b] if step(b).worst_cycles(target) < step(a).worst_cycles(target) => b,
        _ => &kernels[0],
    };
    Ok((fastest.clone(), geometry))
}

pub(crate) fn expression_kernels(
    op: &Op,
    mut expr: Expr,
    inputs: &[&BufferType],
    output: &BufferType,
) -> Result<Vec<Kernel>, String> {
    let rank = output.tensor.rank();
    let row = match *op {
        Op::Softmax { axis } => Some((RowFunction::Softmax, axis)),
        Op::LayerNorm { epsilon } => Some((RowFunction::LayerNorm { epsilon }, rank - 1)),
        Op::Reduce { kind, axis } => Some((RowFunction::Reduce(kind), axis)),
        _ => None,
    };
    let vector_axis = output.layout.vector_axis();
    let is_wide = |ty: &BufferType| {
        let own = vector_axis.and_then(|axis| (axis + ty.tensor.rank()).checked_sub(rank));
        own.is_some_and(|axis| ty.tensor.shape[axis] > 1)
    };
    let is_sum = |index: usize| index == 0 && *op == Op::SumPartials;
    let fills_lanes = inputs.iter().copied().chain([output]).any(is_wide);
    mark_splats(&mut expr, &|index| {
        !is_sum(index)
            && !is_wide(inputs[index])
            && (fills_lanes || inputs[index].sharded().lane_axis().is_some())
    });
    let has_other_panels =
        |ty: &&BufferType| is_wide(ty) && ty.layout.panel_width() != Some(PACKED_PANEL);
    let packs =
        output.layout.panel_width() == Some(PACKED_PANEL) && inputs.iter().any(has_other_panels);
    match row {
        None if *op == Op::SumPartials => Ok(vec![Kernel::SumThen { packs, expr }]),
        None => {
            let paced = expr.is_cast_to_f8().then(|| Kernel::Paced { packs, expr: expr.clone() });
            let plain = if packs { Kernel::Pack(expr) } else { Kernel::Map(expr) };
            Ok([plain].into_iter().chain(paced).collect())
        }
        Some((_, axis)) if vector_axis != Some(axis) => {
            Err(format!("d{axis} must be the vector axis"))
        }
        Some((function, _)) => {
            let by = |team| Kernel::Rows {
                function,
                result: output.tensor.dtype,
                team,
                of: expr.clone(),
            };
            Ok(vec![by(Team::Tile), by(Team::Worker)])
        }
    }
}

fn mark_splats(expr: &mut Expr, is_splat: &impl Fn(usize) -> bool) {
    match expr {
        Expr::Input { index, splat, .. } => *splat = is_splat(*index),
        Expr::Constant { .. } => {}
        Expr::Unary(_, x) | Expr::Cast(_, x) => mark_splats(x, is_splat),
        Expr::Select(operands) => {
            operands.iter_mut().for_each(|operand| mark_splats(operand, is_splat))
        }
        Expr::Binary(_, a, b) => {
            [a, b].into_iter().for_each(|operand| mark_splats(operand, is_splat))
        }
    }
}
