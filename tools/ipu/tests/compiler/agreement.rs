//! Whether outputs are those of the reference interpreter.
//!
//! An error in the last bit of an f16 can tip a cast to f8 the other way, which is a step of up to
//! a quarter of the value. No tolerance is widened for that. Outputs pass only if the interpreter
//! gives them too, once some values that lie next to a tie are rounded the other way.

use crate::generator::Generator;
use ipu_nn::{DType, Graph, NodeId, Op, Tensor, TensorType, Unary, WeightFiles};
use itertools::Itertools;
use std::collections::BTreeMap;

/// How far from a tie a value may lie and yet round either way, as a part of the tolerance.
const TIE_WIDTH: f32 = 0.1;
/// Bounds the search, in runs of the interpreter.
const MOST_TRIALS: usize = 4000;

/// For elements of casts to f8, the way in which each is nudged before it is rounded.
type Nudges = BTreeMap<(NodeId, usize), f32>;

struct Judge<'a> {
    graph: &'a Graph,
    found: &'a [Tensor],
    /// A part of each tensor's largest value.
    tolerance: f32,
}

/// Gives how many roundings had to go the other way.
pub fn compare(
    found: &[Tensor],
    graph: &Graph,
    inputs: &[Tensor],
    tolerance: f32,
) -> Result<usize, String> {
    let (judge, mut nudges) = (Judge { graph, found, tolerance }, Nudges::new());
    let all = (0..graph.nodes().len()).collect_vec();
    let mut values = ipu_reference::evaluate(graph, &all, inputs, &WeightFiles::default())
        .map_err(|error| error.to_string())?;
    let Some(complaint) = judge.complaint(&values) else { return Ok(0) };
    let known = graph.known_ahead();
    // An input is the same on both sides, so its cast rounds one way.
    let is_computed = |id: NodeId| !known[id] && !matches!(graph[id].op, Op::Input { .. });
    let casts = all.into_iter().filter(|&id| {
        matches!(graph[id].op, Op::Cast(DType::F8 { .. })) && is_computed(graph[id].operands[0])
    });
    let (casts, mut trials) = (casts.collect_vec(), 0);
    // Each round takes, cast by cast, the one change that helps most, and then any others that still help.
    loop {
        let before = nudges.len();
        for &cast in &casts {
            let mut attempt = |values: &[Tensor], nudges: &Nudges, (element, way)| {
                trials += 1;
                let mut nudges = nudges.clone();
                nudges.insert((cast, element), way);
                let values = judge.rerun(values, cast, &nudges);
                (judge.distance(&values), values, nudges)
            };
            let ties = judge
                .ties(&values, cast)
                .filter(|(element, _)| !nudges.contains_key(&(cast, *element)));
            let ties = ties
                .take(MOST_TRIALS / casts.len())
                .map(|tie| (attempt(&values, &nudges, tie).0, tie));
            let mut distance = judge.distance(&values);
            let helpful = ties
                .filter(|(own, _)| *own < 0.99 * distance)
                .sorted_by(|a, b| a.0.total_cmp(&b.0));
            for (_, tie) in helpful {
                let trial = attempt(&values, &nudges, tie);
                if trial.0 < 0.99 * distance {
                    (distance, values, nudges) = trial;
                    if judge.complaint(&values).is_none() {
                        return Ok(nudges.len());
                    }
                }
            }
        }
        if nudges.len() == before || trials > MOST_TRIALS {
            return Err(complaint);
        }
    }
}

fn largest(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |largest, value| value.abs().max(largest))
}

