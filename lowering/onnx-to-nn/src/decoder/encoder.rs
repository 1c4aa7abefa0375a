//! What a decoder needs of its encoder: computed once, and kept as state.

use super::files::Files;
use super::run::{BRANCH, TOKENS};
use super::{Decoding, invalid};
use crate::convert::{Ordered, convert};
use crate::model::Model;
use crate::{Options, inputs};
use ipu_nn::{Error, Generation, Graph, NodeId, Op, Output, TensorType, port_of_state};
use itertools::Itertools;
use std::collections::{BTreeMap, HashMap};

const HIDDEN_STATES: &str = "encoder_hidden_states";
const MASK: &str = "encoder_attention_mask";

pub struct Encoded {
    /// It has the encoder's inputs, and no outputs.
    graph: Graph,
    /// By the decoder's inputs.
    values: BTreeMap<String, NodeId>,
    /// The encoder's open dimensions.
    pub symbols: Vec<String>,
}

/// Whether the name of a decoder's input shows that it has an encoder.
pub fn supplies(input: &str) -> bool {
    input.split(['.', '_']).any(|word| word == "encoder" || word == "cross")
}

pub fn encoded(
    files: &Files,
    decoder: &Model,
    options: &Options,
    decoding: &Decoding,
) -> Result<Encoded, Error> {
    if !files.encoder.exists() {
        return Err(invalid(format!(
            "this decoder needs an encoder, and there is no {}; name it with --encoder",
            files.encoder.display()
        )));
    }
    let encoder = Model::read(&files.encoder, &options.importers)?;
    let (own, symbols) = encoder_options(&encoder, options, decoding);
    let (mut graph, _) = convert(&encoder, &own)?;
    let hidden = (HIDDEN_STATES.into(), std::mem::take(&mut graph.outputs)[0].node);
    let mask = graph.inputs().find(|it| it.0 == Generation::MASK).map(|it| (MASK.into(), it.1));
    let mut encoded =
        Encoded { graph, values: mask.into_iter().chain([hidden]).collect(), symbols };

    let has_input = |name: &str| decoder.graph.input.iter().any(|it| it.name == name);
    if has_input(BRANCH) {
        encoded.add_caches(decoder, decoder, options, decoding)?;
    } else if !has_input(HIDDEN_STATES)
        || files.first_decoder.exists() && files.first_decoder != files.decoder
    {
        encoded.add_caches(
            &Model::read(&files.first_decoder, &options.importers)?,
            decoder,
            options,
            decoding,
        )?;
    }
    Ok(encoded)
}

/// Its batch is 1, and its text as long as `decoding` says.
fn encoder_options(
    encoder: &Model,
    options: &Options,
    decoding: &Decoding,
) -> (Options, Vec<String>) {
    let mut own = Options { also_outputs: Vec::new(), ..options.clone() };
    let symbols =
        encoder.graph.input.iter().flat_map(inputs::symbols).map(String::from).collect_vec();
    own.dims.retain(|name, _| symbols.contains(name));
    for input in &encoder.graph.input {
        let Ok((_, mut shape)) = inputs::open_type(input, &own.dims) else { continue };
        if let [batch, rest @ ..] = &mut shape[..] {
            if batch.is_none() {
                own.dims.extend(inputs::symbols(input).first().map(|&it| (it.into(), 1)));
            }
            batch.get_or_insert(1);
            if let ([length], Generation::TOKENS | Generation::MASK) = (rest, &*input.name) {
                length.get_or_insert(decoding.prompt_length.unwrap_or(decoding.context).max(1));
            }
        }
        if let Some(shape) = shape.into_iter().collect() {
            own.example_shapes.entry(input.name.clone()).or_insert(shape);
        }
    }
    (own, symbols)
}

impl Encoded {
    /// The type of what it has for one of the decoder's inputs.
    pub fn ty(&self, input: &str) -> Option<&TensorType> {
        self.values.get(input).map(|&id| &self.graph[id].ty)
    }

    /// Takes the outputs of the first token's decoder that do not depend on that token.
    fn add_caches(
        &mut self,
        first: &Model,
        decoder: &Model,
        options: &Options,
        decoding: &Decoding,
    ) -> Result<(), Error> {
        let importers = options.importers.clone();
        let ordered = Ordered::of(first, &Options { importers, ..Options::default() })?;
        let graph = super::run::without_cache(first, &ordered, options, self)?;
        let mut follows_token = Vec::new();
        for node in graph.nodes() {
            let is_token = matches!(&node.op, Op::Input { name, .. } if TOKENS.contains(&&**name));
            follows_token.push(is_token || node.operands.iter().any(|&it| follows_token[it]));
        }
        let mut copies = HashMap::new();
        for (id, node) in graph.nodes().iter().enumerate().filter(|it| !follows_token[it.0]) {
            let operands = node.operands.iter().map(|it| copies[it]).collect_vec();
            copies.insert(
                id,
                match &node.op {
                    Op::Input { name, .. } => self.values[name],
                    op => self.graph.push(op.clone(), &operands, &node.location)?,
                },
            );
        }
        // `present.3.encoder.key` is continued by `past_key_values.3.encoder.key`.
        let place = |name: &str| name.split_once('.').map(|it| it.1.to_owned());
        for output in graph.outputs.iter().filter(|it| !follows_token[it.node]) {
            let paired = decoding.caches.iter().find(|it| it.1 == output.name).map(|it| &it.0);
            let alike = || {
                decoder
                    .graph
                    .input
                    .iter()
                    .map(|it| &it.name)
                    .find(|it| place(it).is_some() && place(it) == place(&output.name))
            };
            self.values
                .extend(paired.or_else(alike).map(|input| (input.clone(), copies[&output.node])));
        }
        Ok(())
    }

    /// The function that stores those of its values that `step` loads.
    pub fn storing_for(&self, step: &Graph) -> Result<Graph, Error> {
        let mut graph = self.graph.clone();
        for (state, ty) in step.states().unique() {
            let Some(&(mut node)) = self.values.get(state) else { continue };
            if graph[node].ty != *ty {
                node = graph.push(Op::Cast(ty.dtype), &[node], &graph[node].location.clone())?;
            }
            graph.outputs.push(Output { name: port_of_state(state), node });
        }
        match graph.outputs.is_empty() {
            true => Err(invalid("the decoder reads nothing of the encoder")),
            false => Ok(graph.pruned()),
        }
    }
}
