//! Moves a layer norm's scale and bias into the weights of the products that read it, and the
//! products' own biases with them.
//!
//! A standardised row `s` of `d` elements with mean `c` always sums to `c·d`. So adding `t / (c·d)`
//! to every row of a weight adds `t` to the product, and no bias is left to add at run time.
//!
//! It is left out under f8, where it would double the loss of cosine; unless the largest scale is
//! between 1/64 and 64 and no bias is above 64, in all like layers; if anything else reads the
//! weight; and if the norm or the bias has a pin.

use super::{Projection, Survey};
use crate::Scope;
use crate::copier::Copier;
use crate::rules::{MILD, aligning};
use ipu_nn::Binary::{self, Add, Div, Mul, Sub};
use ipu_nn::{DType, Einsum, Error, Graph, NodeId, Op, Tensor, TensorType, WeightFiles};
use ipu_ops::nn::{LayerNorm, Standardise};
use ipu_ops::{Definitions, OpDefinition};
use itertools::Itertools;
use std::collections::BTreeMap;

/// The rows' mean. A larger one would cost their small elements digits, and a smaller one the weights.
const MEAN: f32 = 0.25;
/// Rounding errors in a row's sum reach the bias, and only a long row averages them out.
const SHORTEST_ROW: usize = 64;

/// What reads a layer norm's result.
#[derive(Clone, Copy)]
enum Reader<'a> {
    /// A product along the rows, and the sum that adds its bias.
    Product(Projection<'a>, Option<(NodeId, NodeId)>),
    /// A residual sum with a value that has a bias, which can take the norm's too.
    Residual { sum: NodeId, biased: NodeId, value: NodeId, bias: NodeId },
}

impl Reader<'_> {
    /// A product's weight and bias.
    fn product(&self) -> Option<(NodeId, Option<NodeId>)> {
        let Self::Product(it, bias) = self else { return None };
        Some((it.weight, bias.map(|(_, bias)| bias)))
    }
}

/// The new graph, and how many layer norms were folded.
pub fn fold_norms(graph: &Graph, scope: &Scope) -> Result<(Graph, usize), Error> {
    let (survey, mut copier) = (Survey::new(graph), Copier::new(graph));
    let mut norms = if scope.for_f8 { BTreeMap::new() } else { mild_norms(&survey, scope)? };
    let (folded, mut readers) = (norms.len(), BTreeMap::new());
    for (id, node) in graph.nodes().iter().enumerate() {
        if let Some((norm, reader)) = readers.remove(&id) {
            Writer { copier: &mut copier, norm }.replace(reader)?;
        } else if let Some((epsilon, found)) = norms.remove(&id) {
            let x = copier.copy(node.operands[0])?;
            let op = Standardise { mean: MEAN, epsilon, centred: false }.into_op();
            copier.copies[id] = Some(copier.push(op, &[x], id)?);
            readers.extend(survey.users[id].iter().zip(found).map(|(&user, it)| (user, (id, it))));
        } else {
            copier.copy(id)?;
        }
    }
    Ok((copier.finish()?, folded))
}

/// A layer norm's epsilon, and what each of its users is.
type Foldable<'a> = (f32, Vec<Reader<'a>>);

