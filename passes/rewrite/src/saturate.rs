//! Applies rules until nothing changes or a limit is reached.
//!
//! egg's own runner is not used: it reads the clock, and cannot stop within a rule.

use crate::Stop;
use crate::egraph::Equalities;
use crate::matching::{Expr, Match};
use crate::rules::Rule;
use crate::term::{self, Term};
use egg::{ENodeOrVar, Id, Language, Pattern, Searcher};
use ipu_nn::{Error, NodeId};
use std::collections::HashSet;

const MAX_ITERATIONS: usize = 64;

/// A well-typed expression that equals a class.
struct Proposal {
    rule: usize,
    root: Id,
    replacement: Expr,
    /// The ops that were matched and their origins, outermost last.
    matched: Vec<(Term, NodeId)>,
}

/// Counts each rule's new equalities in `fired`. Returns why it stopped, and after how many rounds.
/// No rule changes the rounding of the input's nodes that are `decisive`.
pub fn saturate(
    equalities: &mut Equalities,
    decisive: &[bool],
    enabled: &[Rule],
    max_nodes: usize,
    fired: &mut [usize],
) -> Result<(Stop, usize), Error> {
    let patterns = enabled.iter().map(Rule::compiled).collect::<Result<Vec<_>, _>>()?;
    let mut iterations = 0;
    let stop = loop {
        if iterations == MAX_ITERATIONS {
            break Stop::IterationLimit;
        }
        iterations += 1;
        let mut proposals = Vec::new();
        let mut is_full = false;
        for (place, (rule, patterns)) in enabled.iter().zip(&patterns).enumerate() {
            is_full |= search(equalities, (place, rule), patterns, max_nodes, &mut proposals);
        }
        let protected = classes_under(equalities, decisive);
        proposals.retain(|it| !(enabled[it.rule].changes_rounding && protected.contains(&it.root)));
        let mut changed = false;
        for proposal in &proposals {
            if equalities.size() >= max_nodes {
                is_full = true;
                break;
            }
            let class = add(equalities, &proposal.replacement, &proposal.matched);
            if equalities.egraph.union(proposal.root, class) {
                fired[proposal.rule] += 1;
                changed = true;
            }
        }
        equalities.rebuild();
        if is_full {
            break Stop::NodeLimit;
        } else if !changed {
            break Stop::Saturated;
        }
    };
    Ok((stop, iterations))
}

/// The classes of the marked nodes, and all that any term of theirs is made of.
fn classes_under(equalities: &Equalities, marked: &[bool]) -> HashSet<Id> {
    let roots = equalities.classes.iter().zip(marked).filter(|it| *it.1);
    let (mut pending, mut found) = (Vec::from_iter(roots.map(|it| *it.0)), HashSet::new());
    while let Some(class) = pending.pop().map(|class| equalities.egraph.find(class)) {
        if found.insert(class) {
            pending.extend(equalities.egraph[class].nodes.iter().flat_map(Term::children));
        }
    }
    found
}

/// Adds what `rule` proposes. Returns whether a pattern had too many matches to list.
fn search(
    equalities: &Equalities,
    (place, rule): (usize, &Rule),
    patterns: &[Pattern<Term>],
    limit: usize,
    found: &mut Vec<Proposal>,
) -> bool {
    let egraph = &equalities.egraph;
    let mut is_cut_short = false;
    for pattern in patterns {
        let matches = pattern.search_with_limit(egraph, limit);
        is_cut_short |= matches.iter().map(|class| class.substs.len()).sum::<usize>() >= limit;
        // What packaging computes costs nothing, so it is left as the model wrote it.
        for class in matches.iter().filter(|class| !term::facts(egraph, class.eclass).known_ahead) {
            for bindings in &class.substs {
                let at = Match { egraph, pattern: &pattern.ast, bindings, root: class.eclass };
                for replacement in rule.replacements(&at) {
                    // This one check keeps every rule from dropping a broadcast.
                    if replacement.ty(egraph).as_ref() == Some(at.result()) {
                        let matched = matched_terms(equalities, &at);
                        found.push(Proposal { rule: place, root: at.root, replacement, matched });
                    }
                }
            }
        }
    }
    is_cut_short
}

fn matched_terms(equalities: &Equalities, at: &Match) -> Vec<(Term, NodeId)> {
    let mut classes: Vec<Id> = Vec::new();
    let mut matched = Vec::new();
    for node in at.pattern.iter() {
        classes.push(match node {
            ENodeOrVar::Var(variable) => at.bindings[*variable],
            ENodeOrVar::ENode(term) => {
                let mut term = term.clone().map_children(|child| classes[usize::from(child)]);
                let class = at.egraph.lookup(&mut term).expect("the pattern matched this term");
                let origin = equalities.origin(&term).node;
                matched.push((term, origin));
                class
            }
        });
    }
    matched
}

/// A new op stands in for the matched op of its own kind, or else for the root.
fn add(equalities: &mut Equalities, expr: &Expr, matched: &[(Term, NodeId)]) -> Id {
    match expr {
        Expr::Class(class) => *class,
        Expr::Op(op, operands) => {
            let operands = operands.iter().map(|expr| add(equalities, expr, matched)).collect();
            let same_kind = matched.iter().rfind(|(term, _)| term.discriminant() == op.mnemonic());
            let (_, origin) = same_kind.or(matched.last()).expect("a pattern has a root op");
            equalities.add_composed(op, operands, *origin)
        }
    }
}
