use super::*;
use crate::types::HostLayout;
use ipu_machine::Target;
use ipu_nn::{Binary, DType, Graph, Location, NodeId, Op, Output, TensorType, Unary, Weight};
use ipu_ops::OpDefinition;
use ipu_ops::nn::Softmax;
use rand::{RngExt, SeedableRng};

const PRICES: [Price; 2] = [Price(1.0 / 128.0), Price(0.5)];

/// The fewest cycles within `budget` of all sequences of choices, merging and dropping nothing.
fn exhaustive(
    space: &mut Space,
    tasks: &Tasks,
    done: usize,
    state: &State,
    budget: &Budget,
) -> f64 {
    let Some(task) = tasks.list.get(done) else {
        return if budget.excess(&state.cost, 0.0) == 0.0 {
            state.cost.cycles
        } else {
            f64::INFINITY
        };
    };
    let choices = [
        fresh_choices(space, tasks, task, budget),
        space.own_choices(task.kind, &state.current(task)),
    ];
    let mut best = f64::INFINITY;
    for choice in choices.concat() {
        let decisions = PRICES.map(|price| state.decide(space, task, &choice, price, budget));
        for decision in decisions.iter().dedup_by(|a, b| a.total == b.total) {
            best =
                best.min(exhaustive(space, tasks, done + 1, &state.after(task, decision), budget));
        }
    }
    best
}

/// `softmax(relu(x) · w)` or, as a diamond, `relu(x) · w + softmax(relu(x))`.
fn small_graph(rows: usize, width: usize, is_diamond: bool) -> Graph {
    let mut graph = Graph::default();
    let mut push = |op, operands: &[NodeId]| graph.push(op, operands, &Location::Unknown).unwrap();
    let x =
        push(Op::Input { name: "x".into(), ty: TensorType::new(DType::F16, [rows, width]) }, &[]);
    let ty = TensorType::new(DType::F16, [width, width]);
    let w = push(
        Op::Weight(Weight {
            file: "w".into(),
            offset: 0,
            varint_bytes: None,
            stored_as: None,
            hash: 0,
            ty,
        }),
        &[],
    );
    let top = push(Op::Unary(Unary::Relu), &[x]);
    let left = push(Op::contract("mk,kn->mn".parse().unwrap()), &[top, w]);
    let mut node = push(Softmax::along(1).into_op(), &[if is_diamond { top } else { left }]);
    if is_diamond {
        node = push(Op::Binary(Binary::Add), &[left, node]);
    }
    graph.outputs.push(Output { name: "y".into(), node });
    graph
}

#[test]
fn on_a_chain_and_a_diamond_the_search_equals_exhaustive_search() {
    let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(5);
    let target = Target::named("ipu21", Some(4)).unwrap();
    let mut bound = 0;
    for case in 0..12 {
        let (rows, width) = (rng.random_range(1..300), rng.random_range(1..200));
        let space = &mut Space::new(crate::types::Types::new(
            &target,
            &ipu_nn_to_tile::NnToTile,
            HostLayout::Plain,
        ));
        let tasks = Tasks::of(small_graph(rows, width, case % 2 == 1), &[], None, space).unwrap();
        let mut budget = Budget::of_chip(&target, [0.0; 2]);
        // With all of the memory, and then with too little for that plan.
        for is_tight in [false, true] {
            let decisions = Search::new(space, &tasks, budget, &PRICES, crate::frontier::BEAM)
                .run(0.0)
                .unwrap()
                .swap_remove(0);
            let found = decisions.last().unwrap().total;
            let cycles =
                if budget.excess(&found, 0.0) == 0.0 { found.cycles } else { f64::INFINITY };
            let best = exhaustive(space, &tasks, 0, &State::default(), &budget);
            assert_eq!(cycles, best, "case {case}, {rows}x{width}, within {}", budget.bytes);
            let plan = crate::apply::apply(space, &tasks, &decisions, Default::default()).unwrap();
            let mut conversions = plan.nodes().iter().filter(|node| node.op == Op::Relayout);
            // Turning groups to another axis takes several moves, through squares of groups.
            let is_square = |node: &ipu_nn::Node| {
                node.layout.as_ref().is_some_and(|it| it.grain.iter().all(|it| it % 4 == 0))
            };
            let is_second = |node: &ipu_nn::Node| {
                let before = &plan[node.operands[0]];
                before.op == Op::Relayout
                    && plan.use_counts()[node.operands[0]] == 1
                    && !is_square(before)
            };
            assert!(is_tight || !conversions.any(is_second), "case {case}");
            bound += usize::from(is_tight && best.is_finite());
            budget = budget.limited_to(budget.peak(&found) - 1.0);
        }
    }
    assert!(bound >= 6, "only {bound} graphs had a second plan");
}
