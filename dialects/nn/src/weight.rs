//! References to weights, and the files that hold them.

use crate::{DType, Tensor, TensorType};
use bytes::Bytes;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs::File, io, sync::Mutex};
use strum::{Display, EnumString};

/// A type that files have and tiles lack. Two elements of four bits share a byte, the low one first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
#[expect(missing_docs, reason = "they are MLIR's names")]
pub enum StoredAs {
    I4,
    Ui4,
    I8,
    Ui8,
    I16,
    Ui16,
    Bf16,
    F64,
}

impl StoredAs {
    /// Of one element.
    pub fn bits(self) -> usize {
        match self {
            Self::I4 | Self::Ui4 => 4,
            Self::I8 | Self::Ui8 => 8,
            Self::I16 | Self::Ui16 | Self::Bf16 => 16,
            Self::F64 => 64,
        }
    }

    /// The type that its elements are read as.
    pub fn held_as(self) -> DType {
        if matches!(self, Self::Bf16 | Self::F64) { DType::F32 } else { DType::I32 }
    }

    fn convert(self, stored: &[u8], ty: TensorType) -> Tensor {
        let (bits, spare) = (self.bits(), 64 - self.bits());
        let element = |index: usize| {
            let bytes = stored[index * bits / 8..][..bits.div_ceil(8)].iter().rev();
            let word = bytes.fold(0, |word, &byte| word << 8 | u64::from(byte));
            let at_top = word >> (index * bits % 8) << spare;
            match self {
                Self::I4 | Self::I8 | Self::I16 => (at_top.cast_signed() >> spare) as u32,
                Self::Ui4 | Self::Ui8 | Self::Ui16 => (at_top >> spare) as u32,
                Self::Bf16 => (at_top >> 32) as u32,
                Self::F64 => (f64::from_bits(at_top) as f32).to_bits(),
            }
        };
        let mut data = Vec::with_capacity(ty.bytes());
        (0..ty.elements()).for_each(|index| data.extend(element(index).to_le_bytes()));
        Tensor::from_bytes(ty, data)
    }
}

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
    /// `None` if the file has the elements in their own type.
    pub stored_as: Option<StoredAs>,
    /// [`Weight::hash_of`] the stored bytes, to notice a file that has changed.
    pub hash: u64,
    /// The type of the elements, which lie in row-major order.
    pub ty: TensorType,
}

impl Weight {
    /// XXH3, 64 bits.
    pub fn hash_of(stored: &[u8]) -> u64 {
        xxhash_rust::xxh3::xxh3_64(stored)
    }

    /// What its elements take in a file, unless they are varints.
    pub fn plain_bytes(&self) -> usize {
        self.stored_as.map_or(self.ty.bytes(), |it| (self.ty.elements() * it.bits()).div_ceil(8))
    }

    /// Its elements, from the bytes that it refers to. `None` if those are too few or too many.
    pub fn decode(&self, mut stored: Bytes) -> Option<Tensor> {
        if self.varint_bytes.is_some() {
            let size = self.stored_as.map_or(self.ty.dtype.bytes(), |it| it.bits().div_ceil(8));
            let mut data = Vec::new();
            while !stored.is_empty() {
                let bits = prost::encoding::decode_varint(&mut stored).ok()?;
                data.extend_from_slice(&bits.to_le_bytes()[..size]);
            }
            stored = data.into();
        }
        (stored.len() == self.plain_bytes()).then(|| match self.stored_as {
            Some(narrow) => narrow.convert(&stored, self.ty.clone()),
            None => Tensor::from_bytes(self.ty.clone(), stored),
        })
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
        let end = weight
            .offset
            .saturating_add(weight.varint_bytes.unwrap_or(weight.plain_bytes() as u64));
        if end > file.len() as u64 {
            return Err(format!("{path} has {} bytes, but the weight ends at {end}", file.len()));
        }
        let stored = file.slice(weight.offset as usize..end as usize);
        let hash = Weight::hash_of(&stored);
        if hash != weight.hash {
            return Err(format!("the weight in {path} has changed: its hash is now {hash:016x}"));
        }
        let count = weight.ty.elements();
        weight.decode(stored).ok_or_else(|| format!("{path} does not hold {count} varints there"))
    }

    fn file(&self, path: &Path) -> io::Result<Bytes> {
        let mut files = self.0.lock().expect("no panic holds the lock");
        if !files.contains_key(path) {
            files.insert(path.to_owned(), map_file(path)?);
        }
        Ok(files[path].clone())
    }
}
