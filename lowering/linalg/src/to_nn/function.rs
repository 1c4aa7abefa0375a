//! Goes through a function's ops, and says which one an error is about.

use crate::to_nn::{Fallible, builder::Builder, movement::Lazy};
use ipu_nn::{DType, Error, Graph, Location, NodeId, Op, Output, Stores, TensorType};
use ipu_upstream::{Block, Function, Operation, ValueId};
use itertools::Itertools;
use std::collections::{HashMap, HashSet};
use std::path::Path;

/// Their ops do nothing but give results.
const PURE_DIALECTS: [&str; 7] = ["affine", "arith", "linalg", "math", "nn", "tensor", "tosa"];

pub struct Converter<'f> {
    pub function: &'f Function,
    pub builder: Builder,
    pub weights_file: Option<&'f Path>,
    /// The bytes of the large constants.
    pub weights: Vec<u8>,
    /// The op that an error would be about.
    pub culprit: Option<&'f Operation>,
    /// The values of the function's own block. A scalar is a tensor with no axes.
    pub values: HashMap<ValueId, Lazy>,
    pub stores: Stores,
}

pub fn convert(
    function: &Function,
    weights_file: Option<&Path>,
    weights: &mut Vec<u8>,
) -> Result<Graph, Error> {
    let mut converter = Converter {
        function,
        builder: Builder::default(),
        weights_file,
        weights: std::mem::take(weights),
        culprit: None,
        values: HashMap::new(),
        stores: Stores::default(),
    };
    for ((name, location), &value) in function.inputs.iter().zip(&function.body.arguments) {
        let added = converter.input(name, location, value);
        added.map_err(|rule| Error::invalid(location, format!("input {name:?} {rule}")))?;
    }
    converter.body().map_err(|rule| match converter.culprit {
        Some(op) => Error::invalid(&op.location, format!("'{}' op {rule}", op.name)),
        None => Error::invalid(&Location::Unknown, format!("the function {rule}")),
    })?;
    *weights = converter.weights;
    converter.builder.graph.outputs.extend(converter.stores.into_outputs());
    Ok(converter.builder.graph.pruned())
}

/// Those of `ops` that `roots` need or that may have effects, and all the values that they use.
pub fn needed<'o>(
    ops: &'o [Operation],
    roots: &[ValueId],
) -> (Vec<&'o Operation>, HashSet<ValueId>) {
    let (mut kept, mut used) = (Vec::new(), HashSet::from_iter(roots.iter().copied()));
    for op in ops.iter().rev() {
        let is_pure = !op.results.is_empty()
            && op.name != "nn.repeat"
            && op.name.split_once('.').is_some_and(|(dialect, _)| PURE_DIALECTS.contains(&dialect));
        if !is_pure || op.results.iter().any(|result| used.contains(result)) {
            used.extend(op.uses());
            kept.push(op);
        }
    }
    kept.reverse();
    (kept, used)
}

impl<'f> Converter<'f> {
    fn input(&mut self, name: &str, location: &Location, value: ValueId) -> Fallible<()> {
        self.builder.location = location.clone();
        if self.function.types[value].element == "f64" {
            return Err("is f64, which the chip lacks".into());
        }
        let node = self.builder.op(Op::Input { name: name.into(), ty: self.ty(value)? }, &[])?;
        self.values.insert(value, self.builder.whole(node));
        Ok(())
    }

