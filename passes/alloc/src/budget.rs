//! Work is counted, never timed, so an answer does not depend on the machine.

/// Steps of work in one unit of effort. Each algorithm weighs its operations so
/// that a step costs about a nanosecond.
const STEPS_PER_EFFORT: i128 = 1_000_000;

pub(crate) struct Budget {
    /// Negative once a task has overrun, so that the overrun is charged to whoever lent to it.
    left: i128,
}

impl Budget {
    pub fn new(effort: u64) -> Self {
        Self { left: i128::from(effort) * STEPS_PER_EFFORT }
    }

    pub fn spend(&mut self, steps: usize) {
        self.left -= steps as i128;
    }

    pub fn is_spent(&self) -> bool {
        self.left <= 0
    }

    /// Runs `task` on at most `steps` of this budget.
    pub fn lend<T>(&mut self, steps: u64, task: impl FnOnce(&mut Self) -> T) -> T {
        let mut loan = Self { left: self.left.min(steps.into()) };
        self.left -= loan.left;
        let result = task(&mut loan);
        self.left += loan.left;
        result
    }

    /// Runs `task` on at most one `parts`th of what is left.
    pub fn share<T>(&mut self, parts: u64, task: impl FnOnce(&mut Self) -> T) -> T {
        self.lend(u64::try_from(self.left.max(0)).unwrap_or(u64::MAX).div_ceil(parts), task)
    }
}
