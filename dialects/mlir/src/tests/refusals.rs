//! IR that verifies but is no unit, and units that cannot be written.

use super::{assert_fails, parse, samples, write};
use crate::{Body, Module, Registry};
use ipu_nn::Location;
use ipu_tile::{Action, Program, Storage};
use melior::ir::operation::OperationLike;

const TYPES: &str = "#l = #nn.layout<grid [], grain [4], order [d0]> \
                     !t = tensor<4xf32> !placed = tensor<4xf32, #l> !m = memref<4xf32, #l>";

/// The error must point at the second line of `text`.
#[track_caller]
fn assert_unreadable(text: &str, expected: &str) {
    let error = assert_fails(parse(format!("{TYPES} {text}")).unwrap().to_unit(), expected);
    assert!(matches!(error.location, Location::File { line: 2, .. }), "{error}");
}

#[test]
fn a_module_holds_a_function_of_known_ops() {
    assert_unreadable("\nmodule {}", "needs a public func.func");
    assert_fails(parse("func.func @a() { %0 = other.constant 1 : i32 return }"), "other.constant");
}

#[test]
fn settings_are_checked() {
    let with =
        |setting| format!("\nmodule attributes {{{setting}}} {{ func.func @a() {{ return }} }}");
    assert_unreadable(&with("ipu.version = 2"), "version 2, but this compiler reads version 1");
    assert_unreadable(&with("ipu.tiles = [4]"), "`ipu.tiles` must be an integer or a string");
    assert_unreadable(&with("ipu.tiles = 4 : i128"), "`ipu.tiles` must be an integer or a string");
}

#[test]
fn arguments_are_named_host_tensors() {
    let with = |arguments| format!("\nfunc.func @f({arguments}) {{ return }}");
    assert_unreadable(&with("%a: !m"), r#"input "input0" needs a ranked tensor"#);
    assert_unreadable(&with("%a: tensor<?xf32>"), "needs static shapes");
    assert_unreadable(&with("%a: !placed"), "cannot have a layout");
    assert_unreadable(&with("%a: !t {nn.name = 1}"), "`nn.name` must be a string");
    assert_unreadable(&with(r#"%a: !t {nn.name = "\FF"}"#), "must be UTF-8");
    assert_unreadable(&with(r#"%a: !t {nn.name = "input1"}, %b: !t"#), "two inputs called");
    assert_unreadable(
        "\nfunc.func @f(%a: !t) -> (!t, !t {nn.name = \"output0\"}) { return %a, %a : !t, !t }",
        "two outputs called",
    );
}

#[test]
fn a_program_keeps_host_and_tiles_apart() {
    let with = |rest| {
        format!(
            "func.func @f(%x: !t) -> (!t, !t) {{ %a = tile.buffer : !m \
             %0 = tile.to_host %a : !m -> !t %1 = tile.to_host %a : !m -> !t\n{rest} : !t, !t }}"
        )
    };
    assert_unreadable(&with("return %1, %0"), "must return each tile.to_host once, in order");
    assert_unreadable(&with("return %0, %x"), "must return each tile.to_host once, in order");
    assert_unreadable(&with("%2 = nn.relu %0 : !t -> !t return %0, %1"), "an earlier nn op");
    assert_unreadable(&with("%2 = nn.distribute %x : !t -> !placed return %0, %1"), "on the host");
}

#[test]
fn damaged_files_are_errors() {
    let directory = tempfile::tempdir().unwrap();
    assert_fails(Module::parse_file(&Registry::default(), directory.path()), "it is a directory");
    assert_fails(
        Module::parse_file(&Registry::default(), &directory.path().join("none.mlir")),
        "none.mlir: No such",
    );
    assert_fails(parse("").unwrap().to_unit(), "needs a public func.func");
    let module = write(&samples::unit(Body::Tiles(samples::program()))).unwrap();
    let text = module.text().trim_end().as_bytes().to_vec();
    for whole in [text, module.0.operation().write_bytecode()] {
        for length in (0..whole.len()).step_by(37) {
            assert!(parse(&whole[..length]).and_then(|module| module.to_unit()).is_err());
        }
    }
}

#[test]
fn a_malformed_program_is_not_written() {
    let damaged = |damage: fn(&mut Program)| {
        let mut program = samples::program();
        damage(&mut program);
        write(&samples::unit(Body::Tiles(program)))
    };
    let error = assert_fails(damaged(|p| p.buffers[0].ty.tensor.shape[1] = 4), "the buffer holds");
    assert_eq!(error.location, samples::location(0));
    assert_fails(damaged(|p| p.buffers[3].storage = Storage::View(4)), "uses buffer 4");
    assert_fails(damaged(|p| p.buffers[4].ty.tensor.shape[0] = usize::MAX), "has more than");
    assert_fails(damaged(|p| p.buffers[4].ty.layout.order.clear()), "the layout needs 0 grains");
    assert_fails(
        damaged(|p| p.steps[0].action = Action::FromHost { from: 9, to: 0 }),
        "uses node 9",
    );
    assert_fails(damaged(|p| p.vertices.truncate(1)), "uses vertex 1");
    assert_fails(damaged(|p| p.vertices[0].name.clear()), "needs a name");
    assert_fails(damaged(|p| p.vertices[0].name = "main".into()), "redefinition of symbol");
    assert_fails(damaged(|p| p.steps.push(p.steps[3].clone())), r#"two outputs called "z""#);
    assert_fails(damaged(|p| p.host = samples::graph()), "cannot have outputs");
}
