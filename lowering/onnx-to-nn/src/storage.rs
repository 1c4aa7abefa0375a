//! Finds a tensor's elements, in the model's file or in its external data.

use crate::foreign::{held_as, stored_as};
use crate::proto::TensorProto;
use crate::{Fallible, model::Model};
use bytes::Bytes;
use ipu_nn::{DType, StoredAs, Tensor, TensorType, Weight, map_file};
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

    /// Where `tensor` is stored, and its elements, which are mapped unless they need converting.
    pub fn locate(&mut self, tensor: &TensorProto, ty: TensorType) -> Fallible<(Weight, Tensor)> {
        let (weight, stored) = self.find(tensor, ty)?;
        let (hash, count) = (Weight::hash_of(&stored), weight.ty.elements());
        let elements =
            weight.decode(stored).ok_or_else(|| format!("does not hold {count} varints"))?;
        Ok((Weight { hash, ..weight }, elements))
    }

    /// Whether a tensor of float64 loses nothing as float32.
    pub fn is_exact_in_f32(&mut self, tensor: &TensorProto) -> Fallible<bool> {
        let ty = declared_type(tensor)?;
        let stored = if ty.elements() == 0 { Bytes::new() } else { self.find(tensor, ty)?.1 };
        let mut values = stored.as_chunks().0.iter().copied().map(f64::from_le_bytes);
        Ok(values.all(|it| it.is_nan() || f64::from(it as f32) == it))
    }

    /// A weight that has no hash yet, and the bytes that it refers to.
    fn find(&mut self, tensor: &TensorProto, ty: TensorType) -> Fallible<(Weight, Bytes)> {
        ty.check()?;
        let (file, stored_as) = (self.model.path.clone(), stored_as(tensor.data_type.into()));
        let weight = Weight { file, offset: 0, varint_bytes: None, stored_as, hash: 0, ty };
        if tensor.is_external {
            self.external(tensor, weight)
        } else {
            self.embedded(tensor, weight)
        }
    }

    fn embedded(&self, tensor: &TensorProto, weight: Weight) -> Fallible<(Weight, Bytes)> {
        let ty = &weight.ty;
        let (runs, are_varints) = match (weight.stored_as, ty.dtype) {
            _ if !tensor.raw_data.is_empty() => (std::slice::from_ref(&tensor.raw_data), false),
            (Some(StoredAs::F64), _) => (&tensor.double_data[..], false),
            (None, DType::F32) => (&tensor.float_data[..], false),
            (_, DType::U32) => (&tensor.uint64_data[..], true),
            (_, DType::I64) => (&tensor.int64_data[..], true),
            _ => (&tensor.int32_data[..], true),
        };
        let stored = match runs {
            [run] if !run.is_empty() => run.clone(),
            [] | [_] => return Err(format!("is declared as {ty}, but holds no data")),
            _ => return Err("is stored in several pieces, which is not supported".into()),
        };
        let lengths = match are_varints {
            true => ty.elements().min(weight.plain_bytes())..=ty.elements() * MAX_VARINT_BYTES,
            false => weight.plain_bytes()..=weight.plain_bytes(),
        };
        if !lengths.contains(&stored.len()) {
            return Err(format!("is declared as {ty}, but holds {} bytes", stored.len()));
        }
        let offset = (stored.as_ptr().addr() - self.model.file.as_ptr().addr()) as u64;
        let varint_bytes = are_varints.then_some(stored.len() as u64);
        Ok((Weight { offset, varint_bytes, ..weight }, stored))
    }

    fn external(&mut self, tensor: &TensorProto, weight: Weight) -> Fallible<(Weight, Bytes)> {
        let (ty, bytes) = (&weight.ty, weight.plain_bytes());
        let field = |key: &str| tensor.external_data.iter().find(|entry| entry.key == key);
        let number = |key: &str, default: usize| {
            field(key).map_or(Ok(default), |entry| {
                let text = &entry.value;
                text.parse().map_err(|_| format!("its external data has the {key} {text:?}"))
            })
        };
        let location = &field("location").ok_or("its external data has no location")?.value;
        let (offset, length) = (number("offset", 0)?, number("length", bytes)?);
        if length != bytes {
            return Err(format!("is declared as {ty}, but its external data is {length} bytes"));
        }
        let path = self.beside_model(location)?;
        let file = self.map(&path)?;
        let end = offset.saturating_add(length);
        if end > file.len() {
            let (path, size) = (path.display(), file.len());
            return Err(format!("its external data ends at byte {end}, but {path} has {size}"));
        }
        Ok((Weight { file: path, offset: offset as u64, ..weight }, file.slice(offset..end)))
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
