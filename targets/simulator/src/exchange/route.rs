//! One move of an exchange, as the copies that fill each receiver.

use crate::tile::indices;
use ipu_package::exchange::{Traffic, Transfer};
use rayon::prelude::*;
use std::ops::Range;

pub(super) struct Route {
    /// For each tile, the offsets from the first that it sends to the last.
    pub sent: Vec<Range<u32>>,
    /// For each tile, the number of its inbox.
    pub inbox_of: Vec<Option<u32>>,
    /// Where each inbox starts in the next two, and where the last ends. One list for all is one stream for the host.
    starts: Vec<[u32; 2]>,
    runs: Vec<Runs>,
    filled: Vec<Range<u32>>,
}

/// What all the holders of one shard receive.
#[derive(Clone, Copy)]
pub(super) struct Inbox<'r> {
    runs: &'r [Runs],
    /// The offsets that those fill, in as few spans as possible. Empty unless it takes far fewer
    /// copies for its holders to [share](Inbox::share) them.
    pub filled: &'r [Range<u32>],
}

/// Runs of one size, at steady steps.
#[derive(Clone, Copy)]
struct Runs {
    /// The sender, the offset within what that sends, and the offset in the receiver.
    first: [u32; 3],
    steps: [u32; 3],
    bytes: u32,
    count: u32,
}

impl Route {
    pub fn of(traffic: &Traffic, tiles: usize) -> Self {
        let (mut sent, mut inbox_of) = (vec![0..0; tiles], vec![None; tiles]);
        for transfer in &traffic.transfers {
            let span: &mut Range<u32> = &mut sent[transfer.sender as usize];
            for run in traffic.runs(transfer) {
                let start = if span.end == 0 { run.from } else { span.start.min(run.from) };
                *span = start..span.end.max(run.from + run.bytes);
            }
        }
        let inboxes: Vec<_> = traffic.inboxes().collect();
        for (place, inbox) in (0..).zip(&inboxes) {
            traffic.receivers(&inbox[0]).for_each(|tile| inbox_of[tile] = Some(place));
        }
        let inboxes: Vec<_> = inboxes.par_iter().map(|it| copies(traffic, it, &sent)).collect();
        let (mut starts, mut runs, mut filled) = (vec![[0; 2]], Vec::new(), Vec::new());
        for inbox in inboxes {
            runs.extend(inbox.0);
            filled.extend(inbox.1);
            starts.push([runs.len() as u32, filled.len() as u32]);
        }
        runs.shrink_to_fit();
        Self { sent, inbox_of, starts, runs, filled }
    }

    #[inline]
    pub fn inbox(&self, number: u32) -> Inbox<'_> {
        let [start, end] = [0, 1].map(|it| self.starts[number as usize + it]);
        let span = |list: usize| indices(&(start[list]..end[list]));
        Inbox { runs: &self.runs[span(0)], filled: &self.filled[span(1)] }
    }
}

/// The two lists of an [`Inbox`].
fn copies(
    traffic: &Traffic,
    transfers: &[Transfer],
    sent: &[Range<u32>],
) -> (Vec<Runs>, Vec<Range<u32>>) {
    let mut all = Vec::new();
    for transfer in transfers {
        let (sender, start) = (transfer.sender, sent[transfer.sender as usize].start);
        all.extend(traffic.runs(transfer).iter().map(|run| {
            let first = [sender, run.from - start, run.to];
            Runs { first, steps: [0; 3], bytes: run.bytes, count: 1 }
        }));
    }
    let by_sender = folded(&all);
    all.sort_unstable_by_key(|it| it.first[2]);
    let runs = std::cmp::min_by_key(folded(&all), by_sender, Vec::len);
    let mut filled: Vec<_> = all.iter().map(|it| it.first[2]..it.first[2] + it.bytes).collect();
    filled.dedup_by(|next, span| {
        let touches = next.start <= span.end;
        span.end = if touches { span.end.max(next.end) } else { span.end };
        touches
    });
    let is_worth_sharing = traffic.copies.len() > 1 && all.len() > 2 * filled.len();
    (runs, if is_worth_sharing { filled } else { Vec::new() })
}

impl Inbox<'_> {
    /// `sent` gives what a tile sends, and `shard` starts at the receiver's offset 0.
    #[inline]
    pub fn receive<'s>(&self, sent: impl Fn(usize) -> &'s [u8] + Copy, shard: &mut [u8]) {
        for runs in self.runs {
            // Most runs are so short that a call of `memcpy` would cost more than they do.
            match runs.bytes {
                4 => runs.copy_by::<4>(sent, shard),
                8..=16 => runs.copy_by::<8>(sent, shard),
                17..=32 => runs.copy_by::<16>(sent, shard),
                33..=64 => runs.copy_by::<32>(sent, shard),
                65..=128 => runs.copy_by::<64>(sent, shard),
                _ => runs.copy_by::<0>(sent, shard),
            }
        }
    }

    /// From a holder that has received it.
    pub fn share(&self, received: &[u8], shard: &mut [u8]) {
        for span in self.filled.iter().map(indices) {
            shard[span.clone()].copy_from_slice(&received[span]);
        }
    }
}

