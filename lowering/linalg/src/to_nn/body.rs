//! Runs the scalar ops of a body on whole fields.

use crate::to_nn::function::{Converter, needed};
use crate::to_nn::indexing::{Linear, Scalar};
use crate::to_nn::nest::{Field, Nest};
use crate::to_nn::{Fallible, movement::Lazy, scalar};
use ipu_nn::DType;
use ipu_upstream::{Affine, AffineOperator, Attribute, Operation, ValueId};
use itertools::Itertools;
use std::collections::HashMap;

/// The values that a body has defined so far.
pub type Scalars = HashMap<ValueId, Scalar>;

impl<'f> Converter<'f> {
    /// A scalar op outside any body. On tensors, it applies to each element.
    pub fn elementwise(&mut self, op: &'f Operation) -> Fallible<Lazy> {
        let shape = self.result_type(op)?.shape;
        let (nest, mut scalars) = (Nest::parallel(&shape), Scalars::new());
        for &operand in op.operands.iter().filter(|_| !shape.is_empty()) {
            let value = self.value(operand)?;
            let indices = (0..value.shape.len()).map(|axis| Scalar::Linear(Linear::of_loop(axis)));
            let field = nest.read(&mut self.builder, &value, &indices.collect_vec())?;
            scalars.insert(operand, Scalar::Field(field));
        }
        let result = self.scalar_op(&nest, op, &scalars)?;
        let result = nest.field(&mut self.builder, &result)?;
        Ok(Lazy { node: nest.arrange(&mut self.builder, &result, &nest.order)?, shape })
    }

    /// Adds `roots`, and what they need of `ops`, to `scalars`.
    pub fn evaluate(
        &mut self,
        nest: &Nest,
        ops: &'f [Operation],
        roots: &[ValueId],
        scalars: &mut Scalars,
    ) -> Fallible<()> {
        for op in needed(ops, roots).0 {
            if op.results.first().is_some_and(|result| scalars.contains_key(result)) {
                continue;
            }
            // The body of a named op is not in the user's file.
            let outer = self.culprit;
            let is_written = outer.is_none_or(|outer| outer.location != op.location);
            if is_written && op.location != Default::default() {
                self.culprit = Some(op);
            }
            let result = self.scalar_op(nest, op, scalars);
            let is_blamed = self.culprit.is_some_and(|culprit| std::ptr::eq(culprit, op));
            let named =
                |rule| if is_blamed { rule } else { format!("holds '{}', which {rule}", op.name) };
            let result = result.map_err(named)?;
            scalars.extend(op.results.first().map(|&value| (value, result)));
            self.culprit = outer;
        }
        Ok(())
    }

    fn scalar(&mut self, scalars: &Scalars, value: ValueId) -> Fallible<Scalar> {
        match scalars.get(&value) {
            Some(scalar) => Ok(scalar.clone()),
            None => self.invariant(value, self.value(value)?),
        }
    }

    /// A value that is the same in every iteration.
    fn invariant(&self, value: ValueId, Lazy { node, shape }: Lazy) -> Fallible<Scalar> {
        let ty = &self.function.types[value];
        match self.builder.known_scalar(node) {
            _ if !shape.is_empty() => Err(format!("needs a scalar here, not {}", ty.text)),
            Some(known) if ty.text == "index" => {
                Ok(Scalar::Linear(Linear::constant(known.to_i64()[0])))
            }
            _ => Ok(Scalar::Field(Field { node, labels: Vec::new() })),
        }
    }

    pub fn field(&mut self, nest: &Nest, scalars: &Scalars, value: ValueId) -> Fallible<Field> {
        let scalar = self.scalar(scalars, value)?;
        nest.field(&mut self.builder, &scalar)
    }

    fn scalars(&mut self, scalars: &Scalars, values: &[ValueId]) -> Fallible<Vec<Scalar>> {
        values.iter().map(|&value| self.scalar(scalars, value)).collect()
    }

