//! The chip's own order: each cycle belongs to one worker, and to the supervisor if that worker is idle.

use crate::amp::Weights;
use crate::decode::{Decoder, Step};
use crate::memory::Bus;
use crate::supervisor::{Request, Supervisor};
use crate::threads::{Flow, Surroundings, Threads};
use crate::{Fault, Job, Problem, Processor};
use ipu_isa::timing::{JOIN_CYCLES, LAUNCH_CYCLES, Scoreboard};
use ipu_isa::{Issue, Thread};
use std::ops::Range;

/// What a job took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    /// Until the supervisor could issue again after its return.
    pub cycles: u64,
    /// Issued by all threads. A bundle is one.
    pub instructions: u64,
}

/// An instruction or a bundle that has just run.
pub struct Issued {
    /// Counted from the start of the job.
    pub cycle: u64,
    /// `None` for the supervisor.
    pub worker: Option<usize>,
    /// Where it lies.
    pub address: u32,
    /// What it is.
    pub issue: Issue,
    /// `$m0` to `$m15` and `$a0` to `$a15`, as it leaves them.
    pub registers: [u32; 32],
}

type Trace<'t, 'f> = Option<&'t mut (dyn FnMut(&Issued) + 'f)>;

struct Worker {
    thread: Threads<1>,
    address: u32,
    /// Its next turn, if it is active.
    turn: Option<u64>,
    /// The body of the `rpt` that it is in, and the trips that have not ended.
    repeat: (Range<u32>, u32),
}

struct Rotation<'r, 'w, 'f> {
    decoder: &'r mut Decoder,
    bus: Bus<'r, 'w>,
    weights: Weights,
    workers: Vec<Worker>,
    trace: Trace<'r, 'f>,
    instructions: u64,
    /// When the last worker to exit would have had its next turn.
    joined: u64,
}

impl Processor {
    /// Runs a job an instruction at a time, and shows `trace` each one.
    pub fn run_in_rotation(&mut self, job: Job, trace: Trace) -> Result<Count, Fault> {
        let worker = |number| Worker {
            thread: Threads::new(number, &job),
            address: 0,
            turn: None,
            repeat: (0..0, 0),
        };
        let (workers, supervisor) =
            ((0..self.workers).map(worker).collect(), Supervisor::new(&job));
        let mut rotation = Rotation {
            decoder: &mut self.decoder,
            bus: Bus::new(job.memory, &self.map, job.watch),
            weights: Weights::new(),
            workers,
            trace,
            instructions: 0,
            joined: 0,
        };
        let cycles = run(&mut rotation, supervisor, job.most_cycles)?;
        rotation.workers.iter().for_each(|worker| self.saturation.add(worker.thread.saturation));
        Ok(Count { cycles, instructions: rotation.instructions })
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+fma"))]
fn run(tile: &mut Rotation, mut supervisor: Supervisor, most_cycles: u64) -> Result<u64, Fault> {
    let (mut board, mut is_joining, mut started) = (Scoreboard::default(), false, 0);
    let (count, mut active, mut slot) = (tile.workers.len(), 0, 0);
    for cycle in 0..=most_cycles {
        let number = slot;
        slot = if slot + 1 == count { 0 } else { slot + 1 };
        match tile.workers[number].turn {
            Some(turn) if turn == cycle => active -= usize::from(tile.take_turn(number, cycle)?),
            Some(_) if cycle >= started => {}
            _ if is_joining && active > 0 => {}
            _ if supervisor.has_returned() && active == 0 => return Ok(board.free_at()),
            _ if supervisor.has_returned() || board.free_at() > cycle => {}
            _ => match tile.supervise(&mut supervisor, &mut board, cycle, active > 0)? {
                Request::Nothing => {}
                Request::Join => is_joining = true,
                Request::Launch(launch) => {
                    started = cycle + LAUNCH_CYCLES;
                    for (turn, worker) in (started..).zip(&mut tile.workers) {
                        worker.thread.launch(&launch);
                        (worker.address, worker.turn) = (launch.entry, Some(turn));
                    }
                    // The rotation starts afresh, so that worker 0 has the first turn.
                    (active, slot) =
                        (count, (count - (LAUNCH_CYCLES as usize - 1) % count) % count);
                }
            },
        }
        if is_joining && active == 0 {
            board.wait_until(tile.joined + JOIN_CYCLES);
            is_joining = false;
        }
    }
    Err(supervisor.fault(Problem::TooLong(most_cycles)))
}

impl Rotation<'_, '_, '_> {
    fn supervise(
        &mut self,
        supervisor: &mut Supervisor,
        board: &mut Scoreboard,
        cycle: u64,
        workers_are_active: bool,
    ) -> Result<Request, Fault> {
        let address = supervisor.address;
        let step = self.decoder.fetch(self.bus.code(), address, Thread::Supervisor);
        let step = step.map_err(|problem| supervisor.fault(problem))?;
        if board.ready_at(step.issue.first()) > cycle {
            return Ok(Request::Nothing);
        }
        board.issue(step.issue.first(), cycle);
        self.bus.start_cycle(address);
        let mut around =
            Surroundings { bus: &mut self.bus, weights: &mut self.weights, cycle: Some(cycle) };
        let request = supervisor.execute(step, &mut around, workers_are_active)?;
        self.instructions += 1;
        if let Some(trace) = &mut self.trace {
            let registers = supervisor.thread.values();
            trace(&Issued { cycle, worker: None, address, issue: step.issue, registers });
        }
        Ok(request)
    }

    /// Whether the worker exits.
    #[inline(always)]
    fn take_turn(&mut self, number: usize, cycle: u64) -> Result<bool, Fault> {
        let count = self.workers.len() as u64;
        let worker = &mut self.workers[number];
        let address = worker.address;
        let fault = |problem| Fault { worker: Some(number), address, problem };
        let step: &Step =
            self.decoder.fetch(self.bus.code(), address, Thread::Worker).map_err(fault)?;
        self.bus.start_cycle(address);
        let mut around =
            Surroundings { bus: &mut self.bus, weights: &mut self.weights, cycle: Some(cycle) };
        let flow = worker.thread.execute((step, address), &mut around).map_err(|it| fault(it.1))?;
        self.instructions += 1;
        if let Some(trace) = &mut self.trace {
            let registers = worker.thread.values();
            trace(&Issued { cycle, worker: Some(number), address, issue: step.issue, registers });
        }
        let (next, turn) = (address + step.bytes, cycle + count * u64::from(step.turns));
        (worker.address, worker.turn) = (next, Some(turn));
        match flow {
            Flow::Jump(1..) => worker.address = worker.thread.operand[0],
            Flow::Repeat(bundles) => {
                let [trips] = worker.thread.operand;
                let checked =
                    self.decoder.fetch_body(self.bus.code(), (next, bundles), trips, |_| {});
                let body = checked.map(|()| next..next + 8 * bundles).map_err(fault)?;
                worker.address = if trips == 0 { body.end } else { next };
                worker.repeat = (body, trips);
            }
            Flow::Exit => (worker.turn, self.joined) = (None, turn),
            _ if worker.repeat.1 > 0 && next == worker.repeat.0.end => {
                worker.repeat.1 -= 1;
                worker.address = if worker.repeat.1 > 0 { worker.repeat.0.start } else { next };
            }
            _ => {}
        }
        Ok(worker.turn.is_none())
    }
}
