//! The attributes of each nn op. What the result's type says is not repeated in them.

use super::attributes::{Attributes, Encoder, optional, required};
use super::{Operation, defined, name_of};
use crate::ffi;
use ipu_nn::{DType, MAX_INLINE_BYTES, Op, Tensor, TensorType, Weight, Window};
use melior::ir::operation::OperationLike;

/// Reads an op whose result is declared as `ty`.
pub fn read(op: Operation, ty: &TensorType) -> Result<Op, String> {
    let axis = || required(op, "axis");
    let partials = || match (op.has_attribute("partials"), ty.shape.first()) {
        (true, None) => Err("needs a leading axis in its result for its partials"),
        (true, Some(&count)) => Ok(Some(count)),
        (false, _) => Ok(None),
    };
    let name = name_of(op);
    if let Some(defined) = ipu_ops::read(&name, &defined::Source(op), ty) {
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
            .map_err(|_| "has no definition in Rust; register one with `ipu_ops::register`")?,
    })
}

fn read_weight(op: Operation, ty: &TensorType) -> Result<Weight, String> {
    let hash: String = required(op, "hash")?;
    Ok(Weight {
        file: required(op, "file")?,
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
        return Err(format!("holds {bytes} bytes; past {MAX_INLINE_BYTES}, use nn.weight"));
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
            .with("hash", &format!("{:016x}", weight.hash)),
        Op::Constant(tensor) => {
            let ty = encoder.tensor_type(tensor.ty(), None)?;
            let value =
                ffi::dense_attribute(ty, &dense_bytes(tensor)).ok_or("has malformed elements")?;
            Ok(none.with_raw("value", value))
        }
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
