//! Checked mode must catch, as they happen, the faults that no one verified away.

use crate::support::{block, move_buffer, ones, operands_of, start_of};
use ipu_package::{Action, Package};
use ipu_simulator::{Mode, Simulator};
use ipu_tile::Call;

fn assert_faults(expected: &str, corrupt: impl FnOnce(&mut Package)) {
    let mut package = block();
    corrupt(&mut package);
    let error = Simulator::load(&package, Mode::Checked)
        .and_then(|mut simulator| simulator.run(&ones(&package)))
        .unwrap_err();
    assert!(error.contains(expected) && error.contains("tile"), "{error}");
}

fn family_of<'p>(package: &'p Package, action: &Action) -> &'p str {
    match action {
        Action::Compute { vertex, .. } => package.vertices[*vertex].kernel.family(),
        _ => "",
    }
}

fn change_calls(package: &mut Package, family: &str, change: impl Fn(&mut Call)) {
    let step = package.steps.iter().find(|step| family_of(package, &step.action) == family);
    let Some(&Action::Compute { launch, .. }) = step.map(|step| &step.action) else {
        panic!("no {family} step")
    };
    package.launches[launch].variants.iter_mut().flatten().for_each(change);
}

#[test]
fn both_modes_give_the_same_bytes_for_a_sound_package() {
    let package = block();
    let [fast, checked] = [Mode::Fast, Mode::Checked]
        .map(|mode| Simulator::load(&package, mode).unwrap().run(&ones(&package)).unwrap());
    assert_eq!(fast, checked);
}

#[test]
fn a_product_that_reads_padding_nobody_cleared() {
    assert_faults("a vertex reads", |package| {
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
        let (sums, mask) = (operands_of(package, "amp")[0], operands_of(package, "softmax")[2]);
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
    assert_faults("out of range of its output", |package| {
        change_calls(package, "softmax", |call| call.offsets[0] += 4096)
    });
    assert_faults("out of range of its operands", |package| {
        change_calls(package, "amp", |call| call.offsets[2] = i32::MIN)
    });
    assert_faults("is out of range", |package| {
        move_buffer(package, operands_of(package, "softmax")[0], 0xe8000)
    });
}

#[test]
fn a_misaligned_access() {
    assert_faults("misaligned", |package| {
        change_calls(package, "layer_norm", |call| call.offsets[1] += 2)
    });
}

#[test]
fn a_bank_conflict() {
    assert_faults("bank conflict", |package| {
        let operands = operands_of(package, "amp");
        move_buffer(package, operands[0], 0xd0000);
        move_buffer(package, operands[1], 0xd7000);
    });
}
