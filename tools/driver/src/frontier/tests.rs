use super::*;
use ipu_machine::Target;
use ipu_nn::{DType, Location, Op, Output, TensorType, Unary, Weight};
use ipu_plan::{HostLayout, Options};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

fn mlp(rows: usize, width: usize, hidden: usize, blocks: u64) -> Graph {
    let (mut graph, nowhere) = (Graph::default(), &Location::Unknown);
    let ty = TensorType::new(DType::F16, [rows, width]);
    let mut node = graph.push(Op::Input { name: "x".into(), ty }, &[], nowhere).unwrap();
    for (offset, shape) in (0..blocks).cartesian_product([[width, hidden], [hidden, width]]) {
        let ty = TensorType::new(DType::F16, shape);
        let weight =
            Weight { file: "w".into(), offset, varint_bytes: None, stored_as: None, hash: 0, ty };
        let weight = graph.push(Op::Weight(weight), &[], nowhere).unwrap();
        let product = Op::contract("mk,kn->mn".parse().unwrap());
        node = graph.push(product, &[node, weight], nowhere).unwrap();
        node = graph.push(Op::Unary(Unary::GeluTanh), &[node], nowhere).unwrap();
    }
    graph.outputs.push(Output { name: "y".into(), node });
    graph
}

fn random_case(rng: &mut rand_chacha::ChaCha8Rng) -> (Target, Graph, HostLayout) {
    let target = Target::named("ipu21", Some(rng.random_range(8..100))).unwrap();
    let [rows, width, hidden] = [400, 300, 900].map(|most| rng.random_range(30..most));
    let graph = mlp(rows, width, hidden, rng.random_range(1..4));
    (target, graph, *[HostLayout::Plain, HostLayout::Packed].choose(rng).unwrap())
}

fn options(target: &Target, host: HostLayout) -> Options<'_> {
    Options { lowering: &ipu_nn_to_tile::NnToTile, target, host, pins: &[], residents: None }
}

#[test]
fn no_schedule_is_shorter_than_a_tile_needs_to_receive() {
    let (rng, mut close) = (&mut rand_chacha::ChaCha8Rng::seed_from_u64(8), 0);
    for case in 0..12 {
        let (target, graph, host) = &random_case(rng);
        let plans = Plans::search(graph, options(target, *host)).unwrap();
        for plan in 0..plans.estimates().len() {
            let graph = plans.graph(plan, ipu_layout::MemoryClass::Interleaved).unwrap();
            let program = &ipu_nn_to_tile::lower(&graph, target).unwrap();
            let phases = ipu_exchange::Phases::of(program, target);
            for (step, phase) in program.steps.iter().zip(&phases.of_step) {
                let ipu_tile::Action::Exchange(moves) = &step.action else { continue };
                let scheduled = &phases.distinct[phase.unwrap()].sizes(target).cycles;
                let bounds = lower_bound::receiving(program, moves, target);
                for (tile, (&cycles, bound)) in scheduled.iter().zip(bounds).enumerate() {
                    assert!(bound <= cycles.into(), "case {case}, plan {plan}, tile {tile}");
                    close += usize::from(2 * bound > cycles.into());
                }
            }
        }
    }
    assert!(close > 1000, "the bound was within half only {close} times");
}

#[test]
fn each_budget_gets_the_fastest_of_all_plans_that_fit_it() {
    let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(7);
    let mut choices = 0;
    for case in 0..12 {
        let (target, graph, host) = random_case(rng);
        let mut frontier = Frontier::search(&graph, options(&target, host), 100).unwrap();

        let mut tried = Vec::new();
        for plan in 0..frontier.estimates.len() {
            let Frontier { trials, plans, .. } = &mut frontier;
            let outcome = trials.run(plans, &[plan], &[plan], u64::MAX).unwrap()[0];
            let Outcome::Fits { peak, cycles, .. } = outcome else { continue };
            assert!((1..=cycles).contains(&trials.lower_bound(plan)), "case {case}, plan {plan}");
            tried.push((peak.all, cycles));
        }
        let smallest = tried.iter().map(|(bytes, _)| *bytes).min();
        for budget in tried.iter().flat_map(|&(bytes, _)| [bytes - 1, bytes]) {
            let best =
                tried.iter().filter(|(bytes, _)| *bytes <= budget).map(|(_, cycles)| *cycles).min();
            match frontier.fastest(budget).unwrap() {
                Ok(fit) => assert_eq!(Some(fit.cycles), best, "case {case} at {budget}"),
                Err(refusal) => assert_eq!((best, refusal.error.smallest_budget), (None, smallest)),
            }
        }
        choices += Alternatives::new(vec![Ok(frontier)], false).all().unwrap().len();
    }
    assert!(choices >= 36, "only {choices} plans were on the frontiers");
}
