//! Decides which ops of an f16 program must stay in f32.

use crate::magnitude::{Magnitude, copied_operands};
use ipu_nn::{Binary, DType, Graph, Node, NodeId, Op, Unary};
use ipu_ops::nn::{LayerNorm, Softmax, Update};
use ipu_ops::{Definitions, Range};

pub const F16_LARGEST: f32 = 65504.0;
const F16_SMALLEST_NORMAL: f32 = 1.0 / 16384.0;
/// A larger addend would round away too much of a score, in a row that is wholly masked.
const LARGEST_MILD_MASK: f32 = 16.0;

/// Why a value should not be rounded to f16. Later reasons reach further.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Risk {
    None,
    /// Follows from a sum or a power. A contraction, layer norm or gather may round it.
    Statistic,
    /// Follows from an integer, with no contraction in between.
    Integer,
    /// Follows from a constant that f16 cannot hold.
    OutOfRange,
}

/// The float type that each node takes its operands as. Unless it `narrows`, only the model's own f16 is.
pub fn choose_types(
    graph: &Graph,
    (magnitudes, stand_ins): (&[Option<Magnitude>], &[bool]),
    narrows: bool,
) -> Vec<DType> {
    let known = graph.known_ahead();
    let at_risk = at_risk(graph, &known, magnitudes, stand_ins);
    let feeds_softmax = feeds_softmax(graph, &known, magnitudes);
    let (feeds_decision, is_logged) = (graph.feeds_decision(), logged_shares(graph));
    let (only_carries, is_state) = (only_carries(graph, &known), updated_states(graph));
    let is_widened = widened_by_model(graph, &known, &is_state);
    let choose = |(id, node): (NodeId, &Node)| {
        let makes_integers = matches!(node.op, Op::Defined(_)) && !node.ty.dtype.is_float();
        let decides = feeds_decision[id] || makes_integers || node.op == Op::Unary(Unary::Floor);
        if matches!(node.op, Op::Binary(function) if function.is_comparison()) {
            // Widening is exact, and narrowing could change the answer.
            DType::F32
        } else if known[id] {
            // Packaging computes it as the model says, and rounds once at the end.
            node.ty.dtype
        } else if is_state[id] {
            // So it stays in place, and what it held is not rounded again.
            node.ty.dtype
        } else if at_risk[id] || feeds_softmax[id] || is_logged[id] || narrows && decides {
            DType::F32
        } else if only_carries[id] || is_widened[id] || !narrows && node.ty.dtype == DType::F32 {
            node.ty.dtype
        } else {
            DType::F16
        }
    };
    graph.nodes().iter().enumerate().map(choose).collect()
}

/// Each state, what updates of its slices make of it, and the elementwise ops from its old value to
/// its new one: a sum that is rounded in every run stops growing.
fn updated_states(graph: &Graph) -> Vec<bool> {
    let (mut is_state, mut follows) = (Vec::new(), Vec::new());
    for (id, node) in graph.nodes().iter().enumerate() {
        is_state.push(
            graph.state_loaded_by(id).is_some()
                || node.op.is::<Update>() && is_state[node.operands[0]],
        );
        let passes_on = node.op.is_elementwise() || copied_operands(node).is_some();
        follows.push(is_state[id] || passes_on && node.operands.iter().any(|&it| follows[it]));
    }
    let mut returns = vec![false; follows.len()];
    graph
        .outputs
        .iter()
        .for_each(|it| returns[it.node] |= it.state().is_some() && follows[it.node]);
    for (id, node) in graph.nodes().iter().enumerate().rev() {
        if returns[id] {
            is_state[id] |= node.ty.dtype.is_float();
            node.operands.iter().for_each(|&operand| returns[operand] |= follows[operand]);
        }
    }
    is_state
}

/// What follows the model's own cast from f16 to f32, until it casts back. A state of f16 is
/// only how values are kept.
fn widened_by_model(graph: &Graph, known: &[bool], is_state: &[bool]) -> Vec<bool> {
    let mut is_widened: Vec<bool> = Vec::with_capacity(known.len());
    for (id, node) in graph.nodes().iter().enumerate() {
        let is_cast = matches!(node.op, Op::Cast(_));
        let widens = |&from: &NodeId| {
            is_widened[from] || is_cast && graph[from].ty.dtype == DType::F16 && !is_state[from]
        };
        is_widened
            .push(!known[id] && node.ty.dtype == DType::F32 && node.operands.iter().any(widens));
    }
    is_widened
}

/// The ops that read or make a value that f16 may not hold.
fn at_risk(
    graph: &Graph,
    known: &[bool],
    magnitudes: &[Option<Magnitude>],
    stand_ins: &[bool],
) -> Vec<bool> {
    let mut risks = vec![Risk::None; known.len()];
    let mut at_risk = vec![false; known.len()];
    for (id, node) in graph.nodes().iter().enumerate() {
        if known[id] || !node.ty.dtype.is_float() {
            continue;
        }
        let follows_statistic = node.operands.iter().any(|&id| risks[id] >= Risk::Statistic);
        let operand_risk = |(position, &operand): (usize, &NodeId)| match magnitudes[operand] {
            Some(it) if it.largest > F16_LARGEST => Risk::OutOfRange,
            Some(it) if it.has_minus_infinity && !stand_ins[id] => Risk::OutOfRange,
            Some(_) if graph[operand].ty.dtype == DType::F16 => Risk::None,
            Some(it) if it.largest > 0.0 && it.largest < F16_SMALLEST_NORMAL => {
                let is_scalar = graph[operand].ty.elements() == 1;
                // An epsilon lives as long as its statistic does, and a faint bias is just noise.
                let is_harmless = is_addend(node, position) && (follows_statistic || !is_scalar);
                if is_harmless { Risk::None } else { Risk::OutOfRange }
            }
            _ => risks[operand],
        };
        let operands: Vec<_> = node.operands.iter().enumerate().map(operand_risk).collect();
        (at_risk[id], risks[id]) = transfer(graph, node, &operands);
    }
    at_risk
}

