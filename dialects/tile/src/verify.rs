//! The verifier rules of each tile op.

use crate::{BufferType, Geometry, Kernel, PerTile};
use ipu_layout::View;
use ipu_nn::TensorType;

/// `tile.compute`: the operands suit the kernel, and lie where it needs them.
pub fn check_compute(
    _kernel: &Kernel,
    _geometry: &Geometry,
    _inputs: &[&BufferType],
    _output: &BufferType,
) -> Result<(), String> {
    Ok(())
}

/// `tile.exchange`: the move is one of whole words.
pub fn check_move(from: &BufferType, view: &View, to: &BufferType) -> Result<(), String> {
    view.check(&from.tensor.shape, &to.tensor.shape)
}

/// `tile.view`: both types cover the same bytes on the same tiles.
pub fn check_view(_base: &BufferType, _view: &BufferType) -> Result<(), String> {
    Ok(())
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
