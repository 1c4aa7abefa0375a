//! State: tensors of a module that stay on the chip from run to run.
//!
//! A graph stays pure. What its function finds in a state is a further input, and what it leaves
//! there a further output. Both have a name that no port of a model may have.

use crate::{Error, Graph, Location, NodeId, Op, Output, TensorType};

const PREFIX: &str = "nn.state @";

/// What a graph calls the input and the output that stand for a state.
pub fn port_of_state(state: &str) -> String {
    format!("{PREFIX}{state}")
}

/// The state that an input or an output stands for, if it does.
pub fn state_of_port(port: &str) -> Option<&str> {
    port.strip_prefix(PREFIX)
}

impl Output {
    /// The state that it is stored in. If there is none, the host fetches it.
    pub fn state(&self) -> Option<&str> {
        state_of_port(&self.name)
    }
}

impl Graph {
    /// The state whose value a node is, as the function finds it.
    pub fn state_loaded_by(&self, id: NodeId) -> Option<&str> {
        match &self[id].op {
            Op::Input { name, .. } => state_of_port(name),
            _ => None,
        }
    }

    /// The same, for a node on the host or on tiles.
    pub fn state_read_as(&self, id: NodeId) -> Option<&str> {
        self.state_loaded_by(if self[id].op == Op::Distribute { self[id].operands[0] } else { id })
    }

    /// The name and type of what it loads, and then of what it stores.
    pub fn states(&self) -> impl Iterator<Item = (&str, &TensorType)> {
        let ports = self.inputs().chain(self.outputs.iter().map(|it| (&*it.name, it.node)));
        ports.filter_map(|(port, id)| Some((state_of_port(port)?, &self.nodes().get(id)?.ty)))
    }
}

/// Makes ports of a function's loads and stores, as they are met.
#[derive(Default)]
pub struct Stores(Vec<Output>);

impl Stores {
    /// What the state holds by now.
    pub fn load(
        &self,
        graph: &mut Graph,
        (state, ty): (&str, TensorType),
        location: &Location,
    ) -> Result<NodeId, Error> {
        let name = port_of_state(state);
        let stored = self.0.iter().find(|it| it.name == name).map(|it| it.node);
        let known = stored.or_else(|| graph.inputs().find(|it| it.0 == name).map(|it| it.1));
        known.map_or_else(|| graph.push(Op::Input { name, ty }, &[], location), Ok)
    }

    /// It takes the place of any earlier store to that state.
    pub fn store(&mut self, state: &str, node: NodeId) {
        let name = port_of_state(state);
        match self.0.iter_mut().find(|it| it.name == name) {
            Some(earlier) => earlier.node = node,
            None => self.0.push(Output { name, node }),
        }
    }

    /// They follow the function's own outputs.
    pub fn into_outputs(self) -> Vec<Output> {
        self.0
    }
}
