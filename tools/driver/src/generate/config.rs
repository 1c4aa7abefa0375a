//! What a `generation_config.json` says of where texts start and end.

use crate::error::{Error, Result};
use serde::Deserialize;
use std::path::Path;

/// The part of it that a generator heeds.
#[derive(Debug, Default)]
pub struct GenerationConfig {
    /// Its `decoder_start_token_id`.
    pub start_token: Option<u32>,
    /// Its `eos_token_id`.
    pub stop_tokens: Vec<u32>,
}

#[derive(Deserialize)]
struct Stored {
    decoder_start_token_id: Option<u32>,
    eos_token_id: Option<Tokens>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "eos_token_id must be a token's number, or a list of them")]
enum Tokens {
    One(u32),
    Several(Vec<u32>),
}

impl GenerationConfig {
    /// That of the folder that `model` is, or is in. It says nothing if there is none.
    pub fn beside(model: &Path) -> Result<Self> {
        let folder = if model.is_dir() { model } else { model.parent().unwrap_or(model) };
        let path = folder.join("generation_config.json");
        if !path.exists() {
            return Ok(Self::default());
        }
        let unreadable = |why: &dyn std::fmt::Display| {
            Error::File(format!("cannot read {}: {why}", path.display()))
        };
        let bytes = ipu_files::read(&path).map_err(|why| unreadable(&why))?;
        let stored: Stored = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
            .map_err(|why| unreadable(&why))?;
        let stop_tokens = match stored.eos_token_id {
            None => Vec::new(),
            Some(Tokens::One(token)) => vec![token],
            Some(Tokens::Several(tokens)) => tokens,
        };
        Ok(Self { start_token: stored.decoder_start_token_id, stop_tokens })
    }
}
