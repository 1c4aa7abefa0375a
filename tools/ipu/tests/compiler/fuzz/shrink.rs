//! Makes a failing case smaller, in its graph and in its options.

use super::case::Case;
use ipu_driver::reduce::Example;

pub fn shrink(mut case: Case, fails: impl Fn(&Case) -> bool) -> Case {
    let has_finite_results = |Example { graph, inputs }: &Example| {
        let results = ipu_reference::run(graph, inputs);
        results.is_ok_and(|all| all.iter().all(|it| it.to_f32().iter().all(|x| x.is_finite())))
    };
    loop {
        let with = |Example { graph, inputs }| Case { graph, inputs, ..case.clone() };
        let example = Example { graph: case.graph.clone(), inputs: case.inputs.clone() };
        case = with(ipu_driver::reduce::shrink(example, |it| {
            has_finite_results(it) && fails(&with(it.clone()))
        }));
        match simpler(&case).find(&fails) {
            Some(simpler) => case = simpler,
            None => return case,
        }
    }
}

fn simpler(case: &Case) -> impl Iterator<Item = Case> + use<> {
    let tiles: usize = case.options["tiles"].parse().unwrap();
    let mut all = vec![case.clone(); 5];
    for (case, key) in all.iter_mut().zip(["budget", "target", "host_layout"]) {
        case.options.remove(key);
    }
    for (case, fewer) in all[3..].iter_mut().zip([1, tiles.div_ceil(2)]) {
        case.options.insert("tiles".into(), fewer.to_string());
    }
    all.retain(|other| other.options != case.options);
    all.into_iter()
}
