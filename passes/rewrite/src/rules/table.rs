//! The table of rules.
//!
//! A pattern is an s-expression of mnemonics. The last child of an op with attributes
//! binds them. `$name` stands for each of the [`SPELLINGS`] of that name.

use super::{Replace, Rule, arithmetic, fold, pooling, reassociate, recover, reshape, transpose};
use crate::matching::{Expr, Match};
use crate::{masks, projections};

pub const RULES: &[Rule] = &[
    Rule {
        name: "split-products",
        summary: "Gives each slice of a product's columns its own product, as for a joint Q, K and V",
        changes_rounding: false,
        patterns: &[],
        replace: Replace::Before(projections::split),
    },
    Rule {
        name: "attention-empty-mask",
        summary: "Drops a mask that is known ahead to hide nothing",
        changes_rounding: false,
        patterns: &[],
        replace: Replace::Before(masks::drop_empty),
    },
    Rule {
        name: "attention-narrow-mask",
        summary: "Keeps one row of a padding mask that is repeated for each query",
        changes_rounding: false,
        patterns: &[],
        replace: Replace::Before(masks::drop_repeats),
    },
    Rule {
        name: "commute",
        summary: "Swaps the operands of add and mul, so that other rules match either order",
        changes_rounding: false,
        patterns: &["(add ?x ?y)", "(mul ?x ?y)"],
        replace: Replace::One(arithmetic::commute),
    },
    Rule {
        name: "arithmetic-identity",
        summary: "Drops subtracting zero and multiplying by one",
        changes_rounding: false,
        patterns: &[
            "(add ?x ?neutral)",
            "(sub ?x ?neutral)",
            "(mul ?x ?neutral)",
            "(div ?x ?neutral)",
        ],
        replace: Replace::One(arithmetic::identity),
    },
    Rule {
        name: "add-zero",
        summary: "Drops adding a float zero, which makes a negative zero positive",
        changes_rounding: false,
        patterns: &["(add ?x ?zero)", "(sub ?x ?zero)"],
        replace: Replace::One(arithmetic::add_zero),
    },
    Rule {
        name: "cast-identity",
        summary: "Drops a cast to the type that a value already has",
        changes_rounding: false,
        patterns: &["(cast ?x ?to)"],
        replace: Replace::One(operand),
    },
    Rule {
        name: "cast-compose",
        summary: "Joins two casts, if the first loses nothing",
        changes_rounding: false,
        patterns: &["(cast (cast ?x ?first) ?second)"],
        replace: Replace::One(arithmetic::compose_casts),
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
        name: "transpose-between-reshapes",
        summary: "Transposes axes as they are, instead of merging and splitting them",
        changes_rounding: false,
        patterns: &["(reshape (transpose (reshape ?x ?merged) ?order) ?shape)"],
        replace: Replace::One(transpose::between_reshapes),
    },
    Rule {
        name: "transpose-past-elementwise",
        summary: "Sinks a transpose below an elementwise op or a cast",
        changes_rounding: false,
        patterns: &[
            "($unary (transpose ?x ?order))",
            "(cast (transpose ?x ?order) ?to)",
            "($binary (transpose ?x ?order) ?right)",
            "($binary ?left (transpose ?x ?order))",
        ],
        replace: Replace::One(transpose::past_elementwise),
    },
    Rule {
        name: "transpose-past-rows",
        summary: "Sinks a transpose below a softmax or a reduction",
        changes_rounding: false,
        patterns: &[
            "(softmax (transpose ?x ?order) ?rows)",
            "(reduce (transpose ?x ?order) ?rows)",
        ],
        replace: Replace::One(transpose::past_rows),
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
        summary: "Reshapes the operands of an elementwise op or a cast instead of its result",
        changes_rounding: false,
        patterns: &[
            "(reshape ($unary ?x) ?shape)",
            "(reshape ($binary ?x ?y) ?shape)",
            "(reshape (cast ?x ?to) ?shape)",
        ],
        replace: Replace::One(reshape::before_elementwise),
    },
    Rule {
        name: "reshape-past-reduction",
        summary: "Reduces before a reshape that only adds or drops axes of one element",
        changes_rounding: false,
        patterns: &[
            "(reduce (reshape ?x ?shape) ?rows)",
            "(reduce (mul (reshape ?x ?shape) (reshape ?y ?shape)) ?rows)",
        ],
        replace: Replace::One(reshape::past_reduction),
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
        name: "softmax",
        summary: "Recovers softmax",
        changes_rounding: true,
        patterns: &[
            "(div $powers (reduce $powers ?sum))",
            "(mul $powers (div ?one (reduce $powers ?sum)))",
        ],
        replace: Replace::One(recover::softmax),
    },
    Rule {
        name: "layer-norm",
        summary: "Recovers layer norm, with or without a scale and a bias",
        changes_rounding: true,
        patterns: &[
            "$scaled",
            "(add $scaled ?bias)",
            "(add (mul ?x $gain) (sub ?bias (mul (reduce ?x ?mean) $gain)))",
        ],
        replace: Replace::One(recover::layer_norm),
    },
    Rule {
        name: "rms-norm",
        summary: "Recovers RMS norm, as a product with one reciprocal root for each row",
        changes_rounding: true,
        patterns: &[
            "(div ?x $rms)",
            "(mul ?x (div ?scale $rms))",
            "(mul ?x (mul (div ?one $rms) ?scale))",
            "(div (mul ?x ?scale) $rms)",
        ],
        replace: Replace::One(recover::rms_norm),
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
            "(mul ?x (add ?half (mul ?half $erf)))",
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
            "(mul ?x (add ?half (mul ?half $tanh)))",
        ],
        replace: Replace::One(recover::gelu_tanh),
    },
    Rule {
        name: "mean",
        summary: "Recovers a mean from a sum",
        changes_rounding: true,
        patterns: &["(div (reduce ?x ?sum) ?count)", "(mul (reduce ?x ?sum) ?share)"],
        replace: Replace::One(arithmetic::mean),
    },
    Rule {
        name: "root",
        summary: "Turns pow(x, ±0.5) into √x or 1/√x",
        changes_rounding: true,
        patterns: &["(pow ?x ?exponent)"],
        replace: Replace::One(arithmetic::root),
    },
    Rule {
        name: "unbounded",
        summary: "Drops a bound of the largest finite f32, which tosa writes for none",
        changes_rounding: true,
        patterns: &["(min ?x ?upper)", "(min ?upper ?x)", "(max ?x ?lower)", "(max ?lower ?x)"],
        replace: Replace::One(arithmetic::unbounded),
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
    Rule {
        name: "attention-scale",
        summary: "Scales attention's queries instead of its scores",
        changes_rounding: true,
        patterns: &["(mul $product ?scale)"],
        replace: Replace::One(fold::attention_scale),
    },
    Rule {
        name: "attention-guard",
        summary: "Drops the guard against wholly masked rows, where there is no mask",
        changes_rounding: true,
        patterns: &["(select (equal (equal $shares $shares) ?false) ?instead $shares ?select)"],
        replace: Replace::One(recover::unguarded_softmax),
    },
    Rule {
        name: "attention-pooling",
        summary: "Takes the biases off the keys and values of attention with one query, so that it can be reassociated",
        changes_rounding: true,
        patterns: &[
            "(softmax (contract ?query (add ?y ?bias) ?axes) ?rows)",
            "(contract (softmax ?scores ?rows) (add ?y ?bias) ?axes)",
        ],
        replace: Replace::One(pooling::bias),
    },
    Rule {
        name: "masked-softmax",
        summary: "Moves the guard against wholly masked rows into the softmax",
        changes_rounding: true,
        patterns: &["(select (equal $masked $masked) $masked ?zero ?select)"],
        replace: Replace::One(recover::masked_softmax),
    },
    Rule {
        name: "select-not",
        summary: "Swaps the choices of a selection instead of negating its condition",
        changes_rounding: false,
        patterns: &["(select (equal ?condition ?false) ?x ?y ?select)"],
        replace: Replace::One(arithmetic::select_not),
    },
    Rule {
        name: "fold-scale",
        summary: "Folds a scale of a product's result into its weight and bias",
        changes_rounding: true,
        patterns: &["(mul $affine ?scale)", "(div $affine ?divisor)"],
        replace: Replace::One(fold::scale_of_result),
    },
    Rule {
        name: "fold-operand-scale",
        summary: "Folds a scale of a product's operand into its weight",
        changes_rounding: true,
        patterns: &[
            "(contract (mul ?x ?x_scale) ?y ?axes)",
            "(contract ?x (mul ?y ?y_scale) ?axes)",
        ],
        replace: Replace::One(fold::scale_of_operand),
    },
    Rule {
        name: "fold-bias",
        summary: "Joins the biases that follow a product; with fold-scale, folds batch norm",
        changes_rounding: true,
        patterns: &["(add (add $product ?bias) ?more)", "(sub $affine ?less)"],
        replace: Replace::One(fold::bias),
    },
    Rule {
        name: "reassociate",
        summary: "Multiplies three tensors in an order that takes less work",
        changes_rounding: true,
        patterns: &[
            "(contract (contract ?x ?y ?inner) ?right ?outer)",
            "(contract ?left (contract ?x ?y ?inner) ?outer)",
        ],
        replace: Replace::Many(reassociate::products),
    },
    Rule {
        name: "merge-products",
        summary: "Joins products of one value, such as Q, K and V, where that pays and there is room",
        changes_rounding: false,
        patterns: &[],
        replace: Replace::After(projections::merge),
    },
    Rule {
        name: "fold-layer-norm",
        summary: "Folds a layer norm's scale and bias, and the next product's bias, into that product's weight",
        changes_rounding: true,
        patterns: &[],
        replace: Replace::After(projections::fold_norms),
    },
    Rule {
        name: "centre-residuals",
        summary: "Takes the mean out of all that writes to a residual stream, so that its norms need not find it",
        changes_rounding: true,
        patterns: &[],
        replace: Replace::After(projections::centre),
    },
];

