//! Counted loops and branches, in the shapes that the chip has instructions for.

use crate::emitter::{Built, Emitter};
use inkwell::IntPredicate;
use inkwell::basic_block::BasicBlock;
use inkwell::values::{BasicValueEnum, IntValue};

/// The values that a loop or a branch changes.
pub(crate) type State<'c> = Vec<BasicValueEnum<'c>>;

impl<'c> Emitter<'c, '_> {
    fn block(&self, name: &str) -> BasicBlock<'c> {
        self.context.append_basic_block(self.function, name)
    }

    fn current_block(&self) -> BasicBlock<'c> {
        self.builder.get_insert_block().expect("the builder is in a block")
    }

    /// Runs `body` with a counter that goes from `last` down to 0.
    pub fn count_down(
        &self,
        name: &str,
        last: IntValue<'c>,
        first: State<'c>,
        body: impl FnOnce(IntValue<'c>, State<'c>) -> State<'c>,
    ) -> State<'c> {
        self.count_down_with(name, last, first, body, |state| state)
    }

    /// The same, with work that is done only between two trips.
    pub fn count_down_with(
        &self,
        name: &str,
        last: IntValue<'c>,
        first: State<'c>,
        body: impl FnOnce(IntValue<'c>, State<'c>) -> State<'c>,
        between: impl FnOnce(State<'c>) -> State<'c>,
    ) -> State<'c> {
        let (b, before, head) = (&self.builder, self.current_block(), self.block(name));
        b.build_unconditional_branch(head).built();
        b.position_at_end(head);
        let counter = b.build_phi(self.context.i32_type(), "left").built();
        let phis: Vec<_> = first.iter().map(|it| b.build_phi(it.get_type(), "").built()).collect();
        let left = counter.as_basic_value().into_int_value();
        let result = body(left, phis.iter().map(|phi| phi.as_basic_value()).collect());

        let fewer = self.subtract(left, self.int(1));
        let [again, done] = ["next", "done"].map(|part| self.block(&format!("{name}.{part}")));
        b.build_conditional_branch(self.is_zero(left), done, again).built();
        b.position_at_end(again);
        let next = between(result.clone());
        b.build_unconditional_branch(head).built();
        counter.add_incoming(&[(&last, before), (&fewer, again)]);
        for ((phi, first), next) in phis.iter().zip(first).zip(next) {
            phi.add_incoming(&[(&first, before), (&next, again)]);
        }
        b.position_at_end(done);
        result
    }

    /// Runs `then` only if the condition holds.
    pub fn when(
        &self,
        name: &str,
        condition: IntValue<'c>,
        state: State<'c>,
        then: impl FnOnce(State<'c>) -> State<'c>,
    ) -> State<'c> {
        let (b, before) = (&self.builder, self.current_block());
        let inside = self.block(name);
        b.position_at_end(inside);
        let changed = then(state.clone());
        let (last, after) = (self.current_block(), self.block(&format!("{name}.end")));
        b.build_unconditional_branch(after).built();
        b.position_at_end(before);
        b.build_conditional_branch(condition, inside, after).built();
        b.position_at_end(after);
        let join = |(old, new): (BasicValueEnum<'c>, BasicValueEnum<'c>)| {
            let phi = b.build_phi(old.get_type(), "").built();
            phi.add_incoming(&[(&old, before), (&new, last)]);
            phi.as_basic_value()
        };
        state.into_iter().zip(changed).map(join).collect()
    }

    /// Runs one of two pieces of code, with these names.
    pub fn branch(
        &self,
        condition: IntValue<'c>,
        (yes, then): (&str, impl FnOnce()),
        (no, otherwise): (&str, impl FnOnce()),
    ) {
        let (b, before) = (&self.builder, self.current_block());
        let yes = self.block(yes);
        b.position_at_end(yes);
        then();
        let (yes_end, no) = (self.current_block(), self.block(no));
        b.position_at_end(no);
        otherwise();
        let after = self.block("end");
        b.build_unconditional_branch(after).built();
        b.position_at_end(yes_end);
        b.build_unconditional_branch(after).built();
        b.position_at_end(before);
        b.build_conditional_branch(condition, yes, no).built();
        b.position_at_end(after);
    }

    /// Unless the condition holds, `report` must stop the tile.
    pub fn stop_unless(&self, condition: IntValue<'c>, report: impl FnOnce()) {
        let [stop, go_on] = ["stop", "sound"].map(|name| self.block(name));
        self.builder.build_conditional_branch(condition, go_on, stop).built();
        self.builder.position_at_end(stop);
        report();
        self.builder.build_unreachable().built();
        self.builder.position_at_end(go_on);
    }

    pub fn compare(
        &self,
        predicate: IntPredicate,
        a: IntValue<'c>,
        b: IntValue<'c>,
    ) -> IntValue<'c> {
        self.builder.build_int_compare(predicate, a, b, "").built()
    }

    pub fn is_zero(&self, x: IntValue<'c>) -> IntValue<'c> {
        self.compare(IntPredicate::EQ, x, self.int(0))
    }

    pub fn is_set(&self, x: IntValue<'c>) -> IntValue<'c> {
        self.compare(IntPredicate::NE, x, self.int(0))
    }

    pub fn add(&self, a: IntValue<'c>, b: IntValue<'c>) -> IntValue<'c> {
        self.builder.build_int_add(a, b, "").built()
    }

    pub fn subtract(&self, a: IntValue<'c>, b: IntValue<'c>) -> IntValue<'c> {
        self.builder.build_int_sub(a, b, "").built()
    }

    pub fn multiply(&self, a: IntValue<'c>, b: IntValue<'c>) -> IntValue<'c> {
        self.builder.build_int_mul(a, b, "").built()
    }

    pub fn shift_right(&self, x: IntValue<'c>, bits: u32) -> IntValue<'c> {
        self.builder.build_right_shift(x, self.int(bits as usize), false, "").built()
    }
}
