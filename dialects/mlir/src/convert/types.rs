//! Tensor and buffer types. Those that are read have passed their own checks.

use super::attributes::{Attr, Encoder};
use crate::ffi;
use ipu_layout::Layout;
use ipu_nn::{DType, TensorType};
use ipu_tile::BufferType;
use melior::ir::r#type::{DimSize, IntegerType, MemRefType, RankedTensorType};
use melior::ir::{Attribute, ShapedTypeLike, Type, TypeLike, Value, ValueLike};

/// The type of a tensor, and its layout if it is on tiles.
pub fn tensor_type(value: Value) -> Result<(TensorType, Option<Layout>), String> {
    let ty = value.r#type();
    if !ty.is_ranked_tensor() {
        return Err(format!("needs a ranked tensor, not {}", ffi::print_type(ty)));
    }
    let ty = RankedTensorType::try_from(ty).map_err(|error| error.to_string())?;
    let tensor = read_shaped(&ty)?;
    tensor.check()?;
    let layout = ty.encoding().map(read_layout).transpose()?;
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
    let layout = read_layout(memref.memory_space().ok_or_else(not_a_buffer)?)?;
    let buffer = BufferType { tensor: read_shaped(&memref)?, layout };
    buffer.check()?;
    Ok(buffer)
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
        Some(32) => Ok(DType::I32),
        Some(64) => Ok(DType::I64),
        None if ty.is_f16() => Ok(DType::F16),
        None if ty.is_f32() => Ok(DType::F32),
        _ => Err(format!("needs elements of f16, f32, i32 or i64, not {}", ffi::print_type(ty))),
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
        let layout = layout.map(|layout| self.layout(layout)).transpose()?;
        Ok(RankedTensorType::new(&shape, self.element(ty.dtype), layout).into())
    }

    pub fn buffer_type(&self, ty: &BufferType) -> Result<Type<'c>, String> {
        ty.check()?;
        let shape: Vec<_> = ty.tensor.shape.iter().map(|&extent| extent as i64).collect();
        let layout = self.layout(&ty.layout)?;
        Ok(MemRefType::new(self.element(ty.tensor.dtype), &shape, None, Some(layout)).into())
    }

    fn layout(&self, layout: &Layout) -> Result<Attribute<'c>, String> {
        layout.write(self).map_err(|rule| format!("the layout {rule}"))
    }

    fn element(&self, dtype: DType) -> Type<'c> {
        match dtype {
            DType::F16 => Type::float16(self.context),
            DType::F32 => Type::float32(self.context),
            DType::I32 => IntegerType::new(self.context, 32).into(),
            DType::I64 => IntegerType::new(self.context, 64).into(),
        }
    }
}
