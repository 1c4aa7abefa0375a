use super::{assert_fails, parse, samples, write};
use crate::{Body, Invocation, Module, Pass, Severity, Unit};
use ipu_nn::Error;
use ipu_tile::Program;

fn module() -> Module {
    write(&samples::unit(Body::Tiles(samples::program()))).unwrap()
}

fn on_program(run: fn(&mut Program) -> Result<(), Error>) -> Pass {
    Pass::new("test-misbehave", "", move |units, _| match &mut units[0].body {
        Body::Tiles(program) => run(program),
        Body::Graph(_) => unreachable!(),
    })
}

#[test]
fn a_pass_gets_its_options_and_is_heard() {
    let pass = Pass::new("test-log", "", |units, invocation| {
        units[0].settings.insert("log".into(), format!("{:?}", invocation.options));
        invocation.warn("careful");
        Ok(())
    });
    let (mut module, invocation) =
        (module(), Invocation::new([("tiles".into(), "4".into())].into()));
    module.run(&pass, &invocation).unwrap();
    let unit = module.to_unit().unwrap();
    assert_eq!(unit.settings["log"], r#"{"tiles": "4"}"#);
    assert_eq!(unit.body, Body::Tiles(samples::program()));
    let [heard] = &invocation.take_diagnostics()[..] else { panic!() };
    assert_eq!((heard.severity, &*heard.message), (Severity::Warning, "careful"));
}

#[test]
fn a_failure_keeps_its_kind_and_the_module() {
    let mut module = module();
    let before = module.text();
    let pass = on_program(|program| {
        program.steps.clear();
        Err(Error::does_not_fit(&samples::location(0), "too big"))
    });
    let error = module.run(&pass, &Invocation::default()).unwrap_err();
    assert_eq!(error, Error::does_not_fit(&samples::location(0), "too big"));
    assert_eq!(module.text(), before);
}

#[test]
fn a_faulty_pass_is_an_error() {
    let run = |pass: Pass| module().run(&pass, &Invocation::default());
    assert_fails(run(on_program(|_| panic!("on purpose"))), "test-misbehave panicked: on purpose");
    let retypes = on_program(|program| {
        program.buffers[0].ty.tensor.shape[1] = 4;
        Ok(())
    });
    let erases = on_program(|program| {
        program.buffers.clear();
        Ok(())
    });
    for (pass, expected) in [(retypes, "the buffer holds 4x4xf32"), (erases, "uses buffer 0")] {
        assert_eq!(assert_fails(run(pass), expected).location, samples::location(0));
    }
    assert_fails(run(Pass::on_graphs("test-nn", "", |_, _| Ok(()))), "test-nn needs nn ops");
}

#[test]
fn a_pass_can_add_and_remove_functions() {
    let mut module = parse("func.func @a() { return }\nfunc.func private @b() { return }").unwrap();
    let pass = Pass::new("test-copy", "", |units, _| {
        units[0] = Unit { name: "c".into(), ..units[0].clone() };
        Ok(())
    });
    module.run(&pass, &Invocation::default()).unwrap();
    let mut left: Vec<_> =
        module.to_units().unwrap().into_iter().map(|it| (it.name, it.is_private)).collect();
    left.sort();
    assert_eq!(left, [("b".into(), true), ("c".into(), false)]);
}
