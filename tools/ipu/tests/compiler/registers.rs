//! The register file: what fusion counts on against what the generated code holds.

use crate::generator::Generator;
use crate::planned::count;
use crate::random_graphs::agree;
use crate::support::{compile, module_of};
use ipu_mlir::Module;
use ipu_nn::{Binary, Op};
use ipu_ops::nn::{LayerNorm, Reduce, Reduction, Softmax};
use ipu_ops::{Lowering, OpDefinition};
use ipu_target::{Registers, Target};
use ipu_tile::{Kernel, Vertex};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

const F8: &str = "f8E4M3FNUZ";

/// Counted in the IR, by code that knows no kernel.
fn held_by(kernel: &Kernel, target: &Target) -> Registers {
    let vertex = Vertex { name: "v".into(), kernel: kernel.clone(), code_bytes: None };
    let ir = ipu_vertices::generate(&vertex, target).ir;
    let module = ipu_vertex_ir::Module::parse(&ir, "v", kernel.argument_count(), target);
    module.unwrap_or_else(|why| panic!("{kernel}: {why}\n{ir}")).registers()
}

/// The kernel that `op` lowers to.
fn rows(op: impl OpDefinition, own: &str, result: &str, team: &str, of: &str) -> String {
    let lowering = op.lower(&[own.parse().unwrap(); 3], result.parse().unwrap());
    let Ok(Lowering::Rows(program)) = lowering else { panic!("{op:?} is no row op") };
    format!("{} {result} by {team} of {of} where {program}", op.into_op().mnemonic())
}

/// `inputs` has the type of each input so far.
fn expression(
    rng: &mut ChaCha8Rng,
    dtype: &'static str,
    depth: usize,
    inputs: &mut Vec<&str>,
) -> String {
    let is_float = matches!(dtype, "f16" | "f32");
    if depth == 0 || rng.random_ratio(1, 6) {
        let known = inputs.iter().position(|own| *own == dtype).filter(|_| rng.random_ratio(1, 4));
        let index = known.unwrap_or_else(|| {
            inputs.push(dtype);
            inputs.len() - 1
        });
        return format!("${index}:{dtype}");
    }
    let unary =
        ["sqrt", "erf", "tanh", "relu", "gelu", "gelu_tanh", "exp", "log", "sigmoid", "floor"];
    let binary = ["add", "sub", "mul", "div", "max", "min", "pow"];
    let (choice, unary) = (rng.random_range(0..8), unary.choose(rng).unwrap());
    let binary = binary[..if is_float { 7 } else { 6 }].choose(rng).unwrap();
    let other = *["f16", "f32", "i32", "i64"].choose(rng).unwrap();
    let mut inner = |dtype| expression(rng, dtype, depth - 1, inputs);
    match (dtype, choice) {
        ("i1", _) => format!("less({}, {})", inner(other), inner(other)),
        (F8, _) => format!("{F8}[-2]({})", inner(if choice < 4 { "f16" } else { "f32" })),
        (_, 0 | 1) if is_float => format!("{unary}({})", inner(dtype)),
        (_, 2) if is_float => format!("{binary}({}, 0.5:{dtype})", inner(dtype)),
        (_, 3) if is_float && other == dtype => format!("{dtype}({})", inner(F8)),
        (_, 3) => format!("{dtype}({})", inner(other)),
        (_, 4) => format!("select({}, {}, {})", inner("i1"), inner(dtype), inner(dtype)),
        _ => format!("{binary}({}, {})", inner(dtype), inner(dtype)),
    }
}

#[test]
fn no_vertex_holds_more_than_fusion_counts_on() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    // Sharing a row unrolls a loop over the workers.
    let target = Target { workers: 32, ..Target::named("ipu21", None).unwrap() };
    let (mut checked, mut exact) = (0, 0);
    for _ in 0..600 {
        let (dtype, depth) = (*["f16", "f32"].choose(rng).unwrap(), rng.random_range(0..4));
        let expr = expression(rng, dtype, depth, &mut Vec::new());
        let team = ["worker", "tile"].choose(rng).unwrap();
        let text = match rng.random_range(0..10) {
            0..=2 => format!("map {expr}"),
            3 => format!("pack {F8}({expr})"),
            4 => format!("sum_map {expr}"),
            5 => format!("sum_pack {F8}({expr})"),
            6 => rows(
                Softmax { axis: 0, masked: rng.random() },
                dtype,
                ["f16", F8][depth % 2],
                team,
                &expr,
            ),
            7 => rows(Reduce { kind: Reduction::Max, axis: 0 }, dtype, "f32", team, &expr),
            8 => rows(LayerNorm { epsilon: 0.1 }, dtype, dtype, team, &expr),
            _ => rows(LayerNorm { epsilon: 0.1 }, dtype, F8, team, &expr),
        };
        let Ok(kernel) = text.parse::<Kernel>() else { continue };
        let (bound, held) = (kernel.registers().unwrap(), held_by(&kernel, &target));
        assert!(bound.hold(held), "{kernel} holds {held}, not {bound}");
        checked += 1;
        exact += usize::from(bound == held);
    }
    assert!(checked > 500 && 3 * exact > checked, "{exact} of {checked} bounds are exact");
}

#[test]
fn each_op_alone_fits_the_smallest_register_file() {
    let target = Target::named("ipu21", None).unwrap();
    for fewer in ["integer = 11", "float = 7"] {
        let text = format!("base = 'ipu21'\nname = 'small'\nregisters.{fewer}");
        assert!(Target::from_toml(&text).is_err(), "{fewer}");
    }
    let mut kernels = vec!["map div($0:i64, $1:i64)".to_owned(), format!("amp {F8}")];
    for t in ["f16", "f32"] {
        kernels.extend(["erf", "gelu", "gelu_tanh"].map(|op| format!("map {op}($0:{t})")));
        kernels.extend([
            format!("map pow($0:{t}, $1:{t})"),
            format!("map select($0:i1, $1:{t}, $2:{t})"),
            format!("pack {F8}($0:{t})"),
            format!("map {t}($0:{F8})"),
            format!("sum {t}"),
            format!("lookup {t} by i64"),
            format!("one_hot {t} by i64"),
            format!("one_hot {t} by i64 in columns"),
            format!("zero {t}"),
            rows(Softmax::along(0), t, t, "tile", &format!("$0:{t}")),
            rows(LayerNorm { epsilon: 0.1 }, t, t, "worker", &format!("$0:{t}")),
        ]);
    }
    for kernel in kernels {
        let held = held_by(&kernel.parse().unwrap(), &target);
        assert!(target.registers.hold(held), "{kernel} holds {held}");
    }
}

#[test]
fn a_sum_of_many_inputs_is_split_exactly_where_it_outgrows_the_registers() {
    for (inputs, integer, vertices) in [(4, 12, 1), (5, 12, 2), (5, 13, 1), (6, 14, 2)] {
        let mut case = Generator::new(0);
        let mut sum = case.input(&[64]);
        for _ in 1..inputs {
            let term = case.input(&[64]);
            sum = case.push(Op::Binary(Binary::Sub), &[sum, term]);
        }
        case.output(sum);
        let mut unit = module_of(&case.graph).to_unit().unwrap();
        let target = format!("{{ base = 'ipu21', name = 'mine', registers.integer = {integer} }}");
        unit.settings.insert("target".into(), target);
        let package = compile(Module::from_unit(&unit).unwrap(), "tiles=1 precision=f32").unwrap();
        assert_eq!(count(&package, "map"), vertices, "{inputs} inputs and {integer} registers");
        agree(&package, &case.graph, &case.inputs, 1e-6).unwrap();
    }
}
