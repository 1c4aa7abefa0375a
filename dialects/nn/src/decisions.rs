//! Where the last bit of a float can change an answer by more than a bit.

use crate::{Binary, Graph, NodeId, Op, Unary};

/// How many ops may stand between a hinge's operand and its other arm, as in an ELU.
const LONGEST_ARM: usize = 4;

impl Graph {
    /// For each node, whether a floor, a comparison or another op that makes integers of floats depends on it.
    ///
    /// A test for NaN does not count, nor does the sign test of a function like leaky ReLU.
    pub fn feeds_decision(&self) -> Vec<bool> {
        let mut is_felt = vec![false; self.nodes().len()];
        self.outputs.iter().for_each(|output| is_felt[output.node] = true);
        for (id, node) in self.nodes().iter().enumerate() {
            let skipped = usize::from(self.is_hinge(id));
            node.operands[skipped..].iter().for_each(|&operand| is_felt[operand] = true);
        }
        let deciding = self.nodes().iter().zip(is_felt).filter(|(node, is_felt)| match node.op {
            Op::Unary(Unary::Floor) => true,
            Op::Defined(ref op) if op.signature().is_approximate() => false,
            Op::Cast(_) | Op::Defined(_) => !node.ty.dtype.is_float(),
            Op::Binary(function) if function.is_comparison() => {
                *is_felt && node.operands[0] != node.operands[1]
            }
            _ => false,
        });
        let operands = deciding.flat_map(|(node, _)| node.operands.iter().copied());
        self.needed_by(operands.filter(|&id| self[id].ty.dtype.is_float()))
    }

    /// Whether a node chooses by the sign of `x` between `x` and what is also 0 where `x` is.
    fn is_hinge(&self, id: NodeId) -> bool {
        let (Op::Select, &[test, yes, no]) = (&self[id].op, &self[id].operands[..]) else {
            return false;
        };
        let (Op::Binary(Binary::Less | Binary::LessEqual), &[a, b]) =
            (&self[test].op, &self[test].operands[..])
        else {
            return false;
        };
        let x = if self.is_uniform(a, 0.0) { b } else { a };
        (self.is_uniform(a, 0.0) || self.is_uniform(b, 0.0))
            && [yes, no].iter().all(|&arm| self.vanishes_with(arm, x, LONGEST_ARM))
    }

    fn vanishes_with(&self, id: NodeId, x: NodeId, depth: usize) -> bool {
        let vanishes = |id| depth > 0 && self.vanishes_with(id, x, depth - 1);
        match (&self[id].op, &self[id].operands[..]) {
            _ if id == x || self.is_uniform(id, 0.0) => true,
            (Op::Cast(_), &[operand]) => vanishes(operand),
            (Op::Binary(Binary::Mul), &[a, b]) => vanishes(a) || vanishes(b),
            (Op::Binary(Binary::Sub), &[power, one]) => {
                self[power].op == Op::Unary(Unary::Exp)
                    && self.is_uniform(one, 1.0)
                    && vanishes(self[power].operands[0])
            }
            _ => false,
        }
    }

    fn is_uniform(&self, id: NodeId, value: f32) -> bool {
        matches!(&self[id].op, Op::Constant(all) if all.to_f32().iter().all(|&it| it == value))
    }
}
