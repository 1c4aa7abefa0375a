//! Elementwise ops.

use crate::from_nn::writer::{Value, Writer, element};
use ipu_nn::{Binary, DType, TensorType, Unary};
use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

impl Writer {
    /// The op `name` on scalars of f32.
    pub fn real(&mut self, name: &str, operands: &[&str]) -> String {
        self.op(format!("{name} {} : f32", operands.join(", ")))
    }

    /// The op `name` of `x` and a number.
    fn with(&mut self, name: &str, x: &str, value: f32) -> String {
        let value = self.float(value);
        self.real(name, &[x, &value])
    }

    fn choose(&mut self, condition: &str, yes: &str, no: &str, ty: &str) -> String {
        self.op(format!("arith.select {condition}, {yes}, {no} : {ty}"))
    }

    /// A float of `dtype` as an f32.
    pub fn widen(&mut self, x: &str, dtype: DType) -> String {
        if dtype == DType::F32 {
            return x.into();
        }
        let stored = self.op(format!("arith.extf {x} : {} to f32", element(dtype)));
        match dtype.scale() {
            0 => stored,
            scale => self.with("arith.mulf", &stored, 2f32.powi(scale.into())),
        }
    }

    /// An f32 as a float of `dtype`.
    fn narrow(&mut self, x: &str, dtype: DType) -> String {
        let stored = match dtype {
            DType::F32 => return x.into(),
            // A finite value saturates, and an infinity becomes NaN.
            DType::F8 { format, scale } => {
                let scaled = self.with("arith.mulf", x, 2f32.powi((-scale).into()));
                let below = self.with("arith.minimumf", &scaled, format.largest());
                let within = self.with("arith.maximumf", &below, -format.largest());
                let size = self.real("math.absf", &[x]);
                let is_finite = self.with("arith.cmpf olt,", &size, f32::INFINITY);
                let nan = self.float(f32::NAN);
                self.choose(&is_finite, &within, &nan, "f32")
            }
            _ => x.into(),
        };
        self.op(format!("arith.truncf {stored} : f32 to {}", element(dtype)))
    }

    pub fn unary(&mut self, function: Unary, x: &Value) -> Value {
        let dtype = x.ty.dtype;
        self.map(dtype, &[x], |w, x| {
            let x = w.widen(&x[0], dtype);
            let y = w.real_function(function, &x);
            w.narrow(&y, dtype)
        })
    }

    fn real_function(&mut self, function: Unary, x: &str) -> String {
        let gate = match function {
            Unary::Relu => return self.with("arith.maximumf", x, 0.0),
            Unary::Sqrt
            | Unary::Erf
            | Unary::Tanh
            | Unary::Exp
            | Unary::Log
            | Unary::Floor
            | Unary::Sin
            | Unary::Cos
            | Unary::Atan => {
                return self.real(&format!("math.{function}"), &[x]);
            }
            Unary::Sigmoid => {
                let negated = self.real("arith.negf", &[x]);
                let power = self.real("math.exp", &[&negated]);
                let (one, divisor) = (self.float(1.0), self.with("arith.addf", &power, 1.0));
                return self.real("arith.divf", &[&one, &divisor]);
            }
            Unary::Gelu => {
                let scaled = self.with("arith.mulf", x, FRAC_1_SQRT_2);
                self.real("math.erf", &[&scaled])
            }
            Unary::GeluTanh => {
                let square = self.real("arith.mulf", &[x, x]);
                let cube = self.real("arith.mulf", &[x, &square]);
                let bend = self.with("arith.mulf", &cube, 0.044715);
                let sum = self.real("arith.addf", &[x, &bend]);
                let scaled = self.with("arith.mulf", &sum, FRAC_2_PI.sqrt());
                self.real("math.tanh", &[&scaled])
            }
        };
        let (half, gate) = (self.with("arith.mulf", x, 0.5), self.with("arith.addf", &gate, 1.0));
        self.real("arith.mulf", &[&half, &gate])
    }

