//! Loops, from planned IR to the checked simulator.

use crate::planned::{count, parse, run_exactly};
use crate::support::{compile, move_buffer, ones, run_passes, start_of, text_of};
use ipu_package::{Action, Package};
use ipu_simulator::{Mode, Simulator, timing};
use ipu_tile::Support;
use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng as Rng;

/// A constant of the integers -1, 0 and 1, most of them 0, on tiles as `!ty`.
fn weight(name: &str, ty: &str, size: usize, element: &str, rng: &mut Rng) -> String {
    let mut value =
        || *["1.0", "-1.0", "0.0", "0.0", "0.0", "0.0", "0.0", "0.0"].choose(rng).unwrap();
    let rows = (0..size).map(|_| format!("[{}]", (0..size).map(|_| value()).join(", "))).join(", ");
    let host = format!("tensor<{size}x{size}x{element}>");
    format!(
        "%{name}_host = nn.constant dense<[{rows}]> : {host}\n%{name} = nn.distribute %{name}_host : {host} -> !{ty} loc(\"{name}\")\n"
    )
}

/// Layers of `x = relu((x + bias) · w) + mask`. Each weight is spread over the tiles, and sent to all.
fn layers(trips: usize) -> String {
    let rng = &mut Rng::seed_from_u64(1);
    let weights =
        (0..trips).map(|trip| weight(&format!("w{trip}"), "spread", 16, "f32", rng)).join("");
    let names = (0..trips).map(|trip| format!("%w{trip}")).join(", ");
    format!(
        r#"!x = tensor<16x16xf32, #nn.layout<grid [d0:2], grain [1, 8], order [d1/8, d0]>>
        !sums = tensor<16x16xf32, #nn.layout<grid [d0:2], grain [1, 16], order [d1/16, d0]>>
        !spread = tensor<16x16xf32, #nn.layout<grid [d0:2], grain [8, 16], order [d0/8, d1]>>
        !whole = tensor<16x16xf32, #nn.layout<grid [*:2], grain [8, 16], order [d0/8, d1]>>
        module attributes {{ipu.tiles = 2}} {{
        func.func @main(%a: tensor<16x16xf32>, %b: tensor<16x16xf32>, %c: tensor<16x16xf32>) -> !x {{
          %first = nn.distribute %a : tensor<16x16xf32> -> !x loc("first")
          %mask = nn.distribute %b : tensor<16x16xf32> -> !sums loc("mask")
          %bias = nn.distribute %c : tensor<16x16xf32> -> !x loc("bias")
          {weights}
          %y = nn.repeat {trips} carry %x = %first : !x each %w = [{names}] : !spread -> !x {{
            %0 = nn.relayout %w : !spread -> !whole loc("whole")
            %biased = nn.add %x, %bias : !x, !x -> !x
            %1 = nn.contract "mk,kn->mn" %biased, %0 : !x, !whole -> !sums loc("sums")
            %2 = nn.relu %1 : !sums -> !sums
            %3 = nn.add %2, %mask : !sums, !sums -> !sums loc("masked")
            %4 = nn.relayout %3 : !sums -> !x loc("next")
            nn.yield %4 : !x
          }}
          return %y : !x
        }} }}"#
    )
}

fn named(package: &Package, name: &str) -> usize {
    package.buffers.iter().position(|buffer| buffer.name == name).unwrap()
}

fn reserved(package: &Package, purpose: Support) -> u32 {
    package.reservations.iter().find(|it| it.purpose == purpose).unwrap().bytes.get(0)
}

#[test]
fn code_and_exchange_programs_do_not_grow_with_the_layers() {
    let [few, many] = [2, 6].map(|trips| run_exactly(&layers(trips)));
    assert_eq!((many.repeats[0].trips, count(&many, "amp")), (6, 1));
    assert_eq!((&few.steps.len(), &few.phases), (&many.steps.len(), &many.phases));
    for purpose in [Support::Code, Support::ExchangePrograms] {
        assert_eq!(reserved(&few, purpose), reserved(&many, purpose));
    }
    // The only copy is the relayout to narrower panels: the carried value needs none.
    assert_eq!(count(&many, "copy"), 1);
}

