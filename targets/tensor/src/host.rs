//! Copies between a row-major host tensor and a shard.

use crate::{Follower, Loop, Shard};

impl Shard {
    /// Fills `stored` with this shard of `tensor`, and zeros for padding.
    /// An element takes `size` bytes.
    pub fn pack(&self, shape: &[usize], size: usize, tensor: &[u8], stored: &mut [u8]) {
        stored.fill(0);
        self.for_each_line(shape, |own, host, line| {
            copy_line(
                size,
                line.count,
                (tensor, host, line.strides[1]),
                (stored, own, line.strides[0]),
            );
        });
    }

    /// Writes the elements in `stored` to their places in `tensor`.
    pub fn unpack(&self, shape: &[usize], size: usize, stored: &[u8], tensor: &mut [u8]) {
        self.for_each_line(shape, |own, host, line| {
            copy_line(
                size,
                line.count,
                (stored, own, line.strides[0]),
                (tensor, host, line.strides[1]),
            );
        });
    }

    fn for_each_line(&self, shape: &[usize], mut visit: impl FnMut(i64, i64, &Loop)) {
        let host = Shard::dense(shape);
        let axes: Vec<_> = (0..shape.len()).map(Some).collect();
        let corner: usize = self
            .ranges
            .iter()
            .enumerate()
            .map(|(axis, range)| host.offset(axis, range.start))
            .sum();
        for mut nest in self.nests(&self.filled(), 1, &[Follower { shard: &host, axes: &axes }]) {
            let line = nest.loops.pop().unwrap_or_else(|| nest.take_longest());
            nest.for_each(&mut |at| visit(at[0], at[1] + corner as i64, &line));
        }
    }
}

/// Each side is its bytes, its first element and its stride.
fn copy_line(size: usize, count: usize, from: (&[u8], i64, i64), to: (&mut [u8], i64, i64)) {
    let (source, target) = (&from.0[from.1 as usize * size..], &mut to.0[to.1 as usize * size..]);
    let mut strided = |size: usize| {
        for i in 0..count {
            target[i * to.2 as usize * size..][..size]
                .copy_from_slice(&source[i * from.2 as usize * size..][..size]);
        }
    };
    match size {
        _ if (from.2, to.2) == (1, 1) => {
            target[..count * size].copy_from_slice(&source[..count * size])
        }
        // Constant sizes become single loads and stores.
        1 => strided(1),
        2 => strided(2),
        4 => strided(4),
        _ => strided(size),
    }
}
