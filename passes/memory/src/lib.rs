//! Gives every buffer its address on every tile.