#[test]
fn a_loop_costs_its_steps_in_every_trip_and_its_own_work() {
    let package = compile(parse(&layers(3)), "").unwrap();
    let steps = package.events().iter().filter_map(|event| event.step().cloned()).collect();
    let unrolled = Package { steps, repeats: Vec::new(), ..package.clone() };
    let runtime = ipu_package::link::Runtime::of(&package.target);
    let own = runtime.start_cycles(1) + runtime.end_cycles();
    assert_eq!(timing(&package).cycles, timing(&unrolled).cycles + 3 * own);
}

#[test]
fn profiles_and_reports_show_every_trip() {
    let package = compile(parse(&layers(3)), "").unwrap();
    let profile = ipu_simulator::profile(&package).unwrap();
    let products = profile.phases().iter().filter(|phase| phase.kernel == "amp_f32");
    assert_eq!(products.map(|phase| phase.trip).collect_vec(), [0, 1, 2].map(Some));
    let data = crate::reports::check_report(&package);
    let blocks = data["memory"]["blocks"].as_array().unwrap();
    let sums = blocks.iter().find(|block| block["name"] == "sums").unwrap();
    assert_eq!(sums["lives"].as_array().unwrap().len(), 3);
}

#[test]
fn what_the_body_reads_from_before_the_loop_shares_no_bytes_with_its_scratch() {
    let package = compile(parse(&layers(3)), "").unwrap();
    let scratch = package.scratch_of(&package.repeats[0]);
    for (name, scratch) in ["bias", "mask"].into_iter().cartesian_product(scratch) {
        let [kept, scratch] =
            [named(&package, name), scratch].map(|id| package.buffers[id].range_on(0));
        assert!(scratch.end <= kept.start || kept.end <= scratch.start, "{name}");
    }
}

/// `corrupt` spoils nothing in the first trip.
fn assert_caught(by_check: &str, by_checked_mode: &str, corrupt: impl FnOnce(&mut Package)) {
    let mut package = compile(parse(&layers(3)), "").unwrap();
    corrupt(&mut package);
    let error = package.verify().unwrap_err();
    assert!(error.contains(by_check), "{error}");
    let error = Simulator::load(&package, Mode::CHECKED)
        .unwrap()
        .run(&ones(&package))
        .unwrap_err()
        .to_string();
    assert!(error.contains(by_checked_mode), "{error}");
}

#[test]
fn scratch_over_a_value_that_only_the_next_trip_reads_again() {
    assert_caught("\"bias\" is still needed", "bytes of \"bias\"", |package| {
        move_buffer(package, named(package, "masked"), start_of(package, named(package, "bias")));
    });
}

#[test]
fn a_bank_conflict_in_the_last_trip_alone() {
    assert_caught("bank conflict: \"w2\"", "bank conflict: \"w2\"", |package| {
        let [last, whole] = ["w2", "whole"].map(|name| named(package, name));
        move_buffer(package, whole, 0xd0000);
        move_buffer(package, last, 0xd1000);
    });
}

#[test]
fn a_carried_value_that_is_left_elsewhere() {
    assert_caught("where the next trip reads it", "unwritten bytes of \"first\"", |package| {
        move_buffer(package, named(package, "next"), 0xd0000);
    });
}

#[test]
fn a_malformed_repeat_is_refused() {
    let package = compile(parse(&layers(3)), "").unwrap();
    let refused = |expected: &str, corrupt: fn(&mut ipu_package::Repeat)| {
        let mut package = package.clone();
        corrupt(&mut package.repeats[0]);
        let error = Package::from_bytes(&package.to_bytes()).unwrap_err();
        assert!(error.contains(expected), "{error}");
    };
    refused("two trips or more", |repeat| repeat.trips = usize::MAX);
    refused("steps of its own", |repeat| repeat.steps.end = 99);
    refused("has a host transfer", |repeat| repeat.steps.start = 0);
    refused("for each trip", |repeat| repeat.trips = 4);
    refused("for each trip", |repeat| repeat.sequences[0][2] = 0);
    refused("table of scales", |repeat| repeat.scales.push((2, vec![0; 3])));
    refused("is still needed", |repeat| repeat.carried.clear());
}

