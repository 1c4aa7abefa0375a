use super::{parse, samples, write};
use crate::{Body, Unit};
use ipu_nn::{Graph, Location};
use ipu_tile::Program;
use melior::ir::operation::OperationLike;

#[track_caller]
fn assert_round_trips(unit: &Unit) -> String {
    let module = write(unit).unwrap();
    let text = module.text();
    let bytecode = module.0.operation().write_bytecode();
    for copy in [module, parse(&text).unwrap(), parse(bytecode).unwrap()] {
        assert_eq!(copy.to_unit().unwrap(), *unit);
        assert_eq!(copy.text(), text);
    }
    text
}

#[test]
fn graphs_survive_text_and_bytecode() {
    assert_round_trips(&samples::unit(Body::Graph(samples::graph())));
    assert_round_trips(&samples::unit(Body::Graph(Graph::default())));
}

#[test]
fn programs_survive_text_and_bytecode() {
    assert_round_trips(&samples::unit(Body::Tiles(samples::program())));
    assert_round_trips(&samples::unit(Body::Tiles(Program::default())));
}

#[test]
fn only_plain_integers_print_as_integers() {
    let settings =
        [("tiles", "-4"), ("zeros", "007"), ("huge", "9223372036854775808"), ("a b", "")];
    let text = assert_round_trips(&Unit {
        name: "not an identifier".into(),
        settings: settings.map(|(key, value)| (key.into(), value.into())).into(),
        ..Unit::new(Body::Graph(Graph::default()))
    });
    assert!(text.contains(r#"ipu.tiles = -4 : i64, ipu.version = 1 : i64, ipu.zeros = "007""#));
}

#[test]
fn buffers_stand_just_before_their_first_use() {
    let text = write(&samples::unit(Body::Tiles(samples::program()))).unwrap().text();
    let ops = text.split_whitespace().filter_map(|word| word.strip_prefix("tile."));
    assert_eq!(
        ops.skip_while(|op| *op != "buffer").collect::<Vec<_>>().join(" "),
        "buffer from_host buffer preload buffer view compute to_host compute exchange exchange \
         to_host buffer"
    );
}

#[test]
fn hand_written_ir_gets_names_and_the_nearest_location() {
    let text = r#"
        func.func @f(%a: tensor<f32> {nn.name = "a"}, %b: tensor<f32>) -> tensor<f32> {
          %0 = nn.relu %b : tensor<f32> -> tensor<f32> loc(fused[callsite("inner" at "outer"), "c"])
          return %0 : tensor<f32>
        }"#;
    let Body::Graph(graph) = parse(text).unwrap().to_unit().unwrap().body else { panic!() };
    assert_eq!(graph.inputs().collect::<Vec<_>>(), [("a", 0), ("input1", 1)]);
    assert_eq!(graph.outputs[0].name, "output0");
    assert!(matches!(graph[0].location, Location::File { line: 2, column: 22, .. }));
    assert_eq!(graph[2].location, Location::Name("inner".into()));
}
