//! The kernel that carries out each op.

use ipu_machine::Target;
use ipu_nn::{DType, Error, Graph, Node, Op};
use ipu_ops::{Definitions, Lowering};
use ipu_tile::{
    BufferType, Compute, Expr, Geometry, Kernel, Language, Matrices, PACKED_PANEL, RowKernel, Team,
    WrittenKernel,
};
use ipu_tile_to_llvm::MOST_UNROLLED_TERMS;

/// A smaller sum saves too little to have a vertex for its own number of terms.
const LEAST_UNROLLED_BYTES: usize = 1024;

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
        _ => op.is_row_op().then(|| input(0)),
    };
    select(op, expr, inputs, output, target)
}

/// Checks that each defined op that must run on tiles has a vertex, and names one that has not.
pub fn check_lowerings(graph: &Graph) -> Result<(), Error> {
    let needed = graph.needed_by(graph.outputs.iter().map(|output| output.node));
    for (id, known_ahead) in graph.known_ahead().into_iter().enumerate() {
        let Node { op, operands, ty, location, .. } = &graph[id];
        if let Some(definition) = op.definition().filter(|_| needed[id] && !known_ahead) {
            let dtypes: Vec<_> = operands.iter().map(|&operand| graph[operand].ty.dtype).collect();
            let lowered = definition.lower(&dtypes, ty.dtype);
            lowered.map_err(|why| Error::invalid(location, format!("{}: {why}", op.name())))?;
        }
    }
    Ok(())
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
        (Op::Contract { axes, .. }, _) => (
            vec![Kernel::Amp(Matrices::between(inputs[0].tensor.dtype, dtype))],
            Geometry::Contract(axes.clone()),
        ),
        (&Op::Gather { axis, .. }, _) => (
            vec![Kernel::Lookup { table: dtype, index: inputs[1].tensor.dtype }],
            Geometry::Gather { axis },
        ),
        (Op::SumPartials, None) => {
            let terms = inputs[0].tensor.shape[0];
            let is_unrolled =
                terms <= MOST_UNROLLED_TERMS && output.bytes_per_tile() >= LEAST_UNROLLED_BYTES;
            let (wide, geometry) =
                (Kernel::WideSum(is_unrolled.then_some(terms)), Geometry::Aligned);
            let is_wide =
                Compute { kernel: &wide, geometry: &geometry, inputs, output }.check().is_ok();
            (vec![if is_wide { wide } else { Kernel::Sum(dtype) }], geometry)
        }
        (Op::Defined(_), first) => defined_kernels(op, first, inputs, output)?,
        (_, Some(expr)) => (map_kernels(op, expr, inputs, output), Geometry::Aligned),
        _ => return Err("has no kernel".into()),
    };
    let step = |kernel| Compute { kernel, geometry: &geometry, inputs, output };
    step(&kernels[0]).check()?;
    step(&kernels[0]).check_on(target)?;
    let sound =
        kernels[1..].iter().filter(|kernel| step(kernel).check().is_ok()).collect::<Vec<_>>();
    let fastest = match sound.is_empty() {
        true => &kernels[0],
        false => {
            let all = [&kernels[0]].into_iter().chain(sound);
            all.min_by_key(|kernel| {
                ipu_costs::BackEnd::worst_cycles(&ipu_tile_to_llvm::Ipu21, step(kernel), target)
                    .unwrap_or(u64::MAX)
            })
            .unwrap_or(&kernels[0])
        }
    };
    Ok((fastest.clone(), geometry))
}

/// The kernels for an op that has `expr` fused into it.
pub(crate) fn expression_kernels(
    op: &Op,
    expr: Expr,
    inputs: &[&BufferType],
    output: &BufferType,
) -> Result<Vec<Kernel>, String> {
    match op {
        Op::Defined(_) => {
            defined_kernels(op, Some(expr), inputs, output).map(|(kernels, _)| kernels)
        }
        _ => Ok(map_kernels(op, expr, inputs, output)),
    }
}

