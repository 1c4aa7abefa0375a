//! Tensors on the host.

use crate::{DType, TensorType};
use bytemuck::{Pod, cast_slice, cast_slice_mut, pod_collect_to_vec, try_cast_slice};
use bytes::Bytes;
use half::{f16, slice::HalfFloatSliceExt};
use std::borrow::Cow;

const CAST_PIECE_BYTES: usize = 16 << 10;

/// Row-major little-endian elements. Clones share their bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    ty: TensorType,
    data: Bytes,
}

struct Elements<T>(Vec<T>);

impl<T: Pod> AsRef<[u8]> for Elements<T> {
    fn as_ref(&self) -> &[u8] {
        cast_slice(&self.0)
    }
}

impl Tensor {
    /// # Panics
    /// If `data` is not exactly as long as `ty` needs.
    pub fn from_bytes(ty: TensorType, data: impl Into<Bytes>) -> Self {
        let data = data.into();
        assert_eq!(data.len(), ty.bytes(), "wrong number of bytes for {ty}");
        Self { ty, data }
    }

    /// Converts `values` to `ty`: to nearest for floats, towards zero for integers.
    /// Anything but zero is true.
    pub fn from_f32(ty: TensorType, values: &[f32]) -> Self {
        match ty.dtype {
            DType::F32 => Self::from_elements(ty, values.to_vec()),
            DType::F16 => {
                let mut halves = vec![0u16; values.len()];
                cast_slice_mut::<u16, f16>(&mut halves).convert_from_f32_slice(values);
                Self::from_elements(ty, halves)
            }
            DType::F8 { format, scale } => {
                Self::from_bytes(ty, convert(values, |v| format.encode(v, scale)))
            }
            DType::I32 => Self::from_elements(ty, convert(values, |v| v as i32)),
            DType::I64 => Self::from_elements(ty, convert(values, |v| v as i64)),
            DType::U32 => Self::from_elements(ty, convert(values, |v| v as u32)),
            DType::Bool => Self::from_bytes(ty, convert(values, |v| u8::from(v != 0.0))),
        }
    }

    /// As [`from_f32`](Self::from_f32), with no copy if `ty` is f32.
    pub fn from_floats(ty: TensorType, values: Vec<f32>) -> Self {
        match ty.dtype {
            DType::F32 => Self::from_elements(ty, values),
            _ => Self::from_f32(ty, &values),
        }
    }

    /// Converts `values` to `ty`. Integers wrap, as ONNX's casts do.
    pub fn from_i64(ty: TensorType, values: &[i64]) -> Self {
        match ty.dtype {
            DType::I64 => Self::from_elements(ty, values.to_vec()),
            DType::I32 | DType::U32 => Self::from_elements(ty, convert(values, |v| v as i32)),
            DType::Bool => Self::from_bytes(ty, convert(values, |v| u8::from(v != 0))),
            DType::F8 { .. } | DType::F16 | DType::F32 => {
                Self::from_f32(ty, &convert(values, |v| v as f32))
            }
        }
    }

    fn from_elements<T: Pod + Send>(ty: TensorType, elements: Vec<T>) -> Self {
        Self::from_bytes(ty, Bytes::from_owner(Elements(elements)))
    }

    /// It says how the bytes are to be read.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// Exactly as many as the type needs. They need not be aligned.
    pub fn bytes(&self) -> &Bytes {
        &self.data
    }

    /// The elements in row-major order, with any f8 scale applied. Large integers round.
    pub fn to_f32(&self) -> Vec<f32> {
        match self.ty.dtype {
            DType::F32 => self.elements(),
            DType::F16 => self.elements::<f16>().to_f32_vec(),
            DType::F8 { format, scale } => convert(&self.data, |v| format.decode(v, scale)),
            DType::I32 | DType::I64 | DType::U32 | DType::Bool => {
                convert(&self.to_i64(), |v| v as f32)
            }
        }
    }

    /// As [`to_f32`](Self::to_f32), with no copy if they are f32 and aligned.
    pub fn floats(&self) -> Cow<'_, [f32]> {
        match try_cast_slice(&self.data) {
            Ok(values) if self.ty.dtype == DType::F32 => values.into(),
            _ => self.to_f32().into(),
        }
    }

    /// The elements in row-major order. Floats round towards zero.
    pub fn to_i64(&self) -> Vec<i64> {
        match self.ty.dtype {
            DType::I64 => self.elements(),
            DType::I32 => convert(&self.elements::<i32>(), i64::from),
            DType::U32 => convert(&self.elements::<u32>(), i64::from),
            DType::Bool => convert(&self.data, |v| i64::from(v != 0)),
            DType::F8 { .. } | DType::F16 | DType::F32 => convert(&self.to_f32(), |v| v as i64),
        }
    }

    /// The same values in another element type.
    pub fn cast(&self, dtype: DType) -> Self {
        let ty = TensorType::new(dtype, self.ty.shape.clone());
        if ty == self.ty {
            self.clone()
        } else if self.ty.dtype.is_float() {
            // In pieces, so that a large weight needs no copy of the whole as f32.
            let mut bytes = Vec::with_capacity(ty.bytes());
            for stored in self.data.chunks(CAST_PIECE_BYTES) {
                let flat = |dtype| TensorType::new(dtype, [stored.len() / self.ty.dtype.bytes()]);
                let piece = Self::from_bytes(flat(self.ty.dtype), self.data.slice_ref(stored));
                bytes.extend_from_slice(&Self::from_f32(flat(dtype), &piece.floats()).data);
            }
            Self::from_bytes(ty, bytes)
        } else {
            Self::from_i64(ty, &self.to_i64())
        }
    }

    /// Copies, since bytes mapped from a file need not be aligned.
    fn elements<T: Pod>(&self) -> Vec<T> {
        pod_collect_to_vec(&self.data)
    }
}

fn convert<A: Copy, B>(values: &[A], f: impl Fn(A) -> B) -> Vec<B> {
    values.iter().copied().map(f).collect()
}
