//! Elementwise work that is fused into one vertex.

use ipu_nn::{Binary, DType, Float, Op, TensorType, Unary};
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// Bounds the recursion of everything that walks an expression.
const MAX_OPS: usize = 64;

/// Written as `gelu(add($0:f16, splat $1:f16))` or `f32(mul($0:f16, 0.5:f16))`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Expr {
    /// A group of input `index` or, with `splat`, one element in every lane.
    Input {
        /// The number after `$`. Inputs are numbered from 0, with no gap.
        index: usize,
        /// The type that it is stored in. Every use of one input gives the same.
        dtype: DType,
        /// Every use of one input must agree on it.
        splat: bool,
    },
    /// One float in every lane.
    Constant {
        /// Held as an f32, whatever `dtype` is.
        value: Float,
        /// f16 or f32.
        dtype: DType,
    },
    /// Its value has the operand's type.
    Unary(Unary, Box<Expr>),
    /// Its value has the operands' type, or is a bool for a comparison.
    Binary(Binary, Box<Expr>, Box<Expr>),
    /// The condition, the value where it holds, and the value elsewhere.
    Select(Box<[Expr; 3]>),
    /// Written with the new type as a function: `f32(...)`.
    Cast(DType, Box<Expr>),
}

impl Expr {
    /// The type of the value.
    pub fn dtype(&self) -> DType {
        match self {
            Self::Input { dtype, .. } | Self::Constant { dtype, .. } | Self::Cast(dtype, _) => {
                *dtype
            }
            Self::Binary(function, ..) if function.is_comparison() => DType::Bool,
            Self::Unary(_, x) | Self::Binary(_, x, _) => x.dtype(),
            Self::Select(operands) => operands[1].dtype(),
        }
    }

    /// The operands of the outermost op.
    pub fn operands(&self) -> Vec<&Expr> {
        match self {
            Self::Input { .. } | Self::Constant { .. } => Vec::new(),
            Self::Unary(_, x) | Self::Cast(_, x) => vec![x],
            Self::Binary(_, a, b) => vec![a, b],
            Self::Select(operands) => operands.iter().collect(),
        }
    }

    /// This expression and all inside it, outermost first.
    pub fn terms(&self) -> Vec<&Expr> {
        [self].into_iter().chain(self.operands().into_iter().flat_map(Self::terms)).collect()
    }

    /// The type of each input, and whether it is a splat.
    pub fn inputs(&self) -> Vec<(DType, bool)> {
        let terms = self.terms();
        let input = |wanted: usize| {
            terms.iter().find_map(|term| match term {
                Self::Input { index, dtype, splat } if *index == wanted => Some((*dtype, *splat)),
                _ => None,
            })
        };
        (0..).map_while(input).collect()
    }

    /// The number of each input that it reads, as often as it does.
    pub(crate) fn indices(&self) -> impl Iterator<Item = usize> {
        self.terms().into_iter().filter_map(|term| match term {
            Self::Input { index, .. } => Some(*index),
            _ => None,
        })
    }

    /// Whether all that it does is to cast groups of f16 to f8.
    pub fn is_cast_to_f8(&self) -> bool {
        matches!(self, Self::Cast(DType::F8 { scale, .. }, x)
            if scale > ipu_nn::F8_SCALES.start() && matches!(**x, Self::Input { dtype: DType::F16, splat: false, .. }))
    }

    fn check_inputs(&self) -> Result<(), String> {
        let inputs = self.inputs();
        let is_amiss = |term: &&Self| {
            matches!(term, Self::Input { index, dtype, splat }
                if inputs.get(*index) != Some(&(*dtype, *splat)))
        };
        self.terms().into_iter().find(is_amiss).map_or(Ok(()), |term| {
            Err(format!("`{term}` needs inputs numbered from $0 with no gap, each used in one way"))
        })
    }

