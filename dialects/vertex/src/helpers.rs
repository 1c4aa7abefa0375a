//! The functions that a vertex may call. Each machine defines them.

use crate::syntax::Type::{self, Group, Pointer, Scalar, TilePointer, Void};
use crate::syntax::WORD;
use itertools::Itertools;

pub(crate) struct Helper {
    pub name: &'static str,
    pub result: Type,
    pub parameters: &'static [Type],
    pub colossus: Colossus,
}

/// How a helper is defined on the chip.
#[derive(Clone, Copy)]
pub(crate) enum Colossus {
    /// It is one of LLVM's own intrinsics.
    Native,
    /// By this intrinsic, on each f32.
    EachLane(&'static str),
    /// By this intrinsic, on each two f16.
    EachPair(&'static str),
    ToF8(F8),
    FromF8(F8),
    Amp(Amp),
    RunWorkers,
    Trap,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum F8 {
    E4M3,
    E5M2,
}

/// A form of the matrix unit's instruction.
#[derive(Clone, Copy)]
pub(crate) struct Amp {
    pub mnemonic: &'static str,
    /// The name of a phase's flags, less its number.
    pub flags: &'static str,
    /// Instructions for one row. Each takes and gives eight bytes of sums.
    pub phases: usize,
    pub columns: usize,
    pub f8: Option<F8>,
}

const BYTES: Type = Group("i8");
const HALVES: Type = Group("half");
const FLOATS: Type = Group("float");

const AMP_F16: Amp =
    Amp { mnemonic: "f16v4hihov4amp", flags: "TAMP_F16V4_E4_P", phases: 4, columns: 16, f8: None };
const AMP_F8: Amp = Amp { mnemonic: "f8v8hihov4amp", ..AMP_F16 };

pub(crate) const RUN_WORKERS: &str = "ipu.run_workers";

pub(crate) const HELPERS: &[Helper] = {
    use Colossus::{EachLane, EachPair, FromF8, Native, RunWorkers, ToF8, Trap};
    &[
        helper(RUN_WORKERS, Void, &[Pointer, TilePointer, Pointer, Pointer], RunWorkers),
        helper("ipu.bad_index", Void, &[Scalar("i64")], Trap),
        amp("ipu.amp.f16", AMP_F16),
        amp("ipu.amp.f16.f32", Amp { mnemonic: "f16v4sisoamp", columns: 8, ..AMP_F16 }),
        amp(
            "ipu.amp.f32",
            Amp { mnemonic: "f32sisov2amp", flags: "TAMP_F32_E4_P", phases: 8, ..AMP_F16 },
        ),
        amp("ipu.amp.f8E4M3FNUZ", Amp { f8: Some(F8::E4M3), ..AMP_F8 }),
        amp("ipu.amp.f8E5M2FNUZ", Amp { f8: Some(F8::E5M2), ..AMP_F8 }),
        helper("ipu.to.f8E4M3FNUZ", BYTES, &[HALVES, WORD], ToF8(F8::E4M3)),
        helper("ipu.to.f8E5M2FNUZ", BYTES, &[HALVES, WORD], ToF8(F8::E5M2)),
        helper("ipu.from.f8E4M3FNUZ", HALVES, &[BYTES, WORD], FromF8(F8::E4M3)),
        helper("ipu.from.f8E5M2FNUZ", HALVES, &[BYTES, WORD], FromF8(F8::E5M2)),
        helper("ipu.exp.v4f16", HALVES, &[HALVES], EachPair("llvm.colossus.f16v2exp")),
        helper("ipu.tanh.v4f16", HALVES, &[HALVES], EachPair("llvm.colossus.f16v2tanh")),
        helper("ipu.sigmoid.v4f16", HALVES, &[HALVES], EachPair("llvm.colossus.f16v2sigm")),
        helper("ipu.exp.v4f32", FLOATS, &[FLOATS], EachLane("llvm.exp.f32")),
        helper("ipu.ln.v4f32", FLOATS, &[FLOATS], EachLane("llvm.log.f32")),
        helper("ipu.tanh.v4f32", FLOATS, &[FLOATS], EachLane("llvm.colossus.tanh.f32")),
        helper("ipu.sigmoid.v4f32", FLOATS, &[FLOATS], EachLane("llvm.colossus.f32sigm")),
        helper("llvm.sqrt.v4f32", FLOATS, &[FLOATS], Native),
        helper("llvm.fabs.v4f32", FLOATS, &[FLOATS], Native),
        helper("llvm.floor.v4f32", FLOATS, &[FLOATS], Native),
        helper("llvm.fptosi.sat.v4i32.v4f32", Group("i32"), &[FLOATS], Native),
        helper("llvm.fptosi.sat.v4i64.v4f32", Group("i64"), &[FLOATS], Native),
        helper("llvm.fptoui.sat.v4i32.v4f32", Group("i32"), &[FLOATS], Native),
    ]
};

const fn helper(
    name: &'static str,
    result: Type,
    parameters: &'static [Type],
    colossus: Colossus,
) -> Helper {
    Helper { name, result, parameters, colossus }
}

/// Takes sums, streamed rows, a panel, the count of rows, whether to accumulate and, for f8, a scale.
const fn amp(name: &'static str, form: Amp) -> Helper {
    const ALL: &[Type] = &[TilePointer, TilePointer, TilePointer, WORD, Scalar("i1"), WORD];
    let parameters = if form.f8.is_some() { ALL } else { ALL.split_at(ALL.len() - 1).0 };
    helper(name, Void, parameters, Colossus::Amp(form))
}

/// The declaration of each function that a vertex may call.
pub fn declarations() -> impl Iterator<Item = String> {
    HELPERS.iter().map(Helper::declaration)
}

impl Helper {
    pub fn named(name: &str) -> Result<&'static Self, String> {
        let helper = HELPERS.iter().find(|helper| helper.name == name);
        helper.ok_or_else(|| format!("@{name} is not a function that a vertex may call"))
    }

    pub fn declaration(&self) -> String {
        format!("declare {} @{}({})", self.result, self.name, self.parameters.iter().format(", "))
    }

    /// The others launch workers, which only the supervisor can do.
    pub fn is_for_workers(&self) -> bool {
        !matches!(self.colossus, Colossus::Amp(_) | Colossus::RunWorkers)
    }
}
