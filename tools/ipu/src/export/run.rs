//! `ipu run DIR`: runs exported files as a host would, or reads what a card gave for them.

use super::folder::{EXPECTED, IMAGE, INPUT, MANIFEST, WEIGHTS};
use crate::arguments::{Engine, Run};
use crate::files;
use crate::progress::Progress;
use crate::run::Follower;
use crate::summary::Summary;
use anyhow::{Context, Error, Result, ensure};
use ipu_driver::npz::Arrays;
use ipu_export::{Application, Export, Manifest, Readout, Slice};
use ipu_simulator::{Card, Halves, Observer};
use itertools::Itertools;
use std::path::Path;
use std::time::Instant;

/// A tile that runs for so many times the whole program's cycles is stopped.
const PATIENCE: u64 = 4;
/// More than any batch takes.
const BATCH_CYCLES: u64 = 1 << 20;
/// Every word of a rung is listed.
const MOST_LISTED: usize = 64;
const OVERFLOW: &str = "f16 overflows, and that may change an output; run the model or its package on these inputs, which can tell";

fn read<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T, String>) -> Result<T> {
    parse(&files::read(path)?).map_err(Error::msg).with_context(|| path.display().to_string())
}

/// Also gives the instructions that were issued, from the start-up on.
pub fn on_card(
    export: &Export,
    input: &[u8],
    how: (Halves, u64),
    observer: &mut dyn Observer,
) -> Result<(Readout, u64)> {
    let mut run = || {
        let (target, mut output) = (export.manifest.target()?, Vec::new());
        let mut card = Card::start(&export.application, &target, how, observer)?;
        for call in export.application.calls() {
            output = card.call(call, if call.name == "run" { input } else { &export.weights })?;
        }
        Ok::<_, String>((export.manifest.unpack(&output)?, card.instructions()))
    };
    run().map_err(Error::msg)
}

