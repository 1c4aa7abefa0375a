//! Arithmetic on groups. Each f16 operation rounds to f16, as on the chip.

use crate::emitter::{Built, Emitter};
use inkwell::types::VectorType;
use inkwell::values::{BasicValueEnum, VectorValue};
use inkwell::{FloatPredicate, IntPredicate};
use ipu_layout::GROUP;
use ipu_nn::Binary::{self, Add, And, Div, Equal, Less, LessEqual, Max, Min, Mul, Pow, Sub};
use ipu_nn::DType::{self, F16, F32};
use ipu_nn::Unary;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI};

pub(crate) type Group<'c> = VectorValue<'c>;

/// Past this, the tanh in a GELU is ±1 in every float type, and its cube would overflow f16.
const GELU_CLAMP: f64 = 8.0;
/// `tanh(x·(a + b·x² + c·x⁴))` is within 1.2e-4 of `erf(x/√2)` up to [`ERF_CLAMP`]:
/// a quarter of f16's spacing below 1.
const ERF_AS_TANH: [f64; 3] = [0.797_507, 0.037_005, -0.000_351_5];
/// There that polynomial is just under 1, so any `x` can multiply it, and its clamped copy needs no register.
const ERF_CLAMP: f64 = 10.0;
/// Abramowitz and Stegun, formula 7.1.26.
const ERF_RATIO: f64 = 0.327_591_1;
const ERF_TAIL: [f64; 6] =
    [0.0, 0.254_829_592, -0.284_496_736, 1.421_413_741, -1.453_152_027, 1.061_405_429];
/// The series of `erf(x)·√π/2x` in x², used below 0.5, where the tail formula cancels.
const ERF_SERIES: [f64; 6] = [1.0, -1.0 / 3.0, 1.0 / 10.0, -1.0 / 42.0, 1.0 / 216.0, -1.0 / 1320.0];

