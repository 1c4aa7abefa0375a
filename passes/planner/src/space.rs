//! What the search works on: the graph, interned buffer types, and remembered answers.

use crate::HostLayout;
use crate::choices::Choice;
use crate::cost::{Prices, Score};
use crate::route::Route;
use indexmap::IndexSet;
use ipu_layout::Layout;
use ipu_nn::{Graph, NodeId, Op, TensorType};
use ipu_target::Target;
use ipu_tile::BufferType;
use std::collections::HashMap;
use std::rc::Rc;

/// An interned [`BufferType`].
pub(crate) type TypeId = usize;

/// How a tensor reaches the tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    /// Loaded with the package, in any layout.
    Weight,
    /// Sent in each run, in any layout and as often as it is wanted.
    PackedInput,
    /// Sent once in each run, row-major.
    PlainInput,
    Computed,
}

/// What an op's choices depend on: the op, and the type, origin and layout of each operand.
type Situation = (Option<Op>, Vec<(TensorType, Origin, Option<TypeId>)>);

pub(crate) struct Space<'a> {
    pub graph: &'a Graph,
    pub target: &'a Target,
    pub host: HostLayout,
    pub prices: Prices,
    pub origins: Vec<Origin>,
    types: IndexSet<Rc<BufferType>>,
    pub routes: HashMap<(TypeId, TypeId), Rc<Route>>,
    pub arrivals: HashMap<(Origin, TypeId), (TypeId, Score)>,
    /// Identical layers meet the same situations, and so are priced once.
    pub choices: HashMap<Situation, Vec<Rc<Choice>>>,
}

impl<'a> Space<'a> {
    pub fn new(graph: &'a Graph, target: &'a Target, host: HostLayout, prices: Prices) -> Self {
        let is_input = |id: NodeId| matches!(graph[id].op, Op::Input { .. });
        let origin = |(id, known_ahead): (NodeId, bool)| match (&graph[id].op, host) {
            _ if known_ahead => Origin::Weight,
            (Op::Input { .. }, HostLayout::Plain) => Origin::PlainInput,
            (Op::Input { .. }, HostLayout::Packed) => Origin::PackedInput,
            (Op::Cast(_), HostLayout::Packed) if is_input(graph[id].operands[0]) => {
                Origin::PackedInput
            }
            _ => Origin::Computed,
        };
        Self {
            graph,
            target,
            host,
            prices,
            origins: graph.known_ahead().into_iter().enumerate().map(origin).collect(),
            types: IndexSet::new(),
            routes: HashMap::new(),
            arrivals: HashMap::new(),
            choices: HashMap::new(),
        }
    }

    pub fn intern(&mut self, tensor: &TensorType, layout: Layout) -> TypeId {
        self.types.insert_full(Rc::new(BufferType { tensor: tensor.clone(), layout })).0
    }

    pub fn ty(&self, id: TypeId) -> Rc<BufferType> {
        self.types[id].clone()
    }

    pub fn bytes(&self, id: TypeId) -> f64 {
        self.types[id].bytes_per_tile() as f64
    }
}
