//! What a package file holds. These types are the format: no type of the compiler is stored.
//!
//! Element types, layouts and the target are text, as in the IR. Long lists are columns of numbers.

use crate::exchange;
use crate::{self as package, Package};
use ipu_isa::convention::Binding as Bound;
use ipu_isa::{Object, Op, Relocation, RelocationKind, Thread};
use ipu_machine::Target;
use ipu_tensor::{BufferType, PerTile};
use ipu_tensor::{Declared, Interface, TensorType};
use itertools::{Itertools, izip};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::fmt::Display;
use std::str::FromStr;

macro_rules! stored {
    ($($item:item)*) => {
        $(#[derive(Serialize, Deserialize)] #[serde(deny_unknown_fields, rename_all = "snake_case")] $item)*
    };
}

stored! {
    pub(crate) struct File<'w> {
        #[serde(borrow)]
        chips: Vec<Chip<'w>>,
        /// Empty if the model is not split.
        functions: Vec<Prototype>,
    }
    struct Prototype { name: String, inputs: Vec<Port>, outputs: Vec<Port> }
    struct Chip<'w> {
        target: String,
        tiles: usize,
        /// If so, the code cannot run on a card.
        amp_flags_are_stand_ins: bool,
        entries: Vec<Entry>,
        inputs: Vec<Port>,
        outputs: Vec<Port>,
        /// With NumPy's names for element types.
        declared_inputs: Vec<Port>,
        declared_outputs: Vec<Port>,
        frozen_inputs: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        generation: Option<Generation>,
        vertices: Vec<Vertex>,
        buffers: Vec<Buffer>,
        reservations: Vec<Reservation>,
        launches: Vec<Launch>,
        /// For each exchange, the traffic of each of its moves.
        phases: Vec<Vec<Traffic>>,
        is_overlaid: Vec<bool>,
        steps: Vec<Step>,
        repeats: Vec<Repeat>,
        #[serde(borrow)]
        weights: Vec<Weight<'w>>,
        states: Vec<State>,
    }
    struct Entry { name: String, first_step: usize, first_input: usize, first_output: usize }
    struct Generation { context: usize, start_token: Option<u32>, stop_tokens: Vec<u32> }
    struct State { name: String, buffer: usize }
    struct Port { name: String, element: String, shape: Vec<usize> }
    struct Vertex {
        name: String,
        definition: String,
        role: Role,
        words: Vec<u32>,
        /// The words to which the vertex's address is added: branches, and `setzi`.
        branches: Vec<u32>,
        addresses: Vec<u32>,
        symbols: Vec<Symbol>,
        merges_words: bool,
        bindings: Vec<Binding>,
    }
    enum Role { Plain, Paced, Product { instruction: String, is_143: bool }, Lookup { rows: usize } }
    struct Symbol { name: String, word: u32, is_worker: bool }
    enum Binding { Address { word: usize, operand: usize }, Scale { word: usize, scale: usize, form: String } }
    /// Each value holds from its tile to the next.
    struct Runs { tiles: Vec<usize>, values: Vec<u32> }
    struct Buffer { tensor: Port, layout: String, owner: usize, addresses: Runs }
    struct Reservation { purpose: String, bytes: Runs, addresses: Runs }
    struct Launch { variants: Vec<Vec<Call>>, of_tile: Vec<u32>, work: Option<Work> }
    struct Call { table: Vec<u32>, cycles: u64, slow_cycles: u64 }
    struct Work { on_matrix_unit: bool, cycles: Vec<f32> }
    struct Traffic {
        copies: Vec<u32>,
        senders: Vec<u32>,
        receivers: Vec<u32>,
        starts: Vec<u32>,
        patterns: Vec<u32>,
        paired: Vec<bool>,
        /// For each pattern, its runs: the source's offset, the destination's, and the bytes.
        runs: Vec<Vec<[u32; 3]>>,
    }
    struct Step { name: String, action: Action }
    enum Action {
        FromHost { input: usize, buffer: usize },
        ToHost { output: usize, buffer: usize },
        Exchange { phase: usize, moves: Vec<(usize, usize)> },
        Compute { vertex: usize, launch: usize, operands: Vec<usize> },
    }
    struct Repeat {
        trips: usize,
        first_step: usize,
        end_step: usize,
        sequences: Vec<Vec<usize>>,
        carried: Vec<(usize, usize)>,
        scales: Vec<(usize, Vec<i8>)>,
    }
    struct Weight<'w> { buffer: usize, #[serde(with = "serde_bytes")] shards: &'w [u8] }
}

type Read<T> = Result<T, String>;

fn parse<T: FromStr<Err: Display>>(text: &str) -> Read<T> {
    text.parse().map_err(|why| format!("in {text:?}, {why}"))
}