    /// Converts all but the terminator, which it gives.
    pub fn block(&mut self, block: &'f Block) -> Fallible<&'f Operation> {
        let (terminator, ops) = block.ops.split_last().ok_or("needs a return")?;
        let (ops, used) = needed(ops, &terminator.operands);
        for op in ops {
            self.enter(op);
            let results = match &*op.name {
                "cf.assert" => self.assertion(op).map(|()| Vec::new())?,
                "nn.store" => self.store(op).map(|()| Vec::new())?,
                "nn.repeat" => self.repeat(op)?,
                name if name.starts_with("linalg.")
                    && op.attributes.contains_key("indexing_maps") =>
                {
                    self.structured(op, &used)?
                }
                _ => op.results.iter().copied().zip([self.op(op)?]).collect(),
            };
            for (value, result) in results {
                if self.function.types[value].shape.as_ref().is_some_and(|it| *it != result.shape) {
                    return Err(format!(
                        "yields the shape {:?}, which is not its result's",
                        result.shape
                    ));
                }
                self.values.insert(value, result);
            }
        }
        self.enter(terminator);
        Ok(terminator)
    }

    fn body(&mut self) -> Fallible<()> {
        let terminator = self.block(&self.function.body)?;
        for (name, &value) in self.function.outputs.iter().zip(&terminator.operands) {
            if self.function.types[value].element == "f64" {
                return Err("gives f64, which the chip lacks".into());
            }
            let node = self.node(value)?;
            self.builder.graph.outputs.push(Output { name: name.clone(), node });
        }
        Ok(())
    }

    /// A tile cannot stop with a message, so only a check of static shapes can be kept: it is done now.
    fn assertion(&mut self, op: &Operation) -> Fallible<()> {
        let condition = self.node(op.operand(0)?)?;
        match self.builder.known_number(condition) {
            Some(0.0) => Err("always fails".into()),
            Some(_) => Ok(()),
            None => Err("is not supported: its condition depends on the data".into()),
        }
    }

    fn enter(&mut self, op: &'f Operation) {
        self.culprit = Some(op);
        self.builder.location = op.location.clone();
    }

    fn op(&mut self, op: &'f Operation) -> Fallible<Lazy> {
        if let Some(nn) = &op.nn {
            let operands: Vec<_> =
                op.operands.iter().map(|&value| self.node(value)).try_collect()?;
            let node = self.builder.op(nn.clone(), &operands)?;
            return Ok(self.builder.whole(node));
        }
        match op.name.split_once('.') {
            Some(("nn", "load")) => self.load(op),
            Some(("arith", "constant")) => self.constant(op),
            Some(("arith" | "math", _) | ("affine", "apply") | ("tensor", "extract" | "dim")) => {
                self.elementwise(op)
            }
            Some(("tensor" | "linalg", _)) => self.tensor_op(op),
            Some(("tosa", _)) => Err(
                "must be lowered first, with mlir-opt --pass-pipeline='builtin.module(func.func(\
                 tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor))'"
                    .into(),
            ),
            _ => Err("is not supported: only linalg, tensor, arith and math convert to nn".into()),
        }
    }

    pub fn ty(&self, value: ValueId) -> Fallible<TensorType> {
        let declared = &self.function.types[value];
        let shape = declared.shape.clone();
        let shape = shape.ok_or_else(|| {
            format!("needs a static shape and no encoding, not {}", declared.text)
        })?;
        let dtype = match &*declared.element {
            "index" => Ok(DType::I64),
            // torch-mlir widens statistics. The chip has nothing wider than f32.
            "f64" => Ok(DType::F32),
            other => other.parse(),
        };
        let dtype = dtype.map_err(|_| {
            format!(
                "needs tensors or scalars of f16, f32, i1, i32, i64 or index, not {}",
                declared.text
            )
        })?;
        let ty = TensorType::new(dtype, shape);
        ty.check().map_err(|rule| format!("cannot be converted: {rule}"))?;
        Ok(ty)
    }

    pub fn result_type(&self, op: &Operation) -> Fallible<TensorType> {
        match op.results[..] {
            [result] => self.ty(result),
            _ => Err("is not supported: it has no single result".into()),
        }
    }

    pub fn value(&self, value: ValueId) -> Fallible<Lazy> {
        self.values
            .get(&value)
            .cloned()
            .ok_or_else(|| "uses a value that is not defined by then".into())
    }

    /// The value with all of its elements.
    pub fn node(&mut self, value: ValueId) -> Fallible<NodeId> {
        self.builder.expanded(&self.value(value)?)
    }
}
