//! One tile's start-up, and the programs and tables of its host transfers.
//!
//! They lie below usable memory: code after the runtime, and data from the host's window on.

use crate::application::LOAD_ADDRESS;
use crate::transfers::{Piece, Transfers};
use ipu_isa::convention::FLAGS_WORD;
use ipu_isa::csr::{MUX_HOST, MUX_NONE, SYNC_HOST, SYNC_HOST_AS_MASTER};
use ipu_isa::host::{self, Header, LONG_UNIT, PAGE_BYTES, WINDOW};
use ipu_isa::{AmpFlags, assemble};
use ipu_machine::{COLUMNS, Physical, Target};
use ipu_package::Image;
use ipu_package::link::{Runtime, Segment};
use itertools::Itertools;

const BITMAP: u32 = WINDOW.start;
/// Where the empty read that ends an output is aimed.
const NOWHERE: u32 = WINDOW.start + 0x20;
const STAGING: u32 = WINDOW.start + 0x40;
/// The packets' headers, and then the table of batches.
const HEADERS: u32 = STAGING + PAGE_BYTES;
/// The next batch, the clock, the word that marks completion, and the status.
const STATE: u32 = 0x57000;
pub(crate) const COMPLETION: u32 = STATE + 8;
pub(crate) const STATUS: u32 = STATE + 16;
const STATE_END: u32 = 0x58000;

const BATCH_WORDS: u32 = 7;
const IS_OUTPUT: u32 = 1;
const ENDS_TRANSFER: u32 = 2;
const ENDS_RUN: u32 = 4;

/// What a tile counts between two transfers that follow each other: the return, and the call site.
pub(crate) const COUNTING_CYCLES: u32 = 20;

/// All that a batch's program depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Part {
    is_output: bool,
    /// Rounded up to whole long packets.
    bytes: u32,
    is_master: bool,
}

struct Batch {
    part: Part,
    piece: Option<Piece>,
    bitmap: [u32; 2],
    flags: u32,
}

fn batches(transfers: &Transfers, tile: usize, target: &Target) -> Vec<Batch> {
    let topology = target.topology();
    let own = topology.physical(tile);
    let column = (own.0..).step_by(COLUMNS as usize).flat_map(|it| [it, it + 2]);
    let served = column.map_while(|it| Some((it, topology.logical(Physical(it))?)));
    let served = served.take_while(|_| host::master_of(own.0) == own.0).collect_vec();
    let mut all = Vec::<Batch>::new();
    for stage in transfers.weights.iter().chain(&transfers.run) {
        let (is_output, count) = (stage.is_output, stage.batches());
        for batch in 0..count {
            let piece_of = |tile: usize| stage.pieces.get(tile)?.get(batch).copied();
            let bitmap =
                host::bitmap(served.iter().filter(|it| piece_of(it.1).is_some()).map(|it| it.0));
            let piece = piece_of(tile);
            let bytes = piece.map_or(0, |it| it.bytes.next_multiple_of(LONG_UNIT));
            let flags = (IS_OUTPUT * u32::from(is_output))
                | (ENDS_TRANSFER * u32::from(batch + 1 == count));
            all.push(Batch {
                part: Part { is_output, bytes, is_master: bitmap != [0; 2] },
                piece,
                bitmap,
                flags,
            });
        }
    }
    all.last_mut().into_iter().for_each(|last| last.flags |= ENDS_RUN);
    all
}

impl Part {
    fn label(self) -> String {
        match self {
            Self { bytes: 0, is_master: false, .. } => "sit_out".into(),
            Self { is_output, bytes, is_master } => {
                format!("batch_{is_output}_{bytes}_{is_master}")
            }
        }
    }

