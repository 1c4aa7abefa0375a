//! Case files: one op, its inputs and what to measure. `docs/cases.md` describes the format.

mod attributes;
mod expression;
mod file;
mod tensors;

pub use file::MetricKind;

use file::CaseText;
use ipu_nn::{Graph, Tensor, TensorType};
use ipu_onnx_to_nn::{OneNode, Operand};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::io::Write;
use tempfile::NamedTempFile;

/// What is wrong with a case file, and where.
#[derive(Debug, thiserror::Error)]
#[error("{}{message}", [case, field].into_iter().flatten().map(|it| format!("{it}: ")).join(""))]
pub struct Mistake {
    case: Option<String>,
    field: Option<String>,
    message: String,
}

/// A field of a case, and what is wrong with it.
type Fault = (String, String);

/// A case as its file gives it.
pub struct Case {
    /// An ONNX op: the case's own, or else the file's, or else the one given to [`read`].
    pub op: String,
    text: CaseText,
}

/// A case that has been imported, and found to give the outputs that it declares.
pub struct Model {
    /// What the importer made of the case's one node.
    pub graph: Graph,
    /// In the file's order.
    pub metrics: Vec<Metric>,
    /// The graph's weights lie in it.
    _file: NamedTempFile,
}

/// An amount of work that a case declares, to turn cycles into a rate.
#[derive(Clone, Debug, PartialEq)]
pub struct Metric {
    /// The file's name for it, or else that of its kind.
    pub name: String,
    /// It gives the unit of `value`.
    pub kind: MetricKind,
    /// The file's expression, evaluated on the case's shapes.
    pub value: f64,
}

/// Reads the cases of a file. Those that name no op are of `op`.
pub fn read(bytes: &[u8], op: Option<&str>) -> Result<Vec<Case>, Mistake> {
    let file = file::parse(bytes)?;
    if let Some(name) = file.cases.iter().map(|case| &case.name).duplicates().next() {
        return Err(Mistake::of(name, ("name".into(), "two cases have it".into())));
    }
    let complete = |mut text: CaseText| {
        text.opset = text.opset.or(file.opset);
        match text.op.as_deref().or(file.op.as_deref()).or(op) {
            Some(op) => Ok(Case { op: op.into(), text }),
            None => {
                let message = "it is missing; name the op in the file, or with --op";
                Err(Mistake::of(&text.name, ("op".into(), message.into())))
            }
        }
    };
    file.cases.into_iter().map(complete).collect()
}

impl Mistake {
    fn of(case: &str, (field, message): Fault) -> Self {
        Self { case: Some(format!("case {case:?}")), field: Some(field), message }
    }
}

impl Case {
    /// No other case of its file has it.
    pub fn name(&self) -> &str {
        &self.text.name
    }

    /// The set of cases that it belongs to, such as `smoke`, if it names one.
    pub fn preset(&self) -> Option<&str> {
        self.text.preset.as_deref()
    }

    /// Options of the compiler's passes.
    pub fn options(&self) -> BTreeMap<String, String> {
        let text = |value: &serde_json::Value| value.as_str().map_or(value.to_string(), Into::into);
        self.text.options.0.iter().map(|(key, value)| (key.clone(), text(value))).collect()
    }

    /// An error about `field` of this case.
    pub fn mistake(&self, field: impl Into<String>, message: impl ToString) -> Mistake {
        Mistake::of(self.name(), (field.into(), message.to_string()))
    }

    /// Builds a one-node model in a temporary file, imports it and checks its outputs.
    pub fn import(&self) -> Result<Model, Mistake> {
        let node = self.node().map_err(|fault| Mistake::of(self.name(), fault))?;
        let file = NamedTempFile::new()
            .and_then(|mut file| file.write_all(&node.to_bytes()).map(|()| file));
        let file =
            file.map_err(|error| self.mistake("inputs", format!("cannot be stored: {error}")))?;
        let graph = ipu_onnx_to_nn::import(file.path(), &Default::default()).map_err(|error| {
            self.refusal(error.message.replace(&*file.path().to_string_lossy(), "the case"))
        })?;
        let metrics = self.check_outputs(&graph).and_then(|()| self.metrics(&graph));
        let metrics = metrics.map_err(|fault| Mistake::of(self.name(), fault))?;
        Ok(Model { graph, metrics, _file: file })
    }

