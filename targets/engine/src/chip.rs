//! Many tiles. Each runs by itself until it needs the others: at a barrier, or after an exchange.

use crate::{Core, State, fabric, host_link};
use ipu_isa::csr::{SYNC_HOST, SYNC_HOST_AS_MASTER, SYNC_RECEIVED, SYNC_SAT_OUT, SYNC_TILES};
use ipu_machine::Target;
use itertools::Itertools;
use rayon::prelude::*;

/// One of the tiles, which are listed by their logical numbers.
pub trait Tile: Send {
    /// Its processor, and its bytes from address 0 to the end of its memory.
    fn parts(&mut self) -> (&mut Core, &mut [u8]);
}

/// Where the chip has come to rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    /// Every tile has arrived or halted.
    Done,
    /// The tiles are at a barrier that the host must [`release`].
    AwaitsHost,
}

/// Why the chip cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChipFault {
    /// The lowest tile that has stopped, and why.
    #[error("on tile {0}: {1}")]
    Tile(usize, String),
    /// Each tile's state, and the address after the instruction that it is in.
    #[error("the tiles are in a deadlock:{}", places(.0))]
    Deadlock(Vec<(State, u32)>),
}

fn places(tiles: &[(State, u32)]) -> String {
    let alike = (0..tiles.len()).into_group_map_by(|&tile| tiles[tile]);
    let line = |((state, next), tiles): ((State, u32), Vec<usize>)| {
        let runs = tiles.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        let place = match state {
            State::Waiting(zone) => {
                let awaited = match zone {
                    SYNC_RECEIVED => "words from the host",
                    SYNC_SAT_OUT => "barriers to pass",
                    SYNC_TILES => "all tiles",
                    _ => "all tiles and the host",
                };
                format!("at {:#x}, in `sync {zone}`, waiting for {awaited}", next - 4)
            }
            State::Halted => "halted".into(),
            _ => format!("at {next:#x}, with no barrier to come"),
        };
        format!("\n  tile{} {}: {place}", if tiles.len() > 1 { "s" } else { "" }, runs.format(", "))
    };
    alike.into_iter().sorted_by_key(|it| it.1[0]).map(line).collect()
}

/// The results, or the fault of the lowest tile, whichever thread found one first.
pub(crate) fn first_fault<R: Send>(
    results: impl IndexedParallelIterator<Item = Result<R, String>>,
) -> Result<Vec<R>, ChipFault> {
    let located = |(tile, result): (usize, Result<R, String>)| {
        result.map_err(|why| ChipFault::Tile(tile, why))
    };
    results.collect::<Vec<_>>().into_iter().enumerate().map(located).collect()
}

/// Runs until the chip rests. `resume` runs one tile for as long as it can, and `pages` is the host's memory.
pub fn advance<T: Tile>(
    tiles: &mut [T],
    target: &Target,
    pages: &mut [u8],
    resume: impl Fn(&mut T) -> Result<(), String> + Sync,
) -> Result<Rest, ChipFault> {
    loop {
        let run = |tile: &mut T| {
            if tile.parts().0.state == State::Running { resume(tile) } else { Ok(()) }
        };
        first_fault(tiles.par_iter_mut().map(run))?;
        let cores = tiles.iter_mut().map(|tile| &*tile.parts().0).collect_vec();
        if let Some(first) = cores.iter().find(|core| core.state == State::Exchanged) {
            match first.port.faces_host() {
                true => host_link::serve(tiles, target, pages)?,
                false => fabric::deliver(tiles, target)?,
            }
            let cores = tiles.iter_mut().map(|tile| tile.parts().0);
            cores
                .filter(|it| it.state == State::Exchanged)
                .for_each(|it| it.state = State::Running);
            continue;
        }
        let states = cores.iter().filter(|core| core.sits_out == 0).map(|core| core.state);
        let all = |zones: &[u8]| {
            let is_there = |state| matches!(state, State::Waiting(zone) if zones.contains(&zone));
            states.clone().next().is_some() && states.clone().all(is_there)
        };
        if cores.iter().all(|core| matches!(core.state, State::Arrived | State::Halted)) {
            return Ok(Rest::Done);
        } else if all(&[SYNC_HOST, SYNC_HOST_AS_MASTER]) {
            return Ok(Rest::AwaitsHost);
        } else if !all(&[SYNC_TILES]) {
            return Err(ChipFault::Deadlock(
                cores.iter().map(|it| (it.state, it.address())).collect(),
            ));
        }
        release(tiles, target);
    }
}

/// Ends the barrier that the tiles are at. All go on in the same cycle.
pub fn release(tiles: &mut [impl Tile], target: &Target) {
    let mut cores = tiles.iter_mut().map(|tile| tile.parts().0).collect_vec();
    let last = cores.iter().filter(|core| core.sits_out == 0).map(|core| core.clock()).max();
    for core in &mut cores {
        let was_out = core.sits_out > 0;
        core.sits_out -= u32::from(was_out);
        if !was_out || core.sits_out == 0 && core.state == State::Waiting(SYNC_SAT_OUT) {
            core.board.wait_until(last.unwrap_or(0) + target.exchange.sync_cycles());
            core.state = State::Running;
        }
    }
}
