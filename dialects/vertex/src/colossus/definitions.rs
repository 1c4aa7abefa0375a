//! The chip's definition of each helper.
//!
//! The control registers' meanings are from graphcore/poplibs' casts.

use super::{SUPERVISOR, WORKER, amp, assembly, launch};
use crate::helpers::{Colossus, F8, Helper};
use crate::syntax::LANES;
use ipu_target::Target;

/// Divides `%x`, of four f16, into `%x0` and `%x1`.
const PAIRS: &str =
    "  %x0 = shufflevector <4 x half> %x, <4 x half> undef, <2 x i32> <i32 0, i32 1>
  %x1 = shufflevector <4 x half> %x, <4 x half> undef, <2 x i32> <i32 2, i32 3>
";

pub(super) fn of(helper: &Helper, target: &Target) -> String {
    let Helper { name, result, .. } = helper;
    let define = |parameters: &str, body: &str| {
        let thread = if helper.is_for_workers() { WORKER } else { SUPERVISOR };
        format!(
            "define internal {result} @{name}({parameters}) alwaysinline {thread} {{\nentry:\n{body}}}\n"
        )
    };
    match helper.colossus {
        Colossus::Native => helper.declaration() + "\n",
        Colossus::EachLane(intrinsic) => {
            define("<4 x float> %x", &each_lane(intrinsic))
                + &format!("\ndeclare float @{intrinsic}(float)\n")
        }
        Colossus::EachPair(intrinsic) => {
            define("<4 x half> %x", &each_pair(intrinsic))
                + &format!("\ndeclare <2 x half> @{intrinsic}(<2 x half>)\n")
        }
        Colossus::ToF8(format) => define("<4 x half> %x, i32 %scale", &to_f8(format)),
        Colossus::FromF8(format) => define("<4 x i8> %x, i32 %scale", &from_f8(format)),
        Colossus::Amp(form) => amp::definition(name, form, target.workers),
        Colossus::RunWorkers => {
            let body = launch("%code", &[("ptr", "arguments"), ("ptr", "frame")]) + "  ret void\n";
            define("ptr %code, ptr %arguments, ptr %frame", &body)
        }
        Colossus::Trap => define(
            "i64 %index",
            &format!("  call void {}()\n  ret void\n", assembly(&["trap 0"], "")),
        ),
    }
}

fn each_lane(intrinsic: &str) -> String {
    let lane = |lane: usize| {
        let so_far = lane.checked_sub(1).map_or("undef".into(), |last| format!("%all{last}"));
        format!(
            "  %x{lane} = extractelement <4 x float> %x, i32 {lane}
  %y{lane} = call float @{intrinsic}(float %x{lane})
  %all{lane} = insertelement <4 x float> {so_far}, float %y{lane}, i32 {lane}\n"
        )
    };
    (0..LANES).map(lane).collect::<String>() + &format!("  ret <4 x float> %all{}\n", LANES - 1)
}

fn each_pair(intrinsic: &str) -> String {
    format!(
        "{PAIRS}  %y0 = call <2 x half> @{intrinsic}(<2 x half> %x0)
  %y1 = call <2 x half> @{intrinsic}(<2 x half> %x1)
  %y = shufflevector <2 x half> %y0, <2 x half> %y1, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  ret <4 x half> %y\n"
    )
}

/// Both conversions multiply by two to the power of `$FP_SCL`. Only a float register can set it.
fn configure(format: F8, exponent: &str) -> String {
    let put = assembly(&["uput $$FP_NFMT, $0", "uput $$FP_SCL, $1"], "r,r");
    format!(
        "  %format = bitcast i32 {} to float
  %low = and i32 {exponent}, 63
  %exponent = bitcast i32 %low to float
  call void {put}(float %format, float %exponent)\n",
        if format == F8::E4M3 { 2 } else { 0 }
    )
}

fn to_f8(format: F8) -> String {
    let convert = assembly(&["f16v2tof8 $0, $1"], "=r,r");
    format!(
        "  %inverse = sub i32 0, %scale
{}{PAIRS}  %y0 = call <2 x half> {convert}(<2 x half> %x0)
  %y1 = call <2 x half> {convert}(<2 x half> %x1)
  %both = shufflevector <2 x half> %y0, <2 x half> %y1, <2 x i32> <i32 0, i32 2>
  %y = bitcast <2 x half> %both to <4 x i8>
  ret <4 x i8> %y\n",
        configure(format, "%inverse")
    )
}

fn from_f8(format: F8) -> String {
    format!(
        "{}  %word = bitcast <4 x i8> %x to float
  %y = call <4 x half> {}(float %word)
  ret <4 x half> %y\n",
        configure(format, "%scale"),
        assembly(&["f8v4tof16 $0, $1"], "=r,r")
    )
}
