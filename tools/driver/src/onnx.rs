//! The functions of an ONNX model: one, or one for each of its lengths, or those of a generator.

use crate::error::{Error, Result, require};
use crate::pipeline::{self, Precision, Settings};
use crate::{Compiler, Decoding, GenerationConfig, Source};
use ipu_mlir::{Body, Unit};
use ipu_nn::{Declared, Generation, Graph, Interface};
use ipu_onnx_to_nn::Options;
use itertools::Itertools;

/// Each has its own code and exchange programs.
const MOST_ENTRIES: usize = 64;

fn unit(name: Option<String>, graph: Graph, interface: &Interface) -> Unit {
    let mut unit = Unit::new(Body::Graph(graph));
    unit.name = name.unwrap_or(unit.name);
    pipeline::set_interface(&mut unit, interface);
    unit
}

impl Compiler {
    pub(crate) fn read_onnx(&self, source: &Source) -> Result<Vec<Unit>> {
        let options = Options {
            dims: source.dims.clone(),
            shapes: source.shapes.clone(),
            example_shapes: source.example_shapes.clone(),
            also_outputs: source.dumps.clone(),
            importers: self.importers.clone(),
        };
        match &source.decoding {
            Some(decoding) => self.generator(source, &options, decoding),
            None => for_each_length(source, &options),
        }
    }

    fn generator(
        &self,
        source: &Source,
        options: &Options,
        decoding: &Decoding,
    ) -> Result<Vec<Unit>> {
        require!(
            source.lengths.is_empty(),
            "a decoder's lengths follow from --context, so --dim takes one extent"
        );
        let mut empty = Unit::new(Body::Graph(Graph::default()));
        self.configure(&mut empty)?;
        let has_narrow_cache = Settings::of(&empty)?.precision > Precision::F32;
        let functions = ipu_onnx_to_nn::import_decoder(
            &source.path,
            options,
            &Decoding { has_narrow_cache, ..decoding.clone() },
        )?;
        let GenerationConfig { start_token, stop_tokens, .. } =
            GenerationConfig::beside(&source.path)?;
        let generation = Some(Generation { context: decoding.context, start_token, stop_tokens });
        let interface = Interface { generation, ..Interface::default() };
        Ok(functions
            .into_iter()
            .map(|(name, graph)| unit(Some(name.into()), graph, &interface))
            .collect())
    }
}

/// The longest comes first, and so lays out the weights.
fn for_each_length(source: &Source, options: &Options) -> Result<Vec<Unit>> {
    let lists = source
        .lengths
        .values()
        .map(|list| list.iter().copied().sorted().rev().dedup().collect_vec());
    let combinations = lists.multi_cartesian_product().take(MOST_ENTRIES + 1).collect_vec();
    require!(
        (1..=MOST_ENTRIES).contains(&combinations.len()),
        "the lists of --dim must make from 1 to {MOST_ENTRIES} entries"
    );
    let (mut units, mut shared) = (Vec::new(), None);
    for extents in combinations {
        let bound = source.lengths.keys().cloned().zip(extents).collect_vec();
        let name = (!bound.is_empty())
            .then(|| bound.iter().map(|(name, extent)| format!("{name}_{extent}")).join("_"));
        let options = Options {
            dims: options.dims.clone().into_iter().chain(bound).collect(),
            ..options.clone()
        };
        let (graph, interface) = ipu_onnx_to_nn::import_with_interface(&source.path, &options)?;
        require!(
            graph.states().next().is_none(),
            "{} has an input or an output whose name is kept for a state",
            source.path.display()
        );
        let empties = |it: &Interface| -> Vec<Declared> {
            it.inputs
                .iter()
                .chain(&it.outputs)
                .filter(|it| it.shape.contains(&0))
                .cloned()
                .collect()
        };
        let shared = shared.get_or_insert_with(|| interface.clone());
        if empties(shared) != empties(&interface) {
            return Err(Error::invalid(
                "the lengths of one package cannot differ in which inputs or outputs are empty",
            ));
        }
        units.push(unit(name, graph, shared));
    }
    Ok(units)
}
