//! The ways to run each op: one file for each family.

mod gather;
mod halo;
mod movement;

mod partials;
mod placed;
mod product;
mod quantise;

pub(crate) use product::Allowance;

use crate::HostLayout;
use crate::cost::Cost;
use crate::space::{Origin, Space, TypeId};
use crate::supply::Need;
use indexmap::IndexSet;
use ipu_layout::Layout;
use ipu_layout::derive::{is_plain, plain, spreads};
use ipu_nn::{Op, TensorType};
use ipu_tile::{BufferType, Compute};
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use std::rc::Rc;

/// One way to run an op.
pub(crate) struct Choice {
    /// The op as it runs: it may take its operands in reverse, or give partial results.
    pub op: Op,
    pub swapped: bool,
    /// In the order of the original operands.
    pub inputs: Vec<Need>,
    /// What `op` gives.
    pub computed: TypeId,
    /// How partial results become the output.
    pub rounds: Vec<Round>,
    pub output: TypeId,
    /// All but the cost of getting the operands. Its `working` is what is live beside them.
    pub cost: Cost,
    /// The most that is live once the operands are done with.
    pub later: f64,
    /// For a product, the cycles to clear each operand's padding, unless the host has.
    pub clearing: [f64; 2],
    /// For a slice that is left to its user's exchange, what it takes if there turns out to be none.
    pub owed_cycles: Option<u32>,
}

/// One exchange of partial results, and the sum over their leading axis.
#[derive(Clone)]
pub(crate) struct Round {
    /// The same bytes as came before, with this round's terms as the leading axis.
    pub terms: TypeId,
    pub gathered: TypeId,
    pub sum: TypeId,
}

pub(crate) type Choices = Rc<[Rc<Choice>]>;

/// An operand as the search finds it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Operand {
    pub ty: TensorType,
    pub origin: Origin,
    /// Its layout, if it is on tiles already.
    pub layout: Option<Layout>,
}

/// All about an op that its choices depend on, apart from where its operands lie.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    /// `None` hands the operand to the host.
    pub op: Option<Op>,
    pub operands: Vec<Operand>,
    pub result: TensorType,
    /// A pinned grid: the parts of each axis of the result, and then of the summed axis.
    pub grid: Option<Vec<usize>>,
    /// A layout that the result will be wanted in.
    pub layout: Option<Layout>,
    /// Whether it is a slice that is read once, and so may go straight to where that is.
    pub may_wait: bool,
}

pub(crate) type KindId = usize;

/// Where each operand lies, if it is on tiles.
pub(crate) type Current = SmallVec<[Option<TypeId>; 3]>;

#[derive(Default)]
pub(crate) struct Memory {
    kinds: IndexSet<Rc<Kind>, FxBuildHasher>,
    choices: FxHashMap<(KindId, Current), Choices>,
    products: FxHashMap<KindId, Vec<product::Grids>>,
}

impl Choice {
    pub fn new(op: &Op, inputs: Vec<TypeId>, output: TypeId, cost: Cost) -> Self {
        Self {
            op: op.clone(),
            swapped: false,
            inputs: inputs.into_iter().map(Need::from).collect(),
            computed: output,
            rounds: Vec::new(),
            output,
            cost,
            later: 0.0,
            clearing: [0.0; 2],
            owed_cycles: None,
        }
    }

    /// Only asks for its operand as `ty`.
    pub fn holding(ty: TypeId) -> Self {
        Self::new(&Op::Relayout, vec![ty], ty, Cost::default())
    }

    pub fn passes(&self) -> usize {
        self.inputs[0].passes.map_or(1, |(_, passes)| passes.count)
    }

    /// As [`Kind::grid`].
    pub fn grid(&self, space: &Space) -> Vec<usize> {
        let layout = &space.ty(self.computed).layout;
        let mut parts = (0..layout.rank()).map(|axis| layout.parts(axis)).collect_vec();
        if !self.rounds.is_empty() {
            parts.rotate_left(1);
        } else if has_summed_axis(&self.op) {
            parts.push(1);
        }
        parts
    }
}

pub(crate) fn has_summed_axis(op: &Op) -> bool {
    matches!(op, Op::Contract { .. } | Op::Gather { .. })
}

