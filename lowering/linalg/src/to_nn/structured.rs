//! Linalg's structured ops, named or generic.

use crate::to_nn::function::{Converter, needed};
use crate::to_nn::indexing::{Linear, Scalar};
use crate::to_nn::nest::{Field, Label, Nest};
use crate::to_nn::search::{Search, defining, loop_of};
use crate::to_nn::{Fallible, body::Scalars, movement::Lazy, reduction::Combiner};
use ipu_upstream::{Affine, Attribute, Operation, ValueId};
use itertools::Itertools;
use std::collections::HashSet;

const REDUCTIONS: &str = "is a reduction that is not supported: each result must be one sum, \
                          product, maximum, minimum, and, or or xor of its old value and a term \
                          that depends on no result, or be an argmax or an argmin";

/// An op while it is converted.
struct Structured<'f> {
    op: &'f Operation,
    nest: Nest,
    maps: Vec<&'f [Affine]>,
    arguments: &'f [ValueId],
    /// Without the terminator.
    ops: &'f [Operation],
    /// For each result, the next value that the body yields.
    yields: &'f [ValueId],
    scalars: Scalars,
    /// The loops that run over the taps of a window.
    taps: Vec<usize>,
}

impl Structured<'_> {
    /// Whether `values` depend on the old value of no result.
    fn are_independent(&self, values: &[ValueId]) -> bool {
        let used = needed(self.ops, values).1;
        !self.arguments.iter().rev().take(self.yields.len()).any(|old| used.contains(old))
    }

    /// If a result is the best term or its position: the search, and that position.
    fn search(
        &self,
        operand: usize,
        yielded: ValueId,
        loops: &[Label],
    ) -> Option<(Search, Option<ValueId>)> {
        let (_, "arith.select", &[condition, new, old]) = defining(self.ops, yielded)? else {
            return None;
        };
        let search = Search::of(self.ops, condition)?;
        let of_best = self.arguments.iter().position(|&it| it == search.best)?;
        let next = *self.yields.iter().rev().nth(self.arguments.len() - 1 - of_best)?;
        let is_sound = old == self.arguments[operand]
            && self.maps.get(of_best) == Some(&self.maps[operand])
            && search.is_kept_by(self.ops, next)
            && self.are_independent(&[search.term]);
        let position = (of_best != operand).then_some(new);
        (is_sound && position.is_none_or(|it| loops == [loop_of(self.ops, it)]))
            .then_some((search, position))
    }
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
    /// Gives those of its results that are `used`.
    pub fn structured(
        &mut self,
        op: &'f Operation,
        used: &HashSet<ValueId>,
    ) -> Fallible<Vec<(ValueId, Lazy)>> {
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
        let mut it = Structured {
            op,
            nest,
            maps,
            arguments,
            ops,
            yields: &terminator.operands,
            scalars,
            taps,
        };
        let mut results = Vec::new();
        for ((operand, &yielded), result) in (inputs..).zip(it.yields).zip(&op.results) {
            if !used.contains(result) {
                continue;
            }
            let axes = written_axes(it.maps[operand], &shapes[operand])?;
            let field = if axes.iter().flatten().count() == loops {
                self.fields(&mut it, &[yielded])?.remove(0)
            } else {
                self.reduction(&mut it, operand, yielded, &axes)?
            };
            let node = it.nest.arrange(&mut self.builder, &field, &axes)?;
            results.push((*result, Lazy { node, shape: shapes[operand].clone() }));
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
        let (ops, old) = (it.ops, *it.arguments.get(operand).ok_or(REDUCTIONS)?);
        let loops = (0..it.nest.extents.len()).map(Some);
        let reduced = it.nest.long(&loops.filter(|label| !axes.contains(label)).collect_vec());
        if let Some((search, position)) = it.search(operand, yielded, &reduced) {
            let roots = [search.term, search.best, old].into_iter().chain(position).collect_vec();
            let fields = self.fields(it, &roots)?;
            let (own, positions) =
                ([0, 1, 2].map(|index| fields[index].clone()), fields.get(3).cloned());
            return search.run(&it.nest, &mut self.builder, own, positions, &reduced);
        }
        let combining = defining(ops, yielded).map(|(_, name, operands)| (name, operands));
        let (combiner, terms) = match combining {
            Some(("math.fma", &[a, b, sum])) if sum == old => (Some(Combiner::SUM), vec![a, b]),
            Some((name, &[a, b])) if a == old || b == old => {
                let term = if a == old { b } else { a };
                match defining(ops, term) {
                    Some((_, "arith.mulf", factors)) if name == "arith.addf" => {
                        (Some(Combiner::SUM), factors.to_vec())
                    }
                    _ => (Combiner::named(name), vec![term]),
                }
            }
            _ => (None, Vec::new()),
        };
        let Some(combiner) = combiner.filter(|_| it.are_independent(&terms)) else {
            // Loops that run once reduce nothing.
            return if reduced.is_empty() {
                Ok(self.fields(it, &[yielded])?.remove(0))
            } else {
                Err(REDUCTIONS.into())
            };
        };
        let (factors, old) = (self.fields(it, &terms)?, self.fields(it, &[old])?.remove(0));
        let (nest, builder) = (&it.nest, &mut self.builder);
        let total = match &factors[..] {
            [a, b] => nest.sum_of_products(builder, [a, b], &reduced, axes)?,
            _ => {
                let total =
                    combiner.reduce(nest, builder, factors[0].clone(), &reduced, &it.taps)?;
                combiner.keeping_nan(nest, builder, [&factors[0], &total, &old], &reduced)?
            }
        };
        combiner.with_old(nest, builder, total, old)
    }
}
