//! Times queries on ten million samples, beside a plain read of their file.
//! Prints JSON. Times are processor time, all on one thread.

use ipu_profile::{Filter, Group, Kind, Order, Phase, Profile, Recorder};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rand::{RngExt, SeedableRng};
use std::error::Error;
use std::hint::black_box;
use strum::VariantNames;

const TILES: usize = 1472;
const SAMPLES: usize = 10_000_000;
const REPEATS: usize = 5;

/// Every tile takes its own time in every phase, which is the worst case.
fn seeded() -> Result<Profile, String> {
    let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let (mut recorder, mut clocks) = (Recorder::new("ipu21", TILES, 1_500_000_000), [0; TILES]);
    // A wait, an exchange and two kernels.
    for round in 0..SAMPLES.div_ceil(4 * TILES) + 1 {
        recorder.wait();
        clocks = [clocks.iter().copied().max().unwrap_or(0); TILES];
        for kind in [Kind::Exchange, Kind::Compute, Kind::Compute] {
            clocks.iter_mut().for_each(|clock| *clock += rng.random_range(300..3000));
            let kernel = format!("kernel {}", rng.random_range(0..40));
            recorder.run(
                Phase::new(kind, &kernel, &format!("op {round}")),
                &clocks,
                &[200.0; TILES],
            );
        }
    }
    recorder.finish()
}

fn microseconds() -> i64 {
    let usage = getrusage(UsageWho::RUSAGE_SELF).expect("a process may ask about itself");
    (usage.user_time() + usage.system_time()).num_microseconds()
}

fn median_seconds<T>(mut work: impl FnMut() -> T) -> f64 {
    let mut times = [(); REPEATS].map(|()| {
        let started = microseconds();
        black_box(work());
        microseconds() - started
    });
    times.sort();
    times[REPEATS / 2] as f64 / 1e6
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut file = tempfile::NamedTempFile::new()?;
    seeded()?.write(&mut file)?;
    let plain_read = median_seconds(|| std::fs::read(file.path()));
    let load = median_seconds(|| Profile::read(file.path()));
    let (profile, mut queries) = (Profile::read(file.path())?, serde_json::Map::new());
    let mut time = |name: &str, filter: Filter, group| {
        let seconds = median_seconds(|| profile.table(&filter, group, Order::default()).to_text());
        queries.insert(name.into(), seconds.into());
    };
    for name in Group::VARIANTS {
        time(name, Filter::default(), name.parse()?);
    }
    time("critical path", Filter { on_critical_path: true, ..Filter::default() }, Group::Op);
    let figures = serde_json::json!({
        "samples": profile.samples().len(),
        "plain_read_seconds": plain_read,
        "load_seconds": load,
        "query_seconds": queries,
        "peak_bytes": getrusage(UsageWho::RUSAGE_SELF)?.max_rss() * 1024,
    });
    println!("{figures:#}");
    Ok(())
}
