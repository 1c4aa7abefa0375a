//! One pass over a package's events.

use crate::overflow::Arithmetic;
use crate::tile::Tile;
use crate::trace::Tracer;
use crate::values::Unread;
use crate::{Engine, Observer, Simulator, exchange, first_fault, host};
use ipu_nn::Tensor;
use ipu_package::{Action, Event};
use rayon::prelude::*;

impl Simulator<'_> {
    pub(crate) fn pass(
        &mut self,
        inputs: &[Tensor],
        how: (Engine, Arithmetic),
        observer: &mut dyn Observer,
    ) -> Result<Vec<Tensor>, String> {
        let package = self.package;
        self.tiles.par_iter_mut().for_each(Tile::forget_last_run);
        let traced = observer.traced_tile();
        if let Some(number) = traced {
            let last = package.target.tiles - 1;
            let tile = self
                .tiles
                .get_mut(number)
                .ok_or(format!("there is no tile {number}: the last is {last}"))?;
            tile.tracer = Some(Tracer::new(package, number));
        }
        let (events, mut done) = (package.events(), 0);
        let (all, mut outputs) = (events.len(), vec![None; package.outputs.len()]);
        let (is_watched, mut unread) = (observer.watches_values(), Unread::default());
        let is_local = |event: &Event| {
            let action = event.step().map(|step| &step.action);
            !matches!(action, Some(Action::Exchange { .. } | Action::ToHost { .. }))
        };
        for events in events.chunk_by(|a, b| !is_watched && is_local(a) && is_local(b)) {
            if is_watched {
                unread.advance(package, &events[0], &self.tiles, observer)?;
            }
            match events[0].step().map(|step| (step, &step.action)) {
                Some((step, Action::Exchange { phase, moves })) => {
                    exchange::run(package, step, &package.phases[*phase], moves, &mut self.tiles)?
                }
                Some((_, Action::ToHost { output, buffer })) => {
                    outputs[*output] = Some(host::fetch(package, *buffer, &self.tiles)?)
                }
                _ => {
                    let outcome = self.run_local((done, events), inputs, how);
                    // What led to a fault is the part of a trace that matters.
                    if let Some(tracer) = traced.and_then(|tile| self.tiles[tile].tracer.as_mut()) {
                        observer.trace(&tracer.take())?;
                    }
                    outcome?
                }
            }
            done += events.len();
            observer.progress(done, all);
        }
        outputs
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(|| "the package does not fetch all of its outputs".into())
    }

    /// Between two barriers each tile runs on alone, which also keeps its bytes in the host's cache.
    fn run_local(
        &mut self,
        (first, events): (usize, &[Event]),
        inputs: &[Tensor],
        (engine, arithmetic): (Engine, Arithmetic),
    ) -> Result<(), String> {
        let (package, processors, scratch) = (self.package, &self.processors, &self.scratch);
        let pack = |(number, event): (usize, &Event)| match event.step().map(|step| &step.action) {
            Some(&Action::FromHost { input, buffer }) => {
                host::pack_input(&package.buffers[buffer].ty, &inputs[input], arithmetic.of(number))
            }
            _ => Vec::new(),
        };
        let arriving: Vec<_> = (first..).zip(events).map(pack).collect();
        first_fault(self.tiles.par_iter_mut().map(|tile| {
            let own = &processors[rayon::current_thread_index().unwrap_or(0) % processors.len()];
            let processor = &mut *own.lock().expect("the engine does not panic");
            for ((number, event), shards) in (first..).zip(events).zip(&arriving) {
                let (index, step, scales) = match *event {
                    Event::Trip { trip: 0, .. } => continue,
                    Event::Trip { repeat, .. } => {
                        tile.forget_last_trip(package, repeat, &scratch[&repeat.steps.start])?;
                        continue;
                    }
                    Event::Step { index, ref step, scales } => (index, step, scales),
                };
                let has_overflowed = match &step.action {
                    &Action::FromHost { buffer, .. }
                        if package.buffers[buffer].is_on(tile.number) =>
                    {
                        let holder = package.buffers[buffer].ty.sharded().first_holder(tile.number);
                        tile.fill(package, buffer, &shards[holder].0)?;
                        shards[holder].1
                    }
                    Action::Compute { operands, .. } => {
                        let how = (engine, arithmetic.of(number), &mut *processor);
                        let outcome = tile.compute(package, (index, step, scales), how);
                        let (counted, flag) =
                            (processor.take_saturation(), tile.take_overflow(package));
                        outcome?;
                        if counted.count > 0 {
                            let real = tile.saturation_in(package, operands[0], counted);
                            tile.record
                                .saturations
                                .extend((real.count > 0).then_some((number, real)));
                        }
                        flag
                    }
                    _ => false,
                };
                tile.record.overflows.extend(has_overflowed.then_some(number));
            }
            Ok(())
        }))
    }
}
