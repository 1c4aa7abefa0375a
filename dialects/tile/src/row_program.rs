//! The language that row vertices are written in.

mod kept;

use crate::Expr;
use ipu_nn::DType;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};
use strum::{Display, EnumString};

const WIDTH: &str = "width";
const OUT: &str = "out";
/// Bounds a vertex's code, and its frame.
const MAX_STATEMENTS: usize = 16;

/// What a vertex does along each row, in a few passes.
///
/// ```text
/// (x:f32, scale:f32) {total = sum(mul(x, x)); root = sqrt(div(total, width)); out = mul(div(x, root), scale)}
/// ```
///
/// A parameter is one element of an operand's row, and `width` is the row's length, as an f32.
/// The right side of a statement is an [`Expr`] over those and the names before it.
///
/// | Statement | Does |
/// | --- | --- |
/// | `NAME = sum(E)`, `peak(E)` or `max(E)` | [folds](Fold) `E` along the row, and ends a pass |
/// | `NAME = E` | names a value of the whole row, so `E` reads no element |
/// | `out = E` | stores each element, which later statements may read as `out` |
///
/// The last statement is a store. It is cast to the kernel's result type, and if it reads no
/// element the result has one for each row.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct RowProgram {
    /// What `Expr::Input` numbers: the parameters, `width`, `out`, and then each statistic.
    values: Vec<(String, DType)>,
    parameters: usize,
    passes: Vec<RowPass>,
}

/// One walk along a row.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RowPass {
    /// What it writes to the output.
    pub store: Option<Expr>,
    /// What it then folds into the next statistic. Only the last pass has none.
    pub fold: Option<(Fold, Expr)>,
    /// The statistics that follow from that one.
    pub derived: Vec<Expr>,
}

/// How the elements of a row become one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Fold {
    /// In f32, whatever the elements' type.
    Sum,
    /// The largest that is not NaN.
    Peak,
    /// The largest, or NaN if there is one.
    Max,
}

impl Fold {
    /// The type of the statistic, for elements of `dtype`.
    pub fn result(self, dtype: DType) -> DType {
        if self == Self::Sum { DType::F32 } else { dtype }
    }
}

impl RowProgram {
    /// The type of each operand.
    pub fn parameters(&self) -> impl Iterator<Item = DType> {
        self.values[..self.parameters].iter().map(|(_, dtype)| *dtype)
    }

    /// In order. There is at least one.
    pub fn passes(&self) -> &[RowPass] {
        &self.passes
    }

    /// The number by which an expression reads the output. `width` is one less.
    pub fn out(&self) -> usize {
        self.parameters + 1
    }

    /// The type of the elements that it stores before the last pass, if it stores any.
    pub fn scratch(&self) -> Option<DType> {
        let (_, earlier) = self.passes.split_last()?;
        earlier.iter().find_map(|pass| pass.store.as_ref()).map(Expr::dtype)
    }

    /// Whether the result has one element for each row.
    pub fn is_reduction(&self) -> bool {
        let last = self.passes.last().and_then(|pass| pass.store.as_ref());
        last.is_some_and(|expr| !self.reads_elements(expr))
    }

    /// The parameters that a pass loads, and `out` if it loads that.
    pub fn loads(&self, pass: &RowPass) -> Vec<usize> {
        let stored = pass.store.iter().flat_map(Expr::indices);
        let folded = pass.fold.iter().flat_map(|(_, expr)| expr.indices());
        let folded = folded.filter(|&index| index != self.out() || pass.store.is_none());
        stored.chain(folded).filter(|&index| self.is_element(index)).sorted().dedup().collect()
    }

    fn is_element(&self, index: usize) -> bool {
        index < self.parameters || index == self.out()
    }

    fn reads_elements(&self, expr: &Expr) -> bool {
        expr.indices().any(|index| self.is_element(index))
    }

    fn declare(&mut self, name: &str, dtype: DType) -> Result<(), String> {
        let is_name = name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_name || self.values.iter().any(|(known, _)| known == name) {
            return Err(format!("`{name}` is not a new name"));
        }
        if dtype.is_f8() {
            return Err(format!("`{name}` cannot be f8"));
        }
        self.values.push((name.into(), dtype));
        Ok(())
    }

    fn expression(&self, text: &str) -> Result<Expr, String> {
        let has_output = self.passes.iter().any(|pass| pass.store.is_some());
        let named = |name: &str| {
            let index = self.values.iter().position(|(known, _)| known == name)?;
            let input = Expr::Input { index, dtype: self.values[index].1, splat: false };
            (index != self.out() || has_output).then_some(input)
        };
        let expr = Expr::with_names(text, &named)?;
        match expr.terms().iter().any(|term| term.dtype().is_f8()) {
            true => Err(format!("`{text}` cannot use f8; the last store is cast to it")),
            false => Ok(expr),
        }
    }

