//! The table of rules.
//!
//! A pattern is an s-expression of mnemonics. The last child of an op with attributes
//! binds them. `$name` stands for each of the [`SPELLINGS`] of that name.

mod arithmetic;
mod recover;
mod reshape;
mod transpose;

use crate::matching::{Expr, Match};
use crate::term::Term;
use egg::Pattern;
use std::sync::LazyLock;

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
}

/// Every rule, in the order that they are tried.
pub fn rules() -> &'static [Rule] {
    RULES
}

const RULES: &[Rule] = &[
    Rule {
        name: "commute",
        summary: "Swaps the operands of add and mul, so that other rules match either order",
        changes_rounding: false,
        patterns: &["(add ?x ?y)", "(mul ?x ?y)"],
        replace: Replace::One(arithmetic::commute),
    },
    Rule {
        name: "cast-identity",
        summary: "Drops a cast to the type that a value already has",
        changes_rounding: false,
        patterns: &["(cast ?x ?to)"],
        replace: Replace::One(operand),
    },
    Rule {
        name: "transpose-identity",
        summary: "Drops a transpose that moves no axis",
        changes_rounding: false,
        patterns: &["(transpose ?x ?order)"],
        replace: Replace::One(transpose::identity),
    },
    Rule {
        name: "transpose-compose",
        summary: "Joins two transposes",
        changes_rounding: false,
        patterns: &["(transpose (transpose ?x ?first) ?second)"],
        replace: Replace::One(transpose::compose),
    },
    Rule {
        name: "transpose-to-reshape",
        summary: "Turns a transpose that moves only unit axes into a reshape",
        changes_rounding: false,
        patterns: &["(transpose ?x ?order)"],
        replace: Replace::One(transpose::to_reshape),
    },
    Rule {
        name: "transpose-past-scale",
        summary: "Scales by a scalar before a transpose, so that the transpose meets its user",
        changes_rounding: false,
        patterns: &["(mul (transpose ?x ?order) ?scale)", "(div (transpose ?x ?order) ?scale)"],
        replace: Replace::One(transpose::past_scale),
    },
    Rule {
        name: "transpose-into-operand",
        summary: "Folds the transpose of an operand into a contraction",
        changes_rounding: false,
        patterns: &[
            "(contract (transpose ?x ?x_order) ?y ?axes)",
            "(contract ?x (transpose ?y ?y_order) ?axes)",
        ],
        replace: Replace::One(transpose::into_operand),
    },
    Rule {
        name: "transpose-into-result",
        summary: "Folds the transpose of its result into a contraction",
        changes_rounding: false,
        patterns: &["(transpose (contract ?x ?y ?axes) ?order)"],
        replace: Replace::One(transpose::into_result),
    },
    Rule {
        name: "reshape-identity",
        summary: "Drops a reshape to the shape that a value already has",
        changes_rounding: false,
        patterns: &["(reshape ?x ?shape)"],
        replace: Replace::One(operand),
    },
    Rule {
        name: "reshape-compose",
        summary: "Joins two reshapes",
        changes_rounding: false,
        patterns: &["(reshape (reshape ?x ?first) ?second)"],
        replace: Replace::One(reshape::compose),
    },
    Rule {
        name: "reshape-before-elementwise",
        summary: "Reshapes the operands of an elementwise op instead of its result",
        changes_rounding: false,
        patterns: &["(reshape ($unary ?x) ?shape)", "(reshape ($binary ?x ?y) ?shape)"],
        replace: Replace::One(reshape::before_elementwise),
    },
    Rule {
        name: "reshape-into-result",
        summary: "Splits the axes of a contraction's operands instead of its result's",
        changes_rounding: false,
        patterns: &["(reshape (contract ?x ?y ?axes) ?shape)"],
        replace: Replace::Many(reshape::into_result),
    },
    Rule {
        name: "reshape-into-operand",
        summary: "Sums over several axes instead of merging them first",
        changes_rounding: false,
        patterns: &[
            "(contract (reshape ?x ?x_shape) ?y ?axes)",
            "(contract ?x (reshape ?y ?y_shape) ?axes)",
        ],
        replace: Replace::One(reshape::into_operand),
    },
    Rule {
        name: "layer-norm",
        summary: "Recovers layer norm, with or without a scale and a bias",
        changes_rounding: true,
        patterns: &["$scaled", "(add $scaled ?bias)"],
        replace: Replace::One(recover::layer_norm),
    },
    Rule {
        name: "gelu",
        summary: "Recovers GELU from erf",
        changes_rounding: true,
        patterns: &[
            "(mul (mul ?x ?half) (add ?one $erf))",
            "(mul (div ?x ?two) (add ?one $erf))",
            "(mul (mul ?x (add ?one $erf)) ?half)",
            "(div (mul ?x (add ?one $erf)) ?two)",
            "(mul ?x (mul ?half (add ?one $erf)))",
            "(mul ?x (div (add ?one $erf) ?two))",
        ],
        replace: Replace::One(recover::gelu),
    },
    Rule {
        name: "gelu-tanh",
        summary: "Recovers the tanh approximation of GELU",
        changes_rounding: true,
        patterns: &[
            "(mul (mul ?x ?half) (add ?one $tanh))",
            "(mul (div ?x ?two) (add ?one $tanh))",
            "(mul (mul ?x (add ?one $tanh)) ?half)",
            "(div (mul ?x (add ?one $tanh)) ?two)",
            "(mul ?x (mul ?half (add ?one $tanh)))",
            "(mul ?x (div (add ?one $tanh) ?two))",
        ],
        replace: Replace::One(recover::gelu_tanh),
    },
    Rule {
        name: "square",
        summary: "Turns pow(x, 2) into x·x",
        changes_rounding: false,
        patterns: &["(pow ?x ?exponent)"],
        replace: Replace::One(arithmetic::square),
    },
    Rule {
        name: "cube",
        summary: "Turns pow(x, 3) into x·x·x",
        changes_rounding: true,
        patterns: &["(pow ?x ?exponent)"],
        replace: Replace::One(arithmetic::cube),
    },
    Rule {
        name: "divide-by-constant",
        summary: "Multiplies by the reciprocal of a scalar divisor",
        changes_rounding: true,
        patterns: &["(div ?x ?divisor)"],
        replace: Replace::One(arithmetic::divide_by_constant),
    },
];

