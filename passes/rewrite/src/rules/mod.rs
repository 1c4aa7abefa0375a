//! What a rule is.

mod arithmetic;
mod fold;
mod reassociate;
mod recover;
mod reshape;
mod table;
mod transpose;

use crate::Scope;
use crate::matching::{Expr, Match};
use crate::term::Term;
use egg::Pattern;
use ipu_nn::{Error, Graph};
use std::sync::LazyLock;
use table::{RULES, SPELLINGS};

/// One family of equalities.
#[derive(Debug)]
pub struct Rule {
    /// What [`Options::disabled`](crate::Options::disabled) calls it.
    pub name: &'static str,
    pub summary: &'static str,
    /// Whether results can differ by more than the order of a contraction's sum.
    pub changes_rounding: bool,
    patterns: &'static [&'static str],
    replace: Replace,
}

/// Checks a rule's conditions and builds what the match equals.
#[derive(Debug)]
enum Replace {
    One(fn(&Match) -> Option<Expr>),
    Many(fn(&Match) -> Option<Vec<Expr>>),
    /// It has no pattern, and changes the graph before the e-graph is built.
    Before(Transform),
    /// The same, after extraction.
    After(Transform),
}

/// Gives the new graph, and the number of changes.
pub type Transform = fn(&Graph, &Scope) -> Result<(Graph, usize), Error>;

/// Every rule, in the order that they are tried.
pub fn rules() -> &'static [Rule] {
    RULES
}

impl Rule {
    pub(crate) fn replacements(&self, at: &Match) -> Vec<Expr> {
        match self.replace {
            Replace::One(replace) => replace(at).into_iter().collect(),
            Replace::Many(replace) => replace(at).unwrap_or_default(),
            Replace::Before(_) | Replace::After(_) => Vec::new(),
        }
    }

    pub(crate) fn before(&self) -> Option<Transform> {
        if let Replace::Before(transform) = self.replace { Some(transform) } else { None }
    }

    pub(crate) fn after(&self) -> Option<Transform> {
        if let Replace::After(transform) = self.replace { Some(transform) } else { None }
    }
}

/// Every spelling of the patterns of the rule at `index`.
pub fn compiled_patterns(index: usize) -> &'static [Pattern<Term>] {
    static COMPILED: LazyLock<Vec<Vec<Pattern<Term>>>> = LazyLock::new(|| {
        let compile = |rule: &Rule| {
            let spellings = rule.patterns.iter().flat_map(|pattern| spell_out(pattern));
            spellings.map(|text| text.parse().expect("the table's patterns parse")).collect()
        };
        RULES.iter().map(compile).collect()
    });
    &COMPILED[index]
}

fn spell_out(pattern: &str) -> Vec<String> {
    match SPELLINGS.iter().find(|(name, _)| pattern.contains(name)) {
        Some((name, spellings)) => {
            spellings.iter().flat_map(|it| spell_out(&pattern.replace(name, it))).collect()
        }
        None => vec![pattern.to_owned()],
    }
}
