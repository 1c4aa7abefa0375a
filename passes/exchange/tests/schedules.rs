//! The engine runs the programs, and knows nothing of the schedule. Each word must arrive.

use ipu_engine::chip::{self, ChipFault, Rest};
use ipu_engine::{Core, Halves, Leg, Processor};
use ipu_isa::{AmpFlags, assemble};
use ipu_layout::{GridDim, Layout, View};
use ipu_machine::Target;
use ipu_nn::{DType, TensorType};
use ipu_package::exchange::{Phase, Timelines, Traffic};
use ipu_tile::BufferType;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng as Rng;

const CODE: u32 = 0x58000;
/// Of each move's source and destination.
const BUFFERS: [(u32, u32); 2] = [(0x80000, 0xa0000), (0x90000, 0xb0000)];

struct Tile(Core, Vec<u8>);

impl chip::Tile for Tile {
    fn parts(&mut self) -> (&mut Core, &mut [u8]) {
        (&mut self.0, &mut self.1)
    }
}

fn buffer(shape: [usize; 2], grid: &[GridDim]) -> BufferType {
    BufferType {
        tensor: TensorType::new(DType::F16, shape),
        layout: Layout::row_major(2).with_grid(grid.to_vec()),
    }
}

fn scheduled(moves: &[(BufferType, BufferType)], target: &Target) -> Phase {
    let traffic =
        |(from, to): &_| ipu_exchange::traffic_between(from, &View::Same, to, &target.exchange);
    ipu_exchange::scheduled(moves.iter().map(traffic).collect(), target)
}

/// No other word of any tile has it.
fn word_at(tile: usize, address: u32) -> [u8; 4] {
    ((tile as u32) << 20 | address).to_le_bytes()
}

/// Whether every word arrives. `late` is a tile that waits one cycle too long.
fn delivers(phase: &Phase, target: &Target, late: Option<usize>) -> Result<bool, ChipFault> {
    let timelines = Timelines::of(phase, target);
    let load = |number: usize| {
        let wait = if late == Some(number) { 2 } else { 1 };
        let text = format!("setzi $m10, 0\nsync 3\ndelay 0\ndelay {}", wait - 1);
        let mut words = assemble(&text, CODE, &AmpFlags::STAND_INS).unwrap().words;
        words.extend(timelines.program(number).unwrap().words(&BUFFERS).unwrap());
        words.extend(assemble("br $m10", 0, &AmpFlags::STAND_INS).unwrap().words);
        let mut memory = vec![0; 0xe8000];
        memory[CODE as usize..]
            .iter_mut()
            .zip(words.iter().flat_map(|it| it.to_le_bytes()))
            .for_each(|(to, byte)| *to = byte);
        Tile(Core::new(6, CODE, &[], Halves::Chip), memory)
    };
    let mut tiles: Vec<_> = (0..target.tiles).map(load).collect();
    let mut expected = Vec::new();
    for (traffic, (from, to)) in phase.moves().iter().zip(BUFFERS) {
        for transfer in &traffic.transfers {
            for run in traffic.runs(transfer) {
                for offset in (0..run.bytes).step_by(4) {
                    let (sender, address) = (transfer.sender as usize, from + run.from + offset);
                    let word = word_at(sender, address);
                    tiles[sender].1[address as usize..][..4].copy_from_slice(&word);
                    expected.extend(
                        traffic.receivers(transfer).map(|it| (it, to + run.to + offset, word)),
                    );
                }
            }
        }
    }
    let processor = std::sync::Mutex::new(Processor::new(target));
    let resume = |tile: &mut Tile| {
        let leg = Leg { memory: &mut tile.1, until: None, most_cycles: 1 << 20, watch: None };
        processor.lock().unwrap().resume(&mut tile.0, leg, None).map_err(|it| it.to_string())
    };
    assert_eq!(chip::advance(&mut tiles, target, &mut [], resume)?, Rest::Done);
    let clocks = tiles
        .iter()
        .zip(&phase.sizes(target).cycles)
        .map(|(tile, &own)| tile.0.clock() - u64::from(own));
    assert!(
        late.is_some() || clocks.clone().min() == clocks.max(),
        "a program takes its stated cycles"
    );
    Ok(expected
        .iter()
        .all(|(tile, address, word)| tiles[*tile].1[*address as usize..][..4] == *word))
}

