//! Roughly the least that a choice adds to a state, which is quicker to find than its price.

use crate::choice::Choice;
use crate::cost::{Budget, Cost, Price};
use crate::fusion::may_fuse;
use crate::moves::{CONTENTION, phase_cycles};
use crate::space::Space;
use crate::state::State;
use crate::supply::Supply;
use crate::tasks::{Task, Use};
use crate::types::{Origin, TypeId};
use smallvec::SmallVec;
use std::rc::Rc;

/// The choice's part of it.
pub(super) struct Floor {
    pub score: f64,
    /// Cycles that it may save by running in the vertex of an operand.
    fused: f64,
    /// Its weights.
    resident: f64,
    working: f64,
    wanted: SmallVec<[Wanted; 3]>,
}

struct Wanted {
    ty: TypeId,
    cut: u64,
    /// If it comes from other tiles.
    receiving: f64,
}

/// The state's part.
pub(super) struct Start {
    /// Of all but the tensors that come and go.
    score: f64,
    working: f64,
    /// The live tensors that the task does not read.
    idle: f64,
    /// What the budget leaves for those.
    spare: f64,
    price: Price,
    /// The newest tensor, if the task leaves it for a later op that could share its vertex.
    pub beside: Option<TypeId>,
    held: SmallVec<[Option<Held>; 3]>,
}

struct Held {
    /// As it is, and as it was last converted.
    cuts: [u64; 2],
    /// Its type, if its vertex could do more.
    fusable: Option<TypeId>,
    sending: f64,
    barrier: f64,
}

impl Floor {
    pub fn of(space: &mut Space, task: &Task, choice: &Choice, price: Price) -> Self {
        let (trips, cycles) = (task.trips, choice.cost.cycles * task.trips);
        let mut floor = Self {
            score: price.score(&Cost { cycles, working: 0.0, ..choice.cost }),
            fused: if may_fuse(&choice.op) { cycles } else { 0.0 },
            working: choice.cost.working,
            resident: 0.0,
            wanted: SmallVec::new(),
        };
        for (index, (one, &need)) in task.operands.iter().zip(&choice.inputs).enumerate() {
            let traits = space.types.traits(need.ty);
            let is_new = task.operands[..index].iter().all(|other| other.value != one.value);
            let pieces =
                need.passes.map_or(1.0, |(_, passes)| (passes.extent / passes.longest()) as f64);
            let times = if one.is_hoisted(need, &space.types) { 1.0 } else { pieces * trips };
            let receiving = f64::from(is_new) * traits.receiving_cycles() * times;
            floor.wanted.push(Wanted { ty: need.ty, cut: traits.cut, receiving });
            floor.working += f64::from(is_new) * traits.bytes;
            if one.origin == Origin::Weight {
                let phase = phase_cycles(space.types.target);
                let score = |supply: &Rc<Supply>| {
                    let cycles = (supply.cost.cycles - supply.phases * phase) * trips;
                    let resident = supply.cost.resident * one.weights;
                    price.score(&Cost { cycles, resident, working: 0.0, ..supply.cost })
                };
                let supplies = space.supplies(one.source, need);
                floor.score += supplies.iter().map(score).fold(f64::INFINITY, f64::min);
                let resident = supplies.iter().map(|it| it.cost.resident * one.weights);
                floor.resident += resident.fold(f64::INFINITY, f64::min);
            }
        }
        floor.working = floor.working.max(choice.later);
        floor
    }

    /// Its weights, and the tensors that come and go.
    pub fn bytes(&self) -> [f64; 2] {
        [self.resident, self.working]
    }
}

impl Start {
    pub fn of(space: &Space, task: &Task, state: &State, price: Price, budget: &Budget) -> Self {
        let held = |one: &Use| {
            let live = state.find(one.value).filter(|live| !live.is_loose)?;
            let types = [live.ty, live.converted.unwrap_or(live.ty)];
            let [sending, barrier] = state.least_leaving(live, task, &space.types);
            let cuts = types.map(|it| space.types.traits(it).cut);
            Some(Held { cuts, fusable: live.chain.map(|_| live.ty), sending, barrier })
        };
        let idle =
            state.live.iter().filter(|live| task.operands.iter().all(|it| it.value != live.value));
        let fixed = Cost { working: 0.0, ..state.cost };
        Self {
            score: price.score(&fixed),
            working: state.cost.working,
            idle: idle.clone().map(|it| space.types.bytes(it.ty)).sum(),
            spare: budget.bytes - budget.peak(&fixed) - task.later_weights,
            price,
            beside: idle.clone().next_back().filter(|it| it.chain.is_some()).map(|it| it.ty),
            held: task.operands.iter().map(held).collect(),
        }
    }

    /// The floor on the plan's score after the choice, leaving out the tensors that come and go.
    pub fn lasting(&self, floor: &Floor) -> f64 {
        let (mut score, mut barrier, mut fused) = (self.score + floor.score, 0.0f64, 0.0);
        for (wanted, held) in floor.wanted.iter().zip(&self.held) {
            let Some(held) = held else { continue };
            if held.fusable == Some(wanted.ty) {
                fused = floor.fused;
            } else if wanted.receiving > 0.0 && !held.cuts.contains(&wanted.cut) {
                score += CONTENTION * wanted.receiving.max(held.sending);
                barrier = barrier.max(held.barrier);
            }
        }
        score + barrier - fused
    }

    /// What those add, and the budget, if the choice needs so many [bytes](Floor::bytes).
    pub fn passing(&self, [resident, working]: [f64; 2]) -> f64 {
        let excess = (resident + (working + self.idle).max(self.working) - self.spare).max(0.0);
        self.price.0 * self.working + Budget::PENALTY * excess
    }
}
