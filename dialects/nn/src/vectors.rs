//! Products in which an operand has no axis of its own, as a vector in `mk,k->m` has none.

use crate::{Error, Graph, Location, NodeId, Op};

impl Graph {
    /// Adds any contraction of two tensors that have no layouts. An operand with no letter of its own
    /// is given an axis of one element, which the result then loses.
    pub fn push_product(
        &mut self,
        axes: &str,
        operands: [NodeId; 2],
        location: &Location,
    ) -> Result<NodeId, Error> {
        let invalid = |rule: String| Error::invalid(location, format!("nn.contract: {rule}"));
        let parts =
            axes.split_once("->").and_then(|(both, result)| Some((both.split_once(',')?, result)));
        let ((lhs, rhs), result) = parts.unwrap_or(((axes, ""), ""));
        let (mut letters, mut operands) = ([lhs, rhs].map(|it| it.trim().to_owned()), operands);
        let (mut spare, mut added) = (('a'..='z').filter(|it| !axes.contains(*it)), String::new());
        for (side, other) in [rhs, lhs].into_iter().enumerate() {
            if letters[side].chars().all(|it| other.contains(it)) {
                let (letter, shape) = (
                    spare.next().unwrap_or('a'),
                    [&self[operands[side]].ty.shape[..], &[1]].concat(),
                );
                operands[side] = self.push(Op::Reshape { shape }, &[operands[side]], location)?;
                letters[side].push(letter);
                added.push(letter);
            }
        }
        let whole = format!("{},{}->{}{added}", letters[0], letters[1], result.trim());
        let product =
            self.push(Op::contract(whole.parse().map_err(invalid)?), &operands, location)?;
        let shape = self[product].ty.shape[..self[product].ty.rank() - added.len()].to_vec();
        if added.is_empty() {
            Ok(product)
        } else {
            self.push(Op::Reshape { shape }, &[product], location)
        }
    }
}
