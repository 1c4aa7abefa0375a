//! References to weights, and the files that hold them.

use crate::{Tensor, TensorType};
use bytes::Bytes;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs::File, io, sync::Mutex};

/// A tensor that stays in its file until packaging.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Weight {
    /// It is read again whenever the values are needed, so it must not change.
    pub file: PathBuf,
    /// In bytes, from the start of the file.
    pub offset: u64,
    /// `None` for plain little-endian elements. Otherwise the length in bytes of
    /// a run of protobuf varints, each the bits of one element.
    pub varint_bytes: Option<u64>,
    /// [`Weight::hash_of`] the stored bytes, to notice a file that has changed.
    pub hash: u64,
    /// The type of the stored elements, which lie in row-major order.
    pub ty: TensorType,
}

impl Weight {
    /// XXH3, 64 bits.
    pub fn hash_of(stored: &[u8]) -> u64 {
        xxhash_rust::xxh3::xxh3_64(stored)
    }
}

/// Maps a whole file into memory, for reading.
#[allow(unsafe_code)]
pub fn map_file(path: &Path) -> io::Result<Bytes> {
    ipu_files::need(path);
    let file = File::open(path)?;
    if file.metadata()?.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    // SAFETY: the mapping is read-only. As with any compiler's inputs, the file
    // must not be rewritten while the compiler runs.
    let bytes = Bytes::from_owner(unsafe { memmap2::Mmap::map(&file) }?);
    ipu_files::refuse_pointer(&bytes).map(|()| bytes)
}

/// Loads weights, mapping each file once.
#[derive(Default)]
pub struct WeightFiles(Mutex<HashMap<PathBuf, Bytes>>);

impl WeightFiles {
    /// Fails if the file is unreadable or too short, or the stored bytes have changed.
    pub fn load(&self, weight: &Weight) -> Result<Tensor, String> {
        let path = weight.file.display();
        let file = self
            .file(&weight.file)
            .map_err(|error| format!("cannot read weights from {path}: {error}"))?;
        let end =
            weight.offset.saturating_add(weight.varint_bytes.unwrap_or(weight.ty.bytes() as u64));
        if end > file.len() as u64 {
            return Err(format!("{path} has {} bytes, but the weight ends at {end}", file.len()));
        }
        let stored = file.slice(weight.offset as usize..end as usize);
        let hash = Weight::hash_of(&stored);
        if hash != weight.hash {
            return Err(format!("the weight in {path} has changed: its hash is now {hash:016x}"));
        }
        match weight.varint_bytes {
            None => Ok(Tensor::from_bytes(weight.ty.clone(), stored)),
            Some(_) => decode_varints(&weight.ty, stored).ok_or_else(|| {
                format!("{path} does not hold {} varints there", weight.ty.elements())
            }),
        }
    }

    fn file(&self, path: &Path) -> io::Result<Bytes> {
        let mut files = self.0.lock().expect("no panic holds the lock");
        if !files.contains_key(path) {
            files.insert(path.to_owned(), map_file(path)?);
        }
        Ok(files[path].clone())
    }
}

fn decode_varints(ty: &TensorType, mut stored: Bytes) -> Option<Tensor> {
    let mut data = Vec::new();
    while !stored.is_empty() {
        let bits = prost::encoding::decode_varint(&mut stored).ok()?;
        data.extend_from_slice(&bits.to_le_bytes()[..ty.dtype.bytes()]);
    }
    (data.len() == ty.bytes()).then(|| Tensor::from_bytes(ty.clone(), data))
}
