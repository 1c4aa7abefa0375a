//! Norms and GELU as exporters write them. The seed picks the spelling.

use crate::support::Builder;
use ipu_nn::Binary::{Add, Div, Equal, Less, Mul, Pow, Sub};
use ipu_nn::{DType, NodeId, Op, Tensor, TensorType, Unary};
use ipu_ops::OpDefinition;
use ipu_ops::nn::{Reduce, Reduction, Softmax};
use rand::RngExt;
use std::f64::consts::{PI, SQRT_2};

pub const BEND: f64 = 0.044715;

impl Builder {
    /// `(x - mean) / deviation`, from these two reductions.
    pub fn normalise_with(&mut self, x: NodeId, [first, second]: [Op; 2], epsilon: f64) -> NodeId {
        let mean = self.push(first, &[x]);
        let centred = self.binary(Sub, x, mean);
        let squared = match self.rng.random() {
            true => self.with_scalar(Pow, centred, 2.0),
            false => self.binary(Mul, centred, centred),
        };
        let variance = self.push(second, &[squared]);
        let padded = self.with_scalar(Add, variance, epsilon);
        let deviation = self.unary(Unary::Sqrt, padded);
        // Some exporters subtract the mean a second time.
        let centred = if self.rng.random() { centred } else { self.binary(Sub, x, mean) };
        if self.rng.random() {
            return self.binary(Div, centred, deviation);
        }
        let one = self.filled(&[], 1.0);
        let reciprocal = self.binary(Div, one, deviation);
        self.binary(Mul, centred, reciprocal)
    }

    pub fn normalise(&mut self, x: NodeId) -> NodeId {
        let mean = Reduce { kind: Reduction::Mean, axis: self.shape(x).len() - 1 }.into_op();
        self.normalise_with(x, [mean.clone(), mean], 1e-2)
    }

    pub fn layer_norm(&mut self, x: NodeId, steps: &[ipu_nn::Binary]) -> NodeId {
        let width = self.shape(x).pop().unwrap();
        let normalised = self.normalise(x);
        steps.iter().fold(normalised, |y, &step| {
            let shape = if self.rng.random() { vec![width] } else { vec![1, width] };
            let row = self.weight(&shape);
            self.binary(step, y, row)
        })
    }

    /// As Keras and Flax write it: the scale joins the reciprocal first.
    pub fn layer_norm_with_gain(&mut self, x: NodeId) -> NodeId {
        let mut shape = self.shape(x);
        let (width, axis) = (shape.pop().unwrap(), shape.len());
        let mean_of = |b: &mut Self, y| match b.rng.random() {
            true => b.push(Reduce { kind: Reduction::Mean, axis }.into_op(), &[y]),
            false => {
                let sum = b.push(Reduce { kind: Reduction::Sum, axis }.into_op(), &[y]);
                b.with_scalar(Div, sum, width as f64)
            }
        };
        let mean = mean_of(self, x);
        let centred = self.binary(Sub, x, mean);
        let variance = if self.rng.random() {
            let squared = self.binary(Mul, centred, centred);
            mean_of(self, squared)
        } else {
            let [square, squared_mean] = [x, mean].map(|it| self.binary(Mul, it, it));
            let mean_square = mean_of(self, square);
            let difference = self.binary(Sub, mean_square, squared_mean);
            self.unary(Unary::Relu, difference)
        };
        let padded = self.with_scalar(Add, variance, 1.0);
        let reciprocal = self.with_scalar(Pow, padded, -0.5);
        let [scale, bias] = [(); 2].map(|()| self.weight(&[width]));
        let gain = self.binary(Mul, reciprocal, scale);
        if self.rng.random() {
            let scaled = self.binary(Mul, centred, gain);
            return self.binary(Add, scaled, bias);
        }
        let [scaled, offset] = [x, mean].map(|it| self.binary(Mul, it, gain));
        let offset = self.binary(Sub, bias, offset);
        self.binary(Add, scaled, offset)
    }

    pub fn root_mean_square(&mut self, x: NodeId, kind: Reduction) -> NodeId {
        let squared = match self.rng.random() {
            true => self.with_scalar(Pow, x, 2.0),
            false => self.binary(Mul, x, x),
        };
        let mean = self.push(Reduce { kind, axis: self.shape(x).len() - 1 }.into_op(), &[squared]);
        let padded = self.with_scalar(Add, mean, 1e-2);
        self.unary(Unary::Sqrt, padded)
    }

