//! Checked mode's view of an exchange, on either engine.

use crate::tile::{Tile, indices};
use ipu_package::Package;
use ipu_package::exchange::Traffic;

/// Checks the banks and what is sent, and marks what is received.
pub(crate) fn watch(
    package: &Package,
    (step, phase, moves): super::Named,
    tiles: &mut [Tile],
) -> Result<(), String> {
    for tile in 0..tiles.len() {
        package
            .check_banks(step, tile, |buffer| package.buffers[buffer].range_on(tile))
            .map_err(|why| super::located(step, tile, &why))?;
    }
    for (traffic, &ends) in package.phases[phase].moves().iter().zip(moves) {
        watch_move(package, traffic, ends, tiles)
            .map_err(|(tile, why)| super::located(step, tile, &format!("an exchange {why}")))?;
    }
    Ok(())
}

fn watch_move(
    package: &Package,
    traffic: &Traffic,
    (from, to): (usize, usize),
    tiles: &mut [Tile],
) -> Result<(), (usize, String)> {
    let span =
        |start: u32, offset: u32, bytes: u32| indices(&(start + offset..start + offset + bytes));
    for transfer in &traffic.transfers {
        let tile = &tiles[transfer.sender as usize];
        let start = tile.range_of(package, from).map_err(|why| (tile.number, why))?.start;
        for (shadow, run) in tile
            .shadow
            .iter()
            .flat_map(|shadow| traffic.runs(transfer).iter().map(move |run| (shadow, run)))
        {
            shadow
                .read(span(start, run.from, run.bytes), package.buffers[from].owner)
                .map_err(|fault| (tile.number, fault.describe(package)))?;
        }
    }
    let receivers =
        traffic.inboxes().flat_map(|it| traffic.receivers(&it[0]).map(move |tile| (tile, it)));
    for (tile, inbox) in receivers {
        let tile = &mut tiles[tile];
        let start = tile.range_of(package, to).map_err(|why| (tile.number, why))?.start;
        let Some(shadow) = &mut tile.shadow else { continue };
        for run in inbox.iter().flat_map(|transfer| traffic.runs(transfer)) {
            shadow
                .write(span(start, run.to, run.bytes), package.buffers[to].owner)
                .map_err(|fault| (tile.number, fault.describe(package)))?;
        }
    }
    Ok(())
}
