//! The routines that every tile has, and the cycles that they take.

use ipu_isa::convention::call_site_cycles;
use ipu_isa::timing::{JOIN_CYCLES, LAUNCH_CYCLES, Scoreboard};
use ipu_isa::{ADDRESS_LIMIT, AmpFlags, Issue, Op, Program, assemble, csr};
use ipu_machine::Target;

/// From the start of a tile's memory: the loader's own 16 bytes, and a jump to the start-up code.
const OFFSET: u32 = 0x18;
/// Beyond it, physical numbers would mean the host.
const MOST_TILES: usize = csr::MUX_HOST as usize;
/// Beyond it, the workers' bases would be other control registers.
const MOST_WORKERS: usize = (csr::FP_INFMT - csr::WORKER0_BASE) as usize;
/// What an exchange instruction reaches.
const EXCHANGE_LIMIT: u32 = ADDRESS_LIMIT / 2;

/// `runtime.s`, assembled for one target.
pub struct Runtime {
    pub(crate) program: Program,
    workers: u64,
    sync_cycles: u64,
}

impl Runtime {
    /// It lies at the start of executable memory.
    pub fn of(target: &Target) -> Self {
        let workers = target.workers;
        let base = |worker| {
            format!("put {}, $m11\nadd $m11, $m11, $m1\n", usize::from(csr::WORKER0_BASE) + worker)
        };
        let (mask, body) = (workers.next_power_of_two().max(8) - 1, include_str!("runtime.s"));
        let body = body.replace("  WORKER_BASES", &String::from_iter((0..workers).map(base)));
        let text = format!(".set WORKERS, {workers}\n.set WORKER_MASK, {mask}\n{body}");
        let origin = target.memory.executable.range.start + OFFSET;
        let program = assemble(&text, origin, &AmpFlags::STAND_INS).expect("the runtime assembles");
        Self { program, workers: workers as u64, sync_cycles: target.exchange.sync_cycles() }
    }

    /// Fails for an invented machine whose whole program IPU21's instructions cannot express.
    pub fn check(target: &Target) -> Result<(), String> {
        let memory = &target.memory;
        let lacks = [
            (target.exchange.word_bytes != 4, "exchange words of 4 bytes".into()),
            (target.tiles + target.spare_tiles > MOST_TILES, format!("at most {MOST_TILES} tiles")),
            (target.workers > MOST_WORKERS, format!("at most {MOST_WORKERS} workers")),
            (
                memory.usable.end > EXCHANGE_LIMIT,
                format!("usable memory that ends by {EXCHANGE_LIMIT:#x}"),
            ),
            (
                memory.element_of(memory.usable.start) == memory.executable.range.start,
                "an element for the runtime below usable memory".into(),
            ),
        ];
        let lacks: Vec<String> =
            lacks.into_iter().filter_map(|(lacks, what)| lacks.then_some(what)).collect();
        match lacks.is_empty() {
            true => Ok(()),
            false => Err(format!(
                "only the fast engine can run {:?}: IPU21's exchange and control instructions need {}",
                target.name,
                lacks.join(", and ")
            )),
        }
    }

    /// Of one of its labels.
    pub fn address(&self, label: &str) -> u32 {
        self.program.address_of(label).expect("the runtime has the label")
    }

    /// What an exchange adds to its program, from when the last tile comes to its call site.
    pub fn exchange_cycles(&self) -> u64 {
        call_site_cycles()
            + self.cycles("exchange", 1)
            + self.sync_cycles
            + self.cycles("no_program", 0)
    }

    /// What a tile spends before that, if its program is overlaid.
    pub fn overlay_cycles(&self, rounds: u64) -> u64 {
        self.cycles_until("overlay", Some(Op::Sync), 8 + 2 * rounds)
    }

    /// For a trip to start.
    pub fn start_cycles(&self, rounds: u64) -> u64 {
        call_site_cycles() + self.cycles("start_trip", 8 + 6 * rounds)
    }

    /// For it to end.
    pub fn end_cycles(&self) -> u64 {
        call_site_cycles() + self.cycles("end_trip", 0)
    }

    fn cycles(&self, label: &str, turns: u64) -> u64 {
        self.cycles_until(label, None, turns)
    }

    /// From a label to the end of the first `br`, or of `last`. Each worker takes so many turns.
    fn cycles_until(&self, label: &str, last: Option<Op>, turns: u64) -> u64 {
        let (mut board, mut joined) = (Scoreboard::default(), 0);
        for word in &self.program.words[(self.address(label) - self.program.origin) as usize / 4..]
        {
            let it = Issue::decode(&[*word]).expect("the supervisor has no bundles").first();
            let cycle = board.ready_at(it);
            board.issue(it, cycle);
            match it.op() {
                Op::Runall => joined = cycle + LAUNCH_CYCLES + self.workers * (turns + 1) - 1,
                Op::Sync => board.wait_until(joined + JOIN_CYCLES),
                _ => {}
            }
            if it.op() == last.unwrap_or(Op::Br) {
                break;
            }
        }
        board.free_at()
    }
}
