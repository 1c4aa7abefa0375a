//! Reductions that compare each term with the best so far, and may note where it was: argmax.

use crate::to_nn::nest::{Field, Label, Nest};
use crate::to_nn::{Fallible, builder::Builder, reduction::Combiner, scalar};
use ipu_nn::{Binary, DType, NodeId};
use ipu_upstream::{Operation, ValueId};

/// `arith.cmpf`'s predicates.
const OGT: i64 = 2;
const OLT: i64 = 4;
const ORD: i64 = 7;
const UGT: i64 = 9;
const ULT: i64 = 11;

/// The condition under which a term replaces the best so far.
pub struct Search {
    pub term: ValueId,
    pub best: ValueId,
    condition: ValueId,
    predicate: i64,
}

pub fn defining(ops: &[Operation], value: ValueId) -> Option<(&Operation, &str, &[ValueId])> {
    let op = ops.iter().find(|op| op.results == [value])?;
    Some((op, &op.name, &op.operands))
}

/// The loop whose index `value` is.
pub fn loop_of(ops: &[Operation], value: ValueId) -> Label {
    match defining(ops, value)? {
        (_, "arith.index_cast", &[index]) => loop_of(ops, index),
        (op, "linalg.index", _) => op.integer("dim").ok()?.try_into().ok(),
        _ => None,
    }
}

impl Search {
    /// Either NaNs lose or, as tosa writes it, the first NaN wins.
    pub fn of(ops: &[Operation], condition: ValueId) -> Option<Self> {
        let comparison = |value| match defining(ops, value)? {
            (op, "arith.cmpf", &[a, b]) => Some((op.integer("predicate").ok()?, a, b)),
            _ => None,
        };
        let (predicate, term, best) = match defining(ops, condition)? {
            (_, "arith.andi", &[beats, is_number]) => {
                comparison(beats).filter(|&(it, _, best)| {
                    matches!(it, UGT | ULT) && comparison(is_number) == Some((ORD, best, best))
                })?
            }
            _ => comparison(condition).filter(|(it, ..)| matches!(*it, OGT | OLT))?,
        };
        Some(Self { term, best, condition, predicate })
    }

    fn combiner(&self) -> &'static str {
        match self.predicate {
            OGT => "arith.maxnumf",
            OLT => "arith.minnumf",
            UGT => "arith.maximumf",
            _ => "arith.minimumf",
        }
    }

    /// Whether `next`, the next value of `best`, is the better of it and the term.
    pub fn is_kept_by(&self, ops: &[Operation], next: ValueId) -> bool {
        let pair = [self.term, self.best];
        match defining(ops, next) {
            Some((_, "arith.select", operands)) => operands == [self.condition, pair[0], pair[1]],
            Some((_, name, &[a, b])) if [a, b] == pair || [b, a] == pair => match self.predicate {
                OGT | UGT => matches!(name, "arith.maximumf" | "arith.maxnumf"),
                _ => matches!(name, "arith.minimumf" | "arith.minnumf"),
            },
            _ => false,
        }
    }

    fn beats(&self, builder: &mut Builder, term: NodeId, best: NodeId) -> Fallible<NodeId> {
        let function = scalar::Function {
            mnemonic: "cmpf",
            predicate: Some(self.predicate),
            dtype: DType::Bool,
        };
        let (beats, is_number) =
            (function.apply(builder, &[term, best])?, builder.binary(Binary::Equal, best, best)?);
        builder.binary(Binary::Min, beats, is_number)
    }

    /// The best of `terms` along `loops` or, given their `positions`, where that first is.
    /// If it does not beat `start`, the result stays `old`.
    pub fn run(
        &self,
        nest: &Nest,
        builder: &mut Builder,
        [terms, start, old]: [Field; 3],
        positions: Option<Field>,
        loops: &[Label],
    ) -> Fallible<Field> {
        let named = |name| Combiner::named(name).ok_or("has no combiner");
        let best = named(self.combiner())?.reduce(nest, builder, terms.clone(), loops, &[])?;
        let mut found = best.clone();
        if let Some(positions) = positions {
            let last = nest.shape(loops).iter().product::<usize>() - 1;
            let hits = nest.map(builder, &[terms, best.clone(), positions], |builder, x| {
                let mut is_best = builder.binary(Binary::Equal, x[0], x[1])?;
                if matches!(self.predicate, UGT | ULT) {
                    let is_number = builder.binary(Binary::Equal, x[0], x[0])?;
                    let is_nan = builder.not(is_number)?;
                    is_best = builder.binary(Binary::Max, is_best, is_nan)?;
                }
                let last = builder.integer(builder.dtype(x[2]), last as i64)?;
                builder.select(is_best, x[2], last)
            })?;
            found = named("arith.minsi")?.reduce(nest, builder, hits, loops, &[])?;
        }
        nest.map(builder, &[best, start, found, old], |builder, x| {
            self.beats(builder, x[0], x[1]).and_then(|beats| builder.select(beats, x[2], x[3]))
        })
    }
}
