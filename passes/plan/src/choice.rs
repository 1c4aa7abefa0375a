//! One way to run an op, and what the ways depend on.

use crate::cost::Cost;
use crate::supply::Need;
use crate::types::{Origin, TypeId, Types};
use ipu_layout::{Layout, View};
use ipu_nn::{Op, TensorType};
use ipu_tile::{BufferType, Compute};
use itertools::Itertools;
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
    /// Whether the op is a move between tiles.
    pub is_exchange: bool,
}

/// One exchange of partial results, and the sum over their leading axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Round {
    /// The same bytes as came before, with this round's terms as the leading axis.
    pub terms: TypeId,
    pub gathered: TypeId,
    pub sum: TypeId,
}

impl Round {
    /// Terms that take longer to arrive than a second exchange would are not sent to many tiles.
    pub const MOST_REPEATED_BYTES: f64 = 2048.0;

    pub fn cost(self, types: &Types) -> Option<Cost> {
        let Self { terms, gathered, sum } = self;
        let summing = types.kernel_cost(&Op::SumPartials, &[gathered], sum)?;
        let gathering = types.move_cost(terms, &View::Same, gathered);
        Some(gathering.beside(types.bytes(terms)) + summing.beside(types.bytes(gathered)))
    }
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
    /// Whether it is a slice or windows, read once, and so may go straight to where that is.
    pub may_wait: bool,
}

pub(crate) type KindId = usize;

/// Where each operand lies, if it is on tiles.
pub(crate) type Current = SmallVec<[Option<TypeId>; 3]>;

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
            is_exchange: false,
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
    pub fn grid(&self, types: &Types) -> Vec<usize> {
        let layout = &types.ty(self.computed).layout;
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

impl Types<'_> {
    /// The cost of the kernel that lowering picks for these types, if it has one.
    pub fn kernel_cost(&self, op: &Op, inputs: &[TypeId], output: TypeId) -> Option<Cost> {
        let bytes: f64 = inputs.iter().chain([&output]).map(|&ty| self.bytes(ty)).sum();
        let working = self.bytes(output);
        let (inputs, output) =
            (inputs.iter().map(|&ty| self.ty(ty)).collect_vec(), self.ty(output));
        let inputs: Vec<&BufferType> = inputs.iter().map(Rc::as_ref).collect();
        let (kernel, geometry) = self.lowering.kernel_of(op, &inputs, &output, self.target).ok()?;
        // A kernel with no code is reported, with its reason, when the plan is lowered.
        let code = self.lowering.back_end().code_of(&kernel, self.target).ok();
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
