//! A profile as a file: a header, its description as JSON, and its samples as they lie in memory.
//!
//! The header is `IPUPRF\r\n`, the format's version, two lengths and a checksum. A sample has 24
//! bytes. They are in order of their starts, so a query is one pass.

use crate::{Profile, Sample};
use bytemuck::{cast_slice, cast_slice_mut, zeroed_vec};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const MAGIC: &[u8; 8] = b"IPUPRF\r\n";
const FORMAT_VERSION: u64 = 1;
/// The magic, the version, the description's bytes, the count of samples and a checksum.
const HEADER_BYTES: usize = 40;

fn checksum(description: &[u8], samples: &[Sample]) -> u64 {
    xxh3_64_with_seed(cast_slice(samples), xxh3_64(description))
}

impl Profile {
    /// Writes the whole file, as [`Profile::read`] takes it.
    pub fn write(&self, to: &mut dyn Write) -> io::Result<()> {
        let description = serde_json::to_vec(&self.description)?;
        let [bytes, samples] = [description.len(), self.samples.len()].map(|count| count as u64);
        let fields = [FORMAT_VERSION, bytes, samples, checksum(&description, &self.samples)];
        let fields = fields.map(u64::to_le_bytes);
        [MAGIC, fields.as_flattened(), &description, cast_slice(&self.samples)]
            .into_iter()
            .try_for_each(|part| to.write_all(part))
    }

    /// Holds nothing but the profile itself in memory.
    pub fn read(path: &Path) -> Result<Self, String> {
        let unreadable = |error: io::Error| format!("cannot be read: {error}");
        let damaged = |why: &str| format!("the profile is damaged: {why}");
        ipu_files::need(path);
        let (mut file, mut header) = (File::open(path).map_err(unreadable)?, Vec::new());
        (&file).take(HEADER_BYTES as u64).read_to_end(&mut header).map_err(unreadable)?;
        if !header.starts_with(MAGIC) {
            return Err("this is not a profile; `ipu run --profile FILE` records one".into());
        }
        let &[_, version, bytes, count, sum] = header.as_chunks().0 else {
            return Err(damaged("it is cut short in its header"));
        };
        let [version, bytes, count, sum] = [version, bytes, count, sum].map(u64::from_le_bytes);
        if version != FORMAT_VERSION {
            return Err(format!(
                "the profile has format version {version}; this release reads version {FORMAT_VERSION}"
            ));
        }
        let length = file.metadata().map_err(unreadable)?.len();
        let expected = HEADER_BYTES as u128
            + u128::from(bytes)
            + u128::from(count) * size_of::<Sample>() as u128;
        if expected != length.into() {
            return Err(damaged(&format!("it should hold {expected} bytes, and holds {length}")));
        }
        let (mut description, mut samples) = (vec![0; bytes as usize], zeroed_vec(count as usize));
        file.read_exact(&mut description).map_err(unreadable)?;
        file.read_exact(cast_slice_mut(&mut samples)).map_err(unreadable)?;
        if sum != checksum(&description, &samples) {
            return Err(damaged("its checksum does not match"));
        }
        let description =
            serde_json::from_slice(&description).map_err(|error| damaged(&error.to_string()))?;
        Self::new(description, samples).map_err(|why| damaged(&why))
    }
}
