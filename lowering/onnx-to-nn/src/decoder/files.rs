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
    pub fn is_for_later_tokens(&self) -> bool {
        self.decoder.file_name().is_some_and(|it| it.to_string_lossy().contains("with_past"))
    }

    pub fn find(path: &Path, encoder: Option<&Path>) -> Result<Self, Error> {
        let folders = [path.to_owned(), path.join("onnx")];
        let files = folders.iter().flat_map(|folder| DECODERS.map(|name| folder.join(name)));
        let found = || files.into_iter().find(|file| file.is_file());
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
