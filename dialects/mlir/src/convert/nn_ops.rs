//! The attributes of each nn op. What the result's type says is not repeated in them.

use super::attributes::{Attributes, Encoder, optional, required};
use super::{Operation, Value, defined, name_of, result_of, tensor_type};
use crate::{ffi, paths};
use ipu_nn::{DType, MAX_INLINE_BYTES, Op, Tensor, TensorType, Weight, Window};
use ipu_ops::Definitions;
use melior::ir::operation::OperationLike;

/// Stored bytecode fixes a weight's own attributes, so this is none of them.
const STORED_AS: &str = "nn.stored_as";

/// Each of an op's results, and the op that a graph has for it.
pub fn read_results(op: Operation<'_>) -> Result<Vec<(Value<'_>, Op)>, String> {
    let first = read(op, &tensor_type(result_of(op)?)?.0)?;
    let all =
        Some(first.all_results()).filter(|all| !all.is_empty()).unwrap_or_else(|| vec![first]);
    if all.len() != op.result_count() {
        return Err(format!("needs {} results", all.len()));
    }
    Ok(op.results().map(Value::from).zip(all).collect())
}

/// The letters of a plain contraction that is not one of two matrices.
pub fn axes_with_a_vector(op: Operation) -> Option<String> {
    let is_plain = name_of(op) == "nn.contract"
        && op.operand_count() == 2
        && !op.has_attribute("partials")
        && !op.has_attribute("wide");
    let is_on_host = |value| tensor_type(value).is_ok_and(|it| it.1.is_none());
    let axes = required::<String>(op, "axes").ok().filter(|_| is_plain)?;
    let (lhs, rhs) = axes.split_once("->")?.0.split_once(',')?;
    let lacks_own = |own: &str, other: &str| own.trim().chars().all(|it| other.contains(it));
    let has_vector = lacks_own(lhs, rhs) || lacks_own(rhs, lhs);
    (has_vector && op.operands().chain(result_of(op)).all(is_on_host)).then_some(axes)
}

/// `dense<...>`
pub fn elements<'c>(
    encoder: &Encoder<'c>,
    tensor: &Tensor,
) -> Result<melior::ir::Attribute<'c>, String> {
    let ty = encoder.tensor_type(tensor.ty(), None)?;
    ffi::dense_attribute(ty, &dense_bytes(tensor)).ok_or_else(|| "has malformed elements".into())
}

/// Reads an op whose result is declared as `ty`.
pub fn read(op: Operation, ty: &TensorType) -> Result<Op, String> {
    let axis = || required(op, "axis");
    let partials = || match (op.has_attribute("partials"), ty.shape.first()) {
        (true, None) => Err("needs a leading axis in its result for its partials"),
        (true, Some(&count)) => Ok(Some(count)),
        (false, _) => Ok(None),
    };
    let name = name_of(op);
    if let Some(defined) = ffi::host_of(op).registry.ops.read(&name, &defined::Source(op), ty) {
        return defined;
    }
    Ok(match name.strip_prefix("nn.").unwrap_or_default() {
        "weight" => Op::Weight(read_weight(op, ty).inspect(|it| ipu_files::need(&it.file))?),
        "constant" => Op::Constant(read_constant(op, ty)?),
        "select" => Op::Select,
        "cast" => Op::Cast(ty.dtype),
        "contract" => Op::Contract {
            axes: required::<String>(op, "axes")?.parse()?,
            partials: partials()?,
            wide: op.has_attribute("wide"),
        },
        "gather" => Op::Gather { axis: axis()?, partials: partials()? },
        "sum_partials" => Op::SumPartials,
        "transpose" => Op::Transpose { permutation: required(op, "permutation")? },
        "reshape" => Op::Reshape { shape: ty.shape.clone() },
        "slice" => Op::Slice {
            starts: required(op, "starts")?,
            steps: required(op, "steps")?,
            shape: ty.shape.clone(),
        },
        "windows" => Op::Windows { windows: read_windows(op)?, shape: ty.shape.clone() },
        "concat" => Op::Concat { axis: axis()? },
        "distribute" => Op::Distribute,
        "relayout" => Op::Relayout,
        mnemonic => (mnemonic.parse().map(Op::Unary))
            .or_else(|_| mnemonic.parse().map(Op::Binary))
            .map_err(|_| "has no definition in Rust; add one with `Compiler::with_op`")?,
    })
}

