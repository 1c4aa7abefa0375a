//! Linalg's structured ops, named or generic.

use crate::function::{Converter, needed};
use crate::indexing::{Linear, Scalar};
use crate::nest::{Field, Label, Nest};
use crate::{Fallible, body::Scalars, movement::Lazy, reduction::Combiner};
use ipu_upstream::{Affine, Attribute, Operation, ValueId};
use itertools::Itertools;

const REDUCTIONS: &str = "is a reduction that is not supported: each result must be one sum, \
                          product, maximum, minimum, and, or or xor of its old value and a term \
                          that depends on no result";

/// An op while it is converted.
struct Structured<'f> {
    op: &'f Operation,
    nest: Nest,
    maps: Vec<&'f [Affine]>,
    arguments: &'f [ValueId],
    /// Without the terminator.
    ops: &'f [Operation],
    scalars: Scalars,
    /// The loops that run over the taps of a window.
    taps: Vec<usize>,
}

/// The loops that write each axis of a result.
fn written_axes(map: &[Affine], shape: &[usize]) -> Fallible<Vec<Label>> {
    let label = |(index, &extent): (&Affine, &usize)| match index {
        Affine::Input(index) => Some(Some(*index)),
        Affine::Constant(0) if extent == 1 => Some(None),
        _ => None,
    };
    let labels: Option<Vec<_>> = map.iter().zip(shape).map(label).collect();
    let labels = labels.filter(|labels| labels.iter().flatten().all_unique());
    labels.ok_or_else(|| "must write each axis of its result with a loop of its own".into())
}

fn loop_count(expression: &Affine) -> usize {
    match expression {
        Affine::Input(index) => index + 1,
        Affine::Constant(_) => 0,
        Affine::Binary(_, sides) => loop_count(&sides[0]).max(loop_count(&sides[1])),
    }
}

impl<'f> Converter<'f> {
    pub fn structured(&mut self, op: &'f Operation) -> Fallible<Vec<Lazy>> {
        let maps = op.list("indexing_maps").iter().filter_map(|map| match map {
            Attribute::Map(results) => Some(&results[..]),
            _ => None,
        });
        let maps = maps.collect_vec();
        let shapes: Vec<_> =
            op.operands.iter().map(|&it| self.value(it).map(|it| it.shape)).try_collect()?;
        let block = op.blocks.first().ok_or("needs a body")?;
        let (terminator, ops) = block.ops.split_last().ok_or("needs a body")?;
        let inputs = op.operands.len().checked_sub(op.results.len());
        let inputs = inputs.filter(|_| !op.results.is_empty() && maps.len() == shapes.len());
        let inputs = inputs.ok_or("needs tensors, and an indexing map for each")?;

        let axes = || maps.iter().zip(&shapes).flat_map(|(map, shape)| map.iter().zip(shape));
        let extent = |index| axes().find(|(it, _)| **it == Affine::Input(index)).map(|(_, &it)| it);
        let loops = axes().map(|(index, _)| loop_count(index)).max().unwrap_or(0);
        let extents: Option<_> = (0..loops).map(extent).collect();
        let extents = extents.ok_or("has a loop that no axis gives the extent of")?;
        let nest = Nest::new(extents, &written_axes(maps[inputs], &shapes[inputs])?);

        let (arguments, scalars, taps) = (&block.arguments[..], Scalars::new(), Vec::new());
        let mut it = Structured { op, nest, maps, arguments, ops, scalars, taps };
        let mut results = Vec::new();
        for (operand, &yielded) in (inputs..shapes.len()).zip(&terminator.operands) {
            let axes = written_axes(it.maps[operand], &shapes[operand])?;
            let field = if axes.iter().flatten().count() == loops {
                self.fields(&mut it, &[yielded])?.remove(0)
            } else {
                self.reduction(&mut it, operand, yielded, &axes)?
            };
            let node = it.nest.arrange(&mut self.builder, &field, &axes)?;
            results.push(Lazy { node, shape: shapes[operand].clone() });
        }
        Ok(results)
    }

    /// Computes values of the body, and reads the operands that they need.
    fn fields(&mut self, it: &mut Structured<'f>, roots: &[ValueId]) -> Fallible<Vec<Field>> {
        let loops = (0..it.nest.extents.len())
            .map(|index| Scalar::Linear(Linear::of_loop(index)))
            .collect_vec();
        let used = needed(it.ops, roots).1;
        for ((argument, &operand), map) in it.arguments.iter().zip(&it.op.operands).zip(&it.maps) {
            if used.contains(argument) && !it.scalars.contains_key(argument) {
                let indices: Vec<_> =
                    map.iter().map(|index| self.affine(&it.nest, index, &loops)).try_collect()?;
                it.taps.extend(
                    indices
                        .iter()
                        .filter_map(|index| it.nest.window_loops(index))
                        .map(|[taps, _]| taps.0),
                );
                let tensor = self.value(operand)?;
                let field = it.nest.read(&mut self.builder, &tensor, &indices)?;
                it.scalars.insert(*argument, Scalar::Field(field));
            }
        }
        self.evaluate(&it.nest, it.ops, roots, &mut it.scalars)?;
        roots.iter().map(|&root| self.field(&it.nest, &it.scalars, root)).collect()
    }

    fn reduction(
        &mut self,
        it: &mut Structured<'f>,
        operand: usize,
        yielded: ValueId,
        axes: &[Label],
    ) -> Fallible<Field> {
        let ops = it.ops;
        let defining = |value| ops.iter().find(|op| op.results == [value]);
        let old = *it.arguments.get(operand).ok_or(REDUCTIONS)?;
        let combining = defining(yielded).map(|op| (op.name.as_str(), &op.operands[..]));
        let (combiner, terms) = match combining {
            Some(("math.fma", &[a, b, sum])) if sum == old => (Some(Combiner::SUM), vec![a, b]),
            Some((name, &[a, b])) if a == old || b == old => {
                let term = if a == old { b } else { a };
                match defining(term) {
                    Some(product) if (name, &product.name[..]) == ("arith.addf", "arith.mulf") => {
                        (Some(Combiner::SUM), product.operands.clone())
                    }
                    _ => (Combiner::named(name), vec![term]),
                }
            }
            _ => (None, Vec::new()),
        };
        let (used, results) = (needed(ops, &terms).1, it.op.results.len());
        let is_independent = !it.arguments.iter().rev().take(results).any(|old| used.contains(old));
        let loops = (0..it.nest.extents.len()).map(Some);
        let reduced = loops.filter(|label| !axes.contains(label)).collect_vec();
        let Some(combiner) = combiner.filter(|_| is_independent) else {
            // Loops that run once reduce nothing.
            let is_trivial = it.nest.long(&reduced).is_empty();
            return if is_trivial {
                Ok(self.fields(it, &[yielded])?.remove(0))
            } else {
                Err(REDUCTIONS.into())
            };
        };
        let (factors, old) = (self.fields(it, &terms)?, self.fields(it, &[old])?.remove(0));
        let (nest, builder, reduced) = (&it.nest, &mut self.builder, it.nest.long(&reduced));
        let total = match &factors[..] {
            [a, b] => nest.sum_of_products(builder, [a, b], &reduced, axes)?,
            _ => combiner.reduce(nest, builder, factors[0].clone(), &reduced, &it.taps)?,
        };
        combiner.with_old(nest, builder, total, old)
    }
}
