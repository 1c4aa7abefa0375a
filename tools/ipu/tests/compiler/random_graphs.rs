//! The checked simulator against the reference interpreter.
//!
//! `IPU_SEEDS=100..5000` runs other seeds.

use crate::generator::Generator;
use crate::support::{compile, module_of};
use ipu_mlir::Body;
use ipu_nn::{ErrorKind, Graph, Tensor};
use ipu_package::Package;
use ipu_simulator::{Mode, Simulator};
use rand::seq::IndexedRandom;

/// Runs twice, since a run must leave the weights as it found them.
pub fn agree(
    package: &Package,
    graph: &Graph,
    inputs: &[Tensor],
    tolerance: f32,
) -> Result<(), String> {
    let mut simulator = Simulator::load(package, Mode::Checked)?;
    let outputs = simulator.run(inputs)?;
    assert_eq!(simulator.run(inputs)?, outputs);
    for (found, expected) in outputs.iter().zip(ipu_reference::run(graph, inputs).unwrap()) {
        assert_eq!(found.ty(), expected.ty());
        let scale = expected.to_f32().iter().fold(1.0, |largest, value| value.abs().max(largest));
        let is_close = |(a, b): &(f32, f32)| (a - b).abs() <= tolerance * scale;
        if let Some((a, b)) =
            found.to_f32().into_iter().zip(expected.to_f32()).find(|pair| !is_close(pair))
        {
            return Err(format!("found {a}, expected {b}"));
        }
    }
    Ok(())
}

pub fn seeds() -> std::ops::Range<u64> {
    let seeds = std::env::var("IPU_SEEDS").unwrap_or("0..200".into());
    let (first, end) = seeds.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn compiled_graphs_agree_with_the_interpreter() {
    let seeds = seeds();
    let mut too_big = 0;
    for seed in seeds.clone() {
        let mut case = Generator::random_graph(seed);
        let tiles = *[1, 2, 3, 7, 16, 61, 256, 1472].choose(&mut case.rng).unwrap();
        let (precision, tolerance) = *[("f32", 2e-5), ("f16", 2e-2)].choose(&mut case.rng).unwrap();
        let host = ["plain", "packed"].choose(&mut case.rng).unwrap();
        let options = format!("tiles={tiles} precision={precision} host-layout={host}");
        let outcome = match compile(module_of(&case.graph), &options) {
            Err(error) if error.kind == ErrorKind::DoesNotFit && tiles <= 3 => {
                too_big += 1;
                continue;
            }
            compiled => compiled.map_err(|error| error.to_string()),
        };
        if let Err(why) =
            outcome.and_then(|package| agree(&package, &case.graph, &case.inputs, tolerance))
        {
            panic!("seed {seed}, {options}: {why}\n{}", module_of(&case.graph).print());
        }
    }
    assert!(too_big * 25 <= seeds.count(), "{too_big} graphs did not fit");
}

/// The reference is the graph after the precision pass, which rounds at the same places.
#[test]
fn f8_graphs_agree_with_the_interpreter() {
    ipu_mlir::register(&ipu_pipeline::PIPELINE);
    let mut with_f8 = 0;
    for seed in seeds() {
        let mut case = Generator::random_graph(seed);
        let mut module = module_of(&case.graph);
        module.run("ipu-rewrite").unwrap();
        module.run("ipu-precision{precision=f8}").unwrap();
        let Body::Graph(graph) = module.to_unit().unwrap().body else { unreachable!() };
        if !graph.nodes().iter().any(|node| node.ty.dtype.is_f8()) {
            continue;
        }
        let tiles = *[1, 2, 3, 7, 16, 61, 256, 1472].choose(&mut case.rng).unwrap();
        let host = ["plain", "packed"].choose(&mut case.rng).unwrap();
        let options = format!("tiles={tiles} host-layout={host}");
        let outcome = match compile(module, &options) {
            Err(error) if error.kind == ErrorKind::DoesNotFit && tiles <= 3 => continue,
            compiled => compiled.map_err(|error| error.to_string()),
        };
        // A difference in the last bit of an f16 can become one in the last bit of an f8.
        if let Err(why) = outcome.and_then(|package| agree(&package, &graph, &case.inputs, 4e-2)) {
            panic!("seed {seed}, {options}: {why}\n{}", module_of(&graph).print());
        }
        with_f8 += 1;
    }
    assert!(with_f8 >= seeds().count() / 10, "only {with_f8} graphs had f8");
}

#[test]
fn repeated_layers_agree_with_the_interpreter() {
    ipu_mlir::register(&ipu_pipeline::PIPELINE);
    let (mut rolled, mut with_scales, mut all) = (0, 0, 0);
    for seed in seeds().take(seeds().count() / 4).step_by(3) {
        let mut case = Generator::random_layers(seed);
        let (precision, tolerance) = *[("f16", 2e-2), ("f8", 8e-2)].choose(&mut case.rng).unwrap();
        let mut module = module_of(&case.graph);
        module.run("ipu-rewrite").unwrap();
        module.run(&format!("ipu-precision{{precision={precision}}}")).unwrap();
        let Body::Graph(graph) = module.to_unit().unwrap().body else { unreachable!() };
        let tiles = *[4, 7, 16, 61, 256, 1472].choose(&mut case.rng).unwrap();
        let host = ["plain", "packed"].choose(&mut case.rng).unwrap();
        let options = format!("tiles={tiles} host-layout={host}");
        let outcome = compile(module, &options).map_err(|error| error.to_string());
        let outcome =
            outcome.and_then(|it| agree(&it, &graph, &case.inputs, tolerance).map(|()| it));
        let package = outcome.unwrap_or_else(|why| {
            panic!("seed {seed}, {options}: {why}\n{}", module_of(&graph).print())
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
