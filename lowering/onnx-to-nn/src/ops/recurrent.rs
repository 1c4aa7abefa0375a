//! RNN, GRU and LSTM. Their steps are unrolled here, and the planner makes a loop of them.

use super::Results;
use super::activation::{Activation, bounded};
use super::quantised::{DynamicProduct, require_bytes};
use crate::call::Call;
use crate::movement::along;
use crate::{Fallible, builder::Builder};
use ipu_nn::{Binary, DType, NodeId};
use ipu_ops::check_unrolled;
use itertools::{Itertools, izip};
use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    Gru,
    Lstm,
    /// ONNX Runtime's, whose weights are bytes and are transposed.
    QuantisedLstm,
}

/// One direction's weights for the input, or for the state.
enum Weights {
    /// Gates, results and features.
    Floats(NodeId),
    /// An LSTM's.
    Bytes(DynamicProduct),
}

/// One direction's weights and functions. Gates are the first axis of each weight.
struct Cell {
    kind: Kind,
    recurrence: Weights,
    /// For a GRU whose reset gate scales it too.
    inner_bias: Option<NodeId>,
    peepholes: Option<NodeId>,
    activations: Vec<Activation>,
    clip: Option<f32>,
    /// `linear_before_reset` or `input_forget`.
    is_variant: bool,
}

impl Kind {
    fn gates(self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Gru => 3,
            Self::Lstm | Self::QuantisedLstm => 4,
        }
    }

    fn activations(self, call: &mut Call, directions: usize) -> Fallible<Vec<Vec<Activation>>> {
        let usual: &[_] = match self {
            Self::Plain => &["Tanh"],
            Self::Gru => &["Sigmoid", "Tanh"],
            Self::Lstm | Self::QuantisedLstm => &["Sigmoid", "Tanh", "Tanh"],
        };
        let names = call
            .strings("activations")?
            .unwrap_or_else(|| usual.repeat(directions).into_iter().map_into().collect());
        if names.len() < usual.len() * directions {
            return Err(format!("needs {} activations", usual.len() * directions));
        }
        let mut lists = [call.floats("activation_alpha")?, call.floats("activation_beta")?]
            .map(|it| it.unwrap_or_default().iter().copied());
        let all: Vec<_> = names
            .iter()
            .map(|name| Activation::find(name, |index| Ok(lists[index].next())))
            .try_collect()?;
        Ok(all.chunks(usual.len()).map(<[_]>::to_vec).collect())
    }
}

impl Weights {
    /// Operand `index`, for each direction.
    fn read(
        builder: &mut Builder,
        call: &mut Call,
        kind: Kind,
        index: usize,
        [directions, width, features]: [usize; 3],
    ) -> Fallible<Vec<Self>> {
        let (all, results) = (call.operand(index)?, kind.gates() * width);
        let is_quantised = kind == Kind::QuantisedLstm;
        let wanted = match is_quantised {
            true => [directions, features, results],
            false => [directions, results, features],
        };
        if builder.shape(all) != wanted {
            return Err(format!("needs weights of {wanted:?}, not {}", builder.ty(all)));
        }
        let of_direction = |direction| {
            let own = builder.at_index(all, 0, direction)?;
            if !is_quantised {
                return builder.reshape(own, [kind.gates(), width, features]).map(Self::Floats);
            }
            require_bytes(call, &[index])?;
            let [scale, zero] = [6, 7]
                .map(|first| builder.at_index(call.operand(first + 2 * index)?, 0, direction));
            DynamicProduct::new(builder, own, scale?, Some(zero?)).map(Self::Bytes)
        };
        (0..directions).map(of_direction).collect()
    }

    /// From steps, batch and features to steps, `gates`, batch and results.
    fn apply(&self, builder: &mut Builder, x: NodeId, gates: Range<usize>) -> Fallible<NodeId> {
        match self {
            Self::Floats(all) => {
                let weights = builder.part(*all, 0, gates)?;
                builder.contract(x, weights, "tbi,gwi->tgbw".parse()?)
            }
            Self::Bytes(product) => {
                let joined = product.apply(builder, x)?;
                let [steps, batch, results] = builder.extents(joined)?;
                let apart =
                    builder.reshape(joined, [steps, batch, gates.len(), results / gates.len()])?;
                builder.move_axis(apart, 2, 1)
            }
        }
    }
}

