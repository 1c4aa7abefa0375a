//! Work that is fused into the sum or the layer norm before it, against the same work apart.

use crate::planned::{count, parse};
use crate::support::{compile, move_buffer, ones, operands_of, start_of};
use ipu_nn::Tensor;
use ipu_package::Package;
use ipu_simulator::{Mode, Simulator, timing};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

const F8: &str = "f8E4M3FNUZ";

/// Defines `!x`, `!row`, `!terms` and `!y`, which is f8, on two tiles. A panel of 0 means rows.
fn types(shape: [usize; 2], dtype: &str, panel: usize, f8_panel: usize) -> String {
    let [rows, width] = shape;
    let order = |panel, [rows, columns]: [&str; 2]| match panel {
        0 => format!("{rows}, {columns}"),
        _ => format!("{columns}/{panel}, {rows}"),
    };
    let matrix = |panel: usize| {
        let (grain, order) = (panel.max(4), order(panel, ["d0", "d1"]));
        format!("#nn.layout<grid [d0:2], grain [1, {grain}], order [{order}]>")
    };
    let (grain, lanes) =
        (panel.max(4), if panel == 0 { "d0".into() } else { format!("d0/{panel}") });
    format!(
        "!hx = tensor<{rows}x{width}x{dtype}>
         !hrow = tensor<{width}x{dtype}>
         !hterms = tensor<3x{rows}x{width}x{dtype}>
         !x = tensor<{rows}x{width}x{dtype}, {}>
         !row = tensor<{width}x{dtype}, #nn.layout<grid [*:2], grain [{grain}], order [{lanes}]>>
         !terms = tensor<3x{rows}x{width}x{dtype}, #nn.layout<grid [d1:2], grain [1, 1, {grain}], order [d0, {}]>>
         !y = tensor<{rows}x{width}x{F8}, {{layout = {}, scale = -3}}>",
        matrix(panel),
        order(panel, ["d1", "d2"]),
        matrix(f8_panel),
    )
}

const SUM: &str = "nn.sum_partials %terms : !terms -> !x";
const NORM: &str = "nn.layer_norm %x, %row, %row epsilon 1.0e-5 : !x, !row, !row -> !x";
const BIAS: &str = "nn.add %_, %row : !x, !row -> !x";
const RESIDUAL: &str = "nn.sub %x, %_ : !x, !x -> !x";
const GELU: &str = "nn.gelu_tanh %_ : !x -> !x";
const CAST: &str = "nn.cast %_ : !x -> !y";

/// Each op of `chain` takes the one before as `%_`.
fn compiled(types: &str, first: &str, chain: &[&str]) -> Package {
    let ops: String = (chain.iter().enumerate())
        .map(|(at, op)| format!("%v{} = {}\n", at + 1, op.replace("%_", &format!("%v{at}"))))
        .collect();
    let (last, result) = (chain.len(), if chain.contains(&CAST) { "!y" } else { "!x" });
    let text = format!(
        "{types}
         module attributes {{ipu.tiles = 2}} {{ func.func @main(%a: !hx, %b: !hrow, %c: !hterms) -> {result} {{
           %x = nn.distribute %a : !hx -> !x
           %row = nn.distribute %b : !hrow -> !row
           %terms = nn.distribute %c : !hterms -> !terms
           %v0 = {first}
           {ops}
           return %v{last} : {result}
         }} }}"
    );
    compile(parse(&text), "").unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn random_inputs(package: &Package, rng: &mut ChaCha8Rng) -> Vec<Tensor> {
    let random = |port: &ipu_package::Port| {
        let values: Vec<_> = (0..port.ty.elements()).map(|_| rng.random_range(-3.0..3.0)).collect();
        Tensor::from_f32(port.ty.clone(), &values)
    };
    package.inputs.iter().map(random).collect()
}

/// Gives the fused package, which must compute the same bytes in no more cycles.
fn agrees_with_its_parts(
    types: &str,
    first: &str,
    chain: &[&str],
    rng: &mut ChaCha8Rng,
) -> Package {
    // It moves nothing, but nothing fuses across it.
    let barrier = "nn.relayout %_ : !x -> !x";
    let fused = compiled(types, first, chain);
    let apart = compiled(types, first, &[&[barrier], chain].concat());
    let inputs = random_inputs(&fused, rng);
    let run = |package| Simulator::load(package, Mode::CHECKED).unwrap().run(&inputs).unwrap();
    assert!(run(&fused) == run(&apart), "{types}\n{first}\n{chain:?}");
    let cycles = [&fused, &apart].map(|it| timing(it).cycles);
    assert!(cycles[0] <= cycles[1], "{cycles:?}\n{types}\n{first}\n{chain:?}");
    fused
}

#[test]
fn work_after_a_sum_rounds_as_it_does_apart() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    let (mut maps, mut packs) = (0, 0);
    for _ in 0..24 {
        let shape = [*[2, 11, 48].choose(rng).unwrap(), *[5, 32, 70].choose(rng).unwrap()];
        let (panel, f8_panel) = *[(0, 0), (0, 32), (16, 16), (16, 32)].choose(rng).unwrap();
        let types = types(shape, ["f16", "f16", "f32"].choose(rng).unwrap(), panel, f8_panel);
        let chain: Vec<_> =
            [BIAS, RESIDUAL, GELU, CAST].into_iter().filter(|_| rng.random_bool(0.6)).collect();
        let package = agrees_with_its_parts(&types, SUM, &chain, rng);
        maps += count(&package, "sum_map");
        packs += count(&package, "sum_pack");
    }
    assert!(maps >= 5 && packs >= 2, "{maps} and {packs} were fused");
}

