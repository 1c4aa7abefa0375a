//! The tensor dialect, and the linalg ops that have no indexing maps.

use crate::to_nn::indexing::{Linear, Scalar};
use crate::to_nn::{Fallible, function::Converter, movement::Lazy, nest::Nest, recover};
use ipu_nn::NodeId;
use ipu_upstream::{Operation, ValueId};
use itertools::{Itertools, izip};
use std::slice::Iter;

/// In a list of sizes or offsets, stands for the next operand.
const DYNAMIC: i64 = i64::MIN;

fn unsigned(values: &[i64]) -> Fallible<Vec<usize>> {
    let values = values.iter().map(|&value| usize::try_from(value));
    values.try_collect().map_err(|_| "has a negative offset, size or axis".into())
}

impl<'f> Converter<'f> {
    pub fn tensor_op(&mut self, op: &'f Operation) -> Fallible<Lazy> {
        let ty = self.result_type(op)?;
        let node = match op.name.as_str() {
            // Its elements may be anything.
            "tensor.empty" => {
                let zero = self.builder.integer(ty.dtype, 0)?;
                return self.builder.splat(zero, &ty.shape);
            }
            "tensor.splat" => {
                return self.builder.splat(self.value(op.operand(0)?)?.node, &ty.shape);
            }
            "tensor.cast" | "tensor.collapse_shape" | "tensor.expand_shape" | "tensor.reshape" => {
                return self.builder.reshape_lazily(&self.value(op.operand(0)?)?, &ty.shape);
            }
            "tensor.generate" => return self.generate(op, &ty.shape),
            "tensor.from_elements" => {
                let scalars = self.nodes(&op.operands)?;
                let parts: Vec<_> =
                    scalars.iter().map(|&x| self.builder.reshape(x, &[1])).try_collect()?;
                self.builder.concat(&parts, 0)?
            }
            "tensor.concat" => {
                let parts = self.nodes(&op.operands)?;
                self.builder.concat(&parts, op.integer("dim")? as usize)?
            }
            "tensor.extract_slice" => {
                let (x, ranges) = (self.node(op.operand(0)?)?, self.ranges(op, 1)?);
                self.builder.slice(x, &ranges)?
            }
            "tensor.insert_slice" | "tensor.insert" => self.insert(op)?,
            "tensor.pad" => self.pad(op, &ty.shape)?,
            "linalg.softmax" => {
                let x = self.node(op.operand(0)?)?;
                self.builder.op(recover::softmax(op.integer("dimension")? as usize), &[x])?
            }
            "linalg.pack" => self.pack(op, &ty.shape)?,
            "linalg.unpack" => self.unpack(op, &ty.shape)?,
            _ => return Err("is not supported".into()),
        };
        Ok(Lazy { node: self.builder.reshape(node, &ty.shape)?, shape: ty.shape })
    }

    pub fn nodes(&mut self, values: &[ValueId]) -> Fallible<Vec<NodeId>> {
        values.iter().map(|&value| self.node(value)).collect()
    }

    fn known_integer(&self, value: Option<&ValueId>) -> Fallible<i64> {
        let node = self.value(*value.ok_or("has too few operands")?)?.node;
        let known = self.builder.known_scalar(node).map(|tensor| tensor.to_i64()[0]);
        known.ok_or_else(|| "needs offsets, sizes and strides that are constant".into())
    }

    /// The list `name`, with its dynamic entries taken from `operands`.
    fn mixed(
        &self,
        op: &Operation,
        name: &str,
        operands: &mut Iter<ValueId>,
    ) -> Fallible<Vec<i64>> {
        let entry = |it| if it == DYNAMIC { self.known_integer(operands.next()) } else { Ok(it) };
        op.integers(name).into_iter().map(entry).collect()
    }

    /// The start, step and count on each axis of a slice. `tensors` operands come before them.
    fn ranges(&self, op: &Operation, tensors: usize) -> Fallible<Vec<(usize, i64, usize)>> {
        let operands = &mut op.operands.get(tensors..).unwrap_or_default().iter();
        let offsets = unsigned(&self.mixed(op, "static_offsets", operands)?)?;
        let sizes = unsigned(&self.mixed(op, "static_sizes", operands)?)?;
        Ok(izip!(offsets, self.mixed(op, "static_strides", operands)?, sizes).collect())
    }

