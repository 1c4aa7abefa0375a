//! Tensor and buffer types. Those that are read have passed their own checks.
//!
//! A type has room for one attribute. It holds the layout or, for f8, a dictionary
//! of the layout and the scale.

use super::attributes::{Attr, Encoder};
use crate::ffi;
use ipu_layout::Layout;
use ipu_nn::{DType, F8_SCALES, TensorType};
use ipu_tile::BufferType;
use melior::ir::attribute::DictionaryAttribute;
use melior::ir::r#type::{DimSize, IntegerType, MemRefType, RankedTensorType};
use melior::ir::{Attribute, ShapedTypeLike, Type, TypeLike, Value, ValueLike};

const LAYOUT: &str = "layout";
const SCALE: &str = "scale";

/// The type of a tensor, and its layout if it is on tiles.
pub fn tensor_type(value: Value) -> Result<(TensorType, Option<Layout>), String> {
    read_tensor_type(value.r#type())
}

pub fn read_tensor_type(ty: Type) -> Result<(TensorType, Option<Layout>), String> {
    if !ty.is_ranked_tensor() {
        return Err(format!("needs a ranked tensor, not {}", ffi::print_type(ty)));
    }
    let ty = RankedTensorType::try_from(ty).map_err(|error| error.to_string())?;
    let mut tensor = read_shaped(&ty)?;
    let layout = take_scale(ty.encoding(), &mut tensor.dtype)?.map(read_layout).transpose()?;
    tensor.check()?;
    layout.iter().try_for_each(|layout| layout.check(&tensor.shape))?;
    Ok((tensor, layout))
}

pub fn buffer_type(value: Value) -> Result<BufferType, String> {
    let ty = value.r#type();
    let not_a_buffer =
        || format!("needs a memref with a #nn.layout and no other, not {}", ffi::print_type(ty));
    let memref = ty.is_mem_ref().then(|| MemRefType::try_from(ty).ok()).flatten();
    let memref =
        memref.filter(|memref| ffi::has_plain_strides(*memref)).ok_or_else(not_a_buffer)?;
    // MLIR's own layouts are affine maps, so ours takes the memory space's place.
    let mut tensor = read_shaped(&memref)?;
    let layout = take_scale(memref.memory_space(), &mut tensor.dtype)?.ok_or_else(not_a_buffer)?;
    let buffer = BufferType { tensor, layout: read_layout(layout)? };
    buffer.check()?;
    Ok(buffer)
}

/// Gives an f8 type the scale in `attribute`, and returns what should be the layout.
fn take_scale<'c>(
    attribute: Option<Attribute<'c>>,
    dtype: &mut DType,
) -> Result<Option<Attribute<'c>>, String> {
    let dictionary = attribute.and_then(|attribute| DictionaryAttribute::try_from(attribute).ok());
    let (Some(dictionary), DType::F8 { scale, .. }) = (dictionary, dtype) else {
        return Ok(attribute);
    };
    let [layout, given] = [LAYOUT, SCALE].map(|name| dictionary.element_by_name(name));
    let given = given.filter(|_| dictionary.len() == 1 + usize::from(layout.is_some()));
    let given = given.ok_or("needs an f8 type with a `scale`, and at most a `layout` beside it")?;
    let given = i64::read(given).map_err(|rule| format!("has a type whose scale {rule}"))?;
    *scale = (i8::try_from(given).ok().filter(|scale| F8_SCALES.contains(scale)))
        .ok_or_else(|| format!("has the scale {given}, which is outside {F8_SCALES:?}"))?;
    Ok(layout)
}

fn read_layout(attribute: Attribute) -> Result<Layout, String> {
    Layout::read(attribute).map_err(|rule| format!("has a type whose attribute {rule}"))
}

fn read_shaped<'c>(ty: &impl ShapedTypeLike<'c>) -> Result<TensorType, String> {
    let extent = |axis| match ty.dim_size(axis) {
        Ok(DimSize::Static(extent)) => Ok(extent as usize),
        _ => Err(format!("needs static shapes, but axis {axis} is dynamic")),
    };
    let shape: Vec<_> = (0..ty.rank()).map(extent).collect::<Result<_, _>>()?;
    Ok(TensorType::new(read_element(ty.element())?, shape))
}

fn read_element(ty: Type) -> Result<DType, String> {
    let signless = ty.is_integer().then(|| IntegerType::try_from(ty).ok()).flatten();
    match signless.filter(IntegerType::is_signless).map(|integer| integer.width()) {
        Some(1) => Ok(DType::Bool),
        Some(32) => Ok(DType::I32),
        Some(64) => Ok(DType::I64),
        None if ty.is_integer() && ffi::print_type(ty) == "ui32" => Ok(DType::U32),
        None if ty.is_f16() => Ok(DType::F16),
        None if ty.is_f32() => Ok(DType::F32),
        _ => {
            let name = ffi::print_type(ty);
            name.parse().map(|format| DType::F8 { format, scale: 0 }).map_err(|_| {
                format!(
                    "needs elements of f8E4M3FNUZ, f8E5M2FNUZ, f16, f32, i1, i32, ui32 or i64, not {name}"
                )
            })
        }
    }
}

impl<'c> Encoder<'c> {
    pub fn tensor_type(
        &self,
        ty: &TensorType,
        layout: Option<&Layout>,
    ) -> Result<Type<'c>, String> {
        ty.check()?;
        let shape: Vec<_> = ty.shape.iter().map(|&extent| extent as u64).collect();
        let encoding = self.encoding(ty.dtype, layout)?;
        Ok(RankedTensorType::new(&shape, self.element(ty.dtype), encoding).into())
    }

    pub fn buffer_type(&self, ty: &BufferType) -> Result<Type<'c>, String> {
        ty.check()?;
        let shape: Vec<_> = ty.tensor.shape.iter().map(|&extent| extent as i64).collect();
        let space = self.encoding(ty.tensor.dtype, Some(&ty.layout))?;
        Ok(MemRefType::new(self.element(ty.tensor.dtype), &shape, None, space).into())
    }

    fn encoding(
        &self,
        dtype: DType,
        layout: Option<&Layout>,
    ) -> Result<Option<Attribute<'c>>, String> {
        if !dtype.is_f8() {
            return layout.map(|layout| self.layout(layout)).transpose();
        }
        let entries = self.attributes().with_optional(LAYOUT, layout)?;
        let entries = entries.with(SCALE, &i64::from(dtype.scale()))?;
        Ok(Some(DictionaryAttribute::new(self.context, &entries.list).into()))
    }

    fn layout(&self, layout: &Layout) -> Result<Attribute<'c>, String> {
        layout.write(self).map_err(|rule| format!("the layout {rule}"))
    }

    fn element(&self, dtype: DType) -> Type<'c> {
        match dtype {
            DType::F8 { format, .. } => {
                Type::parse(self.context, &format.to_string()).expect("MLIR has both formats")
            }
            DType::F16 => Type::float16(self.context),
            DType::F32 => Type::float32(self.context),
            DType::I32 => IntegerType::new(self.context, 32).into(),
            DType::I64 => IntegerType::new(self.context, 64).into(),
            DType::U32 => IntegerType::unsigned(self.context, 32).into(),
            DType::Bool => IntegerType::new(self.context, 1).into(),
        }
    }
}
