//! NumPy's archives of named arrays. NumPy has no f8, so its bits travel as `uint8`.

mod elements;
mod samples;

use anyhow::{Context, Result, anyhow, ensure};
use elements::numpy_name;
pub use elements::numpy_name_of;
use ipu_nn::{DType, Interface, Op, Tensor, TensorType};
use ipu_package::Port;
use itertools::Itertools;
use npyz::{NpyFile, Order};
use std::collections::BTreeMap;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

const NPY_MAGIC: &[u8] = b"\x93NUMPY";
/// What `numpy.savez` calls an array that it is given with no name.
const POSITIONAL: &str = "arr_0";

/// An archive whose headers have been read, or one `.npy` array, whose name is empty. An
/// array's data is read only once it is known to be what the model takes.
pub struct Arrays {
    path: PathBuf,
    bytes: Vec<u8>,
    headers: BTreeMap<String, Header>,
}

/// The name of an array's element type and its shape, or why they cannot be read.
type Header = Result<(String, Vec<usize>), String>;

impl Arrays {
    /// Holds the whole file in memory, and decodes only its headers.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes =
            ipu_files::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::from_bytes(path, bytes)
    }

    /// Errors call it `path`.
    pub fn from_bytes(path: &Path, bytes: Vec<u8>) -> Result<Self> {
        let headers = headers(&bytes)
            .with_context(|| format!("{} is not an .npz archive of arrays", path.display()))?;
        Ok(Self { path: path.into(), bytes, headers })
    }

    /// By name, and again under none for an array that the user has not named. An array whose
    /// header cannot be read is left out.
    pub fn shapes(&self) -> BTreeMap<String, Vec<usize>> {
        let names = self
            .headers
            .keys()
            .map(|name| (&**name, &**name))
            .chain(self.unnamed().map(|own| ("", own)));
        names
            .filter_map(|(name, own)| Some((name.into(), self.headers[own].clone().ok()?.1)))
            .collect()
    }

    fn unnamed(&self) -> Option<&str> {
        self.headers
            .keys()
            .exactly_one()
            .ok()
            .map(String::as_str)
            .filter(|it| ["", POSITIONAL].contains(it))
    }

    /// Which array is for the input `name`, of a model that has so many.
    fn key<'a>(&'a self, name: &'a str, inputs: usize) -> Result<&'a str> {
        let key = self.unnamed().filter(|_| inputs == 1).unwrap_or(name);
        ensure!(
            self.unnamed() != Some("") || inputs == 1,
            "this is one array, and the model has {inputs} inputs; save them by name, with numpy.savez"
        );
        ensure!(
            self.headers.contains_key(key),
            "there is no array for the input {name:?}; the arrays are {:?}",
            self.headers.keys().collect_vec()
        );
        Ok(key)
    }

    /// The array for each port. Others in the archive are ignored, unless the model would read them.
    pub fn select(&self, ports: &[Port], interface: &Interface) -> Result<Vec<Tensor>> {
        let tensor = |Port { name, ty }: &Port| {
            let declared =
                interface.inputs.iter().find(|it| it.name == *name).map(|it| &*it.element);
            self.tensor(self.key(name, ports.len())?, name, ty, declared)
        };
        let is_given =
            |name: &&String| self.header(name).is_ok_and(|(_, shape)| !shape.contains(&0));
        let checked = interface.frozen_inputs.iter().find(is_given).map_or(Ok(()), |name| {
            Err(anyhow!("input {name:?} was compiled in, so this array would have no effect; compile with --shape for it"))
        });
        checked
            .and_then(|()| ports.iter().map(tensor).collect())
            .with_context(|| self.path.display().to_string())
    }

    /// Every array that is not empty, by name, in a type that holds it.
    pub fn all(&self) -> Result<BTreeMap<String, Tensor>> {
        use DType::*;
        let array = |name: &String| {
            let (own, shape) = self.header(name)?;
            let same = [F16, I32, U32, Bool].into_iter().find(|&it| numpy_name_of(it) == *own);
            let dtype = same.or([F32, I64].into_iter().find(|&it| elements::can_serve(own, it)));
            let dtype = dtype.with_context(|| format!("the array {name:?} has the type {own}"))?;
            Ok((
                name.clone(),
                self.tensor(name, name, &TensorType::new(dtype, shape.clone()), None)?,
            ))
        };
        let is_empty = |name: &str| self.header(name).is_ok_and(|(_, shape)| shape.contains(&0));
        self.headers.keys().filter(|name| !is_empty(name)).map(array).collect()
    }

    fn header(&self, key: &str) -> Result<&(String, Vec<usize>)> {
        let header = self.headers.get(key).with_context(|| format!("there is no array {key:?}"))?;
        header.as_ref().map_err(|why| anyhow!("the array {key:?} cannot be read: {why}"))
    }

    fn tensor(
        &self,
        key: &str,
        name: &str,
        ty: &TensorType,
        declared: Option<&str>,
    ) -> Result<Tensor> {
        let (given, shape) = self.header(key)?;
        let wanted = declared.map_or_else(|| numpy_name_of(ty.dtype), str::to_owned);
        ensure!(
            elements::can_serve(given, ty.dtype),
            "input {name:?} must have the type {wanted}, not {given}"
        );
        ensure!(
            *shape == ty.shape,
            "input {name:?} must have the shape {:?}, not {shape:?}",
            ty.shape
        );

        // Read to its end, which is when its checksum is compared.
        let mut entry = Vec::new();
        if self.bytes.starts_with(NPY_MAGIC) {
            entry.clone_from(&self.bytes);
        } else {
            let mut archive = ZipArchive::new(Cursor::new(&self.bytes))?;
            archive.by_name(&format!("{key}.npy"))?.read_to_end(&mut entry)?;
        }
        let file = NpyFile::new(&entry[..])?;
        let bytes = ty.elements().saturating_mul(file.dtype().num_bytes().unwrap_or(1));
        ensure!(bytes <= entry.len(), "the array {name:?} is damaged: it is cut short");
        let is_transposed = file.order() == Order::Fortran;
        let stored =
            if is_transposed { shape.iter().rev().copied().collect() } else { shape.clone() };
        let stored = elements::read(file, given, TensorType::new(ty.dtype, stored), &wanted);
        let stored = stored.with_context(|| format!("the array {name:?} cannot be used"))?;
        if !is_transposed {
            return Ok(stored);
        }
        ipu_reference::apply(
            &Op::Transpose { permutation: (0..ty.rank()).rev().collect() },
            &[&stored],
        )
        .map_err(anyhow::Error::msg)
    }
}

