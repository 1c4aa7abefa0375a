//! The schema of an `.ipuexe`, in the layout of ipu-stack's version 5, and the rules of its loader.

use crate::transfers::{Stage, Transfers};
use crate::wire::{self, Bytes, Unused, structs};
use ipu_isa::host::PAGE_BYTES;
use ipu_machine::Target;
use itertools::Itertools;

const SCHEMA_VERSION: u32 = 5;
const TARGET: &str = "ipu21";
const MEMORY_BASE: u32 = 0x4c000;
const MEMORY_BYTES: u32 = 638_976;
/// Every tile's image starts exactly here.
pub(crate) const LOAD_ADDRESS: u32 = 0x4c010;
const LOAD_LIMIT: u64 = 0xe7bb0;
/// The loader takes so many tiles at a time.
const TILES_AT_ONCE: usize = 64;
/// What the loader counts down to the first barrier from.
const STARTUP_MARK: u32 = 23;
/// Page 0 is for commands, which our images do not read.
const DATA_PAGE: u32 = 1;

structs! {
    /// Bytes of a tile, and what to fill them with. The rest are zero.
    pub(crate) struct Segment {
        pub address: u32,
        pub memory_size: u32,
        pub data: Bytes,
        pub flags: u32,
    }
    pub(crate) struct TileImage {
        pub physical_tile: u32,
        pub entry_point: u32,
        pub segments: Vec<Segment>,
        pub command_address: u32,
        pub diagnostic_address: u32,
    }
    struct TileSlice {
        tile: u32,
        address: u32,
        file_offset: u64,
        size: u64,
    }
    /// For people and tools: where a tensor's bytes go. The calls do not depend on it.
    struct Binding {
        name: String,
        element: String,
        shape: Vec<u32>,
        slices: Vec<TileSlice>,
    }
    struct Page {
        index: u32,
        size: u64,
    }
    /// Bytes that the host copies between a call's file and its pages.
    pub struct Slice {
        page: u32,
        page_offset: u64,
        /// Of the first byte.
        pub file_offset: u64,
        /// In bytes.
        pub size: u64,
    }
    /// What the host does when it is asked to by name.
    pub struct Call {
        /// As `host-run` is given it.
        pub name: String,
        command: u32,
        /// The barriers that it lets the tiles through: two for each batch.
        pub phases: u32,
        /// Of all batches, in order.
        pub inputs: Vec<Slice>,
        /// Their batches follow those of the inputs.
        pub outputs: Vec<Slice>,
        /// Stored relative to its default, which is 1.
        invocations: u32,
        /// Places in `inputs`.
        pub input_batch_ends: Vec<u32>,
        /// Places in `outputs`.
        pub output_batch_ends: Vec<u32>,
    }
    struct HostExchange {
        startup_mark: u32,
        command_page: u32,
        command_offset: u64,
        pages: Vec<Page>,
        attach_order: Vec<u32>,
        calls: Vec<Call>,
    }
    struct EntryPoint {
        name: String,
        command: u32,
        external_syncs: u32,
    }
    /// A whole `.ipuexe`.
    pub struct Application {
        schema_version: u32,
        compiler_version: String,
        target: String,
        memory_base: u32,
        memory_size: u32,
        tiles: Vec<TileImage>,
        inputs: Vec<Binding>,
        outputs: Vec<Binding>,
        weights: Vec<Binding>,
        host: HostExchange,
        entry_points: Vec<EntryPoint>,
        device_config_writes: Unused,
        profile_tiles: Unused,
        debug_symbols: Unused,
        debug_regions: Unused,
    }
}

impl Segment {
    pub const READ: u32 = 1;
    pub const WRITE: u32 = 2;
    pub const EXECUTE: u32 = 4;

    pub fn end(&self) -> u64 {
        u64::from(self.address) + u64::from(self.memory_size)
    }
}

impl Slice {
    /// Where it lies in the host's memory, in which the pages are end to end.
    pub fn host_offset(&self) -> u64 {
        u64::from(self.page * PAGE_BYTES) + self.page_offset
    }
}

fn binding(stage: &Stage, target: &Target) -> Binding {
    let slices = stage.pieces.iter().enumerate().flat_map(|(tile, pieces)| {
        pieces.iter().map(move |piece| TileSlice {
            tile: target.topology().physical(tile).0,
            address: piece.address,
            file_offset: piece.file_offset - stage.file_offset,
            size: piece.bytes.into(),
        })
    });
    let shape = stage.tensor.shape.iter().map(|&extent| extent as u32).collect();
    Binding {
        name: stage.name.clone(),
        element: stage.tensor.dtype.to_string(),
        shape,
        slices: slices.collect(),
    }
}

fn call(name: &str, stages: &[Stage], is_last: bool) -> Call {
    let mut call = Call { name: name.into(), ..Call::default() };
    for stage in stages {
        let (slices, ends) = match stage.is_output {
            true => (&mut call.outputs, &mut call.output_batch_ends),
            false => (&mut call.inputs, &mut call.input_batch_ends),
        };
        for batch in 0..stage.batches() {
            slices.extend((0..).zip(&stage.pieces).filter_map(|(tile, pieces)| {
                let (piece, page_offset) = (pieces.get(batch)?, tile * u64::from(PAGE_BYTES));
                Some(Slice {
                    page: DATA_PAGE,
                    page_offset,
                    file_offset: piece.file_offset,
                    size: piece.bytes.into(),
                })
            }));
            ends.push(slices.len() as u32);
            call.phases += 2;
        }
    }
    // The host does not wait for the barrier that closes the very last batch.
    Call { phases: call.phases - u32::from(is_last), ..call }
}

