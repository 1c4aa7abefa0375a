//! Replays of random calls, against the same calls an instruction at a time.

use half::f16;
use ipu_engine::{Bases, Excesses, Halves, Job, Lane, Processor, REPLAY_LANES};
use ipu_isa::{AmpFlags, DEFAULT_ORIGIN, assemble};
use ipu_machine::Target;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const TABLE: u32 = DEFAULT_ORIGIN + 0x4000;
const STACKS: u32 = TABLE + 0x100;
const STACK_BYTES: u32 = 64;
const DATA: u32 = STACKS + 0x200;
/// Of the output, and of the input.
const OPERAND_BYTES: u32 = 200;
const END: u32 = DATA + 3 * OPERAND_BYTES;

/// `P` is a pair, `Q` a quad, `A` one register and `M` an integer one. `H` is a pair or a broadcast
/// half, and `F` a pair or a broadcast word. `#N` is the place of one of an operand's items of N bytes.
const FORMS: &str = "
    ld64 P, $m1, $mzero, #8; ld64 P, $m1, $mzero, #8; ld64 P, $m0, $mzero, #8
    ld32 A, $m1, $mzero, #4; ldb16 A, $m1, $mzero, #2; ld32 M, $m1, $mzero, #4
    lds8 M, $m1, $mzero, #1; ldz16 M, $m1, $mzero, #2
    st64 P, $m0, $mzero, #8; st32 A, $m0, $mzero, #4; st32 M, $m0, $mzero, #4
    st32 A, $m12, $mzero, 2; ld32 A, $m12, $mzero, 2
    add M, M, M; movz M, M, M; atom M, A; setzi A, 0; setzi A, 15360; or A, A, 5; or A, A, A
    or64 P, P, $azeros; or64 P, $azeros, P; or64 P, P, P; and64 P, P, P; andc64 P, P, P
    roll32 P, P, P; sort4x32lo P, P, P; sort4x32hi P, P, P; sort4x16lo A, A, A; sort4x16lo A, A:BU, A
    sort4x16hi A, A, A; f32min A, A, A; f32cmpne A, A, A; f32v2cmpgt P, F, P; f16tof32 A, A
    f16v2add A, A, A; f16v2sub A, A:BL, A; f16v2mul A, A:BU, A
    f16v4add P, H, P; f16v4sub P, H, P; f16v4mul P, H, P; f16v4max P, P, P; f16v4min P, P, P
    f16v4cmpne P, H, P; f16v4cmplt P, H, P; f16v4cmpgt P, H, P; f16v4clamp P, P, A
    f16v2exp A, A; f16v2tanh A, A; f16v2sigm A, A
    f32add A, A, A; f32sub A, A, A; f32mul A, A, A; f32max A, A, A; f32div A, A, A
    f32v2add P, F, P; f32v2sub P, F, P; f32v2mul P, F, P; f32v2max P, P, P
    f32v2cmpne P, F, P; f32v2clamp P, P, P
    f16v2tof32 P, A; f32v2tof16 A, P; f32v4tof16 P, Q; f16v8tof8 P, Q
    f16v4acc P; f16v8acc Q; f16v2gina A, A, 0; f16v4cmac P, P; f32v2mac P, P; f16v4gacc P; f32v2gina P, P, 0
    setzi $a7, 8\tuput $FP_CLR, $a7";

/// Loads from `$m6` plus `$m5`.
const FETCHES: &str = "
    ld64 P, $m6, $m5, 0; ld64 P, $m5, $m6, 1; ld32 A, $m6, $m5, 1; ld32 M, $m6, $m5, 0
    ldb16 A, $m6, $m5, 3; lds16 M, $m6, $m5, 0; ldz8 M, $m6, $m5, 5; lds8 M, $m5, $m6, 0";

