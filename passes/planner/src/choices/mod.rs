//! The ways to run each op: one file for each family.

mod elementwise;
mod gather;
mod movement;
mod one_hot;
mod partials;
mod product;
mod quantise;

use crate::HostLayout;
use crate::cost::Score;
use crate::layouts::{is_plain, plain, spreads};
use crate::search::Task;
use crate::space::{Origin, Space, TypeId};
use ipu_layout::Layout;
use ipu_nn::{Op, TensorType};
use ipu_tile::{BufferType, Compute};
use itertools::Itertools;
use std::rc::Rc;

/// One way to run an op.
pub(crate) struct Choice {
    /// The op as it runs: it may take its operands in reverse, or give partial results.
    pub op: Op,
    pub swapped: bool,
    /// The types that it wants, in the order of the original operands.
    pub inputs: Vec<TypeId>,
    pub partials: Option<Partials>,
    pub output: TypeId,
    /// All but the cost of getting the operands.
    pub score: Score,
}

/// Partial results where they are computed, and where they are summed.
#[derive(Clone, Copy)]
pub(crate) struct Partials {
    pub computed: TypeId,
    pub gathered: TypeId,
}

/// An operand as the search finds it.
pub(crate) struct Operand {
    pub ty: TensorType,
    pub origin: Origin,
    /// Its layout, if it is on tiles already.
    pub layout: Option<Layout>,
}

impl Space<'_> {
    /// The ways to run `task` when its operands are on tiles as `current`.
    pub fn choices_for(&mut self, task: Task, current: &[Option<TypeId>]) -> Vec<Rc<Choice>> {
        let graph = self.graph;
        let node = match task {
            Task::Node(id) => Some(&graph[id]),
            Task::Output(_) => None,
        };
        let ids = task.operands(self);
        let described = ids
            .iter()
            .zip(current)
            .map(|(&id, &current)| (graph[id].ty.clone(), self.origins[id], current));
        let situation = (node.map(|node| node.op.clone()), described.collect_vec());
        if let Some(known) = self.choices.get(&situation) {
            return known.clone();
        }
        let operand = |(ty, origin, current): &(TensorType, Origin, Option<TypeId>)| Operand {
            ty: ty.clone(),
            origin: *origin,
            layout: current.map(|id| self.ty(id).layout.clone()),
        };
        let operands = situation.1.iter().map(operand).collect_vec();
        let own = match node.map(|node| (&node.op, &node.ty)) {
            None => self.output_choices(&operands[0]),
            Some((Op::Contract { axes, partials: None }, result)) => {
                product::choices(self, axes, &operands, result)
            }
            Some((&Op::Gather { axis, partials: None }, result)) => {
                gather::choices(self, axis, &operands, result)
            }
            Some((op @ &Op::OneHot { axis, .. }, result)) => {
                one_hot::choices(self, op, axis, &operands, result)
            }
            Some((op, result)) if op.is_movement() => {
                movement::choices(self, op, &operands, result)
            }
            Some((op @ Op::Cast(to), result)) if to.is_f8() => {
                let mut choices = quantise::choices(self, op, &operands[0], result);
                choices.extend(elementwise::choices(self, op, &operands, result));
                choices
            }
            Some((op, result)) => elementwise::choices(self, op, &operands, result),
        };
        let mut choices = own.into_iter().map(Rc::new).collect_vec();
        // Besides what the operands' layouts suggest, there is all that ignores them.
        let is_movement = node.is_none_or(|node| node.op.is_movement());
        if !is_movement && current.iter().any(Option::is_some) {
            choices.extend(self.choices_for(task, &vec![None; current.len()]));
        }
        self.choices.entry(situation).or_insert(choices).clone()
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
        let deliver = |layout| {
            let ty = self.intern(&value.ty, layout);
            Choice::new(&Op::Relayout, vec![ty], ty, self.prices.resident(self.bytes(ty)))
        };
        layouts.into_iter().map(deliver).collect()
    }

    /// The score of the kernel that lowering picks for these types, if it has one.
    fn kernel_score(&self, op: &Op, inputs: &[TypeId], output: TypeId) -> Option<Score> {
        let bytes = inputs.iter().chain([&output]).map(|&ty| self.bytes(ty)).sum();
        let (inputs, output) =
            (inputs.iter().map(|&ty| self.ty(ty)).collect_vec(), self.ty(output));
        let inputs: Vec<&BufferType> = inputs.iter().map(Rc::as_ref).collect();
        let (kernel, geometry) = ipu_lower::kernel_of(op, &inputs, &output, self.target).ok()?;
        // Shards that no tile could hold have no calls to price.
        let cycles = if bytes > 4.0 * self.target.memory.usable.len() as f64 {
            bytes
        } else {
            Compute { kernel: &kernel, geometry: &geometry, inputs: &inputs, output: &output }
                .worst_cycles(self.target) as f64
        };
        Some(cycles + self.prices.working(bytes))
    }
}

impl Choice {
    fn new(op: &Op, inputs: Vec<TypeId>, output: TypeId, score: Score) -> Self {
        Self { op: op.clone(), swapped: false, inputs, partials: None, output, score }
    }
}
