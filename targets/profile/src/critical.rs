//! The chain of samples that decides how long a run takes.

use crate::{Kind, Profile, Sample};

impl Profile {
    /// Samples that follow each other from 0 to the span. The chain changes tile only at a
    /// barrier, before which it is on the last tile to arrive.
    pub fn critical_path(&self) -> Vec<Sample> {
        let (mut path, mut time, mut tile) = (Vec::new(), self.span, None);
        while time > 0 {
            let earlier = &self.samples[..self.samples.partition_point(|it| it.start < time)];
            let ending = || earlier.iter().rev().filter(|sample| sample.end() == time);
            let is_cause = |sample: &&Sample| {
                tile.is_none_or(|tile| tile == sample.tile)
                    && self.phase_of(sample).kind != Kind::Waiting
            };
            let found = ending().find(is_cause).or_else(|| ending().next());
            let sample = *found.expect("no tile has a gap");
            tile = (self.phase_of(&sample).kind == Kind::Compute).then_some(sample.tile);
            time = sample.start;
            path.push(sample);
        }
        path.reverse();
        path
    }
}