    /// Adds its packets' headers to `headers`.
    fn program(self, (tile, own): (usize, u32), headers: &mut Vec<u32>) -> String {
        let mut header = |offset: u32, bytes: u32, read| {
            let address = HEADERS + 4 * headers.len() as u32;
            let host_offset = if bytes == 0 { 0 } else { PAGE_BYTES * (1 + tile as u32) + offset };
            headers.extend(Header { tile: own, host_offset, bytes, read }.words());
            format!("send 1, {}, 3", address / 4)
        };
        let mut lines = vec![
            format!("{}: setzi $m8, {}", self.label(), MUX_HOST + host::master_of(own)),
            "put $INCOMING_MUX, $m8".into(),
            format!("sync {}", if self.is_master { SYNC_HOST_AS_MASTER } else { SYNC_HOST }),
        ];
        let (expected, most) = if self.is_output {
            (1, host::MOST_WRITTEN)
        } else {
            (self.bytes / 4, host::MOST_READ)
        };
        lines.extend(
            (self.bytes > 0).then(|| format!("setzi $m8, {expected}\nput $INCOMING_DCOUNT, $m8")),
        );
        lines.extend(self.is_master.then(|| format!("send 1, {}, 3", BITMAP / 4)));
        for offset in (0..self.bytes).step_by(most as usize) {
            let bytes = most.min(self.bytes - offset);
            let is_last = offset + bytes == self.bytes;
            if self.is_output {
                lines.extend([
                    header(offset, bytes, None),
                    format!("send {}, {}, 3", bytes / 4 - 1, (STAGING + offset) / 4),
                ]);
                let rest = host::LEAST_WRITE_CYCLES.checked_sub(bytes / 4 + 3);
                lines.extend(rest.map(|rest| format!("delay {rest}")));
                lines.extend(is_last.then(|| header(0, 0, Some((NOWHERE, true)))));
            } else {
                let first = header(offset, bytes, Some((STAGING + offset, is_last)));
                lines.push(if offset == 0 { first } else { "sendoff 1, 0, 3".into() });
            }
            lines.extend(is_last.then(|| "sync 0".into()));
        }
        lines.push(format!(
            "sync {SYNC_HOST}\nsetzi $m8, {MUX_NONE}\nput $INCOMING_MUX, $m8\nbr $m9\n"
        ));
        lines.join("\n")
    }
}

pub(crate) fn link(
    transfers: &Transfers,
    (tile, image): (usize, &Image),
    runtime: &Runtime,
    target: &Target,
) -> Result<Vec<Segment>, String> {
    let word = |address: u32| (address - STATE) / 4;
    let constants = [
        ("STATE", STATE),
        ("NEXT_BATCH", 0),
        ("CLOCK", 1),
        ("COMPLETION", word(COMPLETION)),
        ("STATUS", word(STATUS)),
        ("BITMAP", BITMAP),
        ("BATCH_BYTES", 4 * BATCH_WORDS),
        ("IS_OUTPUT", IS_OUTPUT),
        ("ENDS_TRANSFER", ENDS_TRANSFER),
        ("ENDS_RUN", ENDS_RUN),
        ("MUX_HOST", MUX_HOST),
        ("MUX_NONE", MUX_NONE),
        ("STACKS", image.stacks),
        ("FLAGS", image.stacks + 4 * FLAGS_WORD),
        ("STACK_BYTES", target.thread_stack_bytes()),
        ("WORKERS", target.workers as u32),
        ("SET_UP", runtime.address("set_up")),
        ("IDLE", runtime.address("idle")),
        ("PROGRAM", image.program.start),
        ("HAS_WEIGHTS", transfers.weights.is_some().into()),
    ];
    let (batches, mut data) = (batches(transfers, tile, target), Vec::new());
    let mut text: String =
        constants.iter().map(|(name, value)| format!(".set {name}, {value}\n")).collect();
    text += include_str!("host.s");
    for part in batches.iter().map(|it| it.part).unique().filter(|it| it.bytes > 0 || it.is_master)
    {
        text += &part.program((tile, target.topology().physical(tile).0), &mut data);
    }
    let assembled = |text: &str, origin| {
        assemble(text, origin, &AmpFlags::STAND_INS).map_err(|why| why.to_string())
    };
    let code = assembled(&text, runtime.address("host"))?;
    let address = |label: &str| code.address_of(label).expect("it has been assembled");
    let table = HEADERS + 4 * data.len() as u32;
    for Batch { part, piece, bitmap, flags } in &batches {
        let (own, words) = piece.map_or((0, 0), |it| (it.address, it.bytes / 4));
        let (from, to) = if part.is_output { (own, STAGING) } else { (STAGING, own) };
        data.extend([address(&part.label()), bitmap[0], bitmap[1], from, to, words, *flags]);
    }
    let ends = |start: u32, words: usize| start as usize + 4 * words;
    if ends(code.origin, code.words.len()) + target.memory.fetch_ahead_bytes as usize
        > WINDOW.start as usize
        || ends(HEADERS, data.len()) > STATE as usize
        || ends(STATUS, transfers.run.len() + 1) > STATE_END as usize
    {
        return Err(format!(
            "tile {tile} has no room for the programs of its {} batches of host transfers",
            batches.len()
        ));
    }
    let jump = assembled(&format!("setzi $m0, {}\nbr $m0", address("boot")), LOAD_ADDRESS)?;
    let segments = [
        (LOAD_ADDRESS, jump.words),
        (code.origin, code.words),
        (HEADERS, data),
        (STATE, vec![table]),
    ];
    Ok(segments.map(|(address, words)| Segment { address, words }).into())
}
