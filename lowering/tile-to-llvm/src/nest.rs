//! The three loops that every vertex has.
//!
//! Of the last, worker `w` of a [team](crate::sharing) of `n` takes trips `w`, `w + n` and so on.

use crate::emitter::{Built, Emitter};
use crate::loops::State;
use crate::walk::{INNER, Walk};
use inkwell::values::{BasicValueEnum, IntValue, PointerValue};
use ipu_tile::LOOPS;

/// An address for each operand.
pub(crate) type Pointers<'c> = Vec<PointerValue<'c>>;

/// What a trip adds to a pointer: a number of units of so many bytes. The chip's stepping
/// loads and stores count in units of their own size.
pub(crate) type Step<'c> = (IntValue<'c>, usize);

/// Fewer than 2 to this power share a loop.
const SHARE_BITS: u32 = 8;

/// One word from which each of `sharers` finds its part of `trips`, in two instructions.
pub(crate) fn share_word(trips: i64, sharers: i64) -> i64 {
    ((trips / sharers + 1) << SHARE_BITS) + trips % sharers - 1
}

pub(crate) fn to_state<'c>(pointers: &[PointerValue<'c>]) -> State<'c> {
    pointers.iter().map(|&pointer| pointer.into()).collect()
}

pub(crate) fn to_pointers<'c>(state: &[BasicValueEnum<'c>]) -> Pointers<'c> {
    state.iter().map(|value| value.into_pointer_value()).collect()
}

