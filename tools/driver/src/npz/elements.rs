//! Converts between NumPy's element types and ours.

use anyhow::{Result, bail, ensure};
use bytemuck::{NoUninit, cast_slice};
use half::f16;
use ipu_nn::{DType, Tensor, TensorType};
use npyz::{AutoSerialize, Deserialize, NpyFile, TypeChar, WriterBuilder};
use std::io::Read;
use std::ops::RangeInclusive;

/// The element type of the arrays that hold it, such as `float16`.
pub fn numpy_name_of(dtype: DType) -> String {
    let kind = match dtype {
        DType::F8 { .. } | DType::U32 => TypeChar::Uint,
        DType::Bool => TypeChar::Bool,
        DType::F16 | DType::F32 => TypeChar::Float,
        DType::I32 | DType::I64 => TypeChar::Int,
    };
    numpy_name(kind, dtype.bytes() as u64)
}

pub fn numpy_name(kind: TypeChar, bytes: u64) -> String {
    match kind {
        TypeChar::Float => format!("float{}", bytes * 8),
        TypeChar::Int => format!("int{}", bytes * 8),
        TypeChar::Uint => format!("uint{}", bytes * 8),
        TypeChar::Bool => "bool".into(),
        other => format!("{other}{bytes}"),
    }
}

/// `None` for a type that is neither an integer nor a bool.
fn range_of(element: &str) -> Option<RangeInclusive<i128>> {
    let bits = |prefix| {
        element.strip_prefix(prefix)?.parse::<u32>().ok().filter(|it| (8..=64).contains(it))
    };
    let signed = bits("int").map(|bits| -(1 << (bits - 1))..=(1 << (bits - 1)) - 1);
    signed.or(bits("uint").map(|bits| 0..=(1 << bits) - 1)).or((element == "bool").then_some(0..=1))
}

/// Whether an array of `given` may serve as `dtype`, if its values fit.
pub fn can_serve(given: &str, dtype: DType) -> bool {
    match dtype {
        DType::F8 { .. } => given == "uint8",
        DType::F16 | DType::F32 => matches!(given, "float16" | "float32" | "float64"),
        _ => range_of(given).is_some(),
    }
}

fn raw<T: NoUninit + Deserialize>(file: NpyFile<impl Read>) -> Result<Vec<u8>> {
    Ok(cast_slice(&file.into_vec::<T>()?).to_vec())
}

fn widened<T: Deserialize + Into<U>, U>(file: NpyFile<impl Read>) -> Result<Vec<U>> {
    Ok(file.into_vec::<T>()?.into_iter().map(Into::into).collect())
}

/// The elements of `file`, which are `given`, as `ty`. They must also fit `declared`.
pub fn read(
    file: NpyFile<impl Read>,
    given: &str,
    ty: TensorType,
    declared: &str,
) -> Result<Tensor> {
    let integers: Vec<i128> = match (given, ty.dtype) {
        (_, DType::F8 { .. }) => return Ok(Tensor::from_bytes(ty, raw::<u8>(file)?)),
        ("float16", DType::F16) => return Ok(Tensor::from_bytes(ty, raw::<f16>(file)?)),
        ("float32", DType::F32) => return Ok(Tensor::from_bytes(ty, raw::<f32>(file)?)),
        ("float16", _) => return rounded(&widened::<f16, _>(file)?, ty),
        ("float32", _) => return rounded(&widened::<f32, _>(file)?, ty),
        ("float64", _) => return rounded(&file.into_vec()?, ty),
        ("bool", _) => widened::<bool, _>(file)?,
        ("int8", _) => widened::<i8, _>(file)?,
        ("int16", _) => widened::<i16, _>(file)?,
        ("int32", _) => widened::<i32, _>(file)?,
        ("int64", _) => widened::<i64, _>(file)?,
        ("uint8", _) => widened::<u8, _>(file)?,
        ("uint16", _) => widened::<u16, _>(file)?,
        ("uint32", _) => widened::<u32, _>(file)?,
        _ => widened::<u64, _>(file)?,
    };
    let fits = |value: &&i128| range_of(declared).is_some_and(|range| range.contains(value));
    if let Some(value) = integers.iter().find(|value| !fits(value)) {
        bail!("it holds {value}, which does not fit {declared}");
    }
    Ok(Tensor::from_i64(ty, &integers.into_iter().map(|it| it as i64).collect::<Vec<_>>()))
}

fn rounded(values: &[f64], ty: TensorType) -> Result<Tensor> {
    let round = |&value: &f64| {
        let near = if ty.dtype == DType::F16 { f16::from_f64(value).into() } else { value as f32 };
        let fits = near.is_finite() || !value.is_finite();
        ensure!(fits, "it holds {value:e}, which does not fit {}", numpy_name_of(ty.dtype));
        Ok(near)
    };
    let values: Vec<_> = values.iter().map(round).collect::<Result<_>>()?;
    Ok(Tensor::from_f32(ty, &values))
}

/// An `.npy` file of `element`s. With no tensor it is empty.
pub fn write(tensor: Option<&Tensor>, element: &str, shape: &[usize]) -> Result<Vec<u8>> {
    fn file<T: AutoSerialize>(
        shape: &[usize],
        elements: impl IntoIterator<Item = T>,
    ) -> Result<Vec<u8>> {
        let (shape, mut bytes) = (Vec::from_iter(shape.iter().map(|&it| it as u64)), Vec::new());
        let mut writer = npyz::WriteOptions::new()
            .default_dtype()
            .shape(&shape)
            .writer(&mut bytes)
            .begin_nd()?;
        writer.extend(elements)?;
        writer.finish()?;
        Ok(bytes)
    }
    ensure!(
        tensor.map_or(0, |it| it.ty().elements())
            == shape.iter().fold(1, |all, it| it.saturating_mul(all)),
        "its shape is not the declared one"
    );
    let (floats, integers) = (
        || tensor.into_iter().flat_map(Tensor::to_f32),
        || tensor.into_iter().flat_map(Tensor::to_i64),
    );
    match (element, tensor) {
        ("uint8", Some(bits)) if bits.ty().dtype.is_f8() => {
            file(shape, bits.bytes().iter().copied())
        }
        ("float16", _) => file(shape, floats().map(f16::from_f32)),
        ("float32", _) => file(shape, floats()),
        ("float64", _) => file(shape, floats().map(f64::from)),
        ("bool", _) => file(shape, integers().map(|it| it != 0)),
        ("int8", _) => file(shape, integers().map(|it| it as i8)),
        ("int16", _) => file(shape, integers().map(|it| it as i16)),
        ("int32", _) => file(shape, integers().map(|it| it as i32)),
        ("int64", _) => file(shape, integers()),
        ("uint8", _) => file(shape, integers().map(|it| it as u8)),
        ("uint16", _) => file(shape, integers().map(|it| it as u16)),
        ("uint32", _) => file(shape, integers().map(|it| it as u32)),
        _ => bail!("there is no element type {element:?}"),
    }
}
