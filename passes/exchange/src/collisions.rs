//! A tile has one stream of instructions. Only `sendpicp` can start a run and set a control in one
//! cycle, or set two, and it faults on those of the paired mode. So the scheduler keeps them apart.

use fixedbitset::FixedBitSet;
use ipu_machine::Target;
use ipu_package::exchange::FORMAT_LEAD;
use ipu_package::exchange::{Traffic, Transfer};

/// For each tile, the cycles in which it starts a run, and those of its paired controls.
#[derive(Clone)]
pub(crate) struct Marks {
    starts: Vec<FixedBitSet>,
    controls: Vec<FixedBitSet>,
}

/// The cycles of one transfer's instructions, from its start.
struct Shape<'s> {
    traffic: &'s Traffic,
    transfer: &'s Transfer,
    target: &'s Target,
    runs: Vec<i64>,
    cycles: i64,
}

impl<'s> Shape<'s> {
    fn of(traffic: &'s Traffic, transfer: &'s Transfer, target: &'s Target) -> Self {
        let (mut runs, mut cycles) = (Vec::new(), 0);
        for (after, run) in traffic.timed_runs(transfer, &target.exchange) {
            runs.push(after);
            cycles = after + run.items(transfer.paired, &target.exchange);
        }
        Self { traffic, transfer, target, runs, cycles }
    }

    fn paired_receivers(&self) -> impl Iterator<Item = usize> {
        self.traffic.receivers(self.transfer).take_while(|_| self.transfer.paired)
    }

    fn controls(&self, tile: usize) -> impl Iterator<Item = i64> {
        let topology = self.target.topology();
        let [from, to] = [self.transfer.sender as usize, tile].map(|it| topology.physical(it));
        let landing = from.route_cycles(to, true);
        let selects = from.is_selected_by(to).then(|| from.select_cycles(to));
        let switches = selects.into_iter().chain([landing - FORMAT_LEAD]);
        let pointers = self.runs.iter().map(move |after| landing + after);
        switches.flat_map(|on| [on, on + self.cycles]).chain(pointers)
    }
}

/// Whether its sender is a receiver too, and has both to do in one cycle wherever it starts.
pub(crate) fn collides_with_itself(
    traffic: &Traffic,
    transfer: &Transfer,
    target: &Target,
) -> bool {
    let sender = transfer.sender as usize;
    traffic.receivers(transfer).any(|tile| tile == sender) && {
        let shape = Shape::of(traffic, transfer, target);
        shape.controls(sender).any(|cycle| shape.runs.binary_search(&cycle).is_ok())
    }
}

impl Marks {
    pub fn new(tiles: usize) -> Self {
        Self { starts: vec![FixedBitSet::new(); tiles], controls: vec![FixedBitSet::new(); tiles] }
    }

    /// Books a transfer at the first cycle from `start` on at which it meets nothing, and gives that.
    pub fn book(
        &mut self,
        traffic: &Traffic,
        transfer: &Transfer,
        target: &Target,
        mut start: i64,
    ) -> i64 {
        let (shape, sender) = (Shape::of(traffic, transfer, target), transfer.sender as usize);
        let controls: Vec<_> = shape
            .paired_receivers()
            .flat_map(|tile| shape.controls(tile).map(move |after| (tile, after)))
            .collect();
        let has = |set: &FixedBitSet, cycle: i64| set.contains(cycle as usize);
        let collides = |start: i64| {
            shape.runs.iter().any(|after| has(&self.controls[sender], start + after))
                || controls.iter().any(|&(tile, after)| {
                    has(&self.starts[tile], start + after)
                        || has(&self.controls[tile], start + after)
                })
        };
        while collides(start) {
            start += 1;
        }
        let mark = |set: &mut FixedBitSet, after: i64| {
            let cycle = (start + after) as usize;
            if cycle >= set.len() {
                set.grow((cycle + 1).next_power_of_two());
            }
            set.insert(cycle);
        };
        shape.runs.iter().for_each(|&after| mark(&mut self.starts[sender], after));
        controls.into_iter().for_each(|(tile, after)| mark(&mut self.controls[tile], after));
        start
    }
}
