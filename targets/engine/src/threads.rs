//! The registers of some threads that issue the same instruction, a lane each.
//!
//! With one lane this is one thread. Every instruction is written once, for any number of lanes.

use crate::amp::{Pipeline, Weights};
use crate::decode::{Decoded, FLOAT_FILE, Field, REGISTERS, SPARE, Step};
use crate::fault::{Stop, stop};
use crate::memory::Bus;
use crate::overflow::{Halves, Saturation};
use crate::{Job, Problem};
use ipu_isa::{Kind, Op, Operand, csr};

/// One register of each thread.
pub(crate) type Word<const N: usize> = [u32; N];

/// What a worker starts with.
#[derive(Clone, Copy, Default)]
pub(crate) struct Launch {
    pub entry: u32,
    pub vertex_base: u32,
    /// Added to the vertex base for each worker.
    pub vertex_bytes: u32,
    pub float_control: u32,
    pub f8_format: u32,
    pub f8_scale: u32,
}

/// Where the threads go next.
#[derive(Clone, Copy)]
pub(crate) enum Flow {
    Next,
    /// Those whose bit is set go to their address in [`Threads::operand`].
    Jump(u32),
    /// So many bundles, as often as [`Threads::operand`] says.
    Repeat(u32),
    Exit,
}

/// What threads share.
pub(crate) struct Surroundings<'s, 'b, 'w> {
    pub bus: &'s mut Bus<'b, 'w>,
    pub weights: &'s mut Weights,
    /// Unknown in lockstep.
    pub cycle: Option<u64>,
}

#[derive(Clone)]
#[repr(C, align(64))]
pub(crate) struct Threads<const N: usize> {
    registers: [Word<N>; REGISTERS],
    /// The aux lane's result, until the main lane has read its operands. Vectors that pass
    /// through a `Result` are cut in pieces, and the host stalls on those.
    pub staged: [Word<N>; 2],
    /// Of the last branch or `rpt`.
    pub operand: Word<N>,
    /// All ones in the lanes that take part.
    pub mask: Word<N>,
    /// The even accumulators, which are those that sums use.
    pub sums: [[f32; N]; 8],
    /// `FP_STS`. Only its overflow flag is simulated.
    pub status: Word<N>,
    pub float_control: Word<N>,
    pub mix_factors: Word<N>,
    pub f8_format: Word<N>,
    pub f8_scale: Word<N>,
    // Smaller fields come last, so that those above stay aligned as vectors.
    /// A bit for each lane that takes part.
    active: u32,
    /// The number of the worker in lane 0.
    pub first: usize,
    /// Whether all have one `$m13`.
    pub shares_table: bool,
    pub halves: Halves,
    /// Whether a pipeline may hold anything.
    pub has_multiplied: bool,
    pub saturation: [Saturation; N],
    pub pipelines: [Pipeline; N],
}

/// A plain loop, which the host's compiler turns into vector instructions.
#[inline(always)]
pub(crate) fn lanes<T: Copy + Default, const N: usize>(of: impl Fn(usize) -> T) -> [T; N] {
    let mut all = [T::default(); N];
    for (lane, one) in all.iter_mut().enumerate() {
        *one = of(lane);
    }
    all
}

/// Makes the lanes be in memory here. Where branches meet, the host's compiler would otherwise
/// take them apart, and then do all that leads there a lane at a time.
#[inline(always)]
pub(crate) fn keep_whole<T, const N: usize>(lanes: &mut [T; N]) {
    if N > 1 {
        std::hint::black_box(lanes);
    }
}

