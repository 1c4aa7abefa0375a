//! NumPy's archives of named arrays. NumPy has no f8, so its bits travel as `uint8`.

mod samples;

use anyhow::{Context, Result, anyhow, ensure};
use bytemuck::{NoUninit, Pod, cast_slice, pod_collect_to_vec};
use half::f16;
use ipu_nn::{DType, Op, Tensor, TensorType};
use ipu_package::Port;
use itertools::Itertools;
use npyz::{AutoSerialize, NpyFile, Order, TypeChar, WriterBuilder};
use std::collections::BTreeMap;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

/// An archive whose headers have been read. An array's data is read only once it
/// is known to be what the model takes.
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
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let headers = headers(&bytes)
            .with_context(|| format!("{} is not an .npz archive of arrays", path.display()))?;
        Ok(Self { path: path.into(), bytes, headers })
    }

    /// By name. An array whose header cannot be read is left out.
    pub fn shapes(&self) -> BTreeMap<String, Vec<usize>> {
        self.headers
            .iter()
            .filter_map(|(name, header)| Some((name.clone(), header.clone().ok()?.1)))
            .collect()
    }

    /// The array for each port. Others in the archive are ignored.
    pub fn select(&self, ports: &[Port]) -> Result<Vec<Tensor>> {
        ports
            .iter()
            .map(|port| {
                self.tensor(&port.name, &port.ty).with_context(|| self.path.display().to_string())
            })
            .collect()
    }

    /// Every array, by name. The bits of an f8 array are taken for those of 1-4-3.
    pub fn all(&self) -> Result<BTreeMap<String, Tensor>> {
        use DType::*;
        let f8 = "f8E4M3FNUZ".parse().map_err(anyhow::Error::msg)?;
        let array = |name: &String| {
            let (own, shape) = self.header(name)?;
            let dtype = [F16, F32, I32, I64, U32, Bool, f8]
                .into_iter()
                .find(|&it| numpy_name_of(it) == *own);
            let dtype = dtype.with_context(|| format!("the array {name:?} has the type {own}"))?;
            Ok((name.clone(), self.tensor(name, &TensorType::new(dtype, shape.clone()))?))
        };
        self.headers.keys().map(array).collect()
    }

    fn header(&self, name: &str) -> Result<&(String, Vec<usize>)> {
        let header = self.headers.get(name).with_context(|| {
            format!(
                "there is no array for the input {name:?}; the arrays are {:?}",
                self.headers.keys().collect_vec()
            )
        })?;
        header.as_ref().map_err(|why| anyhow!("the array {name:?} cannot be read: {why}"))
    }

    fn tensor(&self, name: &str, ty: &TensorType) -> Result<Tensor> {
        let (dtype, shape) = self.header(name)?;
        let wanted = numpy_name_of(ty.dtype);
        ensure!(*dtype == wanted, "input {name:?} must have the type {wanted}, not {dtype}");
        ensure!(
            *shape == ty.shape,
            "input {name:?} must have the shape {:?}, not {shape:?}",
            ty.shape
        );

        // Read to its end, which is when its checksum is compared.
        let mut entry = Vec::new();
        let mut archive = ZipArchive::new(Cursor::new(&self.bytes))?;
        archive.by_name(&format!("{name}.npy"))?.read_to_end(&mut entry)?;
        ensure!(ty.bytes() <= entry.len(), "the array {name:?} is damaged: it is cut short");
        let file = NpyFile::new(&entry[..])?;
        let is_transposed = file.order() == Order::Fortran;
        let data = match ty.dtype {
            DType::F8 { .. } => elements::<u8>(file),
            DType::F16 => elements::<f16>(file),
            DType::F32 => elements::<f32>(file),
            DType::I32 => elements::<i32>(file),
            DType::I64 => elements::<i64>(file),
            DType::U32 => elements::<u32>(file),
            DType::Bool => elements::<bool>(file),
        };
        let data = data.with_context(|| format!("the array {name:?} is damaged"))?;
        if !is_transposed {
            return Ok(Tensor::from_bytes(ty.clone(), data));
        }
        let stored = Tensor::from_bytes(
            TensorType::new(ty.dtype, shape.iter().rev().copied().collect_vec()),
            data,
        );
        ipu_reference::apply(
            &Op::Transpose { permutation: (0..ty.rank()).rev().collect() },
            &[&stored],
        )
        .map_err(anyhow::Error::msg)
    }
}

