//! Measures the figures in docs/allocator.md.
//!
//! `bench DATA [MINIMALLOC] [--seeds N] [--effort N] [--only ROWS]`

#[path = "../tests/common/mod.rs"]
mod common;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use common::hidden::{self, Fill};
use common::{is_placed, network, small};
use ipu_alloc::{Answer, DEFAULT_EFFORT, Problem, THOROUGH_EFFORT};
use itertools::Itertools;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Parser)]
struct Options {
    /// The folder that holds `allocation/` and `allocation-failures.json`.
    data: PathBuf,
    /// MiniMalloc's binary, to time on the same instances.
    minimalloc: Option<PathBuf>,
    /// Problems of each seeded kind.
    #[arg(long, default_value_t = 100)]
    seeds: u64,
    /// The effort for the seeded problems.
    #[arg(long, default_value_t = THOROUGH_EFFORT)]
    effort: u64,
    /// Measure only these rows.
    #[arg(long, value_delimiter = ',', value_parser = ROWS.map(|(name, _)| name))]
    only: Vec<String>,
}

/// The tests, and the tuning of the search, use lower seeds.
const FIRST_SEED: u64 = 1000;

type Row = fn(&Options) -> Result<()>;

const ROWS: [(&str, Row); 6] = [
    ("minimalloc", minimalloc),
    ("idealloc", idealloc),
    ("captured", captured),
    ("hidden", hidden_packings),
    ("networks", networks),
    ("small", brute_force),
];

fn main() -> Result<()> {
    let options = Options::parse();
    for (name, row) in ROWS {
        if options.only.is_empty() || options.only.iter().any(|wanted| wanted == name) {
            row(&options).context(name)?;
        }
    }
    Ok(())
}

