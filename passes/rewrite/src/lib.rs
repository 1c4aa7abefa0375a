//! Algebraic rewrites of nn graphs, on an e-graph.
