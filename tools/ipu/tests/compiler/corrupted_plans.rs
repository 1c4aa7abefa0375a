//! The package's checker must reject each kind of wrong memory plan.

use crate::support::{block, move_buffer, operands_of, start_of};
use ipu_package::{Action, Call, Package};
use ipu_tile::Support;

/// No buffer of the block is placed this high, in either region.
const FREE_STANDARD: u32 = 0x78000;
const FREE_INTERLEAVED: u32 = 0xd0000;

fn assert_rejected(expected: &str, corrupt: impl FnOnce(&mut Package)) {
    let mut package = block();
    package.verify().unwrap();
    corrupt(&mut package);
    let error = package.verify().unwrap_err();
    assert!(error.contains(expected), "{error}");
    assert!(Package::from_bytes(&package.to_bytes()).unwrap_err().contains(expected));
}

#[test]
fn moving_a_buffer_to_free_memory_is_fine() {
    let mut package = block();
    let operands = operands_of(&package, "amp");
    move_buffer(&mut package, operands[0], FREE_INTERLEAVED);
    move_buffer(&mut package, operands[1], FREE_STANDARD);
    package.verify().unwrap();
}

#[test]
fn live_buffers_that_overlap() {
    assert_rejected("has overwritten it", |package| {
        let operands = operands_of(package, "softmax");
        move_buffer(package, operands[0], start_of(package, operands[1]));
    });
}

#[test]
fn a_weight_overwritten_after_its_last_use() {
    assert_rejected("\"table\" is still needed", |package| {
        let (output, table) =
            (operands_of(package, "layer_norm")[0], operands_of(package, "lookup")[1]);
        move_buffer(package, table, FREE_STANDARD);
        move_buffer(package, output, FREE_STANDARD);
    });
}

#[test]
fn a_read_before_any_write() {
    assert_rejected("is read before it is written", |package| {
        package.steps.retain(|step| !matches!(step.action, Action::FromHost { .. }));
    });
}

#[test]
fn addresses_that_break_a_rule_of_their_own() {
    let cases = [
        ("is outside usable memory", "softmax", 0, 0xe7bb0),
        ("is outside usable memory", "softmax", 0, 0x50000),
        ("is misaligned", "softmax", 0, FREE_STANDARD + 4),
        ("overlaps stacks or code", "softmax", 0, 0x58000),
        ("is outside interleaved memory", "amp", 0, FREE_STANDARD),
        ("needs 32 bytes", "amp", 1, FREE_STANDARD + 8),
    ];
    for (expected, kernel, operand, address) in cases {
        assert_rejected(expected, |package| {
            move_buffer(package, operands_of(package, kernel)[operand], address)
        });
    }
}

#[test]
fn a_product_whose_rows_and_sums_share_an_element() {
    assert_rejected("streams from the memory element", |package| {
        let operands = operands_of(package, "amp");
        move_buffer(package, operands[0], FREE_INTERLEAVED);
        move_buffer(package, operands[1], FREE_INTERLEAVED + 0x7000);
    });
}

#[test]
fn an_exchange_within_one_element() {
    assert_rejected("is sent from the memory element that receives", |package| {
        let moves = package.steps.iter().find_map(|step| match &step.action {
            Action::Exchange { moves, .. } => Some(moves[0]),
            _ => None,
        });
        move_buffer(package, moves.unwrap().0, FREE_STANDARD);
        move_buffer(package, moves.unwrap().1, FREE_STANDARD + 0x2000);
    });
}

#[test]
fn a_tensor_in_an_element_with_code() {
    assert_rejected("shares a memory element with code", |package| {
        let programs =
            package.reservations.iter_mut().find(|it| it.purpose == Support::ExchangePrograms);
        programs.unwrap().bytes = vec![(0, 1024)].try_into().unwrap();
        move_buffer(package, operands_of(package, "softmax")[0], 0x5b000);
    });
}

#[test]
fn code_that_cannot_be_fetched() {
    assert_rejected("code cannot lie at 0xd0000", |package| {
        let code = package
            .reservations
            .iter_mut()
            .find(|reservation| reservation.purpose == Support::Code);
        code.unwrap().addresses = vec![(0, FREE_INTERLEAVED)].try_into().unwrap();
    });
}

#[test]
fn a_transfer_past_the_end_of_its_shard() {
    assert_rejected("does not match its buffers", |package| {
        let mut moves = package.phases[0].moves().to_vec();
        moves[0].patterns[0][0].to += 4096;
        package.phases[0] = ipu_package::exchange::Phase::new(moves).into();
    });
}

#[test]
fn code_that_cannot_be_linked_or_has_no_room() {
    assert_rejected("holds no address", |package| package.vertices[0].code.words.fill(0));
    assert_rejected("bytes for code, and needs", |package| {
        package.vertices[0].code.words.extend([0; 64])
    });
    assert_rejected("bytes for tables, and needs", |package| {
        package.launches[0]
            .variants
            .iter_mut()
            .flatten()
            .for_each(|call| call.table.extend([0; 64]));
    });
}

#[test]
fn a_target_that_no_file_could_describe() {
    assert_rejected("`workers` must be from 1", |package| package.target.workers = 0);
}

#[test]
fn calls_that_do_not_suit_their_vertex() {
    let changes: [fn(&mut Call); 3] =
        [|call| call.table.truncate(2), |call| call.table.push(0), |call| call.cycles = u64::MAX];
    for change in changes {
        assert_rejected("does not match its buffers", |package| {
            let variants = package.launches.iter_mut().flat_map(|launch| &mut launch.variants);
            variants.flatten().for_each(change);
        });
    }
}
