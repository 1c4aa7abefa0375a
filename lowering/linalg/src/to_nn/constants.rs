//! `arith.constant`, and where large ones go.

use crate::to_nn::{Fallible, function::Converter, movement::Lazy};
use ipu_nn::{DType, MAX_INLINE_BYTES, NodeId, Op, Tensor, TensorType, Weight};
use ipu_upstream::{Attribute, Operation};
use itertools::Itertools;

/// Without a file, large constants are joined from inline pieces of this many bytes in all.
const MAX_PIECED_BYTES: usize = 1 << 20;

impl Converter<'_> {
    pub fn constant(&mut self, op: &Operation) -> Fallible<Lazy> {
        let declared = &self.function.types[*op.results.first().ok_or("needs a result")?];
        let ty = self.result_type(op)?;
        let size = ty.dtype.bytes();
        let bytes = match op.attributes.get("value") {
            Some(Attribute::Integer(value)) => {
                Tensor::from_i64(TensorType::new(ty.dtype, []), &[*value]).bytes().to_vec()
            }
            Some(Attribute::Float(value)) => {
                Tensor::from_f32(TensorType::new(ty.dtype, []), &[*value as f32]).bytes().to_vec()
            }
            Some(Attribute::Dense(bits)) if ty.dtype == DType::Bool => match bits[..] {
                [all @ (0 | 0xff)] => vec![all & 1],
                _ => {
                    let all = bits.iter().flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1));
                    all.take(ty.elements()).collect()
                }
            },
            Some(Attribute::Dense(bytes) | Attribute::Resource(bytes))
                if declared.element == "f64" =>
            {
                bytes
                    .as_chunks()
                    .0
                    .iter()
                    .flat_map(|&it| (f64::from_le_bytes(it) as f32).to_le_bytes())
                    .collect()
            }
            Some(Attribute::Dense(bytes) | Attribute::Resource(bytes)) => bytes.clone(),
            _ => {
                return Err(
                    "needs `dense<...>`, or a `dense_resource<...>` that is not elided".into()
                );
            }
        };
        if bytes.len() == size {
            let scalar = Tensor::from_bytes(TensorType::new(ty.dtype, []), bytes);
            let scalar = self.builder.constant(scalar)?;
            return self.builder.splat(scalar, &ty.shape);
        }
        if bytes.len() != ty.bytes() {
            return Err(format!("is declared as {ty}, but holds {} bytes", bytes.len()));
        }
        let node = self.stored(Tensor::from_bytes(ty, bytes))?;
        Ok(self.builder.whole(node))
    }

    fn stored(&mut self, tensor: Tensor) -> Fallible<NodeId> {
        let (ty, bytes, offset) = (tensor.ty().clone(), tensor.bytes(), self.weights.len() as u64);
        if bytes.len() <= MAX_INLINE_BYTES {
            return self.builder.constant(tensor);
        }
        self.weights.extend_from_slice(bytes);
        if let Some(file) = self.weights_file {
            let (file, hash) = (file.to_owned(), Weight::hash_of(bytes));
            return self.builder.op(
                Op::Weight(Weight { file, offset, varint_bytes: None, stored_as: None, hash, ty }),
                &[],
            );
        }
        if self.weights.len() > MAX_PIECED_BYTES {
            return Err(format!(
                "takes the constants past {MAX_PIECED_BYTES} bytes, so they need a file: give ipu \
                 --weights FILE, or the pass weights=FILE"
            ));
        }
        let pieces = bytes.chunks(MAX_INLINE_BYTES).map(|piece| {
            let ty = TensorType::new(ty.dtype, [piece.len() / ty.dtype.bytes()]);
            self.builder.constant(Tensor::from_bytes(ty, piece.to_vec()))
        });
        let pieces: Vec<_> = pieces.try_collect()?;
        let vector = self.builder.concat(&pieces, 0)?;
        self.builder.reshape(vector, &ty.shape)
    }
}
