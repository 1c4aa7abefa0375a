//! Rejects malformed problems, so that nothing later can overflow or index out of bounds.

use crate::problem::{Buffer, Problem};
use itertools::Itertools;

/// No address, nor all buffers together, may exceed this.
pub(crate) const LIMIT: u64 = 1 << 52;
const MAX_ALIGNMENT: u64 = 1 << 32;

/// A problem that is malformed, as opposed to one that does not fit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidProblem(pub(crate) String);

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(InvalidProblem(format!($($message)+)));
        }
    };
}

pub(crate) fn validate(problem: &Problem) -> Result<(), InvalidProblem> {
    memory(problem)?;
    let mut total = 0;
    for buffer in &problem.buffers {
        validate_buffer(buffer)?;
        total += buffer.reach() + buffer.alignment + buffer.alias.map_or(0, |alias| alias.offset);
        require!(total <= LIMIT, "the buffers up to `{}` exceed 2^52 bytes", buffer.name);
    }
    for steps in &problem.loops {
        require!(!steps.is_empty(), "the loop {steps:?} has no steps");
    }
    let groups = groups(problem, &runs(problem)?)?;
    for &(a, b) in &problem.apart {
        let count = groups.len();
        require!(a.max(b) < count, "`apart` names buffer {}, but there are {count}", a.max(b));
        require!(
            groups[a] != groups[b],
            "`{}` and `{}` share storage or a run, so they cannot be apart",
            problem.buffers[a].name,
            problem.buffers[b].name
        );
    }
    Ok(())
}

fn memory(problem: &Problem) -> Result<(), InvalidProblem> {
    let elements = problem.elements.iter().map(|elements| &elements.range);
    for range in problem.free.iter().chain(elements.clone()) {
        let in_order = range.start <= range.end && range.end <= LIMIT;
        require!(in_order, "{range:?} is not a range of addresses below 2^52");
    }
    for (a, b) in elements.sorted_by_key(|range| (range.start, range.end)).tuple_windows() {
        require!(a.end <= b.start, "the memory elements in {a:?} and {b:?} overlap");
    }
    for elements in &problem.elements {
        let bytes = elements.bytes;
        require!((1..=LIMIT).contains(&bytes), "a memory element cannot have {bytes} bytes");
    }
    Ok(())
}

/// The rules that concern one buffer alone.
pub(crate) fn validate_buffer(buffer: &Buffer) -> Result<(), InvalidProblem> {
    let Buffer { name, size, alignment, live, tail, pinned, hint, alias, .. } = buffer;
    require!(*alignment > 0, "`{name}` has alignment 0");
    require!(*alignment <= MAX_ALIGNMENT, "`{name}` has an alignment above 2^32");
    require!(!live.is_empty(), "`{name}` is live at no step ({live:?})");
    let offset = alias.map(|alias| alias.offset);
    let numbers = [*size, *tail].into_iter().chain(*pinned).chain(*hint).chain(offset);
    require!(numbers.max() <= Some(LIMIT), "`{name}` has a size or address above 2^52");
    if let Some(within) = &buffer.within {
        require!(within.start <= within.end, "`{name}` is within {within:?}, which is backwards");
    }
    let mut earliest = live.start;
    for gap in &buffer.gaps {
        let (steps, keeps) = (&gap.steps, &gap.keeps);
        require!(
            earliest <= steps.start && steps.start <= steps.end && steps.end <= live.end,
            "the gap {steps:?} of `{name}` is outside its life or out of order"
        );
        require!(
            keeps.start <= keeps.end && keeps.end <= *size,
            "a gap of `{name}` keeps {keeps:?} of its {size} bytes"
        );
        earliest = steps.end;
    }
    Ok(())
}

/// Returns, for each buffer, one that stands for all those tied to it by aliases and runs.
fn groups(problem: &Problem, run_heads: &[Option<usize>]) -> Result<Vec<usize>, InvalidProblem> {
    let buffers = &problem.buffers;
    let mut roots = Vec::<(usize, u64)>::with_capacity(buffers.len());
    let mut alignments: Vec<u64> = buffers.iter().map(|buffer| buffer.alignment).collect();
    for (index, Buffer { name, alias, size, alignment, .. }) in buffers.iter().enumerate() {
        let Some(alias) = alias else {
            roots.push((index, 0));
            continue;
        };
        require!(alias.of < index, "`{name}` is not an alias of an earlier buffer");
        let (root, offset) = (roots[alias.of].0, roots[alias.of].1 + alias.offset);
        let base = &buffers[root];
        alignments[root] = alignments[root]
            .saturating_mul(alignment / num_integer::gcd(alignments[root], *alignment));
        require!(
            offset.is_multiple_of(*alignment) && alignments[root] <= MAX_ALIGNMENT,
            "`{name}` cannot have alignment {alignment} at {offset} bytes into `{}`",
            base.name
        );
        let inside = offset + size <= base.size && alignments[root] == base.alignment;
        require!(
            inside || run_heads[root].is_none(),
            "`{name}` exceeds the size or alignment of `{}`, which is in a run",
            base.name
        );
        roots.push((root, offset));
    }
    Ok(roots.into_iter().map(|(root, _)| run_heads[root].unwrap_or(root)).collect())
}

/// Returns the first shard of each buffer's run.
fn runs(problem: &Problem) -> Result<Vec<Option<usize>>, InvalidProblem> {
    let count = problem.buffers.len();
    let mut heads = vec![None; count];
    for run in &problem.runs {
        for &index in run {
            require!(index < count, "a run names buffer {index}, but there are {count}");
            let (first, shard) = (&problem.buffers[run[0]], &problem.buffers[index]);
            let name = &shard.name;
            require!(heads[index].replace(run[0]).is_none(), "`{name}` is in a run twice");
            require!(shard.alias.is_none(), "`{name}` is an alias, so it cannot be in a run");
            require!(
                (shard.size, shard.alignment) == (first.size, first.alignment),
                "`{name}` and `{}` are in one run, but differ in size or alignment",
                first.name
            );
        }
    }
    Ok(heads)
}
