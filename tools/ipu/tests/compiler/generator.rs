//! Random well-conditioned graphs over every op, with odd and prime shapes.

use ipu_nn::{
    Binary, DType, Einsum, F8Format, Graph, Location, Node, NodeId, Op, Output, Tensor, TensorType,
    Unary, Weight, Window,
};
use ipu_ops::OpDefinition;
use ipu_ops::nn::{LayerNorm, OneHot, Reduce, Reduction, Softmax, Standardise, Update};
use itertools::Itertools;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::io::{Seek, Write};
use tempfile::NamedTempFile;

const EXTENTS: [usize; 14] = [1, 1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 31, 37, 67];
const MOST_ELEMENTS: usize = 40_000;
/// The steps that leave every result in f32, and all steps.
const F32_KINDS: i32 = 21;
const ALL_KINDS: i32 = 30;

pub struct Generator {
    pub rng: ChaCha8Rng,
    pub graph: Graph,
    pub inputs: Vec<Tensor>,
    pub weights: NamedTempFile,
    most_elements: usize,
    /// How many kinds of step to choose from.
    kinds: i32,
    /// The f32 tensors that depend on an input.
    pool: Vec<NodeId>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let (rng, weights) = (ChaCha8Rng::seed_from_u64(seed), NamedTempFile::new().unwrap());
        Self {
            rng,
            graph: Graph::default(),
            inputs: Vec::new(),
            weights,
            most_elements: MOST_ELEMENTS,
            kinds: F32_KINDS,
            pool: Vec::new(),
        }
    }

    pub fn random_graph(seed: u64) -> Self {
        Self::graph_from(Self::new(seed))
    }

    /// Any op in any type, and now and then a repeated layer. Most are small, to be quick.
    pub fn any_graph(seed: u64) -> Self {
        let most_elements = if seed.is_multiple_of(16) { MOST_ELEMENTS } else { 2500 };
        let this = Self { most_elements, ..Self::new(seed) };
        match seed % 25 {
            1 => Self::layers_from(this),
            _ => Self::graph_from(Self { kinds: ALL_KINDS, ..this }),
        }
    }

    fn graph_from(mut this: Self) -> Self {
        let shape = this.shape(0..=4);
        let first = this.input(&shape);
        this.pool.push(first);
        for _ in 0..this.rng.random_range(1..8) {
            let x = if this.rng.random_ratio(3, 4) {
                *this.pool.last().unwrap()
            } else {
                *this.pool.choose(&mut this.rng).unwrap()
            };
            let result = this.step(x).filter(|&id| {
                this.graph[id].ty.elements() <= this.most_elements && this.graph[id].ty.rank() <= 5
            });
            this.pool.extend(result);
        }
        for node in [*this.pool.last().unwrap(), *this.pool.choose(&mut this.rng).unwrap()] {
            this.output(node);
        }
        this
    }

    /// A random layer several times over, each with weights of its own values and range.
    pub fn random_layers(seed: u64) -> Self {
        Self::layers_from(Self::new(seed))
    }

    fn layers_from(mut this: Self) -> Self {
        let shape = [(); 2].map(|()| *EXTENTS[2..13].choose(&mut this.rng).unwrap());
        let input = this.input(&shape);
        let first = this.push(Op::Unary(Unary::Tanh), &[input]);
        this.pool.push(first);
        for _ in 0..this.rng.random_range(1..5) {
            let result = this.step(*this.pool.last().unwrap()).filter(|&id| {
                this.graph[id].ty.elements() <= this.most_elements.min(MOST_ELEMENTS / 10)
                    && this.graph[id].ty.rank() <= 5
            });
            this.pool.extend(result);
        }
        let mut last = this.project(*this.pool.last().unwrap(), &shape);
        if this.rng.random() {
            last = this.push(Op::Binary(Binary::Add), &[last, first]);
        }

        let mut x = last;
        for _ in 1..this.rng.random_range(3..6) {
            let gain = *[0.2, 0.45, 1.0].choose(&mut this.rng).unwrap();
            let mut copies = (0..=last).collect_vec();
            copies[first] = x;
            for id in first + 1..=last {
                let Node { op, operands, ty, .. } = this.graph[id].clone();
                copies[id] = match op {
                    Op::Input { .. } => id,
                    Op::Weight(_) | Op::Constant(_) if ty.dtype.is_float() && ty.elements() > 1 => {
                        let values =
                            this.values(&ty.shape).to_f32().into_iter().map(|it| gain * it);
                        this.weight_of(Tensor::from_f32(ty, &values.collect_vec()))
                    }
                    _ => this.push(op, &operands.iter().map(|&id| copies[id]).collect_vec()),
                };
            }
            x = copies[last];
        }
        this.output(x);
        this
    }

    /// A tensor of `shape` that depends on all of `x`.
    fn project(&mut self, x: NodeId, shape: &[usize]) -> NodeId {
        let mut x = self.push(Op::Reshape { shape: vec![1, self.graph[x].ty.elements()] }, &[x]);
        for columns in [4, shape.iter().product()] {
            let depth = self.graph[x].ty.shape[1];
            let (weight, axes) = (self.weight(&[depth, columns]), "mk,kn->mn".parse().unwrap());
            let product = self.push(Op::contract(axes), &[x, weight]);
            x = self.with_scalar(Binary::Mul, product, 0.5 * (depth as f32).powf(-0.5));
        }
        self.push(Op::Reshape { shape: shape.to_vec() }, &[x])
    }

    pub fn output(&mut self, node: NodeId) {
        self.graph.outputs.push(Output { name: format!("y{}", self.graph.outputs.len()), node });
    }

    pub fn push(&mut self, op: Op, operands: &[NodeId]) -> NodeId {
        let location = Location::Name(format!("{}{}", op.mnemonic(), self.graph.nodes().len()));
        self.graph.push(op, operands, &location).unwrap()
    }

    fn shape(&mut self, ranks: std::ops::RangeInclusive<usize>) -> Vec<usize> {
        loop {
            let shape = (0..self.rng.random_range(ranks.clone()))
                .map(|_| *EXTENTS.choose(&mut self.rng).unwrap())
                .collect_vec();
            if shape.iter().product::<usize>() <= self.most_elements {
                return shape;
            }
        }
    }

    fn values(&mut self, shape: &[usize]) -> Tensor {
        let ty = TensorType::new(DType::F32, shape);
        Tensor::from_f32(
            ty.clone(),
            &(0..ty.elements()).map(|_| self.rng.random_range(-1.5..1.5)).collect_vec(),
        )
    }

    fn input_of(&mut self, tensor: Tensor) -> NodeId {
        let op = Op::Input { name: format!("x{}", self.inputs.len()), ty: tensor.ty().clone() };
        self.inputs.push(tensor);
        self.push(op, &[])
    }

    pub fn input(&mut self, shape: &[usize]) -> NodeId {
        let tensor = self.values(shape);
        self.input_of(tensor)
    }

    fn weight_of(&mut self, tensor: Tensor) -> NodeId {
        if tensor.bytes().len() <= 64 {
            return self.push(Op::Constant(tensor), &[]);
        }
        let offset = self.weights.stream_position().unwrap();
        self.weights.write_all(tensor.bytes()).unwrap();
        let (file, hash) = (self.weights.path().into(), Weight::hash_of(tensor.bytes()));
        self.push(
            Op::Weight(Weight {
                file,
                offset,
                varint_bytes: None,
                stored_as: None,
                hash,
                ty: tensor.ty().clone(),
            }),
            &[],
        )
    }

    pub fn weight(&mut self, shape: &[usize]) -> NodeId {
        let tensor = self.values(shape);
        self.weight_of(tensor)
    }

    /// A tensor of the pool if one has this shape, or else a new input or weight.
    fn operand(&mut self, shape: &[usize]) -> NodeId {
        match self.pool.iter().find(|&&id| self.graph[id].ty.shape == shape) {
            Some(&known) if self.rng.random() => known,
            _ if self.rng.random() => self.input(shape),
            _ => self.weight(shape),
        }
    }

    pub fn with_scalar(&mut self, function: Binary, x: NodeId, value: f32) -> NodeId {
        let scalar = self.weight_of(Tensor::from_f32(TensorType::new(DType::F32, []), &[value]));
        self.push(Op::Binary(function), &[x, scalar])
    }

    /// Between 1 and 3, so safe to divide by.
    fn positive(&mut self, x: NodeId) -> NodeId {
        let bounded = self.push(Op::Unary(Unary::Tanh), &[x]);
        self.with_scalar(Binary::Add, bounded, 2.0)
    }

    fn step(&mut self, x: NodeId) -> Option<NodeId> {
        let shape = self.graph[x].ty.shape.clone();
        let axis = (!shape.is_empty()).then(|| self.rng.random_range(0..shape.len()));
        Some(match self.rng.random_range(0..self.kinds) {
            0 | 1 => {
                use Unary::{
                    Atan, Cos, Erf, Exp, Gelu, GeluTanh, Log, Relu, Sigmoid, Sin, Sqrt, Tanh,
                };
                let function =
                    *[Sqrt, Erf, Tanh, Relu, Gelu, GeluTanh, Exp, Log, Sigmoid, Sin, Cos, Atan]
                        .choose(&mut self.rng)?;
                let x = match function {
                    Sqrt | Log => self.positive(x),
                    Exp | Sin | Cos => self.push(Op::Unary(Tanh), &[x]),
                    _ => x,
                };
                self.push(Op::Unary(function), &[x])
            }
            2..=4 => self.binary(x, &shape),
            5..=7 => self.contract(x, &shape)?,
            8 => self.push(Softmax { axis: axis?, masked: shape.len() == 2 }.into_op(), &[x]),
            9 => {
                let operands =
                    [x, self.operand(&[*shape.last()?]), self.operand(&[*shape.last()?])];
                self.push(LayerNorm { epsilon: 0.25 }.into_op(), &operands)
            }
            10 => {
                let kind = if shape[axis?] < 8 { Reduction::Sum } else { Reduction::Mean };
                let kind = *[kind, kind, Reduction::Max].choose(&mut self.rng)?;
                self.push(Reduce { kind, axis: axis? }.into_op(), &[x])
            }
            11 => {
                let mut permutation = (0..shape.len()).collect_vec();
                permutation.shuffle(&mut self.rng);
                self.push(Op::Transpose { permutation }, &[x])
            }
            12 => self.reshape(x, shape.iter().product()),
            13 => self.slice(x, &shape),
            14 => {
                let mut other = shape.clone();
                other[axis?] = *EXTENTS[..9].choose(&mut self.rng)?;
                let mut parts = [x, self.operand(&other), self.operand(&shape)];
                parts.shuffle(&mut self.rng);
                self.push(Op::Concat { axis: axis? }, &parts)
            }
            15 | 16 => self.windows(x, &shape),
            17 | 18 => self.select(x, &shape),
            19 => self.one_hot(x, &shape, axis?),
            20 if self.rng.random_bool(0.4) => self.update(x, &shape, axis?),
            20 => self.gather(x, &shape, axis?),
            21 => self.integers(&shape)?,
            22 | 23 => self.elementwise_tree(x, &shape, 3),
            24 => self.through_f8(x),
            25 => self.with_f16(x, &shape),
            26 => {
                let centred = axis.map(|_| self.rng.random())?;
                self.push(Standardise { mean: 0.25, epsilon: 0.25, centred }.into_op(), &[x])
            }
            27 => self.normalised_branch(x, &shape)?,
            28 => self.sliced_operand(x, &shape, axis?)?,
            _ => self.contract(x, &shape)?,
        })
    }

    /// `x·W + b` over the last axis, with about the magnitude of `x`.
    fn linear(&mut self, x: NodeId, width: usize) -> Option<NodeId> {
        let (&depth, outer) = self.graph[x].ty.shape.split_last()?;
        let labels = (0..outer.len() as u8 + 2).collect_vec();
        let (lhs, rhs) = (&labels[..=outer.len()], &labels[outer.len()..]);
        let axes = Einsum::new(lhs, rhs, &[&labels[..outer.len()], &rhs[1..]].concat()).ok()?;
        let weight = self.weight(&[depth, width]);
        let weight = self.with_scalar(Binary::Div, weight, (depth as f32).sqrt());
        let operands = [self.push(Op::contract(axes), &[x, weight]), self.weight(&[width])];
        Some(self.push(Op::Binary(Binary::Add), &operands))
    }

    /// A layer norm between products, with rows long enough for it to fold into them.
    fn normalised_branch(&mut self, x: NodeId, shape: &[usize]) -> Option<NodeId> {
        // More rows would tip more f8 ties than the judge can sort out.
        if shape.iter().rev().skip(1).product::<usize>() > 8 {
            return None;
        }
        let width = self.rng.random_range(64..70);
        let mut stream = self.linear(x, width)?;
        if self.rng.random() {
            stream = self.push(Op::Unary(Unary::Relu), &[stream]);
        }
        let operands = [stream, self.weight(&[width]), self.weight(&[width])];
        let normal = self.push(LayerNorm { epsilon: 0.25 }.into_op(), &operands);
        let result = self.linear(normal, *shape.last()?)?;
        if self.rng.random() {
            return Some(result);
        }
        let hidden = self.push(Op::Unary(Unary::Tanh), &[result]);
        let operands = [self.linear(hidden, width)?, normal];
        Some(self.push(Op::Binary(Binary::Add), &operands))
    }

    /// A product of a slice, which its exchange may read in place.
    fn sliced_operand(&mut self, x: NodeId, shape: &[usize], axis: usize) -> Option<NodeId> {
        let [a, b] = [(); 2].map(|()| self.rng.random_range(0..shape[axis]));
        let part = self.push(Op::slice_along(shape, axis, a.min(b)..a.max(b) + 1), &[x]);
        self.contract(part, &self.graph[part].ty.shape.clone())
    }

    /// Elementwise ops that could all be fused, if there were registers enough.
    fn elementwise_tree(&mut self, x: NodeId, shape: &[usize], depth: usize) -> NodeId {
        use {
            Binary::{Add, Max, Sub},
            Unary::{Erf, Gelu, GeluTanh, Relu, Tanh},
        };
        if depth == 0 {
            return x;
        }
        let first = self.elementwise_tree(x, shape, depth - 1);
        if self.rng.random_ratio(1, 3) {
            let function = *[Erf, Gelu, GeluTanh, Relu, Tanh].choose(&mut self.rng).unwrap();
            return self.push(Op::Unary(function), &[first]);
        }
        let (leaf, depth) = (self.operand(shape), self.rng.random_range(0..depth));
        let mut operands = [first, self.elementwise_tree(leaf, shape, depth)];
        operands.shuffle(&mut self.rng);
        let function = *[Add, Sub, Max].choose(&mut self.rng).unwrap();
        self.push(Op::Binary(function), &operands)
    }

    /// Arithmetic that wraps, and a move of its result, as an output of their own.
    fn integers(&mut self, shape: &[usize]) -> Option<NodeId> {
        use Binary::{Add, Div, Less, Max, Min, Mul, Sub};
        const VALUES: [i64; 9] = [0, 1, -1, 2, -7, 1000, i32::MIN as i64, i64::MAX, i64::MIN];
        let dtype = *[DType::I32, DType::I64].choose(&mut self.rng)?;
        let operand = |this: &mut Self, shape: &[usize], is_input: bool| {
            let ty = TensorType::new(dtype, shape);
            let values =
                (0..ty.elements()).map(|_| *VALUES.choose(&mut this.rng).unwrap()).collect_vec();
            let tensor = Tensor::from_i64(ty, &values);
            if is_input { this.input_of(tensor) } else { this.weight_of(tensor) }
        };
        let mut x = operand(self, shape, true);
        for _ in 0..self.rng.random_range(1..4) {
            let (own, is_input) = (self.graph[x].ty.shape.clone(), self.rng.random());
            let other = self.broadcasting_with(&own);
            let mut operands = [x, operand(self, &other, is_input)];
            operands.shuffle(&mut self.rng);
            let function = *[Add, Sub, Mul, Div, Max, Min].choose(&mut self.rng)?;
            x = self.push(Op::Binary(function), &operands);
        }
        let own = self.graph[x].ty.shape.clone();
        x = match self.rng.random_range(0..5) {
            0 => self.push(Op::Cast(DType::U32), &[x]),
            1 => {
                let bound = operand(self, &[], false);
                self.push(Op::Binary(Less), &[x, bound])
            }
            _ => x,
        };
        x = match self.rng.random_range(0..5) {
            0 => self.slice(x, &own),
            1 => self.windows(x, &own),
            2 => self.push(Op::Transpose { permutation: (0..own.len()).rev().collect() }, &[x]),
            3 if !own.is_empty() && self.graph[x].ty.dtype == dtype => self.gather(x, &own, 0),
            _ => x,
        };
        if self.graph[x].ty.elements() <= self.most_elements && !self.graph[x].ty.dtype.is_float() {
            self.output(x);
        }
        None
    }

    /// Rounds to either f8 format and back, perhaps with a move in between.
    fn through_f8(&mut self, x: NodeId) -> NodeId {
        let format = *[F8Format::E4M3, F8Format::E5M2].choose(&mut self.rng).unwrap();
        let scale = self.rng.random_range(-6..=2);
        let mut narrow = self.push(Op::Cast(DType::F8 { format, scale }), &[x]);
        if self.rng.random() {
            let permutation = (0..self.graph[x].ty.rank()).rev().collect();
            narrow = self.push(Op::Transpose { permutation }, &[narrow]);
        }
        self.push(Op::Cast(DType::F32), &[narrow])
    }

    /// Adds an f16 input, and gives the sum as an f16 output too.
    fn with_f16(&mut self, x: NodeId, shape: &[usize]) -> NodeId {
        let values = self.values(shape).cast(DType::F16);
        let input = self.input_of(values);
        let wide = self.push(Op::Cast(DType::F32), &[input]);
        let sum = self.push(Op::Binary(Binary::Add), &[x, wide]);
        let narrow = self.push(Op::Cast(DType::F16), &[sum]);
        self.output(narrow);
        sum
    }

    fn broadcasting_with(&mut self, shape: &[usize]) -> Vec<usize> {
        let mut other = shape[self.rng.random_range(0..=shape.len()) / 2..].to_vec();
        for extent in other.iter_mut().filter(|_| self.rng.random_ratio(1, 3)) {
            *extent = if *extent == 1 { 5 } else { 1 };
        }
        other
    }

    /// A new input of small whole numbers, in any type. Rounding cannot change how they compare.
    fn whole_numbers(&mut self, shape: &[usize], dtype: DType) -> NodeId {
        let stored =
            *[DType::F32, DType::I64, DType::U32, DType::Bool].choose(&mut self.rng).unwrap();
        let ty = TensorType::new(stored, shape);
        let values = (0..ty.elements()).map(|_| self.rng.random_range(0..3)).collect_vec();
        let mut x = self.input_of(Tensor::from_i64(ty, &values));
        if stored == DType::F32 {
            let halved = self.with_scalar(Binary::Mul, x, -0.5);
            x = self.push(Op::Unary(Unary::Floor), &[halved]);
        } else if stored == DType::I64 {
            let bits =
                self.push(Op::Constant(Tensor::from_i64(TensorType::new(stored, []), &[6])), &[]);
            x = self.push(Op::Binary(Binary::And), &[x, bits]);
        }
        self.push(Op::Cast(dtype), &[x])
    }

    fn select(&mut self, x: NodeId, shape: &[usize]) -> NodeId {
        use Binary::{Equal, Less, LessEqual, Max, Min};
        let dtype = *[DType::F16, DType::F32, DType::I32, DType::I64, DType::Bool]
            .choose(&mut self.rng)
            .unwrap();
        let functions =
            if dtype == DType::Bool { [Equal, Max, Min] } else { [Equal, Less, LessEqual] };
        let function = *functions.choose(&mut self.rng).unwrap();
        let shapes = [(); 3].map(|()| self.broadcasting_with(shape));
        let compared = [0, 1].map(|side| self.whole_numbers(&shapes[side], dtype));
        let mut condition = self.push(Op::Binary(function), &compared);
        // Scrambled, so that bools are moved too.
        if self.rng.random() {
            let own = self.graph[condition].ty.shape.clone();
            let permutation = (0..own.len()).rev().collect();
            let turned = self.push(Op::Transpose { permutation }, &[condition]);
            condition = self.push(Op::Reshape { shape: own }, &[turned]);
        }
        let mut values = [x, self.operand(&shapes[2])];
        values.shuffle(&mut self.rng);
        self.push(Op::Select, &[condition, values[0], values[1]])
    }

    fn windows(&mut self, x: NodeId, whole: &[usize]) -> NodeId {
        let (mut windows, mut shape) = (Vec::new(), Vec::new());
        for (axis, &extent) in whole.iter().enumerate() {
            if windows.len() < 2 && self.rng.random() {
                let [stride, dilation, taps] =
                    [2, 2, 3].map(|most| self.rng.random_range(1..=most));
                windows.push(Window {
                    axis,
                    stride,
                    dilation,
                    before: self.rng.random_range(0..3),
                });
                shape.extend([taps, self.rng.random_range(1..=extent / stride + 1)]);
            } else {
                shape.push(extent);
            }
        }
        self.push(Op::Windows { windows, shape }, &[x])
    }

    fn binary(&mut self, x: NodeId, shape: &[usize]) -> NodeId {
        use Binary::{Add, Div, Max, Min, Mul, Pow, Sub};
        let other = self.broadcasting_with(shape);
        let mut operands = [x, self.operand(&other)];
        operands.shuffle(&mut self.rng);
        let function = *[Add, Add, Sub, Mul, Div, Pow, Max, Min].choose(&mut self.rng).unwrap();
        if matches!(function, Div | Pow) {
            operands[1] = self.positive(operands[1]);
        }
        if function == Pow {
            operands[0] = self.positive(operands[0]);
        }
        let result = self.push(Op::Binary(function), &operands);
        if function == Pow { self.with_scalar(Mul, result, 0.125) } else { result }
    }

    fn contract(&mut self, x: NodeId, shape: &[usize]) -> Option<NodeId> {
        let own = (0..shape.len() as u8).collect_vec();
        let mut shuffled = own.clone();
        shuffled.shuffle(&mut self.rng);
        let [summed, row, rest @ ..] = &shuffled[..] else { return None };
        let columns = self.shape(1..=2);
        let new = (10..10 + columns.len() as u8).collect_vec();
        let (mut other, mut result) =
            ([&new[..], &[*summed]].concat(), [&new[..], &[*row]].concat());
        for &letter in rest {
            let role = self.rng.random_range(0..3);
            other.extend((role > 0).then_some(letter));
            result.extend((role < 2).then_some(letter));
        }
        [&mut other, &mut result].into_iter().for_each(|letters| letters.shuffle(&mut self.rng));
        let extent = |&letter: &u8| {
            if letter < 10 { shape[usize::from(letter)] } else { columns[usize::from(letter - 10)] }
        };
        let other_shape = other.iter().map(extent).collect_vec();
        if other_shape.iter().product::<usize>() > self.most_elements {
            return None;
        }
        let depth: usize =
            own.iter().filter(|letter| !result.contains(letter)).map(extent).product();
        let (y, axes) = (self.operand(&other_shape), Einsum::new(&own, &other, &result).unwrap());
        let (axes, operands) =
            if self.rng.random() { (axes, [x, y]) } else { (axes.swapped(), [y, x]) };
        let product = self.push(Op::contract(axes), &operands);
        Some(self.with_scalar(Binary::Mul, product, (depth as f32).powf(-0.5)))
    }

    fn reshape(&mut self, x: NodeId, mut elements: usize) -> NodeId {
        let mut shape = Vec::new();
        for _ in 0..self.rng.random_range(0..3) {
            let divisors =
                (1..=elements).filter(|divisor| elements.is_multiple_of(*divisor)).collect_vec();
            shape.push(*divisors.choose(&mut self.rng).unwrap());
            elements /= shape[shape.len() - 1];
        }
        shape.push(elements);
        self.push(Op::Reshape { shape }, &[x])
    }

    fn slice(&mut self, x: NodeId, whole: &[usize]) -> NodeId {
        let (mut starts, mut steps, mut shape) = (Vec::new(), Vec::new(), Vec::new());
        for &extent in whole {
            let is_cut = self.rng.random();
            let (start, step) = if is_cut {
                (
                    self.rng.random_range(0..extent),
                    *[1, 1, 2, -1, -3].choose(&mut self.rng).unwrap(),
                )
            } else {
                (0, 1)
            };
            let room = 1 + if step > 0 { extent - 1 - start } else { start }
                / i64::unsigned_abs(step) as usize;
            starts.push(start);
            steps.push(step);
            shape.push(if is_cut { self.rng.random_range(1..=room) } else { room });
        }
        self.push(Op::Slice { starts, steps, shape }, &[x])
    }

    /// Adds marks to `x`. Some of the indices are out of range.
    fn one_hot(&mut self, x: NodeId, shape: &[usize], axis: usize) -> NodeId {
        let dtype = *[DType::I32, DType::U32, DType::I64].choose(&mut self.rng).unwrap();
        let ty = TensorType::new(dtype, [&shape[..axis], &shape[axis + 1..]].concat());
        let reach = shape[axis] as i64 + 1;
        let indices =
            (0..ty.elements()).map(|_| self.rng.random_range(-reach..=reach)).collect_vec();
        let operands =
            [self.input_of(Tensor::from_i64(ty, &indices)), self.operand(&[]), self.operand(&[])];
        let marks = self.push(OneHot { axis, depth: shape[axis] }.into_op(), &operands);
        self.push(Op::Binary(Binary::Add), &[x, marks])
    }

    fn update(&mut self, x: NodeId, shape: &[usize], axis: usize) -> NodeId {
        let mut own = shape.to_vec();
        own[axis] = self.rng.random_range(1..=shape[axis]);
        let places = (shape[axis] - own[axis] + 1) as i64;
        let start = Tensor::from_i64(
            TensorType::new(DType::I64, Vec::new()),
            &[self.rng.random_range(-places..places)],
        );
        let start = if self.rng.random() { self.weight_of(start) } else { self.input_of(start) };
        let slice = self.operand(&own);
        self.push(Update { axis }.into_op(), &[x, slice, start])
    }

    fn gather(&mut self, x: NodeId, shape: &[usize], axis: usize) -> NodeId {
        let ty = TensorType::new(
            *[DType::I32, DType::I64].choose(&mut self.rng).unwrap(),
            self.shape(0..=2),
        );
        let rows = shape[axis] as i64;
        let values = Tensor::from_i64(
            ty.clone(),
            &(0..ty.elements()).map(|_| self.rng.random_range(-rows..rows)).collect_vec(),
        );
        let (table, indices) = match self.rng.random_range(0..3) {
            0 => (x, self.weight_of(values)),
            1 => (x, self.input_of(values)),
            _ => (self.weight(shape), self.input_of(values)),
        };
        self.push(Op::Gather { axis, partials: None }, &[table, indices])
    }
}
