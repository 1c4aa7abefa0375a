//! Rewrites, checked against the reference interpreter.

mod attention;
mod graphs;
mod near_misses;
mod norms;
mod rules;
mod spellings;
mod support;
