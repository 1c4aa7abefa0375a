//! Cuts what the host sends and fetches into *batches*, in which each tile moves at most a page.

use crate::host_program::STATUS;
use ipu_isa::host::PAGE_BYTES;
use ipu_package::{Action, Package};
use ipu_tensor::{DType, TensorType};
use itertools::Itertools;
use std::collections::HashMap;
use std::ops::Range;

/// One tile's part in one batch.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub address: u32,
    pub bytes: u32,
    pub file_offset: u64,
}

/// The batches of one tensor.
pub(crate) struct Stage {
    /// No other stage has it.
    pub name: String,
    pub tensor: TensorType,
    pub is_output: bool,
    /// Where it starts in its call's file.
    pub file_offset: u64,
    /// For each tile, its piece of each batch, until it has no more.
    pub pieces: Vec<Vec<Piece>>,
}

pub(crate) struct Transfers {
    pub weights: Option<Stage>,
    /// One for each of the package's transfers, and then one for the status.
    pub run: Vec<Stage>,
}

impl Stage {
    pub fn batches(&self) -> usize {
        self.pieces.iter().map(Vec::len).max().unwrap_or(0)
    }
}

fn pieces(addresses: Range<u32>, file_offset: u64) -> impl Iterator<Item = Piece> {
    addresses.clone().step_by(PAGE_BYTES as usize).map(move |address| Piece {
        address,
        bytes: PAGE_BYTES.min(addresses.end - address),
        file_offset: file_offset + u64::from(address - addresses.start),
    })
}

/// Each tile's status is its overflow flags, and its cycles before each transfer.
pub(crate) fn status_words(transfers: usize) -> usize {
    transfers + 2
}

impl Transfers {
    /// Also gives the file of weights.
    pub fn of(package: &Package) -> Result<(Self, Vec<u8>), String> {
        let (mut run, mut ends) = (Vec::<Stage>::new(), [0; 2]);
        for step in &package.steps {
            let (is_output, name, buffer) = match step.action {
                Action::FromHost { input, buffer } => (false, &package.inputs[input].name, buffer),
                Action::ToHost { output, buffer } => (true, &package.outputs[output].name, buffer),
                _ => continue,
            };
            if !is_output && run.last().is_some_and(|last| last.is_output) {
                return Err(format!(
                    "the host sends {name:?} after it has fetched an output, which its driver cannot do"
                ));
            }
            let (buffer, end) = (&package.buffers[buffer], &mut ends[usize::from(is_output)]);
            let (file_offset, mut offsets) = (*end, HashMap::new());
            for tile in buffer.ty.sharded().first_holders() {
                offsets
                    .insert(tile, std::mem::replace(end, *end + buffer.ty.bytes_on(tile) as u64));
            }
            let of_tile = |tile: usize| {
                let holder = if is_output { tile } else { buffer.ty.sharded().first_holder(tile) };
                offsets
                    .get(&holder)
                    .into_iter()
                    .flat_map(|&it| pieces(buffer.range_on(tile), it))
                    .collect()
            };
            let (name, tensor) = (format!("{}:{name}", run.len()), buffer.ty.tensor.clone());
            let pieces = (0..buffer.ty.layout.tiles()).map(of_tile).collect();
            run.push(Stage { name, tensor, is_output, file_offset, pieces });
        }
        let (tiles, words) = (package.target.tiles, status_words(run.len()));
        let status = |tile: u64| {
            pieces(STATUS..STATUS + 4 * words as u32, ends[1] + 4 * tile * words as u64).collect()
        };
        run.push(Stage {
            name: "status".into(),
            tensor: TensorType::new(DType::I32, [tiles, words]),
            is_output: true,
            file_offset: ends[1],
            pieces: (0..tiles as u64).map(status).collect(),
        });
        let (weights, file) = weights(package);
        Ok((Self { weights: Some(weights).filter(|it| it.batches() > 0), run }, file))
    }
}

/// Small weights that lie near each other go as one, with zeros between, to keep the batches few.
/// The file has only one copy of what several tiles are sent.
fn weights(package: &Package) -> (Stage, Vec<u8>) {
    let shards = package.weights.iter().map(|it| (it.buffer, package.shards_of(it))).collect_vec();
    let (mut file, mut offsets, mut all) = (Vec::new(), HashMap::new(), Vec::new());
    for tile in 0..package.target.tiles {
        let own = shards.iter().filter_map(|(buffer, shards)| {
            Some((package.buffers[*buffer].addresses.get(tile), *shards.get(tile)?))
        });
        let own = own.sorted_by_key(|it| it.0).collect_vec();
        let reserved = package.reservations.iter().map(|it| it.addresses.get(tile)).collect_vec();
        let go_together = |a: &(u32, &[u8]), b: &(u32, &[u8])| {
            let gap = a.0 + a.1.len() as u32..b.0;
            a.1.len().max(b.1.len()).max(gap.len()) < PAGE_BYTES as usize
                && !reserved.iter().any(|it| gap.contains(it))
        };
        let mut tiles_pieces = Vec::new();
        for span in own.chunk_by(go_together) {
            let (start, (last, bytes)) = (span[0].0, span[span.len() - 1]);
            let key = span
                .iter()
                .map(|(address, bytes)| (address - start, bytes.as_ptr_range()))
                .collect_vec();
            let offset = *offsets.entry(key).or_insert_with(|| {
                let offset = file.len();
                for (address, bytes) in span {
                    file.resize(offset + (address - start) as usize, 0);
                    file.extend_from_slice(bytes);
                }
                offset
            });
            tiles_pieces.extend(pieces(start..last + bytes.len() as u32, offset as u64));
        }
        all.push(tiles_pieces);
    }
    let tensor = TensorType::new(DType::I32, [file.len() / 4]);
    (Stage { name: "weights".into(), tensor, is_output: false, file_offset: 0, pieces: all }, file)
}