/// Collected whole, so that the error is the first one's at any thread count.
fn each<T: Send, U: Send>(all: Vec<T>, read: impl Fn(T) -> Read<U> + Sync + Send) -> Read<Vec<U>> {
    all.into_par_iter().map(read).collect::<Vec<_>>().into_iter().collect()
}

fn ports(ports: &[package::Port]) -> Vec<Port> {
    ports.iter().map(|it| Port::of(&it.name, &it.ty)).collect()
}

impl<'w> File<'w> {
    pub fn of(chips: &'w [Package], functions: &[ipu_tensor::Prototype]) -> Self {
        let function = |it: &ipu_tensor::Prototype| Prototype {
            name: it.name.clone(),
            inputs: ports(&it.inputs),
            outputs: ports(&it.outputs),
        };
        let functions = functions.iter().map(function).collect();
        Self { chips: chips.iter().map(Chip::of).collect(), functions }
    }

    pub fn pod(self) -> Read<package::Pod> {
        let function = |Prototype { name, inputs, outputs }| {
            let (inputs, outputs) = (each(inputs, Port::read)?, each(outputs, Port::read)?);
            Ok(ipu_tensor::Prototype { name, inputs, outputs })
        };
        let functions = each(self.functions, function)?;
        Ok(package::Pod { chips: each(self.chips, Chip::package)?, functions })
    }
}

impl<'w> Chip<'w> {
    fn of(it: &'w Package) -> Self {
        let buffer = |it: &package::Buffer| Buffer {
            tensor: Port::of(&it.name, &it.ty.tensor),
            layout: it.ty.layout.to_string(),
            owner: it.owner,
            addresses: Runs::of(&it.addresses),
        };
        let reservation = |it: &ipu_tensor::Reservation| Reservation {
            purpose: it.purpose.to_string(),
            bytes: Runs::of(&it.bytes),
            addresses: Runs::of(&it.addresses),
        };
        let launch =
            |(index, launch)| Launch::of(launch, it.work.get(index).and_then(Option::as_ref));
        Self {
            target: it.target.to_toml(),
            tiles: it.target.tiles,
            amp_flags_are_stand_ins: it.target.amp_flags().are_stand_ins(),
            entries: it.entries.iter().cloned().map(Entry::of).collect(),
            states: it
                .states
                .iter()
                .cloned()
                .map(|(name, buffer)| State { name, buffer })
                .collect(),
            inputs: ports(&it.inputs),
            outputs: ports(&it.outputs),
            declared_inputs: it.interface.inputs.iter().cloned().map(Port::of_declared).collect(),
            declared_outputs: it.interface.outputs.iter().cloned().map(Port::of_declared).collect(),
            frozen_inputs: it.interface.frozen_inputs.clone(),
            generation: it.interface.generation.clone().map(
                |ipu_tensor::Generation { context, start_token, stop_tokens }| Generation {
                    context,
                    start_token,
                    stop_tokens,
                },
            ),
            vertices: it.vertices.iter().map(Vertex::of).collect(),
            buffers: it.buffers.iter().map(buffer).collect(),
            reservations: it.reservations.iter().map(reservation).collect(),
            launches: it.launches.iter().enumerate().map(launch).collect(),
            phases: it
                .phases
                .iter()
                .map(|it| it.moves().iter().map(Traffic::of).collect())
                .collect(),
            is_overlaid: it.is_overlaid.clone(),
            steps: it.steps.iter().map(Step::of).collect(),
            repeats: it.repeats.iter().map(Repeat::of).collect(),
            weights: it
                .weights
                .iter()
                .map(|it| Weight { buffer: it.buffer, shards: &it.shards })
                .collect(),
        }
    }

