//! For each op that may take what grows, how its results do.

use super::Extent::{self, Fixed, Padded, ZeroPadded};
use super::lengths::{between, ends};
use super::padding::{filled, real_length, written};
use super::unsupported;
use crate::builder::{Builder, Value};
use crate::call::{Call, absent, missing, resolve_axes, resolve_axis};
use crate::functions::Node;
use crate::ops::start_and_count;
use crate::scope::Typed;
use crate::{Fallible, node};
use ipu_nn::{Binary, DType, NodeId, Op, Tensor, TensorType};
use itertools::{Itertools, izip};

/// An element of the result depends on no later one of any operand.
const POINTWISE: &str = "Abs Add And Ceil Clip Cos Div Equal Erf Exp Floor Greater GreaterOrEqual \
    IsInf IsNaN Less LessOrEqual Log Max Min Mod Mul Neg Not Or Pow Reciprocal Relu Sigmoid Sign \
    Sin Sqrt Sub Sum Tanh Trilu Where Xor";

type Results = Fallible<Vec<Typed>>;

/// A node with an operand that depends on the length of the past.
pub(super) struct Site<'s, 'm> {
    pub builder: &'s mut Builder<'m>,
    pub node: &'s Node,
    pub operands: Vec<Option<Typed>>,
}

impl<'s> Site<'s, '_> {
    pub fn import(mut self) -> Results {
        match &*self.node.proto.full_op_type() {
            "Range" => self.range(),
            "ConstantOfShape" => self.stretched(0),
            "Expand" => self.stretched(1),
            "Slice" => self.slice(),
            "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => self.reshape(),
            "com.microsoft.GroupQueryAttention" => {
                self.at_most(6).and_then(|_| self.attention(3, 3))
            }
            _ if !self.operands.iter().flatten().any(Typed::grows) => self.plain(),
            "Attention" => self.attention(4, 3),
            "com.microsoft.Attention" => self.attention(4, 2),
            "com.microsoft.MultiHeadAttention" => self.attention(6, 3),
            "Shape" => self.shape(),
            "Cast" | "CastLike" | "Dropout" | "Identity" | "Split" | "Tile" => self.like_operand(),
            "CumSum" if !self.call().flag("reverse", false)? => self.pointwise(),
            "Transpose" => self.transpose(),
            "Concat" => self.concat(),
            "Gather" => self.gather(),
            "MatMul" | "com.microsoft.FusedMatMul" => self.product(),
            "Softmax" => self.softmax(),
            "ReduceSum" => self.sum(),
            "ScatterND" => self.overwritten(),
            _ if self.node.proto.is_among(POINTWISE) => self.pointwise(),
            _ => Err(unsupported()),
        }
    }

    fn call(&self) -> Call<'s> {
        Call::new(self.node, self.operands.clone(), &[])
    }

    fn plain(&mut self) -> Results {
        node::import(self.builder, self.node, self.operands.clone(), &[])
    }

    fn only_result(&mut self) -> Fallible<Typed> {
        self.plain()?.into_iter().next().ok_or_else(unsupported)
    }

    fn operand(&self, index: usize) -> Fallible<Typed> {
        self.operands.get(index).cloned().flatten().ok_or_else(|| missing(index))
    }

    fn operand_node(&self, index: usize) -> Fallible<NodeId> {
        self.operand(index)?.value.node(&self.node.proto.input[index])
    }

    fn set(&mut self, index: usize, node: NodeId) {
        self.operands[index].iter_mut().for_each(|operand| operand.value = node.into());
    }

    fn most_past(&self) -> usize {
        self.builder.past.as_ref().map_or(0, |past| past.most)
    }

    /// The integers of an operand with no past, and with the most.
    fn ends(&self, index: usize) -> Fallible<[Vec<i64>; 2]> {
        let ends = ends(self.builder, &self.operand(index)?).ok_or_else(unsupported)?;
        Ok(ends.each_ref().map(Tensor::to_i64))
    }

    /// Replaces an operand of extents by its largest value, and says by how much each can be less.
    fn at_most(&mut self, index: usize) -> Fallible<Vec<i64>> {
        let operand = self.operands.get_mut(index).and_then(Option::as_mut);
        let Some([least, most]) = operand.and_then(|it| it.growth.ends.take()) else {
            return Ok(Vec::new());
        };
        let spans =
            least.to_i64().into_iter().zip(most.to_i64()).map(|(a, b)| b.wrapping_sub(a)).collect();
        let constant = self.builder.constant(most)?;
        self.set(index, constant);
        Ok(spans)
    }

    fn extent_of_span(&self, span: i64) -> Fallible<Extent> {
        match span {
            0 => Ok(Fixed),
            _ if span == self.most_past() as i64 => Ok(Padded),
            _ => Err(unsupported()),
        }
    }

    /// `result` grows along each axis along which one of `operands` does, as they broadcast.
    fn broadcast(&self, result: Typed, operands: impl IntoIterator<Item = Vec<Extent>>) -> Results {
        let mut axes = result.extents(self.builder);
        for own in operands {
            for (axis, _) in axes.iter_mut().rev().zip(own.iter().rev()).filter(|it| *it.1 != Fixed)
            {
                *axis = Padded;
            }
        }
        Ok(vec![result.with_extents(axes)])
    }

    fn pointwise(mut self) -> Results {
        let result = self.only_result()?;
        let is_zero =
            |it: &Typed| ends(self.builder, it).is_some_and(|[_, all]| all.to_f32() == [0.0]);
        // As in the guard against rows that are wholly masked.
        if let ("Where", [_, Some(yes), Some(no)]) = (&*self.node.proto.op_type, &self.operands[..])
            && is_zero(yes)
            && no.growth.axes.contains(&ZeroPadded)
            && no.value.ty(self.builder) == result.value.ty(self.builder)
        {
            return Ok(vec![result.with_extents(no.growth.axes.clone())]);
        }
        self.broadcast(result, self.operands.iter().flatten().map(|it| it.extents(self.builder)))
    }

    fn stretched(mut self, shape: usize) -> Results {
        let spans = self.at_most(shape)?;
        let wanted = spans.into_iter().map(|span| self.extent_of_span(span)).try_collect()?;
        let result = self.only_result()?;
        self.broadcast(result, [wanted, self.operand(0)?.extents(self.builder)])
    }

    /// The axes that grow must be left alone.
    fn like_operand(mut self) -> Results {
        let (x, results) = (self.operand(0)?, self.plain()?);
        let shape = x.value.ty(self.builder).shape;
        let like = |result: Typed| {
            let own = result.value.ty(self.builder).shape;
            let is_kept =
                (0..shape.len()).all(|axis| !x.grows_along(axis) || own[axis] == shape[axis]);
            is_kept.then(|| result.with_extents(x.growth.axes.clone())).ok_or_else(unsupported)
        };
        results.into_iter().map(like).collect()
    }

    fn shape(mut self) -> Results {
        let (x, most) = (self.operand(0)?, self.only_result()?);
        let mut least = x.value.ty(self.builder);
        for axis in (0..least.rank()).filter(|&axis| x.grows_along(axis)) {
            least.shape[axis] =
                least.shape[axis].checked_sub(self.most_past()).ok_or_else(unsupported)?;
        }
        self.operands[0] = Some(Typed::new(Value::Empty(least), None));
        let least = self.only_result()?;
        match (ends(self.builder, &least), ends(self.builder, &most)) {
            (Some([least, _]), Some([most, _])) => Ok(vec![between(self.builder, [least, most])?]),
            _ => Ok(vec![most]),
        }
    }

    fn range(mut self) -> Results {
        let (start, [starts, limits, steps]) =
            (self.operand_node(0)?, [self.ends(0)?, self.ends(1)?, self.ends(2)?]);
        let [least, most] = [0, 1].map(|end| limits[end][0].wrapping_sub(starts[end][0]));
        let (extent, dtype) =
            (self.extent_of_span(most.wrapping_sub(least))?, self.builder.ty(start).dtype);
        if extent != Fixed && (steps[0] != [1] || least < 0) {
            return Err(unsupported());
        }
        for (index, bound) in [0, most].into_iter().enumerate() {
            self.operands[index] = Some(self.builder.integer(dtype, bound)?.into());
        }
        let mut counted = self.only_result()?.value.node("the range")?;
        if starts != [[0], [0]] {
            let start = self.builder.reshape(start, [])?;
            counted = self.builder.add(counted, start)?;
        }
        Ok(vec![Typed::from(counted).with_extents(vec![extent])])
    }

    /// An axis that grows must stay one axis.
    fn reshape(mut self) -> Results {
        let (x, is_stretched) = (self.operand(0)?, self.at_most(1)?.iter().any(|&span| span != 0));
        if is_stretched && !x.grows() {
            return Err(unsupported());
        }
        let result = self.only_result()?;
        let [from, to] = [&x, &result].map(|it| it.value.ty(self.builder).shape);
        let (mut axes, place) = (vec![Fixed; to.len()], |shape: &[usize], axis: usize| {
            (shape[..axis].iter().product::<usize>(), shape[axis])
        });
        for axis in (0..from.len()).filter(|&axis| x.grows_along(axis)) {
            let new = (0..to.len()).find(|&new| place(&to, new) == place(&from, axis));
            axes[new.ok_or_else(unsupported)?] = x.extent(axis);
        }
        Ok(vec![result.with_extents(axes)])
    }

    fn transpose(mut self) -> Results {
        let (own, result) = (self.operand(0)?.extents(self.builder), self.only_result()?);
        let axes = match self.call().ints("perm")? {
            Some(listed) => {
                resolve_axes(&listed, own.len())?.into_iter().map(|axis| own[axis]).collect()
            }
            None => own.into_iter().rev().collect(),
        };
        Ok(vec![result.with_extents(axes)])
    }

    /// A slice keeps its length or grows with the past. If its start moves, it is a look-up.
    fn slice(self) -> Results {
        let (mut result, mut call) = (self.operand(0)?, self.call());
        let (mut x, mut extents) = (self.operand_node(0)?, result.extents(self.builder));
        let bounds = match call.opset < 10 {
            true => ["starts", "ends"].map(|name| {
                call.ints(name)?.map(|it| [it.clone(), it]).ok_or_else(|| absent(name))
            }),
            false => [self.ends(1), self.ends(2)],
        };
        let [starts, stops] = bounds;
        let (starts, stops, most) = (starts?, stops?, self.most_past() as i64);
        let count = starts[0].len();
        let axes = call
            .moved_ints(self.builder, "axes", 3, 10)?
            .unwrap_or_else(|| (0..count as i64).collect());
        let steps = call.known_ints(self.builder, 4)?.unwrap_or_else(|| vec![1; count]);
        if [stops[0].len(), axes.len(), steps.len()] != [count; 3] || steps.contains(&0) {
            return Err("needs as many starts, ends and axes as steps, none of which is 0".into());
        }
        for (index, axis, step) in izip!(0.., resolve_axes(&axes, extents.len())?, steps) {
            let extent = self.builder.shape(x)[axis] as i64;
            let at = |past: i64| {
                let [start, stop] = [&starts, &stops]
                    .map(|[a, b]| a[index] + b[index].wrapping_sub(a[index]) / most * past);
                let real = if extents[axis] == Fixed { extent } else { extent - most + past };
                <[usize; 2]>::from(start_and_count(real, start, stop, step)).map(|it| it as i64)
            };
            let (first, last) = (at(0), at(most));
            let is_even = |past: i64| {
                (0..2).all(|it| (at(past)[it] - first[it]) * most == (last[it] - first[it]) * past)
            };
            if !(0..most).all(is_even) || last[1] == 0 {
                let hint = "if the model has fewer positions, give a smaller --context";
                return Err(format!("{}; {hint}", unsupported()));
            }
            extents[axis] = self.extent_of_span(last[1] - first[1])?;
            x = if first[0] == last[0] {
                self.builder.stepped(x, axis, first[0] as usize, step, last[1] as usize)?
            } else {
                let scalar =
                    |value: i64| Tensor::from_i64(TensorType::new(DType::I32, []), &[value]);
                let start = between(self.builder, [first[0], last[0]].map(scalar))?
                    .value
                    .node("the start")?;
                let offsets = self
                    .builder
                    .integer_table(TensorType::new(DType::I32, [last[1] as usize]), |i| {
                        i as i64 * step
                    })?;
                let places = self.builder.add(offsets, start)?;
                let places = self.builder.clamp(places, 0..=extent - 1)?;
                self.builder.gather(x, axis, places)?
            };
        }
        result.value = x.into();
        Ok(vec![result.with_extents(extents)])
    }

    fn concat(mut self) -> Results {
        let (result, parts) =
            (self.only_result()?, self.operands.iter().flatten().cloned().collect_vec());
        let ty = result.value.ty(self.builder);
        let axis = self.call().axis(0, ty.rank())?;
        let mut results =
            self.broadcast(result, parts.iter().map(|it| it.extents(self.builder)))?;
        match parts.iter().positions(|it| it.grows_along(axis)).collect_vec()[..] {
            [] => {}
            [only] if only == parts.len() - 1 => {}
            [0] => {
                let (old, new): (_, Vec<_>) = (
                    self.operand_node(0)?,
                    (1..parts.len()).map(|it| self.operand_node(it)).try_collect()?,
                );
                let (new, extent) =
                    (self.builder.concat(&new, axis)?, self.builder.shape(old)[axis]);
                let start = real_length(self.builder, extent)?;
                results[0].value =
                    written(self.builder, old, (axis, ty.shape[axis]), new, start)?.into();
            }
            _ => return Err(unsupported()),
        }
        Ok(results)
    }

    fn gather(mut self) -> Results {
        let (table, indices) = (self.operand(0)?, self.operand(1)?);
        let mut axes = table.extents(self.builder);
        let axis = self.call().axis(0, axes.len())?;
        let (given, extent) = (self.operand_node(1)?, table.value.ty(self.builder).shape[axis]);
        let is_forward =
            self.builder.evaluate(given)?.is_some_and(|all| all.to_i64().iter().all(|&it| it >= 0));
        if table.grows_along(axis) && !is_forward {
            let (given, length) = (self.builder.signed(given)?, real_length(self.builder, extent)?);
            let length = self.builder.cast(length, self.builder.ty(given).dtype)?;
            let (is_negative, from_end) = (
                self.builder.with_integer(Binary::Less, given, 0)?,
                self.builder.add(given, length)?,
            );
            let places = self.builder.select(is_negative, from_end, given)?;
            self.set(1, places);
        }
        let padded = indices
            .extents(self.builder)
            .into_iter()
            .map(|it| if it == Fixed { it } else { Padded });
        axes.splice(axis..=axis, padded);
        Ok(vec![self.only_result()?.with_extents(axes)])
    }

    /// Where one operand's padding is zero, the other's is taken to be finite, as a cache's is.
    fn product(mut self) -> Results {
        let [mut a, mut b] =
            [self.operand(0)?.extents(self.builder), self.operand(1)?.extents(self.builder)];
        let (Some(columns), Some(rows)) =
            (a.len().checked_sub(1).filter(|&it| it > 0), b.len().checked_sub(2))
        else {
            return Err(unsupported());
        };
        let mut call = self.call();
        if call.flag("transBatchA", false)? || call.flag("transBatchB", false)? {
            return Err(unsupported());
        }
        let (turns_a, turns_b) = (call.flag("transA", false)?, call.flag("transB", false)?);
        let summed = [columns - usize::from(turns_a), rows + usize::from(turns_b)];
        a.swap(columns, summed[0]);
        b.swap(rows, summed[1]);
        if a[columns].min(b[rows]) == Padded {
            for (index, axis) in summed.into_iter().enumerate() {
                let cleared = filled(self.builder, self.operand_node(index)?, axis, 0.0)?;
                self.set(index, cleared);
            }
        }
        (a[columns], b[rows]) = (Fixed, Fixed);
        let result = self.only_result()?;
        self.broadcast(result, [a, b])
    }

    fn softmax(mut self) -> Results {
        let (x, mut axes) = (self.operand_node(0)?, self.operand(0)?.extents(self.builder));
        let is_old = self.node.opset < 13;
        let axis = self.call().axis(if is_old { 1 } else { -1 }, axes.len())?;
        if is_old && axis + 1 < axes.len() {
            return Err(unsupported());
        }
        let is_masked = axes[axis] != Fixed;
        if is_masked {
            let masked = self.masked(x, axis)?;
            self.set(0, masked);
        }
        axes.iter_mut().filter(|it| **it == ZeroPadded).for_each(|it| *it = Padded);
        axes[axis] = if is_masked { ZeroPadded } else { Fixed };
        Ok(vec![self.only_result()?.with_extents(axes)])
    }

    /// If the scores have a mask already, which all layers share, the padding is hidden there.
    fn masked(&mut self, scores: NodeId, axis: usize) -> Fallible<NodeId> {
        let node = self.builder.graph[scores].clone();
        if let (Op::Binary(Binary::Add), &[products, mask]) = (&node.op, &node.operands[..]) {
            let ty = self.builder.ty(mask);
            let own = (axis + ty.rank()).checked_sub(node.ty.rank());
            if let Some(own) =
                own.filter(|&own| ty.shape[own] > 1 && ty.elements() < node.ty.elements())
            {
                let mask = filled(self.builder, mask, own, f32::NEG_INFINITY)?;
                return self.builder.add(products, mask);
            }
        }
        filled(self.builder, scores, axis, f32::NEG_INFINITY)
    }

    fn sum(mut self) -> Results {
        let (mut x, mut axes, mut call) =
            (self.operand_node(0)?, self.operand(0)?.extents(self.builder), self.call());
        let listed = call.moved_ints(self.builder, "axes", 1, 13)?.unwrap_or_default();
        let mut summed: Vec<_> =
            listed.iter().map(|&it| resolve_axis(it, axes.len())).try_collect()?;
        if summed.is_empty() && !call.flag("noop_with_empty_axes", false)? {
            summed.extend(0..axes.len());
        }
        for &axis in &summed {
            if std::mem::replace(&mut axes[axis], Fixed) == Padded {
                x = filled(self.builder, x, axis, 0.0)?;
            }
        }
        self.set(0, x);
        let keeps = call.flag("keepdims", true)?;
        let kept = (0..axes.len()).filter(|axis| keeps || !summed.contains(axis));
        Ok(vec![self.only_result()?.with_extents(kept.map(|axis| axes[axis]).collect())])
    }

    /// torch writes `x[..., :length] = y` as a scatter, which here must replace all of `x`.
    fn overwritten(mut self) -> Results {
        let (updates, result) = (self.operand(2)?, self.only_result()?);
        let is_whole = result.value.node("the result")? == self.operand_node(2)?
            && updates.extents(self.builder) == self.operand(0)?.extents(self.builder);
        is_whole.then(|| vec![updates]).ok_or_else(unsupported)
    }

    /// Their handlers ask which operands grow. The results after the first are like the operand `past`.
    fn attention(&mut self, past: usize, results: usize) -> Results {
        if self.operand(0)?.grows()
            || self.node.proto.output.iter().skip(results).any(|name| !name.is_empty())
        {
            return Err(unsupported());
        }
        let axes = self.operand(past).map(|it| it.growth.axes).unwrap_or_default();
        let like = |(index, result): (usize, Typed)| {
            if index == 0 { result } else { result.with_extents(axes.clone()) }
        };
        Ok(self.plain()?.into_iter().enumerate().map(like).collect())
    }
}
