//! `linalg.generic`.

use crate::from_nn::writer::{Value, Writer, element, listed, tensor};
use ipu_nn::{TensorType, broadcast_shapes};
use itertools::Itertools;

/// A tensor, and the affine expression that indexes each of its axes.
pub type Indexed<'v> = (&'v Value, Vec<String>);

pub fn loops(indices: impl IntoIterator<Item = usize>) -> Vec<String> {
    indices.into_iter().map(|index| format!("d{index}")).collect()
}

impl Writer {
    /// Loops that `output` does not name are reductions. `body` takes an element of each input
    /// and then the output's, and gives the output's next.
    pub fn generic(
        &mut self,
        count: usize,
        inputs: &[Indexed],
        output: Indexed,
        body: impl FnOnce(&mut Self, &[String]) -> String,
    ) -> Value {
        let (all, operands) = (loops(0..count), || inputs.iter().chain([&output]));
        let maps = operands()
            .map(|(_, it)| format!("affine_map<({}) -> ({})>", all.join(", "), it.join(", ")));
        let kind = |index| if output.1.contains(index) { "\"parallel\"" } else { "\"reduction\"" };
        let ins = inputs.iter().map(|(value, _)| *value).collect_vec();
        let ins = if ins.is_empty() { String::new() } else { format!("ins({})", listed(&ins)) };
        let (result, names) =
            (self.fresh(output.0.ty.clone()), operands().map(|_| self.name()).collect_vec());
        let arguments = (names.iter().zip(operands()))
            .map(|(name, (value, _))| {
                format!("{name}: {} {}", element(value.ty.dtype), self.location)
            })
            .join(", ");
        self.text += &format!(
            "{} = linalg.generic {{indexing_maps = [{}], iterator_types = [{}]}} {ins} outs({}) {{\n^bb0({arguments}):\n",
            result.name,
            maps.format(", "),
            all.iter().map(kind).format(", "),
            output.0.typed(),
        );
        let (next, ty, location) = (body(self, &names), &result.ty, &self.location);
        self.text += &format!(
            "linalg.yield {next} : {} {location}\n}} -> {} {location}\n",
            element(ty.dtype),
            tensor(ty)
        );
        result
    }

    /// A loop for each axis of a new tensor.
    pub fn parallel(
        &mut self,
        ty: &TensorType,
        inputs: &[Indexed],
        body: impl FnOnce(&mut Self, &[String]) -> String,
    ) -> Value {
        let output = self.empty(ty);
        self.generic(ty.rank(), inputs, (&output, loops(0..ty.rank())), body)
    }

    /// The inputs broadcast as in NumPy.
    pub fn map(
        &mut self,
        dtype: ipu_nn::DType,
        inputs: &[&Value],
        body: impl FnOnce(&mut Self, &[String]) -> String,
    ) -> Value {
        let shape =
            inputs.iter().try_fold(Vec::new(), |shape, it| broadcast_shapes(&shape, &it.ty.shape));
        let shape = shape.expect("the graph is well typed");
        let indexed = inputs.iter().map(|&input| {
            let axes = (shape.len() - input.ty.rank()..).zip(&input.ty.shape);
            let index = |(axis, &extent): (usize, &usize)| {
                if shape[axis] == extent { format!("d{axis}") } else { "0".into() }
            };
            (input, axes.map(index).collect())
        });
        let indexed = indexed.collect_vec();
        self.parallel(&TensorType::new(dtype, shape), &indexed, body)
    }

    pub fn filled(&mut self, ty: &TensorType, scalar: &str) -> Value {
        let (output, element) = (self.empty(ty), element(ty.dtype));
        self.tensor_op(
            ty,
            format!(
                "linalg.fill ins({scalar} : {element}) outs({}) -> {}",
                output.typed(),
                tensor(ty)
            ),
        )
    }
}
