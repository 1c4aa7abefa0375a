//! Packages of one step, with fixed addresses.

use super::Rung;
use ipu_isa::assemble_object;
use ipu_isa::convention::Binding;
use ipu_layout::View;
use ipu_machine::Target;
use ipu_package::{Action, Buffer, Call, Launch, Package, Port, Role, Step, Vertex};
use ipu_tensor::{BufferType, PerTile, Reservation, Support};
use ipu_tensor::{DType, Tensor, TensorType};

const RESERVED: [(Support, u32, u32); 4] = [
    (Support::Code, 0x58000, 0x4000),
    (Support::ExchangePrograms, 0x5c000, 0x4000),
    (Support::Tables, 0x60000, 0x4000),
    (Support::Stacks, 0x64000, 0x4000),
];
/// In different elements of interleaved memory, as paced accesses and exchanges need.
const ADDRESSES: [u32; 2] = [0x80000, 0xa0000];

type About<'a> = (&'a str, &'a str);

fn everywhere(value: u32) -> PerTile {
    vec![(0, value)].try_into().expect("it starts at tile 0")
}

fn words(shape: [usize; 2], grid: &str) -> BufferType {
    let layout =
        format!("grid [{grid}], grain [1, 4], order [d0, d1]").parse().expect("it is a layout");
    BufferType { tensor: TensorType::new(DType::I32, shape), layout }
}

/// The input goes to the first buffer, and the output comes from the last.
fn rung(
    chip: &Target,
    (name, tests): About,
    types: &[BufferType],
    action: Option<Action>,
    input: &[u32],
) -> Rung {
    let tiles = types.iter().map(|ty| ty.layout.tiles()).max().unwrap_or(1);
    let port = |name: &str, buffer: usize| {
        vec![Port { name: name.into(), ty: types[buffer].tensor.clone() }]
    };
    let buffer = |(owner, ty): (usize, &BufferType)| Buffer {
        name: ["x", "y"][owner].into(),
        ty: ty.clone(),
        owner,
        addresses: everywhere(ADDRESSES[owner]),
    };
    let last = types.len() - 1;
    let actions = [
        Some(Action::FromHost { input: 0, buffer: 0 }),
        action,
        Some(Action::ToHost { output: 0, buffer: last }),
    ];
    let reserve = |(purpose, address, bytes)| Reservation {
        purpose,
        bytes: everywhere(bytes),
        addresses: everywhere(address),
    };
    let package = Package {
        target: chip.clone().on_tiles(tiles).expect("the chip has them"),
        inputs: port("x", 0),
        outputs: port("y", last),
        interface: Default::default(),
        entries: ipu_package::Entry::only(),
        states: Vec::new(),
        vertices: Vec::new(),
        buffers: types.iter().enumerate().map(buffer).collect(),
        reservations: RESERVED.map(reserve).into(),
        launches: Vec::new(),
        work: Vec::new(),
        phases: Vec::new(),
        is_overlaid: Vec::new(),
        steps: actions
            .into_iter()
            .flatten()
            .map(|action| Step { name: name.into(), action })
            .collect(),
        repeats: Vec::new(),
        weights: Vec::new(),
    };
    let bytes: Vec<u8> = input.iter().flat_map(|word| word.to_le_bytes()).collect();
    let inputs = vec![Tensor::from_bytes(types[0].tensor.clone(), bytes)];
    Rung { name: name.into(), tests: tests.into(), package, inputs }
}

/// Each word is its own place, counted from 1.
fn counting([rows, columns]: [usize; 2]) -> Vec<u32> {
    (1..=(rows * columns) as u32).collect()
}

pub(super) fn round_trip(chip: &Target, about: About, shape: [usize; 2]) -> Rung {
    rung(chip, about, &[words(shape, &format!("d0:{}", shape[0]))], None, &counting(shape))
}

/// Every receiver's bytes come back. What a tile would copy for itself stays zero.
pub(super) fn exchange(chip: &Target, about: About, shape: [usize; 2], grids: [&str; 2]) -> Rung {
    let [from, to] = grids.map(|grid| words(shape, grid));
    let copies = to.layout.copies();
    let fetched = if copies == 1 {
        to.clone()
    } else {
        words([copies, shape[0] * shape[1]], &format!("d0:{copies}"))
    };
    let action = Action::Exchange { phase: 0, moves: vec![(0, 1)] };
    let mut rung = rung(chip, about, &[from.clone(), fetched], Some(action), &counting(shape));
    let traffic = ipu_exchange::traffic_between(&from, &View::Same, &to, &chip.exchange);
    rung.package.phases.push(ipu_exchange::scheduled(vec![traffic], &rung.package.target).into());
    rung.package.is_overlaid.push(false);
    rung
}

/// One call on tile 0. Its table has the addresses of the output and of the input.
pub(super) fn vertex(
    chip: &Target,
    about: About,
    assembly: &str,
    input: &[u32],
    outputs: usize,
) -> Rung {
    let types = [input.len(), outputs].map(|count| words([1, count], ""));
    let action = Action::Compute { vertex: 0, launch: 0, operands: vec![1, 0] };
    let mut rung = rung(chip, about, &types, Some(action), input);
    rung.package.vertices.push(Vertex {
        name: about.0.into(),
        definition: String::new(),
        role: Role::Plain,
        code: assemble_object(assembly, &chip.amp_flags()).expect("the rung assembles"),
        merges_words: false,
        bindings: vec![(0, Binding::Address(0)), (1, Binding::Address(1))],
    });
    let call = Call { table: vec![0; 2], cycles: 0, slow_cycles: 0 };
    rung.package.launches.push(Launch { variants: vec![vec![call]], of_tile: vec![0] });
    rung
}
