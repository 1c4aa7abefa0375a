//! Finds a tensor's elements, in the model's file or in its external data.

use crate::foreign::{Foreign, held_as};
use crate::proto::TensorProto;
use crate::{Fallible, model::Model};
use bytes::Bytes;
use ipu_nn::{DType, Tensor, TensorType, Weight, WeightFiles, map_file};
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

const MAX_VARINT_BYTES: usize = 10;

pub struct Storage<'a> {
    model: &'a Model,
    external_files: HashMap<PathBuf, Bytes>,
}

/// The type that `tensor` declares, which may be empty.
pub fn declared_type(tensor: &TensorProto) -> Fallible<TensorType> {
    let shape: Result<Vec<_>, _> = tensor.dims.iter().copied().map(usize::try_from).collect();
    let shape = shape.map_err(|_| format!("the shape {:?} has a negative extent", tensor.dims))?;
    Ok(TensorType::new(held_as(tensor.data_type.into())?, shape))
}

impl<'a> Storage<'a> {
    pub fn new(model: &'a Model) -> Self {
        Self { model, external_files: HashMap::new() }
    }

    /// Where `tensor` is stored, and its elements, which are mapped unless they are varints.
    pub fn locate(&mut self, tensor: &TensorProto, ty: TensorType) -> Fallible<(Weight, Tensor)> {
        ty.check()?;
        if tensor.is_external { self.external(tensor, ty) } else { self.embedded(tensor, ty) }
    }

    /// The elements of a tensor whose bytes are not those of `ty`, the type that holds it.
    /// An f64 holds any of them.
    pub fn converted(
        &mut self,
        tensor: &TensorProto,
        ty: &TensorType,
    ) -> Fallible<Option<Vec<f64>>> {
        let Some(foreign) = Foreign::of(tensor.data_type.into()) else { return Ok(None) };
        let size = if let Foreign::Integer { bits, .. } = foreign { bits as usize / 8 } else { 8 };
        let raw = TensorType::new(DType::Bool, [ty.elements().saturating_mul(size)]);
        let bytes = match &tensor.double_data[..] {
            [run] if run.len() == raw.bytes() => run.clone(),
            _ if !tensor.int32_data.is_empty() && size < 8 => return Ok(None),
            _ => self.locate(tensor, raw)?.1.bytes().clone(),
        };
        let element = |bytes: &[u8]| {
            let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            match foreign {
                Foreign::Integer { bits: width, is_signed: true } => {
                    (bits.cast_signed() << (64 - width) >> (64 - width)) as f64
                }
                Foreign::Integer { .. } => bits as f64,
                Foreign::Double { .. } => f64::from_bits(bits),
            }
        };
        Ok(Some(bytes.chunks(size).map(element).collect()))
    }

    fn embedded(&self, tensor: &TensorProto, ty: TensorType) -> Fallible<(Weight, Tensor)> {
        let (runs, are_varints) = match ty.dtype {
            _ if !tensor.raw_data.is_empty() => (std::slice::from_ref(&tensor.raw_data), false),
            DType::F32 => (&tensor.float_data[..], false),
            DType::F8 { .. } | DType::F16 | DType::I32 | DType::Bool => {
                (&tensor.int32_data[..], true)
            }
            DType::U32 => (&tensor.uint64_data[..], true),
            DType::I64 => (&tensor.int64_data[..], true),
        };
        let stored = match runs {
            [run] if !run.is_empty() => run.clone(),
            [] | [_] => return Err(format!("is declared as {ty}, but holds no data")),
            _ => return Err("is stored in several pieces, which is not supported".into()),
        };
        let lengths = match are_varints {
            true => ty.elements()..=ty.elements() * MAX_VARINT_BYTES,
            false => ty.bytes()..=ty.bytes(),
        };
        if !lengths.contains(&stored.len()) {
            return Err(format!("is declared as {ty}, but holds {} bytes", stored.len()));
        }
        let offset = stored.as_ptr().addr() - self.model.file.as_ptr().addr();
        let weight = reference(self.model.path.clone(), offset, &stored, &ty);
        if !are_varints {
            return Ok((weight, Tensor::from_bytes(ty, stored)));
        }
        let weight = Weight { varint_bytes: Some(stored.len() as u64), ..weight };
        let elements = WeightFiles::default().load(&weight)?;
        Ok((weight, elements))
    }

    fn external(&mut self, tensor: &TensorProto, ty: TensorType) -> Fallible<(Weight, Tensor)> {
        let field = |key: &str| tensor.external_data.iter().find(|entry| entry.key == key);
        let number = |key: &str, default: usize| {
            field(key).map_or(Ok(default), |entry| {
                let text = &entry.value;
                text.parse().map_err(|_| format!("its external data has the {key} {text:?}"))
            })
        };
        let location = &field("location").ok_or("its external data has no location")?.value;
        let (offset, length) = (number("offset", 0)?, number("length", ty.bytes())?);
        if length != ty.bytes() {
            return Err(format!("is declared as {ty}, but its external data is {length} bytes"));
        }
        let path = self.beside_model(location)?;
        let file = self.map(&path)?;
        let end = offset.saturating_add(length);
        if end > file.len() {
            let (path, size) = (path.display(), file.len());
            return Err(format!("its external data ends at byte {end}, but {path} has {size}"));
        }
        let stored = file.slice(offset..end);
        Ok((reference(path, offset, &stored, &ty), Tensor::from_bytes(ty, stored)))
    }

    fn beside_model(&self, location: &str) -> Fallible<PathBuf> {
        let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        let path: PathBuf = self.model.path.with_file_name(location).components().collect();
        if !Path::new(location).components().all(stays_inside) || self.is_linked_outside(&path) {
            return Err(format!("its external data {location:?} is outside the model's folder"));
        }
        Ok(path)
    }

    /// In a Hugging Face cache every file is a link into one folder, so the folder that the
    /// model's own link leads to also counts as the model's.
    fn is_linked_outside(&self, path: &Path) -> bool {
        let model = &self.model.path;
        let named = model.parent().and_then(|folder| folder.canonicalize().ok());
        let linked = model.canonicalize().ok().and_then(|real| real.parent().map(Path::to_owned));
        path.canonicalize()
            .is_ok_and(|real| !named.iter().chain(&linked).any(|folder| real.starts_with(folder)))
    }

    fn map(&mut self, path: &Path) -> Fallible<Bytes> {
        if !self.external_files.contains_key(path) {
            // Opening a pipe would wait for ever.
            if !path.is_file() {
                return Err(format!("its external data file {} is missing", path.display()));
            }
            let file = map_file(path).map_err(|error| {
                format!("cannot read its external data from {}: {error}", path.display())
            })?;
            self.external_files.insert(path.to_owned(), file);
        }
        Ok(self.external_files[path].clone())
    }
}

fn reference(file: PathBuf, offset: usize, stored: &[u8], ty: &TensorType) -> Weight {
    let hash = Weight::hash_of(stored);
    Weight { file, offset: offset as u64, varint_bytes: None, hash, ty: ty.clone() }
}
