use crate::nn::Iota;
use crate::{Attribute, Attributes, OpDefinition};
use ipu_nn::{Binary, DType, Error, Graph, Location, NodeId, Op, Tensor, TensorType};

/// `nn.update` of a tensor, a slice of it along one axis, and the place where that starts.
/// A negative place counts back from the last at which the slice fits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Update {
    /// The one axis along which the slice may be shorter.
    pub axis: usize,
}

impl Update {
    /// How many places the slice fits at.
    fn places(&self, whole: &TensorType, slice: &TensorType) -> usize {
        whole.shape[self.axis] - slice.shape[self.axis] + 1
    }

    fn start(&self, operands: &[&Tensor]) -> Result<usize, String> {
        let (places, start) =
            (self.places(operands[0].ty(), operands[1].ty()) as i64, operands[2].to_i64()[0]);
        match (-places..places).contains(&start) {
            true => Ok(start.rem_euclid(places) as usize),
            false => Err(format!(
                "index {start} is out of range for a slice that fits at {places} places"
            )),
        }
    }
}

impl OpDefinition for Update {
    fn name() -> &'static str {
        "nn.update"
    }

    fn read(attributes: &dyn Attributes, _: &TensorType) -> Result<Self, String> {
        Ok(Self { axis: attributes.index("axis")? })
    }

    fn attributes(&self) -> Vec<(&'static str, Attribute)> {
        vec![("axis", self.axis.into())]
    }

    fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String> {
        let (&[whole, slice, start], axis) = (operands, self.axis) else {
            return Err(format!("cannot take {} operands", operands.len()));
        };
        let fits = |at: usize| {
            slice.shape[at] == whole.shape[at] || at == axis && slice.shape[at] < whole.shape[at]
        };
        Err(if axis >= whole.rank() {
            format!("has axis {axis}, but its operand is {whole}")
        } else if slice.dtype != whole.dtype
            || slice.rank() != whole.rank()
            || !(0..whole.rank()).all(fits)
        {
            format!("needs a slice of {whole} along axis {axis}, not {slice}")
        } else if !whole.dtype.has_arithmetic() {
            format!("cannot take {}; cast it first", whole.dtype)
        } else if start.rank() > 0 || !start.dtype.is_signed_integer() {
            format!("needs one integer to say where, not {start}")
        } else {
            return Ok(whole.clone());
        })
    }

    fn check_values(&self, operands: &[&Tensor]) -> Result<(), String> {
        self.start(operands).map(drop)
    }

    fn evaluate(&self, operands: &[&Tensor], result: TensorType) -> Tensor {
        let row_bytes =
            result.shape[self.axis + 1..].iter().product::<usize>() * result.dtype.bytes();
        let [whole, slice] = [0, 1].map(|it| operands[it].ty().shape[self.axis] * row_bytes);
        let (mut data, start) = (operands[0].bytes().to_vec(), self.start(operands).unwrap_or(0));
        for (old, new) in data.chunks_mut(whole).zip(operands[1].bytes().chunks(slice)) {
            old[start * row_bytes..][..slice].copy_from_slice(new);
        }
        Tensor::from_bytes(result, data)
    }

    /// No address on the chip can depend on data. So every element chooses between its old value
    /// and a new one, which it can do in place.
    fn expand(
        &self,
        graph: &mut Graph,
        operands: &[NodeId],
        location: &Location,
    ) -> Result<Option<NodeId>, Error> {
        let (whole, mut slice, axis) = (operands[0], operands[1], self.axis);
        let (ty, places) =
            (graph[whole].ty.clone(), self.places(&graph[whole].ty, &graph[slice].ty));
        let last = (graph[slice].ty.shape[axis] - 1) as i64;
        let mut push = |op, operands: &[NodeId]| graph.push(op, operands, location);
        let iota = |count: usize| Iota(TensorType::new(DType::I32, [count])).into_op();
        let constant = |value| {
            Op::Constant(Tensor::from_i64(TensorType::new(DType::I32, Vec::new()), &[value]))
        };
        // A look-up counts from the end, and stops the run if the place is out of range.
        let starts = push(iota(places), &[])?;
        let start = push(Op::Gather { axis: 0, partials: None }, &[starts, operands[2]])?;
        let rows = push(iota(ty.shape[axis]), &[])?;
        let is_new = if last == 0 {
            push(Op::Binary(Binary::Equal), &[rows, start])?
        } else {
            let offsets = push(Op::Binary(Binary::Sub), &[rows, start])?;
            let [low, high] = [push(constant(0), &[])?, push(constant(last), &[])?];
            let nearest = push(Op::Binary(Binary::Max), &[offsets, low])?;
            let nearest = push(Op::Binary(Binary::Min), &[nearest, high])?;
            slice = push(Op::Gather { axis, partials: None }, &[slice, nearest])?;
            push(Op::Binary(Binary::Equal), &[offsets, nearest])?
        };
        let mut shape = vec![1; ty.rank()];
        shape[axis] = ty.shape[axis];
        let is_new = push(Op::Reshape { shape }, &[is_new])?;
        push(Op::Select, &[is_new, slice, whole]).map(Some)
    }
}
