//! Reads a tensor at an index that depends on the loops: a slice, windows or a look-up.

use crate::to_nn::nest::{Field, Label, Nest};
use crate::to_nn::{Fallible, builder::Builder, movement::Lazy};
use ipu_nn::{Binary, DType, NodeId, Op, Window};
use itertools::Itertools;
use std::collections::BTreeMap;

/// `offset + Σ factor · loop`.
#[derive(Clone, Default)]
pub struct Linear {
    offset: i64,
    factors: BTreeMap<usize, i64>,
}

/// A value in the body of a nest. An index stays a formula for as long as it can.
#[derive(Clone)]
pub enum Scalar {
    Linear(Linear),
    Field(Field),
}

impl Linear {
    pub fn constant(offset: i64) -> Self {
        Self { offset, ..Self::default() }
    }

    pub fn of_loop(index: usize) -> Self {
        Self { offset: 0, factors: BTreeMap::from([(index, 1)]) }
    }

    /// The arith op `mnemonic` of the two, if that is linear too.
    pub fn apply(mnemonic: &str, a: &Self, b: &Self) -> Option<Self> {
        match mnemonic {
            "addi" => a.plus(b, 1),
            "subi" => a.plus(b, -1),
            "muli" if b.factors.is_empty() => Self::default().plus(a, b.offset),
            "muli" if a.factors.is_empty() => Self::default().plus(b, a.offset),
            _ => None,
        }
    }

    fn plus(&self, other: &Self, times: i64) -> Option<Self> {
        let mut sum = self.clone();
        sum.offset = sum.offset.checked_add(other.offset.checked_mul(times)?)?;
        for (&index, factor) in &other.factors {
            let own = sum.factors.entry(index).or_default();
            *own = own.checked_add(factor.checked_mul(times)?)?;
        }
        sum.factors.retain(|_, factor| *factor != 0);
        Some(sum)
    }
}

/// How one axis is read.
enum Access {
    Stepped { start: usize, step: i64, label: Label },
    Sliding { start: usize, window: Window, taps: usize, positions: usize },
    LookedUp,
}

impl Nest {
    pub fn field(&self, builder: &mut Builder, scalar: &Scalar) -> Fallible<Field> {
        let linear = match scalar {
            Scalar::Field(field) => return Ok(field.clone()),
            Scalar::Linear(linear) => linear,
        };
        let mut sum =
            Field { node: builder.integer(DType::I64, linear.offset)?, labels: Vec::new() };
        for (index, factor) in self.terms(linear) {
            let counting = builder.counting(self.extents[index])?;
            let node = builder.with_integer(Binary::Mul, counting, factor)?;
            let terms = [sum, Field { node, labels: vec![Some(index)] }];
            sum =
                self.map(builder, &terms, |builder, x| builder.binary(Binary::Add, x[0], x[1]))?;
        }
        Ok(sum)
    }

    /// The loops that change an index, with their factors.
    fn terms(&self, linear: &Linear) -> Vec<(usize, i64)> {
        let terms = linear.factors.iter().map(|(&index, &factor)| (index, factor));
        terms.filter(|&(index, _)| self.extents[index] > 1).collect()
    }

    fn loops_of(&self, index: &Scalar) -> Vec<Label> {
        match index {
            Scalar::Linear(linear) => self.terms(linear).iter().map(|term| Some(term.0)).collect(),
            Scalar::Field(field) => self.long(&field.labels),
        }
    }

    /// The loops of an index that slides a window: its taps, and then its positions.
    pub fn window_loops(&self, index: &Scalar) -> Option<[(usize, i64); 2]> {
        let Scalar::Linear(linear) = index else { return None };
        let [a, b] = self.terms(linear)[..] else { return None };
        let is_taps_first = self.reduced.contains(&a.0) && !self.reduced.contains(&b.0);
        (a.1 > 0 && b.1 > 0).then_some(if is_taps_first { [a, b] } else { [b, a] })
    }

    fn access(&self, axis: usize, extent: usize, indices: &[Scalar]) -> Access {
        let index = &indices[axis];
        if extent == 1 {
            let own = match index {
                Scalar::Linear(linear) => linear.factors.keys().copied().next(),
                Scalar::Field(_) => None,
            };
            return Access::Stepped {
                start: 0,
                step: 1,
                label: own.filter(|_| self.extent(own) == 1),
            };
        }
        let others = indices.iter().enumerate().filter(|(other, _)| *other != axis);
        let is_shared = others
            .flat_map(|(_, it)| self.loops_of(it))
            .any(|it| self.loops_of(index).contains(&it));
        let (Scalar::Linear(linear), false) = (index, is_shared) else { return Access::LookedUp };
        // A slice refuses a start that is out of range.
        let start = usize::try_from(linear.offset).unwrap_or(extent);
        match (&self.terms(linear)[..], self.window_loops(index)) {
            ([], _) => Access::Stepped { start, step: 1, label: None },
            (&[(index, step)], _) => Access::Stepped { start, step, label: Some(index) },
            (_, Some([(taps, dilation), (positions, stride)])) if start < extent => {
                let (stride, dilation) = (stride as usize, dilation as usize);
                Access::Sliding {
                    start,
                    window: Window { axis, stride, dilation, before: 0 },
                    taps,
                    positions,
                }
            }
            _ => Access::LookedUp,
        }
    }

