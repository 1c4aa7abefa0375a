//! When each buffer needs which of its bytes.

use crate::problem::Problem;
use std::ops::Range;

/// Bytes, as offsets, that are needed during some sections.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub time: Range<usize>,
    pub bytes: Range<u64>,
}

impl Part {
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

/// Time reduced to sections: the steps at which a maximal set of parts is live.
pub(crate) struct Timeline {
    /// The step of each section.
    pub steps: Vec<u64>,
    /// The step at which each buffer dies, loops considered.
    pub ends: Vec<u64>,
    /// Every part, with its buffer, in the order of the buffers.
    pub parts: Vec<(usize, Part)>,
}

impl Timeline {
    pub fn new(problem: &Problem) -> Self {
        let mut loops = problem.loops.clone();
        loops.sort_by_key(|steps| steps.start);
        let mut needs = Vec::with_capacity(problem.buffers.len());
        let mut ends = Vec::with_capacity(problem.buffers.len());
        for (index, buffer) in problem.buffers.iter().enumerate() {
            let Range { mut start, mut end } = buffer.live;
            for steps in &loops {
                if start < steps.start && steps.start < end {
                    end = end.max(steps.end);
                }
            }
            ends.push(end);
            for gap in &buffer.gaps {
                needs.push((index, start..gap.steps.start, 0..buffer.size));
                needs.push((index, gap.steps.clone(), gap.keeps.clone()));
                start = gap.steps.end;
            }
            needs.push((index, start..end, 0..buffer.size));
        }
        needs.retain(|(_, steps, bytes)| !steps.is_empty() && !bytes.is_empty());

        let (mut starts, mut steps): (Vec<u64>, Vec<u64>) =
            needs.iter().map(|(_, steps, _)| (steps.start, steps.end)).unzip();
        starts.sort_unstable();
        steps.sort_unstable();
        steps.dedup();
        // A set is maximal at the last start before an end.
        for step in &mut steps {
            *step = starts[starts.partition_point(|start| start < step) - 1];
        }
        steps.dedup();

        let section = |step| steps.partition_point(|&earlier| earlier < step);
        let parts = needs.into_iter().map(|(index, steps, bytes)| {
            (index, Part { time: section(steps.start)..section(steps.end), bytes })
        });
        Self { parts: parts.collect(), ends, steps }
    }
}
