//! Small programs for a first hour with a card. Each needs little that those before it have not tried.

mod packages;
mod processor;
mod product;

pub use product::product;

use ipu_machine::Target;
use ipu_package::Package;
use ipu_tensor::Tensor;
use packages::{exchange, round_trip};

/// One step of the ladder.
pub struct Rung {
    /// A few words with dashes between.
    pub name: String,
    /// The fact that is not confirmed, and what the output holds.
    pub tests: String,
    /// Its cycles are not filled in, so only the instruction engine can time it.
    pub package: Package,
    /// In the package's order.
    pub inputs: Vec<Tensor>,
}

/// All but those with products.
pub fn rungs(chip: &Target) -> Vec<Rung> {
    let mut rungs = processor::rungs(chip);
    let moves = [
        (
            "one-exchange",
            "the delay of one route, and the barrier's cycles: tile 0 sends 100 words to tile 1",
            [2, 100],
            "",
            "d0:2",
        ),
        (
            "short-runs",
            "controls in consecutive cycles, `sendpicp` that sets a control to what it is, and a pointer that waits while nothing lands: all to all in runs of four words",
            [184, 368],
            "d0:92",
            "d1:92",
        ),
        (
            "multicast",
            "the delays to every column and row: 23 tiles each send to all",
            [23, 32],
            "d0:23",
            "*:1472",
        ),
        (
            "paired-multicast",
            "the paired mode, and its format going off and on between senders",
            [4, 256],
            "d0:4",
            "*:92",
        ),
    ];
    rungs
        .extend(moves.map(|(name, tests, shape, from, to)| {
            exchange(chip, (name, tests), shape, [from, to])
        }));
    let about = (
        "overlay",
        "that code which workers have just stored can run with nothing flushed, as loops and overlays need",
    );
    let mut overlay = exchange(chip, about, [4, 64], ["d0:4", "d1:4"]);
    overlay.package.is_overlaid.fill(true);
    let about = (
        "host-traffic",
        "batches of every kind of packet, for tiles in several columns: 9,200 bytes to each of 100 tiles, and back",
    );
    rungs.extend([overlay, round_trip(chip, about, [100, 2300]), processor::overflow_flag(chip)]);
    rungs
}
