//! One number for a choice: its cycles, plus a price on each kind of memory.

/// Cycles, and bytes converted to cycles.
pub(crate) type Score = f64;

/// Cycles that the planner will spend to save a byte on the fullest tile.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prices {
    program: f64,
    resident: f64,
    /// What one op may use at once before it is all but ruled out.
    room: f64,
}

/// How much dearer a refusal makes memory, and how dear it can get.
const RAISE: f64 = 4.0;
const DEAREST_PROGRAM: f64 = 256.0;
const DEAREST_RESIDENT: f64 = 16.0;

impl Prices {
    pub fn new(budget: u64) -> Self {
        Self { program: 0.25, resident: 1.0 / 64.0, room: 0.7 * budget as f64 }
    }

    pub fn with_dearer_code(self) -> Option<Self> {
        (self.program < DEAREST_PROGRAM).then_some(Self { program: self.program * RAISE, ..self })
    }

    /// Exchange programs take their elements from tensors, so they get dearer too.
    pub fn with_dearer_tensors(self) -> Option<Self> {
        let resident = self.resident * RAISE;
        (self.resident < DEAREST_RESIDENT).then_some(Self {
            program: self.program.max(resident),
            resident,
            room: self.room * 0.8,
        })
    }

    pub fn program(&self, bytes: f64) -> Score {
        self.program * bytes
    }

    /// Bytes that stay for the whole program.
    pub fn resident(&self, bytes: f64) -> Score {
        self.resident * bytes
    }

    /// Bytes that one op holds at once. Only the largest op counts towards the
    /// peak, so they cost little until they come near the room.
    pub fn working(&self, bytes: f64) -> Score {
        self.resident * bytes * (bytes / self.room) + 64.0 * (bytes - self.room).max(0.0)
    }
}
