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
        let zero = self.constant(dtype, 0.0);
        match dtype.is_float() {
            true => self.test(FloatPredicate::UNE, x, zero),
            false => self.builder.build_int_compare(IntPredicate::NE, x, zero, "").built(),
        }
    }

    /// The same for four equal bools, as a mask for floats. Read as a float they are zero only if
    /// they are false, so the mask need not cross from the integer registers.
    pub fn are_all_true(&self, bools: Group<'c>, dtype: DType) -> Group<'c> {
        let name = format!("repeated_byte.{dtype}");
        self.is_true(dtype, self.instruction(dtype, &name, &[self.lane(bools, 0)]))
    }

    pub fn bools(&self, mask: Group<'c>) -> Group<'c> {
        self.builder.build_int_z_extend(mask, self.group_type(DType::Bool), "").built()
    }

    /// `Max` or `Min`. Of floats, it keeps a NaN.
    pub fn extreme(&self, function: Binary, dtype: DType, x: Group<'c>, y: Group<'c>) -> Group<'c> {
        let name = match (function, dtype.is_float()) {
            (Binary::Max, true) => "maximum",
            (_, true) => "minimum",
            (Binary::Max, false) => "smax",
            (_, false) => "smin",
        };
        let lane = if dtype == DType::Bool { "i8".into() } else { dtype.to_string() };
        let name = format!("llvm.{name}.v4{lane}");
        self.call_for(self.group_type(dtype), &name, &[x.into(), y.into()]).into_vector_value()
    }
}