/// The ways that exporters write the parts of a pattern.
const SPELLINGS: &[(&str, &[&str])] = &[
    ("$unary", &["sqrt", "erf", "tanh", "relu", "gelu", "gelu_tanh"]),
    ("$binary", &["add", "sub", "mul", "div", "pow"]),
    ("$scaled", &["$normalised", "(mul $normalised ?scale)"]),
    ("$normalised", &["(div $centred $deviation)", "(mul $centred (div ?one $deviation))"]),
    ("$deviation", &["(sqrt (add (reduce $squared ?mean) ?epsilon))"]),
    ("$squared", &["(pow $centred ?two)", "(mul $centred $centred)"]),
    ("$centred", &["(sub ?x (reduce ?x ?mean))"]),
    ("$erf", &["(erf (div ?x ?sqrt_two))", "(erf (mul ?x ?sqrt_half))"]),
    (
        "$tanh",
        &[
            "(tanh (mul ?slope (add ?x $cubic)))",
            "(tanh (mul (mul ?x ?slope) (add ?unit $quadratic)))",
            "(tanh (mul ?x (add ?slope (mul ?slope_times_bend (mul ?x ?x)))))",
        ],
    ),
    (
        "$cubic",
        &["(mul ?bend (pow ?x ?three))", "(mul ?bend (mul ?x (mul ?x ?x)))", "(mul ?x $quadratic)"],
    ),
    ("$quadratic", &["(mul (mul ?bend ?x) ?x)", "(mul ?bend (mul ?x ?x))"]),
];

/// Replaces a match with `?x`. Like every replacement, it applies only if the types agree.
fn operand(at: &Match) -> Option<Expr> {
    at.value("?x")
}

impl Rule {
    pub(crate) fn replacements(&self, at: &Match) -> Vec<Expr> {
        match self.replace {
            Replace::One(replace) => replace(at).into_iter().collect(),
            Replace::Many(replace) => replace(at).unwrap_or_default(),
        }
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
