//! Reads a measurements file: a JSON list of points.

use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::HashSet;
use std::num::NonZeroU64;

#[derive(Deserialize)]
#[serde(expecting = "a point with an id, a kind, parameters and cycles")]
pub(crate) struct Point {
    pub id: String,
    pub kind: String,
    pub cycles: NonZeroU64,
    parameters: Map<String, Value>,
}

/// Why a point has no simulated cycles.
pub(crate) enum Refusal {
    /// The point is listed with this reason.
    Unsupported(String),
    /// The whole file is refused.
    Malformed(String),
}

pub(crate) fn unsupported<T>(reason: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::Unsupported(reason.into()))
}

impl From<ipu_nn::Error> for Refusal {
    fn from(error: ipu_nn::Error) -> Self {
        let text = error.to_string();
        Self::Unsupported(format!("it does not compile: {}", text.lines().next().unwrap_or("")))
    }
}

pub(crate) fn read(file: &[u8]) -> Result<Vec<Point>, String> {
    let points: Vec<Point> = serde_json::from_slice(file).map_err(|error| error.to_string())?;
    let mut ids = HashSet::new();
    if let Some(point) = points.iter().find(|point| !ids.insert(&point.id)) {
        return Err(point.locate("another point has the same id"));
    }
    Ok(points)
}

impl Point {
    pub fn parameters(&self) -> Parameters<'_> {
        Parameters { values: &self.parameters, group: None }
    }

    pub fn locate(&self, why: &str) -> String {
        format!("point {:?}: {why}", self.id)
    }
}

/// A point's parameters, or a group within them. One of the wrong type is malformed;
/// one that is absent or null was not published.
#[derive(Clone, Copy)]
pub(crate) struct Parameters<'a> {
    values: &'a Map<String, Value>,
    group: Option<&'static str>,
}

/// A type that a parameter can have.
pub(crate) trait Parameter<'a>: Sized {
    const EXPECTED: &'static str;

    fn from_json(value: &'a Value) -> Option<Self>;
}

impl<'a> Parameters<'a> {
    pub fn optional<T: Parameter<'a>>(self, key: &str) -> Result<Option<T>, Refusal> {
        let Some(value) = self.values.get(key).filter(|value| !value.is_null()) else {
            return Ok(None);
        };
        let wrong = || format!("{} must be {}, not {value}", self.path(key), T::EXPECTED);
        T::from_json(value).map(Some).ok_or_else(|| Refusal::Malformed(wrong()))
    }

    pub fn get<T: Parameter<'a>>(self, key: &str) -> Result<T, Refusal> {
        self.optional(key)?.map_or_else(|| unsupported(format!("it lacks {}", self.path(key))), Ok)
    }

    pub fn group(self, key: &'static str) -> Result<Self, Refusal> {
        Ok(Self { values: self.get(key)?, group: Some(key) })
    }

    /// Refuses a point that gives `key` a value other than the one that replay assumes.
    pub fn assume<T: Parameter<'a> + PartialEq>(self, key: &str, value: T) -> Result<(), Refusal> {
        match self.optional::<T>(key)? {
            Some(found) if found != value => {
                unsupported(format!("there is no replay with {key} = {}", self.values[key]))
            }
            _ => Ok(()),
        }
    }

    /// Whether a memory class is the interleaved one, which it is unless stated.
    pub fn is_interleaved(self, key: &str) -> Result<bool, Refusal> {
        match self.optional(key)? {
            None | Some("interleaved") => Ok(true),
            Some("standard") => Ok(false),
            Some(other) => unsupported(format!("there is no memory class {other:?}")),
        }
    }

    fn path(self, key: &str) -> String {
        match self.group {
            Some(group) => format!("parameters.{group}.{key}"),
            None => format!("parameters.{key}"),
        }
    }
}

/// The bound keeps the product of two counts from overflowing.
impl Parameter<'_> for usize {
    const EXPECTED: &'static str = "a whole number from 1 to 2147483647";

    fn from_json(value: &Value) -> Option<Self> {
        let count = i32::try_from(value.as_u64()?).ok()?;
        (count > 0).then_some(count as usize)
    }
}

impl Parameter<'_> for Vec<Option<usize>> {
    const EXPECTED: &'static str = "a list of nulls and whole numbers from 1 to 2147483647";

    fn from_json(value: &Value) -> Option<Self> {
        let item = |item: &Value| match item {
            Value::Null => Some(None),
            count => usize::from_json(count).map(Some),
        };
        value.as_array()?.iter().map(item).collect()
    }
}

impl Parameter<'_> for bool {
    const EXPECTED: &'static str = "true or false";

    fn from_json(value: &Value) -> Option<Self> {
        value.as_bool()
    }
}

impl<'a> Parameter<'a> for &'a str {
    const EXPECTED: &'static str = "a string";

    fn from_json(value: &'a Value) -> Option<Self> {
        value.as_str()
    }
}

impl<'a> Parameter<'a> for Vec<&'a str> {
    const EXPECTED: &'static str = "a list of strings";

    fn from_json(value: &'a Value) -> Option<Self> {
        value.as_array()?.iter().map(Value::as_str).collect()
    }
}

impl<'a> Parameter<'a> for &'a Map<String, Value> {
    const EXPECTED: &'static str = "an object";

    fn from_json(value: &'a Value) -> Option<Self> {
        value.as_object()
    }
}