fn is_addend(node: &Node, position: usize) -> bool {
    matches!(node.op, Op::Binary(Binary::Add | Binary::Sub))
        || node.op.is::<LayerNorm>() && position == 2
}

fn range(op: &Op) -> Range {
    match op {
        Op::Binary(Binary::Pow) | Op::Unary(Unary::Exp) => Range::Statistic,
        Op::Unary(Unary::Tanh | Unary::Erf | Unary::Sigmoid) => Range::Bounded,
        Op::Unary(Unary::Sin | Unary::Cos | Unary::Atan) => Range::Bounded,
        _ => op.definition().map_or(Range::OfOperands, |definition| definition.range()),
    }
}

/// Whether `node` must run in f32, and the risk of its result.
fn transfer(graph: &Graph, node: &Node, operands: &[Risk]) -> (bool, Risk) {
    let worst_of = |risks: &[Risk]| risks.iter().copied().max().unwrap_or(Risk::None);
    let worst = worst_of(operands);
    let is_square = node.op == Op::Binary(Binary::Mul) && node.operands[0] == node.operands[1];
    let range = range(&node.op);
    let rounds_statistics =
        matches!(node.op, Op::Contract { .. } | Op::Gather { .. }) || range == Range::Normalised;
    match node.op {
        // The model itself rounds here.
        Op::Cast(DType::F16) => (false, Risk::None),
        Op::Cast(_) if !graph[node.operands[0]].ty.dtype.is_float() => (true, Risk::Integer),
        _ if is_square || range == Range::Statistic => (true, worst.max(Risk::Statistic)),
        _ if range == Range::Bounded => (worst > Risk::None, Risk::None),
        _ if rounds_statistics && worst <= Risk::Statistic => (false, Risk::None),
        Op::Contract { .. } if worst == Risk::Integer => (true, Risk::Statistic),
        _ if range == Range::Normalised => (true, worst_of(&operands[1..])),
        _ => (worst > Risk::None, worst),
    }
}

/// Each softmax whose scores may have a large, finite mask added to them, and the chain before it.
fn feeds_softmax(graph: &Graph, known: &[bool], magnitudes: &[Option<Magnitude>]) -> Vec<bool> {
    let ends_chain = |node: &Node| {
        matches!(node.op, Op::Contract { .. }) || range(&node.op) == Range::Normalised
    };
    let mut may_mask: Vec<bool> = Vec::with_capacity(known.len());
    for (id, node) in graph.nodes().iter().enumerate() {
        may_mask.push(match node.op {
            _ if node.ty.dtype == DType::Bool => false,
            _ if known[id] => magnitudes[id].is_none_or(|it| it.largest > LARGEST_MILD_MASK),
            Op::Input { .. } => true,
            _ => !ends_chain(node) && node.operands.iter().any(|&operand| may_mask[operand]),
        });
    }
    let joins_chain = |node: &Node| match node.op {
        Op::Gather { .. } => !known[node.operands[0]],
        _ => !ends_chain(node) && node.ty.dtype.is_float(),
    };
    let mut feeds = vec![false; known.len()];
    for (id, node) in graph.nodes().iter().enumerate().rev() {
        feeds[id] |= node.op.is::<Softmax>() && may_mask[id];
        if feeds[id] {
            node.operands.iter().for_each(|&id| feeds[id] = joins_chain(&graph[id]));
        }
    }
    feeds
}

/// Each logarithm of a softmax or a sigmoid, and the way between: f16 would flush small shares to 0.
fn logged_shares(graph: &Graph) -> Vec<bool> {
    let is_share =
        |id: NodeId| graph[id].op.is::<Softmax>() || graph[id].op == Op::Unary(Unary::Sigmoid);
    let mut from_share = Vec::with_capacity(graph.nodes().len());
    for (id, node) in graph.nodes().iter().enumerate() {
        let passes_on = node.op.is_elementwise() || copied_operands(node).is_some();
        from_share
            .push(is_share(id) || passes_on && node.operands.iter().any(|&it| from_share[it]));
    }
    let mut is_logged = vec![false; from_share.len()];
    for (id, node) in graph.nodes().iter().enumerate().rev() {
        is_logged[id] |= node.op == Op::Unary(Unary::Log) && from_share[id];
        if is_logged[id] && !is_share(id) {
            node.operands.iter().for_each(|&operand| is_logged[operand] |= from_share[operand]);
        }
    }
    is_logged
}

/// The ops that copy elements of an input or a one-hot to an output, with no arithmetic on the way.
fn only_carries(graph: &Graph, known: &[bool]) -> Vec<bool> {
    let mut from_input = vec![false; known.len()];
    for (id, node) in graph.nodes().iter().enumerate() {
        from_input[id] = match copied_operands(node) {
            Some(from) => {
                from.iter().any(|&id| from_input[id])
                    && from.iter().all(|&id| from_input[id] || known[id])
            }
            None => matches!(node.op, Op::Input { .. }) || range(&node.op) == Range::Copied,
        };
    }
    let mut carries = vec![false; known.len()];
    graph.outputs.iter().for_each(|output| carries[output.node] = from_input[output.node]);
    for (id, node) in graph.nodes().iter().enumerate().rev() {
        if carries[id] {
            copied_operands(node).into_iter().flatten().for_each(|&id| carries[id] = true);
        }
    }
    carries
}
