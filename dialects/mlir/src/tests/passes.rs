use super::{assert_fails, parse, samples};
use crate::{Body, Module, Pass, Pipeline, Unit, register};
use ipu_nn::{Error, ErrorKind, Location};
use std::collections::BTreeMap;

type Options = BTreeMap<String, String>;

/// Appends the pass and the options that it got to the setting `log`.
fn log(name: &str, mut unit: Unit, options: &Options) -> Result<Unit, Error> {
    *unit.settings.entry("log".into()).or_default() += &format!("{name}{options:?}");
    Ok(unit)
}

fn misbehave(mut unit: Unit, options: &Options) -> Result<Unit, Error> {
    match (options.get("by").map(String::as_str), &mut unit.body) {
        (Some("overflow"), _) => return Err(Error::does_not_fit(&samples::location(0), "too big")),
        (Some("panic"), _) => panic!("on purpose"),
        (Some("retyping"), Body::Tiles(program)) => program.buffers[0].ty.tensor.shape[1] = 4,
        (Some("erasing"), Body::Tiles(program)) => program.buffers.clear(),
        _ => {}
    }
    Ok(unit)
}

static PIPELINE: Pipeline = Pipeline {
    name: "test-all",
    summary: "",
    passes: &[
        Pass {
            name: "test-a",
            summary: "",
            options: &[("tiles", ""), ("target", "")],
            run: |unit, options| log("a", unit, options),
        },
        Pass { name: "test-misbehave", summary: "", options: &[("by", "")], run: misbehave },
        Pass {
            name: "test-b",
            summary: "",
            options: &[("tiles", "")],
            run: |unit, options| log("b", unit, options),
        },
    ],
};

fn module() -> Module {
    register(&PIPELINE);
    Module::from_unit(&samples::unit(Body::Tiles(samples::program()))).unwrap()
}

fn log_of(pipeline: &str) -> String {
    let mut module = module();
    module.run(pipeline).unwrap();
    let mut unit = module.to_unit().unwrap();
    assert_eq!(unit.body, Body::Tiles(samples::program()));
    unit.settings.remove("log").unwrap()
}

#[test]
fn options_reach_the_passes_that_declare_them() {
    assert_eq!(
        log_of(r#"test-all{tiles=4 target="my chip.toml"}"#),
        r#"a{"target": "my chip.toml", "tiles": "4"}b{"tiles": "4"}"#
    );
    assert_eq!(log_of("test-b{tiles=2},test-a{tiles=unset}"), r#"b{"tiles": "2"}a{}"#);
    assert_eq!(log_of("builtin.module(test-all)"), "a{}b{}");
}

#[test]
fn a_bad_pipeline_is_an_error() {
    assert_fails(module().run("test-c"), "'test-c' does not refer to a registered pass");
    assert_fails(module().run("test-b{target=x}"), "no such option target");
    assert_fails(module().run("test-all{budget=1}"), "no such option budget");
    assert_fails(module().run("test-a{tiles=4"), "missing closing '}'");
    assert_fails(module().run("func.func(test-all)"), "runs on builtin.module");
}

#[test]
fn a_failure_keeps_its_kind_and_the_module() {
    let mut module = module();
    let error = module.run("test-all{by=overflow}").unwrap_err();
    assert_eq!(error, Error::does_not_fit(&samples::location(0), "too big"));
    assert_eq!(module.to_unit().unwrap().settings["log"], "a{}");
    assert_eq!(module.run("test-c").unwrap_err().kind, ErrorKind::Invalid);
}

#[test]
fn a_faulty_pass_is_an_error() {
    assert_fails(module().run("test-all{by=panic}"), "test-misbehave panicked: on purpose");
    for (fault, expected) in
        [("retyping", "the buffer holds 4x4xf32"), ("erasing", "uses buffer 0")]
    {
        let error = assert_fails(module().run(&format!("test-all{{by={fault}}}")), expected);
        assert_eq!(error.location, samples::location(0));
    }
}

#[test]
fn a_pass_refuses_ir_that_is_no_unit() {
    register(&PIPELINE);
    let mut module = parse("func.func @a() { return }\nfunc.func @b() { return }").unwrap();
    let error = assert_fails(module.run("test-a"), "second function");
    assert!(matches!(error.location, Location::File { line: 2, .. }));
}
