//! One tile: its memory and the vertices that run on it.

use crate::Mode;
use crate::jit::Entry;
use crate::monitor::{Fault, Monitor, Operand, Shadow};
use ipu_nn::DType;
use ipu_package::{Package, Repeat, Step};
use ipu_tile::Launch;
use std::ops::Range;

pub(crate) struct Tile {
    pub number: usize,
    /// Indexed by address. Pages that are never touched cost the host nothing.
    pub memory: memmap2::MmapMut,
    /// Present in checked mode.
    pub shadow: Option<Shadow>,
}

pub(crate) fn indices(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Tile {
    pub fn new(package: &Package, number: usize, mode: Mode) -> Result<Self, String> {
        let size = package.target.memory.addresses().end as usize;
        let no_room = |error| format!("cannot allocate tile {number}: {error}");
        let memory = memmap2::MmapMut::map_anon(size).map_err(no_room)?;
        let shadow = (mode == Mode::Checked).then(|| {
            let elements = package.buffers.iter().map(|buffer| buffer.ty.tensor.dtype.bytes());
            Shadow::new(size, elements.fold(DType::F16.bytes(), usize::min))
        });
        Ok(Self { number, memory, shadow: shadow.transpose().map_err(no_room)? })
    }

    /// The addresses of a buffer here, if they are addresses of a tile.
    pub fn range_of(&self, package: &Package, buffer: usize) -> Result<Range<u32>, String> {
        let (range, all) =
            (package.buffers[buffer].range_on(self.number), package.target.memory.addresses());
        if all.start <= range.start && range.end <= all.end {
            return Ok(range);
        }
        Err(format!(
            "on tile {}, {:?} at {:#x} is out of range",
            self.number, package.buffers[buffer].name, range.start
        ))
    }

    /// Writes a whole shard from the host.
    pub fn fill(&mut self, package: &Package, buffer: usize, bytes: &[u8]) -> Result<(), String> {
        let range = indices(&self.range_of(package, buffer)?);
        self.memory[range.clone()].copy_from_slice(bytes);
        let written = self
            .shadow
            .as_mut()
            .map_or(Ok(()), |shadow| shadow.write(range, package.buffers[buffer].owner));
        written.map_err(|fault| {
            format!("on tile {}, the host {}", self.number, fault.describe(package))
        })
    }

    pub fn forget_last_run(&mut self) {
        self.shadow.iter_mut().for_each(Shadow::keep_only_weights);
    }

    /// In checked mode, a trip may read nothing of the one before but its carried values.
    pub fn forget_last_trip(
        &mut self,
        package: &Package,
        repeat: &Repeat,
        scratch: &[usize],
    ) -> Result<(), String> {
        let Some(mut shadow) = self.shadow.take() else { return Ok(()) };
        let carried = repeat
            .carried
            .iter()
            .flat_map(|&(initial, next)| [(initial, None), (next, Some(initial))]);
        for (buffer, heir) in carried.chain(scratch.iter().map(|&buffer| (buffer, None))) {
            if package.buffers[buffer].is_on(self.number) {
                shadow.hand_over(indices(&self.range_of(package, buffer)?), buffer, heir);
            }
        }
        self.shadow = Some(shadow);
        Ok(())
    }

    /// `scales` replace the last arguments of each call.
    pub fn compute(
        &mut self,
        package: &Package,
        step: &Step,
        entry: Entry,
        launch: &Launch,
        operands: &[usize],
        scales: &[i8],
    ) -> Result<(), String> {
        let (number, calls) = (self.number, launch.calls(self.number));
        if calls.is_empty() {
            return Ok(());
        }
        let located = |why: String| format!("{:?}, on tile {number}: {why}", step.name);
        let mut monitor = Monitor::default();
        if self.shadow.is_some() {
            package
                .check_banks(step, number, |buffer| package.buffers[buffer].range_on(number))
                .map_err(located)?;
            for &buffer in operands {
                monitor.operands.push(Operand {
                    range: indices(&self.range_of(package, buffer)?),
                    owner: package.buffers[buffer].owner,
                });
            }
            monitor.shadow = self.shadow.take();
        }
        let mut arguments = Vec::new();
        for call in calls {
            arguments.clear();
            arguments.extend(call.arguments(
                operands.iter().map(|&buffer| package.buffers[buffer].addresses.get(number)),
            ));
            arguments.truncate(arguments.len() - scales.len());
            arguments.extend(scales.iter().map(|&scale| i32::from(scale)));
            monitor = entry.call(&mut self.memory, &arguments, monitor);
        }
        self.shadow = monitor.shadow;
        match monitor.fault {
            None => Ok(()),
            // The input is at fault, and not the tile that happened to notice.
            Some(Fault::BadIndex(index)) => {
                let (rows, indices) =
                    (calls[0].table_rows(), &package.buffers[operands[operands.len() - 1]].name);
                Err(format!(
                    "{:?}: index {index} in {indices:?} is out of range for a table of {rows} rows",
                    step.name
                ))
            }
            Some(fault) => Err(located(format!("a vertex {}", fault.describe(package)))),
        }
    }
}
