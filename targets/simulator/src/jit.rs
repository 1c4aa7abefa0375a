//! Compiles a package's vertices for the host, and calls them.
#![allow(unsafe_code)]

use crate::monitor::{Fault, Monitor};
use crate::{Mode, runtime};
use inkwell::attributes::AttributeLoc;
use inkwell::context::Context;
use inkwell::execution_engine::ExecutionEngine;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::{Linkage, Module};
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{
    CodeModel, InitializationConfig, RelocMode, Target, TargetData, TargetMachine,
};
use inkwell::values::{InstructionOpcode, InstructionValue};
use inkwell::{AddressSpace, OptimizationLevel};
use ipu_package::{Action, Event, Package, Vertex};
use std::cell::{Cell, RefCell, UnsafeCell};
use std::collections::HashMap;
use std::error::Error;
use std::rc::Rc;

/// Vertices arrive with their loops and vectors already chosen, so little more is
/// needed than inlining the runtime and hoisting what a loop does not change.
const PASSES: &str = "always-inline,globaldce,function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(loop-rotate,licm),simplifycfg)";
/// For a run that would take less time than optimising its code.
const BRIEF_PASSES: &str = "always-inline,globaldce";
/// A run whose steps touch fewer bytes than this is brief.
const BRIEF_BYTES: usize = 8 << 20;
/// Where vertices keep tile memory.
const TILE_SPACE: u16 = 1;
/// No load or store of the runtime or of a vertex is wider.
const WIDEST_ACCESS: usize = 1024;

/// How many compiled vertices a thread keeps before it starts afresh.
const MOST_KEPT: usize = 256;

thread_local! {
    /// The trials of `--precision auto`, and the cases of the fuzzer, share most of their vertices.
    static COMPILED: RefCell<HashMap<Source, (Entry, Rc<Engine>)>> = RefCell::default();
    /// The monitor of the call that this thread is making, and where its tile starts.
    static MONITOR: RefCell<Monitor> = RefCell::default();
    static TILE: Cell<usize> = const { Cell::new(0) };
    /// Takes the accesses that checked mode refuses, so that the vertex can finish.
    static SINK: UnsafeCell<[u64; WIDEST_ACCESS / 8]> = const { UnsafeCell::new([0; WIDEST_ACCESS / 8]) };
}

/// A compiled vertex. It is valid while its [`Code`] lives.
#[derive(Clone, Copy)]
pub(crate) struct Entry(unsafe extern "C" fn(tile: *mut u8, arguments: *const i32));

pub(crate) struct Code {
    entries: Vec<Entry>,
    _engines: Vec<Rc<Engine>>,
}

/// All that decides a vertex's host code. The target's panels are the same on every machine.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Source {
    ir: String,
    workers: usize,
    is_checked: bool,
    is_optimised: bool,
}

/// Owns the code of the vertices that were compiled together.
struct Engine {
    // Dropped in this order: the engine borrows the context.
    _engine: ExecutionEngine<'static>,
    _context: Box<Context>,
}

impl Entry {
    /// Runs the vertex on a tile's memory, under `monitor`.
    pub fn call(self, memory: &mut [u8], arguments: &[i32], monitor: Monitor) -> Monitor {
        TILE.set(memory.as_ptr().addr());
        MONITOR.set(monitor);
        // SAFETY: the package's IR is trusted to have this signature. In fast mode it is
        // also trusted to stay within `memory`; in checked mode `check_access` sees to that.
        unsafe { (self.0)(memory.as_mut_ptr(), arguments.as_ptr()) };
        MONITOR.take()
    }
}

extern "C" fn check_access(place: *mut u8, bytes: u32, alignment: u32, is_write: u32) -> *mut u8 {
    let address = place.addr().wrapping_sub(TILE.get());
    let is_allowed = MONITOR.with_borrow_mut(|monitor| {
        monitor.allows(address, bytes as usize, alignment as usize, is_write != 0)
    });
    if is_allowed { place } else { SINK.with(|sink| sink.get().cast()) }
}

