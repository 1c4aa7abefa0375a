use crate::nn::{Iota, Reduce, Reduction, Splat};
use crate::{Attribute, Attributes, OpDefinition};
use ipu_nn::{Binary, DType, Error, Graph, Location, NodeId, Op, Tensor, TensorType};
use itertools::Itertools;

/// Places are counted in f32.
const LONGEST_ROW: usize = 1 << 24;
/// Up to so many pairs, or so many elements for each that is wanted, all pairs are compared.
const FEW_PAIRS: usize = 1 << 14;
const FEW_FOR_EACH: usize = 8;

/// `nn.top_k`: the places of the largest elements of each row, largest first. Of equal ones the
/// earlier comes first, and a NaN counts as infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TopK {
    /// How many.
    pub k: usize,
    /// See [`OpDefinition::is_approximate`].
    pub approximate: bool,
}

impl OpDefinition for TopK {
    fn name() -> &'static str {
        "nn.top_k"
    }

    fn read(attributes: &dyn Attributes, _: &TensorType) -> Result<Self, String> {
        Ok(Self { k: attributes.index("k")?, approximate: attributes.flag("approximate") })
    }

    fn attributes(&self) -> Vec<(&'static str, Attribute)> {
        let flag = self.approximate.then_some(("approximate", Attribute::Flag));
        [("k", self.k.into())].into_iter().chain(flag).collect()
    }

    fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String> {
        let &[x] = operands else { return Err(format!("cannot take {} operands", operands.len())) };
        match x.shape.split_last() {
            _ if !x.dtype.has_arithmetic() => {
                Err(format!("cannot take {}; cast it first", x.dtype))
            }
            Some((&length, _)) if length > LONGEST_ROW => {
                Err(format!("takes rows of at most {LONGEST_ROW} elements, not {x}"))
            }
            Some((&length, outer)) if (1..=length).contains(&self.k) => {
                Ok(TensorType::new(DType::I32, [outer, &[self.k]].concat()))
            }
            _ => Err(format!("cannot take {} from each row of {x}", self.k)),
        }
    }

    fn is_approximate(&self) -> bool {
        self.approximate
    }

    fn evaluate(&self, operands: &[&Tensor], result: TensorType) -> Tensor {
        fn places<T: PartialOrd>(all: &[T], length: usize, k: usize) -> Vec<i64> {
            let of_row = |row: &[T]| {
                let order = |a: &usize, b: &usize| row[*b].partial_cmp(&row[*a]).expect("no NaN");
                (0..length).sorted_by(order).take(k).map(|place| place as i64)
            };
            all.chunks(length).flat_map(of_row).collect()
        }
        let (x, key) = (operands[0], |x: f32| if x.is_nan() { f32::INFINITY } else { x });
        let length = x.ty().shape[x.ty().rank() - 1];
        let found = match x.ty().dtype.is_float() {
            true => places(&x.to_f32().into_iter().map(key).collect_vec(), length, self.k),
            false => places(&x.to_i64(), length, self.k),
        };
        Tensor::from_i64(result, &found)
    }

    /// No address on the chip can depend on data, so nothing is sorted: elements are ranked.
    fn expand(
        &self,
        graph: &mut Graph,
        operands: &[NodeId],
        location: &Location,
    ) -> Result<Option<NodeId>, Error> {
        let ty = graph[operands[0]].ty.clone();
        let (outer, length) = (&ty.shape[..ty.rank() - 1], ty.shape[ty.rank() - 1]);
        let mut ranker = Ranker { graph, location };
        let mut x = ranker.reshape(operands[0], [ty.elements() / length, length])?;
        if ty.dtype.is_float() {
            x = ranker.cast(x, DType::F32)?;
            let (is_number, most) =
                (ranker.binary(Binary::Equal, x, x)?, ranker.float(f32::INFINITY)?);
            x = ranker.push(Op::Select, &[is_number, x, most])?;
        }
        let places = ranker.top(x, self.k)?;
        ranker.reshape(places, [outer, &[self.k]].concat()).map(Some)
    }
}

type Added = Result<NodeId, Error>;

/// Its tensors are matrices, whose rows are ranked.
struct Ranker<'a> {
    graph: &'a mut Graph,
    location: &'a Location,
}