    pub fn not(&mut self, condition: NodeId) -> NodeId {
        let zero = self.filled(&[], 0.0);
        let no = self.push(Op::Cast(DType::Bool), &[zero]);
        self.binary(Equal, condition, no)
    }

    /// A constant column.
    pub fn booleans(&mut self, values: &[bool]) -> NodeId {
        let numbers: Vec<_> = values.iter().map(|&it| f32::from(it)).collect();
        let ty = TensorType::new(DType::Bool, [values.len(), 1]);
        self.push(Op::Constant(Tensor::from_f32(ty, &numbers)), &[])
    }

    /// Zero where `shift` plus a weight is below zero, and minus infinity elsewhere.
    pub fn mask(&mut self, width: usize, shift: f64) -> NodeId {
        let weight = self.weight(&[width]);
        let shifted = self.with_scalar(Add, weight, shift);
        let is_seen = self.with_scalar(Less, shifted, 0.0);
        let [zero, hidden] = [0.0, f64::NEG_INFINITY].map(|it| self.filled(&[], it));
        self.push(Op::Select, &[is_seen, zero, hidden])
    }

    /// A softmax of the last axis that gives zeros for a row that is wholly masked.
    pub fn guarded_softmax(&mut self, scores: NodeId) -> NodeId {
        let shares = self.push(Softmax::along(self.shape(scores).len() - 1).into_op(), &[scores]);
        let is_number = self.binary(Equal, shares, shares);
        let (is_nan, zero) = (self.not(is_number), self.filled(&[], 0.0));
        self.push(Op::Select, &[is_nan, zero, shares])
    }

    /// `x · half · (1 + curve)`
    pub fn gate(&mut self, x: NodeId, curve: NodeId, half: f64) -> NodeId {
        let halve = |b: &mut Self, y| match b.rng.random() {
            true => b.with_scalar(Mul, y, half),
            false => b.with_scalar(Div, y, 1.0 / half),
        };
        let gate = self.with_scalar(Add, curve, 1.0);
        let (x, gate) = match self.rng.random_range(0..3) {
            0 => (halve(self, x), gate),
            1 => (x, halve(self, gate)),
            _ => {
                let product = self.binary(Mul, x, gate);
                return halve(self, product);
            }
        };
        self.binary(Mul, x, gate)
    }

    pub fn erf_curve(&mut self, x: NodeId, divisor: f64) -> NodeId {
        let scaled = match self.rng.random() {
            true => self.with_scalar(Div, x, divisor),
            false => self.with_scalar(Mul, x, 1.0 / divisor),
        };
        self.unary(Unary::Erf, scaled)
    }

    pub fn tanh_curve(&mut self, x: NodeId, bend: f64) -> NodeId {
        let slope = (2.0 / PI).sqrt();
        let square = self.binary(Mul, x, x);
        let quadratic = if self.rng.random() {
            self.with_scalar(Mul, square, bend)
        } else {
            let bent = self.with_scalar(Mul, x, bend);
            self.binary(Mul, bent, x)
        };
        let cube = match self.rng.random() {
            true => self.with_scalar(Pow, x, 3.0),
            false => self.binary(Mul, square, x),
        };
        let argument = match self.rng.random_range(0..4) {
            0 => {
                let factor = self.with_scalar(Add, quadratic, 1.0);
                let sloped = self.with_scalar(Mul, x, slope);
                self.binary(Mul, sloped, factor)
            }
            1 => {
                let bent = self.with_scalar(Mul, square, slope * bend);
                let factor = self.with_scalar(Add, bent, slope);
                self.binary(Mul, x, factor)
            }
            way => {
                let cubic = match way {
                    2 => self.with_scalar(Mul, cube, bend),
                    _ => self.binary(Mul, quadratic, x),
                };
                let sum = self.binary(Add, x, cubic);
                self.with_scalar(Mul, sum, slope)
            }
        };
        self.unary(Unary::Tanh, argument)
    }

    pub fn gelu(&mut self, x: NodeId) -> NodeId {
        let curve = self.erf_curve(x, SQRT_2);
        self.gate(x, curve, 0.5)
    }
}