impl<'c> Emitter<'c, '_> {
    pub fn constant(&self, dtype: DType, value: f64) -> Group<'c> {
        let lane: BasicValueEnum = match dtype.is_float() {
            true => self.element_type(dtype).into_float_type().const_float(value).into(),
            false => {
                self.element_type(dtype).into_int_type().const_int(value as i64 as u64, true).into()
            }
        };
        VectorType::const_vector(&[lane; GROUP])
    }

    pub fn splat(&self, lane: BasicValueEnum<'c>) -> Group<'c> {
        let empty = match lane {
            BasicValueEnum::FloatValue(float) => float.get_type().vec_type(GROUP as u32),
            integer => integer.into_int_value().get_type().vec_type(GROUP as u32),
        }
        .get_poison();
        let first = self.builder.build_insert_element(empty, lane, self.int(0), "").built();
        let zeros = self.group_type(DType::I32).const_zero();
        self.builder.build_shuffle_vector(first, empty, zeros, "").built()
    }

    pub fn lane(&self, x: Group<'c>, lane: usize) -> BasicValueEnum<'c> {
        self.builder.build_extract_element(x, self.int(lane), "").built()
    }

    pub fn test(&self, predicate: FloatPredicate, a: Group<'c>, b: Group<'c>) -> Group<'c> {
        self.builder.build_float_compare(predicate, a, b, "").built()
    }

    pub fn select(&self, condition: Group<'c>, yes: Group<'c>, no: Group<'c>) -> Group<'c> {
        self.builder.build_select(condition, yes, no, "").built().into_vector_value()
    }

    /// Between `-bound` and `bound`. What becomes of a NaN is not known.
    pub fn clamp(&self, dtype: DType, x: Group<'c>, bound: f64) -> Group<'c> {
        let lane = self.element_type(dtype).into_float_type();
        let bounds = VectorType::const_vector(&[-bound, bound].map(|it| lane.const_float(it)));
        let mnemonic = if dtype == F16 { "f16v4clamp" } else { "f32v2clamp" };
        self.instruction(dtype, mnemonic, &[x.into(), bounds.into()])
    }

    /// A function that the chip has an instruction for.
    pub fn special(&self, name: &str, dtype: DType, x: Group<'c>) -> Group<'c> {
        let prefix = if dtype == F16 { "f16v2" } else { "f32" };
        self.instruction(dtype, &format!("{prefix}{name}"), &[x.into()])
    }

    /// One of the chip's instructions, as often as a group takes.
    pub fn instruction(
        &self,
        result: DType,
        mnemonic: &str,
        arguments: &[BasicValueEnum<'c>],
    ) -> Group<'c> {
        self.call_for(self.group_type(result), &format!("ipu.{mnemonic}"), arguments)
            .into_vector_value()
    }

    pub fn call_on_group(&self, name: &str, result: DType, x: Group<'c>) -> Group<'c> {
        self.call_for(self.group_type(result), name, &[x.into()]).into_vector_value()
    }

    /// From f32 to f16, for a value that is not infinite. It spares the guard that `fptrunc` has.
    pub fn narrow_finite(&self, x: Group<'c>) -> Group<'c> {
        self.instruction(F16, "f32v2tof16", &[x.into()])
    }

    /// Neither type is f8.
    pub fn cast(&self, x: Group<'c>, from: DType, to: DType) -> Group<'c> {
        let (b, ty) = (&self.builder, self.group_type(to));
        match (from.is_float(), to.is_float()) {
            _ if from == to => x,
            _ if to == DType::Bool => self.bools(self.is_true(from, x)),
            (true, false) if to == DType::U32 => {
                self.call_on_group("llvm.fptoui.sat.v4i32.v4f32", to, self.cast(x, from, F32))
            }
            (false, true) if to == F16 => self.narrow_finite(self.cast(x, from, F32)),
            (false, true) if from.is_signed_integer() => {
                b.build_signed_int_to_float(x, ty, "").built()
            }
            (false, true) => b.build_unsigned_int_to_float(x, ty, "").built(),
            (true, true) => b.build_float_cast(x, ty, "").built(),
            (false, false) => {
                b.build_int_cast_sign_flag(x, ty, from.is_signed_integer(), "").built()
            }
            (true, false) => self.call_on_group(
                &format!("llvm.fptosi.sat.v4{to}.v4f32"),
                to,
                self.cast(x, from, F32),
            ),
        }
    }

    pub fn binary(&self, function: Binary, dtype: DType, x: Group<'c>, y: Group<'c>) -> Group<'c> {
        let b = &self.builder;
        match (function, dtype.is_float()) {
            (Add, true) => b.build_float_add(x, y, "").built(),
            (Sub, true) => b.build_float_sub(x, y, "").built(),
            (Mul, true) => b.build_float_mul(x, y, "").built(),
            (Div, true) => b.build_float_div(x, y, "").built(),
            (Pow, _) => self.cast(
                self.power(self.cast(x, dtype, F32), self.cast(y, dtype, F32)),
                F32,
                dtype,
            ),
            (Max | Min, _) => self.extreme(function, dtype, x, y),
            (Equal | Less | LessEqual, _) => self.bools(self.holds(function, dtype, x, y)),
            (And, _) => b.build_and(x, y, "").built(),
            (Add, false) => b.build_int_add(x, y, "").built(),
            (Sub, false) => b.build_int_sub(x, y, "").built(),
            (Mul, false) => b.build_int_mul(x, y, "").built(),
            // Dividing by 0 or -1 can trap, and multiplying gives the defined result.
            (Div, false) => {
                let one = self.constant(dtype, 1.0);
                let traps = b
                    .build_int_compare(IntPredicate::ULE, self.binary(Add, dtype, y, one), one, "")
                    .built();
                let quotient = b.build_int_signed_div(x, self.select(traps, one, y), "").built();
                self.select(traps, self.binary(Mul, dtype, x, y), quotient)
            }
        }
    }

    pub fn unary(&self, function: Unary, dtype: DType, x: Group<'c>) -> Group<'c> {
        // A function that keeps a finite value finite.
        let bounded = |f: &dyn Fn(Group<'c>) -> Group<'c>| match dtype {
            F16 => self.narrow_finite(f(self.cast(x, F16, F32))),
            _ => f(x),
        };
        let times = |x, factor| self.binary(Mul, dtype, x, self.constant(dtype, factor));
        let gelu = |erf, half_of_x| {
            self.binary(
                Mul,
                dtype,
                half_of_x,
                self.binary(Add, dtype, erf, self.constant(dtype, 1.0)),
            )
        };
        match function {
            Unary::Sqrt => bounded(&|x| self.call_on_group("llvm.sqrt.v4f32", F32, x)),
            Unary::Erf => bounded(&|x| self.erf(x)),
            Unary::Tanh => self.special("tanh", dtype, x),
            Unary::Exp => self.special("exp", dtype, x),
            Unary::Log => self.cast(self.special("ln", F32, self.cast(x, dtype, F32)), F32, dtype),
            Unary::Sigmoid => self.special("sigm", dtype, x),
            Unary::Floor => bounded(&|x| self.call_on_group("llvm.floor.v4f32", F32, x)),
            Unary::Sin => bounded(&|x| self.sine(x)),
            Unary::Cos => bounded(&|x| self.cosine(x)),
            Unary::Atan => bounded(&|x| self.inverse_tangent(x)),
            // Not a maximum, which would lose a NaN.
            Unary::Relu => {
                let zero = self.constant(dtype, 0.0);
                self.select(self.holds(Less, dtype, x, zero), zero, x)
            }
            Unary::GeluTanh => gelu(
                self.tanh_of_odd(dtype, x, &[1.0, 0.044_715].map(|term| term * FRAC_2_PI.sqrt())),
                times(x, 0.5),
            ),
            Unary::Gelu if dtype == F16 => {
                let near = self.clamp(dtype, x, ERF_CLAMP);
                let slope =
                    self.polynomial(dtype, self.binary(Mul, dtype, near, near), &ERF_AS_TANH);
                let erf = self.special("tanh", dtype, self.binary(Mul, dtype, x, slope));
                // Halving `x` would keep one more value in registers.
                self.binary(Mul, dtype, x, self.polynomial(dtype, erf, &[0.5, 0.5]))
            }
            Unary::Gelu => {
                let scaled = times(x, FRAC_1_SQRT_2);
                gelu(self.erf(scaled), times(scaled, FRAC_1_SQRT_2))
            }
        }
    }

    /// `terms` are the coefficients, from the constant one up.
    pub fn polynomial(&self, dtype: DType, x: Group<'c>, terms: &[f64]) -> Group<'c> {
        let terms = terms.iter().rev().map(|&term| self.constant(dtype, term));
        terms
            .reduce(|sum, term| self.binary(Add, dtype, self.binary(Mul, dtype, sum, x), term))
            .unwrap_or(x)
    }

    /// `tanh(x·p(x²))`
    fn tanh_of_odd(&self, dtype: DType, x: Group<'c>, terms: &[f64]) -> Group<'c> {
        let x = self.clamp(dtype, x, GELU_CLAMP);
        self.special(
            "tanh",
            dtype,
            self.binary(
                Mul,
                dtype,
                x,
                self.polynomial(dtype, self.binary(Mul, dtype, x, x), terms),
            ),
        )
    }

    pub fn magnitude(&self, x: Group<'c>) -> Group<'c> {
        self.call_on_group("llvm.fabs.v4f32", F32, x)
    }

    pub fn negate_where(&self, condition: Group<'c>, x: Group<'c>) -> Group<'c> {
        self.select(condition, self.builder.build_float_neg(x, "").built(), x)
    }

    fn erf(&self, x: Group<'c>) -> Group<'c> {
        let (op, number) =
            (|function, a, b| self.binary(function, F32, a, b), |value| self.constant(F32, value));
        let ratio =
            op(Div, number(1.0), self.polynomial(F32, self.magnitude(x), &[1.0, ERF_RATIO]));
        let tail = op(
            Mul,
            self.polynomial(F32, ratio, &ERF_TAIL),
            self.special("exp", F32, op(Sub, number(0.0), op(Mul, x, x))),
        );
        let far = self.negate_where(
            self.test(FloatPredicate::OLT, x, number(0.0)),
            op(Sub, number(1.0), tail),
        );
        let terms = ERF_SERIES.map(|term| term * FRAC_2_SQRT_PI);
        let series = op(Mul, x, self.polynomial(F32, op(Mul, x, x), &terms));
        self.select(self.test(FloatPredicate::OLT, self.magnitude(x), number(0.5)), series, far)
    }
}
