//! Turns a kernel point into one compute step on one tile, and prices its calls.

use crate::calibrate::measurements::{Parameters, Refusal, unsupported};
use crate::calibrate::report::{Basis, Replay};
use ipu_costs::VertexCode;
use ipu_layout::{Lanes, Layout, View};
use ipu_machine::Target;
use ipu_nn::Op;
use ipu_nn::{DType, F8Format, Location, TensorType};
use ipu_ops::nn::{LayerNorm, Softmax};
use ipu_ops::{Definitions, Lowering, OpDefinition};
use ipu_tile::{
    Action, Buffer, BufferType, Geometry, Kernel, Launches, Matrices, PACKED_PANEL, Program,
    ROW_PANEL, Step, Storage, Team, Vertex, check_compute,
};

/// Neither the format nor the scale changes a kernel's cycles.
const F8: DType = DType::F8 { format: F8Format::E4M3, scale: 0 };

/// A measurement runs from one read of the cycle counter to the next, and each read is a launch
/// of its own. This is what the instruction engine counts between two with no call between.
pub(crate) const SAMPLING_CYCLES: u64 = 89;

/// A kernel and its operands: the inputs, and then the output.
struct Work {
    kernel: Kernel,
    geometry: Geometry,
    operands: Vec<BufferType>,
}

pub(crate) fn replay(point: Parameters, target: &Target) -> Result<Replay, Refusal> {
    point.assume("implementation", "ipu-stack")?;
    point.assume("tiles", 1)?;
    let op = point.get("op")?;
    let (work, fast_weights) = (work(op, point, target)?, point.is_interleaved("weights")?);
    if let Some(difference) = difference(op) {
        let ours = work.cycles(fast_weights, target)?;
        return unsupported(format!("{difference}; ours takes {ours} simulated cycles"));
    }
    let is_older = point.optional("latest_version")? == Some(false);
    let basis = if is_older { Basis::OlderKernel } else { Basis::Kernel };
    Ok(Replay::new(basis, work.cycles(fast_weights, target)?))
}

/// How the measured kernel differs from our nearest one, if it does other work.
fn difference(op: &str) -> Option<&str> {
    match op {
        "softmax" => Some("it leaves out the division"),
        "rearrange" => Some("it has a kernel of its own, where we use a copy"),
        _ => None,
    }
}

/// Each kernel has its own name for it.
fn width(point: Parameters) -> Result<usize, Refusal> {
    for key in ["elements", "columns", "keys"] {
        if let Some(width) = point.optional(key)? {
            return Ok(width);
        }
    }
    point.get("width")
}

pub(crate) fn precision(point: Parameters) -> Result<DType, Refusal> {
    match point.optional("precision")? {
        None | Some("f16") => Ok(DType::F16),
        Some("f32") => Ok(DType::F32),
        Some(other) => unsupported(format!("there is no replay of it in {other}")),
    }
}

fn work(op: &str, point: Parameters, target: &Target) -> Result<Work, Refusal> {
    if op == "gemm" && point.optional("precision")? == Some("f8") {
        return product(point, F8, target);
    }
    let dtype = precision(point)?;
    let in_f8 = |x: &BufferType| BufferType {
        tensor: TensorType::new(F8, x.tensor.shape.clone()),
        ..x.clone()
    };
    let dense = |shape: &[usize]| BufferType {
        tensor: TensorType::new(dtype, shape),
        layout: Layout::row_major(shape.len()),
    };
    let aligned = |kernel: String, operands: &[&BufferType]| -> Result<Work, Refusal> {
        Ok(Work {
            kernel: kernel.parse().map_err(Refusal::Unsupported)?,
            geometry: Geometry::Aligned,
            operands: operands.iter().copied().cloned().collect(),
        })
    };
    // A matrix, and one row to broadcast over it.
    let matrix_and_row = || -> Result<_, Refusal> {
        let (rows, width) = (point.optional("rows")?.unwrap_or(1), width(point)?);
        Ok((dense(&[rows, width]), dense(&[width])))
    };
    let in_panels = |x: &BufferType, width| BufferType {
        layout: Layout::on_one_tile(vec![1, 0], Lanes::Panels { axis: 1, width }),
        ..x.clone()
    };
    let (first, sum) = (format!("$0:{dtype}"), format!("add($0:{dtype}, $1:{dtype})"));
    let rows = |op: Op, team: Team, of: &str| {
        let lowering = op.definition().map(|definition| definition.lower(&[dtype; 3], dtype));
        let program = match lowering {
            Some(Ok(Lowering::Rows(program))) => program.to_string(),
            _ => String::new(),
        };
        format!("{} {dtype} by {team} of {of} where {program}", op.mnemonic())
    };
    let layer_norm = |of: &str| rows(LayerNorm { epsilon: 1e-5 }.into_op(), Team::Tile, of);
    match op {
        "gemm" => product(point, dtype, target),
        "reduce" => {
            let (terms, elements) = (point.get("partials")?, point.get("elements")?);
            aligned(format!("sum {dtype}"), &[&dense(&[terms, elements]), &dense(&[elements])])
        }
        "fill_zero" => {
            let elements = point.get::<usize>("bytes")?.div_ceil(dtype.bytes());
            aligned(format!("zero {dtype}"), &[&dense(&[elements])])
        }
        "gelu" => {
            let (x, _) = &matrix_and_row()?;
            aligned(format!("map gelu_tanh({first})"), &[x, x])
        }
        "bias_gelu" => {
            let (x, row) = &matrix_and_row()?;
            aligned(format!("map gelu_tanh({sum})"), &[x, row, x])
        }
        "gelu_to_f8" => {
            let (x, _) = &matrix_and_row()?;
            aligned(format!("map {F8}(gelu_tanh({first}))"), &[x, &in_f8(x)])
        }
        "bias_gelu_to_f8" => {
            let (x, row) = &matrix_and_row()?;
            aligned(format!("map {F8}(gelu_tanh({sum}))"), &[x, row, &in_f8(x)])
        }
        "cast_f16_f8" => {
            let (x, _) = &matrix_and_row()?;
            let is_paced = point.optional("separate_elements")? == Some(true)
                && point.optional("pipelined")? != Some(false);
            let cast =
                |family| format!("{}{family} {F8}({first})", if is_paced { "paced_" } else { "" });
            match point.optional("order")? {
                None | Some("row_major") => {
                    let flat = &dense(&[x.tensor.elements()]);
                    aligned(cast("map"), &[flat, &in_f8(flat)])
                }
                Some("amp_panels") => {
                    // The measured loop takes a last panel that is not full as it does the others.
                    let x = &dense(&[
                        x.tensor.shape[0],
                        x.tensor.shape[1].next_multiple_of(PACKED_PANEL),
                    ]);
                    aligned(
                        cast("pack"),
                        &[&in_panels(x, ROW_PANEL), &in_f8(&in_panels(x, PACKED_PANEL))],
                    )
                }
                Some(other) => unsupported(format!("there is no replay with order = {other:?}")),
            }
        }
        "rearrange" => {
            let (x, _) = &matrix_and_row()?;
            let work = aligned(format!("copy {dtype}"), &[x, &in_panels(x, ROW_PANEL)])?;
            Ok(Work { geometry: Geometry::Local(View::Same), ..work })
        }
        "add" => {
            let (x, row) = &matrix_and_row()?;
            aligned(format!("map {sum}"), &[x, row, x])
        }
        "layernorm" => {
            let (x, row) = &matrix_and_row()?;
            aligned(layer_norm(&first), &[x, row, row, x])
        }
        "add_layernorm" => {
            let (x, row) = &matrix_and_row()?;
            aligned(layer_norm(&sum), &[x, x, row, row, x])
        }
        "softmax" => {
            let (x, _) = &matrix_and_row()?;
            let is_split = point.optional("schedule")? == Some("split_rows");
            let team = if is_split { Team::Tile } else { Team::Worker };
            aligned(rows(Softmax::along(1).into_op(), team, &first), &[x, x])
        }
        _ => unsupported(format!("we have no {op} kernel")),
    }
}