pub fn recurrent(builder: &mut Builder, call: &mut Call, kind: Kind) -> Results {
    let is_batch_first = call.opset >= 14 && call.flag("layout", false)?;
    let time_first =
        |builder: &mut Builder, x| if is_batch_first { builder.move_axis(x, 0, 1) } else { Ok(x) };
    let x = time_first(builder, call.operand(0)?)?;
    let ([steps, batch, features], [_, rows, columns]) =
        (builder.extents(x)?, builder.extents(call.operand(2)?)?);
    let width = if kind == Kind::QuantisedLstm { rows } else { columns };
    let has_cell = matches!(kind, Kind::Lstm | Kind::QuantisedLstm);
    let reversals: &[_] = match call.string("direction")?.as_deref() {
        None | Some("forward") => &[false],
        Some("reverse") => &[true],
        Some("bidirectional") => &[false, true],
        Some(other) => return Err(format!("the direction {other:?} is not supported")),
    };
    call.only("hidden_size", width as i64)?;
    let (directions, gates, dtype) = (reversals.len(), kind.gates(), builder.float_type(x)?);
    let is_variant = match kind {
        Kind::Plain => false,
        Kind::Gru => call.flag("linear_before_reset", false)?,
        Kind::Lstm | Kind::QuantisedLstm => call.flag("input_forget", false)?,
    };
    let weights = Weights::read(builder, call, kind, 1, [directions, width, features])?;
    let recurrences = Weights::read(builder, call, kind, 2, [directions, width, width])?;
    let biases = call
        .optional_operand(3)?
        .map(|it| builder.reshape(it, [directions, 2, gates, 1, width]))
        .transpose()?;
    let mut steps_left = None;
    if let Some(lengths) = call.optional_operand(4)? {
        let (times, lengths) = (
            builder.counting(along(DType::I32, 3, 0, steps))?,
            builder.reshape(lengths, [batch, 1])?,
        );
        let lengths = builder.cast(lengths, DType::I32)?;
        steps_left = Some(builder.sub(lengths, times)?);
    }
    let mut starts = Vec::new();
    for index in 5..if has_cell { 7 } else { 6 } {
        let given = call.optional_operand(index)?.map(|it| time_first(builder, it));
        let start = given.unwrap_or_else(|| builder.zeros(dtype, &[directions, batch, width]))?;
        starts.push(builder.reshape(start, [directions, batch, width])?);
    }
    let peepholes = if has_cell { call.optional_operand(7)? } else { None };
    let peepholes = peepholes.map(|it| builder.reshape(it, [directions, 3, width])).transpose()?;

    let (activations, clip) = (kind.activations(call, directions)?, call.float("clip")?);
    let mut results = vec![Vec::new(); 1 + starts.len()];
    for (direction, &is_reversed, activations, weights, recurrence) in
        izip!(0.., reversals, activations, weights, recurrences)
    {
        let mut own = |x| builder.at_index(x, 0, direction);
        let state = starts.iter().map(|&it| own(it)).try_collect()?;
        let (biases, peepholes) =
            (biases.map(&mut own).transpose()?, peepholes.map(own).transpose()?);
        let mut cell =
            Cell { kind, recurrence, inner_bias: None, peepholes, activations, clip, is_variant };
        let mut inputs = weights.apply(builder, x, 0..gates)?;
        if let Some(biases) = biases {
            let (mut outer, inner) =
                (builder.at_index(biases, 0, 0)?, builder.at_index(biases, 0, 1)?);
            match kind == Kind::Gru && is_variant {
                true => cell.inner_bias = Some(inner),
                false => outer = builder.add(outer, inner)?,
            }
            inputs = builder.add(inputs, outer)?;
        }
        let ends = cell.run(builder, inputs, state, steps_left, is_reversed)?;
        results.iter_mut().zip(ends).for_each(|(all, own)| all.push(own));
    }
    let stacked = |(index, parts): (usize, Vec<NodeId>)| {
        let all = builder.stack(&parts, usize::from(index == 0))?;
        let batch_axis = builder.ty(all).rank() - 2;
        Ok(builder.move_axis(all, batch_axis, if is_batch_first { 0 } else { batch_axis })?.into())
    };
    results.into_iter().enumerate().map(stacked).collect()
}

