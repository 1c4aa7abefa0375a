//! Makes a failing case smaller, for as long as it keeps failing.

use super::case::Case;
use ipu_nn::{Graph, MAX_INLINE_BYTES, NodeId, Op, Output, Tensor, WeightFiles};
use itertools::Itertools;

/// Bounds the work, in calls of the test.
const MOST_TRIALS: usize = 400;

/// What becomes of a node.
enum Change {
    Keep(Op),
    /// An input with this value takes its place.
    Feed(Tensor),
    /// An earlier node does.
    Bypass(NodeId),
}

pub fn shrink(mut case: Case, fails: impl Fn(&Case) -> bool) -> Case {
    let mut trials = 0;
    loop {
        let mut candidates =
            smaller(&case).into_iter().take(MOST_TRIALS - trials).inspect(|_| trials += 1);
        match candidates.find(&fails) {
            Some(smaller) => case = smaller,
            None => return case,
        }
    }
}

/// Each step of shrinking lowers this.
fn size(case: &Case) -> [usize; 5] {
    let nodes = case.graph.nodes();
    let in_files = nodes.iter().filter(|node| matches!(node.op, Op::Weight(_))).count();
    let ops = nodes.iter().filter(|node| !node.operands.is_empty()).count();
    let elements = nodes.iter().map(|node| node.ty.elements()).sum();
    [
        ops,
        nodes.len() + case.graph.outputs.len(),
        in_files,
        elements,
        case.options.len() + tiles(case),
    ]
}

fn tiles(case: &Case) -> usize {
    case.options["tiles"].parse().unwrap()
}

/// The valid cases that are one step smaller, the smallest first.
fn smaller(case: &Case) -> Vec<Case> {
    let (graph, all) = (&case.graph, (0..case.graph.nodes().len()).collect_vec());
    let values =
        ipu_reference::evaluate(graph, &all, &case.inputs, &WeightFiles::default()).unwrap();
    let keep = |id: NodeId| match &graph[id].op {
        Op::Input { .. } => Change::Feed(values[id].clone()),
        Op::Weight(_) if values[id].bytes().len() <= MAX_INLINE_BYTES => {
            Change::Keep(Op::Constant(values[id].clone()))
        }
        op => Change::Keep(op.clone()),
    };
    let outputs = graph.outputs.iter().map(|output| output.node).collect_vec();
    let mut cases = vec![rebuilt(case, &outputs, keep)];
    for &id in &all {
        let feed = |other| if other == id { Change::Feed(values[id].clone()) } else { keep(other) };
        // An archive cannot hold f8.
        if !graph[id].ty.dtype.is_f8() {
            cases.extend([rebuilt(case, &[id], keep), rebuilt(case, &outputs, feed)]);
        }
        for &operand in &graph[id].operands {
            let bypass = |other| if other == id { Change::Bypass(operand) } else { keep(other) };
            cases.push(rebuilt(case, &outputs, bypass));
        }
    }
    for extent in graph.nodes().iter().flat_map(|node| node.ty.shape.clone()).unique() {
        for less in [1, extent / 2, extent - 1].into_iter().filter(|&less| less > 0).unique() {
            let cut = |shape: &[usize]| {
                shape.iter().map(|&own| if own == extent { less } else { own }).collect_vec()
            };
            cases.push(rebuilt(case, &outputs, |id| narrowed(keep(id), &values[id], cut)));
        }
    }
    let mut cases = cases.into_iter().flatten().collect_vec();
    for key in ["budget", "target", "host_layout"] {
        let mut simpler = case.clone();
        simpler.options.remove(key);
        cases.push(simpler);
    }
    for fewer in [1, tiles(case).div_ceil(2)] {
        let mut simpler = case.clone();
        simpler.options.insert("tiles".into(), fewer.to_string());
        cases.push(simpler);
    }
    cases.retain(|other| size(other) < size(case));
    cases.sort_by_cached_key(size);
    cases
}

/// The change for a graph whose shapes have all been `cut`.
fn narrowed(change: Change, value: &Tensor, cut: impl Fn(&[usize]) -> Vec<usize>) -> Change {
    let cropped = || {
        let (rank, shape) = (value.ty().rank(), cut(&value.ty().shape));
        ipu_reference::apply(
            &Op::Slice { starts: vec![0; rank], steps: vec![1; rank], shape },
            &[value],
        )
        .unwrap()
    };
    match change {
        Change::Keep(Op::Constant(_)) => Change::Keep(Op::Constant(cropped())),
        Change::Keep(Op::Weight(_)) if cut(&value.ty().shape) != value.ty().shape => {
            Change::Feed(cropped())
        }
        Change::Feed(_) => Change::Feed(cropped()),
        Change::Keep(mut op) => {
            if let Op::Reshape { shape } | Op::Slice { shape, .. } | Op::Windows { shape, .. } =
                &mut op
            {
                *shape = cut(shape);
            }
            Change::Keep(op)
        }
        bypass => bypass,
    }
}

/// What `outputs` need of the changed graph, if that is well typed and has finite values.
fn rebuilt(case: &Case, outputs: &[NodeId], change: impl Fn(NodeId) -> Change) -> Option<Case> {
    let old = &case.graph;
    let changes = (0..old.nodes().len()).map(change).collect_vec();
    let mut is_needed = (0..changes.len()).map(|id| outputs.contains(&id)).collect_vec();
    for (id, change) in changes.iter().enumerate().rev() {
        match change {
            Change::Keep(_) if is_needed[id] => {
                old[id].operands.iter().for_each(|&it| is_needed[it] = true)
            }
            &Change::Bypass(other) if is_needed[id] => is_needed[other] = true,
            _ => {}
        }
    }
    let (mut graph, mut inputs, mut ids) = (Graph::default(), Vec::new(), vec![0; changes.len()]);
    for (id, change) in changes.into_iter().enumerate().filter(|(id, _)| is_needed[*id]) {
        let location = &old[id].location;
        ids[id] = match change {
            Change::Keep(op) => graph
                .push(op, &old[id].operands.iter().map(|&it| ids[it]).collect_vec(), location)
                .ok()?,
            Change::Feed(value) => {
                let op = Op::Input { name: format!("x{}", inputs.len()), ty: value.ty().clone() };
                inputs.push(value);
                graph.push(op, &[], location).ok()?
            }
            Change::Bypass(other) => ids[other],
        };
    }
    let output = |(at, &id): (usize, &NodeId)| Output { name: format!("y{at}"), node: ids[id] };
    graph.outputs = outputs.iter().enumerate().map(output).collect();
    let results = ipu_reference::run(&graph, &inputs).ok()?;
    let is_finite =
        results.iter().all(|result| result.to_f32().iter().all(|value| value.is_finite()));
    (is_finite && !inputs.is_empty()).then(|| Case { graph, inputs, ..case.clone() })
}
