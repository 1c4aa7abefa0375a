//! Comparisons and what follows from them. A bool is a byte that is 0 or 1.

use crate::arithmetic::Group;
use crate::emitter::{Built, Emitter};
use inkwell::{FloatPredicate, IntPredicate};
use ipu_nn::{Binary, DType};

impl<'c> Emitter<'c, '_> {
    /// A mask of the lanes in which the comparison `function` holds.
    pub fn holds(&self, function: Binary, dtype: DType, x: Group<'c>, y: Group<'c>) -> Group<'c> {
        let (of_floats, of_integers) = match function {
            Binary::Equal => (FloatPredicate::OEQ, IntPredicate::EQ),
            Binary::Less => (FloatPredicate::OLT, IntPredicate::SLT),
            Binary::LessEqual => (FloatPredicate::OLE, IntPredicate::SLE),
            _ => unreachable!("{function} is no comparison"),
        };
        match dtype.is_float() {
            true => self.test(of_floats, x, y),
            false => self.builder.build_int_compare(of_integers, x, y, "").built(),
        }
    }

    /// A mask of the lanes that are not zero. A NaN is not.
    pub fn is_true(&self, dtype: DType, x: Group<'c>) -> Group<'c> {
        let is_zero = self.holds(Binary::Equal, dtype, x, self.constant(dtype, 0.0));
        self.builder.build_not(is_zero, "").built()
    }

    pub fn bools(&self, mask: Group<'c>) -> Group<'c> {
        self.builder.build_int_z_extend(mask, self.group_type(DType::Bool), "").built()
    }

    /// `Max` or `Min`.
    pub fn extreme(&self, function: Binary, dtype: DType, x: Group<'c>, y: Group<'c>) -> Group<'c> {
        let (low, high) = if function == Binary::Max { (x, y) } else { (y, x) };
        let extreme = self.select(self.holds(Binary::Less, dtype, low, high), y, x);
        match dtype.is_float() {
            true => self.select(self.test(FloatPredicate::UNO, y, y), y, extreme),
            false => extreme,
        }
    }
}