impl Space<'_> {
    pub fn kind(&mut self, kind: Kind) -> KindId {
        self.choices.kinds.insert_full(Rc::new(kind)).0
    }

    /// The ways to run an op that take no notice of where its operands lie.
    pub fn fresh_choices(&mut self, id: KindId, allowance: Allowance) -> Choices {
        let kind = self.choices.kinds[id].clone();
        match &kind.op {
            Some(Op::Contract { axes, .. }) => {
                let known = self.choices.products.remove(&id);
                let mut grids = known.unwrap_or_else(|| product::Grids::of(self, axes, &kind));
                let choices =
                    grids.iter_mut().flat_map(|grids| grids.fresh(self, allowance)).collect();
                self.choices.products.insert(id, grids);
                self.as_pinned(&kind, choices)
            }
            Some(op) if !op.is_movement() => {
                self.choices_from(id, &kind.operands.iter().map(|_| None).collect())
            }
            _ => Rc::new([]),
        }
    }

    /// The other ways to run it, which follow from where its operands lie.
    pub fn own_choices(&mut self, id: KindId, current: &Current) -> Choices {
        let kind = self.choices.kinds[id].clone();
        match &kind.op {
            Some(op) if !op.is_movement() && current.iter().all(Option::is_none) => Rc::new([]),
            Some(Op::Contract { axes, .. }) => {
                let known = self.choices.products.remove(&id);
                let mut grids = known.unwrap_or_else(|| product::Grids::of(self, axes, &kind));
                let choices =
                    grids.iter_mut().flat_map(|grids| grids.inherited(self, current)).collect();
                self.choices.products.insert(id, grids);
                choices
            }
            _ => self.choices_from(id, current),
        }
    }

    fn choices_from(&mut self, id: KindId, current: &Current) -> Choices {
        if let Some(known) = self.choices.choices.get(&(id, current.clone())) {
            return known.clone();
        }
        let kind = self.choices.kinds[id].clone();
        let placed = |(operand, current): (&Operand, &Option<TypeId>)| Operand {
            layout: current.map(|id| self.ty(id).layout.clone()),
            ..operand.clone()
        };
        let (operands, result) =
            (kind.operands.iter().zip(current).map(placed).collect_vec(), &kind.result);
        let choices = match &kind.op {
            None => self.output_choices(&operands[0]),
            Some(Op::Gather { axis, .. }) => gather::choices(self, *axis, &operands, &kind),
            Some(op) if op.is_movement() => {
                let mut choices = movement::choices(self, op, &operands, result);
                choices.extend(
                    kind.may_wait
                        .then(|| movement::waiting_slice(self, op, &operands[0], result))
                        .flatten(),
                );
                choices
            }
            Some(op @ Op::Cast(to)) if to.is_f8() => {
                let mut choices = quantise::choices(self, op, &operands[0], result);
                choices.extend(placed::choices(self, op, &operands, &kind));
                choices
            }
            Some(op) => placed::choices(self, op, &operands, &kind),
        };
        let choices = self.as_pinned(&kind, choices.into_iter().map(Rc::new).collect());
        self.choices.choices.entry((id, current.clone())).or_insert(choices).clone()
    }

    /// Those on the pinned grid and, if any writes the pinned layout, those that do.
    fn as_pinned(&self, kind: &Kind, mut choices: Vec<Rc<Choice>>) -> Choices {
        choices.retain(|choice| kind.grid.as_ref().is_none_or(|grid| *grid == choice.grid(self)));
        let writes_it =
            |choice: &Rc<Choice>| kind.layout.as_ref() == Some(&self.ty(choice.output).layout);
        if kind.layout.is_some() && choices.iter().any(writes_it) {
            choices.retain(writes_it);
        }
        choices.into()
    }

    fn output_choices(&mut self, value: &Operand) -> Vec<Choice> {
        let shape = &value.ty.shape;
        let layouts = match &value.layout {
            Some(layout) if self.host == HostLayout::Packed || is_plain(layout, shape) => {
                vec![layout.clone()]
            }
            current => {
                let unpacked = current.iter().map(|layout| Layout {
                    grid: layout.grid.clone(),
                    grain: layout.grain.clone(),
                    ..plain(shape)
                });
                let unpacked = unpacked
                    .filter(|layout| layout.check(shape).is_ok() && is_plain(layout, shape));
                unpacked.chain(spreads(&plain(shape), shape, self.target.tiles, None)).collect()
            }
        };
        layouts.into_iter().map(|layout| Choice::holding(self.intern(&value.ty, layout))).collect()
    }

    /// The cost of the kernel that lowering picks for these types, if it has one.
    fn kernel_cost(&self, op: &Op, inputs: &[TypeId], output: TypeId) -> Option<Cost> {
        let bytes: f64 = inputs.iter().chain([&output]).map(|&ty| self.bytes(ty)).sum();
        let working = self.bytes(output);
        let (inputs, output) =
            (inputs.iter().map(|&ty| self.ty(ty)).collect_vec(), self.ty(output));
        let inputs: Vec<&BufferType> = inputs.iter().map(Rc::as_ref).collect();
        let (kernel, geometry) = ipu_lower::kernel_of(op, &inputs, &output, self.target).ok()?;
        // A kernel with no code is reported, with its reason, when the plan is lowered.
        let code = ipu_lower::code_of(&kernel, self.target).ok();
        let step =
            Compute { kernel: &kernel, geometry: &geometry, inputs: &inputs, output: &output };
        // Shards that no tile could hold have no calls to price.
        let cycles =
            match code.as_ref().filter(|_| bytes <= 4.0 * self.target.memory.usable.len() as f64) {
                Some(code) => {
                    step.busiest_calls().iter().map(|call| code.cycles(call, true) as f64).sum()
                }
                None => bytes,
            };
        let program = code.map_or(0.0, |code| code.call_bytes().into());
        Some(Cost { cycles, program, working, resident: 0.0 })
    }
}