/// A random body of adds and moves on square matrices, which lie in four ways.
fn random_loop(rng: &mut Rng) -> String {
    let (size, trips) = (*[6, 8].choose(rng).unwrap(), rng.random_range(11..14));
    let host = format!("tensor<{size}x{size}xf32>");
    let mut text = String::new();
    // Bit 0 of a type's number is the axis that is cut, and bit 1 swaps the order.
    for ty in 0..4 {
        let order = ["d0, d1", "d1, d0"][ty / 2];
        let layout = format!("grid [d{}:2], grain [4, 4], order [{order}]", ty % 2);
        text += &format!("!t{ty} = tensor<{size}x{size}xf32, #nn.layout<{layout}>>\n");
    }
    text += &format!(
        "module attributes {{ipu.tiles = 2}} {{
        func.func @main(%in0: {host}, %in1: {host}, %in2: {host}) -> (!t0, !t0, !t0, !t0) {{\n"
    );
    text.extend((0..3).map(|i| format!("%d{i} = nn.distribute %in{i} : {host} -> !t0\n")));
    text.extend((0..trips).map(|trip| weight(&format!("w{trip}"), "t0", size, "f32", rng)));
    // Some loops read a weight twice.
    let distinct = *[trips, trips, 3].choose(rng).unwrap();
    let weights = (0..trips).map(|trip| format!("%w{}", trip % distinct)).join(", ");
    let second = ["%d1", "%d1", "%d0", "%d2"].choose(rng).unwrap();
    text += &format!(
        "%r:3 = nn.repeat {trips} carry %a = %d0 : !t0 carry %b = {second} : !t0
            each %w = [{weights}] : !t0 -> (!t0, !t0, !t0) {{\n"
    );
    let mut values = ["%a", "%b", "%w", "%d2"].map(|name| (name.to_owned(), 0)).to_vec();
    let mut push = |values: &mut Vec<(String, usize)>, op: String, ty: usize| {
        text += &format!("%v{} = nn.{op} -> !t{ty}\n", values.len());
        values.push((format!("%v{}", values.len()), ty));
    };
    push(&mut values, "sub %a, %b : !t0, !t0".into(), 0);
    for _ in 0..rng.random_range(4..12) {
        let (x, ty) = values
            [if rng.random() { values.len() - 1 } else { rng.random_range(0..values.len()) }]
        .clone();
        let alike = values.iter().filter(|(_, other)| *other == ty).collect_vec();
        let other = alike.choose(rng).unwrap().0.clone();
        match rng.random_range(0..6) {
            0 => push(&mut values, format!("transpose {x} [1, 0] : !t{ty}"), ty ^ 3),
            1 | 2 => {
                push(&mut values, format!("relayout {x} : !t{ty}"), ty ^ rng.random_range(0..3))
            }
            _ => push(&mut values, format!("sub {x}, {other} : !t{ty}, !t{ty}"), ty),
        }
    }
    let mut yielded = Vec::new();
    for index in 0..3 {
        let from = if index == 0 { values.len() - 1 } else { rng.random_range(4..values.len()) };
        let (mut x, mut ty) = values[from].clone();
        while ty != 0 {
            let to = ty & (ty - 1);
            push(&mut values, format!("relayout {x} : !t{ty}"), to);
            (x, ty) = values[values.len() - 1].clone();
        }
        yielded.push(x);
    }
    let kept = ["%d0", "%r#0", "%r#0"].choose(rng).unwrap();
    text + &format!(
        "nn.yield {} : !t0, !t0, !t0 }}
        return %r#0, %r#1, %r#2, {kept} : !t0, !t0, !t0, !t0 }} }}",
        yielded.join(", ")
    )
}

#[test]
fn random_bodies_carry_their_values_exactly() {
    let seeds = crate::random_graphs::seeds().step_by(4);
    let packages = seeds.map(|seed| run_exactly(&random_loop(&mut Rng::seed_from_u64(seed))));
    let (rolled, unrolled): (Vec<_>, Vec<_>) = packages.partition(|it| !it.repeats.is_empty());
    assert!(rolled.len() > unrolled.len(), "{} loops were not found", unrolled.len());
    let is_exchange = |step: &ipu_package::Step| matches!(step.action, Action::Exchange { .. });
    assert!(rolled.iter().any(|it| it.steps[it.repeats[0].steps.clone()].iter().any(is_exchange)));
}

#[test]
fn going_on_from_printed_loops_gives_the_same_package() {
    for text in [layers(3), random_loop(&mut Rng::seed_from_u64(4))] {
        let whole = compile(parse(&text), "").unwrap().to_bytes();
        let mut module = parse(&text);
        for pass in ["ipu-plan", "ipu-lower", "ipu-vertices", "ipu-place"] {
            run_passes(&mut module, pass, "").unwrap();
            let printed = text_of(&module);
            assert!(compile(parse(&printed), "").unwrap().to_bytes() == whole, "{pass}\n{printed}");
        }
    }
}
