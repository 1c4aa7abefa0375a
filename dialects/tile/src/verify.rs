//! The verifier rules of each tile op.

use crate::{Action, BufferType, Compute, Geometry, Kernel, PerTile, Program, Step, Storage};
use ipu_layout::{View, keeps_groups};
use ipu_machine::{ACCESS_BYTES, Target};
use ipu_nn::{Error, TensorType};

impl Program {
    /// Checks the rules that need the target or the whole program, which an op's verifier lacks.
    pub fn check_on(&self, target: &Target) -> Result<(), Error> {
        if let Some(buffer) =
            self.buffers.iter().find(|buffer| buffer.ty.layout.tiles() > target.tiles)
        {
            let message = format!(
                "the layout needs {} tiles, but there are {}",
                buffer.ty.layout.tiles(),
                target.tiles
            );
            return Err(Error::invalid(&buffer.location, message));
        }
        let in_f8 = self.buffers.iter().find(|buffer| buffer.ty.tensor.dtype.is_f8());
        if let Some(buffer) = in_f8.filter(|_| !target.has_f8) {
            return Err(Error::invalid(&buffer.location, format!("{} has no f8", target.name)));
        }
        let ty = |buffer: &usize| &self.buffers[*buffer].ty;
        for step in &self.steps {
            if let Action::Compute { vertex, geometry, inputs, output } = &step.action {
                let (kernel, inputs) =
                    (&self.vertices[*vertex].kernel, &inputs.iter().map(ty).collect::<Vec<_>>());
                let checked =
                    Compute { kernel, geometry, inputs, output: ty(output) }.check_on(target);
                checked.map_err(|rule| Error::invalid(&step.location, rule))?;
            }
        }
        self.check_states()?;
        self.check_repeats()
    }

    fn check_states(&self) -> Result<(), Error> {
        for (place, (name, id)) in self.states.iter().enumerate() {
            let fills_it =
                |step: &&Step| matches!(step.action, Action::Preload { to, .. } if to == *id);
            let rule = if self.states[..place].iter().any(|it| it.0 == *name) {
                "has two buffers in one function"
            } else if self.steps.iter().filter(fills_it).count() != 1 {
                "needs one tile.preload, of the value that it starts with"
            } else {
                continue;
            };
            return Err(Error::invalid(
                &self.buffers[*id].location,
                format!("the state @{name} {rule}"),
            ));
        }
        Ok(())
    }

    /// Checks that each address that is given could be a buffer's.
    pub fn check_addresses_on(&self, target: &Target) -> Result<(), Error> {
        let usable = &target.memory.usable;
        for buffer in &self.buffers {
            let Storage::Own(Some(addresses)) = &buffer.storage else { continue };
            for &(tile, address) in addresses.runs() {
                let end = (address as usize).saturating_add(buffer.ty.bytes_per_tile());
                let fault = if address < usable.start || end > usable.end as usize {
                    format!(
                        "does not leave the buffer in usable memory, {:#x} to {:#x}",
                        usable.start, usable.end
                    )
                } else if !u64::from(address).is_multiple_of(ACCESS_BYTES) {
                    format!("is not a multiple of {ACCESS_BYTES}")
                } else {
                    continue;
                };
                let rule = format!("on tile {tile}, the address {address:#x} {fault}");
                return Err(Error::invalid(&buffer.location, rule));
            }
        }
        Ok(())
    }
}

/// `tile.compute`: the operands suit the kernel, and lie where it needs them.
pub fn check_compute(
    kernel: &Kernel,
    geometry: &Geometry,
    inputs: &[&BufferType],
    output: &BufferType,
) -> Result<(), String> {
    Compute { kernel, geometry, inputs, output }.check()
}

/// `tile.exchange`: the move is one of whole words.
pub fn check_move(from: &BufferType, view: &View, to: &BufferType) -> Result<(), String> {
    view.check(&from.tensor.shape, &to.tensor.shape)?;
    if from.tensor.dtype != to.tensor.dtype {
        Err(format!("cannot move {} into {}", from.tensor.dtype, to.tensor.dtype))
    } else if !keeps_groups(from.sharded(), view, to.sharded()) {
        Err("would break up groups of elements, which only a shuffle within a tile can do".into())
    } else {
        Ok(())
    }
}

/// `tile.preload`, `tile.from_host` and `tile.to_host`: both sides are one tensor.
pub fn check_host_transfer(host: &TensorType, buffer: &BufferType) -> Result<(), String> {
    if *host == buffer.tensor {
        Ok(())
    } else {
        Err(format!("the host has {host}, but the buffer holds {}", buffer.tensor))
    }
}

/// `tile.buffer`: every address belongs to a tile that holds a shard.
pub fn check_addresses(buffer: &BufferType, addresses: &PerTile) -> Result<(), String> {
    let tiles = buffer.layout.tiles();
    match addresses.runs().iter().find(|(first, _)| *first >= tiles) {
        Some((tile, _)) => {
            Err(format!("has an address for tile {tile}, but lies on {tiles} tiles"))
        }
        None => Ok(()),
    }
}
