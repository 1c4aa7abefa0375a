//! A decoder's lengths, which grow with its past while every shape stays fixed.
//!
//! The model is imported as if its past were as long as the cache allows. An axis that would be
//! shorter is real at its start, and padding after that. An integer that follows from such an
//! extent, such as a position, is computed on the chip. Most ops then need nothing more, a few must
//! not see the padding, and any other is refused. XLA's dynamic padder works in the same way.

mod lengths;
mod padding;
mod rules;

pub use padding::{real_length, written};

use crate::builder::Builder;
use crate::functions::Node;
use crate::scope::Typed;
use crate::{Fallible, node};
use ipu_nn::{NodeId, Tensor};
use std::collections::HashMap;

/// How many tokens came before this run.
pub struct Past {
    /// An i32 from 0 to `most`.
    pub length: NodeId,
    pub most: usize,
    /// For each of the model's past tensors, the state that it is the start of.
    pub caches: HashMap<NodeId, NodeId>,
}

/// One that is not fixed has one real element more for each token of the past.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    Fixed,
    ZeroPadded,
    Padded,
}

/// How a value depends on the length of the past.
#[derive(Clone, Default)]
pub struct Growth {
    /// One for each axis, or none if all are fixed.
    axes: Vec<Extent>,
    /// For integers that are linear in it, their values with no past and with the most.
    ends: Option<[Tensor; 2]>,
}

impl Typed {
    pub fn grows(&self) -> bool {
        !self.growth.axes.is_empty()
    }

    pub fn depends_on_past(&self) -> bool {
        self.grows() || self.growth.ends.is_some()
    }

    pub fn grows_along(&self, axis: usize) -> bool {
        self.extent(axis) != Extent::Fixed
    }

    fn extent(&self, axis: usize) -> Extent {
        self.growth.axes.get(axis).copied().unwrap_or(Extent::Fixed)
    }

    fn extents(&self, builder: &Builder) -> Vec<Extent> {
        (0..self.value.ty(builder).rank()).map(|axis| self.extent(axis)).collect()
    }

    fn with_extents(mut self, axes: Vec<Extent>) -> Self {
        let grows = axes.iter().any(|&it| it != Extent::Fixed);
        self.growth = Growth { axes: if grows { axes } else { Vec::new() }, ends: None };
        self
    }

    /// A tensor of `rank` axes, of which one grows.
    pub fn growing(node: NodeId, rank: usize, axis: usize) -> Self {
        let extent = |own| if own == axis { Extent::Padded } else { Extent::Fixed };
        Self::from(node).with_extents((0..rank).map(extent).collect())
    }
}

/// Imports a node, whether or not its operands grow.
pub fn import(
    builder: &mut Builder,
    node: &Node,
    operands: Vec<Option<Typed>>,
    captured: &[Typed],
) -> Fallible<Vec<Typed>> {
    if !operands.iter().flatten().any(Typed::depends_on_past) || !node.bodies.is_empty() {
        return node::import(builder, node, operands, captured);
    }
    match lengths::folded(builder, node, &operands)? {
        Some(results) => Ok(results),
        None => rules::Site { builder, node, operands }.import(),
    }
}

fn unsupported() -> String {
    "this use of the cache's length is not supported".into()
}
