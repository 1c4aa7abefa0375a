//! The attributes of an op that has a definition in `ipu-ops`.

use super::Operation;
use super::attributes::{Attributes, required};
use ipu_nn::{Float, Op};
use ipu_ops::{Attribute, Definitions};
use melior::ir::operation::OperationLike;

pub struct Source<'c>(pub Operation<'c>);

impl ipu_ops::Attributes for Source<'_> {
    fn integer(&self, name: &str) -> Result<i64, String> {
        required(self.0, name)
    }

    fn index(&self, name: &str) -> Result<usize, String> {
        required(self.0, name)
    }

    fn float(&self, name: &str) -> Result<f32, String> {
        required(self.0, name).map(Float::get)
    }

    fn text(&self, name: &str) -> Result<String, String> {
        required(self.0, name)
    }

    fn integers(&self, name: &str) -> Result<Vec<i64>, String> {
        required(self.0, name)
    }

    fn flag(&self, name: &str) -> bool {
        self.0.has_attribute(name)
    }
}

pub fn write<'c, 'e>(none: Attributes<'c, 'e>, op: &Op) -> Result<Attributes<'c, 'e>, String> {
    let attributes = op.definition().ok_or("has no definition")?.attributes();
    attributes.into_iter().try_fold(none, |so_far, (name, value)| match value {
        Attribute::Integer(value) => so_far.with(name, &value),
        Attribute::Float(value) => so_far.with(name, &Float::new(value)),
        Attribute::Text(value) => so_far.with(name, &value),
        Attribute::Integers(values) => so_far.with(name, &values),
        Attribute::Flag => Ok(so_far.with_flag(name, true)),
    })
}
