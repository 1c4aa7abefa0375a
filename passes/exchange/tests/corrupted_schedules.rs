//! The package's checker must accept the scheduler's work, and reject each kind of
//! wrong schedule.

use ipu_layout::View;
use ipu_machine::Target;
use ipu_package::exchange::{Phase, Run, Traffic};
use ipu_package::{Action, Buffer, Package, Port, Step};
use ipu_tensor::{BufferType, Reservation, Support};
use ipu_tensor::{DType, TensorType};

/// One scheduled exchange of a matrix between two grids.
fn exchange(tiles: usize, shape: [usize; 2], from: &str, to: &str) -> Package {
    let target = Target::named("ipu21", Some(tiles)).unwrap();
    let tensor = TensorType::new(DType::F16, shape);
    let buffer = |owner, grid: &str, address| Buffer {
        name: format!("buffer {owner}"),
        ty: BufferType {
            tensor: tensor.clone(),
            layout: format!("grid [{grid}], grain [1, 4], order [d0, d1]").parse().unwrap(),
        },
        owner,
        addresses: vec![(0, address)].try_into().unwrap(),
    };
    let buffers = vec![buffer(0, from, 0x60000), buffer(1, to, 0x80000)];
    let traffic = ipu_exchange::traffic_between(
        &buffers[0].ty,
        &View::Same,
        &buffers[1].ty,
        &target.exchange,
    );
    let phase = ipu_exchange::scheduled(vec![traffic], &target);
    let actions = [
        Action::FromHost { input: 0, buffer: 0 },
        Action::Exchange { phase: 0, moves: vec![(0, 1)] },
    ];
    let reserve = |purpose, bytes, address| Reservation {
        purpose,
        bytes: vec![(0, bytes)].try_into().unwrap(),
        addresses: vec![(0, address)].try_into().unwrap(),
    };
    let reservations = vec![
        reserve(Support::Code, 24, 0x58000),
        reserve(Support::ExchangePrograms, 8192, 0x58100),
        reserve(Support::Tables, 16, 0xc1000),
        reserve(Support::Stacks, target.memory.stack_bytes, 0xc0000),
    ];
    Package {
        interface: Default::default(),
        entries: ipu_package::Entry::only(),
        states: Vec::new(),
        target,
        inputs: vec![Port { name: "x".into(), ty: tensor }],
        outputs: Vec::new(),
        vertices: Vec::new(),
        buffers,
        reservations,
        launches: Vec::new(),
        work: Vec::new(),
        phases: vec![phase.into()],
        is_overlaid: vec![false],
        steps: actions.map(|action| Step { name: "move".into(), action }).into(),
        repeats: Vec::new(),
        weights: Vec::new(),
    }
}

/// Tiles 0 to 2 each multicast a row to tiles 0 to 3, in paired mode.
fn all_gather() -> Package {
    exchange(4, [3, 800], "d0:3", "*:4")
}

/// Tile 0 sends a row to each of tiles 1 and 2.
fn scatter() -> Package {
    exchange(4, [3, 200], "", "d0:3")
}

fn change(package: &mut Package, how: impl FnOnce(&mut Traffic)) {
    let mut moves = package.phases[0].moves().to_vec();
    how(&mut moves[0]);
    package.phases[0] = Phase::new(moves).into();
}

fn assert_rejected(expected: &str, mut package: Package, corrupt: impl FnOnce(&mut Traffic)) {
    package.verify().unwrap();
    change(&mut package, corrupt);
    let error = package.verify().unwrap_err();
    assert!(error.contains(expected), "{error}");
    assert!(Package::from_bytes(&package.to_bytes()).unwrap_err().contains(expected));
}

#[test]
fn the_scheduler_passes_between_all_kinds_of_grid() {
    let grids = ["", "d0:7", "d1:5, d0:3", "*:3, d0:4", "d0:3, *:2", "d1:2, *:6", "*:2, d1:3, *:2"];
    let mut paired = 0;
    for (from, to) in itertools::iproduct!(grids, grids) {
        let package = exchange(15, [29, 1440], from, to);
        package.verify().unwrap_or_else(|why| panic!("[{from}] to [{to}]: {why}"));
        paired += package.phases[0].moves()[0].transfers.iter().filter(|one| one.paired).count();
    }
    assert!(paired > 0);
}

#[test]
fn two_sends_at_once() {
    assert_rejected("tile 0's send lane at cycle 199", scatter(), |traffic| {
        (traffic.transfers[0].start, traffic.transfers[1].start) = (100, 199);
    });
}

#[test]
fn two_receives_at_once() {
    assert_rejected("tile 0's receive lane", all_gather(), |traffic| {
        traffic.transfers[2].start = traffic.transfers[0].start + 1;
    });
}

#[test]
fn a_send_on_a_lane_that_is_lent() {
    // Tile 0 sends to tiles 0 and 1, and tile 1 to tiles 2 and 3.
    let mut package = exchange(4, [2, 200], "d0:2", "d0:2, *:2");
    change(&mut package, |traffic| {
        traffic.transfers.iter_mut().for_each(|it| (it.start, it.paired) = (100, false));
    });
    assert_rejected("send lane at cycle 100", package, |traffic| {
        traffic.transfers[0].paired = true
    });
}

#[test]
fn a_paired_schedule_is_too_tight_for_single_words() {
    assert_rejected("receive lane", all_gather(), |traffic| {
        traffic.transfers.iter_mut().for_each(|transfer| transfer.paired = false);
    });
}

#[test]
fn a_word_that_passes_before_its_receiver_can_listen() {
    assert_rejected("cannot select tile 0 in time", scatter(), |it| it.transfers[0].start = 0);
}

#[test]
fn half_a_pair() {
    assert_rejected("tile 2 receives a paired transfer without", all_gather(), |traffic| {
        traffic.copies.pop();
    });
    assert_rejected("tile 1 receives a paired transfer without", all_gather(), |traffic| {
        traffic.copies = vec![1, 2];
    });
}

#[test]
fn a_sender_with_no_partner() {
    assert_rejected("tile 2 has no partner", exchange(3, [3, 200], "d0:3", "*:2"), |traffic| {
        traffic.transfers[2].paired = true;
    });
}

#[test]
fn runs_that_are_not_aligned() {
    for (expected, unit) in [("is not aligned", 4), ("is not of whole words", 2)] {
        for [from, to, bytes] in [[unit, 0, 16], [0, unit, 16], [0, 0, 16 + unit]] {
            assert_rejected(expected, all_gather(), |traffic| {
                traffic.patterns[0] = vec![Run { from, to, bytes }];
            });
        }
    }
}

#[test]
fn a_paired_stream_into_a_buffer_at_an_odd_word() {
    let mut package = all_gather();

    package.buffers[1].addresses = vec![(0, 0x80004)].try_into().unwrap();
    assert!(package.verify().unwrap_err().contains("is misaligned"));
}

#[test]
fn a_run_that_is_too_long() {
    assert_rejected("a run has 4149 words", exchange(2, [2, 9000], "", "d0:2"), |traffic| {
        traffic.patterns[0][0].bytes += 4;
    });
}

#[test]
fn a_transfer_to_its_sender_alone() {
    assert_rejected("tile 0 sends to itself alone", scatter(), |traffic| {
        traffic.transfers[0].receiver = 0;
    });
}
