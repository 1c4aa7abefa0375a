//! Machine descriptions: tiles, memory map and cycle formulas.