fn random_line(forms: &str, random: &mut ChaCha8Rng) -> String {
    let forms: Vec<_> = forms.trim().split([';', '\n']).collect();
    let word = |word: &str, random: &mut ChaCha8Rng| {
        let one = random.random_range(0..8);
        let pair = format!("$a{}:{}", one & 6, one | 1);
        match word {
            "H" if random.random() => format!("$a{one}:B{}", ["L", "U"].choose(random).unwrap()),
            "F" if random.random() => format!("$a{one}:B"),
            "P" | "H" | "F" => pair,
            "Q" => format!("$a{}:{}", one & 4, one | 3),
            "M" => format!("$m{}", 2 + one % 3),
            _ => match (word.strip_prefix('A'), word.strip_prefix('#')) {
                (Some(suffix), _) => format!("$a{one}{suffix}"),
                (_, Some(size)) => {
                    random.random_range(0..OPERAND_BYTES / size.parse::<u32>().unwrap()).to_string()
                }
                _ => word.replace('\t', "\n"),
            },
        }
    };
    let (name, operands) = forms.choose(random).unwrap().trim().split_once(' ').unwrap();
    let operands: Vec<_> = operands.split(", ").map(|it| word(it, random)).collect();
    format!("{name} {}\n", operands.join(", "))
}

/// The other half must read its operands as they were before the bundle.
fn maybe_bundled(line: String, random: &mut ChaCha8Rng) -> String {
    if random.random() {
        return line;
    }
    let [add, read] = ["f16v8acc Q", "f16v4gacc P"].map(|it| random_line(it, random));
    format!("{{ {}; {} }}\n{read}", line.trim(), add.trim())
}

/// An input's word decides a branch or an address. A few addresses are not aligned, lie beyond the
/// memory, or lie in the output.
fn random_lines_on_data(label: usize, random: &mut ChaCha8Rng) -> String {
    let load = random_line("ld32 $m5, $m1, $mzero, #4", random);
    let lines = match random.random_range(0..3) {
        0 => {
            let mask = [0, 0, 0, 255, 4095].choose(random).unwrap();
            let start = ["", &format!("and $m5, $m5, {mask}\n")].map(String::from);
            let branch = ["brz", "brnz", "brneg", "brpos"].choose(random).unwrap();
            let (start, skipped) = (start.choose(random).unwrap(), random_line(FORMS, random));
            let branch = maybe_bundled(format!("{branch} $m5, after{label}\n"), random);
            format!("{start}{branch}{skipped}after{label}:\n")
        }
        _ => {
            let (start, mask) = *[
                ("mov $m6, $m1", 184),
                ("add $m6, $m1, 8", 120),
                ("mov $m6, $m13", 0),
                ("and $m7, $m5, 64\nmov $m6, $m1\nmovz $m6, $m7, $m13", 8),
                ("mov $m6, $m1", 188),
                ("mov $m6, $m1", 248),
                ("mov $m6, $m0", 184),
            ]
            .choose(random)
            .unwrap();
            let fetch = maybe_bundled(random_line(FETCHES, random), random);
            format!("{start}\nand $m5, $m5, {mask}\n{fetch}")
        }
    };
    load + &lines
}

/// Worker 0 runs the lines, and leaves its registers and its flags in the output.
fn random_program(odds_of_data: f64, random: &mut ChaCha8Rng) -> String {
    let each = |line: fn(u32) -> String| (0..4).map(line).collect::<String>();
    let first = each(|n| format!("ld64 $a{}:{}, $m1, $mzero, {n}\n", 2 * n, 2 * n + 1));
    let last = each(|n| format!("st64 $a{}:{}, $m0, $mzero, {}\n", 2 * n, 2 * n + 1, 20 + n));
    let lines = 0..random.random_range(1..30);
    let line = |label| match random.random_bool(odds_of_data) {
        true => random_lines_on_data(label, random),
        false => random_line(FORMS, random),
    };
    let body: String = lines.map(line).collect();
    format!(
        "setzi $m0, {TABLE}\nsetzi $m1, worker\nrunall $m1, $m0, 0\nsync 2\nbr $mzero
         worker: get $m2, $WSR\nbrnz $m2, done\nld32 $m0, $m13, $mzero, 0\nld32 $m1, $m13, $mzero, 1
         {first}{body}{last}st32 $m2, $m0, $mzero, 48\nuget $a0, $FP_STS\nst32 $a0, $m0, $mzero, 49\ndone: exitz $mzero"
    )
}

/// The input may be the output, overlap it, or end where the memory does.
fn random_tile(code: &[u8], odds: f64, random: &mut ChaCha8Rng) -> (Vec<u8>, [u32; 2]) {
    let mut memory = vec![0; END as usize];
    memory[DEFAULT_ORIGIN as usize..][..code.len()].copy_from_slice(code);
    for half in memory[DATA as usize..].chunks_mut(2) {
        let odd = *[0x7c00, 0xfc00, 0x7e01, 0x7bff, 0x7f80, 0x8000, 0, 1].choose(random).unwrap();
        let usual = f16::from_f32(random.random_range(-4.0..4.0)).to_bits();
        half.copy_from_slice(&if random.random_bool(odds) { odd } else { usual }.to_le_bytes());
    }
    let operands = [(); 2].map(|()| DATA + [0, 8, 208, 400].choose(random).unwrap());
    memory[TABLE as usize..][..8].copy_from_slice(bytemuck::bytes_of(&operands));
    (memory, operands)
}

