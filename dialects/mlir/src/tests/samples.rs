//! Units that use every op, attribute and kind of location.

use crate::{Body, Unit};
use ipu_layout::{Layout, View};
use ipu_nn::{Binary, DType, Graph, Location, Op, Output, Tensor};
use ipu_nn::{TensorType, Unary, Weight, Window};
use ipu_ops::OpDefinition;
use ipu_ops::nn::{LayerNorm, OneHot, Reduce, Reduction, Softmax, Standardise};
use ipu_tile::{Action, Buffer, BufferType, Geometry, Move, Program, Reservation};
use ipu_tile::{Step, Storage, Support, Vertex};
use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
use strum::IntoEnumIterator;

pub fn unit(body: Body) -> Unit {
    Unit::new(body)
}

pub fn location(index: usize) -> Location {
    match index % 5 {
        0 => Location::Name(format!("/layer.{index}/\"é\"\n\0")),
        1 => Location::Unknown,
        2 => Location::File { path: "a b.mlir".into(), line: u32::MAX, column: index as u32 },
        3 => Location::Name(String::new()),
        _ => Location::File { path: "-".into(), line: 0, column: 0 },
    }
}

fn matrix() -> TensorType {
    TensorType::new(DType::F32, [4, 8])
}

fn layout(grid: &str) -> Layout {
    format!("grid [{grid}], grain [1, 4], order [d0, d1]").parse().unwrap()
}

fn weight(ty: TensorType, varint_bytes: Option<u64>) -> Op {
    let file = OsStr::from_bytes(b"not \xff utf-8.onnx").into();
    Op::Weight(Weight {
        file,
        offset: 1 << 40,
        varint_bytes,
        stored_as: None,
        hash: u64::MAX - 1,
        ty,
    })
}

fn constants() -> Vec<Tensor> {
    let of = |dtype, bytes: Vec<u8>| {
        Tensor::from_bytes(TensorType::new(dtype, [bytes.len() / DType::bytes(dtype)]), bytes)
    };
    // Signalling and negative NaNs, infinity, negative zero and the least subnormal.
    let singles = [0x7f80_0001u32, 0xffc0_1234, 0x7f80_0000, 0x8000_0000, 1, 0x3dcc_cccd];
    let halves = [0x7c01u16, 0xfe12, 0x7c00, 0x8000, 1, 0x2e66];
    vec![
        of(DType::F32, singles.map(u32::to_le_bytes).concat()),
        of(DType::F16, halves.map(u16::to_le_bytes).concat()),
        of(DType::I64, [i64::MIN, i64::MAX].map(i64::to_le_bytes).concat()),
        of(DType::U32, vec![0xff; 8]),
        of(DType::Bool, vec![1]),
        of(DType::Bool, vec![1; 11]),
        of(DType::Bool, vec![0; 9]),
        of(DType::Bool, vec![1, 0, 1]),
        of(DType::Bool, (0..19).map(|i| u8::from(i % 3 == 0)).collect()),
        of(DType::I32, vec![0xff; 64]),
        of(DType::F16, (0..=255).cycle().take(1024).collect()),
        Tensor::from_f32(TensorType::new(DType::F32, []), &[-0.0]),
    ]
}

