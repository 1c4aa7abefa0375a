//! What moves between two layouts.

use crate::pairing::{Links, Pairing, Stretch};
use crate::{Cut, GROUP, Loop, Nest, PerAxis, Shard, Sharded, View};
use indexmap::IndexSet;
use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::smallvec;

/// A stretch of elements that is contiguous in both shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// Where it starts in the source shard, in elements.
    pub from: usize,
    /// Where it starts in the destination shard, in elements.
    pub to: usize,
    /// In elements.
    pub length: usize,
}

/// All that one source shard owes one destination shard. Both are named by
/// their first holders.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// The lowest tile that holds the source shard.
    pub from: usize,
    /// The lowest tile that holds the destination shard.
    pub to: usize,
    /// A place in [`Messages::patterns`].
    pub pattern: usize,
}

/// The pieces of a move that cross tiles.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Messages {
    /// By destination, and then by source.
    pub list: Vec<Message>,
    /// Most messages of a move have the same runs as many others.
    pub patterns: Vec<Vec<Run>>,
}

/// The filling of one sharded tensor from another.
///
/// A piece is local if every tile that needs it already holds it, and all others are messages. But where
/// there is an exchange anyway, a piece is local only if a tile would have to send it to itself alone.
pub struct Movement<'a> {
    from: Sharded<'a>,
    to: Sharded<'a>,
    pairings: Vec<(Pairing, Links)>,
    /// The elements that move as one: a group, or a single element.
    lanes: usize,
    receivers: Vec<usize>,
    sends_all: bool,
}

/// Whether a move carries groups whole. Only such a move can be exchanged, since
/// the fabric carries whole words.
pub fn keeps_groups(from: Sharded, view: &View, to: Sharded) -> bool {
    (from.lane_axis(), to.lane_axis()) == (None, None)
        || Pairing::all(from.shape, view, to.shape)
            .iter()
            .any(|pairing| pairing.keeps_groups(from, to))
}

impl<'a> Movement<'a> {
    /// `view` must have passed [`View::check`] for the two shapes.
    pub fn new(from: Sharded<'a>, view: &View, to: Sharded<'a>) -> Self {
        let pairings = Pairing::all(from.shape, view, to.shape).into_iter().map(|pairing| {
            let links = pairing.links(from, to);
            (pairing, links)
        });
        let lanes = if keeps_groups(from, view, to) { GROUP } else { 1 };
        let (pairings, receivers) = (pairings.collect(), to.copy_offsets());
        let movement = Self { from, to, pairings, lanes, receivers, sends_all: false };
        Self { sends_all: movement.can_send_all() && movement.has_messages(), ..movement }
    }

    /// The move as an exchange makes it, even if it needs none.
    pub fn exchanged(self) -> Self {
        Self { sends_all: self.can_send_all(), ..self }
    }

    /// Whether each piece has a second holder, which can send it to the first.
    pub fn can_send_all(&self) -> bool {
        self.from.layout.copies() > 1 && self.lanes == GROUP
    }

    /// Every piece that is not local, with its runs.
    pub fn messages(&self) -> Messages {
        // Shards that store the same extents have the same strides.
        let mut kinds = IndexSet::with_hasher(FxBuildHasher);
        let [source, target] = [self.from, self.to].map(|side| (side.cuts(), &side.layout.grain));
        let mut kind_of = |(cuts, grain): &(Vec<Cut>, &Vec<usize>), tile| {
            let stored = cuts.iter().zip(*grain).map(|(cut, &it)| cut.on(tile).len().div_ceil(it));
            kinds.insert_full(stored.collect::<PerAxis<_>>()).0
        };
        let source_kinds =
            (0..self.from.layout.tiles()).map(|tile| kind_of(&source, tile)).collect_vec();
        let (mut list, mut examples, mut known) = (Vec::new(), Vec::new(), FxHashMap::default());
        for to in self.to.first_holders() {
            let kind = kind_of(&target, to);
            for (from, links) in
                self.sources(to).into_iter().filter(|(from, _)| !self.is_local(*from, to))
            {
                let pattern = *known.entry((source_kinds[from], kind, links)).or_insert_with_key(
                    |(.., links)| {
                        examples.push((from, to, links.clone()));
                        examples.len() - 1
                    },
                );
                list.push(Message { from, to, pattern });
            }
        }
        let pattern =
            |(from, to, links): (_, _, PerAxis<_>)| self.runs(self.nests(from, to, &links));
        Messages { list, patterns: examples.into_par_iter().map(pattern).collect() }
    }

    /// Whether any piece crosses tiles. It works out no runs.
    pub fn has_messages(&self) -> bool {
        self.to
            .first_holders()
            .any(|to| self.sources(to).iter().any(|(from, _)| !self.is_local(*from, to)))
    }

    /// Whether any tile already holds a piece that it needs.
    pub fn has_local_pieces(&self) -> bool {
        self.to.first_holders().any(|to| !self.local_pieces(to).is_empty())
    }