fn product(point: Parameters, dtype: DType, target: &Target) -> Result<Work, Refusal> {
    point.assume("output", "native")?;
    point.assume("partials", dtype.of_product().to_string().as_str())?;
    let (m, k, n) = (point.get("m")?, point.get("k")?, point.get("n")?);
    let operand = |((shape, dtype), layout): (([usize; 2], DType), Layout)| BufferType {
        tensor: TensorType::new(dtype, shape),
        layout,
    };
    let layouts = product_layouts(dtype, target);
    Ok(Work {
        kernel: Kernel::Amp(dtype.into()),
        geometry: "contract mk,kn->mn".parse().map_err(Refusal::Unsupported)?,
        operands: [[m, k], [k, n], [m, n]]
            .into_iter()
            .zip([dtype, dtype, dtype.of_product()])
            .zip(layouts)
            .map(operand)
            .collect(),
    })
}

/// The activations, the weights and the result of `mk,kn->mn`, on one tile.
pub(crate) fn product_layouts(dtype: DType, target: &Target) -> [Layout; 3] {
    let (depth, columns) = (Matrices::from(dtype).mode(target).depth, target.amp.columns);
    let panels = |axis: usize, width| {
        Layout::on_one_tile(vec![axis, 1 - axis], Lanes::Panels { axis, width })
    };
    let weights = Layout { grain: vec![depth, columns], ..panels(0, depth) };
    [panels(1, depth), weights, panels(1, columns)]
}

pub(crate) fn check_fits(ty: &BufferType, target: &Target) -> Result<(), Refusal> {
    ty.check().map_err(Refusal::Unsupported)?;
    if ty.bytes_per_tile() > target.memory.usable.len() {
        return unsupported(format!("a tile cannot hold its shard of {}", ty.tensor));
    }
    Ok(())
}

impl Work {
    fn cycles(self, fast_weights: bool, target: &Target) -> Result<u64, Refusal> {
        let Self { kernel, geometry, operands } = self;
        operands.iter().try_for_each(|ty| check_fits(ty, target))?;
        let output = operands.len() - 1;
        check_compute(&kernel, &geometry, &Vec::from_iter(&operands[..output]), &operands[output])
            .map_err(Refusal::Unsupported)?;

        let action = Action::Compute { vertex: 0, geometry, inputs: (0..output).collect(), output };
        let buffer = |ty| Buffer { ty, storage: Storage::Own(None), location: Location::Unknown };
        let name = kernel.family().into();
        let program = Program {
            vertices: vec![Vertex { name, kernel: kernel.clone(), code_bytes: None }],
            buffers: operands.into_iter().map(buffer).collect(),
            steps: vec![Step { action, location: Location::Unknown }],
            ..Program::default()
        };
        let code = ipu_tile_to_llvm::code_of(&kernel, target).map_err(Refusal::Unsupported)?;
        let launches = Launches::of(&program);
        let calls = launches.distinct[0].calls(0).iter();
        Ok(SAMPLING_CYCLES + calls.map(|call| code.cycles(call, fast_weights)).sum::<u64>())
    }
}
