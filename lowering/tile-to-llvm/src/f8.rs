//! Casts to and from f8. The chip has instructions only between f8 and f16.

use crate::arithmetic::Group;
use crate::emitter::{Built, Emitter};
use crate::nest::Nest;
use crate::terms::Terms;
use inkwell::FloatPredicate::{OGT, OLT, ONE};
use inkwell::values::IntValue;
use ipu_layout::GROUP;
use ipu_nn::Binary::Mul;
use ipu_nn::DType::{self, F16, F32};
use ipu_tile::{Expr, ROW_PANEL};

const F16_LARGEST: f64 = 65504.0;

/// The exponent's place in an f32, and its bias.
const F32_FRACTION_BITS: usize = 23;
const F32_BIAS: usize = 127;

/// The scale of an f8 value.
#[derive(Clone, Copy)]
pub(crate) enum Scale {
    Named(i8),
    /// It is this extra argument.
    Open(usize),
}

impl<'c> Emitter<'c, '_> {
    pub fn scale_of(&self, operand: usize, dtype: DType) -> Scale {
        let open = self.open_scales.iter().find(|(own, _)| *own == operand);
        open.map_or(Scale::Named(dtype.scale()), |&(_, extra)| Scale::Open(extra))
    }

    pub fn narrow_to_f8(&self, x: Group<'c>, from: DType, to: DType, scale: Scale) -> Group<'c> {
        let name = format!("ipu.to.{}", to.unscaled());
        match from {
            F16 => self.convert(&name, to, x, scale),
            // Scaled first, since the value may lie outside the range of f16.
            _ => self.convert(
                &name,
                to,
                self.round_to_odd(x, self.power_of_two(scale, -1)),
                Scale::Named(0),
            ),
        }
    }

    pub fn widen_from_f8(&self, x: Group<'c>, from: DType, to: DType, scale: Scale) -> Group<'c> {
        let name = format!("ipu.from.{}", from.unscaled());
        if to == F16 {
            return self.convert(&name, F16, x, scale);
        }
        let unscaled = self.cast(self.convert(&name, F16, x, Scale::Named(0)), F16, F32);
        self.binary(Mul, F32, unscaled, self.power_of_two(scale, 1))
    }

    fn convert(&self, name: &str, result: DType, x: Group<'c>, scale: Scale) -> Group<'c> {
        let scale = match scale {
            Scale::Named(scale) => self.signed(scale),
            Scale::Open(extra) => self.at_entry(|| self.extra(extra, "scale")),
        };
        let value =
            self.call(name, Some(self.group_type(result).into()), &[x.into(), scale.into()]);
        value.expect("the function has a result").into_vector_value()
    }

    fn signed(&self, value: i8) -> IntValue<'c> {
        self.context.i32_type().const_int(i64::from(value) as u64, true)
    }

    /// `2^(sign · scale)` in f32.
    fn power_of_two(&self, scale: Scale, sign: i8) -> Group<'c> {
        let b = &self.builder;
        match scale {
            Scale::Named(scale) => self.constant(F32, 2f64.powi((sign * scale).into())),
            // Built at its use: the loop has no float register to keep it in.
            Scale::Open(extra) => {
                let scale = self.at_entry(|| self.extra(extra, "scale"));
                let exponent = b.build_int_mul(scale, self.signed(sign), "").built();
                let biased = self.add(exponent, self.int(F32_BIAS));
                let bits = b.build_left_shift(biased, self.int(F32_FRACTION_BITS), "").built();
                self.splat(b.build_bit_cast(bits, self.context.f32_type(), "factor").built())
            }
        }
    }

    /// `x · factor` in f16, cut towards zero and with its last bit set if anything was
    /// lost. Rounding that to fewer bits gives what rounding `x` would. Finite values stay so.
    fn round_to_odd(&self, x: Group<'c>, factor: Group<'c>) -> Group<'c> {
        let (b, number) = (&self.builder, |value| self.constant(F32, value));
        let bounded = self.at_least(self.binary(Mul, F32, x, factor), number(-F16_LARGEST));
        let top = number(F16_LARGEST);
        let bounded = self.select(self.test(OGT, bounded, top), top, bounded);
        let is_finite = self.test(OLT, self.magnitude(x), number(f64::INFINITY));
        let exact = self.select(is_finite, bounded, x);

        let nearest = self.cast(exact, F32, F16);
        let widened = self.cast(nearest, F16, F32);
        let halves = self.context.i16_type().vec_type(GROUP as u32);
        let as_bit = |condition: Group<'c>| b.build_int_z_extend(condition, halves, "").built();
        let is_inexact = as_bit(self.test(ONE, widened, exact));
        let went_up = as_bit(self.test(OGT, self.magnitude(widened), self.magnitude(exact)));
        let bits = b.build_bit_cast(nearest, halves, "").built().into_vector_value();
        let cut = b.build_int_sub(bits, went_up, "").built();
        let odd = b.build_or(cut, is_inexact, "").built();
        b.build_bit_cast(odd, self.group_type(F16), "").built().into_vector_value()
    }
}

/// A trip writes one row of a panel, reading each half of it from its own place.
/// With `sums`, input 0 holds partial results.
pub(crate) fn pack(e: &Emitter, expr: &Expr, sums: bool) {
    let inputs = expr.inputs().into_iter();
    let group_bytes: Vec<_> = std::iter::once((expr.dtype(), false))
        .chain(inputs)
        .map(|(dtype, splat)| if splat { 0 } else { GROUP * dtype.bytes() })
        .collect();
    e.on_workers(None, |e, _, worker| {
        let (b, nest) = (&e.builder, Nest::read(e));
        let rounded_up = e.add(nest.extra(0, "width"), e.int(GROUP - 1));
        let groups = b.build_int_unsigned_div(rounded_up, e.int(GROUP), "groups").built();
        let strides: Vec<_> = (1..=e.operands).map(|at| nest.extra(at, "half_stride")).collect();
        let terms = sums.then(|| Terms::read(&nest, 1 + e.operands));
        let per_half = e.int(ROW_PANEL / GROUP);
        nest.share(worker, 1, |starts| {
            e.repeat(e.int(0)..groups, |group| {
                let half = b.build_int_unsigned_div(group, per_half, "half").built();
                let within = b.build_int_unsigned_rem(group, per_half, "within").built();
                let address = |operand: usize| {
                    let start = e.advance(starts[operand], half, strides[operand]);
                    e.advance(start, within, e.int(group_bytes[operand]))
                };
                let at: Vec<_> = (0..e.operands).map(address).collect();
                e.store_group(at[0], e.evaluate_summed(expr, &at[1..], terms));
            });
        });
    });
}
