//! An e-graph that remembers which node of the input each term stands in for.

use crate::term::{self, EGraph, Term};
use egg::{Id, Language};
use ipu_nn::{Graph, NodeId, Op};
use std::collections::HashMap;

/// The node of the input that gives a term its name and its place in the order.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub node: NodeId,
    /// When the term was added. The input's own terms come first, in its order.
    pub age: usize,
}

pub struct Equalities {
    pub egraph: EGraph,
    /// The class that each node of the input was put in.
    pub classes: Vec<Id>,
    attributes: HashMap<Op, Id>,
    origins: HashMap<Term, Origin>,
}

impl Equalities {
    pub fn new(graph: &Graph) -> Self {
        let mut this = Self {
            egraph: EGraph::default(),
            classes: Vec::new(),
            attributes: HashMap::new(),
            origins: HashMap::new(),
        };
        for (id, node) in graph.nodes().iter().enumerate() {
            let operands = node.operands.iter().map(|&operand| this.classes[operand]).collect();
            let class = this.add(&node.op, operands, id);
            this.classes.push(class);
        }
        this.rebuild();
        this
    }

    /// Adds a well-typed op.
    pub fn add(&mut self, op: &Op, mut children: Vec<Id>, origin: NodeId) -> Id {
        if !matches!(op, Op::Unary(_) | Op::Binary(_)) {
            children.push(self.add_attributes(op));
        }
        let term = Term::Op(op.mnemonic().into(), children);
        let age = self.size();
        let class = self.egraph.add(term.clone());
        if self.size() > age {
            self.origins.entry(term).or_insert(Origin { node: origin, age });
        }
        class
    }

    /// As `add`, but joins two reshapes or two transposes of a weight. No rule does that, so rules
    /// that carry a weight to and fro would never come back to a term that they had made before.
    pub fn add_composed(&mut self, op: &Op, children: Vec<Id>, origin: NodeId) -> Id {
        let (mut op, mut weight) = match children[..] {
            [child] if term::facts(&self.egraph, child).known_ahead => (op.clone(), child),
            _ => return self.add(op, children, origin),
        };
        let (inner, operands) = term::decode(&self.egraph, &self.egraph[weight].nodes[0])
            .expect("an operand is a tensor");
        match (&mut op, &*inner) {
            (Op::Reshape { .. }, Op::Reshape { .. }) => weight = operands[0],
            (Op::Transpose { permutation }, Op::Transpose { permutation: first }) => {
                permutation.iter_mut().for_each(|axis| *axis = first[*axis]);
                weight = operands[0];
            }
            _ => {}
        }
        match &op {
            Op::Reshape { shape } if *shape == term::facts(&self.egraph, weight).ty.shape => weight,
            Op::Transpose { permutation } if permutation.is_sorted() => weight,
            _ => self.add(&op, vec![weight], origin),
        }
    }

    fn add_attributes(&mut self, op: &Op) -> Id {
        // Two inputs are different values even if they look alike.
        if let Some(&class) = self.attributes.get(op).filter(|_| !matches!(op, Op::Input { .. })) {
            return class;
        }
        let index = self.egraph.analysis.ops.len();
        self.egraph.analysis.ops.push(op.clone());
        let class = self.egraph.add(Term::Attributes(index));
        self.attributes.insert(op.clone(), class);
        class
    }

    /// How many terms have been added.
    pub fn size(&self) -> usize {
        self.egraph.nodes().len()
    }

    /// Restores the invariants after unions. Of two terms that become one, the older origin stays.
    pub fn rebuild(&mut self) {
        self.egraph.rebuild();
        let is_stale = |term: &Term| term.any(|child| self.egraph.find(child) != child);
        let stale: Vec<_> = self.origins.extract_if(|term, _| is_stale(term)).collect();
        for (term, origin) in stale {
            let term = term.map_children(|child| self.egraph.find(child));
            let kept = self.origins.entry(term).or_insert(origin);
            if origin.age < kept.age {
                *kept = origin;
            }
        }
    }

    /// The origin of an op in the rebuilt e-graph.
    pub fn origin(&self, term: &Term) -> Origin {
        self.origins[term]
    }
}