#[test]
fn programs_deliver_every_word_between_random_grids() {
    let (rng, mut paired) = (&mut Rng::seed_from_u64(3), 0);
    for round in 0..150 {
        // The last rounds reach every column.
        let most = if round < 140 { 6 } else { 11 };
        let target = Target::named("ipu21", Some(most * most * most)).unwrap();
        let shape =
            [rng.random_range(11..40), [4, 8, 96][round % 3] * rng.random_range(11..=16) / 2 * 2];
        let shape = if round % 3 == 2 { [shape[0] / 3 + 8, shape[1]] } else { shape };
        let mut random = || {
            let [a, b, c] = [(); 3].map(|()| rng.random_range(1..=most));
            let mut grid = [
                GridDim::Split { axis: 0, parts: a },
                GridDim::Split { axis: 1, parts: b },
                GridDim::Copies(c),
            ];
            grid.shuffle(rng);
            buffer(shape, &grid)
        };
        let phase = scheduled(&[(); 2].map(|()| (random(), random())), &target);
        assert_eq!(delivers(&phase, &target, None), Ok(true), "round {round}");
        paired += phase.moves().iter().flat_map(|it| &it.transfers).filter(|it| it.paired).count();
    }
    assert!(paired > 100);
}

#[test]
fn a_program_that_is_one_cycle_late_gets_wrong_words_or_a_fault() {
    let target = Target::named("ipu21", Some(4)).unwrap();
    let rows = [GridDim::Split { axis: 0, parts: 4 }];
    for to in [GridDim::Copies(4), GridDim::Split { axis: 1, parts: 4 }] {
        let phase = scheduled(&[(buffer([4, 800], &rows), buffer([4, 800], &[to]))], &target);
        assert_eq!(delivers(&phase, &target, None), Ok(true));
        (0..4).for_each(|late| assert_ne!(delivers(&phase, &target, Some(late)), Ok(true)));
    }
}

#[test]
fn an_all_to_all_takes_little_more_than_its_words() {
    let target = Target::named("ipu21", Some(420)).unwrap();
    for terms in [5, 6, 7, 10] {
        let blocks = GridDim::Split { axis: 1, parts: 420 / terms };
        let shape = [terms, 420 * 1024];
        let from = buffer(shape, &[GridDim::Split { axis: 0, parts: terms }, blocks]);
        let to = buffer(shape, &[GridDim::Split { axis: 1, parts: 420 }]);
        let phase = scheduled(&[(from, to)], &target);
        let (cycles, words) = (*phase.sizes(&target).cycles.iter().max().unwrap(), terms * 512);
        assert!((cycles as usize) < words + 256, "{cycles} cycles for {words} words");
    }
}

#[test]
fn only_copies_that_are_neighbours_receive_in_pairs() {
    let target = Target::named("ipu21", Some(8)).unwrap();
    let (rows, copies) = (GridDim::Split { axis: 0, parts: 2 }, GridDim::Copies(4));
    let thousands = |grid: &[GridDim]| {
        let from = buffer([8, 2000], &[GridDim::Split { axis: 0, parts: 8 }]);
        let phase = scheduled(&[(from, buffer([8, 2000], grid))], &target);
        phase.sizes(&target).cycles.iter().max().unwrap() / 1000
    };
    assert_eq!([thousands(&[rows, copies]), thousands(&[copies, rows])], [2, 4]);
}

/// ipu-stack's copy of the SDK's program for three words from tile 0 to tiles 274 and 1286.
#[test]
fn a_multicast_is_the_sdks_word_for_word() {
    let target = Target::named("ipu21", None).unwrap();
    let transfer = ipu_package::exchange::Transfer {
        sender: 0,
        receiver: 274,
        start: 0,
        pattern: 0,
        paired: false,
    };
    let patterns = vec![vec![ipu_package::exchange::Run { from: 0, to: 0, bytes: 12 }]];
    let phase = ipu_exchange::scheduled(
        vec![Traffic { copies: vec![0, 1012], transfers: vec![transfer], patterns }],
        &target,
    );
    let words = |tile| {
        Timelines::of(&phase, &target).program(tile).unwrap().words(&[(0, 0x50000)]).unwrap()
    };
    assert_eq!(words(0)[0], 0x40a0_0016);
    assert_eq!(words(0)[1] & !3, 0x7840_0000);
    assert_eq!(words(274)[..3], [0x6400_0000, 0x6400_8640, 0x6181_4000]);
}
