//! Makes a failing graph smaller, for as long as it keeps failing.
//!
//! Bisection first finds the last op that is needed, and then the first. Single steps follow:
//! an op is left out or becomes an input, or an extent is cut.

mod change;
mod model;

pub use model::Reduced;

use change::{Change, rebuilt};
use ipu_nn::{Graph, MAX_INLINE_BYTES, NodeId, Op, Tensor, WeightFiles};
use itertools::Itertools;
use std::collections::HashMap;

/// Bounds the single steps, in calls of the test.
const MOST_TRIALS: usize = 400;
/// A larger graph has too many single steps to list.
const MOST_STEPPED_NODES: usize = 400;

/// A graph, and a value for each of its inputs.
#[derive(Clone, Debug, PartialEq)]
pub struct Example {
    /// It has no layouts.
    pub graph: Graph,
    /// In argument order.
    pub inputs: Vec<Tensor>,
}

/// The smallest example that was found to fail as `example` does.
pub fn shrink(mut example: Example, mut fails: impl FnMut(&Example) -> bool) -> Example {
    let ending_at = |it: &Example, ops: &[NodeId], at: usize| it.cut(&[], &[ops[at]]);
    example = bisected(example, false, ending_at, &mut fails);
    let starting_after =
        |it: &Example, ops: &[NodeId], at: usize| it.cut(&ops[..=at], &it.outputs());
    example = bisected(example, true, starting_after, &mut fails);
    let mut trials = 0;
    loop {
        let candidates = example.smaller().into_iter().take(MOST_TRIALS - trials);
        match candidates.inspect(|_| trials += 1).find(&mut fails) {
            Some(smaller) => example = smaller,
            None => return example,
        }
    }
}

/// The smallest that fails of the examples that `cut` makes at each op. They grow along the
/// graph, unless they `shrink`.
fn bisected(
    example: Example,
    shrink: bool,
    cut: impl Fn(&Example, &[NodeId], usize) -> Option<Example>,
    fails: &mut impl FnMut(&Example) -> bool,
) -> Example {
    let (graph, known) = (&example.graph, example.graph.known_ahead());
    let ops = (0..known.len()).filter(|&id| !known[id] && !graph[id].operands.is_empty());
    let (ops, mut best) = (ops.collect_vec(), None);
    let mut open = 0..ops.len();
    while !open.is_empty() {
        let middle = open.start.midpoint(open.end);
        let failing = cut(&example, &ops, middle).filter(|it| fails(it));
        open = if failing.is_some() == shrink { middle + 1..open.end } else { open.start..middle };
        best = failing.or(best);
    }
    best.unwrap_or(example)
}

impl Example {
    /// How many ops it has, apart from inputs, weights and constants.
    pub fn ops(&self) -> usize {
        self.graph.nodes().iter().filter(|node| !node.operands.is_empty()).count()
    }

    fn outputs(&self) -> Vec<NodeId> {
        self.graph.outputs.iter().map(|output| output.node).collect()
    }

    fn values(&self, wanted: &[NodeId]) -> Option<Vec<Tensor>> {
        ipu_reference::evaluate(&self.graph, wanted, &self.inputs, &WeightFiles::default()).ok()
    }

    /// What `outputs` need, with inputs in the place of the ops in `fed`, which rise.
    fn cut(&self, fed: &[NodeId], outputs: &[NodeId]) -> Option<Self> {
        let is_fed = |id: &NodeId| fed.binary_search(id).is_ok();
        let kept = self.graph.nodes().iter().enumerate().filter(|(id, _)| !is_fed(id));
        let read = kept.flat_map(|(_, node)| &node.operands).chain(outputs).copied().filter(is_fed);
        let edge = read.chain(self.graph.inputs().map(|(_, id)| id)).unique().collect_vec();
        let values: HashMap<_, _> = edge.iter().copied().zip(self.values(&edge)?).collect();
        rebuilt(&self.graph, outputs, |id| match values.get(&id) {
            Some(value) => Change::Feed(value.clone()),
            None => Change::Keep(self.graph[id].op.clone()),
        })
    }

    /// Each step of shrinking lowers this.
    fn size(&self) -> [usize; 4] {
        let nodes = self.graph.nodes();
        let in_files = nodes.iter().filter(|node| matches!(node.op, Op::Weight(_))).count();
        let elements = nodes.iter().map(|node| node.ty.elements()).sum();
        [self.ops(), nodes.len() + self.graph.outputs.len(), in_files, elements]
    }

    /// The valid examples that are one step smaller, the smallest first.
    fn smaller(&self) -> Vec<Self> {
        let (graph, all) = (&self.graph, (0..self.graph.nodes().len()).collect_vec());
        let values = (all.len() <= MOST_STEPPED_NODES).then(|| self.values(&all)).flatten();
        let Some(values) = values else { return Vec::new() };
        let keep = |id: NodeId| match &graph[id].op {
            Op::Input { .. } => Change::Feed(values[id].clone()),
            Op::Weight(_) if values[id].bytes().len() <= MAX_INLINE_BYTES => {
                Change::Keep(Op::Constant(values[id].clone()))
            }
            op => Change::Keep(op.clone()),
        };
        let outputs = self.outputs();
        let mut found = vec![rebuilt(graph, &outputs, keep)];
        for &id in &all {
            let feed =
                |other| if other == id { Change::Feed(values[id].clone()) } else { keep(other) };
            found.extend([rebuilt(graph, &[id], keep), rebuilt(graph, &outputs, feed)]);
            for &operand in &graph[id].operands {
                let bypass =
                    |other| if other == id { Change::Bypass(operand) } else { keep(other) };
                found.push(rebuilt(graph, &outputs, bypass));
            }
        }
        for extent in graph.nodes().iter().flat_map(|node| node.ty.shape.clone()).unique() {
            for less in [1, extent / 2, extent - 1].into_iter().filter(|&less| less > 0).unique() {
                let cut = |shape: &[usize]| {
                    shape.iter().map(|&own| if own == extent { less } else { own }).collect_vec()
                };
                found.push(rebuilt(graph, &outputs, |id| keep(id).narrowed(&values[id], cut)));
            }
        }
        let smaller = found.into_iter().flatten().filter(|other| other.size() < self.size());
        smaller.sorted_by_cached_key(Self::size).collect()
    }
}
