//! Where things lie on every tile, in tables that are quick to walk from tile to tile.

use crate::tile::Tile;
use ipu_package::Package;
use std::sync::OnceLock;

/// Each table is made when it is first needed.
pub(crate) struct Addresses<'p> {
    package: &'p Package,
    buffers: Vec<OnceLock<Shards>>,
    /// For each step.
    sites: Vec<OnceLock<Vec<Site>>>,
}

/// Where a compute step's parts lie on one tile.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    /// Of its first call.
    pub code: u32,
    pub table: u32,
    pub vertex: u32,
}

/// Those of one buffer.
pub(crate) struct Shards {
    /// For each tile.
    pub starts: Vec<u32>,
    /// Of the largest.
    bytes: usize,
}

impl Shards {
    /// What is set aside for a tile's shard. Nothing, if that is out of range.
    #[inline]
    pub fn room_on<'t>(&self, tile: &'t Tile) -> &'t [u8] {
        tile.bytes_at(self.starts[tile.number], self.bytes)
    }
}

impl<'p> Addresses<'p> {
    pub fn new(package: &'p Package) -> Self {
        Self {
            package,
            buffers: package.buffers.iter().map(|_| OnceLock::new()).collect(),
            sites: package.steps.iter().map(|_| OnceLock::new()).collect(),
        }
    }

    pub fn of_buffer(&self, buffer: usize) -> &Shards {
        self.buffers[buffer].get_or_init(|| {
            let (it, tiles) = (&self.package.buffers[buffer], 0..self.package.target.tiles);
            let starts = tiles.map(|tile| it.addresses.get(tile)).collect();
            Shards { starts, bytes: it.ty.bytes_per_tile() }
        })
    }

    pub fn of_step(&self, (step, vertex): (usize, usize), tiles: &[Tile]) -> &[Site] {
        let site = |Tile { image, .. }: &Tile| {
            let ipu_package::Site { code, table, .. } = image.steps[step];
            Site { code, table, vertex: image.vertices[vertex].unwrap_or(0) }
        };
        self.sites[step].get_or_init(|| tiles.iter().map(site).collect())
    }
}
