//! Arrays that stack several samples of an input along their first axis.

use crate::npz::Arrays;
use anyhow::{Context, Result, bail, ensure};
use ipu_nn::{Graph, Tensor, TensorType};

impl Arrays {
    /// The inputs of `graph`, in order, for each sample.
    pub fn samples(&self, graph: &Graph) -> Result<Vec<Vec<Tensor>>> {
        let path = self.path.display();
        let mut samples: Vec<Vec<Tensor>> = Vec::new();
        for (name, id) in graph.inputs() {
            let key = self.key(name, graph.inputs().count());
            let values = key
                .and_then(|key| self.unstack(key, name, &graph[id].ty))
                .with_context(|| path.to_string())?;
            if samples.is_empty() {
                samples.resize(values.len(), Vec::new());
            }
            ensure!(
                values.len() == samples.len(),
                "{path}: input {name:?} has {} samples, but those before it have {}",
                values.len(),
                samples.len()
            );
            samples.iter_mut().zip(values).for_each(|(sample, value)| sample.push(value));
        }
        Ok(samples)
    }

    /// The first axis is either a new one or the input's own. A last batch that is not
    /// full is filled from the start again.
    fn unstack(&self, key: &str, name: &str, ty: &TensorType) -> Result<Vec<Tensor>> {
        let (_, shape) = self.header(key)?;
        let continues = |rest: &[usize]| rest == ty.shape || Some(rest) == ty.shape.get(1..);
        match &shape[..] {
            [0, ..] => bail!("input {name:?} has no samples"),
            [_, rest @ ..] if continues(rest) => {}
            [] if ty.rank() == 0 => {}
            _ => bail!(
                "input {name:?} needs samples of the shape {:?} stacked along the first axis, not {shape:?}",
                ty.shape
            ),
        }
        let stacked = self.tensor(key, name, &TensorType::new(ty.dtype, shape.clone()), None)?;
        // Its range would be taken for that of zeros.
        let is_all_nan = ty.dtype.is_float() && stacked.to_f32().iter().all(|x| x.is_nan());
        ensure!(!is_all_nan, "input {name:?} holds nothing but NaN");
        let bytes = stacked.bytes();
        let sample = |start: usize| {
            let again = bytes.iter().cycle();
            let data: Vec<_> =
                bytes[start..].iter().chain(again).take(ty.bytes()).copied().collect();
            Tensor::from_bytes(ty.clone(), data)
        };
        Ok((0..bytes.len()).step_by(ty.bytes()).map(sample).collect())
    }
}
