//! Accesses that the chip makes in one cycle, and which must hit different elements.

use crate::{Action, Package, Step};
use ipu_tile::{Kernel, Support};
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

        for code in
            self.reservations.iter().filter(|reservation| reservation.purpose != Support::Stacks)
        {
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
        let (overread, what) = match step.action {
            Action::Exchange { .. } => (0, "is sent from the memory element that receives"),
            Action::Compute { vertex, .. }
                if matches!(self.vertices[vertex].kernel, Kernel::Amp(_)) =>
            {
                reads.truncate(1);
                (
                    self.target.amp.overread_bytes,
                    "streams from the memory element that holds the sums of",
                )
            }
            Action::Compute { vertex, .. }
                if matches!(self.vertices[vertex].kernel, Kernel::Paced { .. }) =>
            {
                (0, "is cast from the memory element that holds")
            }
            _ => return Ok(()),
        };
        let clashes = |&(&read, &written): &(&usize, &usize)| {
            let source = range_of(read);
            memory.share_an_element(
                &(source.start..source.end.saturating_add(overread)),
                &range_of(written),
            )
        };
        match reads.iter().cartesian_product(&writes).find(clashes) {
            Some((&read, &written)) => {
                Err(format!("bank conflict: {:?} {what} {:?}", name(read), name(written)))
            }
            None => Ok(()),
        }
    }
}
