//! Opens a model file.

use crate::Fallible;
use crate::Importer;
use crate::proto::{FunctionProto, GraphProto, ModelProto, OperatorSetId};
use bytes::Bytes;
use ipu_nn::{Error, Location, map_file};
use prost::Message;
use std::ops::RangeInclusive;
use std::path::{self, Path, PathBuf};

pub const OPSETS: RangeInclusive<i64> = 6..=27;

pub struct Model {
    /// Absolute.
    pub path: PathBuf,
    /// The whole file. Every `Bytes` in `graph` is a slice of it.
    pub file: Bytes,
    pub graph: GraphProto,
    pub functions: Vec<FunctionProto>,
    /// The version of the standard operator set.
    pub opset: i64,
    /// Whether an input that has an initializer may be given another value. Before version 4 of
    /// the format, every initializer had to be listed as an input.
    pub has_defaults: bool,
}

impl Model {
    pub fn read(path: &Path, importers: &[Importer]) -> Result<Self, Error> {
        Self::decode(path, importers).map_err(|problem| {
            Error::invalid(&Location::Unknown, format!("{} {problem}", path.display()))
        })
    }

    fn decode(path: &Path, importers: &[Importer]) -> Fallible<Self> {
        let unreadable = |error| format!("cannot be read: {error}");
        let path = path::absolute(path).map_err(unreadable)?;
        let file = map_file(&path).map_err(unreadable)?;
        if file.is_empty() {
            return Err("is empty".into());
        }
        let model = ModelProto::decode(file.clone())
            .map_err(|error| format!("is truncated, or is not an ONNX model: {error}"))?;
        let graph = model.graph.ok_or("has no graph: it is truncated, or is not an ONNX model")?;
        if graph.output.is_empty() {
            return Err("has no outputs".into());
        }
        if !graph.sparse_initializer.is_empty() {
            return Err("has sparse initializers, which are not supported".into());
        }
        let opset = standard_opset(&model.opset_import)?;
        let is_added = |set: &OperatorSetId| {
            set.domain == "com.microsoft" || importers.iter().any(|it| it.domain == set.domain)
        };
        let opset = opset.or(model.opset_import.iter().any(is_added).then_some(*OPSETS.end()));
        let opset = opset.ok_or_else(|| match model.opset_import.first().map(|it| &*it.domain) {
            Some("ai.onnx.ml") => "has only ai.onnx.ml ops, such as trees and linear models, and only neural networks are supported".into(),
            Some(domain) => format!("has only ops of {domain:?}, which are not supported"),
            None => "names no ONNX opset; it may be truncated".to_owned(),
        })?;
        Ok(Self {
            path,
            file,
            graph,
            functions: model.functions,
            opset,
            has_defaults: model.ir_version >= 4,
        })
    }
}

/// The version of the standard operator set among `imports`, if it is there.
pub fn standard_opset(imports: &[OperatorSetId]) -> Fallible<Option<i64>> {
    match imports.iter().find(|set| is_standard_domain(&set.domain)).map(|set| set.version) {
        Some(opset) if !OPSETS.contains(&opset) => {
            let (first, last) = OPSETS.into_inner();
            Err(format!("uses opset {opset}; opsets {first} to {last} are supported"))
        }
        opset => Ok(opset),
    }
}

pub fn is_standard_domain(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}