pub fn graph() -> Graph {
    let mut graph = Graph::default();
    let mut add = |op, operands: &[usize], layout| {
        graph.push_placed(op, operands, layout, &location(graph.nodes().len())).unwrap()
    };
    let x = add(Op::Input { name: "x".into(), ty: matrix() }, &[], None);
    let ids = add(Op::Input { name: "".into(), ty: TensorType::new(DType::I64, [3]) }, &[], None);
    let placed = add(Op::Distribute, &[x], Some(layout("d0:4")));
    let moved = add(Op::Relayout, &[placed], Some(layout("*:3, d1:2")));
    let mut add = |op, operands: &[usize]| add(op, operands, None);
    let row = add(weight(TensorType::new(DType::F32, [8]), None), &[]);
    add(weight(TensorType::new(DType::I32, [2]), Some(7)), &[]);
    constants().into_iter().for_each(|tensor| _ = add(Op::Constant(tensor), &[]));
    Unary::iter().for_each(|function| _ = add(Op::Unary(function), &[x]));
    for function in Binary::iter() {
        add(Op::Binary(function), &if function == Binary::And { [ids, ids] } else { [x, row] });
    }
    Reduction::iter().for_each(|kind| _ = add(Reduce { kind, axis: 1 }.into_op(), &[x]));
    for partials in [None, Some(1), Some(2)] {
        add(Op::Contract { axes: "mk,nk->nm".parse().unwrap(), partials, wide: false }, &[x, x]);
        add(Op::Gather { axis: 1, partials }, &[x, ids]);
    }
    for epsilon in [1e-12, 0.0, f32::from_bits(1)] {
        add(LayerNorm { epsilon }.into_op(), &[x, row, row]);
        add(Standardise { mean: -0.25, epsilon, centred: epsilon == 0.0 }.into_op(), &[x]);
    }
    add(Op::Cast(DType::F16), &[x]);
    let condition = add(Op::Cast(DType::Bool), &[x]);
    add(Op::Select, &[condition, x, row]);
    let windows = vec![Window { axis: 1, stride: 2, dilation: 3, before: 4 }];
    add(Op::Windows { windows, shape: vec![4, 2, 5] }, &[x]);
    let scalar = add(Op::Constant(Tensor::from_f32(TensorType::new(DType::F32, []), &[2.0])), &[]);
    add(OneHot { axis: 0, depth: 5 }.into_op(), &[ids, scalar, scalar]);
    add(Op::SumPartials, &[x]);
    add(Softmax::along(1).into_op(), &[x]);
    add(Op::Transpose { permutation: vec![1, 0] }, &[x]);
    add(Op::Reshape { shape: vec![2, 16] }, &[x]);
    add(Op::Slice { starts: vec![3, 1], steps: vec![-1, i64::MIN], shape: vec![2, 1] }, &[x]);
    add(Op::Concat { axis: 1 }, &[x, x, x]);
    let output = |(name, node): (&str, _)| Output { name: name.into(), node };
    graph.outputs = [("y", moved), ("x", x), ("y again", moved)].map(output).into();
    graph
}

/// Buffers 2 and 3 are first used in the opposite order, and buffer 4 never.
pub fn program() -> Program {
    let mut host = Graph::default();
    let x = host.push(Op::Input { name: "x".into(), ty: matrix() }, &[], &location(0)).unwrap();
    let stored = host.push(weight(matrix(), None), &[], &location(1)).unwrap();
    let derived = host.push(Op::Unary(Unary::Erf), &[stored], &location(2)).unwrap();
    let per_tile = |text: &str| text.parse().unwrap();
    let buffers = [
        ("d0:4", Storage::Own(Some(per_tile("0: 0x80000, 3: 0xffffffff")))),
        ("d0:4", Storage::Own(None)),
        ("d1:2", Storage::Own(None)),
        ("d0:4", Storage::View(0)),
        ("", Storage::Own(None)),
    ];
    let actions = [
        Action::FromHost { from: x, to: 0 },
        Action::Preload { from: derived, to: 1 },
        Action::Compute { vertex: 1, geometry: Geometry::Aligned, inputs: vec![1, 0], output: 3 },
        Action::ToHost { from: 3, name: "z".into() },
        Action::Compute { vertex: 0, geometry: Geometry::Padding, inputs: vec![], output: 2 },
        Action::Exchange(vec![
            Move { from: 3, to: 2, view: View::Same },
            Move { from: 1, to: 0, view: "slice [3:-1, 0:1]".parse().unwrap() },
        ]),
        Action::Exchange(Vec::new()),
        Action::ToHost { from: 2, name: "a".into() },
    ];
    let vertex = |name: &str, kernel: &str, code_bytes| Vertex {
        name: name.into(),
        kernel: kernel.parse().unwrap(),
        code_bytes,
    };
    let reservation = |purpose| Reservation {
        purpose,
        bytes: per_tile("0: 8, 2: 0"),
        addresses: per_tile("0: 4"),
    };
    let buffer = |(index, (grid, storage))| Buffer {
        ty: BufferType { tensor: matrix(), layout: layout(grid) },
        storage,
        location: location(index),
    };
    let step = |(index, action)| Step { action, location: location(index) };
    Program {
        states: Vec::new(),
        entries: Vec::new(),
        host,
        vertices: vec![
            vertex("zero f32", "zero f32", Some(u32::MAX)),
            vertex("mask", "map add(mul($0:f32, -inf:f32), sub($1:f32, 1e-45:f32))", None),
        ],
        buffers: buffers.into_iter().enumerate().map(buffer).collect(),
        steps: actions.into_iter().enumerate().map(step).collect(),
        repeats: Vec::new(),
        reservations: [Support::Code, Support::Stacks].map(reservation).into(),
    }
}
