//! Adds nn ops to a graph, folding the small ones whose operands are known.

use crate::storage::{Storage, declared_type};
use crate::{Fallible, model::Model, proto::TensorProto};
use ipu_nn::{
    Binary, DType, Graph, Location, MAX_INLINE_BYTES, NodeId, Op, Tensor, TensorType, WeightFiles,
};
use std::collections::HashMap;

/// The most bytes that are computed from weights to learn one shape or list of axes.
const MAX_EVALUATED_BYTES: usize = 64 << 20;

/// What an ONNX name stands for.
#[derive(Clone)]
pub enum Value {
    Node(NodeId),
    /// The nn dialect has no empty tensors, but shape arithmetic passes through them.
    Empty(TensorType),
}

impl From<NodeId> for Value {
    fn from(id: NodeId) -> Self {
        Self::Node(id)
    }
}

impl Value {
    pub fn ty(&self, builder: &Builder) -> TensorType {
        match self {
            Self::Node(id) => builder.ty(*id),
            Self::Empty(ty) => ty.clone(),
        }
    }

    /// The value's node, or an error that calls it `name`.
    pub fn node(&self, name: &str) -> Fallible<NodeId> {
        match self {
            Self::Node(id) => Ok(*id),
            Self::Empty(ty) => Err(format!("{name:?} is {ty}: empty tensors are not supported")),
        }
    }
}

pub struct Builder<'a> {
    pub graph: Graph,
    /// Given to each op that is added.
    pub location: Location,
    storage: Storage<'a>,
    /// The elements of each constant and weight.
    known: HashMap<NodeId, Tensor>,
}

impl<'a> Builder<'a> {
    pub fn new(model: &'a Model) -> Self {
        Self {
            graph: Graph::default(),
            location: Location::Unknown,
            storage: Storage::new(model),
            known: HashMap::new(),
        }
    }

    pub fn ty(&self, id: NodeId) -> TensorType {
        self.graph[id].ty.clone()
    }

    pub fn shape(&self, id: NodeId) -> Vec<usize> {
        self.ty(id).shape
    }

    /// The elements of a constant or a weight.
    pub fn known(&self, id: NodeId) -> Option<&Tensor> {
        self.known.get(&id)
    }

    /// The elements of `id`, unless they depend on an input or are too much work.
    pub fn evaluate(&self, id: NodeId) -> Fallible<Option<Tensor>> {
        if let Some(tensor) = self.known(id) {
            return Ok(Some(tensor.clone()));
        }
        let needed = self.graph.nodes().iter().zip(self.graph.needed_by([id]));
        let sizes = needed.filter(|(_, needed)| *needed).map(|(node, _)| node.ty.bytes());
        let bytes = sizes.fold(0, usize::saturating_add);
        if !self.graph.known_ahead()[id] || bytes > MAX_EVALUATED_BYTES {
            return Ok(None);
        }
        let values = ipu_reference::evaluate(&self.graph, &[id], &[], &WeightFiles::default());
        Ok(values.map_err(|error| error.to_string())?.pop())
    }

    pub fn op(&mut self, op: Op, operands: &[NodeId]) -> Fallible<NodeId> {
        let types: Vec<_> = operands.iter().map(|&id| &self.graph[id].ty).collect();
        let is_small = op.result_type(&types)?.bytes() <= MAX_INLINE_BYTES;
        let values: Option<Vec<_>> = operands.iter().map(|&id| self.known(id)).collect();
        match values {
            Some(values) if is_small && !operands.is_empty() => {
                self.constant(ipu_reference::apply(&op, &values)?)
            }
            _ => self.graph.push(op, operands, &self.location).map_err(|error| error.message),
        }
    }

    pub fn constant(&mut self, tensor: Tensor) -> Fallible<NodeId> {
        self.leaf(Op::Constant(tensor.clone()), tensor)
    }

    /// A vector of any length whose elements are in no file.
    pub fn vector(&mut self, tensor: Tensor) -> Fallible<Value> {
        let dtype = tensor.ty().dtype;
        let pieces = tensor.bytes().chunks(MAX_INLINE_BYTES).map(|piece| {
            let ty = TensorType::new(dtype, [piece.len() / dtype.bytes()]);
            self.constant(Tensor::from_bytes(ty, piece.to_vec()))
        });
        Ok(match pieces.collect::<Fallible<Vec<_>>>()?[..] {
            [] => Value::Empty(tensor.ty().clone()),
            [only] => only.into(),
            ref pieces => self.op(Op::Concat { axis: 0 }, pieces)?.into(),
        })
    }

