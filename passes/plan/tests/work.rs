//! How the search's work grows, counted in the choices that it prices.

use ipu_layout::MemoryClass;
use ipu_machine::Target;
use ipu_nn::{DType, Graph, Location, NodeId, Op, Output, TensorType, Unary, Weight};
use ipu_ops::OpDefinition;
use ipu_ops::nn::Softmax;
use ipu_plan::{HostLayout, Options, Plans};

fn push(graph: &mut Graph, op: Op, operands: &[NodeId]) -> NodeId {
    graph.push(op, operands, &Location::Unknown).unwrap()
}

fn input(graph: &mut Graph, dtype: DType, shape: [usize; 2]) -> NodeId {
    let name = format!("x{}", graph.nodes().len());
    push(graph, Op::Input { name, ty: TensorType::new(dtype, shape) }, &[])
}

fn times_weight(graph: &mut Graph, x: NodeId, columns: usize) -> NodeId {
    let (offset, ty) =
        (graph.nodes().len() as u64, TensorType::new(DType::F16, [graph[x].ty.shape[1], columns]));
    let w = push(
        graph,
        Op::Weight(Weight {
            file: "w".into(),
            offset,
            varint_bytes: None,
            stored_as: None,
            hash: 0,
            ty,
        }),
        &[],
    );
    push(graph, Op::contract("mk,kn->mn".parse().unwrap()), &[x, w])
}

/// The work for each plan, and the fastest plan.
fn search(mut graph: Graph, node: NodeId) -> (usize, Graph) {
    graph.outputs.push(Output { name: "y".into(), node });
    let target = &Target::named("ipu21", Some(64)).unwrap();
    let plans = Plans::search(
        &graph,
        Options {
            lowering: &ipu_nn_to_tile::NnToTile,
            target,
            host: HostLayout::Plain,
            pins: &[],
            residents: None,
        },
    )
    .unwrap();
    (plans.priced(), plans.graph(0, MemoryClass::Any).unwrap())
}

/// Operands that are best made in different layouts.
fn operand(graph: &mut Graph, index: usize) -> NodeId {
    let x = input(graph, DType::F16, [32, 32]);
    push(
        graph,
        if index.is_multiple_of(2) { Op::Unary(Unary::Tanh) } else { Softmax::along(0).into_op() },
        &[x],
    )
}

#[test]
fn work_grows_about_linearly_with_operands() {
    let concat = |count: usize| {
        let mut graph = Graph::default();
        let parts: Vec<_> = (0..count).map(|index| operand(&mut graph, index)).collect();
        let node = push(&mut graph, Op::Concat { axis: 1 }, &parts);
        search(graph, node)
    };
    let [(four, _), (eight, _), (sixteen, plan)] = [4, 8, 16].map(concat);
    assert!(2 * eight <= 5 * four && 2 * sixteen <= 5 * eight, "{four}, {eight}, {sixteen}");
    assert!(plan.nodes().iter().any(|node| node.op == Op::Relayout));

    let mut graph = Graph::default();
    let operands =
        [input(&mut graph, DType::Bool, [32, 32]), operand(&mut graph, 0), operand(&mut graph, 1)];
    let node = push(&mut graph, Op::Select, &operands);
    let (three, plan) = search(graph, node);
    assert!(three <= 2 * four, "{three} against {four}");
    assert!(plan.nodes().iter().any(|node| node.op == Op::Relayout));
}

#[test]
fn identical_layers_are_planned_once_and_stay_identical() {
    let layers = |count: usize| {
        let mut graph = Graph::default();
        let mut x = input(&mut graph, DType::F16, [48, 32]);
        for _ in 0..count {
            let hidden = times_weight(&mut graph, x, 64);
            let hidden = push(&mut graph, Op::Unary(Unary::Gelu), &[hidden]);
            let update = times_weight(&mut graph, hidden, 32);
            x = push(&mut graph, Op::Binary(ipu_nn::Binary::Add), &[x, update]);
        }
        search(graph, x)
    };
    let [(few, _), (many, plan)] = [3, 30].map(layers);
    assert!(many <= 3 * few, "{few} and {many}");
    let repeats = plan.repeats();
    assert_eq!((repeats.len(), repeats[0].trips.len()), (1, 30));
}

#[test]
fn a_loop_carries_its_value_as_its_body_reads_it() {
    let mut graph = Graph::default();
    let mut x = input(&mut graph, DType::F16, [512, 16]);
    for _ in 0..4 {
        x = times_weight(&mut graph, x, 16);
        x = push(&mut graph, Op::Unary(Unary::Relu), &[x]);
    }
    let (_, plan) = search(graph, x);
    let body = &plan.repeats()[0].trips[0];
    assert!(body.iter().all(|&id| plan[id].op != Op::Relayout));
}