    fn check_types(&self) -> Result<(), String> {
        let scalar = |expr: &Expr| TensorType::new(expr.dtype(), []);
        for term in self.terms() {
            let typed = match term {
                Self::Constant { dtype, .. } if !dtype.is_float() => Err("is not a float".into()),
                Self::Constant { dtype, .. } if dtype.is_f8() => Err("cannot be f8".into()),
                Self::Cast(dtype, x) => Op::Cast(*dtype).result_type(&[&scalar(x)]),
                Self::Unary(function, x) => Op::Unary(*function).result_type(&[&scalar(x)]),
                Self::Binary(function, a, b) => {
                    Op::Binary(*function).result_type(&[&scalar(a), &scalar(b)])
                }
                Self::Select(operands) => {
                    Op::Select.result_type(&operands.each_ref().map(scalar).each_ref())
                }
                _ => continue,
            };
            typed.map_err(|rule| format!("`{term}` {rule}"))?;
        }
        Ok(())
    }

    /// Reads an expression whose inputs have names. A cast to a value's own type is left out.
    pub(crate) fn with_names(text: &str, named: Names) -> Result<Self, String> {
        Self::read(text, Some(named))
    }

    fn read(text: &str, named: Option<Names>) -> Result<Self, String> {
        if text.matches('(').count() > MAX_OPS {
            return Err(format!("an expression may have at most {MAX_OPS} ops"));
        }
        let compact: String = text.split_whitespace().collect();
        let expr = Self::parse(&compact, named).ok_or_else(|| match named {
            None => {
                format!("expected an expression such as `add($0:f16, 1.0:f16)`, found `{text}`")
            }
            Some(_) => format!("expected an expression of the names so far, found `{text}`"),
        })?;
        if named.is_none() {
            expr.check_inputs()?;
        }
        expr.check_types().map(|()| expr)
    }

    /// Parses text with no spaces.
    fn parse(text: &str, named: Option<Names>) -> Option<Self> {
        let Some((name, inside)) = text.strip_suffix(')').and_then(|call| call.split_once('('))
        else {
            let Some((value, dtype)) = text.split_once(':') else { return named?(text) };
            let dtype = dtype.parse().ok()?;
            return Some(match value.split_once('$').filter(|_| named.is_none()) {
                Some((form @ ("" | "splat"), index)) => {
                    Self::Input { index: index.parse().ok()?, dtype, splat: form == "splat" }
                }
                _ => Self::Constant { value: Float::new(value.parse().ok()?), dtype },
            });
        };
        let inner = |text| Self::parse(text, named);
        let boxed = |text| inner(text).map(Box::new);
        Some(match (&arguments(inside)[..], name.parse()) {
            (&[condition, yes, no], _) if name == "select" => {
                Self::Select(Box::new([inner(condition)?, inner(yes)?, inner(no)?]))
            }
            (&[a, b], _) => Self::Binary(name.parse().ok()?, boxed(a)?, boxed(b)?),
            (&[x], Ok(dtype)) => match inner(x)? {
                x if named.is_some() && x.dtype() == dtype => x,
                x => Self::Cast(dtype, Box::new(x)),
            },
            (&[x], Err(_)) => Self::Unary(name.parse().ok()?, boxed(x)?),
            _ => return None,
        })
    }
}

type Names<'a> = &'a dyn Fn(&str) -> Option<Expr>;

/// Cuts a list at the commas that are outside every bracket.
pub(crate) fn arguments(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    };
    list.split(is_separator).collect()
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input { index, dtype, splat: false } => write!(f, "${index}:{dtype}"),
            Self::Input { index, dtype, splat: true } => write!(f, "splat ${index}:{dtype}"),
            Self::Constant { value, dtype } => write!(f, "{:?}:{dtype}", value.get()),
            Self::Unary(function, x) => write!(f, "{function}({x})"),
            Self::Binary(function, a, b) => write!(f, "{function}({a}, {b})"),
            Self::Select(operands) => {
                let [condition, yes, no] = &**operands;
                write!(f, "select({condition}, {yes}, {no})")
            }
            Self::Cast(dtype, x) => write!(f, "{dtype}({x})"),
        }
    }
}

impl FromStr for Expr {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::read(text, None)
    }
}

impl TryFrom<String> for Expr {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Expr> for String {
    fn from(expr: Expr) -> Self {
        expr.to_string()
    }
}
