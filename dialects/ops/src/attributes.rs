//! An op's attributes, on their way to and from the IR.

/// The value of an attribute.
#[derive(Clone, Debug, PartialEq)]
pub enum Attribute {
    /// An `I64Attr`.
    Integer(i64),
    /// An `F32Attr`.
    Float(f32),
    /// A `StrAttr`.
    Text(String),
    /// A `DenseI64ArrayAttr`.
    Integers(Vec<i64>),
    /// A `UnitAttr` that is present.
    Flag,
}

impl From<usize> for Attribute {
    fn from(index: usize) -> Self {
        Self::Integer(index as i64)
    }
}

/// The attributes of an op in the IR. An error says what is missing or malformed.
pub trait Attributes {
    /// An `I64Attr`.
    fn integer(&self, name: &str) -> Result<i64, String>;
    /// An `I64Attr` that is not negative.
    fn index(&self, name: &str) -> Result<usize, String>;
    /// An `F32Attr`.
    fn float(&self, name: &str) -> Result<f32, String>;
    /// A `StrAttr`.
    fn text(&self, name: &str) -> Result<String, String>;
    /// A `DenseI64ArrayAttr`.
    fn integers(&self, name: &str) -> Result<Vec<i64>, String>;
    /// Whether a `UnitAttr` is present.
    fn flag(&self, name: &str) -> bool;
}
