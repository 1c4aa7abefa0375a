//! What a rule sees of a match, and what it gives back.

use crate::term::{self, EGraph, Facts};
use egg::{ENodeOrVar, Id, PatternAst, Subst};
use ipu_nn::{Binary, DType, Einsum, Op, Tensor, TensorType};
use std::borrow::Cow;

/// A small tree of new ops over existing classes.
#[derive(Clone, Debug)]
pub enum Expr {
    /// A value that a pattern has bound.
    Class(Id),
    /// A new op, and its operands.
    Op(Op, Vec<Expr>),
}

impl Expr {
    /// `op` of `operands`.
    pub fn op(op: Op, operands: impl Into<Vec<Self>>) -> Self {
        Self::Op(op, operands.into())
    }

    /// `function` of `a` and `b`.
    pub fn binary(function: Binary, a: Self, b: Self) -> Self {
        Self::op(Op::Binary(function), [a, b])
    }

    pub(crate) fn filled(ty: TensorType, value: f32) -> Self {
        let values = vec![value; ty.elements()];
        Self::op(Op::Constant(Tensor::from_f32(ty, &values)), [])
    }

    /// The type of the result, if every op is well typed.
    pub(crate) fn ty(&self, egraph: &EGraph) -> Option<TensorType> {
        match self {
            Self::Class(class) => Some(term::facts(egraph, *class).ty.clone()),
            Self::Op(op, operands) => {
                let types: Option<Vec<_>> = operands.iter().map(|expr| expr.ty(egraph)).collect();
                op.result_type(&types?.iter().collect::<Vec<_>>()).ok()
            }
        }
    }
}

/// One place where a rule's pattern matched.
pub struct Match<'a> {
    pub(crate) egraph: &'a EGraph,
    pub(crate) pattern: &'a PatternAst<term::Term>,
    pub(crate) bindings: &'a Subst,
    pub(crate) root: Id,
}

impl Match<'_> {
    fn class(&self, variable: &str) -> Option<Id> {
        self.bindings.get(variable.parse().ok()?).copied()
    }

    /// Whether this spelling of the pattern has `variable`.
    pub fn binds(&self, variable: &str) -> bool {
        self.class(variable).is_some()
    }

    /// The value that `variable` is bound to.
    pub fn value(&self, variable: &str) -> Option<Expr> {
        self.class(variable).map(Expr::Class)
    }

    /// `variable`, if it is known ahead.
    pub fn weight(&self, variable: &str) -> Option<Expr> {
        self.value(variable).filter(|_| self.facts(variable).is_some_and(|it| it.known_ahead))
    }

    /// Whether one way to compute `variable` is a contraction.
    pub(crate) fn is_product(&self, variable: &str) -> bool {
        self.ways(variable).any(|(op, _)| matches!(*op, Op::Contract { .. }))
    }

    /// The op and operands of each way to compute `variable`.
    pub(crate) fn ways(&self, variable: &str) -> impl Iterator<Item = (Cow<'_, Op>, &[Id])> {
        let terms = self.class(variable).into_iter().flat_map(|class| self.egraph[class].iter());
        terms.filter_map(|term| term::decode(self.egraph, term))
    }

    pub(crate) fn facts(&self, variable: &str) -> Option<&Facts> {
        self.egraph[self.class(variable)?].data.as_ref()
    }

    /// The shape of `variable`.
    pub fn shape(&self, variable: &str) -> Option<&[usize]> {
        Some(&self.facts(variable)?.ty.shape)
    }

    /// The type of the whole match.
    pub fn result(&self) -> &TensorType {
        &term::facts(self.egraph, self.root).ty
    }

    /// The op whose attributes `variable` is bound to.
    pub fn op(&self, variable: &str) -> Option<&Op> {
        term::attributes(self.egraph, self.class(variable)?)
    }

    /// The order of the transpose that `variable` is bound to.
    pub fn permutation(&self, variable: &str) -> Option<&[usize]> {
        match self.op(variable)? {
            Op::Transpose { permutation } => Some(permutation),
            _ => None,
        }
    }

    /// The axes of the contraction that `variable` is bound to.
    pub fn einsum(&self, variable: &str) -> Option<&Einsum> {
        match self.op(variable)? {
            Op::Contract { axes, partials: None, wide: false } => Some(axes),
            _ => None,
        }
    }

    /// The cast `?to`, or else the innermost `Unary` or `Binary` op of this spelling of the pattern.
    pub(crate) fn arithmetic(&self) -> Option<Op> {
        self.op("?to").cloned().or_else(|| {
            self.pattern.iter().find_map(|node| match node {
                ENodeOrVar::ENode(term::Term::Op(mnemonic, _)) => term::arithmetic(mnemonic),
                _ => None,
            })
        })
    }

    /// The float that every element of `variable` equals.
    pub fn scalar(&self, variable: &str) -> Option<f32> {
        let scalar = self.facts(variable)?.uniform.as_ref()?;
        scalar.ty().dtype.is_float().then(|| scalar.to_f32()[0])
    }

    pub(crate) fn is_false(&self, variable: &str) -> bool {
        let scalar = self.facts(variable).and_then(|facts| facts.uniform.as_ref());
        scalar.is_some_and(|it| it.ty().dtype == DType::Bool && it.to_i64() == [0])
    }

    /// Whether each of these variables that is bound is its number, rounded to its type.
    pub fn has_constants(&self, constants: &[(&str, f64)]) -> bool {
        constants.iter().all(|&(variable, exact)| {
            self.facts(variable).is_none_or(|facts| {
                let ty = TensorType::new(facts.ty.dtype, []);
                let rounded = Tensor::from_f32(ty, &[exact as f32]).to_f32()[0];
                // An exporter that works out an irrational in f32 may land on its other side.
                let brackets = |found: f32| {
                    f64::from(found.next_down()) < exact && exact < f64::from(found.next_up())
                };
                self.scalar(variable).is_some_and(|found| {
                    found == rounded || (facts.ty.dtype == DType::F32 && brackets(found))
                })
            })
        })
    }

    /// `variable` in another shape, and whether that takes a new reshape at run time.
    pub(crate) fn reshaped(&self, variable: &str, shape: &[usize]) -> Option<(Expr, bool)> {
        let class = self.class(variable)?;
        let reshapes = self.ways(variable).filter(|(op, _)| matches!(**op, Op::Reshape { .. }));
        let sources = reshapes.map(|(_, operands)| operands[0]);
        let has_shape = |class: &Id| term::facts(self.egraph, *class).ty.shape == shape;
        Some(match [class].into_iter().chain(sources).find(has_shape) {
            Some(existing) => (Expr::Class(existing), false),
            None => (
                Expr::op(Op::Reshape { shape: shape.to_vec() }, [Expr::Class(class)]),
                !self.facts(variable)?.known_ahead,
            ),
        })
    }
}
