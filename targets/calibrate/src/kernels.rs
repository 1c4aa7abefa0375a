//! Turns a kernel point into one compute step on one tile, and prices its calls.

use crate::measurements::{Date, Parameters, Refusal, unsupported};
use crate::report::{Basis, Replay};
use ipu_layout::{GROUP, Lanes, Layout};
use ipu_nn::{DType, F8Format, Location, TensorType};
use ipu_target::Target;
use ipu_tile::{
    Action, Buffer, BufferType, Geometry, Kernel, Launches, Program, Step, Storage, Vertex,
    amp_mode, check_compute,
};

/// Neither the format nor the scale changes a kernel's cycles.
const F8: DType = DType::F8 { format: F8Format::E4M3, scale: 0 };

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
    let work = work(op, point, target)?;
    let (basis, target) = match point.optional("latest_version")? {
        Some(false) => {
            let Date(date) = point.get("kernel_version")?;
            (Basis::OlderKernel, at_version(target.clone(), op, date)?)
        }
        _ => (Basis::Kernel, target.clone()),
    };
    Ok(Replay::new(basis, work.cycles(point.is_interleaved("weights")?, &target)?))
}

pub(crate) fn at_version(target: Target, op: &str, date: &str) -> Result<Target, Refusal> {
    let unknown = || unsupported(format!("the target has no formula for the {op} of {date}"));
    target.with_kernel_version(op, date).map_or_else(unknown, Ok)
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
        let width = point.optional("elements")?.map_or_else(|| point.get("width"), Ok)?;
        let rows = point.optional("rows")?.unwrap_or(1);
        Ok((dense(&[rows, whole_groups(width)?]), dense(&[width])))
    };
    let (first, sum) = (format!("$0:{dtype}"), format!("add($0:{dtype}, $1:{dtype})"));
    let layer_norm = |of: &str| format!("layer_norm epsilon 1e-5 {dtype} by tile of {of}");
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
            point.assume("separate_elements", false)?;
            point.assume("order", "row_major")?;
            let x = &dense(&[point.get("rows")?, whole_groups(point.get("columns")?)?]);
            aligned(format!("map {F8}({first})"), &[x, &in_f8(x)])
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
        "softmax" => unsupported("it leaves out the division, which our softmax includes"),
        _ => unsupported(format!("we have no {op} kernel")),
    }
}

fn whole_groups(width: usize) -> Result<usize, Refusal> {
    if width.is_multiple_of(GROUP) {
        return Ok(width);
    }
    unsupported(format!("it runs a scalar loop that we lack: our rows are whole groups of {GROUP}"))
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
        kernel: Kernel::Amp(dtype),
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
    let (depth, columns) = (amp_mode(dtype, target).depth, target.amp.columns);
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
        let launches = Launches::of(&program, target);
        let calls = launches.distinct[0].calls(0);
        Ok(calls.iter().map(|call| kernel.cycles(call, fast_weights, target)).sum())
    }
}
