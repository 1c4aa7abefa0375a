//! State: tensors of a module that stay on the chip from run to run.
//!
//! A graph stays pure. What its function finds in a state is a further input, and what it leaves
//! there a further output. Both have a name that no port of a model may have.

use crate::{Graph, NodeId, Op, Output, TensorType};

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

    /// The name and type of what it loads, and then of what it stores.
    pub fn states(&self) -> impl Iterator<Item = (&str, &TensorType)> {
        let ports = self.inputs().chain(self.outputs.iter().map(|it| (&*it.name, it.node)));
        ports.filter_map(|(port, id)| Some((state_of_port(port)?, &self.nodes().get(id)?.ty)))
    }
}
