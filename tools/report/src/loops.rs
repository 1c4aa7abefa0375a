//! Finds the loops of machine code. A loop's blocks need not lie together, and not every
//! branch backwards closes one, so this follows the flow of control.

use ipu_isa::{Issue, Op};
use std::collections::{BTreeMap, BTreeSet};

/// One line of code.
pub(crate) struct Line {
    pub word: usize,
    /// `None` for a word that is no instruction.
    pub issue: Option<Issue>,
}

/// By the first line of each loop, all its lines. `origin` is the address of word 0.
pub(crate) fn find(lines: &[Line], origin: u32) -> BTreeMap<usize, BTreeSet<usize>> {
    let successors = successors(lines, origin);
    let mut predecessors = vec![Vec::new(); lines.len()];
    for (from, all) in successors.iter().enumerate() {
        all.iter().for_each(|&to| predecessors[to].push(from));
    }
    let mut loops = BTreeMap::new();
    for (last, first) in back_edges(&successors) {
        let body = loops.entry(first).or_insert_with(|| BTreeSet::from([first]));
        let mut pending = vec![last];
        while let Some(line) = pending.pop() {
            if body.insert(line) {
                pending.extend(&predecessors[line]);
            }
        }
    }
    loops
}

fn successors(lines: &[Line], origin: u32) -> Vec<Vec<usize>> {
    let line_at = |address: u32| {
        lines.binary_search_by_key(&(address.checked_sub(origin)? as usize / 4), |it| it.word).ok()
    };
    let mut successors = vec![Vec::new(); lines.len()];
    for (at, line) in lines.iter().enumerate() {
        let Some(issue) = line.issue else { continue };
        let (op, target) = (issue.first().op(), issue.first().target());
        let goes_on = !matches!(
            op,
            Op::Br | Op::Bri | Op::Trap | Op::Exitz | Op::Exitnz | Op::Exitneg | Op::Exitpos
        );
        successors[at].extend((goes_on && at + 1 < lines.len()).then_some(at + 1));
        successors[at].extend(target.filter(|_| op != Op::Call).and_then(line_at));
        if let Some(last) =
            issue.repeated_bundles().and_then(|count| successors.get_mut(at + count))
        {
            last.push(at + 1);
        }
    }
    successors
}

/// The edges to a line that a depth-first search is still within.
fn back_edges(successors: &[Vec<usize>]) -> Vec<(usize, usize)> {
    let (mut is_seen, mut is_open) = (vec![false; successors.len()], vec![false; successors.len()]);
    let (mut edges, mut path) = (Vec::new(), Vec::new());
    for root in 0..successors.len() {
        path.extend((!is_seen[root]).then(|| (root, successors[root].iter())));
        while let Some((line, rest)) = path.last_mut() {
            let line = *line;
            (is_seen[line], is_open[line]) = (true, true);
            match rest.next() {
                Some(&next) if is_open[next] => edges.push((line, next)),
                Some(&next) if !is_seen[next] => path.push((next, successors[next].iter())),
                Some(_) => {}
                None => {
                    is_open[line] = false;
                    path.pop();
                }
            }
        }
    }
    edges
}
