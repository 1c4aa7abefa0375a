//! An input that holds partial results, and is read as their sum.

use crate::arithmetic::Group;
use crate::emitter::Emitter;
use crate::nest::Nest;
use inkwell::values::IntValue;
use ipu_nn::{Binary, DType};

#[derive(Clone, Copy)]
pub(crate) struct Terms<'c> {
    count: IntValue<'c>,
    stride: IntValue<'c>,
}

impl<'c> Terms<'c> {
    pub fn read(nest: &Nest<'c, '_>, first_extra: usize) -> Self {
        Self {
            count: nest.extra(first_extra, "terms"),
            stride: nest.extra(first_extra + 1, "term_stride"),
        }
    }

    /// Floats are added in f32 and rounded once, whatever is then done with the sum.
    pub fn sum(self, e: &Emitter<'c, '_>, dtype: DType, first: IntValue<'c>) -> Group<'c> {
        let wide = if dtype.is_float() { DType::F32 } else { dtype };
        let term = |address| e.cast(e.load_group(dtype, address), dtype, wide);
        let total = e.fold(e.int(1)..self.count, Some(term(first)), |index, total| {
            Some(e.binary(Binary::Add, wide, total?, term(e.advance(first, index, self.stride))))
        });
        e.cast(total.expect("the loop carries a total"), wide, dtype)
    }
}
