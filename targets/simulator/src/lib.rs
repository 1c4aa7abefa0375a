//! Runs a package on simulated tiles.