#[test]
fn a_layer_norm_writes_f8_rows_and_panels() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    let mut fused = 0;
    for (shape, dtype, panel, f8_panel) in [
        ([2, 90], "f16", 16, 32),
        ([2, 300], "f16", 0, 32),
        ([24, 70], "f16", 0, 0),
        ([24, 37], "f32", 16, 32),
    ] {
        let types = types(shape, dtype, panel, f8_panel);
        let package = agrees_with_its_parts(&types, NORM, &[CAST], rng);
        fused += usize::from(package.vertices.len() == 1);
    }
    assert!(fused >= 2, "only {fused} were faster in one vertex");
}

#[test]
fn a_paced_cast_may_not_share_an_element_with_its_input() {
    for (panel, f8_panel, family) in [(0, 0, "paced_map"), (16, 32, "paced_pack")] {
        let types = types([720, 32], "f16", panel, f8_panel);
        let mut package = compiled(&types, "nn.relayout %x : !x -> !x", &[CAST]);
        let operands = operands_of(&package, family);
        let (input, output) = (operands[1], operands[0]);
        assert_ne!(start_of(&package, input) >> 14, start_of(&package, output) >> 14);
        move_buffer(&mut package, input, 0xd0000);
        move_buffer(&mut package, output, 0xd7000);
        assert!(package.verify().unwrap_err().contains("is cast from the memory element"));
        let mut simulator = Simulator::load(&package, Mode::CHECKED).unwrap();
        assert!(simulator.run(&ones(&package)).unwrap_err().to_string().contains("bank conflict"));
    }
}

#[test]
fn a_norm_that_stores_a_part_agrees_with_the_whole() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    for case in 0..24 {
        let (rows, width) =
            (*[1, 2, 5].choose(rng).unwrap(), *[33, 48, 70, 400].choose(rng).unwrap());
        let dtype = ["f16", "f32"].choose(rng).unwrap();
        let [whole, cut] = [(); 2].map(|()| ["d0, d1", "d1/16, d0"].choose(rng).unwrap());
        let cut = if whole.contains('/') { whole } else { cut };
        let norm = ["nn.standardise %x mean 0.25 epsilon 1.0e-5 : !x -> !x", NORM][case % 2];
        let lanes = if whole.contains('/') { "d0/16" } else { "d0" };
        let text = |barrier: &str| {
            format!(
                "!hx = tensor<{rows}x{width}x{dtype}>
                 !hrow = tensor<{width}x{dtype}>
                 !x = tensor<{rows}x{width}x{dtype}, #nn.layout<grid [*:7], grain [1, 16], order [{whole}]>>
                 !row = tensor<{width}x{dtype}, #nn.layout<grid [*:7], grain [16], order [{lanes}]>>
                 !y = tensor<{rows}x{width}x{dtype}, #nn.layout<grid [d1:3, *:2], grain [1, 16], order [{cut}]>>
                 module attributes {{ipu.tiles = 7}} {{ func.func @main(%a: !hx, %b: !hrow) -> !y {{
                   %x = nn.distribute %a : !hx -> !x
                   %row = nn.distribute %b : !hrow -> !row
                   %0 = {norm}
                   {barrier}
                   return %y : !y
                 }} }}"
            )
        };
        let apart = "%1 = nn.relayout %0 : !x -> !x\n%y = nn.relayout %1 : !x -> !y";
        let [fused, apart] = ["%y = nn.relayout %0 : !x -> !y", apart].map(|ops| {
            compile(parse(&text(ops)), "").unwrap_or_else(|it| panic!("{it}\n{}", text(ops)))
        });
        assert!(fused.vertices.iter().all(|it| it.definition.contains("by part")), "{}", text(""));
        let inputs = random_inputs(&fused, rng);
        let run = |package, mode| {
            Simulator::load(package, mode).unwrap().run(&inputs).unwrap()[0].to_f32()
        };
        let (found, expected) = (run(&fused, Mode::CHECKED), run(&apart, Mode::FAST));
        assert_eq!(found, run(&fused, Mode::INSTRUCTIONS));
        // A row that one worker takes is summed in another order.
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 0.01), "{}", text(""));
    }
}
