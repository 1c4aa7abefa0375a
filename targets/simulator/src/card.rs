//! A whole card that runs an exported image, and a host that drives it as ipu-stack's does.
//! Neither knows anything of a package.

use crate::Observer;
use crate::trace::Tracer;
use crate::workers::Workers;
use ipu_engine::chip::{self, Rest};
use ipu_engine::{Core, Halves, Issued, Leg};
use ipu_export::{Application, Call, Slice};
use ipu_machine::{Physical, Target};

struct Tile {
    core: Core,
    memory: memmap2::MmapMut,
    tracer: Option<Tracer>,
}

impl chip::Tile for Tile {
    fn parts(&mut self) -> (&mut Core, &mut [u8]) {
        (&mut self.core, &mut self.memory)
    }
}

/// Every tile of a chip, and the host's pages.
pub struct Card<'c> {
    target: &'c Target,
    tiles: Vec<Tile>,
    pages: Vec<u8>,
    workers: Workers,
    most_cycles: u64,
    observer: &'c mut dyn Observer,
}

fn batch<'s>(slices: &'s [Slice], ends: &[u32], number: usize) -> &'s [Slice] {
    let start = number.checked_sub(1).and_then(|last| ends.get(last)).map_or(0, |&it| it as usize);
    ends.get(number).map_or(&[], |&end| &slices[start..end as usize])
}

fn file_bytes(slices: &[Slice]) -> u64 {
    slices.iter().map(|it| it.file_offset.saturating_add(it.size)).max().unwrap_or(0)
}

impl<'c> Card<'c> {
    /// Loads the tiles, and takes them through their start-up. One that runs for `most_cycles` with no barrier is stopped.
    pub fn start(
        application: &Application,
        target: &'c Target,
        (halves, most_cycles): (Halves, u64),
        observer: &'c mut dyn Observer,
    ) -> Result<Self, String> {
        let mut tiles: Vec<_> = (0..target.tiles + target.spare_tiles).map(|_| None).collect();
        for (physical, segments) in application.images() {
            let number = target.topology().logical(Physical(physical));
            let place = number
                .and_then(|it| tiles.get_mut(it))
                .ok_or(format!("the chip has no physical tile {physical}"))?;
            let memory = memmap2::MmapMut::map_anon(target.memory.addresses().end as usize);
            let mut memory = memory.map_err(|why| format!("cannot allocate a tile: {why}"))?;
            segments.for_each(|(address, bytes)| {
                memory[address as usize..][..bytes.len()].copy_from_slice(bytes)
            });
            let tracer = (observer.traced_tile() == number).then(|| Tracer::new(target));
            *place = Some(Tile {
                core: Core::new(target.workers, application.entry(), &[], halves),
                memory,
                tracer,
            });
        }
        if let Some(traced) = observer.traced_tile().filter(|&it| it >= tiles.len()) {
            return Err(format!("there is no tile {traced}: the last is {}", tiles.len() - 1));
        }
        let tiles = tiles
            .into_iter()
            .collect::<Option<_>>()
            .ok_or("the image leaves out some of the chip's tiles")?;
        let (pages, workers) = (vec![0; application.host_bytes() as usize], Workers::new(target));
        let mut card = Self { target, tiles, pages, workers, most_cycles, observer };
        card.acknowledge().map(|()| card)
    }

    /// What all threads of all tiles have issued. A bundle is one.
    pub fn instructions(&self) -> u64 {
        self.tiles.iter().map(|tile| tile.core.instructions()).sum()
    }

    /// Makes one of the image's calls, and gives its output.
    pub fn call(&mut self, call: &Call, input: &[u8]) -> Result<Vec<u8>, String> {
        let (expected, size) = (file_bytes(&call.inputs), file_bytes(&call.outputs));
        if input.len() as u64 != expected {
            return Err(format!(
                "the call {:?} takes {expected} bytes, not {}",
                call.name,
                input.len()
            ));
        } else if size > call.outputs.iter().map(|it| it.size).sum() {
            return Err(format!("the output of the call {:?} has gaps", call.name));
        }
        let (mut output, batches) = (vec![0; size as usize], call.phases.div_ceil(2) as usize);
        let places = |it: &Slice| {
            [it.file_offset, it.host_offset()].map(|at| at as usize..(at + it.size) as usize)
        };
        for number in 0..batches {
            for [file, page] in
                batch(&call.inputs, &call.input_batch_ends, number).iter().map(places)
            {
                self.pages[page].copy_from_slice(&input[file]);
            }
            self.acknowledge()?;
            match 2 * number + 1 < call.phases as usize {
                true => self.acknowledge()?,
                false => drop(self.run()?),
            }
            let fetched = number.checked_sub(call.input_batch_ends.len());
            for [file, page] in fetched
                .into_iter()
                .flat_map(|it| batch(&call.outputs, &call.output_batch_ends, it))
                .map(places)
            {
                output[file].copy_from_slice(&self.pages[page]);
            }
            self.observer.progress(number + 1, batches);
        }
        Ok(output)
    }

    /// Waits for the tiles to come to a barrier with the host, and lets them through.
    fn acknowledge(&mut self) -> Result<(), String> {
        match self.run()? {
            Rest::AwaitsHost => chip::release(&mut self.tiles, self.target),
            Rest::Done => {
                return Err("every tile has halted, and the host still waits for them".into());
            }
        }
        Ok(())
    }

    fn run(&mut self) -> Result<Rest, String> {
        let (workers, most_cycles) = (&self.workers, self.most_cycles);
        let resume = |Tile { core, memory, tracer }: &mut Tile| {
            let mut trace = tracer.as_mut().map(|tracer| |it: &Issued| tracer.add(it));
            let trace = trace.as_mut().map(|it| it as &mut dyn FnMut(&Issued));
            let leg = Leg { memory, until: None, most_cycles, watch: None };
            workers.own().processor.resume(core, leg, trace).map_err(|fault| fault.to_string())
        };
        let rest = chip::advance(&mut self.tiles, self.target, &mut self.pages, resume);
        for tracer in self.tiles.iter_mut().filter_map(|tile| tile.tracer.as_mut()) {
            self.observer.trace(&tracer.take())?;
        }
        rest.map_err(|fault| fault.to_string())
    }
}
