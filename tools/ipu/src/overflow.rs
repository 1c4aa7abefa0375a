//! What to tell the user when f16 has overflowed: the first op, and the pins that mend the run.

use crate::arguments::Passes;
use crate::layers::Layers;
use crate::model::{self, Compiled};
use crate::progress::Progress;
use anyhow::{Error, Result};
use ipu_driver::pipeline::{Stage, overflows};
use ipu_mlir::Unit;
use ipu_nn::Tensor;
use ipu_simulator::{Failure, Mode, Place, Simulator};
use itertools::Itertools;
use serde_json::{Value, json};

/// Each try is a compile and a run.
const MOST_TRIES: usize = 4;

pub struct Advice {
    op: String,
    /// The op, in words.
    first: String,
    /// What the interpreter finds there.
    largest: Option<f32>,
    /// The ops to keep in f32, and whether a run with those has passed.
    pinned: (Vec<String>, bool),
    is_compiled: bool,
}

impl Advice {
    /// `unit` is the model, if the run has had it.
    pub fn find(
        place: &Place,
        model: Option<(&Unit, &Passes)>,
        inputs: &[Tensor],
        progress: &Progress,
    ) -> Self {
        let model =
            model.filter(|(unit, _)| Stage::of(unit).is_ok_and(|it| it <= Stage::Precision));
        let bare = Self {
            op: place.op.clone(),
            first: place.to_string(),
            largest: None,
            pinned: (vec![place.op.clone()], false),
            is_compiled: model.is_none(),
        };
        model
            .and_then(|(unit, passes)| Self::tried(place, unit, passes, inputs, progress).ok())
            .unwrap_or(bare)
    }

    fn tried(
        place: &Place,
        unit: &Unit,
        passes: &Passes,
        inputs: &[Tensor],
        progress: &Progress,
    ) -> Result<Self> {
        let graph = &model::rewritten(unit, passes, progress)?;
        let typed = model::ready_to_plan(unit.clone(), passes, progress)?;
        let found = overflows(graph, model::graph_of(&typed)?, inputs)?;
        let layers = Layers::of(graph);
        let label = |place: &Place| layers.label(place).unwrap_or(&place.op).to_owned();
        let mut ops =
            found.iter().map(|it| it.op.clone()).pad_using(1, |_| label(place)).collect_vec();
        // The interpreter also finds what is harmless, and misses what only a partial sum does.
        let own = found.iter().position(|it| it.op == label(place));
        // A fused step goes by its last op, which may only have been handed the value.
        let maker = |own: usize| found[..=own].iter().rfind(|it| it.is_source);
        let first = own.and_then(|own| maker(own).or(found.get(own))).or(found.first());
        let (name, largest) =
            (first.map_or(label(place), |it| it.op.clone()), first.map(|it| it.largest));
        let mut is_confirmed = false;
        for _ in 0..MOST_TRIES {
            match run_pinned(unit.clone(), passes, &ops, inputs, progress) {
                Ok(Some(next)) if !ops.contains(&label(&next)) => ops.push(label(&next)),
                outcome => {
                    is_confirmed = matches!(outcome, Ok(None));
                    break;
                }
            }
        }
        Ok(Self {
            first: format!("{name:?}"),
            op: name,
            largest,
            pinned: (ops, is_confirmed),
            is_compiled: false,
        })
    }

    fn pins(&self) -> String {
        pins(&self.pinned.0)
    }

    pub fn message(&self) -> String {
        let size = self.largest.map_or(String::new(), |it| format!(" ({it:.2e})"));
        let pins = format!("--pin '{}'", self.pins().replace('\'', r"'\''"));
        let remedy = match (self.pinned.1, self.is_compiled) {
            (true, _) => format!("these inputs run with {pins}"),
            (false, true) => format!(
                "compile the model again with {pins}, or run it on these inputs for every pin that it needs"
            ),
            (false, false) => "no pin was found that mends it; use --precision f32, or if the model itself keeps this value in f16, convert the model: the chip's f16 has no infinity".into(),
        };
        format!(
            "f16 overflows: {} has a value beyond ±65,504{size}, and that changes an output\n{remedy}\n--precision auto --calibration IN.npz finds such ops by itself",
            self.first
        )
    }

    pub fn to_json(&self) -> Value {
        json!({ "op": self.op, "largest": self.largest, "pin": self.pins(), "pin_is_confirmed": self.pinned.1 })
    }
}

fn pins(ops: &[String]) -> String {
    ops.iter().map(|op| format!("{op}=f32")).join(";")
}

/// Where the run overflows still, if it does.
fn run_pinned(
    mut unit: Unit,
    passes: &Passes,
    ops: &[String],
    inputs: &[Tensor],
    progress: &Progress,
) -> Result<Option<Place>> {
    ipu_driver::pipeline::configure(&mut unit, &[("pin".into(), pins(ops))].into())?;
    let Compiled { package, labels, .. } = model::package(unit, passes, progress)?;
    match Simulator::load(&package, Mode::FAST).map_err(Error::msg)?.run(inputs) {
        Err(Failure::Overflow(place)) => {
            Ok(Some(Place { op: labels.get(&place.op).cloned().unwrap_or(place.op), ..place }))
        }
        outcome => Ok(outcome.map(|_| None)?),
    }
}