    pub fn read(
        &self,
        builder: &mut Builder,
        tensor: &Lazy,
        indices: &[Scalar],
    ) -> Fallible<Field> {
        let stored = builder.shape(tensor.node);
        if stored.len() != indices.len() {
            return Err("needs an index for each axis".into());
        }
        let mut accesses =
            (0..stored.len()).map(|axis| self.access(axis, stored[axis], indices)).collect_vec();
        let x = without_padding(builder, tensor.node, &mut accesses);

        // A slice and windows leave `axes`: a loop's, or one that is still to be looked up in.
        let (mut ranges, mut windows, mut windowed) = (Vec::new(), Vec::new(), Vec::new());
        let (mut axes, mut shape, mut looked_up) = (Vec::new(), Vec::new(), Vec::new());
        for ((access, extent), index) in accesses.into_iter().zip(builder.shape(x)).zip(indices) {
            match access {
                Access::Stepped { start, step, label } => {
                    ranges.push((start, step, self.extent(label)));
                    windowed.push(self.extent(label));
                    axes.push(label.filter(|_| !axes.contains(&label)));
                }
                Access::Sliding { start, window, taps, positions } => {
                    let counts = [self.extents[taps], self.extents[positions]];
                    let span = counts[0].saturating_mul(counts[1]);
                    // Windows that tile the axis are a reshape.
                    if (window.before, window.dilation, window.stride) == (0, 1, counts[0])
                        && span <= extent - start
                    {
                        ranges.push((start, 1, span));
                        windowed.push(span);
                        axes.extend([Some(positions), Some(taps)]);
                    } else {
                        ranges.push((start, 1, extent - start));
                        windows.push(window);
                        windowed.extend(counts);
                        axes.extend([Some(taps), Some(positions)]);
                    }
                }
                Access::LookedUp => {
                    ranges.push((0, 1, extent));
                    windowed.push(extent);
                    looked_up.push((axes.len(), index));
                    axes.push(None);
                    shape.push(extent);
                }
            }
            shape.extend(self.shape(&axes[shape.len()..]));
        }
        let mut node = builder.slice(x, &ranges)?;
        if !windows.is_empty() {
            node = builder.op(Op::Windows { windows, shape: windowed }, &[node])?;
        }
        let table = Field { node: builder.reshape(node, &shape)?, labels: axes };
        if looked_up.is_empty() { Ok(table) } else { self.look_up(builder, table, &looked_up) }
    }

    /// Merges the axes that have `indices` into one, and gathers from that.
    fn look_up(
        &self,
        builder: &mut Builder,
        table: Field,
        indices: &[(usize, &Scalar)],
    ) -> Fallible<Field> {
        let (shape, first) = (builder.shape(table.node), indices[0].0);
        let (mut flat, mut rows) = (self.field(builder, indices[0].1)?, shape[first]);
        for &(axis, index) in &indices[1..] {
            let parts = [flat, self.field(builder, index)?];
            flat = self.map(builder, &parts, |builder, x| {
                let start = builder.with_integer(Binary::Mul, x[0], shape[axis] as i64)?;
                builder.binary(Binary::Add, start, x[1])
            })?;
            rows *= shape[axis];
        }
        let merged = indices.iter().map(|(axis, _)| *axis).collect_vec();
        let after = (first..shape.len()).filter(|axis| !merged.contains(axis)).collect_vec();
        let node = builder
            .transpose(table.node, [(0..first).collect(), merged, after.clone()].concat())?;
        let before = self.long(&table.labels[..first]);
        let after = self.long(&after.iter().map(|&axis| table.labels[axis]).collect_vec());
        let node = builder
            .reshape(node, &[self.shape(&before), vec![rows], self.shape(&after)].concat())?;

        let narrow = match &builder.graph[flat.node] {
            it if it.op == Op::Cast(DType::I64) && builder.dtype(it.operands[0]) == DType::I32 => {
                it.operands[0]
            }
            _ => flat.node,
        };
        let own = self.long(&flat.labels);
        let index = builder.reshape(narrow, &self.shape(&own))?;
        // A look-up adds its tiles' results, so it needs a type with arithmetic.
        let dtype = builder.dtype(node);
        let node = builder.cast(node, if dtype == DType::Bool { DType::I32 } else { dtype })?;
        let found =
            builder.op(Op::Gather { axis: before.len(), partials: None }, &[node, index])?;
        Ok(Field { node: builder.cast(found, dtype)?, labels: [before, own, after].concat() })
    }
}

/// Windows read zeros outside their operand, so they need no zeros put around it.
fn without_padding(builder: &Builder, x: NodeId, accesses: &mut [Access]) -> NodeId {
    let Some((inner, low)) = builder.zero_padded.get(&x) else { return x };
    let (own, padded) = (builder.shape(*inner), builder.shape(x));
    let axes = (0..own.len()).filter(|&axis| own[axis] != padded[axis]).collect_vec();
    if !axes
        .iter()
        .all(|&axis| matches!(accesses[axis], Access::Sliding { start, .. } if start <= low[axis]))
    {
        return x;
    }
    for axis in axes {
        if let Access::Sliding { start, window, .. } = &mut accesses[axis] {
            window.before = low[axis] - std::mem::take(start);
        }
    }
    *inner
}
