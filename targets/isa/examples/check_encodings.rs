//! Checks the assembler and the disassembler against code from elsewhere.
//!
//! `cargo run --release -p ipu-isa --example check_encodings -- FILE...`
//!
//! A `.json` file lists vectors, each with its `asm` and its bytes as `hex`. Any other file is raw words.

use ipu_isa::{AmpFlags, DEFAULT_ORIGIN, Issue, assemble, disassemble};
use std::error::Error;
use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// The mnemonic and the operands, with numbers and control registers in decimal.
fn normal_form(text: &str) -> Vec<String> {
    let parts = text.split([' ', ',']).filter(|part| !part.is_empty());
    let number = |part: &str| match part.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => Some(ipu_isa::csr::named(part.strip_prefix('$')?)?.index.into()),
    };
    parts.map(|part| number(part).map_or(part.into(), |it| it.to_string())).collect()
}

fn check_vector(text: &str, hex: &str) -> Result<()> {
    let digits = hex.as_bytes().chunks(2).map(String::from_utf8_lossy);
    let bytes: Vec<u8> =
        digits.map(|it| Ok(u8::from_str_radix(&it, 16)?)).collect::<Result<_>>()?;
    let assembled = assemble(text, DEFAULT_ORIGIN, &AmpFlags::STAND_INS)?;
    if assembled.bytes() != bytes {
        return Err(format!("assembles to {:08x?}", assembled.words).into());
    }
    let printed = Issue::decode(&words(&bytes)).ok_or("does not decode")?.to_string();
    let (ours, mut theirs) = (normal_form(&printed), normal_form(text));
    // An address may be written without its delta.
    if theirs.len() == 4 && ours.len() == 5 {
        theirs.insert(3, "$m15".into());
    }
    if ours == theirs { Ok(()) } else { Err(format!("prints as `{printed}`").into()) }
}

fn check_vectors(json: &[u8]) -> Result<bool> {
    let vectors: Vec<serde_json::Value> = serde_json::from_slice(json)?;
    let mut right = 0;
    for vector in &vectors {
        let field = |name| vector[name].as_str().ok_or("a vector lacks `asm` or `hex`");
        match check_vector(field("asm")?, field("hex")?) {
            Ok(()) => right += 1,
            Err(error) => println!("{}: {error}", field("asm")?),
        }
    }
    println!("{right} of {} vectors hold both ways", vectors.len());
    Ok(right == vectors.len())
}

fn check_words(words: &[u32]) -> Result<bool> {
    let listing = disassemble(words, DEFAULT_ORIGIN, &[], &AmpFlags::STAND_INS);
    listing.text.lines().filter(|line| line.contains(".word")).for_each(|line| println!("{line}"));
    let same = assemble(&listing.text, DEFAULT_ORIGIN, &AmpFlags::STAND_INS)?.words == words;
    let verdict = if same { "unchanged" } else { "CHANGED" };
    println!("{} words, {} left raw; assembled again {verdict}", words.len(), listing.raw_words);
    Ok(same)
}

fn main() -> Result<ExitCode> {
    let paths: Vec<_> = std::env::args().skip(1).collect();
    let mut right = !paths.is_empty();
    for path in &paths {
        let bytes = std::fs::read(path).map_err(|error| format!("{path}: {error}"))?;
        right &= if path.ends_with(".json") {
            check_vectors(&bytes)
        } else {
            check_words(&words(&bytes))
        }?;
    }
    Ok(if right { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
