//! Every column on a tiny profile, and random profiles against a count of single cycles.

use ipu_profile::{Filter, Group, Kind, Order, Phase, Profile, Recorder, Sample, Sort};
use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

/// ```text
/// cycle   0     10    20    30    40    50    60    70    80    90   100
/// tile 0  |amp, of fc1      |wait |exchange   |amp, of fc2|waiting    |
/// tile 1  |amp  |add, of fc1      |exch.|add, of fc2                  |
/// tile 2  |waiting                |exch.|waiting                      |
/// ```
fn tiny() -> Profile {
    let mut recorder = Recorder::new("toy", 3, 1_000_000);
    let compute = |kernel, op| Phase::new(Kind::Compute, kernel, op);
    recorder.run(compute("amp", "fc1"), &[30, 10, 0], &[15.0, 9.0]);
    recorder.run(compute("add", "fc1"), &[30, 40, 0], &[0.0, 3.0]);
    recorder.wait();
    recorder.run(Phase::new(Kind::Exchange, "(exchange)", "fc2"), &[60, 50, 50], &[]);
    recorder.run(compute("amp", "fc2"), &[80, 50, 50], &[]);
    recorder.run(compute("add", "fc2"), &[80, 100, 50], &[0.0, 5.0]);
    recorder.finish().unwrap()
}

fn query(filter: Filter, group: Group) -> Value {
    tiny().table(&filter, group, Order::default()).to_json()
}

