//! The type of a tensor that lies on tiles.

use crate::{DType, Layout, Sharded, Tensor, TensorType};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// A tensor and the layout that it is stored in.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BufferType {
    /// The type of the whole, not of a shard.
    pub tensor: TensorType,
    /// Which tiles hold which elements, and in what order.
    pub layout: Layout,
}

impl BufferType {
    /// Its shape and its layout together, to ask where elements lie.
    pub fn sharded(&self) -> Sharded<'_> {
        Sharded { shape: &self.tensor.shape, layout: &self.layout }
    }

    /// The size of the shard on `tile`.
    pub fn bytes_on(&self, tile: usize) -> usize {
        self.sharded().shard(tile).size.saturating_mul(self.tensor.dtype.bytes())
    }

    /// The shard of `tensor` that lies on `tile`, with zeros for padding.
    pub fn pack(&self, tensor: &Tensor, tile: usize) -> Vec<u8> {
        let (shard, size) = (self.sharded().shard(tile), self.tensor.dtype.bytes());
        let mut stored = vec![0; shard.size * size];
        shard.pack(&self.tensor.shape, size, tensor.bytes(), &mut stored);
        stored
    }

    /// One copy of each shard, in the order of their tiles. It says if it had to [saturate](Self::saturate) any.
    pub fn pack_all(&self, tensor: &Tensor) -> (Vec<u8>, bool) {
        let (sharded, size) = (self.sharded(), self.tensor.dtype.bytes());
        let shards: Vec<_> = sharded.first_holders().map(|tile| sharded.shard(tile)).collect();
        let mut bytes = vec![0; shards.iter().map(|shard| shard.size * size).sum()];
        let mut rest = &mut bytes[..];
        let places: Vec<_> =
            shards.iter().flat_map(|shard| rest.split_off_mut(..shard.size * size)).collect();
        let saturated = shards.par_iter().zip(places).filter_map(|(shard, stored)| {
            shard.pack(&self.tensor.shape, size, tensor.bytes(), stored);
            self.saturate(stored).then_some(())
        });
        let has_saturated = saturated.count() > 0;
        (bytes, has_saturated)
    }

    /// The chip's f16 has no infinity. Makes each one the largest value, and says if there was any.
    pub fn saturate(&self, stored: &mut [u8]) -> bool {
        let mut found = false;
        if self.tensor.dtype == DType::F16 {
            for half in stored.as_chunks_mut().0 {
                let bits = u16::from_le_bytes(*half);
                let is_infinite = bits & 0x7fff == 0x7c00;
                (*half, found) =
                    (bits.wrapping_sub(is_infinite.into()).to_le_bytes(), found | is_infinite);
            }
        }
        found
    }

    /// The size of the largest shard, which is what every holder sets aside.
    pub fn bytes_per_tile(&self) -> usize {
        self.sharded().largest_shard().size.saturating_mul(self.tensor.dtype.bytes())
    }

    /// Checks the tensor's limits, and that the layout can hold it.
    pub fn check(&self) -> Result<(), String> {
        self.tensor.check()?;
        self.layout.check(&self.tensor.shape)
    }

    /// Checks that `view` covers the same bytes, on the same tiles.
    pub fn check_view(&self, view: &Self) -> Result<(), String> {
        let tiles = self.layout.tiles();
        let is_same = tiles == view.layout.tiles()
            && (0..tiles).all(|tile| self.bytes_on(tile) == view.bytes_on(tile));
        is_same
            .then_some(())
            .ok_or_else(|| "must cover the same bytes as its base, on the same tiles".into())
    }

    /// Whether the two are equal, f8 scales aside.
    pub fn is_stored_as(&self, other: &Self) -> bool {
        self.layout == other.layout && self.tensor.is_stored_as(&other.tensor)
    }

    /// Whether the two are equal, but for their class of memory.
    pub fn lies_as(&self, other: &Self) -> bool {
        self.tensor == other.tensor
            && Layout { class: other.layout.class, ..self.layout.clone() } == other.layout
    }
}
