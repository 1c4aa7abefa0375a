//! The e-graph's language, and what is known about each class.

use egg::{Analysis, DidMerge, FromOp, Id, Language};
use ipu_nn::{Op, Tensor, TensorType};
use std::{borrow::Cow, convert::Infallible};

pub type EGraph = egg::EGraph<Term, Inference>;

/// Names are strings, not egg's symbols, whose order depends on what was interned first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Term {
    /// An index into [`Inference::ops`]. As a child, a pattern can bind it to a variable.
    Attributes(usize),
    /// A mnemonic and its operands, then its attributes unless it is `Unary` or `Binary`.
    Op(Cow<'static, str>, Vec<Id>),
}

impl Language for Term {
    type Discriminant = Cow<'static, str>;

    fn discriminant(&self) -> Self::Discriminant {
        match self {
            Self::Attributes(_) => Cow::Borrowed(""),
            Self::Op(mnemonic, _) => mnemonic.clone(),
        }
    }

    fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Op(a, left), Self::Op(b, right)) => a == b && left.len() == right.len(),
            _ => self == other,
        }
    }

    fn children(&self) -> &[Id] {
        match self {
            Self::Attributes(_) => &[],
            Self::Op(_, children) => children,
        }
    }

    fn children_mut(&mut self) -> &mut [Id] {
        match self {
            Self::Attributes(_) => &mut [],
            Self::Op(_, children) => children,
        }
    }
}

impl FromOp for Term {
    type Error = Infallible;

    fn from_op(mnemonic: &str, children: Vec<Id>) -> Result<Self, Infallible> {
        Ok(Self::Op(Cow::Owned(mnemonic.to_owned()), children))
    }
}

/// The `Unary` or `Binary` op of this name.
pub fn arithmetic(mnemonic: &str) -> Option<Op> {
    mnemonic.parse().map(Op::Binary).or_else(|_| mnemonic.parse().map(Op::Unary)).ok()
}

/// The op and operands that `term` stands for, unless it is a set of attributes.
pub fn decode<'a>(egraph: &'a EGraph, term: &'a Term) -> Option<(Cow<'a, Op>, &'a [Id])> {
    let Term::Op(mnemonic, children) = term else { return None };
    let (&last, operands) = children.split_last()?;
    match attributes(egraph, last) {
        Some(op) => Some((Cow::Borrowed(op), operands)),
        None => Some((Cow::Owned(arithmetic(mnemonic)?), children)),
    }
}

/// The op whose attributes `class` holds, if it holds any.
pub fn attributes(egraph: &EGraph, class: Id) -> Option<&Op> {
    match egraph[class].nodes[..] {
        [Term::Attributes(index)] => Some(&egraph.analysis.ops[index]),
        _ => None,
    }
}

/// What is known about the tensor that `class` stands for.
pub fn facts(egraph: &EGraph, class: Id) -> &Facts {
    egraph[class].data.as_ref().expect("operands and results are tensors, not attributes")
}

#[derive(Clone, Debug, PartialEq)]
pub struct Facts {
    pub ty: TensorType,
    /// It depends on weights and constants alone.
    pub known_ahead: bool,
    /// A scalar that every element equals.
    pub uniform: Option<Tensor>,
}

/// Infers the [`Facts`] of each class.
#[derive(Default)]
pub struct Inference {
    pub ops: Vec<Op>,
}

impl Analysis<Term> for Inference {
    /// `None` for attributes.
    type Data = Option<Facts>;

    fn make(egraph: &mut EGraph, term: &Term, _: Id) -> Self::Data {
        let (op, operands) = decode(egraph, term)?;
        let operands: Vec<_> = operands.iter().map(|&id| facts(egraph, id)).collect();
        let types: Vec<_> = operands.iter().map(|operand| &operand.ty).collect();
        Some(Facts {
            ty: op.result_type(&types).expect("terms are checked before they are added"),
            known_ahead: !matches!(*op, Op::Input { .. })
                && operands.iter().all(|operand| operand.known_ahead),
            uniform: uniform(&op, &operands),
        })
    }

    /// Rules join run-time values of one type, so both sides already agree.
    fn merge(&mut self, kept: &mut Self::Data, other: Self::Data) -> DidMerge {
        debug_assert_eq!(*kept, other);
        DidMerge(false, false)
    }
}

fn uniform(op: &Op, operands: &[&Facts]) -> Option<Tensor> {
    match op {
        Op::Constant(tensor) => {
            let dtype = tensor.ty().dtype;
            let first = tensor.bytes().slice(..dtype.bytes());
            let is_uniform = tensor.bytes().chunks(dtype.bytes()).all(|element| element == first);
            is_uniform.then(|| Tensor::from_bytes(TensorType::new(dtype, []), first))
        }
        Op::Reshape { .. } | Op::Transpose { .. } | Op::Slice { .. } => operands[0].uniform.clone(),
        _ if op.is_elementwise() => {
            let scalars = operands.iter().map(|operand| operand.uniform.as_ref());
            ipu_reference::apply(op, &scalars.collect::<Option<Vec<_>>>()?).ok()
        }
        _ => None,
    }
}
