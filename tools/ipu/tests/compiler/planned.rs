//! Runs planned IR that a test has written out.

use crate::support::{compile, graph_in, parse_file};
use ipu_mlir::Module;
use ipu_nn::Tensor;
use ipu_package::{Action, Package};
use ipu_simulator::{Mode, Simulator};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub fn parse(text: &str) -> Module {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    parse_file(file.path()).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// Requires the interpreter's very bytes from each engine, in two runs, and the stated cycles.
/// The inputs are small integers, so no sum is rounded.
pub fn run_exactly(text: &str) -> Package {
    let module = parse(text);
    let graph = graph_in(&module);
    let package = compile(module, "").unwrap_or_else(|error| panic!("{error}\n{text}"));
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let inputs: Vec<_> = (package.inputs.iter())
        .map(|port| {
            let values = (0..port.ty.elements()).map(|_| rng.random_range(-2..=2) as f32);
            Tensor::from_f32(port.ty.clone(), &values.collect::<Vec<_>>())
        })
        .collect();
    let expected = ipu_reference::run(&graph, &inputs).unwrap();
    for mode in [Mode::CHECKED, Mode::FAST, Mode::INSTRUCTIONS] {
        let mut simulator = Simulator::load(&package, mode).unwrap();
        for _ in 0..2 {
            assert!(simulator.run(&inputs).unwrap() == expected, "{mode:?}\n{text}");
        }
        assert_eq!(simulator.timing().cycles, ipu_simulator::timing(&package).cycles, "{text}");
    }
    package
}

/// How many steps run a kernel of this family.
pub fn count(package: &Package, family: &str) -> usize {
    let is_of_family = |action: &Action| matches!(action, Action::Compute { vertex, .. } if crate::support::family(&package.vertices[*vertex]) == family);
    package.steps.iter().filter(|step| is_of_family(&step.action)).count()
}
