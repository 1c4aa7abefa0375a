//! Chooses a grid and layouts for each nn op, by cycles.
