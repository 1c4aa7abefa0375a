//! Sums of products.

use crate::to_nn::nest::{Field, Label, Nest};
use crate::to_nn::{Fallible, builder::Builder, reduction::Combiner};
use ipu_nn::{Binary, Einsum, Op};
use itertools::Itertools;

impl Nest {
    /// Sums over the long loops `summed`. `result` is the order of axes that the caller wants.
    pub fn sum_of_products(
        &self,
        builder: &mut Builder,
        factors: [&Field; 2],
        summed: &[Label],
        result: &[Label],
    ) -> Fallible<Field> {
        let is_shared = |label: &Label| factors.iter().all(|it| it.labels.contains(label));
        let is_own =
            |label: &Label| !is_shared(label) && factors.iter().any(|it| it.labels.contains(label));
        // Without a row or a column, as in a sum of squares, no factor is used twice.
        if summed.is_empty()
            || !summed.iter().all(is_shared)
            || !self.long(result).iter().any(is_own)
        {
            let factors = factors.map(Field::clone);
            let products =
                self.map(builder, &factors, |builder, x| builder.binary(Binary::Mul, x[0], x[1]))?;
            return Combiner::SUM.reduce(self, builder, products, summed, &[]);
        }
        let is_kept =
            |label: &Label| label.is_some() && (result.contains(label) || summed.contains(label));
        let [mut lhs, mut rhs] =
            factors.map(|it| it.labels.iter().copied().filter(is_kept).collect_vec());
        let mut labels =
            result.iter().copied().filter(|it| lhs.contains(it) || rhs.contains(it)).collect_vec();
        // A matrix unit needs both rows and columns, so a vector gets an axis of extent 1.
        if lhs.iter().all(is_shared) {
            lhs.insert(0, None);
            labels.insert(0, None);
        } else if rhs.iter().all(is_shared) {
            rhs.push(None);
            labels.push(None);
        }
        let all = lhs.iter().chain(&rhs).unique().collect_vec();
        let letters = |axes: &[Label]| {
            axes.iter()
                .map(|label| all.iter().take_while(|it| **it != label).count() as u8)
                .collect_vec()
        };
        let axes = Einsum::new(&letters(&lhs), &letters(&rhs), &letters(&labels))?;
        let a = builder.reshape(factors[0].node, &self.shape(&lhs))?;
        let b = builder.reshape(factors[1].node, &self.shape(&rhs))?;
        Ok(Field { node: builder.op(Op::contract(axes), &[a, b])?, labels })
    }
}
