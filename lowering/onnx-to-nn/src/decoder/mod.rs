//! Makes the functions of a text generator from a decoder as torch and Optimum export it.
//!
//! Its cache becomes state of a fixed size, and the host sends only tokens and their position.

mod encoder;
mod files;
mod run;

use crate::convert::Ordered;
use crate::model::Model;
use crate::{Options, inputs};
use files::Files;
use ipu_nn::{
    DType, Error, Generation, Graph, Location, NodeId, Op, Output, TensorType, port_of_state,
};
use ipu_ops::{OpDefinition, nn::TopK};
use itertools::Itertools;
use run::Run;
use std::path::{Path, PathBuf};

const CONTEXTS: std::ops::RangeInclusive<usize> = 4..=1 << 17;
const DEFAULT_CHUNK: usize = 64;

/// How a decoder is to generate.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decoding {
    /// How many tokens the cache holds.
    pub context: usize,
    /// How many tokens `prefill` takes at once: by default 64, and at most half of the context.
    /// With 1 there is no such function, which is the default if the model has a decoder for its first run.
    pub chunk: Option<usize>,
    /// How many tokens `candidates` gives. With none there is no such function.
    pub candidates: Option<usize>,
    /// Whether a cache of f32 is kept in f16.
    pub has_narrow_cache: bool,
    /// Inputs of the past, each with the output that continues it. The others are found from the graph.
    pub caches: Vec<(String, String)>,
    /// The encoder, unless it is the `encoder_model.onnx` beside the decoder.
    pub encoder: Option<PathBuf>,
    /// The tokens of the only prompt, if that is known. An encoder of text is compiled for so many,
    /// or else for the context, unless a dimension says.
    pub prompt_length: Option<usize>,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::invalid(&Location::Unknown, message)
}

/// Reads a decoder, or a folder that Optimum has exported. Gives the functions that [`Generation`]
/// names, of which the first is the step.
pub fn import_decoder(
    path: &Path,
    options: &Options,
    decoding: &Decoding,
) -> Result<Vec<(&'static str, Graph)>, Error> {
    if !CONTEXTS.contains(&decoding.context) {
        let (least, most) = CONTEXTS.into_inner();
        return Err(invalid(format!(
            "the context must be from {least} to {most} tokens, not {}",
            decoding.context
        )));
    }
    let files = Files::find(path, decoding.encoder.as_deref())?;
    let model = Model::read(&files.decoder, &options.importers)?;
    let ordered = Ordered::of(&model, options)?;
    let needs_encoder =
        decoding.encoder.is_some() || ordered.inputs.iter().any(|it| encoder::supplies(&it.name));
    let encoded =
        needs_encoder.then(|| encoder::encoded(&files, &model, options, decoding)).transpose()?;
    let symbols = ordered.inputs.iter().flat_map(|it| inputs::symbols(it));
    let symbols = symbols
        .chain(encoded.iter().flat_map(|it| &it.symbols).map(String::as_str))
        .unique()
        .collect_vec();
    inputs::check_names("--dim", "symbolic dimension", options.dims.keys(), &symbols)
        .map_err(invalid)?;

    if let Some(tokens) =
        decoding.prompt_length.filter(|&it| it > decoding.context && encoded.is_none())
    {
        let context = decoding.context;
        return Err(invalid(format!(
            "the prompt has {tokens} tokens, but the context holds {context}; shorten it, or give a larger --context"
        )));
    }

    let run =
        Run { model: &model, ordered: &ordered, options, decoding, encoded: encoded.as_ref() };
    let (step, logits) = run.with_cache(1)?;
    let (vocabulary, location) = (step[logits].ty.clone(), step[logits].location.clone());
    let mut functions = vec![(Generation::STEP, choosing((step, logits), decoding)?)];

    // A decoder that has another for its first run is often traced with one token, and no causal mask.
    let has_first_run =
        files.is_for_later_tokens() || ordered.inputs.iter().any(|it| it.name == run::BRANCH);
    let usual = if has_first_run { 1 } else { DEFAULT_CHUNK };
    let chunk = decoding.chunk.unwrap_or(usual).min(decoding.context / 2);
    if chunk > 1 && encoded.is_none() && run.takes_chunks() {
        functions.push((Generation::PREFILL, choosing(run.with_cache(chunk)?, decoding)?));
    }
    if let Some(encoded) = &encoded {
        functions.push((Generation::ENCODE, encoded.storing_for(&functions[0].1)?));
    }
    if let Some(count) = decoding.candidates {
        functions.push((Generation::CANDIDATES, candidates(vocabulary, count, &location)?));
    }
    Ok(functions)
}

/// A run that gives the likeliest token, and keeps the logits if there are to be candidates.
fn choosing((mut run, logits): (Graph, NodeId), decoding: &Decoding) -> Result<Graph, Error> {
    let location = run[logits].location.clone();
    let token = run.push(TopK { k: 1, approximate: true }.into_op(), &[logits], &location)?;
    run.outputs.insert(0, Output { name: "token".into(), node: token });
    let kept = Output { name: port_of_state(Generation::LOGITS), node: logits };
    run.outputs.extend(decoding.candidates.map(|_| kept));
    without_unread_states(&run)
}

fn without_unread_states(graph: &Graph) -> Result<Graph, Error> {
    let needed = graph.needed_by(graph.outputs.iter().map(|it| it.node));
    let is_unread = |id: usize| graph.state_loaded_by(id).is_some() && !needed[id];
    // What takes the place of one is pruned.
    let kept = graph.replacing(|new, id, _| {
        is_unread(id)
            .then(|| new.push(ipu_ops::nn::Splat::of(0.0, &graph[id].ty), &[], &graph[id].location))
            .transpose()
    })?;
    Ok(kept.pruned())
}

fn candidates(ty: TensorType, count: usize, location: &Location) -> Result<Graph, Error> {
    let (mut graph, k) = (Graph::default(), count.min(ty.elements()));
    let logits =
        graph.push(Op::Input { name: port_of_state(Generation::LOGITS), ty }, &[], location)?;
    let tokens = graph.push(TopK { k, approximate: true }.into_op(), &[logits], location)?;
    let scores = graph.push(Op::Gather { axis: 0, partials: None }, &[logits, tokens], location)?;
    let scores = graph.push(Op::Cast(DType::F32), &[scores], location)?;
    graph.outputs = [("tokens", tokens), ("logits", scores)]
        .map(|(name, node)| Output { name: name.into(), node })
        .into();
    Ok(graph)
}

impl Decoding {
    /// The type of the state that holds a tensor of the cache.
    fn stored_type(&self, ty: &TensorType) -> TensorType {
        let is_narrowed = self.has_narrow_cache && ty.dtype == DType::F32;
        TensorType::new(if is_narrowed { DType::F16 } else { ty.dtype }, ty.shape.clone())
    }
}
