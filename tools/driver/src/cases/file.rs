//! The fields of a case file. A field that is not known is a mistake, since it may be a misspelt one.

use crate::cases::Mistake;
use ipu_nn::DType;
use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_path_to_error::Segment;
use std::{fmt, marker::PhantomData};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `cases`")]
pub(crate) struct FileText {
    pub op: Option<String>,
    pub opset: Option<i64>,
    pub cases: Vec<CaseText>,
    #[serde(default, rename = "description")]
    _description: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a case")]
pub(crate) struct CaseText {
    pub name: String,
    pub op: Option<String>,
    pub opset: Option<i64>,
    pub preset: Option<String>,
    #[serde(default)]
    pub attrs: Fields<Value>,
    pub inputs: Fields<Option<Input>>,
    #[serde(default)]
    pub outputs: Fields<Output>,
    #[serde(default)]
    pub options: Fields<Value>,
    #[serde(default)]
    pub bench: Bench,
    #[serde(default, rename = "description")]
    _description: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `dtype` and `shape`")]
pub(crate) struct Input {
    pub dtype: ElementType,
    pub shape: Vec<usize>,
    pub data: Option<Data>,
    pub dist: Option<Distribution>,
    pub seed: Option<u64>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub constant: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `kind` and `values`")]
pub(crate) struct Data {
    #[serde(rename = "kind")]
    _kind: Option<DataKind>,
    pub values: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum DataKind {
    Values,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Distribution {
    Uniform,
    Normal,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `dtype` and `shape`")]
pub(crate) struct Output {
    pub dtype: ElementType,
    pub shape: Vec<usize>,
    /// How another runner fills the output beforehand.
    #[serde(default, rename = "dist")]
    _dist: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with `metrics`")]
pub(crate) struct Bench {
    pub metrics: Vec<MetricText>,
    #[serde(rename = "primary")]
    _primary: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `type` and `value`")]
pub(crate) struct MetricText {
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub kind: MetricKind,
    pub value: String,
}

/// What a metric counts, and so which peak rate it is held against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MetricKind {
    /// Bytes, against the rate of the stores.
    Bandwidth,
    /// Multiplications and additions, against the rate of the matrix units.
    #[serde(alias = "compute")]
    Flops,
}

impl MetricKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Bandwidth => "bandwidth",
            Self::Flops => "flops",
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ElementType(pub DType);

impl TryFrom<String> for ElementType {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let unknown = || {
            format!("there is no element type {name:?}; they are named as float32 and int64 are")
        };
        ipu_onnx_to_nn::element_type(ipu_onnx_to_nn::element_code(&name).ok_or_else(unknown)?)
            .map(Self)
    }
}

/// An object's entries in the file's order, each with a name of its own.
pub(crate) struct Fields<T>(pub Vec<(String, T)>);

impl<T> Fields<T> {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|(name, _)| name)
    }
}

impl<T> Default for Fields<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Fields<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(FieldsVisitor(PhantomData))
    }
}

struct FieldsVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for FieldsVisitor<T> {
    type Value = Fields<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Fields<T>, A::Error> {
        let mut fields = Fields::default();
        while let Some(name) = map.next_key::<String>()? {
            if name.is_empty() || fields.names().any(|earlier| *earlier == name) {
                return Err(de::Error::custom(format!(
                    "the name {name:?} is empty, or is used twice"
                )));
            }
            fields.0.push((name, map.next_value()?));
        }
        Ok(fields)
    }
}

pub(crate) fn parse(bytes: &[u8]) -> Result<FileText, Mistake> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let of_file = |message| Mistake { case: None, field: None, message };
    let loose: Value = serde_json::from_str(&text)
        .map_err(|error| of_file(format!("this is not JSON: {error}")))?;
    if !loose.is_object() {
        return Err(of_file("a case file is one object, as in {\"cases\": [...]}".into()));
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text)).map_err(
        |error| {
            let (path, message) = (error.path().to_string(), error.inner().to_string());
            let Some(&Segment::Seq { index }) = error.path().iter().nth(1) else {
                return Mistake {
                    field: Some(path).filter(|path| path != "."),
                    ..of_file(message)
                };
            };
            let name = loose["cases"][index]["name"].as_str();
            let case = name.map_or(format!("cases[{index}]"), |name| format!("case {name:?}"));
            Mistake { case: Some(case), field: path.split_once('.').map(|it| it.1.into()), message }
        },
    )
}
