//! Evaluates an expression for one group.

use crate::arithmetic::Group;
use crate::emitter::Emitter;
use inkwell::values::PointerValue;
use ipu_nn::{Binary, DType, Unary};
use ipu_tile::Expr;
use std::cmp::Reverse;

/// An expression's inputs. Each is loaded at its first use.
struct Inputs<'c, 'a> {
    addresses: &'a [PointerValue<'c>],
    loaded: &'a mut [Option<Group<'c>>],
    /// The first input that is a statistic of a row.
    statistics: usize,
}

impl<'c> Emitter<'c, '_> {
    /// The inputs that are in `loaded` need no address. Those past `addresses` are statistics.
    pub fn evaluate(
        &self,
        expr: &Expr,
        addresses: &[PointerValue<'c>],
        loaded: &mut [Option<Group<'c>>],
    ) -> Group<'c> {
        let inputs = &mut Inputs { addresses, loaded, statistics: addresses.len() };
        match expr {
            Expr::Cast(to, x) => self.cast_of(*to, x, true, inputs),
            _ => self.on_inputs(expr, inputs),
        }
    }

    fn on_inputs(&self, expr: &Expr, inputs: &mut Inputs<'c, '_>) -> Group<'c> {
        match expr {
            &Expr::Input { index, dtype, splat } => {
                let addresses = inputs.addresses;
                *inputs.loaded[index].get_or_insert_with(|| match splat {
                    true => self.splat(self.load_element(dtype, addresses[index])),
                    false => self.load_group(dtype, addresses[index]),
                })
            }
            Expr::Constant { value, dtype } => self.constant(*dtype, value.get().into()),
            // A mask need not raise the overflow flag. Too large an exponent still does, in `exp`.
            Expr::Unary(Unary::Exp, x)
                if let Expr::Cast(DType::F16, wide) = &**x
                    && wide.dtype() == DType::F32 =>
            {
                let wide = self.on_inputs(wide, inputs);
                let bounded = self.instruction(DType::F32, "within_f16", &[wide.into()]);
                self.unary(Unary::Exp, DType::F16, self.narrow_finite(bounded))
            }
            Expr::Unary(function, x) => self.unary(*function, x.dtype(), self.on_inputs(x, inputs)),
            Expr::Binary(function, x, _) => {
                let [a, b] = self.operands_of(expr, inputs);
                self.binary(*function, x.dtype(), a, b)
            }
            Expr::Select(operands) => {
                let [condition, yes, no] = self.operands_of(expr, inputs);
                let mask = match (&operands[0], expr.dtype()) {
                    (Expr::Input { splat: true, .. }, dtype @ (DType::F16 | DType::F32)) => {
                        self.are_all_true(condition, dtype)
                    }
                    _ => self.is_true(DType::Bool, condition),
                };
                self.select(mask, yes, no)
            }
            Expr::Cast(to, x) => self.cast_of(*to, x, false, inputs),
        }
    }

    fn cast_of(
        &self,
        to: DType,
        x: &Expr,
        is_stored: bool,
        inputs: &mut Inputs<'c, '_>,
    ) -> Group<'c> {
        let value = self.on_inputs(x, inputs);
        match self.conversion_of(to, x, is_stored) {
            Some(conversion) => self.convert(value, conversion),
            None => self.cast_value(value, x, to, inputs.statistics),
        }
    }

    /// Casts the value of `x`, whose inputs from `statistics` on are a row's.
    pub fn cast_value(
        &self,
        value: Group<'c>,
        x: &Expr,
        to: DType,
        statistics: usize,
    ) -> Group<'c> {
        match (x.dtype(), to) {
            (DType::F32, DType::F16) if stays_finite(x, statistics) => self.narrow_finite(value),
            (from, _) => self.cast(value, from, to),
        }
    }

    /// The neediest operand comes first, which holds the fewest values, as Sethi and Ullman showed.
    fn operands_of<const N: usize>(
        &self,
        expr: &Expr,
        inputs: &mut Inputs<'c, '_>,
    ) -> [Group<'c>; N] {
        let (operands, mut values) = (expr.operands(), [None; N]);
        let mut order: [usize; N] = std::array::from_fn(|place| place);
        order.sort_by_cached_key(|&place| Reverse(need(operands[place])));
        for place in order {
            values[place] = Some(self.on_inputs(operands[place], inputs));
        }
        values.map(|value| value.expect("the order has every operand"))
    }
}

/// Roughly, the values that are live at once while an expression is evaluated.
fn need(expr: &Expr) -> usize {
    let own = match expr {
        Expr::Constant { .. } => 0,
        Expr::Unary(..) => 2,
        _ => 1,
    };
    let mut needs: Vec<_> = expr.operands().into_iter().map(need).collect();
    needs.sort_by_key(|&need| Reverse(need));
    needs.into_iter().enumerate().map(|(held, need)| held + need).fold(own, usize::max)
}

/// Whether an expression of f32 is a polynomial of narrower elements and of their row's
/// statistics, as a norm's last pass is. If that is ever infinite, NaN is the right answer.
fn stays_finite(expr: &Expr, statistics: usize) -> bool {
    fn reads_narrow_elements(expr: &Expr, statistics: usize) -> Option<bool> {
        let of = |x| reads_narrow_elements(x, statistics);
        match expr {
            Expr::Input { index, .. } => (*index >= statistics).then_some(false),
            Expr::Constant { value, .. } => value.get().is_finite().then_some(false),
            Expr::Cast(..) => Some(true),
            Expr::Binary(Binary::Add | Binary::Sub | Binary::Mul, a, b) => Some(of(a)? | of(b)?),
            _ => None,
        }
    }
    reads_narrow_elements(expr, statistics) == Some(true)
}
