//! The table, the assembler and the disassembler, against each other and against known words.

use ipu_isa::{
    AmpFlags, DEFAULT_ORIGIN, Instruction, Issue, Op, assemble, assemble_object, disassemble,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const FLAGS: &AmpFlags = &AmpFlags::STAND_INS;

fn words(text: &str) -> Vec<u32> {
    assemble(text, DEFAULT_ORIGIN, FLAGS).unwrap_or_else(|error| panic!("{text}: {error}")).words
}

fn error(text: &str) -> String {
    assemble(text, DEFAULT_ORIGIN, FLAGS).expect_err(text).to_string()
}

#[test]
fn operands_land_in_their_fields() {
    for (text, word) in [
        ("add $m0, $m1, $m2", 0x4410_2001),
        ("sub $m0, $m1, $m2", 0x4420_1602),
        ("add $m3, $m4, -1", 0x2243_ffff),
        ("addz $m3, $m4, 1", 0x2043_0001),
        ("setzi $m2, 0x4c010", 0x1924_c010),
        ("nop", 0x19e0_0000),
        ("fnop", 0x1ad0_0000),
        ("br $lr", 0x43a0_0000),
        ("sync 3", 0x4180_0003),
        ("ld32 $m1, $mvertex_base, $mzero, 2", 0x01d1_f002),
    ] {
        assert_eq!(words(text), [word], "{text}");
    }
}

#[test]
fn no_two_forms_share_a_word() {
    for form in Op::ALL.iter().flat_map(|op| op.forms()) {
        let issue = Issue::decode(&[form.bits, 0]).unwrap_or_else(|| panic!("{form:?}"));
        assert_eq!(issue.first().form(), form);
    }
}

#[test]
fn any_words_assemble_again() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let forms: Vec<_> = Op::ALL.iter().flat_map(|op| op.forms()).collect();
    let mut named = 0;
    for _ in 0..200 {
        let code: Vec<u32> = (0..100)
            .map(|_| {
                let form = forms[random.random_range(0..forms.len())];
                let noise = random.random::<u32>() & random.random::<u32>() & 0x80ff_f0f0;
                form.bits | noise
            })
            .collect();
        let listing = disassemble(&code, DEFAULT_ORIGIN, &[], FLAGS);
        assert_eq!(words(&listing.text), code, "{}", listing.text);
        named += code.len() - listing.raw_words;
    }
    assert!(named > 5000, "only {named} words were instructions");
}

#[test]
fn a_decoded_word_encodes_to_itself() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    for word in (0..200_000).map(|_| random.random::<u32>() >> 1) {
        assert!(Instruction::decode(word).is_none_or(|it| it.encode() == word), "{word:#x}");
    }
}

#[test]
fn linking_equals_assembling_in_place() {
    let text = "setzi $m0, worker\n runall $m0, $m1, 0\n br $lr\n\
                worker: again: brnzdec $m0, again\n call $lr, worker\n exitz $mzero";
    let object = assemble_object(text, FLAGS).unwrap();
    for address in [0x4c000, 0x5_0008] {
        assert_eq!(object.link(address).unwrap(), assemble(text, address, FLAGS).unwrap().words);
    }
    assert!(object.link(0x4c004).is_err());
}

#[test]
fn amp_flags_are_data() {
    let text = "f16v4hihov4amp $a0:1, $a2:3, $a4:5, TAMP_F16V4_E4_P2";
    let given = AmpFlags::new([9, 10, 11, 12], [1, 2, 3, 4, 5, 6, 7, 8]).unwrap();
    let real = assemble(text, DEFAULT_ORIGIN, &given).unwrap().words;
    assert_eq!((real[0] & 63, words(text)[0] & 63), (11, 2));
    assert!(disassemble(&real, DEFAULT_ORIGIN, &[], &given).text.contains(text));
    assert!(AmpFlags::new([1, 1, 2, 3], [1, 2, 3, 4, 5, 6, 7, 8]).is_err());
}

#[test]
fn errors_have_a_line_and_a_column() {
    for (text, start) in [
        ("nop\n  frob $m0", "2:3: unknown instruction `frob`"),
        ("add $m0, $m1, $a2", "1:15: `add` cannot take"),
        ("add $m0, $m1, 70000", "1:15: `add` cannot take"),
        ("ld64 $a1:2, $m0, $m1, 0", "1:6: unknown register"),
        ("bri nowhere", "1:5: unknown symbol `nowhere`"),
        ("a: nop\na: nop", "2:1: `a` is already defined"),
        ("ld32step $m0, $m1, $m2, 1", "1:20: this operand must be followed by `+=`"),
        (".supervisor\nf32add $a0, $a1, $a2", "2:1: a supervisor cannot run"),
        ("{ ld32 $a0, $m0, 0; f32add $a0, $a1, $a2 }", "1:1: both halves"),
        ("rpt 2, 0\n{ nop; fnop }", "1:1: the body of `rpt` must start at a multiple of 8"),
        ("nop\nrpt 2, 0\nnop\nnop", "3:1: the body of `rpt` may hold only bundles"),
        ("/* open", "1:1: this comment never ends"),
    ] {
        assert!(error(text).starts_with(start), "{text}: {}", error(text));
    }
}

#[test]
fn line_ends_and_comments_change_nothing() {
    let clean = words("add $m0, $m1, 4\nbr $lr\n");
    assert_eq!(words("add $m0, $m1, 2 * 2 // four\r\n\r\n\tbr $lr # back"), clean);
}
