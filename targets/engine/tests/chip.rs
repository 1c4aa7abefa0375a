//! Programs that are not ours, on a whole chip. Their words and times are from ipu-stack's
//! record of what Graphcore's SDK emits.

use ipu_engine::chip::{self, ChipFault, Rest};
use ipu_engine::{Core, Halves, Leg, Processor};
use ipu_isa::host::{self, Header};
use ipu_isa::{AmpFlags, assemble};
use ipu_machine::{Physical, Target};

const CODE: u32 = 0x70000;
const SOURCE: u32 = 0x60000;

struct Tile(Core, Vec<u8>);

impl chip::Tile for Tile {
    fn parts(&mut self) -> (&mut Core, &mut [u8]) {
        (&mut self.0, &mut self.1)
    }
}

/// Tiles with no program only meet the barrier. Each word of a tile says where it began.
fn run(programs: &[(usize, String)], incoming_base: u32) -> Result<Vec<Tile>, ChipFault> {
    let target = Target::named("ipu21", None).unwrap();
    let load = |number: usize| {
        let own = programs.iter().find(|it| it.0 == number).map(|it| &it.1);
        let text = format!(
            "setzi $m0, {incoming_base}\nput $INCOMING_BASE, $m0\nsetzi $m0, {SOURCE}\nput $OUTGOING_BASE, $m0\nnop\nsync 3\n{}\nbr $m10",
            own.map_or("", String::as_str)
        );
        let (code, mut memory) =
            (assemble(&text, CODE, &AmpFlags::STAND_INS).unwrap().bytes(), vec![0; 0xe8000]);
        memory[CODE as usize..][..code.len()].copy_from_slice(&code);
        for (word, bytes) in
            (0..4200).zip(memory[SOURCE as usize..].as_chunks_mut().0).filter(|_| own.is_some())
        {
            *bytes = ((number as u32 + 1) << 16 | word).to_le_bytes();
        }
        Tile(Core::new(6, CODE, &[], Halves::Chip), memory)
    };
    let (mut tiles, processor) =
        (Vec::from_iter((0..1472).map(load)), std::sync::Mutex::new(Processor::new(&target)));
    let resume = |tile: &mut Tile| {
        let leg = Leg { memory: &mut tile.1, until: None, most_cycles: 1 << 20, watch: None };
        processor.lock().unwrap().resume(&mut tile.0, leg, None).map_err(|it| it.to_string())
    };
    assert_eq!(chip::advance(&mut tiles, &target, &mut [], resume)?, Rest::Done);
    Ok(tiles)
}

fn words(words: &[u32]) -> String {
    words.iter().map(|word| format!(".word {word:#x}\n")).collect()
}

fn holds(tile: &Tile, address: u32, sender: usize, count: u32) -> bool {
    let found = tile.1[address as usize..].as_chunks().0.iter().map(|it| u32::from_le_bytes(*it));
    found.take(count as usize).eq((0..count).map(|word| (sender as u32 + 1) << 16 | word))
}

fn physical(tile: usize) -> Physical {
    Target::named("ipu21", None).unwrap().topology().physical(tile)
}

#[test]
fn the_numbering_is_one_to_one_and_routes_have_the_known_spread() {
    let topology = Target::named("ipu21", None).unwrap().topology();
    let places: Vec<_> = (0..1472).map(|tile| topology.physical(tile)).collect();
    assert!(places.iter().enumerate().all(|(tile, &it)| topology.logical(it) == Some(tile)));
    assert_eq!([places[2], places[100]], [Physical(64), Physical(260)]);
    let routes =
        places.iter().flat_map(|from| places.iter().map(|&to| from.route_cycles(to, false)));
    assert_eq!((routes.clone().min(), routes.max()), (Some(18), Some(164)));
}

