//! Precision chosen against a bound. The interpreter and a count of work stand in for the simulator.

use crate::support::{Builder, listing};
use ipu_nn::Binary::{Add, Mul, Sub};
use ipu_nn::{Error, ErrorKind, Graph, Location, NodeId, Op, Unary};
use ipu_precision::Precision::{self, F8, F16, F32};
use ipu_precision::{Goal, Report, Trial, assign_pinned, choose};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn random(rng: &mut ChaCha8Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

fn layers(seed: u64, widths: &[usize]) -> (Builder, NodeId) {
    let (mut b, rng) = (Builder::default(), &mut ChaCha8Rng::seed_from_u64(seed));
    let mut y = b.input(&[16, widths[0]], &random(rng, 16 * widths[0]));
    for shape in widths.windows(2) {
        let weight = b.constant(shape, &random(rng, shape[0] * shape[1]));
        y = b.product(y, weight);
        y = b.push(Op::Unary(Unary::Tanh), &[y]);
    }
    b.output(y);
    (b, y)
}

/// The bytes that products read.
fn cycles(graph: &Graph) -> u64 {
    let products = graph.nodes().iter().filter(|it| it.op.mnemonic() == "contract");
    products.flat_map(|it| &it.operands).map(|&id| graph[id].ty.bytes() as u64).sum()
}

/// Of the worst row.
fn cosine(b: &Builder, graph: &Graph) -> f64 {
    let [x, y] = [graph, &b.graph].map(|it| b.run(it));
    let width = *graph[graph.outputs[0].node].ty.shape.last().unwrap();
    let dot = |x: &[f32], y: &[f32]| {
        x.iter().zip(y).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>()
    };
    let rows = x.chunks(width).zip(y.chunks(width));
    rows.map(|(x, y)| dot(x, y) / (dot(x, x) * dot(y, y)).sqrt()).fold(1.0, f64::min)
}

fn goal(min_cosine: f64) -> Goal<'static> {
    Goal { min_cosine, outputs: &[], pins: &[], has_f8: true, tiles: usize::MAX }
}

/// Nothing fits that takes more than `limit` cycles.
fn chosen(b: &Builder, goal: &Goal, limit: u64) -> Result<(Graph, Report), Error> {
    choose(&b.graph, std::slice::from_ref(&b.inputs), goal, |graph| match cycles(graph) {
        cycles if cycles > limit => Err(Error::does_not_fit(&Location::Unknown, "too large")),
        cycles => Ok(Trial { cycles, outputs: Some(vec![ipu_reference::run(graph, &b.inputs)?]) }),
    })
}

fn products(graph: &Graph) -> Vec<(String, Precision)> {
    let products = graph.nodes().iter().filter(|it| it.op.mnemonic() == "contract");
    let precision = |id: NodeId| [F8, F16, F32][graph[id].ty.dtype.bytes().ilog2() as usize];
    products.map(|it| (it.location.name().unwrap().into(), precision(it.operands[0]))).collect()
}

#[test]
fn the_bound_holds_and_the_cycles_are_nearly_always_the_fewest() {
    let (mut optimal, mut mixed) = (0, 0);
    for seed in 0..40 {
        let (b, _) = layers(seed, &[12, 16, 9, 14, 7]);
        let names = products(&b.graph);
        let all = (0..16).map(|set| {
            let pins = names.iter().enumerate().filter(|(bit, _)| set >> bit & 1 == 1);
            let pins: Vec<_> = pins.map(|(_, (name, _))| (name.clone(), F8)).collect();
            let graph =
                assign_pinned(&b.graph, (F16, usize::MAX), std::slice::from_ref(&b.inputs), &pins)
                    .unwrap();
            (cycles(&graph), cosine(&b, &graph))
        });
        let all: Vec<_> = all.collect();
        let bound = (1.0 + all[15].1) / 2.0;
        let (graph, report) = chosen(&b, &goal(bound), u64::MAX).unwrap();
        assert!(cosine(&b, &graph) >= bound, "seed {seed}");
        assert!((report.cosine - cosine(&b, &graph)).abs() < 1e-12);
        assert_eq!(report.cycles, cycles(&graph));
        let fewest = all.iter().filter(|it| it.1 >= bound).map(|it| it.0).min().unwrap();
        optimal += usize::from(report.cycles == fewest);
        mixed += usize::from(0.0 < report.share_in_f8 && report.share_in_f8 < 1.0);
    }
    assert!(optimal >= 32 && mixed >= 36, "{optimal} were optimal, and {mixed} mixed");
}