/// `first` is what a row op takes as its first operand, whose inputs come before the others.
fn defined_kernels(
    op: &Op,
    first: Option<Expr>,
    inputs: &[&BufferType],
    output: &BufferType,
) -> Result<(Vec<Kernel>, Geometry), String> {
    let definition = op.definition().ok_or("has no definition")?;
    let others = &inputs[first.as_ref().map_or(0, |expr| expr.inputs().len())..];
    let others = others.iter().map(|ty| ty.tensor.dtype);
    let dtypes: Vec<DType> = first.iter().map(Expr::dtype).chain(others).collect();
    let (result, axis) = (output.tensor.dtype, definition.row_axis(output.tensor.rank()));
    let written = |language, source: &str| {
        WrittenKernel::new(op.mnemonic(), result, &dtypes, language, source)
            .map(|it| vec![Kernel::Written(it.into())])
    };
    let kernels = match (definition.lower(&dtypes, result)?, first.zip(axis)) {
        (Lowering::Kernels(kernels, geometry), None) if !kernels.is_empty() => {
            return Ok((kernels, geometry));
        }
        (Lowering::Map(expr), None) if expr.inputs().len() == inputs.len() => {
            map_kernels(op, expr, inputs, output)
        }
        (Lowering::Llvm(source), None) => written(Language::Llvm, &source)?,
        (Lowering::Assembly(source), None) => written(Language::Asm, &source)?,
        (Lowering::Map(_), None) => {
            return Err("must lower to an expression of every operand".into());
        }
        (Lowering::Rows(_), Some((_, axis))) if output.layout.vector_axis() != Some(axis) => {
            return Err(format!("d{axis} must be the vector axis"));
        }
        (Lowering::Rows(program), Some((mut of, _))) => {
            mark_narrow_inputs(op, &mut of, inputs, output);
            let rows =
                RowKernel { name: op.mnemonic().into(), result, team: Team::Tile, of, program };
            let is_cut =
                |ty: &BufferType| ty.layout.vector_axis().is_some_and(|it| ty.layout.parts(it) > 1);
            let teams = match is_cut(output) && !inputs.iter().any(|it| is_cut(it)) {
                true => &[Team::Part][..],
                false => &[Team::Tile, Team::Worker],
            };
            let plain = teams.iter().map(|&team| RowKernel { team, ..rows.clone() });
            let keeping = plain.clone().filter_map(|it| it.keeping());
            plain.chain(keeping).map(|it| Kernel::Rows(it.into())).collect()
        }
        _ => return Err("must lower to a row program if it has a row axis, and only then".into()),
    };
    Ok((kernels, Geometry::Aligned))
}

fn map_kernels(
    op: &Op,
    mut expr: Expr,
    inputs: &[&BufferType],
    output: &BufferType,
) -> Vec<Kernel> {
    mark_narrow_inputs(op, &mut expr, inputs, output);
    let has_other_panels =
        |ty: &&BufferType| is_wide(ty, output) && ty.layout.panel_width() != Some(PACKED_PANEL);
    let packs =
        output.layout.panel_width() == Some(PACKED_PANEL) && inputs.iter().any(has_other_panels);
    if *op == Op::SumPartials {
        return vec![Kernel::SumThen { packs, expr }];
    }
    let paced = expr.is_cast_to_f8().then(|| Kernel::Paced { packs, expr: expr.clone() });
    let plain = if packs { Kernel::Pack(expr) } else { Kernel::Map(expr) };
    [plain].into_iter().chain(paced).collect()
}

/// Whether `ty` has more than one element along the output's vector axis.
fn is_wide(ty: &BufferType, output: &BufferType) -> bool {
    let axis = output.layout.vector_axis();
    let own = axis.and_then(|axis| (axis + ty.tensor.rank()).checked_sub(output.tensor.rank()));
    own.is_some_and(|axis| ty.tensor.shape[axis] > 1)
}

/// An input that is broadcast along the vector axis is a splat.
fn mark_narrow_inputs(op: &Op, expr: &mut Expr, inputs: &[&BufferType], output: &BufferType) {
    let is_sum = |index: usize| index == 0 && *op == Op::SumPartials;
    let fills_lanes = inputs.iter().copied().chain([output]).any(|ty| is_wide(ty, output));
    mark_splats(expr, &|index| {
        !is_sum(index)
            && !is_wide(inputs[index], output)
            && (fills_lanes || inputs[index].sharded().lane_axis().is_some())
    });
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