impl Ranker<'_> {
    fn top(&mut self, x: NodeId, k: usize) -> Added {
        let (rows, length) = (self.graph[x].ty.shape[0], self.graph[x].ty.shape[1]);
        let is_short = length <= FEW_FOR_EACH * k || rows * length * length <= FEW_PAIRS;
        match self.graph[x].ty.dtype.is_float() {
            true if k == 1 => self.first_largest(x, length),
            true if !is_short => self.by_blocks(x, [rows, length], k),
            _ => self.by_pairs(x, [rows, length], k),
        }
    }

    fn first_largest(&mut self, x: NodeId, length: usize) -> Added {
        let largest = self.reduce(Reduction::Max, x)?;
        let (is_largest, places) =
            (self.binary(Binary::Equal, x, largest)?, self.iota(DType::F32, [length])?);
        let (end, zero) = (self.float(length as f32)?, self.float(0.0)?);
        let from_end = self.binary(Binary::Sub, end, places)?;
        let found = self.push(Op::Select, &[is_largest, from_end, zero])?;
        let first = self.reduce(Reduction::Max, found)?;
        let place = self.binary(Binary::Sub, end, first)?;
        self.cast(place, DType::I32)
    }

    /// An element's rank is the number of those that beat it.
    fn by_pairs(&mut self, x: NodeId, [rows, length]: [usize; 2], k: usize) -> Added {
        let (own, other) =
            (self.reshape(x, [rows, length, 1])?, self.reshape(x, [rows, 1, length])?);
        let (down, across) =
            (self.iota(DType::F32, [length, 1])?, self.iota(DType::F32, [length])?);
        let is_earlier = self.binary(Binary::Less, across, down)?;
        let (ties, wins) =
            (self.binary(Binary::LessEqual, own, other)?, self.binary(Binary::Less, own, other)?);
        let beats = self.push(Op::Select, &[is_earlier, ties, wins])?;
        let beats = self.cast(beats, DType::F32)?;
        let ranks = self.reduce(Reduction::Sum, beats)?;
        let (ranks, wanted) =
            (self.reshape(ranks, [rows, 1, length])?, self.iota(DType::F32, [k, 1])?);
        let (is_wanted, zero) = (self.binary(Binary::Equal, ranks, wanted)?, self.float(0.0)?);
        let found = self.push(Op::Select, &[is_wanted, across, zero])?;
        let places = self.reduce(Reduction::Sum, found)?;
        let places = self.cast(places, DType::I32)?;
        self.reshape(places, [rows, k])
    }

    /// The largest `k` elements lie in the `k` blocks that have the largest maxima.
    fn by_blocks(&mut self, mut x: NodeId, [rows, length]: [usize; 2], k: usize) -> Added {
        let width = (length / k).isqrt().next_multiple_of(ipu_layout::GROUP);
        let blocks = length.div_ceil(width);
        if blocks * width > length {
            let padding = TensorType::new(DType::F32, [rows, blocks * width - length]);
            let padding = self.push(Splat::of(f32::NEG_INFINITY, &padding), &[])?;
            x = self.push(Op::Concat { axis: 1 }, &[x, padding])?;
        }
        let x = self.reshape(x, [rows * blocks, width])?;
        let maxima = self.reduce(Reduction::Max, x)?;
        let maxima = self.reshape(maxima, [rows, blocks])?;
        let best = self.top(maxima, k)?;
        // They go back in their order, which settles ties.
        let reversed = self.with(Binary::Mul, best, -1)?;
        let order = self.by_pairs(reversed, [rows, k], k)?;
        let best = self.pick(best, order)?;

        let chosen = self.numbered_through(best, blocks)?;
        let chosen = self.push(Op::Gather { axis: 0, partials: None }, &[x, chosen])?;
        let chosen = self.reshape(chosen, [rows, k * width])?;
        let places = self.top(chosen, k)?;
        let among_best = self.with(Binary::Div, places, width as i64)?;
        let block = self.pick(best, among_best)?;
        let skipped = self.binary(Binary::Sub, block, among_best)?;
        let skipped = self.with(Binary::Mul, skipped, width as i64)?;
        self.binary(Binary::Add, places, skipped)
    }

    /// From each row of `x`, the elements at that row's `places`.
    fn pick(&mut self, x: NodeId, places: NodeId) -> Added {
        let ty = self.graph[x].ty.clone();
        let (all, places) =
            (self.reshape(x, [ty.elements()])?, self.numbered_through(places, ty.shape[1])?);
        self.push(Op::Gather { axis: 0, partials: None }, &[all, places])
    }

    /// Places in rows of `length`, counted from the start of the first row.
    fn numbered_through(&mut self, places: NodeId, length: usize) -> Added {
        let rows = self.iota(DType::I32, [self.graph[places].ty.shape[0], 1])?;
        let starts = self.with(Binary::Mul, rows, length as i64)?;
        self.binary(Binary::Add, places, starts)
    }

    fn push(&mut self, op: Op, operands: &[NodeId]) -> Added {
        self.graph.push(op, operands, self.location)
    }

    fn binary(&mut self, function: Binary, a: NodeId, b: NodeId) -> Added {
        self.push(Op::Binary(function), &[a, b])
    }

    fn with(&mut self, function: Binary, x: NodeId, value: i64) -> Added {
        let value = self
            .push(Op::Constant(Tensor::from_i64(TensorType::new(DType::I32, []), &[value])), &[])?;
        self.binary(function, x, value)
    }

    fn float(&mut self, value: f32) -> Added {
        self.push(Op::Constant(Tensor::from_f32(TensorType::new(DType::F32, []), &[value])), &[])
    }

    fn iota(&mut self, dtype: DType, shape: impl Into<Vec<usize>>) -> Added {
        self.push(Iota(TensorType::new(dtype, shape)).into_op(), &[])
    }

    fn reduce(&mut self, kind: Reduction, x: NodeId) -> Added {
        self.push(Reduce { kind, axis: self.graph[x].ty.rank() - 1 }.into_op(), &[x])
    }

    fn cast(&mut self, x: NodeId, dtype: DType) -> Added {
        if self.graph[x].ty.dtype == dtype { Ok(x) } else { self.push(Op::Cast(dtype), &[x]) }
    }

    fn reshape(&mut self, x: NodeId, shape: impl Into<Vec<usize>>) -> Added {
        let shape = shape.into();
        if self.graph[x].ty.shape == shape { Ok(x) } else { self.push(Op::Reshape { shape }, &[x]) }
    }
}
