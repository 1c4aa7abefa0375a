//! One pass over a package's events.

use crate::chip::Chip;
use crate::overflow::Arithmetic;
use crate::stretch::Pass;
use crate::tile::Tile;
use crate::trace::Tracer;
use crate::values::Unread;
use crate::{Engine, Observer, exchange, host};
use ipu_package::{Action, Event};
use ipu_tensor::Tensor;
use std::ops::Range;
use std::time::{Duration, Instant};

/// An observer hears of the barriers that have passed about this often.
const SPELL: Duration = Duration::from_millis(25);

impl Chip<'_> {
    /// It is one `stage` of so many, which only its progress shows.
    pub(crate) fn pass(
        &mut self,
        inputs: &[Tensor],
        (engine, arithmetic): (Engine, Arithmetic),
        (stage, stages): (usize, usize),
        observer: &mut dyn Observer,
    ) -> Result<Vec<Tensor>, String> {
        let (package, function) = (self.package, self.function);
        self.tiles.iter_mut().for_each(Tile::forget_last_run);
        self.in_flight = None;
        let is_executed = engine == Engine::Instructions;
        if !std::mem::take(&mut self.is_intact) && is_executed {
            self.load_support()?;
        }
        is_executed.then(|| self.start_cores()).transpose()?;
        let traced = observer.traced_tile();
        if let Some(number) = traced {
            let last = package.target.tiles - 1;
            let tile = self
                .tiles
                .get_mut(number)
                .ok_or(format!("there is no tile {number}: the last is {last}"))?;
            tile.tracer = Some(Tracer::new(&package.target).into());
        }
        let events = &function.events();
        let (all, mut outputs) = (events.len(), vec![None; function.outputs.len()]);
        let (is_watched, mut unread) = (observer.watches_values(), Unread::default());
        let is_alone = self.replays.is_some() && !is_watched && traced.is_none();
        let pass = &Pass { events, inputs, engine, arithmetic, defers_exchanges: is_alone };
        let is_local = |event: &Event| match event.step().map(|step| &step.action) {
            Some(Action::Exchange { .. } | Action::ToHost { .. }) => false,
            Some(Action::FromHost { .. }) => !is_executed,
            _ => true,
        };
        let stretches = events.chunk_by(|a, b| !is_watched && is_local(a) && is_local(b));
        let stretches: Vec<_> = stretches
            .scan(0, |end, it| Some(std::mem::replace(end, *end + it.len())..*end))
            .collect();
        // The outcomes of the stretches that have run, and that the observer has yet to hear of.
        let mut ahead = Vec::new().into_iter();
        for (place, stretch) in stretches.iter().enumerate() {
            if observer.is_cancelled() {
                return Err("the run was cancelled".into());
            }
            if is_watched {
                unread.advance(self, &events[stretch.start], observer)?;
            }
            if ahead.len() == 0 {
                let next = &stretches[place..if is_alone { stretches.len() } else { place + 1 }];
                ahead = self.run_a_spell(pass, next, &mut outputs).into_iter();
            }
            // What led to a fault is the part of a trace that matters.
            if let Some(tracer) = traced.and_then(|tile| self.tiles[tile].tracer.as_mut()) {
                observer.trace(&tracer.take())?;
            }
            ahead.next().expect("a spell has a stretch")?;
            if is_executed && events[stretch.start].step().is_some_and(|it| it.action.is_transfer())
            {
                self.skip_transfer(events.get(stretch.end));
            }
            observer.progress(stage * all + stretch.end, stages * all);
        }
        self.run_stretch(pass, all..all)?;
        self.is_intact = true;
        outputs
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(|| "the package does not fetch all of its outputs".into())
    }

    /// Runs one or more of these. It stays among the host's working threads meanwhile, since
    /// to wake them takes longer than many a stretch.
    fn run_a_spell(
        &mut self,
        pass: &Pass,
        stretches: &[Range<usize>],
        outputs: &mut [Option<Tensor>],
    ) -> Vec<Result<(), String>> {
        let (start, mut outcomes) = (Instant::now(), Vec::new());
        rayon::scope(|_| {
            for stretch in stretches {
                outcomes.push(self.run_events(pass, stretch.clone(), outputs));
                if outcomes.last().is_some_and(Result::is_err) || start.elapsed() > SPELL {
                    break;
                }
            }
        });
        outcomes
    }

    /// A barrier's one event, or those between two.
    fn run_events(
        &mut self,
        pass: &Pass,
        events: Range<usize>,
        outputs: &mut [Option<Tensor>],
    ) -> Result<(), String> {
        let (package, first) = (self.package, events.start);
        let step = pass.events[first].step();
        if let Some(named) = step.and_then(exchange::named) {
            if self.in_flight != Some(first) {
                self.run_stretch(pass, first..first)?;
            }
            return if self.in_flight.is_some() {
                Ok(())
            } else {
                self.exchange(pass, first, named)
            };
        }
        let Some(&Action::ToHost { output, buffer }) = step.map(|it| &it.action) else {
            return self.run_stretch(pass, events);
        };
        self.run_stretch(pass, first..first)?;
        let tensor = host::fetch(package, buffer, &self.tiles)?;
        outputs[output - self.function.entry.output] = Some(tensor);
        Ok(())
    }

    /// All of it, at its barrier.
    fn exchange(
        &mut self,
        pass: &Pass,
        event: usize,
        named: exchange::Named,
    ) -> Result<(), String> {
        let package = self.package;
        if self.tiles[0].shadow.is_some() {
            exchange::watch(package, named, &mut self.tiles)?;
        }
        for tile in &mut self.tiles {
            tile.tracer
                .iter_mut()
                .for_each(|it| it.start(package, &pass.events[event], tile.number));
        }
        if pass.engine == Engine::Instructions {
            return self.execute_exchange(&named.0.name, pass.events.get(event + 1));
        }
        self.routes.exchange((package, &self.addresses), named, &self.tiles)?.run(&mut self.tiles);
        Ok(())
    }
}
