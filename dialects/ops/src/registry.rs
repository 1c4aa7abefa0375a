//! The definitions that the IR can name, and the way from a graph's op back to its definition.

use crate::nn::{LayerNorm, OneHot, Reduce, Softmax, Standardise};
use crate::{Attributes, OpDefinition};
use ipu_nn::{Defined, Op, Signature, TensorType};
use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{LazyLock, PoisonError, RwLock};

type Reader = fn(&dyn Attributes, &TensorType) -> Result<Op, String>;

static READERS: LazyLock<RwLock<BTreeMap<&'static str, Reader>>> = LazyLock::new(|| {
    RwLock::new(
        [
            entry::<LayerNorm>(),
            entry::<OneHot>(),
            entry::<Reduce>(),
            entry::<Softmax>(),
            entry::<Standardise>(),
        ]
        .into(),
    )
});

fn entry<T: OpDefinition>() -> (&'static str, Reader) {
    (T::name(), |attributes, result| T::read(attributes, result).map(T::into_op))
}

/// Lets the IR name an op. A name that is already registered keeps its first meaning.
pub fn register<T: OpDefinition>() {
    let (name, reader) = entry::<T>();
    READERS.write().unwrap_or_else(PoisonError::into_inner).entry(name).or_insert(reader);
}

/// Whether an op of this name has been registered.
pub fn is_registered(name: &str) -> bool {
    READERS.read().unwrap_or_else(PoisonError::into_inner).contains_key(name)
}

/// Reads the op `name`, if it is registered.
pub fn read(
    name: &str,
    attributes: &dyn Attributes,
    result: &TensorType,
) -> Option<Result<Op, String>> {
    let reader = READERS.read().unwrap_or_else(PoisonError::into_inner).get(name).copied();
    reader.map(|reader| reader(attributes, result))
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