impl Cell {
    /// Gives every step's output, and then the last state. `steps_left` is for sequences that end early.
    fn run(
        &self,
        builder: &mut Builder,
        inputs: NodeId,
        mut state: Vec<NodeId>,
        steps_left: Option<NodeId>,
        is_reversed: bool,
    ) -> Fallible<Vec<NodeId>> {
        let (steps, zero) = (builder.shape(inputs)[0], builder.float_like(inputs, 0.0)?);
        let mut outputs = Vec::new();
        for step in 0..steps {
            let (time, before) =
                (if is_reversed { steps - 1 - step } else { step }, builder.graph.nodes().len());
            let own = builder.at_index(inputs, 0, time)?;
            let mut next = self.step(builder, own, &state)?;
            let mut output = next[0];
            if let Some(steps_left) = steps_left {
                let left = builder.at_index(steps_left, 0, time)?;
                let has_ended = builder.with_integer(Binary::LessEqual, left, 0)?;
                output = builder.select(has_ended, zero, output)?;
                next = next
                    .iter()
                    .zip(&state)
                    .map(|(&new, &old)| builder.select(has_ended, old, new))
                    .try_collect()?;
            }
            outputs.push(output);
            state = next;
            check_unrolled(
                &builder.graph,
                (builder.graph.nodes().len() - before) * (steps - 1 - step),
            )?;
        }
        if is_reversed {
            outputs.reverse();
        }
        Ok([builder.stack(&outputs, 0)?].into_iter().chain(state).collect())
    }

    fn activate(&self, builder: &mut Builder, function: usize, x: NodeId) -> Fallible<NodeId> {
        let x = self.clip.map_or(Ok(x), |clip| bounded(builder, x, -clip, clip))?;
        self.activations[function].apply(builder, x)
    }

    fn recur(
        &self,
        builder: &mut Builder,
        hidden: NodeId,
        gates: Range<usize>,
    ) -> Fallible<NodeId> {
        let step = builder.unsqueeze(hidden, 0)?;
        let product = self.recurrence.apply(builder, step, gates)?;
        builder.at_index(product, 0, 0)
    }

    fn step(
        &self,
        builder: &mut Builder,
        inputs: NodeId,
        state: &[NodeId],
    ) -> Fallible<Vec<NodeId>> {
        if self.kind == Kind::Gru {
            return Ok(vec![self.gru(builder, inputs, state[0])?]);
        }
        let recurred = self.recur(builder, state[0], 0..self.kind.gates())?;
        let sums = builder.add(recurred, inputs)?;
        let gates: Vec<_> =
            (0..self.kind.gates()).map(|gate| builder.at_index(sums, 0, gate)).try_collect()?;
        if self.kind == Kind::Plain {
            return Ok(vec![self.activate(builder, 0, gates[0])?]);
        }
        // In, out, forget and cell.
        let gate = |builder: &mut Builder, index: usize, cell: NodeId| {
            let peeped = self
                .peepholes
                .map(|all| builder.at_index(all, 0, index).and_then(|own| builder.mul(cell, own)));
            let sum = builder.plus(gates[index], peeped.transpose()?)?;
            self.activate(builder, 0, sum)
        };
        let admits = gate(builder, 0, state[1])?;
        let keeps = if self.is_variant {
            builder.affine(admits, -1.0, 1.0)?
        } else {
            gate(builder, 2, state[1])?
        };
        let candidate = self.activate(builder, 1, gates[3])?;
        let (kept, admitted) = (builder.mul(keeps, state[1])?, builder.mul(admits, candidate)?);
        let cell = builder.add(kept, admitted)?;
        let (shows, bounded) = (gate(builder, 1, cell)?, self.activations[2].apply(builder, cell)?);
        Ok(vec![builder.mul(shows, bounded)?, cell])
    }

    fn gru(&self, builder: &mut Builder, inputs: NodeId, hidden: NodeId) -> Fallible<NodeId> {
        let recurred = self.recur(builder, hidden, 0..if self.is_variant { 3 } else { 2 })?;
        let recurred = builder.plus(recurred, self.inner_bias)?;
        let mut gate = |index| {
            let (given, own) =
                (builder.at_index(inputs, 0, index)?, builder.at_index(recurred, 0, index)?);
            let sum = builder.add(given, own)?;
            self.activate(builder, 0, sum)
        };
        let (keeps, resets) = (gate(0)?, gate(1)?);
        let reset = match self.is_variant {
            true => builder.at_index(recurred, 0, 2).and_then(|it| builder.mul(resets, it))?,
            false => {
                let reset =
                    builder.mul(resets, hidden).and_then(|it| self.recur(builder, it, 2..3))?;
                builder.at_index(reset, 0, 0)?
            }
        };
        let sum = builder.at_index(inputs, 0, 2).and_then(|it| builder.add(it, reset))?;
        let (candidate, admits) =
            (self.activate(builder, 1, sum)?, builder.affine(keeps, -1.0, 1.0)?);
        let (kept, admitted) = (builder.mul(keeps, hidden)?, builder.mul(admits, candidate)?);
        builder.add(admitted, kept)
    }
}