/// The rows leave the source blank, for the linker.
#[test]
fn point_to_point_rows() {
    let rows: [(_, _, _, &[u32], &[u32]); 3] = [
        (0, 1286, 3, &[0x40a00086, 0x78400001], &[0x641c0000, 0x64008640, 0x61800000, 0x40a00007]),
        (
            1286,
            1471,
            65,
            &[0x40a0007d, 0x7fe00002, 0x70000002],
            &[0x641c0000, 0x61980000, 0x64030640, 0x40a00038],
        ),
        (
            32,
            0,
            4148,
            &[0x40a0006c, 0x7fe00001, 0x766fc001],
            &[0x641c0000, 0x61980000, 0x67ffc640, 0x40a00038],
        ),
    ];
    for (from, to, count, sends, receives) in rows {
        let receives = words(&[&[receives[0] | physical(from).0], &receives[1..]].concat());
        let tiles = run(&[(from, words(sends)), (to, receives)], 0x80000).unwrap();
        assert!(holds(&tiles[to], 0x80000, from, count), "{from} to {to}");
    }
}

#[test]
fn a_multicast_row_and_the_same_one_cycle_off() {
    let receives = words(&[0x64000000, 0x64008640, 0x61814000, 0x40a00007]);
    for wait in [0x15, 0x16, 0x17] {
        let tiles =
            run(&[(0, words(&[0x40a00000 | wait, 0x78400003])), (274, receives.clone())], 0)
                .unwrap();
        assert_eq!(holds(&tiles[274], 0x50000, 0, 3), wait == 0x16);
    }
}

#[test]
fn a_paired_row() {
    let early = "delayxpic 0, 1, 0\ndelaypic 52, 1, 1\ndelaypic 1, 0, 0x20000\ndelayxpic 8, 1, 0x640\ndelaypic 52, 1, 0\ndelay 6";
    let late = "delaypic 53, 1, 1\ndelaypic 1, 0, 0x20000\ndelaypic 61, 1, 0\ndelay 6";
    let programs =
        |late: &str| [(0, "delay 30\nsend 63, 0, 5".into()), (2, early.into()), (3, late.into())];
    let tiles = run(&programs(late), 0).unwrap();
    assert!(holds(&tiles[2], 0x80000, 0, 128) && holds(&tiles[3], 0x80000, 0, 128));
    let fault = run(&programs(&late.replacen("53", "54", 1)), 0).err().unwrap();
    assert!(fault.to_string().contains("do not suit its format"), "{fault}");
}

/// Tiles 0, 4, 6 and 8 send to tile 2, which selects them at the published events, counted from 1.
fn four_senders(events: [i64; 4], send: &str) -> Vec<(usize, String)> {
    let program = |(tile, event): (usize, i64)| {
        (tile, format!("delay {}\n{send}", event - 2 - physical(tile).select_cycles(physical(2))))
    };
    [0, 4, 6, 8].into_iter().zip(events).map(program).collect()
}

#[test]
fn four_multicasts_in_a_row() {
    let mut programs = four_senders([2, 54, 106, 158], "send 51, 0, 3");
    programs.push((
        2,
        "delayxpic 1, 0, 0\ndelayxpic 51, 0, 128\ndelaypic 1, 0, 0x20000\ndelayxpic 49, 0, 192
        delaypic 1, 0, 0x20100\ndelayxpic 49, 0, 256\ndelaypic 1, 0, 0x20200\ndelayxpic 49, 0, 0x640
        delaypic 1, 0, 0x20300\ndelay 56"
            .into(),
    ));
    let tiles = run(&programs, 0).unwrap();
    for (index, sender) in (0..).zip([0, 4, 6, 8]) {
        assert!(holds(&tiles[2], 0x80000 + 0x400 * index, sender, 52));
    }
}

