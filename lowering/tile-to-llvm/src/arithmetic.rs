//! Arithmetic on groups. Each f16 operation rounds to f16, as on the chip.
//!
//! No function holds more than four groups at once, which is all that the chip has room for.

use crate::emitter::{Built, Emitter};
use crate::f8::Scale;
use crate::terms::Terms;
use inkwell::types::VectorType;
use inkwell::values::{BasicValueEnum, IntValue, VectorValue};
use inkwell::{FloatPredicate, IntPredicate};
use ipu_layout::GROUP;
use ipu_nn::Binary::{self, Add, Div, Equal, Less, LessEqual, Max, Min, Mul, Pow, Sub};
use ipu_nn::DType::{self, F16, F32};
use ipu_nn::Unary;
use ipu_tile::Expr;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI};

pub(crate) type Group<'c> = VectorValue<'c>;

/// Past this, the tanh in a GELU is ±1 in every float type, and its cube would overflow f16.
const GELU_CLAMP: f64 = 8.0;
/// `tanh(x·(a + b·x² + c·x⁴))` is within 1.2e-4 of `erf(x/√2)` up to the clamp:
/// a quarter of f16's spacing below 1.
const ERF_AS_TANH: [f64; 3] = [0.797_507, 0.037_005, -0.000_351_5];
/// Abramowitz and Stegun, formula 7.1.26.
const ERF_RATIO: f64 = 0.327_591_1;
const ERF_TAIL: [f64; 6] =
    [0.0, 0.254_829_592, -0.284_496_736, 1.421_413_741, -1.453_152_027, 1.061_405_429];
/// The series of `erf(x)·√π/2x` in x², used below 0.5, where the tail formula cancels.
const ERF_SERIES: [f64; 6] = [1.0, -1.0 / 3.0, 1.0 / 10.0, -1.0 / 42.0, 1.0 / 216.0, -1.0 / 1320.0];

/// An expression's inputs. Each is loaded at its first use.
struct Inputs<'c, 'a> {
    addresses: &'a [IntValue<'c>],
    terms: Option<Terms<'c>>,
    loaded: Vec<Option<Group<'c>>>,
}