/// See [`Rule::is_loose`].
pub const LOOSE: &[&str] = &[
    "add-zero",
    "root",
    "unbounded",
    "reassociate",
    "attention-guard",
    "masked-softmax",
    "fold-layer-norm",
    "centre-residuals",
];

/// The ways that exporters write the parts of a pattern.
pub const SPELLINGS: &[(&str, &[&str])] = &[
    (
        "$unary",
        &["sqrt", "erf", "tanh", "relu", "gelu", "gelu_tanh", "exp", "log", "sigmoid", "floor"],
    ),
    ("$binary", &["add", "sub", "mul", "div", "pow", "max", "min"]),
    ("$masked", &["(softmax (add ?scores ?mask) ?rows)"]),
    ("$shares", &["(softmax $product ?rows)"]),
    ("$powers", &["(exp (sub ?x (reduce ?x ?max)))"]),
    ("$affine", &["$product", "(add $product ?bias)"]),
    ("$product", &["(contract ?x ?y ?axes)"]),
    ("$scaled", &["$normalised", "(mul $normalised ?scale)", "(mul $centred $gain)"]),
    ("$normalised", &["(div $centred $deviation)", "(mul $centred (div ?one $deviation))"]),
    ("$gain", &["(mul (div ?one $deviation) ?scale)", "(div ?scale $deviation)"]),
    ("$deviation", &["(sqrt (add $variance ?epsilon))"]),
    (
        "$variance",
        &[
            "(reduce $squared ?mean)",
            "$moments",
            "(relu $moments)",
            "(max ?zero $moments)",
            "(max $moments ?zero)",
        ],
    ),
    ("$moments", &["(sub (reduce (mul ?x ?x) ?mean) (mul (reduce ?x ?mean) (reduce ?x ?mean)))"]),
    (
        "$rms",
        &[
            "(sqrt (add (reduce (mul ?x ?x) ?mean) ?epsilon))",
            "(sqrt (add (reduce (pow ?x ?two) ?mean) ?epsilon))",
        ],
    ),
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