fn job(memory: &mut [u8], halves: Halves) -> Job<'_> {
    Job {
        memory,
        entry: DEFAULT_ORIGIN,
        end: 0,
        registers: [0; 12],
        worker_base: STACKS,
        worker_bytes: STACK_BYTES,
        most_cycles: 1 << 20,
        halves,
        watch: None,
    }
}

/// How often replays of some tiles ended in each way.
#[derive(Debug, Default)]
struct Counts {
    in_place: usize,
    on_data: usize,
    given_up: usize,
}

fn check_replays(cases: usize, odds_of_data: f64, random: &mut ChaCha8Rng) -> Counts {
    let target = Target::named("ipu21", None).unwrap();
    let (mut plain, mut counts) = (Processor::new(&target), Counts::default());
    let mut processors: Vec<_> = Processor::of_each_kind(&target).collect();
    for case in 0..cases {
        let text = random_program(odds_of_data, random);
        let odds = *[0.0, 0.001, 0.2].choose(random).unwrap();
        let code = assemble(&text, DEFAULT_ORIGIN, &AmpFlags::STAND_INS).expect(&text).bytes();
        let halves = *[Halves::Chip, Halves::Ieee, Halves::Poisoned].choose(random).unwrap();
        let bases = |operands| Bases::new(operands, TABLE, STACKS).unwrap();
        let (mut followed, operands) = random_tile(&code, odds, random);
        let faults = plain.run_in_lockstep(job(&mut followed.clone(), halves)).is_err();
        let bound = [(TABLE, 0), (TABLE + 4, 1)];
        let recording = plain.record(job(&mut followed, halves), bases(operands), &bound);
        assert_eq!(recording.is_none(), faults, "case {case}:\n{text}");
        let Some(recording) = recording else { continue };
        let count = *[1, 2, 3, 4, 20, 50].choose(random).unwrap();
        let mut tiles: Vec<_> = (0..count).map(|_| random_tile(&code, odds, random)).collect();
        tiles.retain(|tile| recording.suits(&bases(tile.1), DEFAULT_ORIGIN..END));
        tiles.truncate(REPLAY_LANES);
        counts.in_place += tiles.iter().filter(|(_, [output, input])| output == input).count();
        let (before, mut excesses) = (tiles.clone(), vec![Excesses::default(); tiles.len()]);
        let mut lanes: Vec<_> = (tiles.iter_mut().zip(&mut excesses))
            .map(|((memory, operands), excesses)| Lane {
                memory,
                bases: bases(*operands),
                excesses,
            })
            .collect();
        let kind = case % processors.len();
        let is_done = processors[kind].replay(&recording, halves, &mut lanes);
        assert!(is_done || recording.depends_on_data(), "case {case}:\n{text}");
        counts.on_data += usize::from(is_done && recording.depends_on_data() && lanes.len() > 1);
        counts.given_up += usize::from(!is_done);
        for (lane, (mut memory, _)) in lanes.iter().zip(before) {
            plain.take_saturation();
            if is_done {
                plain.run_in_rotation(job(&mut memory, halves), None).expect(&text);
            }
            let wrong = (DATA as usize..END as usize).find(|&it| lane.memory[it] != memory[it]);
            assert_eq!(wrong, None, "case {case}, at {:x?}:\n{text}", lane.bases);
            assert_eq!(lane.excesses.saturation, plain.take_saturation(), "case {case}");
        }
    }
    counts
}

#[test]
fn a_replay_leaves_what_the_instructions_do() {
    let counts = check_replays(1200, 0.0, &mut ChaCha8Rng::seed_from_u64(1));
    assert!(counts.in_place > 100, "{counts:?}");
}

#[test]
fn a_replay_on_data_leaves_that_or_changes_nothing() {
    let counts = check_replays(1500, 0.1, &mut ChaCha8Rng::seed_from_u64(2));
    assert!(counts.on_data > 100 && counts.given_up > 100, "{counts:?}");
}
