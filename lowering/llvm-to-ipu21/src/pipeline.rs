//! Turns a worker's tight loops into `rpt`, which costs nothing a trip, and overlaps their trips.
//!
//! A trip is cut in two stages, and the body does the second stage of one trip beside the first of
//! the next. The first trip's first stage goes before the loop, and the last one's second after it.
//! So no load reaches past the data.

use crate::bundle;
use crate::dependences::{Dependence, dependences};
use crate::flow::Flow;
use crate::ir::{Arg, Bundle, Code, End, Function, Inst, imm};
use ipu_isa::{Lane, Op, Thread};

/// Beyond this, `rpt` would save under 2%, and padding its bundles would cost much code.
const LONGEST_BODY: usize = 64;
/// Overlapping doubles a loop's code, so it must save one turn in so many.
const LEAST_GAIN: usize = 24;
/// How often a schedule of one length is begun again.
const ATTEMPTS: usize = 16;

pub(crate) fn pipeline(function: &mut Function, options: crate::Options) {
    let flow = Flow::of(function);
    for one in
        flow.loops.iter().filter(|it| it.latch == it.header && function.thread == Thread::Worker)
    {
        let block = &function.blocks[one.header];
        let End::CountDown { counter, edges: [exit, _], .. } = block.end.clone() else { continue };
        let repeats = |inst: &Inst| {
            inst.encoded().is_some_and(|it| it.form().repeats) && !inst.args.contains(&counter)
        };
        let plain = bundle::for_worker(&block.insts);
        if !block.insts.iter().all(repeats) || !(1..=LONGEST_BODY).contains(&plain.len()) {
            continue;
        }
        let insts = std::mem::take(&mut function.blocks[one.header].insts);
        let before = &mut function.blocks[one.preheader].insts;
        let are_independent = !options.is_hand_written || !insts.iter().any(Inst::stores);
        let longest = plain.len() - plain.len().div_ceil(LEAST_GAIN);
        let Some((length, times)) = are_independent.then(|| overlap(&insts, longest)).flatten()
        else {
            let last = without_copy(before, counter);
            before.push(Inst::new(Code::Op(Op::Add), &[counter, last, imm(1)]));
            function.blocks[one.header].end =
                End::Repeat { count: counter, body: plain, overlaps: false, exit };
            continue;
        };
        let mut body = vec![Bundle::default(); length];
        for (inst, time) in insts.iter().zip(&times) {
            let Bundle { main, aux } = &mut body[time % length];
            *(if inst.lane() == Some(Lane::Aux) { aux } else { main }) = Some(inst.clone());
        }
        body.retain(|bundle| bundle.main.is_some() || bundle.aux.is_some());
        let stage = |stage| {
            insts.iter().zip(&times).filter(move |it| it.1 / length == stage).map(|it| it.0.clone())
        };
        before.extend(stage(0));
        let count = without_copy(before, counter);
        function.blocks[exit.to].insts.splice(..0, stage(1));
        function.blocks[one.header].end = End::Repeat { count, body, overlaps: true, exit };
    }
}

/// `rpt` leaves its count alone, so it needs no copy of its own.
fn without_copy(before: &mut Vec<Inst>, counter: Arg) -> Arg {
    let bits = |register: Arg| Inst::copy(register, imm(0)).resources().1;
    let Some(at) = before.iter().rposition(|inst| inst.resources().1 & bits(counter) != 0) else {
        return counter;
    };
    let is_left_alone = |&source: &Arg| {
        let mut later = before[at + 1..].iter().map(Inst::resources);
        later.all(|(reads, writes)| reads & bits(counter) == 0 && writes & bits(source) == 0)
    };
    before[at]
        .copied()
        .filter(is_left_alone)
        .inspect(|_| drop(before.remove(at)))
        .unwrap_or(counter)
}

/// The shortest body of at most `longest` bundles, and each instruction's turn in its trip.
fn overlap(insts: &[Inst], longest: usize) -> Option<(usize, Vec<usize>)> {
    let lanes: Vec<usize> =
        insts.iter().map(|it| usize::from(it.lane() == Some(Lane::Aux))).collect();
    let in_aux: usize = lanes.iter().sum();
    let before = dependences(insts, 2);
    let schedule = |length| Some((length, modulo_schedule(&lanes, &before, length)?));
    (in_aux.max(insts.len() - in_aux)..=longest).find_map(schedule)
}

/// Each instruction takes the first turn that is free in every trip. One that comes too soon
/// after the trip before is held back, and all begins again.
fn modulo_schedule(
    lanes: &[usize],
    before: &[Vec<Dependence>],
    length: usize,
) -> Option<Vec<usize>> {
    let (count, mut earliest) = (lanes.len(), vec![0; lanes.len()]);
    for _ in 0..ATTEMPTS {
        let (mut times, mut is_taken) = (Vec::new(), vec![[false; 2]; length]);
        for at in 0..count {
            let ready = before[at]
                .iter()
                .map(|it| times[it.from] + it.turns())
                .fold(earliest[at], usize::max);
            let time = (ready..2 * length).find(|time| !is_taken[time % length][lanes[at]])?;
            is_taken[time % length][lanes[at]] = true;
            times.push(time);
        }
        let mut holds = true;
        for at in 0..count {
            for carried in before[count + at].iter().filter(|it| it.from < count) {
                let ready = (times[carried.from] + carried.turns()).saturating_sub(length);
                holds &= ready <= times[at];
                earliest[at] = earliest[at].max(ready);
            }
        }
        if holds {
            return Some(times);
        }
    }
    None
}
