//! Casts to and from f8. The chip has instructions only between f8 and f16, and they take
//! their format and scale from control registers.

use crate::arithmetic::Group;
use crate::emitter::{Built, Emitter};
use crate::table::Word;
use inkwell::FloatPredicate::UNE;
use inkwell::values::IntValue;
use ipu_isa::convention::ScaleForm;
use ipu_isa::csr;
use ipu_layout::GROUP;
use ipu_nn::Binary::{Add, Mul};
use ipu_nn::DType::{self, F16, F32};
use ipu_nn::{F8_SCALES, F8Format};
use ipu_tile::Expr;
use itertools::Itertools;

const F16_LARGEST: f64 = 65504.0;
/// The last fraction bit of an f32 that decides how it rounds to f8: two past the longest
/// fraction of an f8. With no more bits, whatever f8 can tell from zero is exact in f16.
const STICKY_BIT: u32 = 1 << 18;

/// The scale of an f8 value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scale {
    Named(i8),
    /// The call's scale with this number.
    Open(usize),
}

/// One conversion between f8 and a wider float.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Conversion {
    format: F8Format,
    scale: Scale,
    wide: DType,
    narrows: bool,
}

impl Conversion {
    /// What the control registers must hold. From or to f32, the scale is applied in f32,
    /// since the value may lie outside the range of f16.
    fn control(self) -> (F8Format, Scale, bool) {
        match (self.wide, self.scale) {
            (F32, _) | (_, Scale::Named(0)) => (self.format, Scale::Named(0), false),
            (_, scale) => (self.format, scale, self.narrows),
        }
    }
}

impl<'c> Emitter<'c, '_> {
    /// `operand` is the one that is stored as `f8`, if any is.
    pub fn conversion(
        &self,
        (f8, operand): (DType, Option<usize>),
        wide: DType,
        narrows: bool,
    ) -> Conversion {
        let DType::F8 { format, scale } = f8 else { unreachable!("{f8} is not f8") };
        let open = self.vertex.kernel.open_scales().into_iter().position(|it| Some(it) == operand);
        // The register of the scale cannot hold the negation of the least.
        let wide = if narrows && scale == *F8_SCALES.start() { F32 } else { wide };
        Conversion { format, scale: open.map_or(Scale::Named(scale), Scale::Open), wide, narrows }
    }

    /// The conversion that a cast of `x` is, if either side is f8.
    pub fn conversion_of(&self, to: DType, x: &Expr, is_stored: bool) -> Option<Conversion> {
        let operand = match x {
            Expr::Input { index, .. } => Some(1 + index),
            _ => None,
        };
        match (x.dtype(), to) {
            (from, _) if from.is_f8() => Some(self.conversion((from, operand), to, false)),
            (from, _) if to.is_f8() => {
                Some(self.conversion((to, is_stored.then_some(0)), from, true))
            }
            _ => None,
        }
    }

    /// The conversions in an expression. The outermost op of a map's is what it stores.
    pub fn conversions_in(&self, expr: &Expr) -> Vec<Conversion> {
        let conversion = |(place, term): (usize, &Expr)| match term {
            Expr::Cast(to, x) => self.conversion_of(*to, x, place == 0),
            _ => None,
        };
        expr.terms().into_iter().enumerate().filter_map(conversion).collect()
    }

    /// If all of a worker's conversions want the same of the control registers, sets them now.
    /// A loop that sets them cannot be the hardware's.
    pub fn prepare_f8(&self, conversions: &[Conversion]) {
        if let Ok(control) = conversions.iter().map(|it| it.control()).all_equal_value() {
            self.set_f8_control(control);
            self.has_f8_control.set(true);
        }
    }

    fn set_f8_control(&self, (format, scale, is_negated): (F8Format, Scale, bool)) {
        let format = if format == F8Format::E4M3 { csr::FP_NFMT_143 } else { 0 };
        self.set_control(csr::FP_NFMT, self.int(format as usize));
        let scale =
            self.of_scale(scale, if is_negated { ScaleForm::Negated } else { ScaleForm::Scale });
        self.set_control(csr::FP_SCL, scale);
    }

    fn of_scale(&self, scale: Scale, form: ScaleForm) -> IntValue<'c> {
        match scale {
            Scale::Named(scale) => self.int(form.of(scale) as usize),
            Scale::Open(number) => {
                let (name, word) = (format!("{form}{number}"), Word::Scale(number, form));
                self.word(self.context.i32_type(), &name, word).into_int_value()
            }
        }
    }

    pub fn convert(&self, x: Group<'c>, conversion: Conversion) -> Group<'c> {
        let Conversion { format, scale, wide, narrows } = conversion;
        let factor = |form| {
            let bits = self.of_scale(scale, form);
            self.splat(self.builder.build_bit_cast(bits, self.context.f32_type(), "").built())
        };
        let x = match (wide, narrows) {
            (F32, true) => self.round_to_odd(
                self.builder.build_float_cast(x, self.group_type(F32), "").built(),
                factor(ScaleForm::Inverse),
            ),
            _ => x,
        };
        if !self.has_f8_control.get() {
            self.set_f8_control(conversion.control());
        }
        if narrows {
            return self.instruction(DType::F8 { format, scale: 0 }, "f16v4tof8", &[x.into()]);
        }
        let halves = self.instruction(F16, "f8v4tof16", &[x.into()]);
        match wide {
            F16 => halves,
            _ => self.binary(Mul, F32, self.cast(halves, F16, F32), factor(ScaleForm::Factor)),
        }
    }

    /// `x · factor` in f16, cut towards zero and with its last bit set if anything was lost.
    /// Rounding that to f8 gives what rounding the product would. An infinity gives NaN.
    fn round_to_odd(&self, x: Group<'c>, factor: Group<'c>) -> Group<'c> {
        let (b, words) = (&self.builder, self.context.i32_type().vec_type(GROUP as u32));
        let bits = |x: Group<'c>| b.build_bit_cast(x, words, "").built().into_vector_value();
        let float = |x| b.build_bit_cast(x, self.group_type(F32), "").built().into_vector_value();
        let pattern = |bits: u32| self.constant(DType::U32, bits.into());

        let bounded = self.clamp(F32, self.binary(Mul, F32, x, factor), F16_LARGEST);
        let nan_unless_finite = self.binary(Mul, F32, x, self.constant(F32, 0.0));
        let exact = self.binary(Add, F32, bounded, nan_unless_finite);
        let cut = b.build_and(bits(exact), pattern(!(STICKY_BIT - 1)), "").built();
        let sticky =
            self.select(self.test(UNE, float(cut), exact), pattern(STICKY_BIT), pattern(0));
        self.narrow_finite(float(b.build_or(cut, sticky, "").built()))
    }
}