    /// A tensor from the model: a constant if it is small, and otherwise a weight.
    pub fn stored(&mut self, tensor: &TensorProto) -> Fallible<Value> {
        let ty = declared_type(tensor)?;
        if ty.elements() == 0 {
            return Ok(Value::Empty(ty));
        }
        let (weight, elements) = self.storage.locate(tensor, ty)?;
        let id = match weight.ty.bytes() <= MAX_INLINE_BYTES {
            true => self.constant(elements)?,
            false => self.leaf(Op::Weight(weight), elements)?,
        };
        Ok(id.into())
    }

    pub fn scalar(&mut self, dtype: DType, value: f32) -> Fallible<NodeId> {
        self.constant(Tensor::from_f32(TensorType::new(dtype, []), &[value]))
    }

    /// `length` copies of `value`. A long vector is an outer product of short constants.
    pub fn filled(&mut self, dtype: DType, length: usize, value: f32) -> Fallible<NodeId> {
        let (mut vector, mut reached) = (self.scalar(dtype, value)?, 1);
        while reached < length {
            let copies = length.div_ceil(reached).min(MAX_INLINE_BYTES / dtype.bytes());
            let ones = Tensor::from_f32(TensorType::new(dtype, [copies, 1]), &vec![1.0; copies]);
            let ones = self.constant(ones)?;
            let rows = self.binary(Binary::Mul, ones, vector)?;
            reached *= copies;
            vector = self.reshape(rows, [reached])?;
        }
        if reached == length {
            return self.reshape(vector, [length]);
        }
        self.op(Op::Slice { starts: vec![0], steps: vec![1], shape: vec![length] }, &[vector])
    }

    pub fn binary(&mut self, function: Binary, a: NodeId, b: NodeId) -> Fallible<NodeId> {
        self.op(Op::Binary(function), &[a, b])
    }

    /// Applies `function` to the floats `x` and to `y` of any type. The result has
    /// `x`'s type, but `y` is not rounded to it.
    pub fn mixed_binary(&mut self, function: Binary, x: NodeId, y: NodeId) -> Fallible<NodeId> {
        let dtype = self.ty(x).dtype;
        let is_exact = |y: &Tensor| y.cast(dtype).cast(y.ty().dtype) == *y;
        let fits = self.ty(y).dtype == dtype || self.known(y).is_some_and(is_exact);
        let common = if fits { dtype } else { DType::F32 };
        let (x, y) = (self.cast(x, common)?, self.cast(y, common)?);
        let result = self.binary(function, x, y)?;
        self.cast(result, dtype)
    }

    /// Applies `function` to `x` and to a `y` that broadcasts to `x`'s shape.
    pub fn binary_onto(&mut self, function: Binary, x: NodeId, y: NodeId) -> Fallible<NodeId> {
        let result = self.binary(function, x, y)?;
        if self.shape(result) != self.shape(x) {
            return Err(format!("cannot broadcast {} to {}", self.ty(y), self.ty(x)));
        }
        Ok(result)
    }

    pub fn cast(&mut self, x: NodeId, dtype: DType) -> Fallible<NodeId> {
        if self.ty(x).dtype == dtype { Ok(x) } else { self.op(Op::Cast(dtype), &[x]) }
    }

    pub fn reshape(&mut self, x: NodeId, shape: impl Into<Vec<usize>>) -> Fallible<NodeId> {
        let shape = shape.into();
        if self.shape(x) == shape { Ok(x) } else { self.op(Op::Reshape { shape }, &[x]) }
    }

    /// Merges `axis` and all the axes after it into one.
    pub fn merge_from(&mut self, x: NodeId, axis: usize) -> Fallible<NodeId> {
        let shape = self.shape(x);
        self.reshape(x, [&shape[..axis], &[shape[axis..].iter().product()]].concat())
    }

    fn leaf(&mut self, op: Op, elements: Tensor) -> Fallible<NodeId> {
        let id = self.op(op, &[])?;
        self.known.insert(id, elements);
        Ok(id)
    }
}