impl Application {
    pub(crate) fn new(
        tiles: Vec<TileImage>,
        Transfers { weights, run }: &Transfers,
        target: &Target,
    ) -> Self {
        let bindings = |is_output| {
            run.iter().filter(move |it| it.is_output == is_output).map(|it| binding(it, target))
        };
        let initialize =
            weights.as_ref().map(|it| call("initialize", std::slice::from_ref(it), false));
        let sizes = [1, target.tiles as u64].map(|pages| pages * u64::from(PAGE_BYTES));
        Self {
            schema_version: SCHEMA_VERSION,
            compiler_version: concat!("ipu ", env!("CARGO_PKG_VERSION")).into(),
            target: TARGET.into(),
            memory_base: MEMORY_BASE,
            memory_size: MEMORY_BYTES,
            tiles,
            inputs: bindings(false).collect(),
            outputs: bindings(true).collect(),
            weights: weights.iter().map(|it| binding(it, target)).collect(),
            host: HostExchange {
                startup_mark: STARTUP_MARK,
                pages: (0..).zip(sizes).map(|(index, size)| Page { index, size }).collect(),
                attach_order: vec![0, DATA_PAGE],
                calls: initialize.into_iter().chain([call("run", run, true)]).collect(),
                ..HostExchange::default()
            },
            entry_points: vec![EntryPoint { name: "run".into(), ..EntryPoint::default() }],
            ..Self::default()
        }
    }

    /// The whole file.
    pub fn to_bytes(&self) -> Vec<u8> {
        wire::to_bytes(self)
    }

    /// Reads a file, and checks it.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        let read: Self =
            wire::from_bytes(bytes).map_err(|why| format!("it is no .ipuexe: {why}"))?;
        read.check().map(|()| read)
    }

    /// Each tile's physical number, and its bytes by their addresses. All start at the lowest.
    pub fn images(&self) -> impl Iterator<Item = (u32, impl Iterator<Item = (u32, &[u8])>)> {
        self.tiles.iter().map(|tile| {
            (tile.physical_tile, tile.segments.iter().map(|it| (it.address, &it.data.0[..])))
        })
    }

    /// Where every tile starts to run.
    pub fn entry(&self) -> u32 {
        LOAD_ADDRESS
    }

    /// In the order in which they must be made.
    pub fn calls(&self) -> &[Call] {
        &self.host.calls
    }

    /// The size of the pages that the host attaches.
    pub fn host_bytes(&self) -> u64 {
        self.host.pages.iter().map(|page| page.size).sum()
    }

    /// What ipu-stack's loader demands, and that the pages are as we lay them out.
    pub(crate) fn check(&self) -> Result<(), String> {
        let header = (self.schema_version, &*self.target, self.memory_base, self.memory_size);
        if header != (SCHEMA_VERSION, TARGET, MEMORY_BASE, MEMORY_BYTES) {
            return Err(format!("it is not of schema {SCHEMA_VERSION}, for {TARGET}"));
        }
        let count = self.tiles.len();
        if count == 0
            || !count.is_multiple_of(TILES_AT_ONCE)
            || !self.tiles.iter().map(|it| it.physical_tile).all_unique()
        {
            return Err(format!("the loader needs a multiple of {TILES_AT_ONCE} different tiles"));
        }
        for TileImage { physical_tile, segments, .. } in &self.tiles {
            let sorted = segments.iter().sorted_by_key(|it| it.address).collect_vec();
            let is_sound = sorted.first().is_some_and(|it| it.address == LOAD_ADDRESS)
                && sorted
                    .iter()
                    .all(|it| it.end() <= LOAD_LIMIT && it.data.0.len() <= it.memory_size as usize)
                && sorted.windows(2).all(|two| two[0].end() <= two[1].address.into());
            is_sound.then_some(()).ok_or_else(|| {
                format!("the segments of physical tile {physical_tile} must be disjoint, start at {LOAD_ADDRESS:#x} and end by {LOAD_LIMIT:#x}")
            })?;
        }
        let page = u64::from(PAGE_BYTES);
        let data_bytes = match &self.host.pages[..] {
            [commands, data] if commands.size == page && data.size <= page * count as u64 => {
                data.size
            }
            _ => return Err("it needs a page for commands, and one for data".into()),
        };
        let are_batched = |slices: &[Slice], ends: &[u32]| {
            let fits = |it: &Slice| {
                it.page == DATA_PAGE && it.page_offset.saturating_add(it.size) <= data_bytes
            };
            slices.iter().all(fits)
                && ends.is_sorted()
                && ends.last().map_or(0, |&it| it as usize) == slices.len()
        };
        let is_unsound = |it: &&Call| {
            let batches = it.input_batch_ends.len() + it.output_batch_ends.len();
            !are_batched(&it.inputs, &it.input_batch_ends)
                || !are_batched(&it.outputs, &it.output_batch_ends)
                || it.phases.div_ceil(2) as usize != batches
        };
        self.calls().iter().find(is_unsound).map_or(Ok(()), |it| {
            Err(format!("the batches of the call {:?} are not sound", it.name))
        })
    }
}
