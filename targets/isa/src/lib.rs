//! The IPU21 instruction set: its table, assembler and disassembler.
//!
//! One table gives the encoder, the decoder, the printer, the parser and the
//! [reference page](reference_page). What an instruction does is `ipu-engine`'s business.
//!
//! ```
//! use ipu_isa::{Instruction, Op, Operand::{Imm, M}};
//!
//! let add = Instruction::new(Op::Add, &[M(0), M(1), Imm(-4)])?;
//! assert_eq!(add.to_string(), "add $m0, $m1, -4");
//! assert_eq!(Instruction::decode(add.encode()), Some(add));
//! # Ok::<(), ipu_isa::OperandError>(())
//! ```

mod amp_flags;
mod assembler;
pub mod convention;
pub mod csr;
mod disassembler;
mod form;
pub mod host;
mod instruction;
mod issue;
mod object;
mod operand;
mod print;
mod pseudo;
mod reference;
mod rules;
mod shapes;
mod table;
pub mod timing;

pub use amp_flags::{AmpFlags, AmpFlagsError};
pub use assembler::{AssemblyError, Problem, Program, assemble, assemble_object};
pub use disassembler::{Disassembly, disassemble};
pub use form::{Form, Kind, Lane, Role, Slot, Thread};
pub use instruction::{Instruction, OperandError};
pub use issue::{BundleError, Issue, RepeatError, check_repeat};
pub use object::{LinkError, Object, Relocation, RelocationKind, Symbol};
pub use operand::{Operand, RegisterSet};
pub use print::Style;
pub use reference::reference_page;
pub use table::{GROUPS, Op};

/// Where assembly starts unless it says otherwise: the first address of an IPU21 tile.
pub const DEFAULT_ORIGIN: u32 = 0x4c000;

/// No instruction can name an address at or above this one.
pub const ADDRESS_LIMIT: u32 = 1 << 21;

/// The most bundles in the body of an `rpt`.
pub const MAX_REPEAT_BUNDLES: usize = 256;

/// The largest count that `rpt` takes from a register.
pub const MAX_REPEAT_COUNT: u32 = 0xffff;

/// The sums that the matrix unit works on at once. Each has a unit of its own.
pub const AMP_COLUMNS: usize = 16;

/// The columns of an AMP instruction's result. Sums that are wider than the operands take two units each.
pub fn amp_columns(op: Op) -> usize {
    AMP_COLUMNS >> usize::from(op == Op::F16v4sisoamp)
}

/// The unit whose weights give this column of an AMP instruction's result. A unit has four
/// places of 64 bits, which `ld64putcs` numbers from `4 * unit`.
pub fn amp_unit(op: Op, column: usize) -> usize {
    match op {
        Op::F16v4sisoamp => column,
        _ => column % 2 + column / 2 % 2 * 8 + column / 4 * 2,
    }
}
