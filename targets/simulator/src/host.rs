//! The host's side: weights, inputs and outputs.

use crate::memory::Memory;
use crate::monitor::Shadow;
use crate::tile::{Tile, indices};
use crate::{Mode, first_fault};
use ipu_engine::Halves;
use ipu_package::link::Linker;
use ipu_package::{Package, Pipeline};
use ipu_tensor::{BufferType, DType, Tensor};
use rayon::prelude::*;

fn no_room(tile: usize) -> impl Fn(std::io::Error) -> String {
    move |error| format!("cannot allocate tile {tile}: {error}")
}

pub(crate) fn new_memories(package: &Package) -> Result<Vec<Memory>, String> {
    let bytes = package.target.memory.addresses().end as usize;
    (0..package.target.tiles).map(|tile| Memory::new(bytes, tile).map_err(no_room(tile))).collect()
}

/// Writes the code and the weights.
pub(crate) fn load(
    package: &Package,
    linker: &Linker,
    tiles: &mut [Tile],
    mode: Mode,
) -> Result<(), String> {
    let shards: Vec<_> = package.weights.iter().map(|weight| package.shards_of(weight)).collect();
    let elements = package.buffers.iter().map(|buffer| buffer.ty.tensor.dtype.bytes());
    let narrowest = elements.fold(DType::F16.bytes(), usize::min);
    let sizes: Vec<_> = package.buffers.iter().map(|buffer| buffer.ty.bytes_per_tile()).collect();
    first_fault(tiles.par_iter_mut().map(|tile| {
        let number = tile.number;
        // The host's page faults belong to loading, not to the first run.
        let held = package.buffers.iter().zip(&sizes).filter(|it| it.0.is_on(number));
        let starts = held.map(|(buffer, size)| (buffer.addresses.get(number) as usize, size));
        tile.memory.reserve(starts.map(|(start, size)| start..start + size));
        let shadow = mode.is_checked.then(|| Shadow::new(tile.memory.len(), narrowest));
        tile.shadow = shadow.transpose().map_err(no_room(number))?.map(Box::new);
        tile.load(linker.code(number, &tile.image))?;
        for (weight, shards) in
            package.weights.iter().zip(&shards).filter(|(_, shards)| number < shards.len())
        {
            tile.fill(package, weight.buffer, shards[number])?;
        }
        tile.shadow
            .iter_mut()
            .for_each(|shadow| shadow.protect(package.weights.iter().map(|weight| weight.buffer)));
        Ok(())
    }))
}

pub(crate) fn check_inputs(function: &Pipeline, inputs: &[Tensor]) -> Result<(), String> {
    if inputs.len() != function.inputs.len() {
        return Err(format!(
            "@{} takes {} inputs, not {}",
            function.name,
            function.inputs.len(),
            inputs.len()
        ));
    }
    match function.inputs.iter().zip(inputs).find(|(port, input)| port.ty != *input.ty()) {
        Some((port, input)) => {
            Err(format!("input {:?} must be {}, not {}", port.name, port.ty, input.ty()))
        }
        None => Ok(()),
    }
}

/// Each distinct shard of an input, at the place of its first holder, and whether it overflowed.
pub(crate) fn pack_input(ty: &BufferType, input: &Tensor, halves: Halves) -> Vec<(Vec<u8>, bool)> {
    let input = input.cast(ty.tensor.dtype);
    let pack = |tile: usize| {
        let is_first = ty.sharded().first_holder(tile) == tile;
        let mut shard = if is_first { ty.pack(&input, tile) } else { Vec::new() };
        let has_overflowed = halves != Halves::Poisoned && ty.saturate(&mut shard);
        (shard, has_overflowed)
    };
    (0..ty.layout.tiles()).into_par_iter().map(pack).collect()
}

pub(crate) fn fetch(package: &Package, id: usize, tiles: &[Tile]) -> Result<Tensor, String> {
    let buffer = &package.buffers[id];
    let (tensor, size) = (&buffer.ty.tensor, buffer.ty.tensor.dtype.bytes());
    let mut bytes = vec![0; tensor.bytes()];
    for tile in buffer.ty.sharded().first_holders().map(|tile| &tiles[tile]) {
        let (range, shard) =
            (indices(&tile.range_of(package, id)?), buffer.ty.sharded().shard(tile.number));
        if let Some(shadow) = &tile.shadow {
            let mut verdict = Ok(());
            for nest in shard.nests(&shard.filled(), 1, &[]) {
                nest.for_each(&mut |at| {
                    let address = range.start + at[0] as usize * size;
                    verdict = std::mem::replace(&mut verdict, Ok(()))
                        .and_then(|()| shadow.read(address..address + size, buffer.owner));
                });
            }
            verdict.map_err(|fault| {
                format!("on tile {}, the host {}", tile.number, fault.describe(package))
            })?;
        }
        shard.unpack(&tensor.shape, size, &tile.memory[range], &mut bytes);
    }
    Ok(Tensor::from_bytes(tensor.clone(), bytes))
}
