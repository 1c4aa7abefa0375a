//! One tile: its memory, and what it holds there.

use crate::memory::Memory;
use crate::monitor::Shadow;
use crate::trace::Tracer;
use ipu_engine::{Core, Excesses, Halves, Saturation, chip};
use ipu_package::link::Segment;
use ipu_package::{Image, Package, Repeat};
use std::ops::Range;

/// Every step walks all of these, so what the fast engine seldom needs is boxed.
pub(crate) struct Tile {
    pub number: usize,
    pub memory: Memory,
    /// The address of the workers' stacks.
    pub stacks: u32,
    /// Of the step in hand.
    pub excesses: Excesses,
    /// Present in checked mode.
    pub shadow: Option<Box<Shadow>>,
    pub tracer: Option<Box<Tracer>>,
    pub image: Box<Image>,
    /// Only the instruction engine uses it.
    pub core: Box<Core>,
    pub record: Box<Record>,
}

/// What a run leaves to be told of one tile.
#[derive(Default)]
pub(crate) struct Record {
    /// What the instruction engine counted: the clock after each event, and all that was issued.
    pub clocks: Vec<u64>,
    pub instructions: u64,
    /// The events that raised the overflow flag.
    pub overflows: Vec<usize>,
    pub saturations: Vec<(usize, Saturation)>,
}

pub(crate) fn indices(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl chip::Tile for Tile {
    fn parts(&mut self) -> (&mut Core, &mut [u8]) {
        (&mut self.core, &mut self.memory)
    }
}

impl Tile {
    /// It has no memory yet.
    pub fn new(package: &Package, number: usize) -> Self {
        let (image, core) =
            (Box::new(package.image(number)), Box::new(Core::new(0, 0, &[], Halves::Chip)));
        let (memory, record, excesses) = Default::default();
        Self {
            number,
            memory,
            stacks: image.stacks,
            shadow: None,
            image,
            core,
            record,
            excesses,
            tracer: None,
        }
    }

    /// None, if they are out of range.
    #[inline]
    pub fn bytes_at(&self, address: u32, bytes: usize) -> &[u8] {
        self.memory.get(address as usize..).and_then(|it| it.get(..bytes)).unwrap_or_default()
    }

    pub fn write_words(&mut self, address: u32, words: &[u32]) -> Result<(), String> {
        let place =
            self.memory.get_mut(address as usize..).and_then(|it| it.get_mut(..4 * words.len()));
        place.map(|place| place.copy_from_slice(bytemuck::cast_slice(words))).ok_or_else(|| {
            format!("on tile {}, code or a table at {address:#x} is out of range", self.number)
        })
    }

    pub fn load(&mut self, linked: Result<Vec<Segment>, String>) -> Result<(), String> {
        let segments = linked.map_err(|why| format!("on tile {}, {why}", self.number))?;
        segments.iter().try_for_each(|it| self.write_words(it.address, &it.words))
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
        self.shadow.iter_mut().for_each(|it| it.keep_only_weights());
        (*self.record, self.tracer) = (Record::default(), None);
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
}
