//! The rungs with a product, which the compiler makes.

use super::Rung;
use crate::{Compiler, Error, Result};
use ipu_mlir::{Body, Unit};
use ipu_nn::{DType, Graph, Location, Op, Output, Tensor, TensorType};

/// Its operands are small whole numbers, so no order of addition can change a bit.
pub fn product(element: DType) -> Result<Rung> {
    let (mut graph, location) = (Graph::default(), &Location::Name("product".into()));
    let [x, w] = [("x", [16, 32]), ("w", [32, 32])].map(|(name, shape)| {
        graph.push(
            Op::Input { name: name.into(), ty: TensorType::new(element, shape) },
            &[],
            location,
        )
    });
    let contract = Op::Contract {
        axes: "mk,kn->mn".parse().map_err(Error::invalid)?,
        partials: None,
        wide: false,
    };
    let node = graph.push(contract, &[x?, w?], location)?;
    graph.outputs.push(Output { name: "y".into(), node });
    let package = Compiler::new()
        .with_option("tiles", 1)
        .compile(Unit::new(Body::Graph(graph)))?
        .pod
        .chips
        .remove(0);
    let input = |port: &ipu_package::Port| {
        let values: Vec<_> = (0..port.ty.elements() as i64).map(|it| it * it % 11 - 5).collect();
        Tensor::from_i64(port.ty.clone(), &values)
    };
    Ok(Rung {
        name: format!("product-{element}"),
        tests: "the matrix unit's flags, the order of its weights, the depth of its pipeline and that it keeps its sums between launches, on small whole numbers".into(),
        inputs: package.inputs.iter().map(input).collect(),
        package,
    })
}
