//! The definitions that the IR can name, and the way from a graph's op back to its definition.

use crate::nn::{
    Iota, LayerNorm, OneHot, Random, Reduce, Softmax, Splat, Standardise, TopK, Update,
};
use crate::{Attributes, OpDefinition};
use ipu_nn::{Defined, Op, Signature, TensorType};
use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;

type Reader = fn(&dyn Attributes, &TensorType) -> Result<Op, String>;

/// The definitions that the IR can name. By default, ours.
#[derive(Clone)]
pub struct Ops(BTreeMap<&'static str, Reader>);

impl Default for Ops {
    fn default() -> Self {
        let mut ops = Self(BTreeMap::new());
        ops.add::<Iota>();
        ops.add::<LayerNorm>();
        ops.add::<OneHot>();
        ops.add::<Random>();
        ops.add::<Reduce>();
        ops.add::<Softmax>();
        ops.add::<Splat>();
        ops.add::<Standardise>();
        ops.add::<TopK>();
        ops.add::<Update>();
        crate::nn::formulas::add_all(&mut ops);
        ops
    }
}

impl Ops {
    /// A name that is taken keeps its first meaning.
    pub fn add<T: OpDefinition>(&mut self) {
        let reader: Reader = |attributes, result| T::read(attributes, result).map(T::into_op);
        self.0.entry(T::name()).or_insert(reader);
    }

    /// With their dialects.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.keys().copied()
    }

    /// Whether an op has this name.
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Reads the op `name`, if there is one.
    pub fn read(
        &self,
        name: &str,
        attributes: &dyn Attributes,
        result: &TensorType,
    ) -> Option<Result<Op, String>> {
        self.0.get(name).map(|reader| reader(attributes, result))
    }
}

struct Instance {
    name: &'static str,
    definition: Box<dyn OpDefinition>,
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.definition.fmt(f)
    }
}

impl Signature for Instance {
    fn name(&self) -> &'static str {
        self.name
    }

    fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String> {
        self.definition.result_type(operands)
    }

    fn is_approximate(&self) -> bool {
        self.definition.is_approximate()
    }
}

pub(crate) fn wrap<T: OpDefinition>(definition: T) -> Op {
    Op::Defined(Defined::new(Instance { name: T::name(), definition: Box::new(definition) }))
}

/// Asks a graph's op for its definition.
pub trait Definitions {
    /// `None` for the ops that are variants of [`Op`].
    fn definition(&self) -> Option<&dyn OpDefinition>;

    /// The op and its attributes, if it is a `T`.
    fn get<T: OpDefinition>(&self) -> Option<&T> {
        (self.definition()? as &dyn Any).downcast_ref()
    }

    /// Whether it is a `T`.
    fn is<T: OpDefinition>(&self) -> bool {
        self.get::<T>().is_some()
    }

    /// One op for each of its results, if it has several.
    fn all_results(&self) -> Vec<Op> {
        self.definition().map_or(Vec::new(), OpDefinition::all_results)
    }

    /// Whether it has a [row axis](OpDefinition::row_axis).
    fn is_row_op(&self) -> bool {
        self.definition().is_some_and(|op| op.row_axis(ipu_nn::MAX_RANK).is_some())
    }
}

impl Definitions for Op {
    fn definition(&self) -> Option<&dyn OpDefinition> {
        let Self::Defined(defined) = self else { return None };
        let instance: &Instance = (defined.signature() as &dyn Any).downcast_ref()?;
        Some(&*instance.definition)
    }
}
