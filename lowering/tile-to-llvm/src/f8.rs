//! Casts to and from f8. The chip has instructions only between f8 and f16.

use crate::arithmetic::Group;
use crate::emitter::{Built, Emitter};
use crate::nest::Nest;
use crate::terms::Terms;
use inkwell::FloatPredicate::{OGT, OLT, ONE};
use ipu_layout::GROUP;
use ipu_nn::Binary::Mul;
use ipu_nn::DType::{self, F16, F32};
use ipu_tile::{Expr, ROW_PANEL};

const F16_LARGEST: f64 = 65504.0;

impl<'c> Emitter<'c, '_> {
    pub fn narrow_to_f8(&self, x: Group<'c>, from: DType, to: DType) -> Group<'c> {
        let name = format!("ipu.to.{}", to.unscaled());
        match from {
            F16 => self.convert(&name, to, x, to.scale()),
            // Scaled first, since the value may lie outside the range of f16.
            _ => self.convert(&name, to, self.round_to_odd(x, -to.scale()), 0),
        }
    }

    pub fn widen_from_f8(&self, x: Group<'c>, from: DType, to: DType) -> Group<'c> {
        let name = format!("ipu.from.{}", from.unscaled());
        match to {
            F16 => self.convert(&name, F16, x, from.scale()),
            _ => self.scaled(self.cast(self.convert(&name, F16, x, 0), F16, F32), from.scale()),
        }
    }

    fn convert(&self, name: &str, result: DType, x: Group<'c>, scale: i8) -> Group<'c> {
        let scale = self.context.i32_type().const_int(i64::from(scale) as u64, true);
        let value =
            self.call(name, Some(self.group_type(result).into()), &[x.into(), scale.into()]);
        value.expect("the function has a result").into_vector_value()
    }

    fn scaled(&self, x: Group<'c>, exponent: i8) -> Group<'c> {
        self.binary(Mul, F32, x, self.constant(F32, 2f64.powi(exponent.into())))
    }

    /// `x · 2^exponent` in f16, cut towards zero and with its last bit set if anything was
    /// lost. Rounding that to fewer bits gives what rounding `x` would. Finite values stay so.
    fn round_to_odd(&self, x: Group<'c>, exponent: i8) -> Group<'c> {
        let (b, number) = (&self.builder, |value| self.constant(F32, value));
        let bounded = self.at_least(self.scaled(x, exponent), number(-F16_LARGEST));
        let top = number(F16_LARGEST);
        let bounded = self.select(self.test(OGT, bounded, top), top, bounded);
        let is_finite = self.test(OLT, self.magnitude(x), number(f64::INFINITY));
        let exact = self.select(is_finite, bounded, x);

        let nearest = self.cast(exact, F32, F16);
        let widened = self.cast(nearest, F16, F32);
        let halves = self.context.i16_type().vec_type(GROUP as u32);
        let as_bit = |condition: Group<'c>| b.build_int_z_extend(condition, halves, "").built();
        let went_up = as_bit(self.test(OGT, self.magnitude(widened), self.magnitude(exact)));
        let bits = b.build_bit_cast(nearest, halves, "").built().into_vector_value();
        let cut = b.build_int_sub(bits, went_up, "").built();
        let odd = b.build_or(cut, as_bit(self.test(ONE, widened, exact)), "").built();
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
