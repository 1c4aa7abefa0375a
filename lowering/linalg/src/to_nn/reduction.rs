//! Joins the values of a field along some of its loops.

use crate::to_nn::nest::{Field, Label, Nest};
use crate::to_nn::recover;
use crate::to_nn::{Fallible, builder::Builder, movement::Lazy, scalar};
use ipu_nn::{Binary, NodeId};
use ipu_ops::nn::Reduction;

/// Up to this many taps are joined elementwise, which keeps the channels in their groups.
const MOST_SEPARATE_TAPS: usize = 5;

const ASSOCIATIVE: [&str; 15] = [
    "addf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf", "addi", "muli", "maxsi", "minsi",
    "maxui", "minui", "andi", "ori", "xori",
];

/// The mnemonic of an arith op that may join its operands in any order.
#[derive(Clone, Copy)]
pub struct Combiner(&'static str);

impl Combiner {
    pub const SUM: Self = Self("addf");

    pub fn named(name: &str) -> Option<Self> {
        ASSOCIATIVE.into_iter().find(|&it| name.strip_prefix("arith.") == Some(it)).map(Self)
    }

    fn join(self, builder: &mut Builder, a: NodeId, b: NodeId) -> Fallible<NodeId> {
        let function =
            scalar::Function { mnemonic: self.0, predicate: None, dtype: builder.dtype(a) };
        function.apply(builder, &[a, b])
    }

    /// `loops` all run more than once. Those in `taps` run over a window.
    pub fn reduce(
        self,
        nest: &Nest,
        builder: &mut Builder,
        mut field: Field,
        loops: &[Label],
        taps: &[usize],
    ) -> Fallible<Field> {
        for label in loops.iter().rev() {
            if !field.labels.contains(label) {
                let shape = builder.shape(field.node);
                let node = builder.reshape(field.node, &[&shape[..], &[1]].concat())?;
                field.labels.push(*label);
                field.node = builder.expanded(&Lazy { node, shape: nest.shape(&field.labels) })?;
            }
            let axis = field.labels.iter().take_while(|own| *own != label).count();
            let is_few = nest.extent(*label) <= MOST_SEPARATE_TAPS
                && label.is_some_and(|it| taps.contains(&it));
            field.node = match is_few {
                true => self.by_halves(builder, field.node, axis)?,
                false => self.along(builder, field.node, axis)?,
            };
            field.labels[axis] = None;
        }
        Ok(field)
    }

    fn along(self, builder: &mut Builder, x: NodeId, axis: usize) -> Fallible<NodeId> {
        match self.0 {
            "addf" => builder.op(recover::reduce(Reduction::Sum, axis), &[x]),
            "maximumf" => builder.op(recover::reduce(Reduction::Max, axis), &[x]),
            "maxnumf" => {
                let is_number = builder.binary(Binary::Equal, x, x)?;
                let lowest = builder.number(builder.dtype(x), f32::NEG_INFINITY)?;
                let numbers = builder.select(is_number, x, lowest)?;
                Self("maximumf").along(builder, numbers, axis)
            }
            "minimumf" | "minnumf" => {
                let opposite = Self(if self.0 == "minimumf" { "maximumf" } else { "maxnumf" });
                let negated = builder.negate(x)?;
                let largest = opposite.along(builder, negated, axis)?;
                builder.negate(largest)
            }
            _ => self.by_halves(builder, x, axis),
        }
    }

    fn by_halves(self, builder: &mut Builder, x: NodeId, axis: usize) -> Fallible<NodeId> {
        let extent = builder.shape(x)[axis];
        if extent == 1 {
            return Ok(x);
        }
        let half = extent / 2;
        let (low, high) = (builder.part(x, axis, 0..half)?, builder.part(x, axis, half..2 * half)?);
        let odd =
            (extent % 2 == 1).then(|| builder.part(x, axis, extent - 1..extent)).transpose()?;
        let pairs = self.join(builder, low, high)?;
        let joined = self.by_halves(builder, pairs, axis)?;
        odd.map_or(Ok(joined), |odd| self.join(builder, joined, odd))
    }

    /// A fold that skips NaNs gives an infinity for a row of nothing else, which is right only if
    /// it started from a number. Otherwise that is multiplied by 0.
    pub fn keeping_nan(
        self,
        nest: &Nest,
        builder: &mut Builder,
        [terms, total, old]: [&Field; 3],
        loops: &[Label],
    ) -> Fallible<Field> {
        let is_number = builder.known_number(old.node).is_some_and(|it| !it.is_nan());
        if is_number || !matches!(self.0, "maxnumf" | "minnumf") {
            return Ok(total.clone());
        }
        let is_number = builder.binary(Binary::Equal, terms.node, terms.node)?;
        let node = builder.cast(is_number, builder.dtype(terms.node))?;
        let any =
            Self("maximumf").reduce(nest, builder, Field { node, ..terms.clone() }, loops, &[])?;
        nest.map(builder, &[total.clone(), any], |builder, x| {
            builder.binary(Binary::Mul, x[0], x[1])
        })
    }

    /// Joins in the value that the result started from.
    pub fn with_old(
        self,
        nest: &Nest,
        builder: &mut Builder,
        total: Field,
        old: Field,
    ) -> Fallible<Field> {
        let is_neutral = builder.known_number(old.node).is_some_and(|value| match self.0 {
            "addf" | "addi" | "ori" | "xori" => value == 0.0,
            "mulf" | "muli" => value == 1.0,
            "maxnumf" | "minnumf" if value.is_nan() => true,
            "maximumf" | "maxnumf" => value == f32::NEG_INFINITY,
            "minimumf" | "minnumf" => value == f32::INFINITY,
            _ => false,
        });
        if is_neutral {
            return Ok(total);
        }
        nest.map(builder, &[total, old], |builder, x| self.join(builder, x[0], x[1]))
    }
}
