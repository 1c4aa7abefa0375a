//! Why a tile stops.

use ipu_isa::{Op, RepeatError, Thread};

/// A stop, and where it happened.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} at {address:#x} {problem}", thread_name(*.worker))]
pub struct Fault {
    /// `None` for the supervisor.
    pub worker: Option<usize>,
    /// Of the instruction.
    pub address: u32,
    /// What went wrong.
    pub problem: Problem,
}

fn thread_name(worker: Option<usize>) -> String {
    worker.map_or("the supervisor".into(), |worker| format!("worker {worker}"))
}

/// What an instruction did wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    /// It lies where no code can.
    #[error("is outside executable memory")]
    NotExecutable,
    /// The word there is none.
    #[error("meets {0:#010x}, which is no instruction")]
    Illegal(u32),
    /// It is for the other kind of thread.
    #[error("meets `{0}`, which a {1} cannot run")]
    WrongThread(Op, Thread),
    /// What it does is not public, or it needs other tiles and has none.
    #[error("meets `{0}`, which is not simulated")]
    NotSimulated(Op),
    /// The same, of a control register or of a value in one.
    #[error("uses control register {0:#x} in a way that is not simulated")]
    Control(u32),
    /// Its flags name no phase of the matrix unit.
    #[error("has AMP flags that name no phase")]
    AmpFlags,
    /// It is an `rpt` with a bad body.
    #[error("breaks a rule: {0}")]
    Repeat(RepeatError),
    /// It is an `rpt` whose count has more than 16 bits.
    #[error("repeats {0} times, which `rpt` cannot count")]
    RepeatCount(u32),
    /// The tile has no such address.
    #[error("reaches {0:#x}, which is out of range of the tile's memory")]
    OutOfRange(u32),
    /// The address is no multiple of the access's size.
    #[error("makes a misaligned access of {1} bytes at {0:#x}")]
    Misaligned(u32, u32),
    /// Only the interleaved region gives 128 bits at once.
    #[error("loads 128 bits from {0:#x}, which is not interleaved memory")]
    NotInterleaved(u32),
    /// Two accesses of one cycle hit one bank. One may be the instruction's own fetch.
    #[error("has a bank conflict between {0:#x} and {1:#x}")]
    BankClash(u32, u32),
    /// The supervisor disturbs workers that have not finished.
    #[error("runs `{0}` while a worker is active")]
    WorkersActive(Op),
    /// It is a `trap` with this number.
    #[error("stops at trap {0}")]
    Trap(u32),
    /// The job's watch refused an access, for this reason.
    #[error("{0}")]
    Refused(String),
    /// The job's cycles ran out.
    #[error("is still running after {0} cycles")]
    TooLong(u64),
}

/// A problem of the thread in some lane. It is boxed to keep the usual result small.
pub(crate) type Stop = Box<(usize, Problem)>;

#[cold]
pub(crate) fn stop(lane: usize, problem: Problem) -> Stop {
    Box::new((lane, problem))
}