    fn scalar_op(&mut self, nest: &Nest, op: &Operation, scalars: &Scalars) -> Fallible<Scalar> {
        match op.name.split_once('.') {
            Some(("arith", "constant")) => {
                let constant = self.constant(op)?;
                self.invariant(op.results[0], constant)
            }
            Some(("linalg", "index")) => {
                let index =
                    usize::try_from(op.integer("dim")?).ok().filter(|&it| it < nest.extents.len());
                Ok(Scalar::Linear(Linear::of_loop(index.ok_or("names no loop")?)))
            }
            Some(("affine", "apply")) => match op.attributes.get("map") {
                Some(Attribute::Map(results)) if results.len() == 1 => {
                    let inputs = self.scalars(scalars, &op.operands)?;
                    self.affine(nest, &results[0], &inputs)
                }
                _ => Err("needs a map with one result".into()),
            },
            Some(("tensor", "extract")) => {
                let tensor = self.value(op.operand(0)?)?;
                let indices = self.scalars(scalars, &op.operands[1..])?;
                nest.read(&mut self.builder, &tensor, &indices).map(Scalar::Field)
            }
            Some(("tensor", "dim")) => {
                let axis = self.field(nest, scalars, op.operand(1)?)?.node;
                let axis =
                    self.builder.known_scalar(axis).ok_or("needs a constant axis")?.to_i64()[0];
                let shape = self.ty(op.operand(0)?)?.shape;
                let extent = shape.get(axis as usize).ok_or("names no axis")?;
                Ok(Scalar::Linear(Linear::constant(*extent as i64)))
            }
            Some(("arith" | "math", _)) if op.attributes.contains_key("roundingmode") => {
                Err("is supported only with the default rounding".into())
            }
            Some(("arith" | "math", mnemonic)) => {
                let (dtype, operands) =
                    (self.result_type(op)?.dtype, self.scalars(scalars, &op.operands)?);
                let predicate = op.integer("predicate").ok();
                self.arithmetic(nest, scalar::Function { mnemonic, predicate, dtype }, &operands)
            }
            _ => Err("is not supported in the body of an op".into()),
        }
    }

    fn arithmetic(
        &mut self,
        nest: &Nest,
        function: scalar::Function,
        operands: &[Scalar],
    ) -> Fallible<Scalar> {
        if let [Scalar::Linear(a), Scalar::Linear(b)] = operands
            && let Some(linear) = Linear::apply(function.mnemonic, a, b)
        {
            return Ok(Scalar::Linear(linear));
        }
        let fields: Vec<_> =
            operands.iter().map(|it| nest.field(&mut self.builder, it)).try_collect()?;
        nest.map(&mut self.builder, &fields, |builder, x| function.apply(builder, x))
            .map(Scalar::Field)
    }

    pub fn affine(
        &mut self,
        nest: &Nest,
        expression: &Affine,
        inputs: &[Scalar],
    ) -> Fallible<Scalar> {
        let (operator, sides) = match expression {
            Affine::Input(index) => {
                return inputs.get(*index).cloned().ok_or("has a symbol in its map".into());
            }
            Affine::Constant(value) => return Ok(Scalar::Linear(Linear::constant(*value))),
            Affine::Binary(operator, sides) => (operator, sides),
        };
        let [a, b] = [self.affine(nest, &sides[0], inputs)?, self.affine(nest, &sides[1], inputs)?];
        let mut apply = |mnemonic, a: &Scalar, b: &Scalar| {
            let function = scalar::Function { mnemonic, predicate: None, dtype: DType::I64 };
            self.arithmetic(nest, function, &[a.clone(), b.clone()])
        };
        match operator {
            AffineOperator::Add => apply("addi", &a, &b),
            AffineOperator::Mul => apply("muli", &a, &b),
            AffineOperator::FloorDiv => apply("floordivsi", &a, &b),
            AffineOperator::CeilDiv => apply("ceildivsi", &a, &b),
            AffineOperator::Mod => {
                let quotient = apply("floordivsi", &a, &b)?;
                let multiple = apply("muli", &quotient, &b)?;
                apply("subi", &a, &multiple)
            }
        }
    }
}
