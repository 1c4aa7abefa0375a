//! Lowers planned nn graphs to compute sets and exchanges.
//!
//! Lowering decides no layout. It fuses elementwise chains, picks each op's
//! kernel, gathers neighbouring moves into one exchange phase, and emits identical
//! layers once.

mod accumulator;
mod builder;
mod clears;
mod epilogues;
mod fusion;
mod kernels;
mod repeat;
mod room;
mod state;

use builder::Builder;
use fusion::Fused;
use ipu_layout::View;
use ipu_machine::Target;
use ipu_nn::{Error, Graph, Loop, Node, NodeId, Op, Rolled};
use ipu_tile::{Action, BufferId, BufferType, Geometry, Kernel, Program};

/// This lowering, as the planner sees it.
pub struct NnToTile;

impl ipu_costs::Lowering for NnToTile {
    fn back_end(&self) -> &dyn ipu_costs::BackEnd {
        &ipu_tile_to_llvm::Ipu21
    }

    fn check(&self, graph: &Graph) -> Result<(), Error> {
        kernels::check_lowerings(graph)
    }

    fn kernel_of(
        &self,
        op: &Op,
        inputs: &[&BufferType],
        output: &BufferType,
        target: &Target,
    ) -> Result<(Kernel, Geometry), String> {
        kernels::kernel_of(op, inputs, output, target)
    }

    fn lower(&self, graph: &Graph, target: &Target) -> Result<Program, Error> {
        lower(graph, target)
    }
}

/// Lowers a graph in which every op that depends on an input has a layout.
pub fn lower(graph: &Graph, target: &Target) -> Result<Program, Error> {
    let Rolled { graph, loops } = &graph.rolled();
    let mut fused_into_user = fusion::fused_into_user(graph, target);
    // Only an operand's scale can be an argument.
    loops
        .iter()
        .flat_map(|rolled| rolled.scales.keys())
        .for_each(|&id| fused_into_user[id] = false);
    let mut lowering = Lowering {
        graph,
        loops,
        target,
        builder: Builder::default(),
        known_ahead: graph.known_ahead(),
        fused_into_user,
        values: Vec::new(),
    };
    lowering.declare_states()?;
    for rolled in loops {
        lowering.nodes_before(rolled.nodes().start)?;
        lowering.repeat(rolled)?;
    }
    lowering.nodes_before(graph.nodes().len())?;
    let fetched = graph.outputs.iter().filter(|output| output.state().is_none());
    for (output, from) in fetched.zip(lowering.store_states()?) {
        lowering
            .builder
            .step(Action::ToHost { from, name: output.name.clone() }, &graph[output.node].location);
    }
    let mut program = lowering.builder.finish();
    clears::hoist(&mut program, target);
    program.check_on(target)?;
    Ok(program)
}

/// What a node has become.
enum Value {
    /// A node of the program's host graph.
    Host(NodeId),
    Buffer(BufferId),
    /// Nothing yet: its user takes it in, or asks for its buffer.
    Deferred,
}

struct Lowering<'a> {
    graph: &'a Graph,
    loops: &'a [Loop],
    target: &'a Target,
    builder: Builder,
    known_ahead: Vec<bool>,
    fused_into_user: Vec<bool>,
    values: Vec<Value>,
}

fn buffer_type(node: &Node) -> Result<BufferType, Error> {
    let unplanned = || {
        Error::invalid(
            &node.location,
            format!("{} has no layout; run ipu-plan first", node.op.name()),
        )
    };
    Ok(BufferType { tensor: node.ty.clone(), layout: node.layout.clone().ok_or_else(unplanned)? })
}

