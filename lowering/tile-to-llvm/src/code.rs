//! A kernel's machine code, and what its calls cost.

use crate::table::Table;
use crate::walk::{Walk, each_walk};
use crate::{Machine, generate};
use inkwell::context::Context;
use ipu_costs::{BackEnd, VertexCode};
use ipu_isa::convention::{Binding, call_site_cycles};
use ipu_isa::{Object, Symbol};
use ipu_llvm_to_ipu21::Compiled;
use ipu_machine::Target;
use ipu_nn::{Error, Location};
use ipu_tile::{Action, Call, Kernel, Program};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::sync::{Arc, LazyLock, OnceLock, RwLock};

/// What the symbols of kept code start with.
const NAME: &str = "vertex";
/// Beyond so many kernels, all are forgotten. No model comes near it.
const MOST_KEPT: usize = 4096;

type Entry = Arc<OnceLock<Result<Arc<Code>, String>>>;

/// The planner asks for the same few kernels over and over.
static KEPT: LazyLock<RwLock<FxHashMap<Machine, FxHashMap<Kernel, Entry>>>> =
    LazyLock::new(Default::default);

/// A kernel as machine code.
pub struct Code {
    kernel: Kernel,
    machine: Machine,
    table: Table,
    compiled: Compiled,
}

/// Compiles a kernel, unless that has been done. The error completes "the vertex …".
pub fn code_of(kernel: &Kernel, target: &Target) -> Result<Arc<Code>, String> {
    let code = kept(kernel, Machine::of(target))?;
    let (needed, room) = (code.compiled.frame_bytes, target.thread_stack_bytes());
    if needed > room {
        let all = needed as usize * (target.workers + 1);
        return Err(format!("needs a `memory.stack_bytes` of {all}, and {} has less", target.name));
    }
    Ok(code)
}

fn kept(kernel: &Kernel, machine: Machine) -> Result<Arc<Code>, String> {
    let known = KEPT.read().ok().and_then(|all| all.get(&machine)?.get(kernel).cloned());
    let entry = known.unwrap_or_else(|| {
        let mut all = KEPT.write().expect("nothing panics under this lock");
        if all.values().map(FxHashMap::len).sum::<usize>() >= MOST_KEPT {
            all.clear();
        }
        all.entry(machine).or_default().entry(kernel.clone()).or_default().clone()
    });
    let compile = || {
        let context = Context::create();
        let (module, table, options) = generate(&context, NAME, kernel, machine)?;
        let compiled = ipu_llvm_to_ipu21::compile(&module, options)?;
        Ok(Arc::new(Code { kernel: kernel.clone(), machine, table, compiled }))
    };
    entry.get_or_init(compile).clone()
}

/// The code of each of a program's vertices.
pub fn codes_of(program: &Program, target: &Target) -> Result<Vec<Arc<Code>>, Error> {
    let codes: Vec<_> = program.vertices.par_iter().map(|it| code_of(&it.kernel, target)).collect();
    let locate =
        |(index, code): (usize, Result<_, _>)| code.map_err(|why| fault(program, index, why));
    codes.into_iter().enumerate().map(locate).collect()
}

/// The program, with the size of each vertex's code.
pub fn sized(mut program: Program, target: &Target) -> Result<Program, Error> {
    let codes = codes_of(&program, target)?;
    program
        .vertices
        .iter_mut()
        .zip(codes)
        .for_each(|(it, code)| it.code_bytes = Some(code.bytes()));
    Ok(program)
}

/// An error of a vertex, at the first step that runs it.
pub(crate) fn fault(program: &Program, index: usize, why: String) -> Error {
    let runs_it =
        |action: &Action| matches!(*action, Action::Compute { vertex, .. } if vertex == index);
    let step = program.steps.iter().find(|step| runs_it(&step.action));
    let location = step.map_or(&Location::Unknown, |step| &step.location);
    Error::invalid(location, format!("vertex @{} {why}", program.vertices[index].name))
}

/// The back end, as the passes see it.
pub struct Ipu21;

impl BackEnd for Ipu21 {
    fn code_of(&self, kernel: &Kernel, target: &Target) -> Result<Arc<dyn VertexCode>, String> {
        Ok(code_of(kernel, target)?)
    }

    fn codes_of(
        &self,
        program: &Program,
        target: &Target,
    ) -> Result<Vec<Arc<dyn VertexCode>>, Error> {
        Ok(codes_of(program, target)?.into_iter().map(|code| code as _).collect())
    }
}

impl Code {
    /// With its symbols named after a vertex.
    pub fn object(&self, name: &str) -> Object {
        let rename = |it: &Symbol| Symbol { name: it.name.replacen(NAME, name, 1), ..it.clone() };
        let object = &self.compiled.object;
        Object { symbols: object.symbols.iter().map(rename).collect(), ..object.clone() }
    }

    /// Whether it stores part of a word, for which it reads and rewrites all of it.
    pub fn merges_words(&self) -> bool {
        self.compiled.merges_words
    }

    /// For a look-up, the place in its tables of the number of rows.
    pub fn rows_word(&self) -> Option<usize> {
        self.table.words.get_index_of(crate::indexed::PLACES)
    }

    /// For each entry, its table and its cycles with weights in interleaved memory and in other.
    pub fn tables(&self, call: &Call) -> Vec<(Vec<u32>, [u64; 2])> {
        let mut tables = Vec::new();
        each_walk(&self.kernel, call, self.machine.workers, &mut |walk| {
            let own = (0..self.table.words.len()).map(|place| self.table.word(place, walk));
            let mut words: Vec<u32> = own.chain(self.compiled.constants.iter().copied()).collect();
            words.resize(self.table_bytes() as usize / 4, 0);
            let fast = self.cycles_of(walk, true);
            let has_weights = matches!(self.kernel, Kernel::Amp(_));
            tables.push((
                words,
                [fast, if has_weights { self.cycles_of(walk, false) } else { fast }],
            ));
        });
        tables
    }

    /// Of all addresses, only the region of a product's weights decides a branch.
    fn cycles_of(&self, walk: &Walk, fast_weights: bool) -> u64 {
        let word = |place| match self.table.binding(place) {
            Some(Binding::Address(_)) => u32::from(fast_weights) * self.machine.interleaved_start,
            _ => self.table.word(place, walk),
        };
        call_site_cycles() + self.compiled.timing.cycles(&word)
    }
}

impl VertexCode for Code {
    fn bytes(&self) -> u32 {
        self.compiled.object.bytes().next_multiple_of(8) as u32
    }

    fn loop_turns(&self) -> &[u64] {
        &self.compiled.loop_turns
    }

    fn bindings(&self) -> Vec<(usize, Binding)> {
        (0..self.table.words.len())
            .filter_map(|place| Some((place, self.table.binding(place)?)))
            .collect()
    }

    fn table_bytes(&self) -> u32 {
        4 * (self.table.words.len() + self.compiled.constants.len()).next_multiple_of(2) as u32
    }

    fn entries(&self, call: &Call) -> usize {
        let mut count = 0;
        each_walk(&self.kernel, call, self.machine.workers, &mut |_| count += 1);
        count
    }

    fn cycles(&self, call: &Call, fast_weights: bool) -> u64 {
        let mut cycles = 0;
        let add = &mut |walk: &Walk| cycles += self.cycles_of(walk, fast_weights);
        each_walk(&self.kernel, call, self.machine.workers, add);
        cycles
    }
}
