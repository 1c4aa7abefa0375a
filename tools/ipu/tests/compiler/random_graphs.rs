//! The checked simulator against the reference interpreter, on graphs of one kind. `fuzz` has all kinds.
//!
//! `IPU_SEEDS=100..5000` runs other seeds.

use crate::agreement::compare;
use crate::fuzz::case::{F16_TOLERANCE, run_twice};
use crate::generator::Generator;
use crate::support::{compile, graph_in, module_of, run_passes, text_of};
use ipu_nn::{Graph, Tensor};
use ipu_package::Package;
use rand::seq::IndexedRandom;

pub fn agree(
    package: &Package,
    graph: &Graph,
    inputs: &[Tensor],
    tolerance: f32,
) -> Result<(), String> {
    compare(&run_twice(package, inputs)?, graph, inputs, tolerance).map(drop)
}

pub fn seeds() -> std::ops::Range<u64> {
    let seeds = std::env::var("IPU_SEEDS").unwrap_or("0..200".into());
    let (first, end) = seeds.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

/// In this graph an f16 sum lands on the other side of a tie than the interpreter's does.
#[test]
fn a_tipped_f8_rounding_is_explained_and_an_error_of_its_size_is_not() {
    let mut case = Generator::random_graph(304);
    let mut module = module_of(&case.graph);
    run_passes(&mut module, "ipu-rewrite", "").unwrap();
    run_passes(&mut module, "ipu-precision", "precision=f8").unwrap();
    let graph = graph_in(&module);
    let tiles = *[1, 2, 3, 7, 16, 61, 256, 1472].choose(&mut case.rng).unwrap();
    let host = ["plain", "packed"].choose(&mut case.rng).unwrap();
    let package = compile(module, &format!("tiles={tiles} host-layout={host}")).unwrap();
    let found = run_twice(&package, &case.inputs).unwrap();
    assert!(compare(&found, &graph, &case.inputs, F16_TOLERANCE).is_ok());

    let mut wrong = ipu_reference::run(&graph, &case.inputs).unwrap();
    let mut values = wrong[0].to_f32();
    values[0] += 0.04 * values.iter().fold(1.0, |largest, value| value.abs().max(largest));
    wrong[0] = Tensor::from_f32(wrong[0].ty().clone(), &values);
    assert!(compare(&wrong, &graph, &case.inputs, F16_TOLERANCE).is_err());
}

#[test]
fn repeated_layers_agree_with_the_interpreter() {
    let (mut rolled, mut with_scales, mut all) = (0, 0, 0);
    for seed in seeds().take(seeds().count() / 4).step_by(3) {
        let mut case = Generator::random_layers(seed);
        let precision = *["f16", "f8"].choose(&mut case.rng).unwrap();
        let mut module = module_of(&case.graph);
        run_passes(&mut module, "ipu-rewrite", "").unwrap();
        let samples = tempfile::NamedTempFile::new().unwrap();
        let names = case.graph.inputs().map(|(name, _)| name);
        std::fs::write(&samples, ipu_driver::npz::archive(names.zip(&case.inputs)).unwrap())
            .unwrap();
        let samples = samples.path().display();
        run_passes(
            &mut module,
            "ipu-precision",
            &format!("precision={precision} calibration={samples}"),
        )
        .unwrap();
        let graph = graph_in(&module);
        let tiles = *[4, 7, 16, 61, 256, 1472].choose(&mut case.rng).unwrap();
        let host = ["plain", "packed"].choose(&mut case.rng).unwrap();
        let options = format!("tiles={tiles} host-layout={host}");
        let outcome = compile(module, &options).map_err(|error| error.to_string());
        let outcome =
            outcome.and_then(|it| agree(&it, &graph, &case.inputs, F16_TOLERANCE).map(|()| it));
        let package = outcome.unwrap_or_else(|why| {
            panic!("seed {seed}, {options}: {why}\n{}", text_of(&module_of(&graph)))
        });
        all += 1;
        rolled += usize::from(!package.repeats.is_empty());
        with_scales += usize::from(package.repeats.iter().any(|it| !it.scales.is_empty()));
    }
    assert!(
        4 * rolled >= all && with_scales > 0,
        "{rolled} of {all} rolled, {with_scales} with scales"
    );
}
