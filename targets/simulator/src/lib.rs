//! Runs a package on simulated tiles.
//!
//! Each tile is a byte array of the real size, and holds its own machine code. `ipu-engine` runs
//! that, and can reach nothing else.

mod addresses;
mod calls;
mod card;
mod chip;
mod exchange;
mod failure;
mod host;
mod memory;
mod monitor;
mod overflow;
mod pace;
mod pass;
mod profile;
mod replays;
mod saturation;
mod state;
mod stepping;
mod stretch;
mod tile;
mod timing;
mod trace;
mod values;
mod workers;

pub use card::Card;
pub use failure::{Failure, Place};
pub use ipu_engine::Halves;
pub use pace::{Load, Pace};
pub use profile::{profile, profile_of_all};
pub use saturation::Saturated;
pub use state::States;
pub use timing::{Timing, timing, timing_with};

use chip::Chip;
use ipu_package::{Package, Pipeline, Pod};
use ipu_tensor::{Tensor, TensorType};
use overflow::Arithmetic;
use rayon::prelude::*;

/// How machine code is run. Both give the same bits and the same cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// Workers run side by side, products natively, and exchanges as copies. Cycles are those that the compiler
    /// read from the code.
    #[default]
    Fast,
    /// One instruction at a time, in the chip's order, exchange programs too. Cycles are counted, and a bank conflict is a fault.
    Instructions,
}

/// How a package is run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    /// What runs the code.
    pub engine: Engine,
    /// Whether to catch reads of unwritten or dead bytes, and accesses outside a step's operands.
    pub is_checked: bool,
}

impl Mode {
    /// The default.
    pub const FAST: Self = Self { engine: Engine::Fast, is_checked: false };
    /// The fast engine, with every access watched.
    pub const CHECKED: Self = Self { engine: Engine::Fast, is_checked: true };
    /// The instruction engine.
    pub const INSTRUCTIONS: Self = Self { engine: Engine::Instructions, is_checked: false };
}

/// What a run tells as it goes.
pub trait Observer {
    /// So many of the run's events are done.
    fn progress(&mut self, _done: usize, _all: usize) {}

    /// If so, the run fails at its next barrier.
    fn is_cancelled(&self) -> bool {
        false
    }

    /// The tile to trace. Only the instruction engine can.
    fn traced_tile(&self) -> Option<usize> {
        None
    }

    /// The next lines of its trace. An error ends the run.
    fn trace(&mut self, _lines: &str) -> Result<(), String> {
        Ok(())
    }

    /// Whether it may want a [`value`](Observer::value). If so, the tiles keep in step.
    fn watches_values(&self) -> bool {
        false
    }

    /// Whether to read this buffer from the tiles.
    fn wants(&self, _place: &Place, _ty: &TensorType) -> bool {
        false
    }

    /// A buffer's tensor, as the first step to read it finds it.
    fn value(&mut self, _place: Place, _value: Tensor) {}
}

impl Observer for () {}

/// Chips with a model loaded, ready for any number of runs.
///
/// They run in turn, so they take turns with one set of tile memories. Each keeps only its states meanwhile.
pub struct Simulator<'p> {
    chips: Vec<Chip<'p>>,
    /// The chip that has the memories.
    loaded: usize,
    functions: Vec<Pipeline<'p>>,
    /// The one that a run runs.
    function: Pipeline<'p>,
    engine: Engine,
}

impl<'p> Simulator<'p> {
    /// Writes the code and the weights to the tiles. The package must have passed
    /// [`Package::check_references`]; whatever else is wrong with it is a fault of the run.
    pub fn load(package: &'p Package, mode: Mode) -> Result<Self, String> {
        let functions = package.functions().map(Pipeline::from).collect();
        Self::of(std::slice::from_ref(package), functions, mode)
    }

    /// The same, for any number of chips.
    pub fn load_all(pod: &'p Pod, mode: Mode) -> Result<Self, String> {
        Self::of(&pod.chips, pod.pipelines(), mode)
    }

    fn of(chips: &'p [Package], functions: Vec<Pipeline<'p>>, mode: Mode) -> Result<Self, String> {
        let chip = |(number, it)| Chip::new(it, functions[0].is_split.then_some(number), mode);
        let mut chips: Vec<_> = chips.iter().enumerate().map(chip).collect::<Result<_, _>>()?;
        chips[0].load_afresh()?;
        let function = functions[0].clone();
        let mut simulator = Self { chips, loaded: 0, functions, function, engine: mode.engine };
        simulator.choose(simulator.function.clone());
        Ok(simulator)
    }