fn column(table: &Value, key: &str) -> Value {
    table["rows"].as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn each_column_has_the_value_worked_out_by_hand() {
    let amp = json!({
        "kernel": "amp", "definition": "", "phases": 2, "tiles": 2, "samples": 3,
        // 0..30 holds 0..10, and then comes 60..80.
        "timeline_cycles": 30 + 20, "work_cycles": 30 + 10 + 20,
        "range_start": 0, "range_end": 80, "p95": 30, "max": 30,
        // The third sample's work is not known.
        "useful_percent": 100.0 * (15.0 + 9.0) / (30.0 + 10.0), "coverage_percent": 200.0 / 3.0,
    });
    let expected = json!({
        "all_tiles": 3, "matched_samples": 3, "all_samples": 12, "span_cycles": 100, "span_ms": 0.1,
        "host_ms": null,
        "rows": [amp],
    });
    assert_eq!(
        query(Filter { kernel: Some("AMP".into()), ..Filter::default() }, Group::Kernel),
        expected
    );
}

#[test]
fn the_95th_percentile_is_by_nearest_rank() {
    let mut recorder = Recorder::new("toy", 41, 1);
    recorder.run(Phase::new(Kind::Compute, "k", "op"), &(1..=41).collect_vec(), &[]);
    let rows = recorder.finish().unwrap().summary(&Filter::default(), Group::Phase).rows;
    // 95% of 41 is 38.95.
    assert_eq!((rows[0].p95, rows[0].max, rows[0].useful_percent), (39, 41, None));
}

#[test]
fn samples_group_in_each_way() {
    let work = |group: Group| {
        let table = query(Filter::default(), group);
        json!([column(&table, group.into()), column(&table, "work_cycles")])
    };
    let kernels = ["(waiting)", "add", "amp", "(exchange)"];
    assert_eq!(work(Group::Kernel), json!([kernels, [120, 80, 60, 40]]));
    assert_eq!(work(Group::Op), json!([["(waiting)", "fc2", "fc1"], [120, 110, 70]]));
    assert_eq!(work(Group::Kind), json!([["compute", "waiting", "exchange"], [140, 120, 40]]));
    assert_eq!(work(Group::Phase), json!([[0, 1, 2, 3, 4, 5, 6], [40, 30, 50, 40, 20, 50, 70]]));
    let tiles = query(Filter::default(), Group::Tile);
    let kinds =
        ["compute_cycles", "exchange_cycles", "waiting_cycles"].map(|key| column(&tiles, key));
    assert_eq!(json!(kinds), json!([[50, 90, 0], [20, 10, 10], [30, 0, 90]]));
}

#[test]
fn filters_combine_and_a_range_cuts_samples() {
    let filter = Filter {
        name: Some("fc1".into()),
        tiles: vec![0..=0],
        cycles: Some(20..70),
        ..Filter::default()
    };
    let table = query(filter, Group::Kernel);
    let keys = ["kernel", "range_start", "range_end", "useful_percent"];
    assert_eq!(json!(keys.map(|key| column(&table, key))), json!([["amp"], [20], [30], [50.0]]));
    let filter =
        Filter { op: Some("fc2".into()), kinds: vec![Kind::Exchange], ..Filter::default() };
    assert_eq!(column(&query(filter, Group::Op), "work_cycles"), json!([40]));
}

#[test]
fn rows_are_sorted_and_then_limited() {
    let names = |sort, reverse| {
        let order = Order { sort: Some(sort), reverse, limit: Some(2) };
        column(&tiny().table(&Filter::default(), Group::Kernel, order).to_json(), "kernel")
    };
    assert_eq!(names(Sort::Useful, false), json!(["amp", "add"]));
    assert_eq!(names(Sort::Max, true), json!(["(exchange)", "amp"]));
    assert_eq!(names(Sort::Name, false), json!(["(exchange)", "(waiting)"]));
}

#[test]
fn the_critical_path_follows_the_last_tile_to_arrive() {
    let path =
        tiny().list(&Filter { on_critical_path: true, ..Filter::default() }, Order::default());
    let found = ["kernel", "tile", "cycles"].map(|key| column(&path.to_json(), key));
    assert_eq!(
        json!(found),
        json!([["amp", "add", "(exchange)", "add"], [1, 1, 1, 1], [10, 30, 10, 50]])
    );
}

#[test]
fn a_difference_has_the_groups_of_both() {
    let mut recorder = Recorder::new("toy", 1, 1_000_000);
    recorder.run(Phase::new(Kind::Compute, "amp", "fc1"), &[45], &[]);
    recorder.run(Phase::new(Kind::Compute, "fused", "fc2"), &[75], &[]);
    let filter = Filter { kinds: vec![Kind::Compute], ..Filter::default() };
    let table =
        tiny().difference(&recorder.finish().unwrap(), &filter, Group::Kernel, Order::default());
    assert_eq!(table.title, "span 100 -> 75 simulated cycles (-25.0%), on 3 -> 1 tiles");
    let found =
        ["kernel", "timeline_change", "work_change"].map(|key| column(&table.to_json(), key));
    assert_eq!(json!(found), json!([["add", "fused", "amp"], [-80, 30, -5], [-80, 30, -15]]));
}

#[test]
fn a_trace_has_a_slice_for_each_sample_on_a_named_thread() {
    let mut bytes = Vec::new();
    let filter = Filter { tiles: vec![1..=1], cycles: Some(40..50), ..Filter::default() };
    tiny().write_trace(&filter, &mut bytes).unwrap();
    let trace: Value = serde_json::from_slice(&bytes).unwrap();
    let [_, thread, slice] = &trace["traceEvents"].as_array().unwrap()[..] else {
        panic!("{trace}")
    };
    assert_eq!(json!([thread["args"]["name"], thread["tid"]]), json!(["tile 1", slice["tid"]]));
    let found = ["ph", "name", "ts", "dur"].map(|key| &slice[key]);
    assert_eq!(json!(found), json!(["X", "(exchange)", 40.0, 10.0]));
}

#[test]
fn a_file_reads_back_and_any_damage_is_refused() {
    let (mut bytes, folder) = (Vec::new(), tempfile::tempdir().unwrap());
    tiny().write(&mut bytes).unwrap();
    let read = |bytes: &[u8]| {
        std::fs::write(folder.path().join("p"), bytes).unwrap();
        Profile::read(&folder.path().join("p"))
    };
    let table = read(&bytes).unwrap().table(&Filter::default(), Group::Phase, Order::default());
    assert_eq!(table.to_json(), query(Filter::default(), Group::Phase));
    for at in (0..bytes.len()).step_by(3) {
        let mut changed = bytes.clone();
        changed[at] ^= 0x80;
        assert!(read(&changed).is_err() && read(&bytes[..at]).is_err(), "byte {at}");
    }
    bytes[8] = 2;
    assert!(read(&bytes).unwrap_err().contains("format version 2"));
}

#[test]
fn random_profiles_agree_with_a_count_of_single_cycles() {
    let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(6);
    for _ in 0..200 {
        let tiles = rng.random_range(1..70);
        let (mut recorder, mut clocks) = (Recorder::new("toy", tiles, 1), vec![0u64; tiles]);
        for _ in 0..rng.random_range(0..10) {
            let kind = if rng.random_bool(0.3) { Kind::Exchange } else { Kind::Compute };
            if kind == Kind::Exchange {
                recorder.wait();
                clocks = vec![clocks.iter().copied().max().unwrap(); tiles];
            }
            let least = u64::from(kind == Kind::Exchange);
            clocks.iter_mut().for_each(|clock| *clock += rng.random_range(least..6));
            recorder.run(
                Phase::new(kind, ["a", "b", "c"][rng.random_range(0..3)], "op"),
                &clocks,
                &[],
            );
        }
        let (profile, window) =
            (recorder.finish().unwrap(), rng.random_range(0..9)..rng.random_range(9..40));
        let filter = Filter { cycles: Some(window.clone()), ..Filter::default() };
        for row in profile.summary(&filter, Group::Kernel).rows {
            let own = profile.samples().iter().filter(|it| profile.phase_of(it).kernel == row.name);
            let cycles =
                |it: &Sample| (it.start..it.end()).zip([(it.tile, it.phase)].into_iter().cycle());
            let busy =
                own.flat_map(cycles).filter(|(cycle, _)| window.contains(cycle)).collect_vec();
            assert_eq!(row.work_cycles, busy.len() as u64);
            assert_eq!(row.timeline_cycles, busy.iter().unique_by(|it| it.0).count() as u64);
            assert_eq!(row.tiles, busy.iter().unique_by(|it| it.1.0).count());
            assert_eq!(row.phases, busy.iter().unique_by(|it| it.1.1).count());
        }
        let path = profile.critical_path();
        assert_eq!(path.iter().map(|it| u64::from(it.cycles)).sum::<u64>(), profile.span());
        assert!(path.iter().all(|it| profile.phase_of(it).kind != Kind::Waiting));
        for (a, b) in path.iter().tuple_windows() {
            assert!(
                a.end() == b.start
                    && (a.tile == b.tile || profile.phase_of(b).kind == Kind::Exchange)
            );
        }
    }
}