fn headers(bytes: &[u8]) -> Result<BTreeMap<String, Header>> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let mut headers = BTreeMap::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let Some(name) = entry.name()?.strip_suffix(".npy").map(str::to_owned) else { continue };
        let header = NpyFile::new(entry).map(|file| {
            let dtype = match file.dtype() {
                npyz::DType::Plain(ty) => numpy_name(ty.type_char(), ty.size_field()),
                other => other.descr(),
            };
            (dtype, file.shape().iter().map(|&extent| extent as usize).collect())
        });
        headers.insert(name, header.map_err(|error| error.to_string()));
    }
    Ok(headers)
}

fn numpy_name_of(dtype: DType) -> String {
    let kind = match dtype {
        DType::F8 { .. } | DType::U32 => TypeChar::Uint,
        DType::Bool => TypeChar::Bool,
        DType::F16 | DType::F32 => TypeChar::Float,
        DType::I32 | DType::I64 => TypeChar::Int,
    };
    numpy_name(kind, dtype.bytes() as u64)
}

fn numpy_name(kind: TypeChar, bytes: u64) -> String {
    match kind {
        TypeChar::Float => format!("float{}", bytes * 8),
        TypeChar::Int => format!("int{}", bytes * 8),
        TypeChar::Uint => format!("uint{}", bytes * 8),
        TypeChar::Bool => "bool".into(),
        other => format!("{other}{bytes}"),
    }
}

fn elements<T: NoUninit + npyz::Deserialize>(file: NpyFile<impl Read>) -> Result<Vec<u8>> {
    Ok(cast_slice(&file.into_vec::<T>()?).to_vec())
}

/// The bytes of an archive that holds `arrays`.
pub fn archive<'a>(arrays: impl Iterator<Item = (&'a str, &'a Tensor)>) -> Result<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, tensor) in arrays {
        archive.start_file(
            format!("{name}.npy"),
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored),
        )?;
        match tensor.ty().dtype {
            DType::F8 { .. } => write_array::<u8>(&mut archive, tensor),
            DType::F16 => write_array::<f16>(&mut archive, tensor),
            DType::F32 => write_array::<f32>(&mut archive, tensor),
            DType::I32 => write_array::<i32>(&mut archive, tensor),
            DType::I64 => write_array::<i64>(&mut archive, tensor),
            DType::U32 => write_array::<u32>(&mut archive, tensor),
            DType::Bool => {
                write_elements(&mut archive, tensor, tensor.bytes().iter().map(|&byte| byte != 0))
            }
        }?;
    }
    Ok(archive.finish()?.into_inner())
}

fn write_array<T: Pod + AutoSerialize>(to: &mut impl Write, tensor: &Tensor) -> Result<()> {
    write_elements(to, tensor, pod_collect_to_vec::<u8, T>(tensor.bytes()))
}

fn write_elements<T: AutoSerialize>(
    to: &mut impl Write,
    tensor: &Tensor,
    elements: impl IntoIterator<Item = T>,
) -> Result<()> {
    let shape = tensor.ty().shape.iter().map(|&extent| extent as u64).collect_vec();
    let mut bytes = Vec::new();
    let mut writer =
        npyz::WriteOptions::new().default_dtype().shape(&shape).writer(&mut bytes).begin_nd()?;
    writer.extend(elements)?;
    writer.finish()?;
    Ok(to.write_all(&bytes)?)
}
