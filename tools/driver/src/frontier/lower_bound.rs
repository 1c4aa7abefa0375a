//! A lower bound on a program's simulated cycles that needs no transfer listed.
//!
//! It keeps each tile's clock as the simulator does. Calls are priced with their weights
//! in the faster memory, and an exchange that is not yet scheduled as if each tile received
//! without a pause.

use ipu_costs::VertexCode;
use ipu_exchange::Phases;
use ipu_layout::View;
use ipu_machine::Target;
use ipu_package::link::Runtime;
use ipu_tile::{Action, Call, Launches, Move, Program, Step};
use std::ops::Range;

pub(crate) fn least_cycles(program: &Program, target: &Target) -> u64 {
    let launches = Launches::of(program);
    let on_each_tile = |(index, step): (usize, &Step)| match (&step.action, launches.of_step[index])
    {
        (Action::Exchange(moves), _) => match Phases::known(program, moves, target) {
            Some(phase) => phase.sizes(target).cycles.iter().map(|&it| it.into()).collect(),
            None => receiving(program, moves, target),
        },
        (Action::Compute { vertex, .. }, Some(launch)) => {
            let code = ipu_tile_to_llvm::code_of(&program.vertices[*vertex].kernel, target);
            let (code, launch) = (code.as_ref(), &launches.distinct[launch]);
            let of_call = |call: &Call| code.map_or(0, |code| code.cycles(call, true));
            let price = |calls: &Vec<_>| calls.iter().map(of_call).sum();
            let prices: Vec<u64> = launch.variants.iter().map(price).collect();
            launch.of_tile.iter().map(|&variant| prices[variant as usize]).collect()
        }
        _ => Vec::new(),
    };
    let cycles: Vec<_> = program.steps.iter().enumerate().map(on_each_tile).collect();
    let (mut clocks, barrier) = (vec![0; target.tiles], Runtime::of(target).exchange_cycles());
    let mut run = |steps: Range<usize>| {
        for index in steps {
            if matches!(program.steps[index].action, Action::Exchange(_)) {
                let last = clocks.iter().copied().max().unwrap_or(0);
                clocks.fill(last + barrier);
            }
            clocks.iter_mut().zip(&cycles[index]).for_each(|(clock, more)| *clock += more);
        }
    };
    let mut done = 0;
    for repeat in &program.repeats {
        run(done..repeat.steps.start);
        (0..repeat.trips).for_each(|_| run(repeat.steps.clone()));
        done = repeat.steps.end;
    }
    run(done..program.steps.len());
    clocks.into_iter().max().unwrap_or(0)
}

/// For each tile, the cycles to receive what it cannot already hold.
pub(super) fn receiving(program: &Program, moves: &[Move], target: &Target) -> Vec<u64> {
    let (mut cycles, fabric) = (vec![0; target.tiles], &target.exchange);
    // Other views leave part of their destination alone.
    for one in moves
        .iter()
        .filter(|one| matches!(one.view, View::Same | View::Reshape | View::Slice { .. }))
    {
        let [from, to] = [one.from, one.to].map(|buffer| &program.buffers[buffer].ty);
        let copies = to.sharded().copy_offsets();
        let width =
            if copies.get(1) == Some(&1) { fabric.paired_word_bytes } else { fabric.word_bytes };
        // A piece is local only if all of its receivers hold it.
        let holders = if from.layout.copies() >= copies.len() { from.layout.tiles() } else { 0 };
        let [sources, targets] = [from, to].map(|it| it.sharded().cuts());
        for first in to.sharded().first_holders() {
            let [held, wanted] =
                [&sources, &targets].map(|cuts| cuts.iter().map(move |it| it.on(first).clone()));
            let shared =
                |(a, b): (Range<usize>, Range<usize>)| a.start.max(b.start)..a.end.min(b.end);
            let local = match one.view {
                _ if first >= holders => 0,
                View::Same => elements(held.zip(wanted.clone()).map(shared)),
                _ => elements(held),
            };
            let bytes = elements(wanted).saturating_sub(local) * to.tensor.dtype.bytes();
            copies
                .iter()
                .for_each(|offset| cycles[first + offset] += bytes as u64 / u64::from(width));
        }
    }
    for (tile, cycles) in cycles.iter_mut().enumerate().filter(|it| *it.1 > 0) {
        *cycles += target.topology().physical(tile).landing_cycles() as u64;
    }
    cycles
}

fn elements(ranges: impl IntoIterator<Item = Range<usize>>) -> usize {
    ranges.into_iter().map(|range| range.len()).product()
}
