//! Any instruction of a replay, on any values, by its one definition.

use super::Kept;
use super::dataflow::{Slot, Step};
use super::replay::{Slots, Team};
use crate::amp::Weights;
use crate::threads::Flow;
use ipu_isa::Lane;

#[multiversion::multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512dq+avx512vl",
    "x86_64+avx2+fma"
))]
pub(super) fn execute(
    it: &Kept,
    step: &Step<Slot>,
    slots: &mut Slots,
    team: &mut Team,
    weights: &mut Weights,
) {
    // A broadcast comes first. If the other operand has the same register, that brings back all of it.
    for (&(register, _), slot) in it.reads.iter().zip(step.reads) {
        team.set(register.into(), slots[usize::from(slot)]);
    }
    if it.lane == Lane::Main {
        let outcome = team.calculate(&it.decoded, (0, 0), None);
        assert!(matches!(outcome, Ok(Flow::Next)), "it ran when it was recorded");
    } else {
        assert!(team.compute(&it.decoded, weights).is_ok(), "it ran when it was recorded");
        team.retire(&it.decoded);
    }
    for (&register, slot) in it.writes.iter().zip(step.writes) {
        slots[usize::from(slot)] = team.get(register.into());
    }
}
