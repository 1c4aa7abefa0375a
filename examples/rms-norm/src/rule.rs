use crate::rms_norm::RmsNorm;
use ipu_ops::nn::{Reduce, Reduction};
use ipu_ops::{Definitions, OpDefinition};
use ipu_rewrite::{Expr, Match, Rule};

/// The compiler's `rms-norm` rule has already brought every other spelling to this one.
pub const RULE: Rule = Rule::new(
    "demo-rms-norm",
    "Recovers demo.rms_norm",
    &["(mul (mul ?x (div ?one (sqrt (add (reduce (mul ?x ?x) ?mean) ?epsilon)))) ?scale)"],
    recover,
);

fn recover(at: &Match) -> Option<Expr> {
    let mean_of_rows = Reduce { kind: Reduction::Mean, axis: at.shape("?x")?.len() - 1 };
    if at.op("?mean")?.get() != Some(&mean_of_rows) || at.scalar("?one")? != 1.0 {
        return None;
    }
    let op = RmsNorm { epsilon: at.scalar("?epsilon")? }.into_op();
    Some(Expr::op(op, [at.value("?x")?, at.value("?scale")?]))
}
