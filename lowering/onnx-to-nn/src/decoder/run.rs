//! One run of a decoder: gives each of its inputs a value, and finds its logits and its cache.

use super::encoder::Encoded;
use super::{Decoding, invalid};
use crate::builder::{Builder, Value};
use crate::convert::Ordered;
use crate::growing::Past;
use crate::inputs::open_type;
use crate::model::Model;
use crate::proto::ValueInfo;
use crate::scope::{Scope, Typed};
use crate::{Fallible, Options};
use ipu_nn::{DType, Error, Generation, Graph, NodeId, Op, Output, TensorType, port_of_state};
use ipu_ops::{Definitions, nn::Update};
use itertools::Itertools;
use std::collections::HashSet;

pub const TOKENS: [&str; 2] = [Generation::TOKENS, "decoder_input_ids"];
const MASKS: [&str; 2] = [Generation::MASK, "decoder_attention_mask"];
const POSITIONS: [&str; 2] = ["position_ids", "cache_position"];
/// In a merged decoder, whether there is a past.
pub const BRANCH: &str = "use_cache_branch";

pub struct Run<'r> {
    pub model: &'r Model,
    pub ordered: &'r Ordered<'r>,
    pub options: &'r Options,
    pub decoding: &'r Decoding,
    pub encoded: Option<&'r Encoded>,
}

/// An input's shape for a batch of 1, whose last axes are `last`.
fn fitted(declared: &[Option<usize>], last: &[usize]) -> Fallible<Vec<usize>> {
    let shape = [&vec![1; declared.len().saturating_sub(last.len())], last].concat();
    match shape.len() == declared.len()
        && declared.iter().zip(&shape).all(|(a, &b)| a.is_none_or(|a| a == b))
    {
        true => Ok(shape),
        false => Err(format!(
            "must be able to take the shape {shape:?}; export the model with open lengths"
        )),
    }
}

/// The shape of a tensor of the past with a batch of 1, and the axis that has `length`.
fn past_shape(declared: &[Option<usize>], length: usize) -> Fallible<(Vec<usize>, usize)> {
    let open = declared.iter().positions(Option::is_none).collect_vec();
    let axis = match open[..] {
        [axis] | [_, axis] if axis > 0 => axis,
        [] | [_] => return Err("is none of the inputs of a decoder: its tokens, their mask and positions, and a past of an open length".into()),
        _ => return Err("has more open dimensions than a batch and a length; bind the others with --dim".into()),
    };
    let mut shape = declared.iter().map(|extent| extent.unwrap_or(1)).collect_vec();
    shape[axis] = length;
    Ok((shape, axis))
}

fn constant(builder: &mut Builder, dtype: DType, value: i64, shape: &[usize]) -> Fallible<NodeId> {
    let value = builder.integer(dtype, value)?;
    builder.broadcast(value, shape)
}

/// The decoder's graph for a first token. What the encoder gives is an input.
pub fn without_cache(
    model: &Model,
    ordered: &Ordered,
    options: &Options,
    encoded: &Encoded,
) -> Result<Graph, Error> {
    let (builder, mut scope) =
        (&mut Builder::new(model, &options.importers), Scope::new(&model.graph));
    for input @ ValueInfo { name, .. } in &ordered.inputs {
        let value = builder.at(name, |builder| {
            let ((dtype, declared), own) = (open_type(input, &options.dims)?, &**name);
            let mut add =
                |ty| builder.op(Op::Input { name: name.clone(), ty }, &[]).map(Value::Node);
            match encoded.ty(name) {
                Some(ty) => add(ty.clone()),
                _ if TOKENS.contains(&own) => add(TensorType::new(dtype, fitted(&declared, &[1])?)),
                _ if dtype.is_float() && !MASKS.contains(&own) => {
                    let shape = declared
                        .iter()
                        .enumerate()
                        .map(|(axis, it)| it.unwrap_or(usize::from(axis == 0)));
                    Value::empty(TensorType::new(dtype, with_empty_axis(shape.collect())))
                }
                _ => {
                    constant(builder, dtype, MASKS.contains(&own).into(), &vec![1; declared.len()])
                        .map(Value::Node)
                }
            }
        })?;
        scope.bind(name, Typed::new(value, None));
    }
    scope.run(builder, &ordered.nodes)?;
    for ValueInfo { name, .. } in &model.graph.output {
        if let Value::Node(node) = scope.value(builder, name)?.value {
            builder.graph.outputs.push(Output { name: name.clone(), node });
        }
    }
    Ok(builder.graph.pruned())
}

