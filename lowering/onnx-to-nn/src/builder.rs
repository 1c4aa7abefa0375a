//! Adds nn ops to a graph, folding the small ones whose operands are known.

use crate::growing::Past;
use crate::storage::{Storage, declared_type};
use crate::{Fallible, Importer, model::Model, proto::TensorProto};
use ipu_nn::{
    DType, Error, Graph, Location, MAX_INLINE_BYTES, NodeId, Op, Tensor, TensorType, WeightFiles,
};
use std::collections::HashMap;

/// The most bytes that are computed from weights to learn one shape or list of axes.
const MAX_EVALUATED_BYTES: usize = 64 << 20;
/// The most bytes of indices and coefficients that the importer writes into one graph.
const MAX_TABLE_BYTES: usize = 16 << 20;

/// What an ONNX name stands for.
#[derive(Clone)]
pub enum Value {
    Node(NodeId),
    /// The nn dialect has no empty tensors, so ops on them are worked out here.
    Empty(TensorType),
}

impl From<NodeId> for Value {
    fn from(id: NodeId) -> Self {
        Self::Node(id)
    }
}

impl Value {
    /// Checks that `ty` would be within the limits if it were not empty.
    pub fn empty(ty: TensorType) -> Fallible<Self> {
        let filled: Vec<_> = ty.shape.iter().map(|&extent| extent.max(1)).collect();
        TensorType::new(ty.dtype, filled).check()?;
        Ok(Self::Empty(ty))
    }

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
    pub importers: &'a [Importer],
    /// For a decoder whose cache is state.
    pub past: Option<Past>,
    /// Loops import theirs again in every trip.
    pub nodes_imported: usize,
    storage: Storage<'a>,
    /// The elements of each constant and weight.
    known: HashMap<NodeId, Tensor>,
    /// For each node, whether it depends on no input.
    is_known_ahead: Vec<bool>,
    table_bytes: usize,
}

impl<'a> Builder<'a> {
    pub fn new(model: &'a Model, importers: &'a [Importer]) -> Self {
        Self {
            importers,
            past: None,
            nodes_imported: 0,
            graph: Graph::default(),
            location: Location::Unknown,
            storage: Storage::new(model),
            known: HashMap::new(),
            is_known_ahead: Vec::new(),
            table_bytes: 0,
        }
    }

    /// Locates at `name` both the ops that `build` adds and its error.
    pub fn at<T>(
        &mut self,
        name: &str,
        build: impl FnOnce(&mut Self) -> Fallible<T>,
    ) -> Result<T, Error> {
        let location = Location::Name(name.into());
        let outer = std::mem::replace(&mut self.location, location.clone());
        let built = build(self).map_err(|why| Error::invalid(&location, why));
        self.location = outer;
        built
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
        if !self.is_known_ahead[id] {
            return Ok(None);
        }
        let needed = self.graph.nodes().iter().zip(self.graph.needed_by([id]));
        let sizes = needed.filter(|(_, needed)| *needed).map(|(node, _)| node.ty.bytes());
        let bytes = sizes.fold(0, usize::saturating_add);
        if bytes > MAX_EVALUATED_BYTES {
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
            _ => {
                let is_known = !matches!(op, Op::Input { .. })
                    && operands.iter().all(|&id| self.is_known_ahead[id]);
                let id =
                    self.graph.push(op, operands, &self.location).map_err(|error| error.message)?;
                self.is_known_ahead.push(is_known);
                Ok(id)
            }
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
            return Value::empty(ty);
        }
        let (weight, elements) = self.storage.locate(tensor, ty)?;
        let id = match weight.ty.bytes() <= MAX_INLINE_BYTES {
            true => self.constant(elements)?,
            false => self.leaf(Op::Weight(weight), elements)?,
        };
        Ok(id.into())
    }

    pub fn is_exact_in_f32(&mut self, tensor: &TensorProto) -> bool {
        self.storage.is_exact_in_f32(tensor).unwrap_or(true)
    }

    pub fn scalar(&mut self, dtype: DType, value: f32) -> Fallible<NodeId> {
        self.constant(Tensor::from_f32(TensorType::new(dtype, []), &[value]))
    }

    /// A tensor that the importer works out, given each row-major position.
    pub fn table(&mut self, ty: TensorType, element: impl Fn(usize) -> f32) -> Fallible<NodeId> {
        let flat = self.reserve_table(&ty)?;
        let values: Vec<_> = (0..ty.elements()).map(element).collect();
        self.shaped(Tensor::from_f32(flat, &values), ty.shape)
    }

    /// As [`Self::table`], for whole numbers.
    pub fn integer_table(
        &mut self,
        ty: TensorType,
        element: impl Fn(usize) -> i64,
    ) -> Fallible<NodeId> {
        let flat = self.reserve_table(&ty)?;
        let values: Vec<_> = (0..ty.elements()).map(element).collect();
        self.shaped(Tensor::from_i64(flat, &values), ty.shape)
    }

    /// Counts a table against the limit, and gives its type as a vector.
    fn reserve_table(&mut self, ty: &TensorType) -> Fallible<TensorType> {
        self.check_table(ty)?;
        if ty.bytes() > MAX_INLINE_BYTES {
            self.table_bytes += ty.bytes();
        }
        Ok(TensorType::new(ty.dtype, [ty.elements()]))
    }

    /// Fails if such a table would pass the limit.
    pub fn check_table(&self, ty: &TensorType) -> Fallible<()> {
        ty.check()?;
        if ty.bytes() > MAX_INLINE_BYTES && self.table_bytes + ty.bytes() > MAX_TABLE_BYTES {
            return Err(format!(
                "needs a table of {ty}; all tables together may take {MAX_TABLE_BYTES} bytes"
            ));
        }
        Ok(())
    }

    fn shaped(&mut self, vector: Tensor, shape: Vec<usize>) -> Fallible<NodeId> {
        let id = self.vector(vector)?.node("a table")?;
        self.reshape(id, shape)
    }

    fn leaf(&mut self, op: Op, elements: Tensor) -> Fallible<NodeId> {
        let id = self.op(op, &[])?;
        self.known.insert(id, elements);
        Ok(id)
    }
}