    /// Chooses the function that the next runs are of. At first it is the package's first.
    pub fn select(&mut self, name: &str) -> Result<(), String> {
        self.choose(ipu_package::named(self.functions.clone(), |it| it.name, Some(name))?);
        Ok(())
    }

    fn choose(&mut self, function: Pipeline<'p>) {
        for &(number, stage) in &function.stages {
            self.chips[number].function = stage;
            self.chips[number].take_records();
        }
        self.function = function;
    }

    /// The one that is chosen.
    pub fn function(&self) -> &Pipeline<'p> {
        &self.function
    }

    /// The chips that it runs on.
    fn stages(&self) -> impl Iterator<Item = &Chip<'p>> {
        self.function.stages.iter().map(|it| &self.chips[it.0])
    }

    /// Runs it once. Inputs and outputs are in its order. A run that fails leaves the states as they were.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, Failure> {
        self.run_with(inputs, &mut ())
    }

    /// The timing of the last run, with its stages end to end. The instruction engine has counted its cycles.
    pub fn timing(&self) -> Timing {
        self.stages().map(Chip::timing).reduce(Timing::then).expect("a function has a stage")
    }

    /// The same, chip by chip.
    pub fn pace(&self) -> Pace {
        Pace::with(&self.function, self.stages().map(Chip::timing))
    }

    /// What all threads of all tiles issued in the last run, on the instruction engine. A bundle is one.
    pub fn instructions(&self) -> Option<u64> {
        let tiles = self.stages().flat_map(|chip| &chip.tiles);
        let counted = tiles.map(|tile| tile.record.instructions).sum();
        (self.engine == Engine::Instructions).then_some(counted)
    }

    /// Whether a tile raised the overflow flag in the last run. The host's own casts raise none.
    pub fn has_overflowed(&self) -> bool {
        self.stages().any(Chip::has_overflowed)
    }

    /// The casts to f8 that saturated in the last run.
    pub fn saturated(&self) -> Vec<Saturated> {
        self.stages().flat_map(saturation::saturated).collect()
    }

    /// The same as [`Simulator::run`], with an observer.
    pub fn run_with(
        &mut self,
        inputs: &[Tensor],
        observer: &mut dyn Observer,
    ) -> Result<Vec<Tensor>, Failure> {
        host::check_inputs(&self.function, inputs)?;
        let before = self.snapshots()?;
        let outcome = self.run_and_judge((inputs, &before), observer);
        outcome.or_else(|failure| self.restore(&before).map_err(Failure::Fault).and(Err(failure)))
    }

    fn run_and_judge(
        &mut self,
        start @ (inputs, _): overflow::Start,
        observer: &mut dyn Observer,
    ) -> Result<Vec<Tensor>, Failure> {
        let outputs = self.pass(inputs, (self.engine, &|_| Arithmetic::Chip), observer)?;
        self.judge_overflow(start, &outputs)?;
        match self.saturated().into_iter().find(Saturated::is_severe) {
            Some(first) => Err(Failure::Saturation(first)),
            None => Ok(outputs),
        }
    }

    /// `arithmetic` is that of each stage.
    fn pass(
        &mut self,
        inputs: &[Tensor],
        (engine, arithmetic): (Engine, &dyn Fn(usize) -> Arithmetic),
        observer: &mut dyn Observer,
    ) -> Result<Vec<Tensor>, String> {
        let function = self.function.clone();
        function.relay(inputs, |stage, inputs| {
            let (number, how) = (function.stages[stage].0, (engine, arithmetic(stage)));
            let share = (stage, function.stages.len());
            let outputs = self.turn_to(number).and_then(|it| it.pass(inputs, how, share, observer));
            outputs.map_err(|why| match function.is_split {
                true => format!("on chip {number}, {why}"),
                false => why,
            })
        })
    }

    fn turn_to(&mut self, number: usize) -> Result<&mut Chip<'p>, String> {
        if number != self.loaded {
            let memories = self.chips[self.loaded].park()?;
            self.loaded = number;
            self.chips[number].resume(memories)?;
        }
        Ok(&mut self.chips[number])
    }
}

/// The fault of the lowest tile, whichever thread found one first.
fn first_fault(
    results: impl IndexedParallelIterator<Item = Result<(), String>>,
) -> Result<(), String> {
    results.collect::<Vec<_>>().into_iter().collect()
}