    /// What `tile` copies within itself, as loops over (destination, source).
    /// A trip is a group if the move [`keeps_groups`], and otherwise an element.
    pub fn local_pieces(&self, tile: usize) -> Vec<Nest> {
        let (from, to) = (self.from.first_holder(tile), self.to.first_holder(tile));
        let link = |(pairing, links): &'_ (Pairing, Links)| {
            let key =
                (share(self.to, &pairing.to_axes, to), share(self.from, &pairing.from_axes, from));
            links.between.get(&key).copied()
        };
        let links = self
            .is_local(from, to)
            .then(|| self.pairings.iter().map(link).collect::<Option<PerAxis<_>>>());
        links.flatten().map_or(Vec::new(), |links| Nest::fold(self.nests(from, to, &links)))
    }

    /// Whether every element is already where it belongs, in a shard of the right size.
    pub fn is_in_place(&self) -> bool {
        let in_place = |nest: &Nest| {
            nest.starts[0] == nest.starts[1]
                && nest.loops.iter().all(|one| one.strides[0] == one.strides[1])
        };
        self.lanes == GROUP
            && self.from.layout.tiles() == self.to.layout.tiles()
            && self.from.largest_shard().size == self.to.largest_shard().size
            && !self.has_messages()
            && self.to.first_holders().all(|tile| {
                self.from.shard(tile).size == self.to.shard(tile).size
                    && self.local_pieces(tile).iter().all(in_place)
            })
    }

    fn is_local(&self, from: usize, to: usize) -> bool {
        let holds =
            |tile: usize| tile < self.from.layout.tiles() && self.from.first_holder(tile) == from;
        !self.sends_all && self.receivers.iter().all(|offset| holds(to + offset))
    }

    /// Each source shard that feeds the shard on `to`, with its link in each pairing.
    fn sources(&self, to: usize) -> Vec<(usize, PerAxis<usize>)> {
        let mut sources = vec![(0, PerAxis::new())];
        for (pairing, links) in &self.pairings {
            let key = share(self.to, &pairing.to_axes, to);
            let pairs =
                sources.iter().cartesian_product(links.between.range((key, 0)..(key + 1, 0)));
            sources = pairs
                .map(|((tile, so_far), ((_, more), &link))| {
                    (tile + more, so_far.iter().copied().chain([link]).collect())
                })
                .collect();
        }
        sources
    }

    fn nests(&self, from: usize, to: usize, links: &[usize]) -> Vec<Nest> {
        let (from, to) = (&self.from.shard(from), &self.to.shard(to));
        let mut nests = vec![Nest { starts: smallvec![0, 0], loops: Vec::new() }];
        for ((pairing, Links { stretches, .. }), &link) in self.pairings.iter().zip(links) {
            let (from_axis, to_axis) = (
                pairing.from_axes[pairing.from_axes.len() - 1],
                pairing.to_axes[pairing.to_axes.len() - 1],
            );
            let lanes = if Some(to_axis) == self.to.lane_axis() { self.lanes } else { 1 };
            let strides = [to.offset(to_axis, 1), from.offset(from_axis, 1)]
                .map(|stride| (stride * lanes) as i64);
            let extend = |(nest, stretch): (&Nest, &Stretch)| {
                let mut nest = nest.clone();
                nest.starts[0] += corner(to, &pairing.to_axes, &stretch.to);
                nest.starts[1] += corner(from, &pairing.from_axes, &stretch.from);
                if stretch.length > lanes {
                    nest.loops.push(Loop {
                        count: stretch.length.div_ceil(lanes),
                        strides: strides[..].into(),
                    });
                }
                nest
            };
            nests = nests.iter().cartesian_product(&stretches[link]).map(extend).collect();
        }
        nests.into_iter().map(Nest::simplified).collect()
    }

    fn runs(&self, nests: Vec<Nest>) -> Vec<Run> {
        let mut runs = Vec::new();
        for mut nest in nests {
            let length = self.lanes * nest.take_loop(&[self.lanes as i64; 2]);
            nest.for_each(&mut |at| {
                runs.push(Run { to: at[0] as usize, from: at[1] as usize, length })
            });
        }
        runs.sort_unstable_by_key(|run| run.to);
        runs.dedup_by(|next, run| {
            let continues = (run.from + run.length, run.to + run.length) == (next.from, next.to);
            run.length += if continues { next.length } else { 0 };
            continues
        });
        runs
    }
}

/// What the parts of `axes` on `tile` add to its number.
fn share(side: Sharded, axes: &[usize], tile: usize) -> usize {
    let of_axis = |&axis: &usize| match side.tile_stride(axis) {
        0 => 0,
        stride => tile / stride % side.layout.parts(axis) * stride,
    };
    axes.iter().map(of_axis).sum()
}

fn corner(shard: &Shard, axes: &[usize], indices: &[usize]) -> i64 {
    axes.iter().zip(indices).map(|(&axis, &index)| shard.offset(axis, index) as i64).sum()
}
