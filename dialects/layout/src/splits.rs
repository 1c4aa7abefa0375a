//! The ways worth considering to cut some axes over tiles.

use crate::PerAxis;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::cmp::Reverse;

/// One way to cut a list of axes.
#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    /// For each axis, how many pieces it is cut into.
    pub parts: PerAxis<usize>,
    /// The product of `parts`.
    pub tiles: usize,
    /// Grains in the largest piece.
    pub volume: usize,
}

/// For each length of piece, the fewest parts of `count` grains that give it, up to `tiles`.
fn useful_parts(count: usize, tiles: usize) -> impl Iterator<Item = usize> {
    let next =
        move |&parts: &usize| (parts < count).then(|| count.div_ceil(count.div_ceil(parts) - 1));
    std::iter::successors(Some(1), next).take_while(move |&parts| parts <= tiles)
}

/// For axes of so many grains each, every split onto at most `tiles` that has a
/// smaller largest piece than all splits with fewer tiles. Fewest tiles first;
/// ties go to cutting earlier axes.
pub fn useful_splits(grains: &[usize], tiles: usize) -> Vec<Split> {
    let mut splits = vec![Split { parts: PerAxis::new(), tiles: 1, volume: 1 }];
    for &count in grains {
        // For each number of tiles: the least volume, the split that it extends, and this axis's parts.
        let mut best: Vec<Option<(usize, &Split, usize)>> =
            vec![None; tiles.min(splits[splits.len() - 1].tiles * count) + 1];
        for parts in useful_parts(count, tiles) {
            let piece = count.div_ceil(parts);
            for split in splits.iter().take_while(|split| split.tiles * parts <= tiles) {
                let known = &mut best[split.tiles * parts];
                if known.is_none_or(|(volume, ..)| split.volume * piece < volume) {
                    *known = Some((split.volume * piece, split, parts));
                }
            }
        }
        let mut wider: Vec<Split> = Vec::new();
        for (volume, split, parts) in best.into_iter().flatten() {
            if wider.last().is_none_or(|fewer| volume < fewer.volume) {
                let tiles = split.tiles * parts;
                wider.push(Split {
                    parts: split.parts.iter().copied().chain([parts]).collect(),
                    tiles,
                    volume,
                });
            }
        }
        splits = wider;
    }
    splits
}

/// The last of [`useful_splits`], found without the others.
pub fn finest_split(grains: &[usize], tiles: usize) -> Split {
    thread_local! {
        /// A search asks about the same few shapes again and again.
        static KNOWN: RefCell<FxHashMap<(PerAxis<usize>, usize), Split>> = RefCell::default();
    }
    KNOWN.with_borrow_mut(|known| {
        known.entry((grains.into(), tiles)).or_insert_with(|| find_finest(grains, tiles)).clone()
    })
}

fn find_finest(grains: &[usize], tiles: usize) -> Split {
    /// The least volume, and the fewest tiles that give it; and the first axis's parts.
    fn least(grains: &[usize], tiles: usize) -> ((usize, usize), usize) {
        let Some((&count, rest)) = grains.split_first() else { return ((1, 1), 1) };
        if rest.iter().all(|&count| count == 1) {
            let piece = count.div_ceil(tiles.min(count));
            return ((piece, count.div_ceil(piece)), count.div_ceil(piece));
        }
        let with = |parts: usize| {
            let ((volume, used), _) = least(rest, tiles / parts);
            ((volume * count.div_ceil(parts), used * parts), parts)
        };
        useful_parts(count, tiles)
            .map(with)
            .min_by_key(|&(size, parts)| (size, Reverse(parts)))
            .expect("one part is a split")
    }
    let mut split = Split { parts: PerAxis::new(), tiles: 1, volume: 1 };
    for (axis, count) in grains.iter().enumerate() {
        let (_, parts) = least(&grains[axis..], tiles / split.tiles);
        split.parts.push(parts);
        (split.tiles, split.volume) = (split.tiles * parts, split.volume * count.div_ceil(parts));
    }
    split
}

/// Calls `visit` with each pick of one split per role that fits on `tiles`.
pub fn for_each_grid<'a, const N: usize>(
    roles: &'a [Vec<Split>; N],
    tiles: usize,
    mut visit: impl FnMut([&'a Split; N]),
) {
    fn pick<'a, const N: usize>(
        roles: &'a [Vec<Split>; N],
        role: usize,
        tiles: usize,
        mut picked: [&'a Split; N],
        visit: &mut impl FnMut([&'a Split; N]),
    ) {
        let Some(splits) = roles.get(role) else { return visit(picked) };
        for split in splits.iter().take_while(|split| split.tiles <= tiles) {
            picked[role] = split;
            pick(roles, role + 1, tiles / split.tiles, picked, visit);
        }
    }
    pick(roles, 0, tiles, roles.each_ref().map(|splits| &splits[0]), &mut visit);
}

#[cfg(test)]
mod tests {
    use super::*;
    use itertools::Itertools;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn the_finest_split_equals_brute_force() {
        let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(4);
        for _ in 0..300 {
            let grains = (0..rng.random_range(0..4)).map(|_| rng.random_range(1..20)).collect_vec();
            let tiles = rng.random_range(1..200);
            let volume = |parts: &[usize]| -> usize {
                grains
                    .iter()
                    .zip(parts)
                    .map(|(count, parts): (&usize, _)| count.div_ceil(*parts))
                    .product()
            };
            let all = grains.iter().map(|&count| 1..=count).multi_cartesian_product();
            let best = all
                .map(|parts| (volume(&parts), parts.iter().product()))
                .filter(|(_, used)| *used <= tiles)
                .min();
            let found = finest_split(&grains, tiles);
            assert_eq!(Some((volume(&found.parts), found.tiles)), best, "{grains:?} on {tiles}");
            let last = useful_splits(&grains, tiles).pop().unwrap();
            assert_eq!(Some((last.volume, last.tiles)), best, "{grains:?} on {tiles}");
        }
    }
}
