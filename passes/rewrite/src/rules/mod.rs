//! What a rule is.

mod arithmetic;
mod attention;
mod fold;
mod pooling;
mod reassociate;
mod recover;
mod reshape;
mod table;
mod transpose;

pub(crate) use fold::{MILD, aligning};

use crate::Scope;
use crate::matching::{Expr, Match};
use crate::term::Term;
use egg::Pattern;
use ipu_nn::{Error, Graph, Location};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use table::{LOOSE, RULES, SPELLINGS};

/// One family of equalities.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// What [`Options::disabled`](crate::Options::disabled) calls it.
    pub name: &'static str,
    /// What it does, for its line in [`listing`](crate::listing).
    pub summary: &'static str,
    /// Whether results can differ by more than the order of a contraction's sum.
    pub changes_rounding: bool,
    patterns: &'static [&'static str],
    replace: Replace,
}

/// Checks a rule's conditions and builds what the match equals.
#[derive(Clone, Copy, Debug)]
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

/// Ours, in the order that they are tried.
pub fn rules() -> &'static [Rule] {
    RULES
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        (self.name, self.patterns) == (other.name, other.patterns)
    }
}

impl Eq for Rule {}

impl Rule {
    /// A rule that may change rounding. `replace` gives what a match of a pattern equals, if
    /// the rule's conditions hold. `docs/rewrites.md` has the syntax of patterns.
    pub const fn new(
        name: &'static str,
        summary: &'static str,
        patterns: &'static [&'static str],
        replace: fn(&Match) -> Option<Expr>,
    ) -> Self {
        Self { name, summary, changes_rounding: true, patterns, replace: Replace::One(replace) }
    }

    /// The same rule, which says that it changes no result.
    pub const fn exact(self) -> Self {
        Self { changes_rounding: false, ..self }
    }

    /// Whether it can move a NaN or an infinity, or lose a value that is small beside its neighbours.
    pub fn is_loose(&self) -> bool {
        LOOSE.contains(&self.name)
    }

    /// Every spelling of its patterns.
    pub(crate) fn compiled(&self) -> Result<Arc<[Pattern<Term>]>, Error> {
        type Known = BTreeMap<&'static [&'static str], Arc<[Pattern<Term>]>>;
        static KNOWN: Mutex<Known> = Mutex::new(BTreeMap::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(self.patterns) {
            let spellings = self.patterns.iter().flat_map(|pattern| spell_out(pattern));
            let parsed = spellings.map(|text| text.parse()).collect::<Result<_, _>>();
            let parsed = parsed.map_err(|why| {
                let message = format!("the rule `{}` has a bad pattern: {why}", self.name);
                Error::invalid(&Location::Unknown, message)
            })?;
            known.insert(self.patterns, parsed);
        }
        Ok(known[self.patterns].clone())
    }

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

fn spell_out(pattern: &str) -> Vec<String> {
    match SPELLINGS.iter().find(|(name, _)| pattern.contains(name)) {
        Some((name, spellings)) => {
            spellings.iter().flat_map(|it| spell_out(&pattern.replace(name, it))).collect()
        }
        None => vec![pattern.to_owned()],
    }
}
