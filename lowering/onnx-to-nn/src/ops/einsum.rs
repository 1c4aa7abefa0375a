//! Einsum, as one contraction for each operand after the first.

use super::{Results, one, reduce};
use crate::call::{Call, absent};
use crate::{Fallible, builder::Builder};
use ipu_nn::{Einsum, MAX_RANK, NodeId};
use itertools::Itertools;

/// Labels that no equation has, for the rows, columns and depth of a product that lacks them.
const SPARE: [u8; 3] = [200, 201, 202];

/// A tensor and the label of each axis. Those of an ellipsis count from its end.
type Labelled = (NodeId, Vec<u8>);

pub fn einsum(builder: &mut Builder, call: &mut Call) -> Results {
    let equation = call.string("equation")?.ok_or_else(|| absent("equation"))?.replace(' ', "");
    let (left, right) = equation.split_once("->").map_or((&*equation, None), |(a, b)| (a, Some(b)));
    let mut terms = Vec::new();
    for (index, text) in left.split(',').enumerate() {
        let x = call.operand(index)?;
        let rank = builder.ty(x).rank();
        let own = labels(text, (rank + 3).saturating_sub(text.len()))?;
        if own.len() != rank || !own.iter().all_unique() {
            return Err(format!(
                "{text:?} must name each axis of {} once; diagonals are not supported",
                builder.ty(x)
            ));
        }
        terms.push((x, own));
    }
    let all = terms.iter().flat_map(|it| it.1.clone()).collect_vec();
    let broadcast = all.iter().filter(|&&it| usize::from(it) < MAX_RANK).unique().count();
    let once = all.iter().filter(|&it| {
        it.is_ascii_alphabetic() && all.iter().filter(|&other| other == it).count() == 1
    });
    let implied = format!("...{}", String::from_iter(once.sorted().map(|&it| char::from(it))));
    let wanted = labels(right.unwrap_or(&implied), broadcast)?;
    if !wanted.iter().all_unique() || !wanted.iter().all(|it| all.contains(it)) {
        return Err(format!(
            "the result of {equation:?} must name axes of the operands, each once"
        ));
    }

    let mut result = terms[0].clone();
    for (index, term) in terms.iter().enumerate().skip(1) {
        let later =
            terms[index + 1..].iter().flat_map(|it| &it.1).chain(&wanted).copied().collect_vec();
        result = joined(builder, [result, term.clone()], &later)?;
    }
    let (x, own) = summed(builder, result, &wanted)?;
    one(builder.transpose(
        x,
        wanted.iter().filter_map(|it| own.iter().position(|own| own == it)).collect_vec(),
    )?)
}

fn labels(text: &str, ellipsis: usize) -> Fallible<Vec<u8>> {
    let (before, count, after) =
        text.split_once("...").map_or((text, 0, ""), |(a, b)| (a, ellipsis, b));
    if !before.bytes().chain(after.bytes()).all(|it| it.is_ascii_alphabetic()) {
        return Err(format!("{text:?} must be letters, and one ellipsis at most"));
    }
    Ok(before.bytes().chain((0..count as u8).rev()).chain(after.bytes()).collect())
}

/// Sums over the axes that are not `kept`, and drops them.
fn summed(builder: &mut Builder, (x, own): Labelled, kept: &[u8]) -> Fallible<Labelled> {
    let (shape, axes) =
        (builder.shape(x), own.iter().positions(|it| !kept.contains(it)).collect_vec());
    let long = axes.iter().copied().filter(|&axis| shape[axis] > 1).collect_vec();
    let sum = reduce::sum(builder, x, &long)?;
    let (own, shape): (_, Vec<_>) =
        own.into_iter().zip(shape).filter(|it| kept.contains(&it.0)).unzip();
    Ok((builder.reshape(sum, shape)?, own))
}

fn joined(builder: &mut Builder, mut sides: [Labelled; 2], later: &[u8]) -> Fallible<Labelled> {
    for side in 0..2 {
        let extent = |(x, own): &Labelled, label: &u8| {
            own.iter().position(|it| it == label).map(|axis| builder.shape(*x)[axis])
        };
        // An axis of one element broadcasts against the other operand's.
        let is_kept = |label: &&u8| match extent(&sides[1 - side], label) {
            Some(other) => other == 1 || extent(&sides[side], label) != Some(1),
            None => later.contains(label),
        };
        let kept = sides[side].1.iter().filter(is_kept).copied().collect_vec();
        sides[side] = summed(builder, sides[side].clone(), &kept)?;
    }
    let result = sides
        .iter()
        .flat_map(|it| it.1.clone())
        .filter(|it| later.contains(it))
        .unique()
        .collect_vec();
    let [rows, columns, depth] = SPARE;
    let mut operands = Vec::new();
    for ((x, own), free) in sides.into_iter().zip([rows, columns]) {
        let padded = builder.reshape(x, [&[1, 1], &builder.shape(x)[..]].concat())?;
        operands.push((padded, [&[free, depth], &own[..]].concat()));
    }
    let axes =
        Einsum::new(&operands[0].1, &operands[1].1, &[&[rows, columns], &result[..]].concat())?;
    let product = builder.contract(operands[0].0, operands[1].0, axes)?;
    Ok((builder.reshape(product, &builder.shape(product)[2..])?, result))
}
