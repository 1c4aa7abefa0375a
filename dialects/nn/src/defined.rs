//! Ops that a definition describes, in place of a variant of [`Op`](crate::Op).

use crate::TensorType;
use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// What a graph needs to know of a defined op. The crate `ipu-ops` has the rest.
pub trait Signature: Any + fmt::Debug + Send + Sync {
    /// With its dialect, as in `nn.softmax`.
    fn name(&self) -> &'static str;

    /// The type of the result, or the rule that the operands break.
    fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String>;

    /// Whether the integers that it gives may follow from floats that have been narrowed.
    fn is_approximate(&self) -> bool;
}

/// A defined op and its attributes. Two are equal if their names and their debug texts are.
#[derive(Clone)]
pub struct Defined {
    signature: Arc<dyn Signature>,
    text: Arc<str>,
}

impl Defined {
    /// Wraps one instance of an op.
    pub fn new(signature: impl Signature) -> Self {
        Self { text: format!("{signature:?}").into(), signature: Arc::new(signature) }
    }

    /// The instance that was wrapped.
    pub fn signature(&self) -> &dyn Signature {
        &*self.signature
    }
}

impl PartialEq for Defined {
    fn eq(&self, other: &Self) -> bool {
        self.signature.name() == other.signature.name() && self.text == other.text
    }
}

impl Eq for Defined {}

impl Hash for Defined {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl fmt::Debug for Defined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