impl<'c> Emitter<'c, '_> {
    /// `inputs` are the addresses of the expression's inputs.
    pub fn evaluate(&self, expr: &Expr, inputs: &[IntValue<'c>]) -> Group<'c> {
        self.evaluate_summed(expr, inputs, None)
    }

    /// With `terms`, input 0 is their sum.
    pub fn evaluate_summed(
        &self,
        expr: &Expr,
        inputs: &[IntValue<'c>],
        terms: Option<Terms<'c>>,
    ) -> Group<'c> {
        self.on_inputs(
            expr,
            &mut Inputs { addresses: inputs, terms, loaded: vec![None; inputs.len()] },
        )
    }

    /// As [`Self::evaluate`], where the inputs that are in `loaded` need no address.
    pub fn evaluate_with(
        &self,
        expr: &Expr,
        addresses: &[IntValue<'c>],
        loaded: &mut Vec<Option<Group<'c>>>,
    ) -> Group<'c> {
        let mut inputs = Inputs { addresses, terms: None, loaded: std::mem::take(loaded) };
        let value = self.on_inputs(expr, &mut inputs);
        *loaded = inputs.loaded;
        value
    }

    /// Works in the order that `ipu_tile::Kernel::registers` counts on.
    fn on_inputs(&self, expr: &Expr, inputs: &mut Inputs<'c, '_>) -> Group<'c> {
        match expr {
            &Expr::Input { index, dtype, splat } => {
                let (addresses, terms) = (inputs.addresses, inputs.terms);
                *inputs.loaded[index].get_or_insert_with(|| match terms {
                    Some(terms) if index == 0 => terms.sum(self, dtype, addresses[0]),
                    _ if splat => self.splat(self.load_element(dtype, addresses[index])),
                    _ => self.load_group(dtype, addresses[index]),
                })
            }
            Expr::Constant { value, dtype } => self.constant(*dtype, value.get().into()),
            Expr::Unary(function, x) => self.unary(*function, x.dtype(), self.on_inputs(x, inputs)),
            Expr::Binary(function, x, _) => {
                let [a, b] = self.operands_of(expr, inputs);
                self.binary(*function, x.dtype(), a, b)
            }
            Expr::Select(_) => {
                let [condition, yes, no] = self.operands_of(expr, inputs);
                self.select(self.is_true(DType::Bool, condition), yes, no)
            }
            Expr::Cast(to, x) => match &**x {
                &Expr::Input { index, dtype, .. } if dtype.is_f8() && !to.is_f8() => self
                    .widen_from_f8(
                        self.on_inputs(x, inputs),
                        dtype,
                        *to,
                        self.scale_of(1 + index, dtype),
                    ),
                // This f8 is no operand, so its scale is the one that it names.
                Expr::Cast(f8, wide) if f8.is_f8() && !to.is_f8() => {
                    let scale = Scale::Named(f8.scale());
                    let rounded =
                        self.narrow_to_f8(self.on_inputs(wide, inputs), wide.dtype(), *f8, scale);
                    self.widen_from_f8(rounded, *f8, *to, scale)
                }
                _ => self.cast(self.on_inputs(x, inputs), x.dtype(), *to),
            },
        }
    }

    fn operands_of<const N: usize>(
        &self,
        expr: &Expr,
        inputs: &mut Inputs<'c, '_>,
    ) -> [Group<'c>; N] {
        let mut values = [None; N];
        for place in expr.evaluation_order(inputs.terms.is_some()) {
            let operands = expr.operands();
            let is_square = place > 0 && operands[place - 1] == operands[place];
            let same = values[place.saturating_sub(1)].filter(|_| is_square);
            values[place] = same.or_else(|| Some(self.on_inputs(operands[place], inputs)));
        }
        values.map(|value| value.expect("the order has every operand"))
    }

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
            BasicValueEnum::FloatValue(float) => {
                float.get_type().vec_type(GROUP as u32).get_undef()
            }
            integer => integer.into_int_value().get_type().vec_type(GROUP as u32).get_undef(),
        };
        self.permute(
            self.builder.build_insert_element(empty, lane, self.int(0), "").built(),
            [0; GROUP],
        )
    }

    pub fn permute(&self, x: Group<'c>, lanes: [usize; GROUP]) -> Group<'c> {
        let mask = VectorType::const_vector(&lanes.map(|lane| self.int(lane)));
        self.builder.build_shuffle_vector(x, x.get_type().get_undef(), mask, "").built()
    }

    /// For each lane, whether its number is below `count`.
    pub fn lanes_below(&self, count: IntValue<'c>) -> Group<'c> {
        let numbers =
            VectorType::const_vector(&std::array::from_fn::<_, GROUP, _>(|lane| self.int(lane)));
        self.builder
            .build_int_compare(IntPredicate::SLT, numbers, self.splat(count.into()), "")
            .built()
    }

    pub fn test(&self, predicate: FloatPredicate, a: Group<'c>, b: Group<'c>) -> Group<'c> {
        self.builder.build_float_compare(predicate, a, b, "").built()
    }

    pub fn select(&self, condition: Group<'c>, yes: Group<'c>, no: Group<'c>) -> Group<'c> {
        self.builder.build_select(condition, yes, no, "").built().into_vector_value()
    }

    /// Keeps a NaN.
    pub fn at_least(&self, x: Group<'c>, bound: Group<'c>) -> Group<'c> {
        self.select(self.test(FloatPredicate::OLT, x, bound), bound, x)
    }

    /// A function that the chip has an instruction for.
    pub fn special(&self, name: &str, dtype: DType, x: Group<'c>) -> Group<'c> {
        self.call_on_group(&format!("ipu.{name}.v4{dtype}"), dtype, x)
    }

    fn call_on_group(&self, name: &str, result: DType, x: Group<'c>) -> Group<'c> {
        let value = self.call(name, Some(self.group_type(result).into()), &[x.into()]);
        value.expect("the function has a result").into_vector_value()
    }

    /// An f8 type is taken to be the output's.
    pub fn cast(&self, x: Group<'c>, from: DType, to: DType) -> Group<'c> {
        let (b, ty) = (&self.builder, self.group_type(to));
        match (from.is_float(), to.is_float()) {
            _ if from == to => x,
            _ if to.is_f8() => self.narrow_to_f8(x, from, to, self.scale_of(0, to)),
            _ if from.is_f8() => self.widen_from_f8(x, from, to, self.scale_of(0, from)),
            _ if to == DType::Bool => self.bools(self.is_true(from, x)),
            (true, false) if to == DType::U32 => {
                self.call_on_group("llvm.fptoui.sat.v4i32.v4f32", to, self.cast(x, from, F32))
            }
            (false, true) if from == DType::U32 => self.cast(
                b.build_unsigned_int_to_float(x, self.group_type(F32), "").built(),
                F32,
                to,
            ),
            (true, true) => b.build_float_cast(x, ty, "").built(),
            (false, false) => {
                b.build_int_cast_sign_flag(x, ty, from.is_signed_integer(), "").built()
            }
            (false, true) => {
                self.cast(b.build_signed_int_to_float(x, self.group_type(F32), "").built(), F32, to)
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
        let in_f32 =
            |f: &dyn Fn(Group<'c>) -> Group<'c>| self.cast(f(self.cast(x, dtype, F32)), F32, dtype);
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
            Unary::Sqrt => in_f32(&|x| self.call_on_group("llvm.sqrt.v4f32", F32, x)),
            Unary::Erf => in_f32(&|x| self.erf(x)),
            Unary::Tanh => self.special("tanh", dtype, x),
            Unary::Exp => self.special("exp", dtype, x),
            Unary::Log => in_f32(&|x| self.special("ln", F32, x)),
            Unary::Sigmoid => self.special("sigmoid", dtype, x),
            Unary::Floor => in_f32(&|x| self.call_on_group("llvm.floor.v4f32", F32, x)),
            Unary::Relu => self.at_least(x, self.constant(dtype, 0.0)),
            Unary::GeluTanh => gelu(
                self.tanh_of_odd(dtype, x, &[1.0, 0.044_715].map(|term| term * FRAC_2_PI.sqrt())),
                times(x, 0.5),
            ),
            Unary::Gelu if dtype == F16 => {
                gelu(self.tanh_of_odd(dtype, x, &ERF_AS_TANH), times(x, 0.5))
            }
            Unary::Gelu => {
                let scaled = times(x, FRAC_1_SQRT_2);
                gelu(self.erf(scaled), times(scaled, FRAC_1_SQRT_2))
            }
        }
    }

    /// `terms` are the coefficients, from the constant one up.
    fn polynomial(&self, dtype: DType, x: Group<'c>, terms: &[f64]) -> Group<'c> {
        let terms = terms.iter().rev().map(|&term| self.constant(dtype, term));
        terms
            .reduce(|sum, term| self.binary(Add, dtype, self.binary(Mul, dtype, sum, x), term))
            .unwrap_or(x)
    }

    /// `tanh(x·p(x²))`
    fn tanh_of_odd(&self, dtype: DType, x: Group<'c>, terms: &[f64]) -> Group<'c> {
        let (x, top) =
            (self.at_least(x, self.constant(dtype, -GELU_CLAMP)), self.constant(dtype, GELU_CLAMP));
        let x = self.select(self.test(FloatPredicate::OGT, x, top), top, x);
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

    fn negate_where(&self, condition: Group<'c>, x: Group<'c>) -> Group<'c> {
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

    /// A negative base needs a whole exponent, whose parity gives the sign.
    fn power(&self, x: Group<'c>, y: Group<'c>) -> Group<'c> {
        let number = |value| self.constant(F32, value);
        let is_fraction =
            |x| self.test(FloatPredicate::ONE, x, self.call_on_group("llvm.floor.v4f32", F32, x));
        let is_odd = is_fraction(self.binary(Mul, F32, y, number(0.5)));
        let sign = self.select(is_odd, number(-1.0), number(1.0));
        let sign = self.select(is_fraction(y), number(f64::NAN), sign);
        let sign = self.select(self.test(FloatPredicate::OLT, x, number(0.0)), sign, number(1.0));
        let size = self.special(
            "exp",
            F32,
            self.binary(Mul, F32, y, self.special("ln", F32, self.magnitude(x))),
        );
        let power = self.binary(Mul, F32, sign, size);
        let power = self.select(self.test(FloatPredicate::OEQ, y, number(0.0)), number(1.0), power);
        self.select(self.test(FloatPredicate::OEQ, x, number(1.0)), number(1.0), power)
    }
}
