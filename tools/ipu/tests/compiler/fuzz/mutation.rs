//! Small random changes to a sound file.

use itertools::Itertools;
use rand::{RngExt, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

const NUMBERS: [&str; 18] = [
    "0",
    "1",
    "2",
    "3",
    "7",
    "16",
    "-1",
    "0.5",
    "1e308",
    "255",
    "4096",
    "100000",
    "2147483648",
    "4294967295",
    "4294967296",
    "9223372036854775807",
    "18446744073709551615",
    "18446744073709551616",
];
const OTHERS: [&str; 12] = ["", "\"", "\n", ",", "[", "}", "[]", "null", "true", "\0", "é", "\"\""];

/// Changes up to three words or lines. Most changes are of numbers, since those get past a parser.
pub fn of_text(text: &str, rng: &mut ChaCha8Rng) -> String {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut text = text.to_owned();
    for _ in 0..rng.random_range(1..=3) {
        let chunks = text.chars().chunk_by(|&c| is_in_word(c));
        let mut words = chunks.into_iter().map(|(_, word)| String::from_iter(word)).collect_vec();
        let numbers = words
            .iter()
            .positions(|word| word.starts_with(|c: char| c.is_ascii_digit()))
            .collect_vec();
        let (Some(&number), Some(&other_number)) = (numbers.choose(rng), numbers.choose(rng))
        else {
            break;
        };
        let [any, other] = [(); 2].map(|()| rng.random_range(0..words.len()));
        let mut lines = text.split_inclusive('\n').collect_vec();
        let [line, other_line] = [(); 2].map(|()| rng.random_range(0..lines.len()));
        match rng.random_range(0..16) {
            0..=6 => words[number] = NUMBERS.choose(rng).unwrap().to_string(),
            7..=9 => words[number] = words[other_number].clone(),
            10 => words[any] = OTHERS.choose(rng).unwrap().to_string(),
            11 => words[any] = words[other].clone(),
            12 => words.truncate(any),
            kind => {
                match kind {
                    13 => lines[line] = "",
                    14 => lines.insert(line, lines[other_line]),
                    _ => lines.swap(line, other_line),
                }
                words = vec![lines.concat()];
            }
        }
        text = words.concat();
    }
    text
}

/// Changes one or two of the bytes at `places`, perhaps into a long varint.
pub fn of_bytes(bytes: &[u8], places: &[usize], rng: &mut ChaCha8Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.random_range(1..=2) {
        let at = *places.choose(rng).unwrap();
        match rng.random_range(0..6) {
            0 => bytes[at] = 0,
            1 => bytes[at] = bytes[at].wrapping_add(1),
            2 => bytes[at] = bytes[at].wrapping_sub(1),
            3 => bytes[at] ^= 1 << rng.random_range(0..8),
            _ => {
                let length = *[1, 2, 4, 8, 9].choose(rng).unwrap();
                let low = *[0x80, 0xfe, 0xff].choose(rng).unwrap();
                bytes.splice(at..at, [low].into_iter().chain([0xff; 8]).take(length));
            }
        }
    }
    bytes
}