impl Lowering<'_> {
    fn nodes_before(&mut self, end: NodeId) -> Result<(), Error> {
        for id in self.values.len()..end {
            let value = self.node(id)?;
            self.values.push(value);
        }
        Ok(())
    }

    fn node(&mut self, id: NodeId) -> Result<Value, Error> {
        let node = &self.graph[id];
        if self.graph.state_loaded_by(id).is_some() {
            return Ok(Value::Deferred);
        } else if let Some(state) =
            self.state_distributed_by(id).and_then(|it| self.buffer_of_state(it))
        {
            return Ok(Value::Buffer(state));
        }
        let is_input = |id: NodeId| {
            matches!(self.graph[id].op, Op::Input { .. })
                && self.graph.state_loaded_by(id).is_none()
        };
        let is_cast_input = matches!(node.op, Op::Cast(_)) && is_input(node.operands[0]);
        if node.layout.is_none() && (self.known_ahead[id] || is_input(id) || is_cast_input) {
            let operands: Vec<_> =
                node.operands.iter().map(|&operand| self.host_node(operand)).collect();
            return self
                .builder
                .host()
                .push(node.op.clone(), &operands, &node.location)
                .map(Value::Host);
        }
        if self.fused_into_user[id]
            || fusion::scalar(self.graph, id).is_some()
            || self.starts_as_zeros(id)
        {
            return Ok(Value::Deferred);
        }
        self.produce(id).map(Value::Buffer)
    }

    fn host_node(&self, id: NodeId) -> NodeId {
        match self.values[id] {
            Value::Host(node) => node,
            _ => unreachable!("the placement rules give host ops host operands"),
        }
    }

    fn buffer(&mut self, id: NodeId) -> Result<BufferId, Error> {
        if let Value::Buffer(buffer) = self.values[id] {
            return Ok(buffer);
        }
        let buffer = self.produce(id)?;
        self.values[id] = Value::Buffer(buffer);
        Ok(buffer)
    }

    fn buffers(&mut self, ids: &[NodeId]) -> Result<Vec<BufferId>, Error> {
        ids.iter().map(|&id| self.buffer(id)).collect()
    }

    fn produce(&mut self, id: NodeId) -> Result<BufferId, Error> {
        let node = &self.graph[id];
        let (ty, location) = (buffer_type(node)?, &node.location);
        let view = match &node.op {
            Op::Distribute => {
                let from = self.host_node(node.operands[0]);
                return Ok(self.builder.distribute(from, self.known_ahead[id], ty, location));
            }
            Op::Transpose { permutation } => {
                let from = self.buffer(node.operands[0])?;
                return self.builder.transpose(from, permutation, ty, location);
            }
            Op::Concat { axis } => {
                let parts = self.buffers(&node.operands)?;
                return self.builder.concat(&parts, *axis, ty, location);
            }
            Op::Windows { windows, .. } => View::Windows(windows.clone()),
            Op::Relayout if !self.fused_into_user[node.operands[0]] => View::Same,
            Op::Reshape { .. } => View::Reshape,
            Op::Slice { starts, steps, .. } => {
                View::Slice { starts: starts.clone(), steps: steps.clone() }
            }
            _ => {
                let fused = Fused::ending_at(id, self.graph, &self.fused_into_user);
                let mut inputs = self.buffers(&fused.inputs)?;
                if let (Op::Contract { .. }, &[_, _, sums]) = (fused.op, &fused.inputs[..]) {
                    inputs[2] = self.accumulator(sums, location)?;
                }
                let types: Vec<_> =
                    inputs.iter().map(|&input| self.builder.type_of(input)).collect();
                let located =
                    |rule| Error::invalid(location, format!("{}: {rule}", fused.op.name()));
                let (kernel, geometry) =
                    kernels::select(fused.op, fused.expr, &types, &ty, self.target)
                        .map_err(located)?;
                let varies = |id| self.loops.iter().any(|rolled| rolled.scales.contains_key(id));
                let kernel = match fused.inputs.iter().chain([&id]).any(varies) {
                    true => kernel.for_any_scales(),
                    false => kernel,
                };
                return Ok(self.builder.compute(kernel, geometry, inputs, ty, location));
            }
        };
        let from = self.buffer(node.operands[0])?;
        self.builder.relayout(from, view, ty, location)
    }
}