impl<'c> Emitter<'c, '_> {
    pub fn operands(&self) -> std::ops::Range<usize> {
        0..self.vertex.kernel.operands().len()
    }

    /// Runs `body` if `sharer` has any trips by this [`share_word`], with one less than their number.
    pub fn with_share(
        &self,
        word: IntValue<'c>,
        sharer: IntValue<'c>,
        state: State<'c>,
        body: impl FnOnce(IntValue<'c>, State<'c>) -> State<'c>,
    ) -> State<'c> {
        let trips = self.shift_right(self.subtract(word, sharer), SHARE_BITS);
        self.when("share", self.is_set(trips), state, |state| {
            body(self.subtract(trips, self.int(1)), state)
        })
    }

    /// Runs the loops from `level` up to `end`, with one set of pointers for all of them. `jump`
    /// gives what takes an operand from where `body` left it to a level's next trip.
    fn loops(
        &self,
        (level, end): (usize, usize),
        first: Pointers<'c>,
        jump: &dyn Fn(usize, usize) -> IntValue<'c>,
        body: impl FnOnce(Pointers<'c>) -> Pointers<'c>,
    ) -> Pointers<'c> {
        if level == end {
            return body(first);
        }
        let advance = |(operand, pointer)| self.offset(pointer, jump(level, operand), 1).into();
        to_pointers(&self.count_down_with(
            ["outer", "middle", "inner"][level],
            self.argument(&format!("last{level}"), move |walk| walk.count(level) - 1),
            to_state(&first),
            |_, state| to_state(&self.loops((level + 1, end), to_pointers(&state), jump, body)),
            |state| to_pointers(&state).into_iter().enumerate().map(advance).collect(),
        ))
    }

    /// Runs every trip of all three loops.
    pub fn every_trip(&self, body: impl FnOnce(&Pointers<'c>)) {
        let first = self.operands().map(|operand| self.address(operand)).collect();
        self.loops((0, LOOPS), first, &|level, operand| self.jump((level, LOOPS), operand), |at| {
            body(&at);
            at
        });
    }

    fn jump(&self, levels: (usize, usize), operand: usize) -> IntValue<'c> {
        self.argument(&format!("jump{}.{operand}", levels.0), move |it| it.jump(levels, operand))
    }

    /// Runs the outer loops over the first `operands`. `body` gets the worker's first trip of the
    /// last, and one less than the number that it has. It gives the pointers past those trips, so
    /// no register has to keep where they began.
    pub fn each_share(
        &self,
        operands: usize,
        body: impl FnOnce(Pointers<'c>, IntValue<'c>) -> Pointers<'c>,
    ) {
        // Workers differ by one trip at most, so the table has a jump for an even `last` and an odd.
        let jump = |last: IntValue<'c>, level: usize, operand: usize| {
            let is_odd = self.builder.build_and(last, self.int(1), "").built();
            self.either_argument(&format!("jump{level}.{operand}"), is_odd, move |walk, is_odd| {
                let most = walk.trips_of(0);
                let trips = most - (most - 1 + is_odd) % 2;
                walk.jump((level, INNER), operand)
                    - trips * walk.team_size * walk.stride(INNER, operand)
            })
        };
        self.with_trips(operands, |first, last| {
            let jump = &|level, operand| jump(last, level, operand);
            self.loops((0, INNER), first, jump, |at| body(at, last));
        });
    }

    /// Runs `body` on each of this worker's trips, with every operand's pointer.
    pub fn each_trip(
        &self,
        steps: impl FnOnce() -> Vec<Step<'c>>,
        body: impl FnOnce(&mut Pointers<'c>),
    ) {
        self.each_share(self.operands().len(), |first, last| {
            self.plain_trips(last, (&first, &steps()), body)
        });
    }

    /// As [`Self::each_share`], for a `body` that leaves the pointers as they are.
    pub fn each_share_from_its_start(&self, body: impl FnOnce(&Pointers<'c>, IntValue<'c>)) {
        self.with_trips(self.operands().len(), |first, last| {
            self.loops((0, INNER), first, &|level, it| self.jump((level, INNER), it), |at| {
                body(&at, last);
                at
            });
        });
    }

    fn with_trips(&self, operands: usize, body: impl FnOnce(Pointers<'c>, IntValue<'c>)) {
        let trips = self.own_argument("trips", |walk, worker| walk.trips_of(worker));
        self.when("share", self.is_set(trips), Vec::new(), |nothing| {
            let first = (0..operands).map(|operand| self.own_address(operand)).collect();
            body(first, self.subtract(trips, self.int(1)));
            nothing
        });
    }

    /// From one of a worker's trips to its next.
    pub fn step(&self, operand: usize, unit: usize) -> Step<'c> {
        self.step_after(&format!("step{operand}.by{unit}"), operand, unit, |_| 0)
    }

    /// The same, for a pointer that the trip itself has `moved` by some bytes.
    pub fn step_after(
        &self,
        name: &str,
        operand: usize,
        unit: usize,
        moved: impl Fn(&Walk) -> i64 + Send + Sync + 'static,
    ) -> Step<'c> {
        let units = self.argument(name, move |walk| {
            (walk.team_size * walk.stride(INNER, operand) - moved(walk)) / unit as i64
        });
        (units, unit)
    }

    /// For the first operands, which are accessed in these units.
    pub fn steps_by(&self, units: impl IntoIterator<Item = usize>) -> Vec<Step<'c>> {
        units.into_iter().enumerate().map(|(operand, unit)| self.step(operand, unit)).collect()
    }

    /// An innermost loop of `last + 1` trips. `body` may move the pointers, and change `carried`.
    /// Gives both as the loop leaves them.
    pub fn trips(
        &self,
        (name, last): (&str, IntValue<'c>),
        (first, steps): (&[PointerValue<'c>], &[Step<'c>]),
        carried: State<'c>,
        body: impl FnOnce(&mut Pointers<'c>, State<'c>) -> State<'c>,
    ) -> (Pointers<'c>, State<'c>) {
        let split = |mut state: State<'c>| {
            let carried = state.split_off(first.len());
            (to_pointers(&state), carried)
        };
        split(self.count_down(name, last, [to_state(first), carried].concat(), |_, state| {
            let (mut at, carried) = split(state);
            let carried = body(&mut at, carried);
            let next = at.iter().zip(steps).map(|(&at, &(by, unit))| self.offset(at, by, unit));
            next.map(Into::into).chain(carried).collect()
        }))
    }

    /// An innermost loop that carries nothing but its pointers.
    pub fn plain_trips(
        &self,
        last: IntValue<'c>,
        pointers: (&[PointerValue<'c>], &[Step<'c>]),
        body: impl FnOnce(&mut Pointers<'c>),
    ) -> Pointers<'c> {
        let body = |at: &mut _, nothing| {
            body(at);
            nothing
        };
        self.trips(("trip", last), pointers, Vec::new(), body).0
    }

    /// Whether a trip of this call does the work of several.
    pub fn is_joined(&self) -> IntValue<'c> {
        self.is_set(self.argument("joined", |walk| walk.joined.is_some().into()))
    }
}
