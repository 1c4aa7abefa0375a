//! The host's definitions of the chip's f8 conversions, as LLVM IR.
//!
//! They work on the bits of f32 values, and share no code with the interpreter's.

use ipu_layout::GROUP;
use ipu_nn::F8Format;

const F32_MANTISSA_BITS: i32 = 23;
const F32_BIAS: i32 = 127;

/// LLVM writes every float constant as the bits of a double.
fn float(value: f64) -> String {
    format!("splat (float {:#018X})", value.to_bits())
}

/// Instructions that leave 2 to the power of the i32 `exponent` in each lane of `%factor`.
pub(crate) fn power_of_two(exponent: &str, lanes: usize) -> String {
    format!(
        "  %factor.biased = add i32 {exponent}, {F32_BIAS}
  %factor.bits = shl i32 %factor.biased, {F32_MANTISSA_BITS}
  %factor.one = bitcast i32 %factor.bits to <1 x float>
  %factor = shufflevector <1 x float> %factor.one, <1 x float> poison, <{lanes} x i32> zeroinitializer"
    )
}

/// `@widen.FORMAT.vLANES`, which gives the stored values as f32.
pub(crate) fn widen(format: F8Format, lanes: usize) -> String {
    let [bytes, ints, floats, flags] =
        ["i8", "i32", "float", "i1"].map(|lane| format!("<{lanes} x {lane}>"));
    let (width, bias) = (format.mantissa_bits(), format.bias());
    let (shift, rebias) = (F32_MANTISSA_BITS - width, (F32_BIAS - bias) << F32_MANTISSA_BITS);
    let (least_normal, least) = (1 << width, float(2f64.powi(1 - bias - width)));
    let nan = float(f64::NAN);
    format!(
        "define internal {floats} @widen.{format}.v{lanes}({bytes} %stored) alwaysinline {{
  %bits = zext {bytes} %stored to {ints}
  %code = and {ints} %bits, splat (i32 127)
  %shifted = shl {ints} %code, splat (i32 {shift})
  %rebiased = add {ints} %shifted, splat (i32 {rebias})
  %normal = bitcast {ints} %rebiased to {floats}
  %steps = sitofp {ints} %code to {floats}
  %subnormal = fmul {floats} %steps, {least}
  %is_small = icmp ult {ints} %code, splat (i32 {least_normal})
  %size = select {flags} %is_small, {floats} %subnormal, {floats} %normal
  %negated = fneg {floats} %size
  %is_negative = icmp ugt {ints} %bits, splat (i32 127)
  %number = select {flags} %is_negative, {floats} %negated, {floats} %size
  %is_nan = icmp eq {ints} %bits, splat (i32 128)
  %value = select {flags} %is_nan, {floats} {nan}, {floats} %number
  ret {floats} %value
}}
"
    )
}

/// `@ipu.from.FORMAT` and `@ipu.to.FORMAT`.
pub(crate) fn casts(format: F8Format) -> String {
    let [bytes, halves, ints, floats, flags] =
        ["i8", "half", "i32", "float", "i1"].map(|lane| format!("<{GROUP} x {lane}>"));
    let (width, bias) = (format.mantissa_bits(), format.bias());
    let (shift, rebias) = (F32_MANTISSA_BITS - width, (F32_BIAS - bias) << width);
    let below_half = (1 << (shift - 1)) - 1;
    let (least_normal, infinity) = (float(2f64.powi(1 - bias)), float(f64::INFINITY));
    // The neighbours of this f32 are one subnormal step apart, so adding it rounds to one.
    let coarse = float(2f64.powi(F32_MANTISSA_BITS + 1 - bias - width));
    let (up, down) = (power_of_two("%scale", GROUP), power_of_two("%inverse", GROUP));
    format!(
        "define {halves} @ipu.from.{format}({bytes} %stored, i32 %scale) alwaysinline {{
{up}
  %wide = call {floats} @widen.{format}.v{GROUP}({bytes} %stored)
  %exact = fmul {floats} %wide, %factor
  %value = fptrunc {floats} %exact to {halves}
  ret {halves} %value
}}
define {bytes} @ipu.to.{format}({halves} %value, i32 %scale) alwaysinline {{
  %inverse = sub i32 0, %scale
{down}
  %wide = fpext {halves} %value to {floats}
  %exact = fmul {floats} %wide, %factor
  %size = call {floats} @llvm.fabs.v4f32({floats} %exact)
  %bits = bitcast {floats} %size to {ints}
  %kept = lshr {ints} %bits, splat (i32 {shift})
  %odd = and {ints} %kept, splat (i32 1)
  %nudge = add {ints} %odd, splat (i32 {below_half})
  %nudged = add {ints} %bits, %nudge
  %rounded = lshr {ints} %nudged, splat (i32 {shift})
  %unbounded = sub {ints} %rounded, splat (i32 {rebias})
  %overflows = icmp sgt {ints} %unbounded, splat (i32 127)
  %normal = select {flags} %overflows, {ints} splat (i32 127), {ints} %unbounded
  %sum = fadd {floats} %size, {coarse}
  %subnormal = bitcast {floats} %sum to {ints}
  %is_small = fcmp olt {floats} %size, {least_normal}
  %long_code = select {flags} %is_small, {ints} %subnormal, {ints} %normal
  %code = trunc {ints} %long_code to {bytes}
  %negated = or {bytes} %code, splat (i8 -128)
  %is_below = fcmp olt {floats} %exact, zeroinitializer
  %is_something = icmp ne {bytes} %code, zeroinitializer
  %is_negative = and {flags} %is_below, %is_something
  %number = select {flags} %is_negative, {bytes} %negated, {bytes} %code
  %is_finite = fcmp olt {floats} %size, {infinity}
  %stored = select {flags} %is_finite, {bytes} %number, {bytes} splat (i8 -128)
  ret {bytes} %stored
}}
"
    )
}
