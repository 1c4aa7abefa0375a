//! A terse way to build graphs, and to look at them.

use ipu_nn::{Binary, DType, Graph, Location, NodeId, Op, Output, Tensor, TensorType};
use ipu_ops::OpDefinition;
use ipu_ops::nn::{Reduce, Reduction};
use ipu_precision::{Precision, assign};
use std::collections::HashSet;

#[derive(Default)]
pub struct Builder {
    pub graph: Graph,
    /// A value for each input so far.
    pub inputs: Vec<Tensor>,
}

pub fn floats(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::from_f32(TensorType::new(DType::F32, shape), values)
}

impl Builder {
    pub fn push(&mut self, op: Op, operands: &[NodeId]) -> NodeId {
        let name = format!("{}{}", op.mnemonic(), self.graph.nodes().len());
        self.graph.push(op, operands, &Location::Name(name)).unwrap()
    }

    pub fn typed_input(&mut self, value: Tensor) -> NodeId {
        let op = Op::Input { name: format!("x{}", self.inputs.len()), ty: value.ty().clone() };
        self.inputs.push(value);
        self.push(op, &[])
    }

    pub fn input(&mut self, shape: &[usize], values: &[f32]) -> NodeId {
        self.typed_input(floats(shape, values))
    }

    pub fn constant(&mut self, shape: &[usize], values: &[f32]) -> NodeId {
        self.push(Op::Constant(floats(shape, values)), &[])
    }

    pub fn binary(&mut self, function: Binary, a: NodeId, b: NodeId) -> NodeId {
        self.push(Op::Binary(function), &[a, b])
    }

    pub fn with_scalar(&mut self, function: Binary, x: NodeId, value: f32) -> NodeId {
        let scalar = floats(&[], &[value]).cast(self.graph[x].ty.dtype);
        let scalar = self.push(Op::Constant(scalar), &[]);
        self.binary(function, x, scalar)
    }

    pub fn mean(&mut self, x: NodeId) -> NodeId {
        self.push(Reduce { kind: Reduction::Mean, axis: 1 }.into_op(), &[x])
    }

    pub fn product(&mut self, a: NodeId, b: NodeId) -> NodeId {
        self.push(Op::contract("ab,bc->ac".parse().unwrap()), &[a, b])
    }

    /// `x` times an identity matrix: a contraction whose result is easy to foresee.
    pub fn through_product(&mut self, x: NodeId) -> NodeId {
        let n = self.graph[x].ty.shape[1];
        let values: Vec<_> = (0..n * n).map(|i| f32::from(i % (n + 1) == 0)).collect();
        let identity = self.constant(&[n, n], &values);
        self.product(x, identity)
    }

    pub fn output(&mut self, node: NodeId) {
        let name = format!("y{}", self.graph.outputs.len());
        self.graph.outputs.push(Output { name, node });
    }

    /// The first output of `graph` on this builder's inputs.
    pub fn run(&self, graph: &Graph) -> Vec<f32> {
        ipu_reference::run(graph, &self.inputs).unwrap()[0].to_f32()
    }

    /// Checks the f16 program's value for `result`, with rewrites off and on.
    #[track_caller]
    pub fn gives(&mut self, result: NodeId, expected: &[f32]) {
        self.output(result);
        let target = ipu_machine::Target::named(ipu_machine::DEFAULT_TARGET, None).unwrap();
        let chip = ipu_rewrite::Chip::whole(&target);
        let (rewritten, _) = ipu_rewrite::rewrite(&self.graph, &Default::default(), chip).unwrap();
        for graph in [&self.graph, &rewritten] {
            let found = self.run(&checked(graph, Precision::F16));
            let is_close = |(a, b): (&f32, &f32)| {
                (a - b).abs() <= 1e-3 * b.abs() || (a.is_nan() && b.is_nan())
            };
            assert_eq!(found.len(), expected.len());
            assert!(found.iter().zip(expected).all(is_close), "{found:?} is not {expected:?}");
        }
    }

    /// The run-time ops of the first output's program, as in `"cast:f16 add:f16"`.
    pub fn program(&self, precision: Precision) -> String {
        listing(&checked(&self.graph, precision))
    }
}

pub fn listing(graph: &Graph) -> String {
    let nodes = graph.nodes().iter().zip(graph.known_ahead());
    let running = nodes.filter(|(node, known)| !known && !node.operands.is_empty());
    let ops = running.map(|(node, _)| format!("{}:{}", node.op.mnemonic(), node.ty.dtype));
    ops.collect::<Vec<_>>().join(" ")
}

/// Assigns types, and checks that the interface is kept and that no cast is wasted.
pub fn checked(graph: &Graph, precision: Precision) -> Graph {
    let assigned = assign(graph, precision).unwrap();
    let interface = |graph: &Graph| {
        let inputs = graph.inputs().map(|(name, id)| (name.to_owned(), graph[id].ty.clone()));
        let outputs = graph.outputs.iter().map(|it| (it.name.clone(), graph[it.node].ty.clone()));
        inputs.chain(outputs).collect::<Vec<_>>()
    };
    assert_eq!(interface(&assigned), interface(graph));
    let mut casts = HashSet::new();
    for node in assigned.nodes() {
        if let Op::Cast(to) = node.op {
            let from = &assigned[node.operands[0]];
            assert!(casts.insert((node.operands[0], to)), "a value is cast twice");
            assert_ne!(from.ty.dtype, to);
            let was_widened = from.op == Op::Cast(DType::F32)
                && assigned[from.operands[0]].ty.dtype == DType::F16;
            assert!(!(was_widened && to == DType::F16), "two casts cancel");
        }
    }
    assigned
}
