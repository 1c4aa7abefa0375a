//! Accesses that the chip makes in one cycle, and which must hit different elements.

use crate::{Action, Package, Role, Step};
use ipu_tensor::Support;
use itertools::Itertools;
use std::ops::Range;

impl Package {
    /// Checks one step on one tile for a clash in a memory element, which is a
    /// fault on the chip. `range_of` gives each buffer's addresses there.
    pub fn check_banks(
        &self,
        step: &Step,
        tile: usize,
        range_of: impl Fn(usize) -> Range<u32>,
    ) -> Result<(), String> {
        let memory = &self.target.memory;
        let name = |buffer: usize| &self.buffers[buffer].name;
        let (mut reads, mut writes) = step.action.accesses();
        [&mut reads, &mut writes]
            .into_iter()
            .for_each(|list| list.retain(|&buffer| self.buffers[buffer].is_on(tile)));

        let is_fetched = |purpose| matches!(purpose, Support::Code | Support::ExchangePrograms);
        for code in self.reservations.iter().filter(|it| is_fetched(it.purpose)) {
            let start = code.addresses.get(tile);
            let fetched = start..start.saturating_add(code.bytes.get(tile));
            if let Some(&buffer) = reads
                .iter()
                .chain(&writes)
                .find(|&&buffer| memory.share_an_element(&range_of(buffer), &fetched))
            {
                return Err(format!(
                    "bank conflict: {:?} shares a memory element with code",
                    name(buffer)
                ));
            }
        }
        let what = match step.action {
            Action::Exchange { .. } => "is sent from the memory element that receives",
            Action::Compute { vertex, .. } => match self.vertices[vertex].role {
                Role::Product { .. } => {
                    reads.truncate(1);
                    "streams from the memory element that holds the sums of"
                }
                Role::Paced => "is cast from the memory element that holds",
                _ => return Ok(()),
            },
            _ => return Ok(()),
        };
        let clashes = |&(&read, &written): &(&usize, &usize)| {
            memory.share_an_element(&range_of(read), &range_of(written))
        };
        match reads.iter().cartesian_product(&writes).find(clashes) {
            Some((&read, &written)) => {
                Err(format!("bank conflict: {:?} {what} {:?}", name(read), name(written)))
            }
            None => Ok(()),
        }
    }
}
