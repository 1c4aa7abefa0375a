//! What the search works on: interned buffer types, and remembered answers.
//!
//! Nothing here depends on a budget, so every rung of the ladder shares it.

use crate::HostLayout;
use crate::choices::Memory;
use crate::fusion::Chains;
use crate::moves::Traits;
use crate::supply::{Need, Source, Supply};
use indexmap::IndexSet;
use ipu_layout::Layout;
use ipu_nn::TensorType;
use ipu_target::Target;
use ipu_tile::BufferType;
use rustc_hash::{FxBuildHasher, FxHashMap};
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

pub(crate) struct Space<'a> {
    pub target: &'a Target,
    pub host: HostLayout,
    types: IndexSet<Rc<BufferType>, FxBuildHasher>,
    traits: Vec<Traits>,
    pub supplies: FxHashMap<(Source, Need), Rc<[Rc<Supply>]>>,
    pub compact: FxHashMap<TypeId, Vec<TypeId>>,
    pub resizings: FxHashMap<(TypeId, usize, usize), TypeId>,
    pub choices: Memory,
    pub chains: Chains,
}

impl<'a> Space<'a> {
    pub fn new(target: &'a Target, host: HostLayout) -> Self {
        Self {
            target,
            host,
            types: IndexSet::default(),
            traits: Vec::new(),
            supplies: FxHashMap::default(),
            compact: FxHashMap::default(),
            resizings: FxHashMap::default(),
            choices: Memory::default(),
            chains: Chains::default(),
        }
    }

    pub fn intern(&mut self, tensor: &TensorType, layout: Layout) -> TypeId {
        let ty = BufferType { tensor: tensor.clone(), layout };
        self.types.get_index_of(&ty).unwrap_or_else(|| {
            self.traits.push(Traits::of(&ty, self.target));
            self.types.insert_full(Rc::new(ty)).0
        })
    }

    pub fn ty(&self, id: TypeId) -> Rc<BufferType> {
        self.types[id].clone()
    }

    pub fn traits(&self, id: TypeId) -> &Traits {
        &self.traits[id]
    }

    pub fn bytes(&self, id: TypeId) -> f64 {
        self.traits[id].bytes
    }
}