    /// Values for the inputs of the model's graph, in order.
    pub fn inputs(&self, graph: &Graph) -> Result<Vec<Tensor>, Mistake> {
        let given = || self.text.inputs.0.iter().enumerate();
        let value = |(wanted, _)| {
            let (place, (name, input)) = given().find(|(_, (name, _))| name == wanted)?;
            Some(input.as_ref()?.tensor(place).map_err(within("inputs", name)))
        };
        graph
            .inputs()
            .filter_map(value)
            .try_collect()
            .map_err(|fault| Mistake::of(self.name(), fault))
    }

    fn node(&self) -> Result<OneNode<'_>, Fault> {
        let CaseText { attrs, inputs, outputs, opset, .. } = &self.text;
        let mut node = OneNode {
            op: &self.op,
            opset: *opset,
            attributes: vec![],
            operands: vec![],
            outputs: vec![],
        };
        for (name, value) in &attrs.0 {
            let value =
                attributes::value(name, value).map_err(|why| (format!("attrs.{name}"), why))?;
            node.attributes.push((name, value));
        }
        for (place, (name, input)) in inputs.0.iter().enumerate() {
            let operand = input.as_ref().map_or(Ok(Operand::Absent), |input| input.operand(place));
            node.operands.push((name, operand.map_err(within("inputs", name))?));
        }
        node.outputs = outputs.0.iter().map(|(name, _)| name.as_str()).collect();
        if node.outputs.is_empty() {
            node.outputs.push("output");
        }
        match inputs.0.iter().find(|(name, _)| node.outputs.contains(&name.as_str())) {
            Some((name, _)) => {
                Err((format!("outputs.{name}"), "an input has the same name".into()))
            }
            None => Ok(node),
        }
    }

    /// The importer knows no fields, but it quotes the name that it objects to.
    fn refusal(&self, message: String) -> Mistake {
        let is_named = |name: &&String| message.contains(&format!("{name:?}"));
        let (mut attrs, mut inputs) = (self.text.attrs.names(), self.text.inputs.names());
        let order = format!(
            "its operands are, in the file's order: {}",
            self.text.inputs.names().join(", ")
        );
        if message.contains("unsupported ops") {
            self.mistake("op", format!("{:?} is not a supported ONNX op", self.op))
        } else if message.contains("uses opset") {
            self.mistake("opset", message)
        } else if let Some(name) =
            attrs.find(|name| is_named(name) || message.contains(&format!("{name} ")))
        {
            self.mistake(format!("attrs.{name}"), message)
        } else if let Some(name) = inputs.find(is_named) {
            self.mistake(format!("inputs.{name}"), format!("{message} ({order})"))
        } else if message.contains("attribute") {
            self.mistake("attrs", message)
        } else {
            self.mistake("inputs", format!("{message} ({order})"))
        }
    }

    fn check_outputs(&self, graph: &Graph) -> Result<(), Fault> {
        for ((name, declared), output) in self.text.outputs.0.iter().zip(&graph.outputs) {
            let TensorType { dtype, shape } = &graph[output.node].ty;
            let differs = |field: &str, declared: String, found: String| {
                let message = format!("it is {declared}, but {} gives {found}", self.op);
                Err((format!("outputs.{name}.{field}"), message))
            };
            if declared.dtype.0 != *dtype {
                return differs("dtype", declared.dtype.0.to_string(), dtype.to_string());
            }
            if declared.shape != *shape {
                return differs("shape", format!("{:?}", declared.shape), format!("{shape:?}"));
            }
        }
        Ok(())
    }

    fn metrics(&self, graph: &Graph) -> Result<Vec<Metric>, Fault> {
        let inputs = self.text.inputs.0.iter();
        let inputs =
            inputs.filter_map(|(name, input)| Some((name.as_str(), &input.as_ref()?.shape[..])));
        let outputs =
            graph.outputs.iter().map(|it| (it.name.as_str(), &graph[it.node].ty.shape[..]));
        let shapes = inputs.chain(outputs).collect();
        let metric = |(index, metric): (usize, &file::MetricText)| {
            let value = expression::evaluate(&metric.value, &shapes)
                .map_err(|why| (format!("bench.metrics[{index}].value"), why))?;
            let name = metric.name.clone().unwrap_or_else(|| metric.kind.name().into());
            Ok(Metric { name, kind: metric.kind, value })
        };
        self.text.bench.metrics.iter().enumerate().map(metric).collect()
    }
}

fn within(group: &str, name: &str) -> impl Fn(Fault) -> Fault {
    move |(field, message)| (format!("{group}.{name}.{field}"), message)
}