impl Runs {
    /// Each run is copied as its first `PIECE` bytes and its last, or whole if that is 0.
    #[inline(always)]
    fn copy_by<'s, const PIECE: usize>(&self, sent: impl Fn(usize) -> &'s [u8], shard: &mut [u8]) {
        let (mut at, bytes) = (self.first, self.bytes as usize);
        for _ in 0..self.count {
            let from = &sent(at[0] as usize)[at[1] as usize..][..bytes];
            let to = &mut shard[at[2] as usize..][..bytes];
            if PIECE == 0 {
                to.copy_from_slice(from);
            } else {
                to[..PIECE].copy_from_slice(&from[..PIECE]);
                to[bytes - PIECE..].copy_from_slice(&from[bytes - PIECE..]);
            }
            at = std::array::from_fn(|n| at[n].wrapping_add(self.steps[n]));
        }
    }
}

/// Joins neighbours that go on at a steady step.
fn folded(singles: &[Runs]) -> Vec<Runs> {
    let (mut all, mut last) = (Vec::<Runs>::new(), [0; 3]);
    for next in singles {
        let steps = std::array::from_fn(|n| next.first[n].wrapping_sub(last[n]));
        match all.last_mut() {
            Some(runs) if runs.bytes == next.bytes && (runs.count == 1 || runs.steps == steps) => {
                (runs.steps, runs.count) = (steps, runs.count + 1)
            }
            _ => all.push(*next),
        }
        last = next.first;
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use ipu_package::exchange::Run;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    const TILES: u32 = 8;
    const SHARD_BYTES: usize = 1 << 14;

    /// Tiles 0 and 1 each have an inbox, which 2 and 3 may share. Its runs often go on at a steady step.
    fn random_traffic(random: &mut ChaCha8Rng) -> Traffic {
        let copies = if random.random() { vec![0] } else { vec![0, 2] };
        let mut traffic = Traffic { copies, transfers: Vec::new(), patterns: Vec::new() };
        for receiver in 0..2 {
            let (bytes, senders) = (4 * random.random_range(1..40), random.random_range(1..=TILES));
            let (count, first) = (random.random_range(1..5), 4 * random.random_range(0..50));
            for sender in (0..senders).rev() {
                let run = |nth| {
                    let lacks = if random.random_bool(0.1) && bytes > 4 { 4 } else { 0 };
                    let from = first + nth * bytes + if random.random_bool(0.1) { 8 } else { 0 };
                    Run { from, to: 12 + (nth * senders + sender) * bytes, bytes: bytes - lacks }
                };
                let pattern = traffic.patterns.len() as u32;
                traffic.patterns.push((0..count).map(run).collect());
                let transfer = Transfer { sender, receiver, start: 0, pattern, paired: false };
                traffic.transfers.push(transfer);
            }
        }
        traffic
    }

    #[test]
    fn an_inbox_copies_what_its_transfers_would() {
        let random = &mut ChaCha8Rng::seed_from_u64(1);
        let sources: Vec<Vec<u8>> =
            (0..TILES).map(|_| (0..SHARD_BYTES).map(|_| random.random()).collect()).collect();
        for case in 0..300 {
            let traffic = random_traffic(random);
            let mut expected = vec![vec![0; SHARD_BYTES]; TILES as usize];
            for it in &traffic.transfers {
                for (tile, run) in traffic
                    .receivers(it)
                    .flat_map(|tile| traffic.runs(it).iter().map(move |run| (tile, run)))
                {
                    let bytes =
                        &sources[it.sender as usize][run.from as usize..][..run.bytes as usize];
                    expected[tile][run.to as usize..][..bytes.len()].copy_from_slice(bytes);
                }
            }
            let route = Route::of(&traffic, TILES as usize);
            for (number, expected) in route.inbox_of.iter().zip(expected) {
                let mut shard = vec![0; SHARD_BYTES];
                if let Some(inbox) = number.map(|it| route.inbox(it)) {
                    inbox.receive(|tile| &sources[tile][indices(&route.sent[tile])], &mut shard);
                    if !inbox.filled.is_empty() {
                        inbox.share(
                            &std::mem::replace(&mut shard, vec![0; SHARD_BYTES]),
                            &mut shard,
                        );
                    }
                }
                assert!(shard == expected, "case {case}");
            }
        }
    }
}