    fn insert(&mut self, op: &Operation) -> Fallible<NodeId> {
        let (x, into) = (self.node(op.operand(0)?)?, self.node(op.operand(1)?)?);
        let ranges = if op.name == "tensor.insert" {
            let indices: Vec<_> =
                op.operands[2..].iter().map(|it| self.known_integer(Some(it))).try_collect()?;
            unsigned(&indices)?.into_iter().map(|index| (index, 1, 1)).collect()
        } else {
            self.ranges(op, 2)?
        };
        if ranges.iter().any(|&(_, step, count)| step != 1 && count > 1) {
            return Err("is supported only with strides of 1".into());
        }
        let (offsets, sizes): (Vec<_>, Vec<_>) = ranges.iter().map(|it| (it.0, it.2)).unzip();
        let x = self.builder.reshape(x, &sizes)?;
        self.builder.insert(x, into, &offsets)
    }

    /// Runs a body whose arguments are the indices of a tensor.
    fn generate(&mut self, op: &'f Operation, shape: &[usize]) -> Fallible<Lazy> {
        let (nest, block) = (Nest::parallel(shape), op.blocks.first().ok_or("needs a body")?);
        let indices = (0..shape.len()).map(|axis| Scalar::Linear(Linear::of_loop(axis)));
        let mut scalars = block.arguments.iter().copied().zip(indices).collect();
        let (terminator, ops) = block.ops.split_last().ok_or("needs a body")?;
        self.evaluate(&nest, ops, &terminator.operands, &mut scalars)?;
        let element = self.field(&nest, &scalars, terminator.operand(0)?)?;
        Ok(Lazy {
            node: nest.arrange(&mut self.builder, &element, &nest.order)?,
            shape: shape.to_vec(),
        })
    }

    fn pad(&mut self, op: &'f Operation, shape: &[usize]) -> Fallible<NodeId> {
        let x = self.node(op.operand(0)?)?;
        let low = unsigned(&self.mixed(op, "static_low", &mut op.operands[1..].iter())?)?;
        let filler = self.generate(op, shape)?.node;
        if self.builder.graph[filler].ty.elements() > 1 {
            return Err("is supported only with one value for all of the padding".into());
        }
        self.builder.pad(x, &low, shape, filler)
    }

    fn pack(&mut self, op: &Operation, packed: &[usize]) -> Fallible<NodeId> {
        let mut x = self.node(op.operand(0)?)?;
        let rank = self.builder.shape(x).len();
        let packing = Packing::of(op, packed, rank)?;
        if packing.padded != self.builder.shape(x) {
            let filler = self.node(op.operand(2)?)?;
            x = self.builder.pad(x, &vec![0; rank], &packing.padded, filler)?;
        }
        let split = self
            .builder
            .reshape(x, &packing.axes.iter().map(|&axis| packed[axis]).collect_vec())?;
        self.builder
            .transpose(split, (0..packed.len()).sorted_by_key(|&it| packing.axes[it]).collect())
    }

    fn unpack(&mut self, op: &Operation, shape: &[usize]) -> Fallible<NodeId> {
        let x = self.node(op.operand(0)?)?;
        let packing = Packing::of(op, &self.builder.shape(x), shape.len())?;
        let split = self.builder.transpose(x, packing.axes)?;
        let padded = self.builder.reshape(split, &packing.padded)?;
        self.builder.slice(padded, &shape.iter().map(|&extent| (0, 1, extent)).collect_vec())
    }
}

/// How a packed tensor lines up with a plain one.
struct Packing {
    /// The packed axes in the plain order: each outer one, and then its inner one if it has one.
    axes: Vec<usize>,
    /// The plain shape, in whole tiles.
    padded: Vec<usize>,
}

impl Packing {
    fn of(op: &Operation, packed: &[usize], rank: usize) -> Fallible<Self> {
        let (outer, inner) = (op.integers("outer_dims_perm"), op.integers("inner_dims_pos"));
        if packed.len() != rank + inner.len() {
            return Err("needs an axis for each of its tile sizes".into());
        }
        let axes_of = |axis: usize| {
            let place = |list: &[i64]| list.iter().position(|&it| it == axis as i64);
            [Some(place(&outer).unwrap_or(axis)), place(&inner).map(|it| rank + it)]
                .into_iter()
                .flatten()
        };
        Ok(Self {
            axes: (0..rank).flat_map(axes_of).collect(),
            padded: (0..rank).map(|axis| axes_of(axis).map(|it| packed[it]).product()).collect(),
        })
    }
}
