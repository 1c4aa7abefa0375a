//! What the search works on: buffer types, and remembered answers about them.
//!
//! Nothing here depends on a budget, so the searches for all budgets share it.

use crate::choice::{Choices, Current, KindId};
use crate::choices::{Allowance, Catalogue};
use crate::fusion::Chains;
use crate::supply::{Need, Source, Supplier, Supplies, Supply};
use crate::types::Types;
use std::rc::Rc;

pub(crate) struct Space<'a> {
    pub types: Types<'a>,
    pub catalogue: Catalogue,
    pub chains: Chains,
    supplies: Supplies,
}

impl<'a> Space<'a> {
    pub fn new(types: Types<'a>) -> Self {
        Self {
            types,
            catalogue: Catalogue::default(),
            chains: Chains::default(),
            supplies: Supplies::default(),
        }
    }

    pub fn supplies(&mut self, source: Source, need: Need) -> Rc<[Rc<Supply>]> {
        Supplier { types: &mut self.types, known: &mut self.supplies }.supplies(source, need)
    }

    pub fn fresh_choices(&mut self, kind: KindId, allowance: Allowance) -> Choices {
        self.catalogue.fresh_choices(&mut self.types, kind, allowance)
    }

    pub fn own_choices(&mut self, kind: KindId, current: &Current) -> Choices {
        self.catalogue.own_choices(&mut self.types, kind, current)
    }
}
