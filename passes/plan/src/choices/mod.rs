//! The ways to run each op: one file for each family.

mod gather;
mod halo;
mod movement;
mod partials;
mod placed;
mod product;
mod quantise;

pub(crate) use partials::stack;
pub(crate) use product::Allowance;

use crate::choice::{Choice, Choices, Current, Kind, KindId, Operand};
use crate::types::{HostLayout, TypeId, Types};
use indexmap::IndexSet;
use ipu_layout::derive::{is_plain, plain, spreads};
use ipu_layout::{Lanes, Layout};
use ipu_nn::Op;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::rc::Rc;

/// The kinds of op, and the choices that have been listed for them.
#[derive(Default)]
pub(crate) struct Catalogue {
    kinds: IndexSet<Rc<Kind>, FxBuildHasher>,
    choices: FxHashMap<(KindId, Current), Choices>,
    products: FxHashMap<KindId, Vec<product::Grids>>,
}

impl Catalogue {
    pub fn kind(&mut self, kind: Kind) -> KindId {
        self.kinds.insert_full(Rc::new(kind)).0
    }

    /// The ways to run an op that take no notice of where its operands lie.
    pub fn fresh_choices(
        &mut self,
        types: &mut Types,
        id: KindId,
        allowance: Allowance,
    ) -> Choices {
        let kind = self.kinds[id].clone();
        match &kind.op {
            Some(Op::Contract { axes, .. }) => {
                let known = self.products.remove(&id);
                let mut grids = known.unwrap_or_else(|| product::Grids::of(types, axes, &kind));
                let choices =
                    grids.iter_mut().flat_map(|grids| grids.fresh(types, allowance)).collect();
                self.products.insert(id, grids);
                Self::as_pinned(types, &kind, choices)
            }
            Some(op) if !op.is_movement() => {
                self.choices_from(types, id, &kind.operands.iter().map(|_| None).collect())
            }
            _ => Rc::new([]),
        }
    }

    /// The other ways to run it, which follow from where its operands lie.
    pub fn own_choices(&mut self, types: &mut Types, id: KindId, current: &Current) -> Choices {
        let kind = self.kinds[id].clone();
        match &kind.op {
            Some(op) if !op.is_movement() && current.iter().all(Option::is_none) => Rc::new([]),
            Some(Op::Contract { axes, .. }) => {
                let known = self.products.remove(&id);
                let mut grids = known.unwrap_or_else(|| product::Grids::of(types, axes, &kind));
                let choices =
                    grids.iter_mut().flat_map(|grids| grids.inherited(types, current)).collect();
                self.products.insert(id, grids);
                choices
            }
            _ => self.choices_from(types, id, current),
        }
    }

    fn choices_from(&mut self, types: &mut Types, id: KindId, current: &Current) -> Choices {
        if let Some(known) = self.choices.get(&(id, current.clone())) {
            return known.clone();
        }
        let kind = self.kinds[id].clone();
        let placed = |(operand, current): (&Operand, &Option<TypeId>)| Operand {
            layout: current.map(|id| types.ty(id).layout.clone()),
            ..operand.clone()
        };
        let (operands, result) =
            (kind.operands.iter().zip(current).map(placed).collect_vec(), &kind.result);
        let choices = match &kind.op {
            None => output_choices(types, &operands[0]),
            Some(Op::Gather { axis, .. }) => gather::choices(types, *axis, &operands, &kind),
            Some(op) if op.is_movement() => {
                let mut choices = movement::choices(types, op, &operands, result);
                choices.extend(
                    kind.may_wait
                        .then(|| movement::waiting(types, op, &operands[0], result))
                        .flatten(),
                );
                choices
            }
            Some(op @ Op::Cast(to)) if to.is_f8() => {
                let mut choices = quantise::choices(types, op, &operands[0], result);
                choices.extend(placed::choices(types, op, &operands, &kind));
                choices
            }
            Some(op) => placed::choices(types, op, &operands, &kind),
        };
        let choices = Self::as_pinned(types, &kind, choices.into_iter().map(Rc::new).collect());
        self.choices.entry((id, current.clone())).or_insert(choices).clone()
    }

    /// Those on the pinned grid and, if any writes the pinned layout, those that do.
    fn as_pinned(types: &Types, kind: &Kind, mut choices: Vec<Rc<Choice>>) -> Choices {
        choices.retain(|choice| kind.grid.as_ref().is_none_or(|grid| *grid == choice.grid(types)));
        let writes_it =
            |choice: &Rc<Choice>| kind.layout.as_ref() == Some(&types.ty(choice.output).layout);
        if kind.layout.is_some() && choices.iter().any(writes_it) {
            choices.retain(writes_it);
        }
        choices.into()
    }
}

fn output_choices(types: &mut Types, value: &Operand) -> Vec<Choice> {
    let shape = &value.ty.shape;
    // The gaps of a spaced layout would cross to the host too.
    let is_sent_as_it_is = |layout: &Layout| {
        is_plain(layout, shape) && (layout.lanes != Lanes::Spaced || value.ty.elements() == 1)
    };
    let layouts = match &value.layout {
        Some(layout) if types.host == HostLayout::Packed || is_sent_as_it_is(layout) => {
            vec![layout.clone()]
        }
        current => {
            let unpacked = current.iter().map(|layout| Layout {
                grid: layout.grid.clone(),
                grain: layout.grain.clone(),
                ..plain(shape)
            });
            let unpacked =
                unpacked.filter(|layout| layout.check(shape).is_ok() && is_plain(layout, shape));
            unpacked.chain(spreads(&plain(shape), shape, types.target.tiles, None)).collect()
        }
    };
    layouts.into_iter().map(|layout| Choice::holding(types.intern(&value.ty, layout))).collect()
}
