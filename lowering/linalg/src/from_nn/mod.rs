//! Lowers the nn dialect to linalg, tensor, arith and math.
//!
//! As in the reference interpreter, floats are computed in f32 and rounded once for each op,
//! and layouts are ignored. No code is shared with that, so upstream's tools can check it.

mod elementwise;
mod generic;
mod movement;
mod rows;
mod writer;

use ipu_nn::{DType, Error, Graph, Node, Op, WeightFiles};
use ipu_ops::Definitions;
use itertools::Itertools;
use writer::{Value, Writer, quoted, tensor};

/// The text of a function called `name`, with the graph's weights in it.
///
/// An op that has no linalg form is an error that names it.
pub fn lower(name: &str, graph: &Graph) -> Result<String, Error> {
    let (mut writer, files) = (Writer::default(), WeightFiles::default());
    let (mut values, mut arguments) = (Vec::<Value>::new(), Vec::new());
    for node in graph.nodes() {
        writer.locate(&node.location);
        let operands = node.operands.iter().map(|&id| values[id].clone()).collect_vec();
        let value = if let Op::Input { name, ty } = &node.op {
            let value = writer.fresh(ty.clone());
            arguments.push(format!(
                "{} {{nn.name = {}}} {}",
                value.typed(),
                quoted(name),
                writer.location
            ));
            value
        } else {
            writer
                .node(node, &operands, &files)
                .map_err(|why| Error::invalid(&node.location, why))?
        };
        values.push(value);
    }
    let outputs = graph.outputs.iter().map(|output| &values[output.node]).collect_vec();
    let results = (graph.outputs.iter().zip(&outputs)).map(|(output, value)| {
        format!("{} {{nn.name = {}}}", tensor(&value.ty), quoted(&output.name))
    });
    Ok(format!(
        "func.func @{}({}) -> ({}) {{\n{}return {} loc(unknown)\n}} loc(unknown)\n",
        quoted(name),
        arguments.join(", "),
        results.format(", "),
        writer.text,
        writer::listed(&outputs),
    ))
}

impl Writer {
    fn node(&mut self, node: &Node, x: &[Value], files: &WeightFiles) -> Result<Value, String> {
        let ty = &node.ty;
        // Any partial results with the right sum will do, so the first holds it all.
        let whole = |partials: &Option<usize>| &ty.shape[usize::from(partials.is_some())..];
        Ok(match &node.op {
            Op::Weight(weight) => self.constant(&files.load(weight)?),
            Op::Constant(value) => self.constant(value),
            Op::Defined(_) if x.is_empty() => {
                let generator = node.op.definition().ok_or("has no definition")?;
                self.constant(&generator.evaluate(&[], ty.clone()))
            }
            Op::Unary(function) => self.unary(*function, &x[0]),
            Op::Binary(function) => self.binary(*function, &x[0], &x[1]),
            Op::Select => self.select(x, ty),
            Op::Cast(dtype) => self.cast(&x[0], *dtype),
            Op::Contract { axes, partials, .. } => {
                let product = self.contract(axes, &x[0], &x[1], whole(partials));
                let mut sums = self.first_among_zeros(&product, &ty.shape);
                if let Some(accumulator) = x.get(2) {
                    let old = self.cast(accumulator, DType::F32);
                    sums = self.binary(ipu_nn::Binary::Add, &old, &sums);
                }
                self.cast(&sums, ty.dtype)
            }
            Op::Gather { axis, partials } => {
                let found = self.gather(&x[0], &x[1], *axis, whole(partials));
                self.first_among_zeros(&found, &ty.shape)
            }
            Op::SumPartials => {
                let sums = self.sum(&x[0], 0);
                let sums = self.cast(&sums, ty.dtype);
                self.reshape(&sums, &ty.shape)
            }
            Op::Transpose { permutation } => self.transpose(&x[0], permutation, ty),
            Op::Reshape { shape } => self.reshape(&x[0], shape),
            Op::Slice { starts, steps, .. } => self.slice(&x[0], starts, steps, ty),
            Op::Windows { windows, .. } => self.windows(&x[0], windows, ty),
            Op::Concat { axis } => self.concat(x, *axis, ty),
            Op::Distribute | Op::Relayout => x[0].clone(),
            op => self
                .composite(op, x, ty)
                .ok_or_else(|| format!("'{}' op has no linalg form", op.name()))?,
        })
    }
}