/// Processor seconds, which a busy machine distorts less than the clock.
fn timed<T>(who: UsageWho, task: impl FnOnce() -> T) -> (T, f64) {
    let now = || {
        let usage = getrusage(who).expect("the arguments are valid");
        (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
    };
    let start = now();
    (task(), now() - start)
}

fn own_time<T>(task: impl FnOnce() -> T) -> (T, f64) {
    timed(UsageWho::RUSAGE_SELF, task)
}

fn files(options: &Options, folder: &str) -> Result<Vec<PathBuf>> {
    let folder = options.data.join("allocation").join(folder);
    let entries = folder.read_dir().with_context(|| folder.display().to_string())?;
    let paths: Vec<_> = entries.map_ok(|entry| entry.path()).try_collect()?;
    Ok(paths.into_iter().sorted().collect())
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

fn minimalloc(options: &Options) -> Result<()> {
    let (mut count, mut placed, mut ours, mut theirs) = (0, 0, 0.0, 0.0);
    let scratch = tempfile::tempdir()?;
    // The file named `input` is the example from MiniMalloc's README.
    for path in files(options, "minimalloc")?.iter().filter(|p| !stem(p).starts_with("input")) {
        let capacity = stem(path).rsplit('.').next().unwrap_or_default().parse()?;
        let bytes = std::fs::read(path)?;
        let (report, time) =
            own_time(|| ipu_alloc::solve_file(&bytes, Some(capacity), THOROUGH_EFFORT));
        (count, placed, ours) = (count + 1, placed + u32::from(report?.is_placed()), ours + time);
        if let Some(peer) = &options.minimalloc {
            let mut command = Command::new(peer);
            command
                .arg(format!("--capacity={capacity}"))
                .arg(format!("--input={}", path.display()));
            command.arg(format!("--output={}", scratch.path().join("out.csv").display()));
            let (output, time) = timed(UsageWho::RUSAGE_CHILDREN, || command.output());
            ensure!(output?.status.success(), "MiniMalloc failed on {}", path.display());
            theirs += time;
        }
    }
    let ratio = format!(", {:.3}x MiniMalloc's {theirs:.1} s", ours / theirs);
    let ratio = if options.minimalloc.is_some() { &ratio } else { "" };
    println!("| MiniMalloc instances | {placed} of {count} in {ours:.2} s{ratio} |");
    Ok(())
}

fn idealloc(options: &Options) -> Result<()> {
    let measure = |problem: &Problem| {
        let (answer, time) = own_time(|| ipu_alloc::minimize(problem, DEFAULT_EFFORT));
        let Answer::Placed(placement) = answer? else { bail!("not placed") };
        ipu_alloc::check(problem, &placement.addresses)?;
        // A fixed effort would hide how the time grows, so also time one pass.
        let passes = (0..5).map(|_| own_time(|| ipu_alloc::solve(problem, 0)).1);
        let ratio = placement.height as f64 / placement.peak_live_bytes as f64;
        Ok((ratio, time, passes.fold(f64::MAX, f64::min)))
    };
    for path in files(options, "idealloc")? {
        let (_, problem) = ipu_alloc::read(&std::fs::read(&path)?)?.problems.remove(0);
        let (ratio, time, pass) = measure(&problem)?;
        let length = problem.buffers.iter().map(|buffer| buffer.live.end).max().unwrap_or(0);
        let growth = |shift| {
            let (_, time_10, pass_10) = measure(&ten_copies(&problem, shift))?;
            anyhow::Ok(format!("{:.1}x ({:.1}x for one pass)", time_10 / time, pass_10 / pass))
        };
        println!(
            "| idealloc {}, {} buffers | {ratio:.4}x the peak in {time:.2} s; ten copies end to \
             end take {}, half overlapped {} |",
            stem(&path),
            problem.buffers.len(),
            growth(length)?,
            growth(length / 2)?,
        );
    }
    Ok(())
}

/// Each copy starts `shift` steps after the one before.
fn ten_copies(problem: &Problem, shift: u64) -> Problem {
    let buffers = (0..10).cartesian_product(&problem.buffers).map(|(copy, buffer)| {
        let live = buffer.live.start + copy * shift..buffer.live.end + copy * shift;
        ipu_alloc::Buffer { live, ..buffer.clone() }
    });
    Problem { buffers: buffers.collect(), ..problem.clone() }
}

fn captured(options: &Options) -> Result<()> {
    let failures = options.data.join("allocation-failures.json");
    for path in files(options, "ipu-stack")?.into_iter().chain([failures]) {
        let bytes = std::fs::read(&path)?;
        let (report, time) =
            own_time(|| ipu_alloc::solve_file(&bytes, Some(u64::MAX), THOROUGH_EFFORT));
        for outcome in report?.outcomes {
            let lines = if outcome.explanation.is_some() { 1 } else { usize::MAX };
            let text = outcome.to_string().lines().take(lines).map(str::trim).join(" / ");
            println!("| {} | {text} ({:.1} ms) |", stem(&path), time * 1e3);
        }
    }
    Ok(())
}

fn hidden_packings(&Options { seeds, effort, .. }: &Options) -> Result<()> {
    for (fill, percent) in
        [Fill::AtPeak, Fill::Guillotine, Fill::Jigsaw].into_iter().cartesian_product([95, 99])
    {
        let problems =
            (FIRST_SEED..FIRST_SEED + seeds).map(|seed| hidden::problem(seed, fill, percent));
        let (placed, time) =
            own_time(|| problems.filter(|problem| is_placed(problem, effort)).count());
        println!(
            "| hidden packings, {fill:?}, {percent}% full | {placed} of {seeds} in {time:.1} s |"
        );
    }
    Ok(())
}

fn networks(&Options { seeds, .. }: &Options) -> Result<()> {
    for percent in [70, 90, 95] {
        let problems = (FIRST_SEED..FIRST_SEED + seeds)
            .map(|seed| network::problem(seed, percent))
            .collect_vec();
        let figures = [0, DEFAULT_EFFORT].map(|effort| {
            let fits = |p: &&Problem| matches!(ipu_alloc::solve(p, effort), Ok(Answer::Placed(_)));
            let (placed, time) = own_time(|| problems.iter().filter(fits).count());
            format!(
                "effort {effort}: {placed} of {seeds}, {:.1} ms each",
                time * 1e3 / seeds as f64
            )
        });
        println!("| network tiles, {percent}% full | {} |", figures.join("; "));
    }
    Ok(())
}

fn brute_force(options: &Options) -> Result<()> {
    let count = 100 * options.seeds;
    let agrees = |problem: &Problem| {
        matches!(
            (ipu_alloc::solve(problem, DEFAULT_EFFORT), small::least_height(problem)),
            (Ok(Answer::Placed(_)), Some(_)) | (Ok(Answer::Impossible(_)), None)
        )
    };
    let agreed = (0..count).map(small::problem).filter(agrees).count();
    println!("| small random problems | {agreed} of {count} agree with brute force |");
    Ok(())
}
