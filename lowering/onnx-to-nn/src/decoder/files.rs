//! The files of a generator, by the names that Optimum gives them.

use super::invalid;
use ipu_nn::Error;
use std::path::{Path, PathBuf};

/// The first that a folder has is its decoder.
const DECODERS: [&str; 3] =
    ["model.onnx", "decoder_with_past_model.onnx", "decoder_model_merged.onnx"];

pub struct Files {
    pub decoder: PathBuf,
    pub encoder: PathBuf,
    /// The decoder for the first token, which also computes the cache of cross-attention.
    pub first_decoder: PathBuf,
}

impl Files {
    pub fn find(path: &Path, encoder: Option<&Path>) -> Result<Self, Error> {
        let found = || DECODERS.iter().map(|name| path.join(name)).find(|file| file.is_file());
        let decoder = if path.is_dir() { found() } else { Some(path.into()) };
        let decoder = decoder.ok_or_else(|| {
            invalid(format!("{} has no decoder: none of {}", path.display(), DECODERS.join(", ")))
        })?;
        Ok(Self {
            encoder: encoder
                .map_or_else(|| decoder.with_file_name("encoder_model.onnx"), Path::to_owned),
            first_decoder: decoder.with_file_name("decoder_model.onnx"),
            decoder,
        })
    }
}