fn header(entry: impl Read) -> Header {
    let file = NpyFile::new(entry).map_err(|error| error.to_string())?;
    let dtype = match file.dtype() {
        npyz::DType::Plain(ty) => numpy_name(ty.type_char(), ty.size_field()),
        other => other.descr(),
    };
    Ok((dtype, file.shape().iter().map(|&extent| extent as usize).collect()))
}

fn headers(bytes: &[u8]) -> Result<BTreeMap<String, Header>> {
    if bytes.starts_with(NPY_MAGIC) {
        return Ok([(String::new(), header(bytes))].into());
    }
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let mut headers = BTreeMap::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let Some(name) = entry.name()?.strip_suffix(".npy").map(str::to_owned) else { continue };
        headers.insert(name, header(entry));
    }
    Ok(headers)
}

/// The bytes of an archive that holds `arrays`.
pub fn archive<'a>(arrays: impl Iterator<Item = (&'a str, &'a Tensor)>) -> Result<Vec<u8>> {
    archive_outputs(arrays, &Interface::default())
}

/// As [`archive`], in the types that a model declares, and with its empty outputs.
pub fn archive_outputs<'a>(
    arrays: impl Iterator<Item = (&'a str, &'a Tensor)>,
    interface: &Interface,
) -> Result<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, tensor, element: &str, shape: &[usize]| -> Result<()> {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        archive.start_file(format!("{name}.npy"), options)?;
        let file =
            elements::write(tensor, element, shape).with_context(|| format!("output {name:?}"))?;
        Ok(archive.write_all(&file)?)
    };
    let empties = || interface.outputs.iter().filter(|it| it.shape.contains(&0));
    for (name, tensor) in arrays.filter(|(name, _)| empties().all(|it| it.name != *name)) {
        let declared =
            interface.outputs.iter().find(|it| it.name == name).map(|it| it.element.clone());
        add(
            name,
            Some(tensor),
            &declared.unwrap_or(numpy_name_of(tensor.ty().dtype)),
            &tensor.ty().shape,
        )?;
    }
    for empty in empties() {
        add(&empty.name, None, &empty.element, &empty.shape)?;
    }
    Ok(archive.finish()?.into_inner())
}
