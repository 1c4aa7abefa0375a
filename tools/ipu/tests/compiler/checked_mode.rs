//! Checked mode must catch, as they happen, the faults that no one verified away.

use crate::support::{block, move_buffer, ones, operands_of, start_of};
use ipu_isa::convention::Binding;
use ipu_package::{Action, Package};
use ipu_simulator::{Mode, Simulator};

fn assert_faults(expected: &str, corrupt: impl FnOnce(&mut Package)) {
    let mut package = block();
    corrupt(&mut package);
    let error = Simulator::load(&package, Mode::CHECKED)
        .and_then(|mut simulator| Ok(simulator.run(&ones(&package))?))
        .unwrap_err();
    assert!(error.contains(expected) && error.contains("tile"), "{error}");
}

fn family_of<'p>(package: &'p Package, action: &Action) -> &'p str {
    match action {
        Action::Compute { vertex, .. } => crate::support::family(&package.vertices[*vertex]),
        _ => "",
    }
}

/// Moves an operand of the first such step by so many bytes, in its tables.
fn shift(package: &mut Package, family: &str, operand: usize, bytes: i32) {
    let step = package.steps.iter().find(|step| family_of(package, &step.action) == family);
    let Some(&Action::Compute { vertex, launch, .. }) = step.map(|step| &step.action) else {
        panic!("no {family} step")
    };
    let bindings = &package.vertices[vertex].bindings;
    for &(word, _) in bindings.iter().filter(|it| it.1 == Binding::Address(operand)) {
        for call in package.launches[launch].variants.iter_mut().flatten() {
            call.table[word] = call.table[word].wrapping_add_signed(bytes);
        }
    }
}

#[test]
fn both_modes_give_the_same_bytes_for_a_sound_package() {
    let package = block();
    let [fast, checked] = [Mode::FAST, Mode::CHECKED]
        .map(|mode| Simulator::load(&package, mode).unwrap().run(&ones(&package)).unwrap());
    assert_eq!(fast, checked);
}

#[test]
fn a_product_that_reads_padding_nobody_cleared() {
    assert_faults("amp_f16 reads", |package| {
        let original = package.clone();
        package.steps.retain(|step| family_of(&original, &step.action) != "zero");
    });
}

#[test]
fn an_exchange_of_bytes_nobody_wrote() {
    assert_faults("an exchange reads unwritten bytes of \"ids\"", |package| {
        package.steps.retain(|step| !matches!(step.action, Action::FromHost { .. }));
    });
}

#[test]
fn a_read_of_bytes_that_another_buffer_has_taken() {
    assert_faults("reads dead bytes", |package| {
        let mask = package.steps.iter().rev().find_map(|step| match step.action {
            Action::FromHost { buffer, .. } => Some(buffer),
            _ => None,
        });
        let (sums, mask) = (operands_of(package, "lookup")[0], mask.unwrap());
        [sums, mask].into_iter().for_each(|buffer| move_buffer(package, buffer, 0xd0000));
    });
}

#[test]
fn a_write_over_a_weight() {
    assert_faults("overwrites the weight \"table\"", |package| {
        let table = start_of(package, operands_of(package, "lookup")[1]);
        move_buffer(package, operands_of(package, "softmax")[0], table);
    });
}

#[test]
fn accesses_out_of_range() {
    assert_faults("out of range of its output", |package| shift(package, "softmax", 0, 4096));
    assert_faults("out of range of its operands", |package| shift(package, "amp", 2, 8192));
    assert_faults("is out of range", |package| {
        move_buffer(package, operands_of(package, "softmax")[0], 0xe8000)
    });
}

#[test]
fn a_misaligned_access() {
    assert_faults("misaligned", |package| shift(package, "layer_norm", 1, 2));
}

#[test]
fn a_bank_conflict() {
    assert_faults("bank conflict", |package| {
        let operands = operands_of(package, "amp");
        move_buffer(package, operands[0], 0xd0000);
        move_buffer(package, operands[1], 0xd7000);
    });
}

#[test]
fn no_mode_lets_a_vertex_leave_its_tile() {
    let checked_instructions = Mode { is_checked: true, ..Mode::INSTRUCTIONS };
    for mode in [Mode::FAST, Mode::CHECKED, Mode::INSTRUCTIONS, checked_instructions] {
        for family in ["amp", "softmax"] {
            for bytes in [1 << 20, i32::MIN, -(1 << 20)] {
                let mut package = block();
                shift(&mut package, family, 0, bytes);
                let error = Simulator::load(&package, mode)
                    .unwrap()
                    .run(&ones(&package))
                    .unwrap_err()
                    .to_string();
                assert!(
                    error.contains("out of range") || error.contains("bank conflict"),
                    "{error}"
                );
            }
        }
    }
}

#[test]
fn a_vertex_that_never_ends_is_stopped() {
    let mut package = block();
    let endless = ipu_isa::assemble_object("again: bri again", &ipu_isa::AmpFlags::STAND_INS);
    package.vertices[0].code = endless.unwrap();
    for mode in [Mode::FAST, Mode::INSTRUCTIONS] {
        let error =
            Simulator::load(&package, mode).unwrap().run(&ones(&package)).unwrap_err().to_string();
        assert!(error.contains("is still running"), "{error}");
    }
}

#[test]
fn the_instruction_engine_counts_for_itself() {
    let mut package = block();
    let stated = ipu_simulator::timing(&package).cycles;
    let calls = package.launches.iter_mut().flat_map(|launch| &mut launch.variants).flatten();
    calls
        .for_each(|call| (call.cycles, call.slow_cycles) = (call.cycles + 1, call.slow_cycles + 1));
    let mut simulator = Simulator::load(&package, Mode::INSTRUCTIONS).unwrap();
    simulator.run(&ones(&package)).unwrap();
    assert_eq!(simulator.timing().cycles, stated);
    assert!(ipu_simulator::timing(&package).cycles > stated);
}
