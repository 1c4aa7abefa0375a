//! Lowers planned nn graphs to compute sets and exchanges.
