//! A package as bytes: a header of magic, version, length and checksum, then postcard.

use crate::Package;
use xxhash_rust::xxh3::xxh3_64;

const MAGIC: &[u8; 8] = b"IPUPKG\r\n";
const HEADER_BYTES: usize = 32;

/// Rises whenever a stored type, or the meaning of a vertex's arguments, changes.
pub const FORMAT_VERSION: u64 = 1;

impl Package {
    /// The whole file, header included. It does not verify the package.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes =
            Vec::with_capacity(self.weights.iter().map(|weight| weight.shards.len()).sum());
        bytes.resize(HEADER_BYTES, 0);
        postcard::to_io(self, &mut bytes).expect("a package can be written to memory");
        let (header, body) = bytes.split_at_mut(HEADER_BYTES);
        let fields = [FORMAT_VERSION, body.len() as u64, xxh3_64(body)].map(u64::to_le_bytes);
        header.copy_from_slice(&[MAGIC, fields.as_flattened()].concat());
        bytes
    }

    /// Reads a package, and [verifies](Package::verify) it.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        if !bytes.starts_with(MAGIC) {
            return Err("this is not an IPU package".into());
        }
        let damaged = |why: &str| format!("the package is damaged: {why}");
        let (header, body) = bytes
            .split_at_checked(HEADER_BYTES)
            .ok_or_else(|| damaged("it is cut short in its header"))?;
        let [version, length, checksum] =
            [1, 2, 3].map(|field| u64::from_le_bytes(header.as_chunks().0[field]));
        if version != FORMAT_VERSION {
            return Err(format!(
                "the package has format version {version}; this release reads version {FORMAT_VERSION}"
            ));
        }
        if length != body.len() as u64 {
            return Err(damaged(&format!(
                "it should hold {length} bytes after its header, and holds {}",
                body.len()
            )));
        }
        if checksum != xxh3_64(body) {
            return Err(damaged("its checksum does not match"));
        }
        let package: Self =
            postcard::from_bytes(body).map_err(|error| damaged(&error.to_string()))?;
        package.verify().map_err(|why| damaged(&why))?;
        Ok(package)
    }
}