fn read_weight(op: Operation, ty: &TensorType) -> Result<Weight, String> {
    let hash: String = required(op, "hash")?;
    let stored_as = optional::<String>(op, STORED_AS)?
        .map(|name| name.parse().map_err(|_| format!("cannot be stored as {name:?}")));
    Ok(Weight {
        stored_as: stored_as.transpose()?,
        file: paths::resolved(op, &required::<std::path::PathBuf>(op, "file")?),
        offset: required(op, "offset")?,
        varint_bytes: optional(op, "varint_bytes")?,
        hash: u64::from_str_radix(&hash, 16)
            .map_err(|_| format!("needs a hash of up to 16 hexadecimal digits, not {hash:?}"))?,
        ty: ty.clone(),
    })
}

fn read_windows(op: Operation) -> Result<Vec<Window>, String> {
    let list = |name| required::<Vec<usize>>(op, name);
    let lists = [list("axes")?, list("strides")?, list("dilations")?, list("before")?];
    if lists.iter().any(|list| list.len() != lists[0].len()) {
        return Err("needs a stride, a dilation and a padding for each of its axes".into());
    }
    let window = |index: usize| {
        let [axis, stride, dilation, before] = lists.each_ref().map(|list| list[index]);
        Window { axis, stride, dilation, before }
    };
    Ok((0..lists[0].len()).map(window).collect())
}

fn read_constant(op: Operation, ty: &TensorType) -> Result<Tensor, String> {
    // Checked before the elements exist: a short splat can stand for terabytes.
    let bytes = ty.bytes();
    if bytes > MAX_INLINE_BYTES {
        return Err(format!(
            "holds {bytes} bytes; past {MAX_INLINE_BYTES}, use nn.weight, nn.splat or nn.random"
        ));
    }
    let element = ty.dtype.bytes();
    match op.attribute("value").ok().and_then(ffi::dense_bytes) {
        // MLIR packs bools eight to a byte. A splat is one byte.
        Some(bits) if ty.dtype == DType::Bool && !bits.is_empty() => {
            let bit = |index: usize| bits[index / 8 % bits.len()] >> (index % 8) & 1;
            Ok(Tensor::from_bytes(ty.clone(), (0..bytes).map(bit).collect::<Vec<_>>()))
        }
        Some(data) if data.len() == bytes => Ok(Tensor::from_bytes(ty.clone(), data)),
        Some(splat) if splat.len() == element => {
            Ok(Tensor::from_bytes(ty.clone(), splat.repeat(ty.elements())))
        }
        _ => Err(format!("needs a `dense<...>` value of {ty}")),
    }
}

fn dense_bytes(tensor: &Tensor) -> Vec<u8> {
    let pack = |bools: &[u8]| bools.iter().rfold(0, |bits, &one| bits << 1 | u8::from(one != 0));
    match tensor.ty().dtype {
        DType::Bool => tensor.bytes().chunks(8).map(pack).collect(),
        _ => tensor.bytes().to_vec(),
    }
}

pub fn write<'c, 'e>(encoder: &'e Encoder<'c>, op: &Op) -> Result<Attributes<'c, 'e>, String> {
    let none = encoder.attributes();
    match op {
        Op::Weight(weight) => none
            .with("file", &weight.file)?
            .with("offset", &weight.offset)?
            .with_optional("varint_bytes", weight.varint_bytes.as_ref())?
            .with_optional(STORED_AS, weight.stored_as.map(|it| it.to_string()).as_ref())?
            .with("hash", &format!("{:016x}", weight.hash)),
        Op::Constant(tensor) => Ok(none.with_raw("value", elements(encoder, tensor)?)),
        Op::Contract { axes, partials, wide } => none
            .with_flag("wide", *wide)
            .with_flag("partials", partials.is_some())
            .with("axes", &axes.to_string()),
        Op::Gather { axis, partials } => {
            none.with_flag("partials", partials.is_some()).with("axis", axis)
        }
        Op::Concat { axis } => none.with("axis", axis),
        Op::Defined(_) => defined::write(none, op),
        Op::Transpose { permutation } => none.with("permutation", permutation),
        Op::Slice { starts, steps, shape: _ } => none.with("starts", starts)?.with("steps", steps),
        Op::Windows { windows, shape: _ } => {
            let list = |field: fn(&Window) -> usize| windows.iter().map(field).collect::<Vec<_>>();
            none.with("axes", &list(|window| window.axis))?
                .with("strides", &list(|window| window.stride))?
                .with("dilations", &list(|window| window.dilation))?
                .with("before", &list(|window| window.before))
        }
        Op::Input { .. }
        | Op::Select
        | Op::Unary(_)
        | Op::Binary(_)
        | Op::Cast(_)
        | Op::SumPartials
        | Op::Reshape { .. }
        | Op::Distribute
        | Op::Relayout => Ok(none),
    }
}
