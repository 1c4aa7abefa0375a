//! Keeps a residual stream at mean zero, so that its norms need not find the mean.
//!
//! Only norms read such a stream, and they ignore what is added to a whole row. So every weight and
//! bias that writes to it can have its mean taken out ahead. This is the equivalence of Jiang et
//! al., "Pre-RMSNorm and Pre-CRMSNorm Transformers" (2023).

use super::Survey;
use crate::Scope;
use crate::copier::Copier;
use ipu_nn::{Binary, DType, Error, Graph, NodeId, Op};
use ipu_ops::nn::{LayerNorm, Reduce, Reduction, Standardise};
use ipu_ops::{Definitions, OpDefinition};
use itertools::Itertools;

/// The new graph, and how many norms now skip their mean.
pub fn centre(graph: &Graph, _: &Scope) -> Result<(Graph, usize), Error> {
    let survey = Survey::new(graph);
    let axes = centred_axes(&survey);
    let (mut copier, mut count) = (Copier::new(graph), 0);
    for (id, node) in graph.nodes().iter().enumerate() {
        let weights = axes[id].and_then(|axis| terms(&survey, id, axis)).unwrap_or_default();
        let operand = |&old: &NodeId| {
            let whole = copier.copy(old)?;
            match weights.iter().find(|(term, _)| *term == old && survey.known[old]) {
                Some(&(_, axis)) => {
                    let mean = Reduce { kind: Reduction::Mean, axis }.into_op();
                    let mean = copier.push(mean, &[whole], old)?;
                    copier.push(Op::Binary(Binary::Sub), &[whole, mean], old)
                }
                None => Ok(whole),
            }
        };
        let operands: Vec<_> = node.operands.iter().map(operand).try_collect()?;
        let op = match gains(graph, id).filter(|_| axes[node.operands[0]].is_some()) {
            Some(norm) => {
                count += 1;
                Standardise { centred: true, ..norm }.into_op()
            }
            None => node.op.clone(),
        };
        copier.copies[id] = Some(copier.push(op, &operands, id)?);
    }
    Ok((copier.finish()?, count))
}

/// The norm, if it is one that would be faster for a centred operand.
fn gains(graph: &Graph, id: NodeId) -> Option<Standardise> {
    graph[id].op.get::<Standardise>().filter(|norm| !norm.centred).copied()
}

/// For each node that is to be centred, along which axis.
fn centred_axes(survey: &Survey) -> Vec<Option<usize>> {
    let (graph, mut axes) = (survey.graph, axes_of_ignored_means(survey));
    let run_time_terms = |id: NodeId, axis: usize| {
        let terms = terms(survey, id, axis)?.into_iter().map(|(term, _)| term);
        Some(terms.filter(|&term| !survey.known[term]).collect_vec())
    };
    for id in 0..axes.len() {
        let terms = axes[id].and_then(|axis| run_time_terms(id, axis));
        let is_possible = terms.is_some_and(|terms| terms.iter().all(|&it| axes[it].is_some()));
        axes[id] = axes[id].filter(|_| is_possible);
    }
    for id in (0..axes.len()).rev() {
        let wants = |&user: &NodeId| gains(graph, user).is_some() || axes[user].is_some();
        axes[id] = axes[id].filter(|_| survey.users[id].iter().any(wants));
    }
    axes
}

/// For each run-time value, the axis along which its mean makes no difference to any output.
fn axes_of_ignored_means(survey: &Survey) -> Vec<Option<usize>> {
    let (graph, mut axes) = (survey.graph, vec![None; survey.known.len()]);
    for id in (0..axes.len()).rev() {
        let ignored_by = |&user: &NodeId| {
            let node = &graph[user];
            if node.op.is::<LayerNorm>() || gains(graph, user).is_some() {
                let is_input = node.operands.iter().positions(|&it| it == id).eq([0]);
                return is_input.then(|| node.ty.rank() - 1);
            }
            let terms = terms(survey, user, axes[user]?)?;
            terms.into_iter().find(|&(term, _)| term == id).map(|(_, axis)| axis)
        };
        // An f16 model would round its weights a second time.
        if !survey.known[id] && !survey.decisive[id] && graph[id].ty.dtype == DType::F32 {
            axes[id] = survey.users[id].iter().map(ignored_by).all_equal_value().ok().flatten();
        }
    }
    axes
}

/// The operands, each with an axis, whose centring centres `id` along `axis`.
fn terms(survey: &Survey, id: NodeId, axis: usize) -> Option<Vec<(NodeId, usize)>> {
    let (graph, node) = (survey.graph, &survey.graph[id]);
    // A weight that something else reads would be stored twice. For a row, that is little.
    let is_private = |id: NodeId| {
        !survey.known[id]
            || survey.users[id].len() == 1
            || graph[id].ty.elements() == node.ty.shape[axis]
    };
    if let Some(product) = survey.projection(id) {
        let own = product.axis_of_weight(axis).filter(|_| is_private(product.weight))?;
        return Some(vec![(product.weight, own)]);
    }
    let term = |&operand: &NodeId| {
        let own = match node.op {
            Op::Binary(Binary::Add) => survey.axis_of_bias(operand, id, axis)?,
            Op::Concat { axis: joined } if joined != axis => axis,
            Op::Slice { ref steps, .. } if steps[axis] == 1 => axis,
            _ => survey.axis_before_move(id, axis)?,
        };
        (graph[operand].ty.shape[own] == node.ty.shape[axis] && is_private(operand))
            .then_some((operand, own))
    };
    node.operands.iter().map(term).collect::<Option<Vec<_>>>().filter(|terms| !terms.is_empty())
}