impl Judge<'_> {
    fn pairs<'v>(&'v self, values: &'v [Tensor]) -> impl Iterator<Item = (&'v Tensor, &'v Tensor)> {
        self.found.iter().zip_eq(self.graph.outputs.iter().map(|output| &values[output.node]))
    }

    fn complaint(&self, values: &[Tensor]) -> Option<String> {
        self.pairs(values).enumerate().find_map(|(output, (found, expected))| {
            let dtype = expected.ty().dtype;
            if found.ty() != expected.ty() || !dtype.is_float() {
                return (found != expected)
                    .then(|| format!("output {output} is not the {} expected", expected.ty()));
            }
            let own_step = if dtype == DType::F16 { 1e-3 } else { 0.0 };
            let bound = self.tolerance.max(own_step) * largest(&expected.to_f32()).max(1.0);
            let is_close = |(a, b): &(f32, f32)| (a - b).abs() <= bound;
            let (a, b) =
                found.to_f32().into_iter().zip(expected.to_f32()).find(|pair| !is_close(pair))?;
            Some(format!("output {output} has {a}, not {b}"))
        })
    }

    fn distance(&self, values: &[Tensor]) -> f32 {
        let pairs = self.pairs(values).flat_map(|(a, b)| a.to_f32().into_iter().zip(b.to_f32()));
        pairs.map(|(a, b)| (a - b).powi(2)).sum()
    }

    /// The cast's result when each element is moved by its share of the width of a tie.
    fn rounded(&self, values: &[Tensor], cast: NodeId, way: impl Fn(usize) -> f32) -> Tensor {
        let exact = values[self.graph[cast].operands[0]].to_f32();
        let width = TIE_WIDTH * self.tolerance * largest(&exact);
        let moved = exact.iter().enumerate().map(|(at, value)| value + way(at) * width);
        Tensor::from_f32(self.graph[cast].ty.clone(), &moved.collect_vec())
    }

    /// The elements that a nudge would change, those that would change most first.
    fn ties(&self, values: &[Tensor], cast: NodeId) -> impl Iterator<Item = (usize, f32)> + use<> {
        let now = values[cast].to_f32();
        let steps = [-1.0, 1.0].into_iter().flat_map(|way| {
            let nudged = self.rounded(values, cast, |_| way).to_f32().into_iter().zip(&now);
            nudged.enumerate().map(move |(at, (a, b))| ((a - b).abs(), (at, way)))
        });
        steps.filter(|(step, _)| *step > 0.0).sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|it| it.1)
    }

    /// All values, after a change at `first`.
    fn rerun(&self, values: &[Tensor], first: NodeId, nudges: &Nudges) -> Vec<Tensor> {
        let (mut values, mut is_new) = (values.to_vec(), vec![false; values.len()]);
        for (id, node) in self.graph.nodes().iter().enumerate().skip(first) {
            is_new[id] = id == first || node.operands.iter().any(|&operand| is_new[operand]);
            if is_new[id] && matches!(node.op, Op::Cast(DType::F8 { .. })) {
                values[id] =
                    self.rounded(&values, id, |at| nudges.get(&(id, at)).copied().unwrap_or(0.0));
            } else if is_new[id] {
                let operands = node.operands.iter().map(|&operand| &values[operand]).collect_vec();
                values[id] = ipu_reference::apply(&node.op, &operands).unwrap();
            }
        }
        values
    }
}

#[test]
fn only_a_computed_value_next_to_a_tie_may_round_the_other_way() {
    let row = |values: [f32; 2]| Tensor::from_f32(TensorType::new(DType::F32, [2]), &values);
    let judged = |is_computed: bool, found| {
        let mut case = Generator::new(0);
        let x = case.input(&[2]);
        let x = if is_computed { case.push(Op::Unary(Unary::Relu), &[x]) } else { x };
        let narrow = case.push(Op::Cast("f8E4M3FNUZ".parse().unwrap()), &[x]);
        let wide = case.push(Op::Cast(DType::F32), &[narrow]);
        case.output(wide);
        compare(&[row(found)], &case.graph, &[row([1.062, 1.05])], 2e-2).ok()
    };
    // The neighbours are 1 and 1.125, so the tie is at 1.0625.
    let judge = |found| judged(true, found);
    assert_eq!(judged(false, [1.125, 1.0]), None);
    assert_eq!(judge([1.0, 1.0]), Some(0));
    assert_eq!(judge([1.125, 1.0]), Some(1));
    assert_eq!(judge([1.0, 1.125]), None);
    assert_eq!(judge([1.0625, 1.0]), None);
}
