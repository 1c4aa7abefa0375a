//! Plans for falling budgets, run in checked mode.

use crate::generator::Generator;
use crate::random_graphs::{agree, seeds};
use crate::support::{compile, ipu, module_of};
use ipu_nn::{ErrorKind, Op};
use ipu_package::{Action, Package};
use ipu_simulator::timing;
use itertools::Itertools;
use rand::seq::IndexedRandom;
use serde_json::Value;

fn products(package: &Package) -> usize {
    let is_product = |action: &&Action| matches!(action, Action::Compute { vertex, .. } if crate::support::family(&package.vertices[*vertex]) == "amp");
    package.steps.iter().map(|step| &step.action).filter(is_product).count()
}

/// Asks for one byte less than each plan takes, until the refusal. Gives the plans.
fn descend(case: &Generator, options: &str, tolerance: f32) -> Vec<Package> {
    let (mut packages, mut budget): (Vec<Package>, u64) = (Vec::new(), 1 << 20);
    loop {
        let package = match compile(module_of(&case.graph), &format!("{options} budget={budget}")) {
            Ok(package) => package,
            Err(error) => {
                assert_eq!(error.kind, ErrorKind::DoesNotFit, "{options}: {error}");
                let advice = format!("raise --budget to {}, the smallest", budget + 1);
                assert!(
                    packages.is_empty() || error.message.contains(&advice),
                    "{options}: {error}"
                );
                return packages;
            }
        };
        let peak = package.verify().unwrap().all;
        assert!(peak <= budget);
        assert!(
            packages.last().is_none_or(|larger| timing(larger).cycles <= timing(&package).cycles)
        );
        if let Err(why) = agree(&package, &case.graph, &case.inputs, tolerance) {
            panic!(
                "{options} at {budget}: {why}\n{}",
                crate::support::text_of(&module_of(&case.graph))
            );
        }
        packages.push(package);
        budget = peak - 1;
    }
}

fn product(rows: usize, depth: usize, columns: usize, of_inputs: bool) -> Generator {
    let mut case = Generator::new(0);
    let x = case.input(&[rows, depth]);
    let w = if of_inputs { case.input(&[depth, columns]) } else { case.weight(&[depth, columns]) };
    let y = case.push(Op::contract("mk,kn->mn".parse().unwrap()), &[x, w]);
    case.output(y);
    case
}

#[test]
fn a_product_fits_falling_budgets_in_more_passes() {
    let cases = [
        (product(256, 256, 256, false), "tiles=16", 2e-2),
        (product(127, 251, 509, false), "tiles=23 precision=f32", 2e-5),
        (product(127, 251, 509, true), "tiles=32 host-layout=packed", 2e-2),
    ];
    for (case, options, tolerance) in cases {
        let packages = descend(&case, options, tolerance);
        let passes = packages.iter().map(products).collect_vec();
        assert!(passes[0] == 1 && passes[passes.len() - 1] > 1, "{options}: {passes:?}");
    }
}

#[test]
fn random_graphs_agree_with_the_interpreter_on_their_whole_frontier() {
    let mut plans = 0;
    let seeds = seeds().step_by(8);
    for seed in seeds.clone() {
        let mut case = Generator::random_graph(seed);
        let tiles = *[2, 3, 7, 16].choose(&mut case.rng).unwrap();
        let host = ["plain", "packed"].choose(&mut case.rng).unwrap();
        plans +=
            descend(&case, &format!("tiles={tiles} precision=f32 host-layout={host}"), 2e-5).len();
    }
    assert!(plans > seeds.count(), "no graph had two plans");
}

#[test]
fn many_small_terms_are_summed_in_two_rounds() {
    let case = product(4, 16 * 400, 16, false);
    let package = compile(module_of(&case.graph), r#"pin="contract2=grid 1x1x400""#).unwrap();
    let sums = package.steps.iter().filter(|step| matches!(step.action, Action::Compute { vertex, .. } if crate::support::family(&package.vertices[vertex]).starts_with("sum")));
    assert_eq!(sums.count(), 2);
    agree(&package, &case.graph, &case.inputs, 2e-2).unwrap();
}

#[test]
fn a_sweep_gives_what_compiling_for_each_budget_gives() {
    const MLP: &str = "Pipeline/Inputs/mlp.mlir --tiles 64";
    let folder = tempfile::tempdir().unwrap();
    let chart = folder.path().join("frontier.svg");
    let (code, printed, errors) =
        ipu(&format!("sweep {MLP} --budgets 20k,64k,96k,default --json --svg {}", chart.display()));
    assert_eq!(code, 0, "{errors}");
    let sweep: Value = serde_json::from_str(&printed).unwrap();
    let [refused, fitting @ ..] = &sweep["cases"].as_array().unwrap()[..] else {
        panic!("{sweep}")
    };
    assert_eq!((&refused["status"], fitting.len()), (&"does-not-fit".into(), 3));

    let compiled = |budget: &Value| -> (i32, Value) {
        let (code, printed, _) = ipu(&format!("compile {MLP} --budget {budget} --json"));
        (code, serde_json::from_str(&printed).unwrap())
    };
    for case in fitting {
        let (_, alone) = compiled(&case["budget"]);
        assert_eq!(
            (&alone["cycles"], &alone["peak_bytes"]),
            (&case["cycles"], &case["peak_bytes"])
        );
    }
    let smallest = &refused["smallest_budget"];
    assert_eq!(compiled(smallest).0, 0);
    let (code, refusal) = compiled(&(smallest.as_u64().unwrap() - 1).into());
    assert_eq!((code, &refusal["memory"]["smallest_budget"]), (3, smallest));

    let (_, whole, _) = ipu(&format!("sweep {MLP}"));
    let chart = std::fs::read_to_string(chart).unwrap();
    assert_eq!(chart.matches("<circle").count(), whole.matches(" pass ").count());
    insta::assert_snapshot!(
        "sweep",
        whole.lines().map(|line| line.get(..94).unwrap_or(line).trim_end()).join("\n")
    );
}