extern "C" fn bad_index(index: i64) {
    MONITOR.with_borrow_mut(|monitor| {
        monitor.fault.get_or_insert(Fault::BadIndex(index));
    });
}

impl Code {
    pub fn compile(package: &Package, mode: Mode) -> Result<Self, String> {
        Self::try_compile(package, mode)
            .map_err(|error| format!("cannot compile the package's vertices: {error}"))
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    fn try_compile(package: &Package, mode: Mode) -> Result<Self, Box<dyn Error>> {
        let is_checked = mode == Mode::Checked;
        let is_optimised = !is_checked || !is_brief(package);
        let workers = package.target.workers;
        let source =
            |vertex: &Vertex| Source { ir: vertex.ir.clone(), workers, is_checked, is_optimised };
        COMPILED.with_borrow_mut(|compiled| {
            if compiled.len() > MOST_KEPT {
                compiled.clear();
            }
            let is_new = |vertex: &&Vertex| !compiled.contains_key(&source(vertex));
            let new: Vec<_> = package.vertices.iter().filter(is_new).collect();
            if !new.is_empty() {
                let (engine, entries) = Engine::compile(&new, &package.target, mode, is_optimised)?;
                let engine = Rc::new(engine);
                let both = entries.into_iter().map(|entry| (entry, Rc::clone(&engine)));
                compiled.extend(new.into_iter().map(source).zip(both));
            }
            let (entries, _engines) =
                package.vertices.iter().map(|it| compiled[&source(it)].clone()).unzip();
            Ok(Self { entries, _engines })
        })
    }
}

impl Engine {
    fn compile(
        vertices: &[&Vertex],
        target: &ipu_target::Target,
        mode: Mode,
        is_optimised: bool,
    ) -> Result<(Self, Vec<Entry>), Box<dyn Error>> {
        let owned = Box::new(Context::create());
        // SAFETY: the box keeps its address, and outlives all that is made from it:
        // the locals below, and the engine, which `Engine` drops first.
        let context: &'static Context = unsafe { &*std::ptr::from_ref(&*owned) };
        let machine = host_machine()?;
        let module = link(context, vertices, target, &machine)?;
        if mode == Mode::Checked {
            watch_accesses(context, &module, &machine.get_target_data())?;
        }
        let (passes, level) = match is_optimised {
            true => (PASSES, OptimizationLevel::Default),
            false => (BRIEF_PASSES, OptimizationLevel::None),
        };
        module.run_passes(passes, &machine, PassBuilderOptions::create())?;

        let engine = module.create_jit_execution_engine(level)?;
        for (name, address) in
            [("ipu.check", check_access as *const ()), ("ipu.bad_index", bad_index as *const ())]
        {
            module
                .get_function(name)
                .into_iter()
                .for_each(|function| engine.add_global_mapping(&function, address.addr()));
        }
        let mut entries = Vec::new();
        for vertex in vertices {
            // SAFETY: this is the signature of every vertex, and `Code` keeps the engine.
            entries.push(Entry(unsafe {
                engine.get_function(&format!("vertex.{}", vertex.name))?.into_raw()
            }));
        }
        Ok((Self { _engine: engine, _context: owned }, entries))
    }
}

fn is_brief(package: &Package) -> bool {
    let bytes = |buffer: &usize| {
        let ty = &package.buffers[*buffer].ty;
        ty.bytes_per_tile() * ty.layout.tiles()
    };
    let touched = |event: &Event| match event.step().map(|step| &step.action) {
        Some(Action::Compute { operands, .. }) => operands.iter().map(bytes).sum(),
        _ => 0,
    };
    package.events().iter().map(touched).sum::<usize>() < BRIEF_BYTES
}

fn host_machine() -> Result<TargetMachine, Box<dyn Error>> {
    Target::initialize_native(&InitializationConfig::default())?;
    let triple = TargetMachine::get_default_triple();
    let (cpu, features) =
        (TargetMachine::get_host_cpu_name(), TargetMachine::get_host_cpu_features());
    let machine = Target::from_triple(&triple)?.create_target_machine(
        &triple,
        cpu.to_str()?,
        features.to_str()?,
        OptimizationLevel::Default,
        RelocMode::Default,
        CodeModel::JITDefault,
    );
    Ok(machine.ok_or("LLVM cannot generate code for this host")?)
}

/// One module with the vertices and the runtime, marked for the host's vector unit.
fn link<'c>(
    context: &'c Context,
    vertices: &[&Vertex],
    target: &ipu_target::Target,
    machine: &TargetMachine,
) -> Result<Module<'c>, Box<dyn Error>> {
    let parse = |name: &str, text: &str| {
        context.create_module_from_ir(MemoryBuffer::create_from_memory_range_copy(
            &[text.as_bytes(), b"\0"].concat(),
            name,
        ))
    };
    let (cpu, features) = (machine.get_cpu(), machine.get_feature_string().to_str()?);
    let module = parse("runtime", &runtime::source(vertices, target, features))?;
    for vertex in vertices {
        module.link_in_module(parse("vertex", &vertex.ir)?)?;
    }
    module.set_triple(&machine.get_triple());
    module.set_data_layout(&machine.get_target_data().get_data_layout());
    module.verify()?;
    for function in module.get_functions() {
        let name = function.get_name().to_str()?;
        if function.count_basic_blocks() == 0 {
            if function.get_intrinsic_id() == 0 && name != "ipu.bad_index" {
                return Err(format!("a vertex calls the unknown function {name}").into());
            }
            continue;
        }
        if name.starts_with("ipu.") {
            function.set_linkage(Linkage::Internal);
        }
        for (key, value) in [("target-cpu", cpu.to_str()?), ("target-features", features)] {
            function
                .add_attribute(AttributeLoc::Function, context.create_string_attribute(key, value));
        }
    }
    Ok(module)
}