    pub fn binary(&mut self, function: Binary, a: &Value, b: &Value) -> Value {
        let dtype = a.ty.dtype;
        let (of_floats, of_integers) = match function {
            Binary::Add => ("arith.addf", "arith.addi"),
            Binary::Sub => ("arith.subf", "arith.subi"),
            Binary::Mul => ("arith.mulf", "arith.muli"),
            Binary::Div => ("arith.divf", "arith.divsi"),
            Binary::Pow => ("math.powf", "math.ipowi"),
            Binary::Max if dtype == DType::Bool => ("", "arith.ori"),
            Binary::Min if dtype == DType::Bool => ("", "arith.andi"),
            Binary::Max => ("arith.maximumf", "arith.maxsi"),
            Binary::Min => ("arith.minimumf", "arith.minsi"),
            Binary::Equal => ("arith.cmpf oeq,", "arith.cmpi eq,"),
            Binary::Less => ("arith.cmpf olt,", "arith.cmpi slt,"),
            Binary::LessEqual => ("arith.cmpf ole,", "arith.cmpi sle,"),
            Binary::And => ("", "arith.andi"),
        };
        let result = if function.is_comparison() { DType::Bool } else { dtype };
        self.map(result, &[a, b], |w, x| {
            if dtype.is_float() {
                let (a, b) = (w.widen(&x[0], dtype), w.widen(&x[1], dtype));
                let y = w.real(of_floats, &[&a, &b]);
                if result == dtype { w.narrow(&y, dtype) } else { y }
            } else if function == Binary::Div {
                w.divide(&x[0], &x[1], &element(dtype))
            } else {
                w.op(format!("{of_integers} {}, {} : {}", x[0], x[1], element(dtype)))
            }
        })
    }

    /// `arith.divsi` can trap on 0 and on -1, where a product gives what nn defines.
    fn divide(&mut self, a: &str, b: &str, ty: &str) -> String {
        let one = self.integer(1, ty);
        let shifted = self.op(format!("arith.addi {b}, {one} : {ty}"));
        let traps = self.op(format!("arith.cmpi ule, {shifted}, {one} : {ty}"));
        let divisor = self.choose(&traps, &one, b, ty);
        let quotient = self.op(format!("arith.divsi {a}, {divisor} : {ty}"));
        let product = self.op(format!("arith.muli {a}, {b} : {ty}"));
        self.choose(&traps, &product, &quotient, ty)
    }

    pub fn select(&mut self, x: &[Value], ty: &TensorType) -> Value {
        self.map(ty.dtype, &[&x[0], &x[1], &x[2]], |w, x| {
            w.choose(&x[0], &x[1], &x[2], &element(ty.dtype))
        })
    }

    pub fn cast(&mut self, x: &Value, to: DType) -> Value {
        let from = x.ty.dtype;
        if from == to { x.clone() } else { self.map(to, &[x], |w, x| w.convert(&x[0], from, to)) }
    }

    pub fn convert(&mut self, x: &str, from: DType, to: DType) -> String {
        let (source, target) = (element(from), element(to));
        if from.is_float() {
            let x = self.widen(x, from);
            return match to {
                DType::Bool => self.with("arith.cmpf une,", &x, 0.0),
                _ if to.is_float() => self.narrow(&x, to),
                _ => self.saturate(&x, to),
            };
        }
        let sign = if from.is_signed_integer() { "s" } else { "u" };
        if to.is_float() {
            let real = self.op(format!("arith.{sign}itofp {x} : {source} to f32"));
            self.narrow(&real, to)
        } else if source == target {
            x.into()
        } else if to == DType::Bool {
            let zero = self.zero(from);
            self.op(format!("arith.cmpi ne, {x}, {zero} : {source}"))
        } else if to.bytes() > from.bytes() {
            self.op(format!("arith.ext{sign}i {x} : {source} to {target}"))
        } else {
            self.op(format!("arith.trunci {x} : {source} to {target}"))
        }
    }

    /// An f32 as an integer. arith leaves what is out of range undefined.
    fn saturate(&mut self, x: &str, to: DType) -> String {
        let (sign, low, high) = match to {
            DType::I64 => ("s", i64::MIN, i64::MAX),
            DType::I32 => ("s", i32::MIN.into(), i32::MAX.into()),
            _ => ("u", 0, u32::MAX.into()),
        };
        let ty = element(to);
        let mut result = self.op(format!("arith.fpto{sign}i {x} : f32 to {ty}"));
        for (predicate, bound) in [("ole", low), ("oge", high), ("uno", 0)] {
            let is_beyond = self.with(&format!("arith.cmpf {predicate},"), x, bound as f32);
            let bound = self.integer(bound, &ty);
            result = self.choose(&is_beyond, &bound, &result, &ty);
        }
        result
    }
}
