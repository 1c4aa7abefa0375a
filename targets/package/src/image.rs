//! Where a tile's vertices, call sites and tables lie.
//!
//! Its reservation for code holds the runtime, each vertex that it calls, and then the call sites.
//! Call sites and tables are in the order of the steps.

use crate::{Action, Package};
use ipu_isa::convention::{CALL_SITE_BYTES, TABLE_LIMIT};
use ipu_tile::Support;
use std::ops::Range;

/// The addresses on one tile.
pub struct Image {
    /// Of each vertex that the tile calls.
    pub vertices: Vec<Option<u32>>,
    /// For each step, of its first call site and of its first table.
    pub steps: Vec<(u32, u32)>,
    /// Of worker 0's stack.
    pub stacks: u32,
}

impl Package {
    /// What a tile sets aside for one purpose.
    pub fn reserved(&self, purpose: Support, tile: usize) -> Range<u32> {
        let own = self.reservations.iter().find(|reservation| reservation.purpose == purpose);
        let start = own.map_or(0, |it| it.addresses.get(tile));
        start..start.saturating_add(own.map_or(0, |it| it.bytes.get(tile)))
    }

    /// The bytes of code and of tables that a tile needs, apart from any loops' own.
    pub fn image_bytes(&self, tile: usize) -> (u64, u64) {
        let (_, [code, tables]) = self.lay_out(tile, [0, 0]);
        (code, tables)
    }

    /// The package must have been verified.
    pub fn image(&self, tile: usize) -> Image {
        let starts =
            [Support::Code, Support::Tables].map(|it| self.reserved(it, tile).start.into());
        self.lay_out(tile, starts).0
    }

    /// Also gives where the code and the tables end.
    fn lay_out(&self, tile: usize, [mut code, mut tables]: [u64; 2]) -> (Image, [u64; 2]) {
        let calls = self.steps.iter().map(|step| match step.action {
            Action::Compute { vertex, launch, .. } => (vertex, self.launches[launch].calls(tile)),
            _ => (0, &[][..]),
        });
        let (mut vertices, mut steps) = (vec![None; self.vertices.len()], Vec::new());
        code += u64::from(self.target.code.runtime_bytes.next_multiple_of(8));
        for (vertex, _) in calls.clone().filter(|(_, calls)| !calls.is_empty()) {
            if vertices[vertex].is_none() {
                vertices[vertex] = Some(code as u32);
                code += self.vertices[vertex].code.bytes().next_multiple_of(8) as u64;
            }
        }
        for (_, calls) in calls {
            steps.push((code as u32, tables as u32));
            code += calls.len() as u64 * u64::from(CALL_SITE_BYTES);
            tables += calls.iter().map(|call| 4 * call.table.len() as u64).sum::<u64>();
        }
        (
            Image { vertices, steps, stacks: self.reserved(Support::Stacks, tile).start },
            [code, tables],
        )
    }
}

/// The package must have passed the check of its references.
pub(crate) fn check(package: &Package) -> Result<(), String> {
    for vertex in &package.vertices {
        let last =
            package.target.memory.executable.range.end.saturating_sub(vertex.code.bytes() as u32);
        vertex.code.link(last & !7).map_err(|why| format!("in vertex {:?}, {why}", vertex.name))?;
    }
    for tile in 0..package.target.tiles {
        let ((code, tables), stacks) =
            (package.image_bytes(tile), package.target.memory.stack_bytes.into());
        for (purpose, needed) in
            [(Support::Stacks, stacks), (Support::Code, code), (Support::Tables, tables)]
        {
            let range = package.reserved(purpose, tile);
            if (range.len() as u64) < needed {
                return Err(format!(
                    "tile {tile} reserves {} bytes for {purpose}, and needs {needed}",
                    range.len()
                ));
            } else if !range.start.is_multiple_of(8)
                || purpose == Support::Tables && range.end > TABLE_LIMIT
            {
                return Err(format!(
                    "on tile {tile}, {purpose} cannot lie at {:#x}..{:#x}",
                    range.start, range.end
                ));
            }
        }
    }
    Ok(())
}
