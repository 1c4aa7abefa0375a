//! Static memory allocation for one tile.