/// The numbers of the bits that are set.
#[inline(always)]
pub(crate) fn members(mut set: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

impl<const N: usize> Threads<N> {
    /// Lane 0 is worker `first`.
    pub fn new(first: usize, job: &Job) -> Self {
        let mut threads = Self { halves: job.halves, ..Self::blank(first) };
        threads.registers[Operand::WORKER_BASE.value() as usize] =
            lanes(|lane| job.base_of(first + lane));
        threads
    }

    pub fn blank(first: usize) -> Self {
        Self {
            registers: [[0; N]; REGISTERS],
            staged: [[0; N]; 2],
            operand: [0; N],
            active: u32::MAX >> (32 - N),
            mask: [u32::MAX; N],
            first,
            shares_table: false,
            sums: [[0.0; N]; 8],
            pipelines: [Pipeline::default(); N],
            halves: Halves::Chip,
            has_multiplied: false,
            status: [0; N],
            saturation: [Saturation::default(); N],
            float_control: [0; N],
            mix_factors: [0; N],
            f8_format: [0; N],
            f8_scale: [0; N],
        }
    }

    /// The other registers keep what the last launch left.
    #[inline(always)]
    pub fn launch(&mut self, launch: &Launch) {
        let base = |lane: usize| {
            launch.vertex_base.wrapping_add(launch.vertex_bytes * (self.first + lane) as u32)
        };
        self.registers[Operand::VERTEX_BASE.value() as usize] = lanes(base);
        self.shares_table = launch.vertex_bytes == 0;
        self.status = [0; N];
        self.float_control = [launch.float_control; N];
        self.f8_format = [launch.f8_format; N];
        self.f8_scale = [launch.f8_scale; N];
    }

    #[inline(always)]
    pub fn activate(&mut self, active: u32) {
        self.active = active;
        self.mask = lanes(|lane| (active >> lane & 1).wrapping_neg());
    }

    #[inline(always)]
    pub fn active(&self) -> u32 {
        if N == 1 { 1 } else { self.active }
    }

    /// A problem that all the active lanes have.
    pub fn stop(&self, problem: Problem) -> Stop {
        stop(self.active().trailing_zeros() as usize, problem)
    }

    #[inline(always)]
    pub fn get(&self, register: u32) -> Word<N> {
        self.registers[register as usize % REGISTERS]
    }

    #[inline(always)]
    pub fn set(&mut self, register: u32, new: Word<N>) {
        self.registers[register as usize % REGISTERS] = self.blend(self.get(register), new);
        keep_whole(&mut self.registers[register as usize % REGISTERS]);
    }

    /// One thread's register.
    #[inline(always)]
    pub fn lane(&mut self, register: u32, lane: usize) -> &mut u32 {
        &mut self.registers[register as usize % REGISTERS][lane % N]
    }

    #[inline(always)]
    pub fn stage(&mut self, result: [Word<N>; 2]) {
        self.staged = result;
        keep_whole(&mut self.staged[0]);
    }

    /// The register to read an operand from. An immediate is put in the spare one of that number.
    #[inline(always)]
    pub fn place(&mut self, field: Field, spare: u32) -> u32 {
        self.registers[(SPARE + spare) as usize] = [field.value; N];
        if field.kind.is_immediate() { SPARE + spare } else { field.value }
    }

    /// `new` in the active lanes, and `old` in the others.
    #[inline(always)]
    pub fn blend(&self, old: Word<N>, new: Word<N>) -> Word<N> {
        if N == 1 { new } else { lanes(|n| new[n] & self.mask[n] | old[n] & !self.mask[n]) }
    }

    /// A register or an immediate.
    #[inline(always)]
    pub fn read(&self, field: Field) -> Word<N> {
        if field.kind.is_immediate() { [field.value; N] } else { self.get(field.value) }
    }

    /// An operand of the aux lane as two words, with any broadcast done.
    #[inline(always)]
    pub fn read_pair(&mut self, field: Field, pair: &mut [Word<N>; 2]) {
        let first = self.place(field, 0);
        let is_pair = matches!(field.kind, Kind::APair | Kind::AQuad);
        *pair = [self.get(first), self.get(first.wrapping_add(is_pair.into()))];
        keep_whole(&mut pair[0]);
        if matches!(field.kind, Kind::BroadcastLower | Kind::BroadcastUpper) {
            let shift = if field.kind == Kind::BroadcastUpper { 16 } else { 0 };
            let halves: Word<N> = lanes(|n| pair[0][n] >> shift & 0xffff);
            *pair = [lanes(|n| halves[n] | halves[n] << 16); 2];
            keep_whole(&mut pair[0]);
        }
    }

    /// Two registers in a row.
    #[inline(always)]
    pub fn pair(&self, first: u32) -> [Word<N>; 2] {
        [self.get(first), self.get(first.wrapping_add(1))]
    }

    /// Both halves of a bundle read before either writes.
    #[inline(always)]
    pub fn execute(
        &mut self,
        (step, address): (&Step, u32),
        around: &mut Surroundings,
    ) -> Result<Flow, Stop> {
        if let Some(aux) = &step.aux {
            self.compute(aux, around.weights)?;
        }
        let flow = match &step.main {
            Some(main) if !self.access(main, around.bus)? => {
                self.calculate(main, (address, step.bytes), around.cycle)?
            }
            _ => Flow::Next,
        };
        if let Some(aux) = &step.aux {
            self.retire(aux);
        }
        Ok(flow)
    }

    /// Writes what an instruction of the aux lane has staged.
    #[inline(always)]
    pub fn retire(&mut self, aux: &Decoded) {
        if aux.result_words > 0 {
            self.set(aux.fields[0].value, self.staged[0]);
        }
        if aux.result_words > 1 {
            self.set(aux.fields[0].value.wrapping_add(1), self.staged[1]);
        }
    }

    /// An instruction of the main lane that is no load or store.
    #[inline(always)]
    pub fn calculate(
        &mut self,
        it: &Decoded,
        (address, bytes): (u32, u32),
        cycle: Option<u64>,
    ) -> Result<Flow, Stop> {
        let [first, second, third, ..] = it.fields;
        let (y, z) = (self.place(second, 0), self.place(third, 1));
        if self.integer(
            it.op,
            (y, z),
            #[inline(always)]
            |this, result| this.set(first.value, result),
        ) {
            return Ok(Flow::Next);
        }
        let x = self.place(first, 0);
        let is_own = matches!(it.op, Op::Br | Op::Bri | Op::Rpt);
        let operand = if is_own { x } else { self.place(second, 1) };
        self.operand = self.get(operand);
        keep_whole(&mut self.operand);
        let x = &self.registers[x as usize % REGISTERS];
        let jump_if = |holds: fn(i32) -> bool| {
            Flow::Jump((0..N).fold(0, |set, n| set | u32::from(holds(x[n] as i32)) << n))
        };
        let result = match it.op {
            Op::Br | Op::Bri => return Ok(Flow::Jump(u32::MAX)),
            Op::Brz => return Ok(jump_if(|x| x == 0)),
            Op::Brnz => return Ok(jump_if(|x| x != 0)),
            Op::Brneg => return Ok(jump_if(|x| x < 0)),
            Op::Brpos => return Ok(jump_if(|x| x >= 0)),
            Op::Brnzdec => {
                let flow = jump_if(|x| x != 0);
                self.set(first.value, lanes(|n| x[n].saturating_sub(1)));
                return Ok(flow);
            }
            Op::Call => {
                self.set(first.value, [address + bytes; N]);
                return Ok(Flow::Jump(u32::MAX));
            }
            Op::Rpt => return Ok(Flow::Repeat(second.value + 1)),
            Op::Exitz | Op::Exitnz | Op::Exitneg | Op::Exitpos => return Ok(Flow::Exit),
            Op::Trap => return Err(self.stop(Problem::Trap(first.value))),
            Op::Put => return Err(self.stop(Problem::Control(first.value))),
            Op::Get => match (second.value as u8, cycle) {
                (csr::PC, _) => [address; N],
                (csr::WSR, _) => lanes(|lane| (self.first + lane) as u32),
                (csr::VERTEX_BASE, _) => self.get(Operand::VERTEX_BASE.value() as u32),
                (csr::WORKER_BASE, _) => self.get(Operand::WORKER_BASE.value() as u32),
                (csr::COUNT_L, Some(cycle)) => [cycle as u32; N],
                (csr::COUNT_U, Some(cycle)) => [(cycle >> 32) as u32; N],
                _ => return Err(self.stop(Problem::Control(second.value))),
            },
            Op::Movz => {
                let (condition, new) = (self.read(second), self.read(third));
                lanes(|n| if condition[n] == 0 { x[n] } else { new[n] })
            }
            op => return Err(self.stop(Problem::NotSimulated(op))),
        };
        self.set(first.value, result);
        Ok(Flow::Next)
    }
}

impl Threads<1> {
    /// `$m0` to `$m15`, and then `$a0` to `$a15`.
    pub fn values(&self) -> [u32; 2 * FLOAT_FILE as usize] {
        lanes(|register| self.registers[register][0])
    }
}
