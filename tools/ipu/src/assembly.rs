//! `ipu asm` and `ipu disasm`.

use crate::files;
use anyhow::{Result, anyhow, ensure};
use clap::Args;
use ipu_isa::{ADDRESS_LIMIT, AmpFlags, DEFAULT_ORIGIN};
use serde_json::json;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Args)]
pub struct Assemble {
    /// Assembly, in Graphcore's syntax
    #[arg(value_name = "IN.s")]
    pub source: PathBuf,
    /// Where to write the words, little-endian
    #[arg(short, long, value_name = "OUT.bin")]
    pub output: PathBuf,
    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
pub struct Disassemble {
    /// Raw words
    pub file: PathBuf,
    /// Where to write the text [default: stdout]
    #[arg(short, long, value_name = "OUT.s")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
struct Place {
    /// The address of the first word [default: 0x4c000]
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    #[arg(default_value_t = DEFAULT_ORIGIN, hide_default_value = true)]
    origin: u32,
}

fn address(text: &str) -> Result<u32, String> {
    let number = text.strip_prefix("0x").map_or(text.parse(), |hex| u32::from_str_radix(hex, 16));
    number
        .ok()
        .filter(|address| address.is_multiple_of(4) && *address < ADDRESS_LIMIT)
        .ok_or(format!("expected a multiple of 4 below {ADDRESS_LIMIT:#x}"))
}

pub fn assemble(job: &Assemble, json: bool) -> Result<ExitCode> {
    let bytes = files::read(&job.source)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let program = ipu_isa::assemble(&text, job.place.origin, &AmpFlags::STAND_INS)
        .map_err(|error| anyhow!("{}:{error}", job.source.display()))?;
    files::write(&job.output, &program.bytes())?;
    if json {
        let summary = json!({ "origin": program.origin, "words": program.words.len() });
        files::print(&format!("{summary:#}\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn disassemble(job: &Disassemble, json: bool) -> Result<ExitCode> {
    let (bytes, name, origin) = (files::read(&job.file)?, job.file.display(), job.place.origin);
    let (words, rest) = bytes.as_chunks();
    ensure!(rest.is_empty(), "{name} has {} bytes, which are not whole words", bytes.len());
    ensure!(
        bytes.len() <= (ADDRESS_LIMIT - origin) as usize,
        "{name} has {} bytes; from {origin:#x} they would pass the last address",
        bytes.len()
    );
    let words: Vec<u32> = words.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let listing = ipu_isa::disassemble(&words, origin, &[], &AmpFlags::STAND_INS);
    files::write_or_print(job.output.as_deref(), &listing.text)?;
    if json {
        let summary = json!({ "words": words.len(), "raw_words": listing.raw_words });
        files::print(&format!("{summary:#}\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}