/// Gives the reason if the run's numbers cannot be kept.
pub fn run(
    arguments: &Run,
    json: bool,
    progress: &Progress,
    summary: &mut Summary,
) -> Result<Option<String>> {
    let Run {
        model, passes, explain, check, source, dump, checked, engine, profile, repeat, ..
    } = arguments;
    let (folder, started) = (&model.path, Instant::now());
    let needs_package =
        *explain || *check || *checked || source.is_some() || profile.is_some() || !dump.is_empty();
    ensure!(
        !needs_package
            && !model.source(None).binds_shapes()
            && passes.given().is_empty()
            && *engine != Some(Engine::Fast)
            && *repeat == 1,
        "{} is a folder of exported files, which takes only --inputs, -o, --trace and --card-output",
        folder.display()
    );
    let manifest = read(&folder.join(MANIFEST), Manifest::from_json)?;
    let in_manifest =
        |why: String| Error::msg(why).context(folder.join(MANIFEST).display().to_string());
    let (target, names) =
        (manifest.target().map_err(in_manifest)?, manifest.outputs().map_err(in_manifest)?);
    let input = match &arguments.inputs {
        Some(path) => {
            let tensors = Arrays::read(path)?
                .select(&manifest.inputs().map_err(in_manifest)?, &manifest.interface)?;
            if manifest.overflows(&tensors) {
                return Ok(Some(OVERFLOW.into()));
            }
            manifest.pack(&tensors).map_err(in_manifest)?
        }
        None => files::read(&folder.join(INPUT))?,
    };
    let (application, weights) =
        (read(&folder.join(IMAGE), Application::from_bytes)?, files::read(&folder.join(WEIGHTS))?);
    let (export, expected) =
        (Export { application, weights, manifest }, files::read(&folder.join(EXPECTED))?);
    let manifest = &export.manifest;
    ensure!(
        arguments.card_output.is_none() || manifest.is_for(&input),
        "{EXPECTED} is for another input, so there is nothing to compare with; export again with these inputs"
    );
    summary.add_nothing_compiled();
    summary.add_seconds("load", started.elapsed());

    let (started, most_cycles) =
        (Instant::now(), manifest.simulated_cycles.min(u32::MAX.into()) * PATIENCE + BATCH_CYCLES);
    progress.show("simulating");
    let (readout, instructions) = match &arguments.card_output {
        Some(path) => (read(path, |bytes| manifest.unpack(bytes))?, None),
        None => {
            let follower = &mut Follower { progress, traced: arguments.trace, is_aside: json };
            on_card(&export, &input, (Halves::Chip, most_cycles), follower)
                .map(|it| (it.0, Some(it.1)))?
        }
    };
    summary.add_seconds("run", started.elapsed());
    summary.add_line(match instructions {
        Some(_) => format!(
            "{} simulated cycles on {} tiles of {}",
            readout.cycles, target.tiles, target.name
        ),
        None => format!(
            "{} cycles by the tiles' counters, beside {} simulated",
            readout.cycles, manifest.simulated_cycles
        ),
    });
    summary.add_finding("cycles", readout.cycles.into());
    summary.add_finding("tiles", target.tiles.into());
    let bytes = |slices: &[Slice]| slices.iter().map(|it| it.size).sum();
    let moved = export
        .application
        .calls()
        .last()
        .map_or([0; 2], |it| [bytes(&it.inputs), bytes(&it.outputs)]);
    summary.add_transfers(readout.cycles, moved, &target);
    instructions.into_iter().for_each(|count| summary.add_instructions(count));

    if manifest.is_for(&input) {
        let found = manifest.pack_outputs(&readout.outputs).map_err(in_manifest)?;
        let state = if readout.has_overflowed {
            "up, and should be down"
        } else {
            "down, and should be up"
        };
        let flag = (readout.has_overflowed != manifest.raises_overflow_flag)
            .then(|| format!("the overflow flag is {state}"));
        let faults = difference(&found, &expected).into_iter().chain(flag).join("\n");
        if !faults.is_empty() {
            // A card's last digits may differ, and only the numbers can show by how much.
            if arguments.card_output.is_some() {
                write(arguments, &names, &readout, manifest)?;
            }
            return Ok(Some(format!(
                "{faults}\nit took {} cycles, beside {} expected",
                readout.cycles, manifest.simulated_cycles
            )));
        }
        summary.add_line(format!("the outputs are those of {EXPECTED}"));
    } else if readout.has_overflowed {
        let replayed = |halves| {
            on_card(&export, &input, (halves, most_cycles), &mut ()).map(|it| it.0.outputs).ok()
        };
        let on_chip = if instructions.is_some() {
            Some(readout.outputs.clone())
        } else {
            replayed(Halves::Chip)
        };
        if on_chip.is_none() || on_chip != replayed(Halves::Poisoned) {
            return Ok(Some(OVERFLOW.into()));
        }
    }
    write(arguments, &names, &readout, manifest).map(|()| None)
}

fn write(
    arguments: &Run,
    ports: &[ipu_package::Port],
    readout: &Readout,
    manifest: &Manifest,
) -> Result<()> {
    let Some(path) = &arguments.output else { return Ok(()) };
    let arrays = ports.iter().map(|port| port.name.as_str()).zip(&readout.outputs);
    files::write(path, &ipu_driver::npz::archive_outputs(arrays, &manifest.interface)?)
}

fn difference(found: &[u8], expected: &[u8]) -> Option<String> {
    if found.len() != expected.len() {
        return Some(format!(
            "{EXPECTED} has {} bytes, and should have {}",
            expected.len(),
            found.len()
        ));
    }
    let [found, expected] =
        [found, expected].map(|it| it.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)));
    let wrong = found.zip(expected).enumerate().filter(|(_, (found, expected))| found != expected);
    let line = |(place, (found, expected))| {
        format!("\n  word {place} is {found:#010x}, and should be {expected:#010x}")
    };
    let listed: String = wrong.clone().take(MOST_LISTED).map(line).collect();
    (!listed.is_empty()).then(|| format!("{} words differ from {EXPECTED}:{listed}", wrong.count()))
}