/// The foldable norms whose scales and biases keep the weights within f16's range. One that does
/// not holds back all that are read by weights of the same types, so that layers stay alike.
fn mild_norms<'a>(
    survey: &Survey<'a>,
    scope: &Scope,
) -> Result<BTreeMap<NodeId, Foldable<'a>>, Error> {
    let graph = survey.graph;
    let found = (0..survey.known.len()).filter_map(|id| Some((id, foldable(survey, scope, id)?)));
    let mut norms: BTreeMap<_, _> = found.collect();
    // The scale comes first.
    let rows = |id: NodeId| {
        let biases = norms[&id].1.iter().filter_map(|it| it.product()?.1);
        graph[id].operands[1..].iter().copied().chain(biases).collect_vec()
    };
    let (wanted, mut largest) =
        (norms.keys().flat_map(|&id| rows(id)).collect_vec(), BTreeMap::new());
    let values = ipu_reference::evaluate(graph, &wanted, &[], &WeightFiles::default())?;
    for (id, value) in wanted.into_iter().zip(values) {
        // A NaN sorts last.
        largest.insert(
            id,
            value.floats().iter().map(|it| it.abs()).max_by(f32::total_cmp).unwrap_or(0.0),
        );
    }
    let is_mild = |id: NodeId| {
        let rows = rows(id);
        MILD.contains(&largest[&rows[0]]) && rows.iter().all(|row| largest[row] <= *MILD.end())
    };
    let kind = |readers: &[Reader]| {
        readers.iter().filter_map(|it| Some(&graph[it.product()?.0].ty)).collect_vec()
    };
    let wild =
        norms.iter().filter(|(id, _)| !is_mild(**id)).map(|(_, it)| kind(&it.1)).collect_vec();
    norms.retain(|_, it| !wild.contains(&kind(&it.1)));
    Ok(norms)
}

fn foldable<'a>(survey: &Survey<'a>, scope: &Scope, id: NodeId) -> Option<Foldable<'a>> {
    let node = &survey.graph[id];
    let &LayerNorm { epsilon } = node.op.get()?;
    // An f16 model would round its weights at every step of the fold.
    let is_safe = node.ty.dtype == DType::F32 && *node.ty.shape.last()? >= SHORTEST_ROW;
    if !is_safe
        || survey.known[id]
        || survey.decisive[id]
        || !node.operands[1..].iter().all(|&row| survey.known[row])
    {
        return None;
    }
    let reader = |&user: &NodeId| product(survey, id, user).or_else(|| residual(survey, id, user));
    let readers: Vec<_> = survey.users[id].iter().map(reader).collect::<Option<_>>()?;
    let changed = |reader: &Reader| match *reader {
        Reader::Product(_, bias) => bias.map(|(sum, _)| sum),
        Reader::Residual { sum, .. } => Some(sum),
    };
    let mut changed = readers.iter().filter_map(changed).chain([id]);
    let pays = readers.iter().any(|reader| reader.product().is_some());
    (pays && !changed.any(|it| scope.is_pinned(&survey.graph[it]))).then_some((epsilon, readers))
}

fn product<'a>(survey: &Survey<'a>, norm: NodeId, user: NodeId) -> Option<Reader<'a>> {
    let (graph, it) = (survey.graph, survey.projection(user)?);
    let own = it.labels(1 - it.side);
    let shared =
        own.iter().filter(|label| it.labels(it.side).contains(label)).exactly_one().ok()?;
    // A weight that something else reads would be stored twice.
    if it.x != norm
        || Some(shared) != own.last()
        || it.axes.result().contains(shared)
        || survey.users[it.weight].len() > 1
    {
        return None;
    }
    let bias = survey.users[user].iter().exactly_one().ok().and_then(|&sum| {
        let (_, bias) = survey.biased(sum)?;
        aligning(&graph[bias].ty.shape, it.axes.result(), it.labels(it.side))?;
        Some((sum, bias))
    });
    Some(Reader::Product(it, bias))
}

fn residual<'a>(survey: &Survey, norm: NodeId, sum: NodeId) -> Option<Reader<'a>> {
    let graph = survey.graph;
    let others = graph[sum].operands.iter().filter(|&&operand| operand != norm);
    let &biased = others.exactly_one().ok().filter(|_| graph[sum].op == Op::Binary(Add))?;
    let (value, bias) = survey.biased(biased)?;
    // If that value were itself a norm's product, its bias would be folded away.
    let is_free = survey.users[biased].len() == 1
        && graph[value].operands.iter().all(|&it| !graph[it].op.is::<LayerNorm>());
    (is_free && graph[bias].ty == graph[graph[norm].operands[2]].ty).then_some(Reader::Residual {
        sum,
        biased,
        value,
        bias,
    })
}

struct Writer<'c, 'g> {
    copier: &'c mut Copier<'g>,
    norm: NodeId,
}