/// Sends the pointer of every access to tile memory through [`check_access`].
fn watch_accesses<'c>(
    context: &'c Context,
    module: &Module<'c>,
    sizes: &TargetData,
) -> Result<(), Box<dyn Error>> {
    let (tile_pointer, int) =
        (context.ptr_type(AddressSpace::from(TILE_SPACE)), context.i32_type());
    let signature =
        tile_pointer.fn_type(&[tile_pointer.into(), int.into(), int.into(), int.into()], false);
    let check = module.add_function("ipu.check", signature, None);
    let builder = context.create_builder();
    let blocks = module.get_functions().flat_map(|function| function.get_basic_block_iter());
    for access in
        blocks.flat_map(|block| block.get_instructions()).collect::<Vec<InstructionValue>>()
    {
        let operand = |index: u32| {
            access
                .get_operand(index)
                .and_then(|operand| operand.value())
                .ok_or("a malformed access")
        };
        let (is_write, bytes) = match access.get_opcode() {
            InstructionOpcode::Load => (0, sizes.get_store_size(&access.get_type())),
            InstructionOpcode::Store => (1, sizes.get_store_size(&operand(0)?.get_type())),
            _ => continue,
        };
        // A store's pointer follows its value.
        let place = operand(is_write)?.into_pointer_value();
        if place.get_type() != tile_pointer {
            continue;
        }
        if bytes > WIDEST_ACCESS as u64 {
            return Err(format!("a vertex accesses {bytes} bytes at once").into());
        }
        let [bytes, alignment, kind] = [bytes, access.get_alignment()?.into(), is_write.into()]
            .map(|value| int.const_int(value, false).into());
        builder.position_before(&access);
        let checked = builder.build_call(check, &[place.into(), bytes, alignment, kind], "")?;
        access.set_operand(is_write, checked.try_as_basic_value().unwrap_basic());
    }
    Ok(())
}
