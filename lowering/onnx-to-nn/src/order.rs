//! Checks that each value is defined once, and orders nodes after their operands.

use crate::functions::Node;
use ipu_nn::{Error, Location};
use std::collections::HashMap;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    OnPath,
    Done,
}

/// `given` names the inputs and initializers. Nodes that are in order already stay so.
pub fn sorted<'a>(
    nodes: Vec<Node>,
    given: impl Iterator<Item = &'a str>,
) -> Result<Vec<Node>, Error> {
    let order = order(&nodes, &given.collect::<Vec<_>>())?;
    let mut nodes: Vec<_> = nodes.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|index| nodes[index].take()).collect())
}

fn order(nodes: &[Node], given: &[&str]) -> Result<Vec<usize>, Error> {
    let producers = producers(nodes, given.iter().copied())?;
    let mut states = vec![State::Waiting; nodes.len()];
    let mut order = Vec::with_capacity(nodes.len());
    for root in 0..nodes.len() {
        if states[root] == State::Done {
            continue;
        }
        // An explicit stack, since a model may be any number of nodes deep.
        let mut path = vec![(root, nodes[root].reads())];
        while let Some((index, operands)) = path.last_mut() {
            let node = &nodes[*index];
            states[*index] = State::OnPath;
            let Some(name) = operands.next() else {
                states[*index] = State::Done;
                order.push(*index);
                path.pop();
                continue;
            };
            let error = |problem| {
                let location = Location::Name(node.proto.label().into());
                Error::invalid(&location, format!("its operand {name:?} {problem}"))
            };
            if let Some(producer) =
                *producers.get(&**name).ok_or_else(|| error("is not defined"))?
            {
                match states[producer] {
                    State::Waiting => path.push((producer, nodes[producer].reads())),
                    State::OnPath => return Err(error("depends on itself: the graph has a cycle")),
                    State::Done => {}
                }
            }
        }
    }
    Ok(order)
}

/// For each value, the node that computes it, unless it is given.
fn producers<'a>(
    nodes: &'a [Node],
    given: impl Iterator<Item = &'a str>,
) -> Result<HashMap<&'a str, Option<usize>>, Error> {
    let computed = nodes.iter().enumerate().flat_map(|(index, node)| {
        let names = node.proto.output.iter().filter(|name| !name.is_empty());
        names.map(move |name| (name.as_str(), Some(index)))
    });
    let mut producers = HashMap::new();
    for (name, producer) in given.map(|name| (name, None)).chain(computed) {
        if producers.insert(name, producer).is_some() {
            return Err(Error::invalid(&Location::Name(name.into()), "is defined twice"));
        }
    }
    Ok(producers)
}