#[test]
fn four_paired_multicasts_in_a_row() {
    let mut programs = four_senders([1, 177, 353, 529], "send 63, 0, 7\nsendoff 111, 0, 7");
    let sources = [(1, 0), (177, 128), (353, 192), (529, 256), (705, 0x640)]
        .map(|(at, it)| (at, format!("delayxpic @, 1, {it}")));
    let pointers =
        [56, 232, 408, 584].map(|at| (at, format!("delaypic @, 0, {}", 0x20000 + 2 * (at - 56))));
    let formats = [
        (54, "delaypic @, 1, 1".into()),
        (758, "delaypic @, 1, 0".into()),
        (765, "delay @".into()),
    ];
    for (tile, sources) in [(2, &sources[..]), (3, &[])] {
        let mut events = [sources, &pointers, &formats].concat();
        events.sort();
        let line = |now: &mut i32, (at, text): &(i32, String)| {
            let wait = at - std::mem::replace(now, *at);
            let first = if wait > 128 { format!("delay {}\n", wait - 129) } else { String::new() };
            Some(first + &text.replace('@', &(wait.min(128) - 1).to_string()) + "\n")
        };
        programs.push((tile, events.iter().scan(0, line).collect()));
    }
    let tiles = run(&programs, 0).unwrap();
    for (index, sender) in (0..).zip([0, 4, 6, 8]) {
        assert!([2, 3].iter().all(|&it| holds(&tiles[it], 0x80000 + 1408 * index, sender, 352)));
    }
}

/// A receiver that changes its source and its pointer together, as it does in row 0.
#[test]
fn a_row_of_sendpicp() {
    let row = [
        0x64000082, 0x40a00032, 0xf6600000, 0x03014048, 0xf6600000, 0x03095000, 0xf6600000,
        0x04016000, 0xf7200000, 0x19017000,
    ];
    let sender = |(tile, event): (usize, i64)| {
        (
            tile,
            format!(
                "delay {}\nsend 51, 0, 3",
                event - 1 - physical(tile).select_cycles(physical(0))
            ),
        )
    };
    let mut programs: Vec<_> =
        [5, 6, 7, 8].into_iter().zip([0, 52, 104, 156]).map(sender).collect();
    programs.push((0, words(&row)));
    let tiles = run(&programs, 0).unwrap();
    for (address, sender) in [(0x50120, 5), (0x54000, 6), (0x58000, 7), (0x5c000, 8)] {
        assert!(holds(&tiles[0], address, sender, 52));
    }
}

#[test]
fn what_the_fabric_cannot_do_is_a_fault() {
    let (sends, selects) = ("delay 30\nsend 9, 0, 1", "delayxpic 0, 0, 0\ndelayxpic 9, 0, 0x640");
    for (receives, expected) in [
        ("delaypic 43, 0, 0x20000", "when its exchange program has ended"),
        ("delaypic 43, 0, 0x1c100\ndelay 20", "and its program"),
        ("delaypic 43, 0, 0x18100\nsend 20, 0, 1", "bank conflict between 0x60000"),
        ("delaypic 43, 0, 0\ndelay 20", "out of range"),
    ] {
        let fault =
            run(&[(0, sends.into()), (2, format!("{selects}\n{receives}"))], 0).err().unwrap();
        assert!(
            fault.to_string().starts_with("on tile 2") && fault.to_string().contains(expected),
            "{fault}"
        );
    }
    let both = [(0, "send 9, 0, 5".into()), (1, "delay 8\nsend 0, 0, 1".into())];
    assert!(run(&both, 0).err().unwrap().to_string().contains("borrows its partner's lane"));
}

#[test]
fn a_deadlock_gives_each_tiles_place() {
    let programs = [(1, "sync 3".into()), (2, "sync 3".into()), (5, "nop\nsync 7".into())];
    let report = "the tiles are in a deadlock:
  tiles 0, 3-4, 6-1471: halted
  tiles 1-2: at 0x70018, in `sync 3`, waiting for all tiles
  tile 5: at 0x7001c, in `sync 7`, waiting for all tiles and the host";
    assert_eq!(run(&programs, 0).err().unwrap().to_string(), report);
}

#[test]
fn host_packets() {
    for (tile, bytes, read, words) in [
        (0, 64, None, [0xa000_0000, 0x11]),
        (1409, 64, None, [0xa2c0_8000, 0x8000_0011]),
        (0, 64, Some((0x50120, true)), [0xec00_0209, 0x11]),
        (2, 0, Some((0x50180, true)), [0xcc01_020c, 0]),
    ] {
        let header = Header { tile, host_offset: bytes, bytes, read };
        assert_eq!((header.words(), Header::of(words)), (words, Some(header)));
    }
    assert_eq!([260, 768, 1471].map(|it| host::bitmap([it])), [[0x100, 0], [0, 1], [0, 1 << 21]]);
}