#[test]
fn identical_layers_get_one_precision() {
    let (b, _) = layers(0, &[8, 16, 8, 16, 8, 16, 8]);
    let mut seen = Vec::new();
    for step in 0..30 {
        let (graph, _) = chosen(&b, &goal(1.0 - 0.1 * 0.8f64.powi(step)), u64::MAX).unwrap();
        let precisions: Vec<_> = products(&graph).into_iter().map(|it| it.1).collect();
        assert_eq!(precisions, precisions[..2].repeat(3));
        seen.push(precisions);
    }
    seen.dedup();
    assert!(seen.len() >= 3, "{seen:?}");
}

#[test]
fn what_f16_loses_goes_to_f32_and_the_rest_stays() {
    let (mut b, y) = layers(0, &[8, 6]);
    b.graph.outputs.clear();
    let y = b.with_scalar(Add, y, 1000.0);
    let y = b.with_scalar(Sub, y, 1000.0);
    b.output(y);
    let (graph, report) = chosen(&b, &goal(0.9999), u64::MAX).unwrap();
    assert_eq!(listing(&graph), "cast:f16 contract:f16 cast:f32 tanh:f32 add:f32 sub:f32");
    assert!(
        report.to_string().contains("f32  add \"add5\": f16 in 3 ops adds 0 cycles"),
        "{report}"
    );
}

#[test]
fn a_value_that_overflows_f16_is_found_by_its_range() {
    let mut b = Builder::default();
    let x = b.input(&[1, 2], &[300.0, -200.0]);
    let y = b.with_scalar(Mul, x, 500.0);
    let y = b.with_scalar(Mul, y, 0.001);
    let y = b.with_scalar(Add, y, 1.0);
    b.output(y);
    let (graph, report) = chosen(&b, &goal(0.999), u64::MAX).unwrap();
    assert_eq!(listing(&graph), "mul:f32 mul:f32 cast:f16 add:f16 cast:f32");
    assert!(report.to_string().contains("room for 3.0e5"), "{report}");
}

#[test]
fn only_selected_outputs_are_bounded_and_pins_hold() {
    let (mut b, y) = layers(0, &[8, 6, 4]);
    let y = b.with_scalar(Add, y, 100.0);
    b.output(y);
    let share = |goal| chosen(&b, &goal, u64::MAX).unwrap().1.share_in_f8;
    let (outputs, pins) = (&["y1".to_owned()], &[("contract2".to_owned(), F32)]);
    assert_eq!(share(goal(0.99999)), 0.0);
    assert_eq!(share(Goal { outputs, ..goal(0.99999) }), 1.0);
    assert_eq!(share(Goal { outputs, pins, ..goal(0.99999) }), 1.0 / 3.0);
    let error = chosen(&b, &Goal { outputs: &["z".into()], ..goal(0.9) }, u64::MAX).unwrap_err();
    assert!(error.message.contains("no output \"z\""), "{error}");
}

#[test]
fn what_fits_only_in_f8_is_found_and_a_bound_beyond_it_gives_the_best() {
    let (b, _) = layers(0, &[8, 6, 4]);
    let (graph, report) = chosen(&b, &goal(0.9), u64::MAX).unwrap();
    assert_eq!(chosen(&b, &goal(0.9), report.cycles).unwrap().0, graph);

    let error = chosen(&b, &goal(0.999999), report.cycles).unwrap_err();
    let best = error.message.split("the best is ").nth(1).unwrap().split(',').next().unwrap();
    let best: f64 = best.parse().unwrap();
    assert!(best <= report.cosine && report.cosine < best + 1e-4, "{error}");
    assert_eq!(chosen(&b, &goal(0.9), 0).unwrap_err().kind, ErrorKind::DoesNotFit);
}
