//! Straight lines through the cycles of some common kernels, for a planner that has no calls yet.

use crate::BackEnd;
use ipu_machine::Target;
use ipu_nn::{DType, F8Format};
use ipu_tile::{Call, Kernel, Matrices};
use std::cell::OnceCell;

/// Enough for a loop's overheads to have settled.
const PROBE: u32 = 16;

/// The cycles of a call of so many rows, in each of which the workers share so many trips.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    /// Paid once.
    pub call: f64,
    /// Paid for each row, or for each panel of a product.
    pub row: f64,
    /// Paid for each trip of the busiest worker.
    pub round: f64,
    workers: f64,
}

impl Rate {
    /// On this line.
    pub fn cycles(self, rows: f64, trips: f64) -> f64 {
        self.call + rows * (self.row + self.round * (trips / self.workers).ceil())
    }

    /// With the same overheads, around another loop.
    pub fn with_round(self, round: f64) -> Self {
        Self { round, ..self }
    }

    /// For one of very many trips.
    pub fn trip(self) -> f64 {
        self.round / self.workers
    }

    /// `extras` gives them for so many trips. A product's rows are its innermost loop.
    fn of(
        kernel: Kernel,
        (back_end, machine): (&dyn BackEnd, &Target),
        extras: &dyn Fn(i32) -> Vec<i32>,
    ) -> Self {
        let code = back_end.code_of(&kernel, machine).expect("the back end has the common kernels");
        let cycles = |rows: u32, rounds: u32| {
            let trips = rounds * machine.workers as u32;
            let counts =
                if matches!(kernel, Kernel::Amp(_)) { [1, 1, rows] } else { [1, rows, trips] };
            // With gaps, so that no two loops become one.
            let strides = kernel.operands().iter().map(|_| [0, 1 << 16, 64]).collect();
            let offsets = kernel.operands().iter().map(|_| 0).collect();
            code.cycles(
                &Call { offsets, counts, strides, extras: extras(trips as i32).into() },
                true,
            ) as f64
        };
        // Teams of workers could share out any other number of rows.
        let (base, probe) = (cycles(5, PROBE), f64::from(PROBE));
        let round = (cycles(5, 2 * PROBE) - base) / (5.0 * probe);
        let whole_row = (cycles(7, PROBE) - base) / 2.0;
        let workers = machine.workers as f64;
        Self { call: base - 5.0 * whole_row, row: whole_row - round * probe, round, workers }
    }
}

/// All are of f16.
pub struct Rates<'a> {
    /// A trip is 8 bytes.
    pub copy: Rate,
    /// The call site and the table of one.
    pub copy_call_bytes: f64,
    /// A trip is a group.
    pub lookup: Rate,
    /// Of two terms. A trip is 16 bytes of each.
    pub sum: Rate,
    /// What each further term adds to a trip of that.
    pub term: f64,
    /// For f8, f16 with f16 sums and with f32 ones, and f32.
    products: [OnceCell<Rate>; 4],
    back_end: &'a dyn BackEnd,
    target: Target,
}

impl<'a> Rates<'a> {
    /// Probes the back end's code.
    pub fn of(back_end: &'a dyn BackEnd, target: &Target) -> Self {
        let (mut target, dtype) = (target.clone(), DType::F16);
        // Stacks that are too small are reported for the vertices that a plan really has.
        target.memory.stack_bytes = u32::MAX;
        let machine = (back_end, &target);
        let sum = |terms| Rate::of(Kernel::WideSum(None), machine, &|_| vec![terms, 16]);
        let lookup = Kernel::Lookup { table: dtype, index: DType::I64 };
        Self {
            copy: Rate::of(Kernel::Copy(dtype), machine, &|_| Vec::new()),
            copy_call_bytes: back_end
                .code_of(&Kernel::Copy(dtype), &target)
                .map_or(0.0, |it| it.call_bytes().into()),
            lookup: Rate::of(lookup, machine, &|_| vec![0, 1, 1, 8]),
            sum: sum(2),
            term: sum(3).trip() - sum(2).trip(),
            products: Default::default(),
            back_end,
            target,
        }
    }

    /// Its rows are panels, and its trips the rows that stream past one.
    pub fn product(&self, matrices: Matrices) -> Rate {
        let (place, operands) = match matrices.operands {
            DType::F8 { .. } => (0, DType::F8 { format: F8Format::E4M3, scale: 0 }),
            DType::F16 => (1 + usize::from(matrices.wide), DType::F16),
            other => (3, other),
        };
        let kernel = Kernel::Amp(Matrices { operands, ..matrices });
        *self.products[place].get_or_init(|| {
            Rate::of(kernel, (self.back_end, &self.target), &|rows| vec![rows, 0, 0])
        })
    }
}