    fn package(self) -> Read<Package> {
        let target = Target::from_toml(&self.target)
            .map_err(|it| format!("in its target, {}", it.message))?;
        if target.amp_flags().are_stand_ins() != self.amp_flags_are_stand_ins {
            return Err(
                "its target and its mark disagree on whether the AMP flags are stand-ins".into()
            );
        }
        let buffer = |it: Buffer| {
            let package::Port { name, ty: tensor } = it.tensor.read()?;
            let ty = BufferType { tensor, layout: parse(&it.layout)? };
            Ok(package::Buffer { name, ty, owner: it.owner, addresses: it.addresses.read()? })
        };
        let reservation = |it: Reservation| {
            let (bytes, addresses) = (it.bytes.read()?, it.addresses.read()?);
            Ok(ipu_tensor::Reservation { purpose: parse(&it.purpose)?, bytes, addresses })
        };
        let (launches, work) = self.launches.into_iter().map(Launch::read).unzip();
        let weight = |it: Weight| package::Weight { buffer: it.buffer, shards: it.shards.into() };
        Ok(Package {
            target: target.on_tiles(self.tiles)?,
            entries: self.entries.into_iter().map(Entry::read).collect(),
            states: self.states.into_iter().map(|it| (it.name, it.buffer)).collect(),
            inputs: each(self.inputs, Port::read)?,
            outputs: each(self.outputs, Port::read)?,
            interface: Interface {
                inputs: self.declared_inputs.into_iter().map(Port::declared).collect(),
                outputs: self.declared_outputs.into_iter().map(Port::declared).collect(),
                frozen_inputs: self.frozen_inputs,
                generation: self.generation.map(
                    |Generation { context, start_token, stop_tokens }| ipu_tensor::Generation {
                        context,
                        start_token,
                        stop_tokens,
                    },
                ),
            },
            vertices: each(self.vertices, Vertex::read)?,
            buffers: each(self.buffers, buffer)?,
            reservations: each(self.reservations, reservation)?,
            launches,
            work,
            phases: each(self.phases, |it| {
                Ok(exchange::Phase::new(each(it, Traffic::read)?).into())
            })?,
            is_overlaid: self.is_overlaid,
            steps: self.steps.into_iter().map(Step::read).collect(),
            repeats: self.repeats.into_iter().map(Repeat::read).collect(),
            weights: self.weights.into_par_iter().map(weight).collect(),
        })
    }
}

impl Entry {
    fn of(package::Entry { name, step, input, output }: package::Entry) -> Self {
        Self { name, first_step: step, first_input: input, first_output: output }
    }

    fn read(self) -> package::Entry {
        package::Entry {
            name: self.name,
            step: self.first_step,
            input: self.first_input,
            output: self.first_output,
        }
    }
}

impl Port {
    fn of_declared(Declared { name, element, shape }: Declared) -> Self {
        Self { name, element, shape }
    }

    fn declared(self) -> Declared {
        Declared { name: self.name, element: self.element, shape: self.shape }
    }

    fn of(name: &str, ty: &TensorType) -> Self {
        Self { name: name.into(), element: ty.dtype.to_string(), shape: ty.shape.clone() }
    }

    fn read(self) -> Read<package::Port> {
        Ok(package::Port {
            name: self.name,
            ty: TensorType::new(parse(&self.element)?, self.shape),
        })
    }
}

impl Runs {
    fn of(table: &PerTile) -> Self {
        let (tiles, values) = table.runs().iter().copied().unzip();
        Self { tiles, values }
    }

    fn read(self) -> Read<PerTile> {
        PerTile::try_from(self.tiles.into_iter().zip(self.values).collect_vec())
            .map_err(|why| why.to_string())
    }
}

impl Vertex {
    fn of(it: &package::Vertex) -> Self {
        let relocated =
            |kind| it.code.relocations.iter().filter(move |it| it.kind == kind).map(|it| it.word);
        let symbol = |it: &ipu_isa::Symbol| Symbol {
            name: it.name.clone(),
            word: it.word,
            is_worker: it.thread == Thread::Worker,
        };
        let binding = |&(word, bound): &(usize, Bound)| match bound {
            Bound::Address(operand) => Binding::Address { word, operand },
            Bound::Scale(scale, form) => Binding::Scale { word, scale, form: form.to_string() },
        };
        Self {
            name: it.name.clone(),
            definition: it.definition.clone(),
            role: match it.role {
                package::Role::Plain => Role::Plain,
                package::Role::Paced => Role::Paced,
                package::Role::Product { op, is_143 } => {
                    Role::Product { instruction: op.to_string(), is_143 }
                }
                package::Role::Lookup { rows } => Role::Lookup { rows },
            },
            words: it.code.words.clone(),
            branches: relocated(RelocationKind::Branch).collect(),
            addresses: relocated(RelocationKind::Address).collect(),
            symbols: it.code.symbols.iter().map(symbol).collect(),
            merges_words: it.merges_words,
            bindings: it.bindings.iter().map(binding).collect(),
        }
    }

