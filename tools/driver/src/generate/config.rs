//! What the JSON files beside a model say of its texts.

use crate::error::{Error, Result};
use serde::Deserialize;
use std::path::{Path, PathBuf};

/// Hugging Face's two, and that of ONNX Runtime's model builder. The first to say a thing is heeded.
const FILES: [&str; 3] = ["generation_config.json", "config.json", "genai_config.json"];

/// The part of them that a generator heeds.
#[derive(Debug, Default)]
pub struct GenerationConfig {
    /// The `decoder_start_token_id`.
    pub start_token: Option<u32>,
    /// The `eos_token_id`.
    pub stop_tokens: Vec<u32>,
    /// The longest text that the model knows positions for.
    pub positions: Option<usize>,
}

#[derive(Deserialize)]
struct Stored {
    decoder_start_token_id: Option<u32>,
    eos_token_id: Option<Tokens>,
    max_position_embeddings: Option<usize>,
    max_target_positions: Option<usize>,
    n_positions: Option<usize>,
    context_length: Option<usize>,
    /// The builder's has all in here.
    model: Option<Box<Stored>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "eos_token_id must be a token's number, or a list of them")]
enum Tokens {
    One(u32),
    Several(Vec<u32>),
}

/// Where a file that goes with a model is: beside it, or above its folder if that is called `onnx`.
pub fn file_beside(model: &Path, name: &str) -> PathBuf {
    let folder = if model.is_dir() { model } else { model.parent().unwrap_or(model) };
    let own = folder.join(name);
    let is_inner = || folder.join(".").canonicalize().is_ok_and(|it| it.ends_with("onnx"));
    if !own.exists() && is_inner() { folder.join("..").join(name) } else { own }
}

fn read(path: &Path) -> Result<Stored> {
    let unreadable =
        |why: &dyn std::fmt::Display| Error::File(format!("cannot read {}: {why}", path.display()));
    let bytes = ipu_files::read(path).map_err(|why| unreadable(&why))?;
    serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|why| unreadable(&why))
}

impl GenerationConfig {
    /// It says nothing if there are no such files.
    pub fn beside(model: &Path) -> Result<Self> {
        let mut config = Self::default();
        for path in FILES.iter().map(|name| file_beside(model, name)).filter(|it| it.exists()) {
            let mut stored = read(&path)?;
            let stored = stored.model.take().map_or(stored, |it| *it);
            config.start_token = config.start_token.or(stored.decoder_start_token_id);
            config.positions = (config.positions.or(stored.max_target_positions))
                .or(stored.max_position_embeddings.or(stored.n_positions))
                .or(stored.context_length);
            match stored.eos_token_id.filter(|_| config.stop_tokens.is_empty()) {
                None => {}
                Some(Tokens::One(token)) => config.stop_tokens = vec![token],
                Some(Tokens::Several(tokens)) => config.stop_tokens = tokens,
            }
        }
        Ok(config)
    }
}
