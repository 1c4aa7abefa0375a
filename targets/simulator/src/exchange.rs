//! The fast engine's exchange, which copies each transfer's bytes. Checked mode watches them on either engine.

use crate::Engine;
use crate::tile::{Tile, indices};
use ipu_package::exchange::{Phase, Traffic, Transfer};
use ipu_package::{Package, Step};
use rayon::prelude::*;

pub(crate) fn run(
    package: &Package,
    step: &Step,
    phase: &Phase,
    moves: &[(usize, usize)],
    (tiles, engine): (&mut [Tile], Engine),
) -> Result<(), String> {
    let located = |tile: usize, why: String| format!("{:?}, on tile {tile}: {why}", step.name);
    for tile in tiles.iter().filter(|tile| tile.shadow.is_some()).map(|tile| tile.number) {
        package
            .check_banks(step, tile, |buffer| package.buffers[buffer].range_on(tile))
            .map_err(|why| located(tile, why))?;
    }
    for (traffic, &(from, to)) in phase.moves().iter().zip(moves) {
        let mut inboxes: Vec<&[Transfer]> = vec![&[]; tiles.len()];
        for inbox in traffic.inboxes() {
            traffic.receivers(&inbox[0]).for_each(|tile| inboxes[tile] = inbox);
        }
        if tiles[0].shadow.is_some() {
            watch(package, traffic, (from, to), &inboxes, tiles)
                .map_err(|(tile, why)| located(tile, format!("an exchange {why}")))?;
        }
        if engine == Engine::Instructions {
            continue;
        }
        let (mut sources, mut targets) = (Vec::new(), Vec::new());
        let mut sends = vec![false; tiles.len()];
        traffic.transfers.iter().for_each(|transfer| sends[transfer.sender as usize] = true);
        for tile in tiles.iter_mut() {
            let held = |buffer: usize, takes_part: bool| match takes_part {
                true => tile.range_of(package, buffer).map(|range| indices(&range)),
                false => Ok(0..0),
            };
            let number = tile.number;
            let ranges = [held(from, sends[number])?, held(to, !inboxes[number].is_empty())?];
            let [source, target] = tile
                .memory
                .get_disjoint_mut(ranges)
                .map_err(|_| located(number, "an exchange overwrites its own source".into()))?;
            sources.push(&*source);
            targets.push(target);
        }
        targets.into_par_iter().zip(inboxes).for_each(|(target, inbox)| {
            for transfer in inbox {
                let source = sources[transfer.sender as usize];
                for run in traffic.runs(transfer) {
                    let bytes = run.bytes as usize;
                    copy(
                        &source[run.from as usize..][..bytes],
                        &mut target[run.to as usize..][..bytes],
                    );
                }
            }
        });
    }
    Ok(())
}

/// Most runs are so short that a call of `memcpy` would cost more than they do.
#[inline(always)]
fn copy(from: &[u8], to: &mut [u8]) {
    match from.len() {
        4 => to[..4].copy_from_slice(&from[..4]),
        8 => to[..8].copy_from_slice(&from[..8]),
        16 => to[..16].copy_from_slice(&from[..16]),
        32 => to[..32].copy_from_slice(&from[..32]),
        _ => to.copy_from_slice(from),
    }
}

/// Checks what is sent, and marks what is received.
fn watch(
    package: &Package,
    traffic: &Traffic,
    (from, to): (usize, usize),
    inboxes: &[&[Transfer]],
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
    for (tile, inbox) in tiles.iter_mut().zip(inboxes).filter(|(_, inbox)| !inbox.is_empty()) {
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