/// A past whose length `--dim` has bound is empty all the same.
fn with_empty_axis(mut shape: Vec<usize>) -> Vec<usize> {
    if let (false, [.., length, _]) = (shape.contains(&0), &mut shape[..]) {
        *length = 0;
    }
    shape
}

impl Run<'_> {
    fn tokens(&self) -> Result<&ValueInfo, Error> {
        let found = self.ordered.inputs.iter().find(|it| TOKENS.contains(&&*it.name));
        found
            .copied()
            .ok_or_else(|| invalid(format!("this is no decoder: it has no input {:?}", TOKENS[0])))
    }

    /// Whether it takes any number of tokens.
    pub fn takes_chunks(&self) -> bool {
        let declared = self.tokens().ok().and_then(|it| open_type(it, &self.options.dims).ok());
        declared.is_some_and(|(_, shape)| shape.last() == Some(&None))
    }

    /// The graph for so many new tokens, whose outputs store the cache, and the last one's logits.
    pub fn with_cache(&self, count: usize) -> Result<(Graph, NodeId), Error> {
        let (graph, tokens) = (&self.model.graph, self.tokens()?);
        let (builder, mut scope) =
            (&mut Builder::new(self.model, &self.options.importers), Scope::new(graph));
        let ids = builder.at(&tokens.name, |builder| {
            let (dtype, declared) = open_type(tokens, &self.options.dims)?;
            let ty = TensorType::new(DType::I32, fitted(&declared, &[count])?);
            let ids = builder.op(Op::Input { name: Generation::TOKENS.into(), ty }, &[])?;
            builder.cast(ids, dtype)
        })?;
        let position = Op::Input { name: "position".into(), ty: TensorType::new(DType::I32, []) };
        let length = builder.at("position", |builder| builder.op(position, &[]))?;
        builder.past =
            Some(Past { length, most: self.decoding.context - count, caches: Default::default() });
        for input in &self.ordered.inputs {
            let value = match input.name == tokens.name {
                true => ids.into(),
                false => builder
                    .at(&input.name, |builder| self.input(builder, input, (length, count)))?,
            };
            scope.bind(&input.name, value);
        }
        let caches =
            builder.past.iter().flat_map(|it| it.caches.values().copied()).sorted().collect_vec();
        if caches.is_empty() {
            return Err(invalid(
                "this decoder has no cache; export it with its past, as Optimum's task text-generation-with-past does",
            ));
        }
        scope.run(builder, &self.ordered.nodes)?;

        let outputs: Vec<_> = graph
            .output
            .iter()
            .map(|it| Ok((&*it.name, scope.value(builder, &it.name)?)))
            .collect::<Result<_, Error>>()?;
        self.store(builder, &caches, &outputs)?;
        let is_logits = |it: &&(&str, Typed)| {
            let ty = it.1.value.ty(builder);
            !it.1.grows() && ty.dtype.is_float() && matches!(ty.shape[..], [1, _] | [1, _, _])
        };
        let logits = outputs.iter().filter(is_logits).min_by_key(|it| it.0 != "logits");
        let (name, logits) =
            logits.ok_or_else(|| invalid("this decoder has no output of logits"))?;
        let logits = builder.at(name, |builder| {
            let all = logits.value.node(name)?;
            let ty = builder.ty(all);
            let (vocabulary, end) = (ty.shape[ty.rank() - 1], ty.elements());
            let flat = builder.reshape(all, [end])?;
            builder.part(flat, 0, end - vocabulary..end)
        })?;
        Ok((std::mem::take(&mut builder.graph), logits))
    }

    fn input(
        &self,
        builder: &mut Builder,
        input: &ValueInfo,
        (position, count): (NodeId, usize),
    ) -> Fallible<Typed> {
        let ((dtype, declared), name) = (open_type(input, &self.options.dims)?, &*input.name);
        let (context, rank) = (self.decoding.context, declared.len());
        let mut load = |ty: &TensorType| {
            builder
                .op(Op::Input { name: port_of_state(name), ty: self.decoding.stored_type(ty) }, &[])
        };
        if let Some(ty) = self.encoded.and_then(|it| it.ty(name)) {
            let state = load(ty)?;
            builder.cast(state, dtype).map(Typed::from)
        } else if name == BRANCH {
            constant(builder, dtype, 1, &vec![1; rank]).map(Typed::from)
        } else if MASKS.contains(&name) {
            Ok(Typed::growing(
                constant(builder, dtype, 1, &fitted(&declared, &[1, context])?)?,
                rank,
                1,
            ))
        } else if POSITIONS.contains(&name) {
            let offsets =
                builder.counting(TensorType::new(DType::I32, fitted(&declared, &[count])?))?;
            let positions = builder.add(offsets, position)?;
            builder.cast(positions, dtype).map(Typed::from)
        } else {
            let (shape, axis) =
                past_shape(if dtype.is_float() { &declared } else { &[] }, context)?;
            let state = load(&TensorType::new(dtype, shape))?;
            let past = builder.part(state, axis, 0..context - count)?;
            let past = builder.cast(past, dtype)?;
            builder.past.iter_mut().for_each(|it| _ = it.caches.insert(past, state));
            Ok(Typed::growing(past, rank, axis))
        }
    }

    /// Stores in each cache the output that continues it.
    fn store(
        &self,
        builder: &mut Builder,
        caches: &[NodeId],
        outputs: &[(&str, Typed)],
    ) -> Result<(), Error> {
        let name_of = |id| builder.graph.state_loaded_by(id).unwrap_or_default().to_owned();
        let names = caches.iter().copied().map(name_of).collect_vec();
        let is_known = |input: &String| {
            names.contains(input) || self.encoded.is_some_and(|it| it.ty(input).is_some())
        };
        if let Some((input, _)) = self.decoding.caches.iter().find(|it| !is_known(&it.0)) {
            return Err(invalid(format!(
                "--cache {input}: the decoder has no such past; it has {}",
                names.join(", ")
            )));
        }
        let growing = outputs.iter().filter(|it| it.1.grows());
        let growing = growing.filter_map(|(name, it)| Some((*name, it.value.node(name).ok()?)));
        let growing = growing
            .map(|(name, node)| (name, node, copied_states(&builder.graph, node)))
            .collect_vec();
        for (&cache, name) in caches.iter().zip(&names) {
            let node = builder.at(name, |builder| {
                let (ty, paired) = (builder.ty(cache), self.decoding.caches.iter().find(|it| it.0 == *name));
                let continues = |(output, node, sources): &&(&str, NodeId, Vec<NodeId>)| {
                    builder.shape(*node) == ty.shape && paired.map_or(sources[..] == [cache], |it| it.1 == *output)
                };
                let found = growing.iter().filter(continues).unique_by(|it| it.1).exactly_one();
                let (_, present, _) = found.map_err(|_| match paired {
                    Some((_, output)) => format!("there is no output {output:?} that has this past and the new tokens"),
                    None => format!("cannot tell which output continues this past; say so with --cache {name}=OUTPUT"),
                })?;
                match &builder.graph[*present] {
                    widened if matches!(widened.op, Op::Cast(_)) && builder.ty(widened.operands[0]) == ty => Ok(widened.operands[0]),
                    _ => builder.cast(*present, ty.dtype),
                }
            })?;
            builder.graph.outputs.push(Output { name: port_of_state(name), node });
        }
        Ok(())
    }
}

/// The states whose elements a node keeps.
fn copied_states(graph: &Graph, node: NodeId) -> Vec<NodeId> {
    let (mut waiting, mut seen, mut states) = (vec![node], HashSet::new(), Vec::new());
    while let Some(id) = waiting.pop() {
        let op = &graph[id].op;
        if !seen.insert(id) {
            continue;
        } else if op.is_movement() {
            waiting.extend(&graph[id].operands);
        } else if op.is::<Update>() || matches!(op, Op::Cast(_)) {
            waiting.push(graph[id].operands[0]);
        }
        states.extend(graph.state_loaded_by(id).map(|_| id));
    }
    states
}