impl Writer<'_, '_> {
    fn replace(&mut self, reader: Reader) -> Result<(), Error> {
        let operands = &self.copier.old[self.norm].operands;
        let (rows, scale) = (self.copier.copy(self.norm)?, self.copier.copy(operands[1])?);
        // The layer norm is `rows · scale + shift`.
        let excess = self.with_scalar(Mul, scale, MEAN)?;
        let bias = self.copier.copy(operands[2])?;
        let shift = self.derive(Sub, bias, excess)?;
        match reader {
            Reader::Product(it, bias) => {
                let weight = self.weight(it, scale, shift, bias.map(|(_, bias)| bias))?;
                let op = self.copier.old[it.node].op.clone();
                let product = Some(self.copier.push(op, &it.operands(rows, weight), it.node)?);
                self.copier.copies[it.node] = product;
                bias.into_iter().for_each(|(sum, _)| self.copier.copies[sum] = product);
            }
            Reader::Residual { sum, biased, value, bias } => {
                let (value, bias) = (self.copier.copy(value)?, self.copier.copy(bias)?);
                let bias = self.derive(Add, bias, shift)?;
                // As one chain, which the next norm's vertex can take whole.
                let scaled = self.copier.push(Op::Binary(Mul), &[rows, scale], sum)?;
                let shifted = self.copier.push(Op::Binary(Add), &[scaled, bias], biased)?;
                let total = self.copier.push(Op::Binary(Add), &[shifted, value], sum)?;
                self.copier.copies[sum] = Some(total);
            }
        }
        Ok(())
    }

    /// `scale · W + (shift · W + bias) / (c·d)`.
    fn weight(
        &mut self,
        it: Projection,
        scale: NodeId,
        shift: NodeId,
        bias: Option<NodeId>,
    ) -> Result<NodeId, Error> {
        let (labels, weight) = (it.labels(it.side), self.copier.copy(it.weight)?);
        let own = it.labels(1 - it.side);
        let (row, summed) = (own[0], &own[own.len() - 1..]);
        let columns = labels.iter().copied().filter(|label| *label != summed[0]);
        let result = [row].into_iter().chain(columns).collect_vec();
        let axes = Einsum::new(&[row, summed[0]], labels, &result).expect("it is a product's row");
        let width = self.copier.new[scale].ty.elements();
        let shift = self.copier.push(Op::Reshape { shape: vec![1, width] }, &[shift], self.norm)?;
        let total = self.copier.push(Op::contract(axes), &[shift, weight], it.weight)?;
        let mut total = self.aligned(total, &result, labels)?;
        if let Some(bias) = bias {
            let bias = self.copier.copy(bias)?;
            let bias = self.aligned(bias, it.axes.result(), labels)?;
            total = self.derive(Add, total, bias)?;
        }
        let share = self.with_scalar(Div, total, MEAN * width as f32)?;
        let scale = self.aligned(scale, summed, labels)?;
        let scaled = self.copier.push(Op::Binary(Mul), &[weight, scale], it.weight)?;
        self.copier.push(Op::Binary(Add), &[scaled, share], it.weight)
    }

    fn aligned(&mut self, value: NodeId, from: &[u8], to: &[u8]) -> Result<NodeId, Error> {
        let ops = aligning(&self.copier.new[value].ty.shape, from, to);
        let mut ops = ops.expect("it varies only along the weight's axes").into_iter();
        ops.try_fold(value, |value, op| self.copier.push(op, &[value], self.norm))
    }

    /// A step on weights alone.
    fn derive(&mut self, function: Binary, a: NodeId, b: NodeId) -> Result<NodeId, Error> {
        let location = self.copier.new[a].location.clone();
        self.copier.new.push(Op::Binary(function), &[a, b], &location)
    }

    fn with_scalar(&mut self, function: Binary, a: NodeId, scalar: f32) -> Result<NodeId, Error> {
        let value = Tensor::from_f32(TensorType::new(DType::F32, []), &[scalar]);
        let scalar = self.copier.push(Op::Constant(value), &[], self.norm)?;
        self.derive(function, a, scalar)
    }
}
