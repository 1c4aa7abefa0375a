//! Counted loops, branches and address arithmetic.

use crate::emitter::{Built, Emitter};
use inkwell::IntPredicate;
use inkwell::basic_block::BasicBlock;
use inkwell::values::{IntValue, VectorValue};
use std::ops::Range;

impl<'c> Emitter<'c, '_> {
    fn block(&self, name: &str) -> BasicBlock<'c> {
        self.context.append_basic_block(self.function, name)
    }

    fn current_block(&self) -> BasicBlock<'c> {
        self.builder.get_insert_block().expect("the builder is in a block")
    }

    /// A loop over `range`, which may be empty, that may carry one vector.
    pub fn fold(
        &self,
        range: Range<IntValue<'c>>,
        first: Option<VectorValue<'c>>,
        body: impl FnOnce(IntValue<'c>, Option<VectorValue<'c>>) -> Option<VectorValue<'c>>,
    ) -> Option<VectorValue<'c>> {
        let b = &self.builder;
        let (before, head, inside) = (self.current_block(), self.block("loop"), self.block("body"));
        b.build_unconditional_branch(head).built();
        b.position_at_end(head);
        let counter = b.build_phi(self.context.i32_type(), "i").built();
        let carried = first.map(|first| b.build_phi(first.get_type(), "carried").built());
        let (index, so_far) = (
            counter.as_basic_value().into_int_value(),
            carried.map(|phi| phi.as_basic_value().into_vector_value()),
        );

        b.position_at_end(inside);
        let next = body(index, so_far);
        let latch = self.current_block();
        counter.add_incoming(&[(&range.start, before), (&self.add(index, self.int(1)), latch)]);
        if let (Some(phi), Some(first), Some(next)) = (carried, first, next) {
            phi.add_incoming(&[(&first, before), (&next, latch)]);
        }
        b.build_unconditional_branch(head).built();

        let after = self.block("done");
        b.position_at_end(head);
        b.build_conditional_branch(
            self.compare(IntPredicate::SLT, index, range.end),
            inside,
            after,
        )
        .built();
        b.position_at_end(after);
        so_far
    }

    pub fn repeat(&self, range: Range<IntValue<'c>>, body: impl FnOnce(IntValue<'c>)) {
        self.fold(range, None, |index, _| {
            body(index);
            None
        });
    }

    pub fn branch(&self, condition: IntValue<'c>, then: impl FnOnce(), otherwise: impl FnOnce()) {
        let b = &self.builder;
        let [yes, no, after] = ["then", "else", "end"].map(|name| self.block(name));
        b.build_conditional_branch(condition, yes, no).built();
        b.position_at_end(yes);
        then();
        b.build_unconditional_branch(after).built();
        b.position_at_end(no);
        otherwise();
        b.build_unconditional_branch(after).built();
        b.position_at_end(after);
    }

    /// One worker's share of `0..count`. Shares start at multiples of `unit`.
    pub fn share(
        &self,
        count: IntValue<'c>,
        worker: IntValue<'c>,
        unit: usize,
    ) -> Range<IntValue<'c>> {
        let each = self.multiply(self.divide_up(count, self.workers * unit), self.int(unit));
        let start = self.multiply(worker, each);
        let end = self.add(start, each);
        start
            ..self
                .builder
                .build_select(self.compare(IntPredicate::SLT, end, count), end, count, "")
                .built()
                .into_int_value()
    }

    pub fn compare(
        &self,
        predicate: IntPredicate,
        a: IntValue<'c>,
        b: IntValue<'c>,
    ) -> IntValue<'c> {
        self.builder.build_int_compare(predicate, a, b, "").built()
    }

    pub fn add(&self, a: IntValue<'c>, b: IntValue<'c>) -> IntValue<'c> {
        self.builder.build_int_nsw_add(a, b, "").built()
    }

    pub fn subtract(&self, a: IntValue<'c>, b: IntValue<'c>) -> IntValue<'c> {
        self.builder.build_int_sub(a, b, "").built()
    }

    pub fn multiply(&self, a: IntValue<'c>, b: IntValue<'c>) -> IntValue<'c> {
        match b.get_zero_extended_constant() {
            Some(1) => a,
            _ => self.builder.build_int_nsw_mul(a, b, "").built(),
        }
    }

    pub fn divide_up(&self, a: IntValue<'c>, divisor: usize) -> IntValue<'c> {
        self.builder
            .build_int_unsigned_div(self.add(a, self.int(divisor - 1)), self.int(divisor), "")
            .built()
    }

    /// `address + index·stride`
    pub fn advance(
        &self,
        address: IntValue<'c>,
        index: IntValue<'c>,
        stride: IntValue<'c>,
    ) -> IntValue<'c> {
        self.add(address, self.multiply(index, stride))
    }
}