    fn add_statement(&mut self, name: &str, text: &str) -> Result<(), String> {
        let call = text.strip_suffix(')').and_then(|call| call.split_once('('));
        let fold = call.and_then(|(fold, of)| Some((fold.parse::<Fold>().ok()?, of)));
        let last = self.passes.len() - 1;
        // With two operands, `max` is the elementwise one.
        match fold.filter(|(_, of)| crate::expr::arguments(of).len() == 1) {
            Some((fold, of)) => {
                let expr = self.expression(of)?;
                if !expr.dtype().is_float() {
                    return Err(format!("`{name}` must fold floats"));
                }
                self.declare(name, fold.result(expr.dtype()))?;
                self.passes[last].fold = Some((fold, expr));
                self.passes.push(RowPass::default());
            }
            None if name == OUT => {
                let (expr, out) = (self.expression(text)?, self.out());
                if self.passes[last].store.is_some() {
                    return Err("a pass stores once".into());
                }
                match self.scratch() {
                    Some(dtype) if dtype != expr.dtype() => {
                        return Err(format!("`out` already holds {dtype}"));
                    }
                    _ => self.values[out].1 = expr.dtype(),
                }
                self.passes[last].store = Some(expr);
            }
            None => {
                let expr = self.expression(text)?;
                if last == 0 || self.passes[last].store.is_some() || self.reads_elements(&expr) {
                    return Err(format!("`{name}` must follow a fold, and read no element"));
                }
                self.declare(name, expr.dtype())?;
                self.passes[last - 1].derived.push(expr);
            }
        }
        Ok(())
    }
}

impl FromStr for RowProgram {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The first release's masked softmax counted on an f16 infinity, below this floor.
        let text = &text.replace("top = max(any, -65504.0:f16)", "top = max(any, -32768.0:f16)");
        let compact: String = text.split_whitespace().collect();
        let malformed = || format!("expected `(x:f16) {{out = x}}`, found `{}`", text.trim());
        let inside = compact.strip_prefix('(').and_then(|rest| rest.strip_suffix('}'));
        let (parameters, body) =
            inside.and_then(|inside| inside.split_once("){")).ok_or_else(malformed)?;
        let mut program =
            Self { values: Vec::new(), parameters: 0, passes: vec![RowPass::default()] };
        for parameter in parameters.split(',') {
            let (name, dtype) = parameter.split_once(':').ok_or_else(malformed)?;
            program.declare(name, dtype.parse()?)?;
        }
        program.parameters = program.values.len();
        program.declare(WIDTH, DType::F32)?;
        program.declare(OUT, DType::F32)?;
        if program.parameters + body.matches(';').count() > MAX_STATEMENTS {
            return Err(format!("a row program has at most {MAX_STATEMENTS} names"));
        }
        for statement in body.split_terminator(';') {
            let (name, value) = statement.split_once('=').ok_or_else(malformed)?;
            program.add_statement(name, value)?;
        }
        match program.passes[program.passes.len() - 1].store {
            None => Err("a row program must end in `out = ...`".into()),
            Some(_) if program.is_reduction() && program.scratch().is_some() => {
                Err("a reduction's output has no room for a row".into())
            }
            Some(_) => Ok(program),
        }
    }
}

impl fmt::Display for RowProgram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = |expr: &Expr| {
            let values = self.values.iter().enumerate();
            values.fold(expr.to_string(), |text, (index, (name, dtype))| {
                text.replace(&format!("${index}:{dtype}"), name)
            })
        };
        let mut names = self.values[self.out() + 1..].iter().map(|(name, _)| name);
        let mut statements = Vec::new();
        for RowPass { store, fold, derived } in &self.passes {
            statements.extend(store.iter().map(|expr| format!("{OUT} = {}", named(expr))));
            let folded = fold.iter().map(|(fold, expr)| format!("{fold}({})", named(expr)));
            let values = folded.chain(derived.iter().map(named)).zip(names.by_ref());
            statements.extend(values.map(|(value, name)| format!("{name} = {value}")));
        }
        let parameters = self.values[..self.parameters].iter();
        let parameters = parameters.map(|(name, dtype)| format!("{name}:{dtype}"));
        write!(f, "({}) {{{}}}", parameters.format(", "), statements.join("; "))
    }
}

impl TryFrom<String> for RowProgram {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<RowProgram> for String {
    fn from(program: RowProgram) -> Self {
        program.to_string()
    }
}