    fn read(self) -> Read<package::Vertex> {
        let of_kind =
            |words: Vec<u32>, kind| words.into_iter().map(move |word| Relocation { word, kind });
        let relocations = of_kind(self.branches, RelocationKind::Branch)
            .chain(of_kind(self.addresses, RelocationKind::Address));
        let symbol = |it: Symbol| {
            let thread = if it.is_worker { Thread::Worker } else { Thread::Supervisor };
            ipu_isa::Symbol { name: it.name, word: it.word, thread }
        };
        let binding = |it| match it {
            Binding::Address { word, operand } => Ok((word, Bound::Address(operand))),
            Binding::Scale { word, scale, form } => Ok((word, Bound::Scale(scale, parse(&form)?))),
        };
        Ok(package::Vertex {
            name: self.name,
            definition: self.definition,
            role: match self.role {
                Role::Plain => package::Role::Plain,
                Role::Paced => package::Role::Paced,
                Role::Product { instruction, is_143 } => {
                    package::Role::Product { op: parse::<Op>(&instruction)?, is_143 }
                }
                Role::Lookup { rows } => package::Role::Lookup { rows },
            },
            code: Object {
                words: self.words,
                relocations: relocations.sorted_by_key(|it| it.word).collect(),
                symbols: self.symbols.into_iter().map(symbol).collect(),
            },
            merges_words: self.merges_words,
            bindings: each(self.bindings, binding)?,
        })
    }
}

impl Launch {
    fn of(it: &package::Launch, work: Option<&ipu_tensor::Work>) -> Self {
        let call = |it: &package::Call| Call {
            table: it.table.clone(),
            cycles: it.cycles,
            slow_cycles: it.slow_cycles,
        };
        Self {
            variants: it.variants.iter().map(|calls| calls.iter().map(call).collect()).collect(),
            of_tile: it.of_tile.clone(),
            work: work
                .map(|it| Work { on_matrix_unit: it.on_matrix_unit, cycles: it.cycles.clone() }),
        }
    }

    fn read(self) -> (package::Launch, Option<ipu_tensor::Work>) {
        let call =
            |Call { table, cycles, slow_cycles }| package::Call { table, cycles, slow_cycles };
        let variants = self.variants.into_iter().map(|calls| calls.into_iter().map(call).collect());
        let work = self
            .work
            .map(|Work { on_matrix_unit, cycles }| ipu_tensor::Work { on_matrix_unit, cycles });
        (package::Launch { variants: variants.collect(), of_tile: self.of_tile }, work)
    }
}

impl Traffic {
    fn of(it: &exchange::Traffic) -> Self {
        let columns =
            it.transfers.iter().map(|it| (it.sender, it.receiver, it.start, it.pattern, it.paired));
        let (senders, receivers, starts, patterns, paired) = columns.multiunzip();
        let runs = it
            .patterns
            .iter()
            .map(|runs| runs.iter().map(|it| [it.from, it.to, it.bytes]).collect());
        Self {
            copies: it.copies.clone(),
            senders,
            receivers,
            starts,
            patterns,
            paired,
            runs: runs.collect(),
        }
    }

    fn read(self) -> Read<exchange::Traffic> {
        let lengths = [&self.senders, &self.receivers, &self.starts, &self.patterns].map(Vec::len);
        if lengths != [self.paired.len(); 4] {
            return Err("the columns of an exchange differ in length".into());
        }
        let transfers =
            izip!(self.senders, self.receivers, self.starts, self.patterns, self.paired).map(
                |(sender, receiver, start, pattern, paired)| exchange::Transfer {
                    sender,
                    receiver,
                    start,
                    pattern,
                    paired,
                },
            );
        let run = |[from, to, bytes]: [u32; 3]| exchange::Run { from, to, bytes };
        let patterns = self.runs.into_iter().map(|runs| runs.into_iter().map(run).collect());
        Ok(exchange::Traffic {
            copies: self.copies,
            transfers: transfers.collect(),
            patterns: patterns.collect(),
        })
    }
}

impl Step {
    fn of(it: &package::Step) -> Self {
        use package::Action::*;
        let action = match it.action.clone() {
            FromHost { input, buffer } => Action::FromHost { input, buffer },
            ToHost { output, buffer } => Action::ToHost { output, buffer },
            Exchange { phase, moves } => Action::Exchange { phase, moves },
            Compute { vertex, launch, operands } => Action::Compute { vertex, launch, operands },
        };
        Self { name: it.name.clone(), action }
    }

    fn read(self) -> package::Step {
        use package::Action::*;
        let action = match self.action {
            Action::FromHost { input, buffer } => FromHost { input, buffer },
            Action::ToHost { output, buffer } => ToHost { output, buffer },
            Action::Exchange { phase, moves } => Exchange { phase, moves },
            Action::Compute { vertex, launch, operands } => Compute { vertex, launch, operands },
        };
        package::Step { name: self.name, action }
    }
}

impl Repeat {
    fn of(it: &package::Repeat) -> Self {
        let package::Repeat { trips, steps, sequences, carried, scales } = it.clone();
        Self { trips, first_step: steps.start, end_step: steps.end, sequences, carried, scales }
    }

    fn read(self) -> package::Repeat {
        let Self { trips, first_step, end_step, sequences, carried, scales } = self;
        package::Repeat { trips, steps: first_step..end_step, sequences, carried, scales }
    }
}
