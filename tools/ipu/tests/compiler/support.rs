use ipu_driver::pipeline::{PIPELINE, Settings};
use ipu_mlir::{Body, Module, Unit};
use ipu_nn::{Error, ErrorKind, Graph, Tensor};
use ipu_package::{Action, Package, Vertex};
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn testdata(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testdata").join(name)
}

pub fn module_of(graph: &Graph) -> Module {
    let body = Body::Graph(graph.clone());
    Module::from_unit(&Unit { name: "main".into(), settings: Default::default(), body }).unwrap()
}

/// `options` are those of `ipu-pipeline`.
pub fn compile(mut module: Module, options: &str) -> Result<Package, Error> {
    ipu_mlir::register(&PIPELINE);
    module.run(&format!("ipu-pipeline{{{options}}}"))?;
    let unit = module.to_unit()?;
    let Body::Tiles(program) = &unit.body else { panic!("the pipeline ends in a tile program") };
    ipu_tile_to_package::package(program, &Settings::of(&unit)?.target)
}

/// Simulated. `None` if the module does not fit.
pub fn cycles(module: Module, options: &str) -> Option<u64> {
    match compile(module, options) {
        Ok(package) => Some(ipu_simulator::timing(&package).cycles),
        Err(error) if error.kind == ErrorKind::DoesNotFit => None,
        Err(error) => panic!("{error}"),
    }
}

/// The small transformer block of the snapshots, on four tiles.
pub fn block() -> Package {
    compile(
        Module::parse_file(&testdata("Pipeline/Inputs/block.mlir")).unwrap(),
        "tiles=4 precision=f16",
    )
    .unwrap()
}

pub fn ones(package: &Package) -> Vec<Tensor> {
    package
        .inputs
        .iter()
        .map(|port| Tensor::from_f32(port.ty.clone(), &vec![1.0; port.ty.elements()]))
        .collect()
}

/// Runs `ipu` in `testdata`, and gives its exit code, stdout and stderr.
pub fn ipu(arguments: &str) -> (i32, String, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_ipu"))
        .args(arguments.split(' '))
        .current_dir(testdata(""))
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

/// The first word of its kernel.
pub fn family(vertex: &Vertex) -> &str {
    vertex.definition.split(' ').next().unwrap()
}

/// The operands of the first step that runs a kernel of this family.
pub fn operands_of(package: &Package, family: &str) -> Vec<usize> {
    let operands = package.steps.iter().find_map(|step| match &step.action {
        Action::Compute { vertex, operands, .. }
            if self::family(&package.vertices[*vertex]) == family =>
        {
            Some(operands.clone())
        }
        _ => None,
    });
    operands.unwrap()
}

pub fn start_of(package: &Package, buffer: usize) -> u32 {
    package.buffers[buffer].addresses.get(0)
}

/// Moves a buffer and its views, on every tile.
pub fn move_buffer(package: &mut Package, buffer: usize, address: u32) {
    let owner = package.buffers[buffer].owner;
    for buffer in package.buffers.iter_mut().filter(|buffer| buffer.owner == owner) {
        buffer.addresses = vec![(0, address)].try_into().unwrap();
    }
}
