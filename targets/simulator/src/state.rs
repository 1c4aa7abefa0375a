//! The host's view of the states: it can read them and set them between runs.

use crate::tile::{Tile, indices};
use crate::{Simulator, first_fault, host};
use ipu_engine::Halves;
use ipu_tensor::Tensor;
use rayon::prelude::*;
use std::collections::BTreeMap;

/// Each state's value, by its name.
pub type States = BTreeMap<String, Tensor>;

/// For each tile, its shard of each state that it holds: far quicker to take than [`States`].
pub(crate) struct Snapshot(Vec<Vec<(usize, Vec<u8>)>>);

impl Simulator<'_> {
    pub(crate) fn snapshot(&self) -> Result<Snapshot, String> {
        let package = self.package;
        let of_tile = |tile: &Tile| {
            let held = package.states.iter().filter(|it| package.buffers[it.1].is_on(tile.number));
            held.map(|it| Ok((it.1, tile.memory[indices(&tile.range_of(package, it.1)?)].to_vec())))
                .collect()
        };
        let shards: Vec<Result<_, String>> = self.tiles.par_iter().map(of_tile).collect();
        shards.into_iter().collect::<Result<_, _>>().map(Snapshot)
    }

    pub(crate) fn restore(&mut self, Snapshot(shards): &Snapshot) -> Result<(), String> {
        let package = self.package;
        first_fault(self.tiles.par_iter_mut().zip(shards).map(|(tile, shards)| {
            shards.iter().try_for_each(|(buffer, bytes)| tile.fill(package, *buffer, bytes))
        }))
    }

    /// As the next run will find them.
    pub fn states(&self) -> Result<States, String> {
        let fetch = |(name, buffer): &(String, usize)| {
            Ok((name.clone(), host::fetch(self.package, *buffer, &self.tiles)?))
        };
        self.package.states.iter().map(fetch).collect()
    }

    /// Sets some or all of them. If one is wrong, none is set.
    pub fn set_states(&mut self, states: &States) -> Result<(), String> {
        let package = self.package;
        let pack = |(name, value): (&String, &Tensor)| {
            let &(_, buffer) = package
                .states
                .iter()
                .find(|it| it.0 == *name)
                .ok_or(format!("there is no state @{name}"))?;
            let ty = &package.buffers[buffer].ty;
            if ty.tensor != *value.ty() {
                return Err(format!("the state @{name} must be {}, not {}", ty.tensor, value.ty()));
            }
            let shards = host::pack_input(ty, value, Halves::Chip);
            match shards.iter().any(|(_, has_overflowed)| *has_overflowed) {
                true => Err(format!(
                    "the state @{name} cannot hold an infinity: the chip's f16 has none"
                )),
                false => Ok((buffer, shards)),
            }
        };
        for (buffer, shards) in states.iter().map(pack).collect::<Result<Vec<_>, _>>()? {
            let sharded = package.buffers[buffer].ty.sharded();
            let holders = self.tiles[..shards.len()].par_iter_mut();
            first_fault(holders.map(|tile| {
                tile.fill(package, buffer, &shards[sharded.first_holder(tile.number)].0)
            }))?;
        }
        Ok(())
    }
}
