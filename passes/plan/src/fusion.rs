//! What an op adds to the vertex of the op before it.
//!
//! Lowering decides what is fused, so the price comes from lowering the chain alone.

use crate::choice::Choice;
use crate::types::{TypeId, Types};
use indexmap::IndexMap;
use ipu_nn::{Error, Graph, Location, NodeId, Op, Output};
use ipu_ops::Definitions;
use ipu_tile::{Action, Compute};
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

/// More ops than one vertex takes.
const LONGEST: usize = 10;

pub(crate) type ChainId = usize;

/// An op, and the chain that gives one of its operands.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Link {
    before: Option<(usize, ChainId)>,
    op: Op,
    inputs: Vec<TypeId>,
    output: TypeId,
}

/// Each chain's cycles, once they are asked for.
#[derive(Default)]
pub(crate) struct Chains(IndexMap<Link, Option<f64>, FxBuildHasher>);

/// Whether `op` may share a vertex with its neighbours.
pub(crate) fn may_fuse(op: &Op) -> bool {
    op.is_elementwise() || op.is_row_op()
}

impl Chains {
    /// The chain that ends in `choice`. `before` is an operand that it reads as another leaves it.
    pub fn chain(&mut self, choice: &Choice, before: Option<(usize, ChainId)>) -> Option<ChainId> {
        let link = match choice.rounds.last() {
            Some(round) => Link {
                before: None,
                op: Op::SumPartials,
                inputs: vec![round.gathered],
                output: round.sum,
            },
            None if may_fuse(&choice.op) || choice.op == Op::SumPartials => {
                let inputs = choice.inputs.iter().map(|need| need.ty).collect();
                let before = before.filter(|&(_, chain)| self.links(chain).count() < LONGEST);
                Link { before, op: choice.op.clone(), inputs, output: choice.output }
            }
            None => return None,
        };
        let entry = self.0.entry(link);
        let id = entry.index();
        entry.or_insert(None);
        Some(id)
    }

    /// The cycles that a chain's last op adds to those before it, if there are any.
    pub fn added_cycles(&mut self, types: &Types, chain: ChainId) -> Option<f64> {
        let (_, before) = self.links(chain).next()?.before?;
        Some((self.chain_cycles(types, chain)? - self.chain_cycles(types, before)?).max(0.0))
    }

    /// From the last back to the first.
    fn links(&self, chain: ChainId) -> impl Iterator<Item = &Link> {
        let link = |id: ChainId| self.0.get_index(id).map(|(link, _)| link);
        std::iter::successors(link(chain), move |last| link(last.before?.1))
    }

    fn chain_cycles(&mut self, types: &Types, chain: ChainId) -> Option<f64> {
        if self.0[chain].is_none() {
            let usable = types.target.memory.usable.len() as f64;
            let fits = self
                .links(chain)
                .flat_map(|link| link.inputs.iter().chain([&link.output]))
                .all(|&ty| types.bytes(ty) <= usable);
            self.0[chain] = fits.then(|| self.lowered_cycles(types, chain).ok()).flatten();
        }
        self.0[chain]
    }

    fn lowered_cycles(&self, types: &Types, chain: ChainId) -> Result<f64, Error> {
        let (mut graph, mut last, nowhere) = (Graph::default(), 0, &Location::Unknown);
        for link in self.links(chain).collect_vec().into_iter().rev() {
            let operand = |(index, &ty): (usize, &TypeId)| -> Result<NodeId, Error> {
                if link.before.is_some_and(|(fused, _)| fused == index) {
                    return Ok(last);
                }
                let ty = types.ty(ty);
                let input = graph.push(
                    Op::Input { name: String::new(), ty: ty.tensor.clone() },
                    &[],
                    nowhere,
                )?;
                graph.push_placed(Op::Distribute, &[input], Some(ty.layout.clone()), nowhere)
            };
            let operands: Vec<_> = link.inputs.iter().enumerate().map(operand).try_collect()?;
            last = graph.push_placed(
                link.op.clone(),
                &operands,
                Some(types.ty(link.output).layout.clone()),
                nowhere,
            )?;
        }
        graph.outputs.push(Output { name: String::new(), node: last });
        let program = types.lowering.lower(&graph, types.target)?;
        let ty = |buffer: &usize| &program.buffers[*buffer].ty;
        let cycles = program.steps.iter().map(|step| match &step.action {
            Action::Compute { vertex, geometry, inputs, output } => {
                let (kernel, inputs) =
                    (&program.vertices[*vertex].kernel, &inputs.iter().map(ty).collect_vec());
                types.lowering.back_end().worst_cycles(
                    Compute { kernel, geometry, inputs, output: ty(output) },
                    types.target,
                )
            }
            _ => Ok(0),
        });
        Ok(cycles.sum::<Result<u64, _>>().map_err(|why| Error::invalid(nowhere, why))? as f64)
    }
}
