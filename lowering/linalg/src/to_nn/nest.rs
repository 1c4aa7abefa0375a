//! A nest of loops, and the values that a scalar takes in it.

use crate::to_nn::{Fallible, builder::Builder};
use ipu_nn::{MAX_RANK, NodeId};
use itertools::Itertools;

/// The loop that an axis follows. `None` is an axis of extent 1 that follows none.
pub type Label = Option<usize>;

/// A scalar, in every iteration at once. It is the same along the loops that it lacks.
#[derive(Clone)]
pub struct Field {
    pub node: NodeId,
    /// One for each axis of the node.
    pub labels: Vec<Label>,
}

pub struct Nest {
    pub extents: Vec<usize>,
    /// The axes of a field that is made from others with different ones.
    pub order: Vec<Label>,
    /// The loops that the results lack.
    pub reduced: Vec<usize>,
}

impl Nest {
    pub fn parallel(shape: &[usize]) -> Self {
        Self::new(shape.to_vec(), &(0..shape.len()).map(Some).collect_vec())
    }

    /// `result` are the axes of what the loops write.
    pub fn new(extents: Vec<usize>, result: &[Label]) -> Self {
        let loops = 0..extents.len();
        let reduced = loops.clone().filter(|&it| !result.contains(&Some(it))).collect_vec();
        let is_kept = |&it: &usize| extents.len() <= MAX_RANK || extents[it] > 1;
        let order = match reduced.is_empty() {
            true => result.to_vec(),
            false => loops.filter(is_kept).map(Some).collect(),
        };
        Self { extents, order, reduced }
    }

    pub fn extent(&self, label: Label) -> usize {
        label.map_or(1, |it| self.extents[it])
    }

    pub fn shape(&self, labels: &[Label]) -> Vec<usize> {
        labels.iter().map(|&label| self.extent(label)).collect()
    }

    /// The loops among `labels` that run more than once.
    pub fn long(&self, labels: &[Label]) -> Vec<Label> {
        labels.iter().copied().filter(|&label| self.extent(label) > 1).collect()
    }

    /// The field's node with an axis for each of `order`, which has all of its long loops.
    pub fn arrange(
        &self,
        builder: &mut Builder,
        field: &Field,
        order: &[Label],
    ) -> Fallible<NodeId> {
        let wanted = order.iter().map(|it| it.filter(|_| field.labels.contains(it))).collect_vec();
        let long = self.long(&field.labels);
        if long.len() != self.long(&wanted).len() {
            return Err("has results with different indexing maps".into());
        }
        if long == self.long(&wanted) {
            return builder.reshape(field.node, &self.shape(&wanted));
        }
        let own = match field.labels.len() == order.len() {
            true => field.labels.clone(),
            false => [vec![None; order.len() - long.len()], long].concat(),
        };
        let node = builder.reshape(field.node, &self.shape(&own))?;
        let mut short = own.iter().positions(|&label| self.extent(label) == 1);
        let source = |label: &Label| match self.extent(*label) {
            1 => short.next(),
            _ => own.iter().position(|it| it == label),
        };
        builder.transpose(node, wanted.iter().filter_map(source).collect())
    }

    /// Lines fields up so that they broadcast, and applies the elementwise `function` to them.
    pub fn map(
        &self,
        builder: &mut Builder,
        fields: &[Field],
        function: impl FnOnce(&mut Builder, &[NodeId]) -> Fallible<NodeId>,
    ) -> Fallible<Field> {
        let varying =
            fields.iter().filter(|it| builder.known_scalar(it.node).is_none()).collect_vec();
        let is_used = |label: &Label| varying.iter().any(|field| field.labels.contains(label));
        let shared = varying.iter().map(|field| &field.labels).all_equal_value().ok();
        let order =
            shared.unwrap_or(&self.order).iter().map(|it| it.filter(|_| is_used(it))).collect_vec();
        let mut nodes = Vec::new();
        for field in fields {
            let has = |label: &Label| label.filter(|_| field.labels.contains(label));
            let wanted = order.iter().map(has).collect_vec();
            // Leading axes broadcast without being there.
            let fits = self.long(&wanted) == self.long(&field.labels)
                && self.shape(&wanted).ends_with(&self.shape(&field.labels));
            nodes.push(match builder.known_scalar(field.node) {
                Some(_) => builder.reshape(field.node, &[])?,
                None if fits => field.node,
                None => self.arrange(builder, field, &order)?,
            });
        }
        let node = function(builder, &nodes)?;
        let shape = builder.shape(node);
        let labels = order[order.len() - shape.len()..].iter().zip(shape);
        let labels = labels.map(|(&label, extent)| label.filter(|_| self.extent(label) == extent));
        Ok(Field { node, labels: labels.collect() })
    }
}
