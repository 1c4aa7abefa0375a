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
    let strides = [from.2, to.2].map(|stride| stride as usize);
    match size {
        _ if strides == [1, 1] => target[..count * size].copy_from_slice(&source[..count * size]),
        1 => copy_strided::<1>(count, source, target, strides),
        2 => copy_strided::<2>(count, source, target, strides),
        4 => copy_strided::<4>(count, source, target, strides),
        8 => copy_strided::<8>(count, source, target, strides),
        _ => unreachable!("no element has {size} bytes"),
    }
}

/// A constant size makes each element a single load and store.
fn copy_strided<const SIZE: usize>(count: usize, from: &[u8], to: &mut [u8], strides: [usize; 2]) {
    let (from, to) = (from.as_chunks::<SIZE>().0, to.as_chunks_mut::<SIZE>().0);
    for index in 0..count {
        to[index.wrapping_mul(strides[1])] = from[index.wrapping_mul(strides[0])];
    }
}
