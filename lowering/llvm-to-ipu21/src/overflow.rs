//! Keeps a worker's overflow flag past its exit, as [`ipu_isa::convention`] says.

use crate::ir::{Arg, Bundle, Code, Function, Inst, MZERO, imm};
use crate::templates::Template;
use ipu_isa::convention::FLAGS_WORD;
use ipu_isa::{Op, Operand, csr};

/// Whether it has an instruction whose f16 result can be too large.
pub(crate) fn can_overflow(function: &Function) -> bool {
    use Op::*;
    let insts = || function.blocks.iter().flat_map(|block| &block.insts);
    insts().any(|inst| matches!(inst.code, Code::Template(Template::Row(_) | Template::WideSum(_))))
        || insts().filter_map(Inst::op).any(|op| {
            matches!(op, F16v2add | F16v4add | F16v2sub | F16v4sub | F16v2mul | F16v4mul | F16v2exp)
                || matches!(op, F32tof16 | F32v2tof16 | F16v4gacc | F8v4tof16)
        })
}

/// What a worker does last. No register is live by then.
pub(crate) fn record_flags() -> [Bundle; 3] {
    let inst = |op, args: &[Arg]| Some(Inst::new(Code::Op(op), args));
    let [new, old] = [0, 1].map(|register| Arg::Fixed(Operand::A(register)));
    let word =
        |op, data| inst(op, &[data, Arg::Fixed(Operand::WORKER_BASE), MZERO, imm(FLAGS_WORD)]);
    [
        Bundle { main: word(Op::Ld32, old), aux: inst(Op::Uget, &[new, imm(csr::FP_STS.into())]) },
        Bundle { main: None, aux: inst(Op::Or, &[new, new, old]) },
        Bundle { main: word(Op::St32, new), aux: None },
    ]
}
