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
        index: usize,
        dtype: DType,
        splat: bool,
    },
    Constant {
        value: Float,
        dtype: DType,
    },
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<Expr>, Box<Expr>),
    /// The condition, the value where it holds, and the value elsewhere.
    Select(Box<[Expr; 3]>),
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

    /// This expression and all inside it, outermost first.
    pub fn terms(&self) -> Vec<&Expr> {
        let inner = match self {
            Self::Input { .. } | Self::Constant { .. } => Vec::new(),
            Self::Unary(_, x) | Self::Cast(_, x) => x.terms(),
            Self::Binary(_, a, b) => [a.terms(), b.terms()].concat(),
            Self::Select(operands) => operands.iter().flat_map(Self::terms).collect(),
        };
        [vec![self], inner].concat()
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

    /// Whether all that it does is to cast groups of f16 to f8.
    pub fn is_cast_to_f8(&self) -> bool {
        matches!(self, Self::Cast(DType::F8 { .. }, x)
            if matches!(**x, Self::Input { dtype: DType::F16, splat: false, .. }))
    }

    fn check(&self) -> Result<(), String> {
        let inputs = self.inputs();
        let scalar = |expr: &Expr| TensorType::new(expr.dtype(), []);
        for term in self.terms() {
            let typed = match term {
                Self::Input { index, dtype, splat }
                    if inputs.get(*index) != Some(&(*dtype, *splat)) =>
                {
                    Err("needs inputs numbered from $0 with no gap, each used in one way".into())
                }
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

    /// Parses text with no spaces.
    fn parse(text: &str) -> Option<Self> {
        let Some((name, arguments)) = text.strip_suffix(')').and_then(|call| call.split_once('('))
        else {
            let (value, dtype) = text.split_once(':')?;
            let dtype = dtype.parse().ok()?;
            return Some(match value.split_once('$') {
                Some((form @ ("" | "splat"), index)) => {
                    Self::Input { index: index.parse().ok()?, dtype, splat: form == "splat" }
                }
                _ => Self::Constant { value: Float::new(value.parse().ok()?), dtype },
            });
        };
        let mut depth = 0;
        let arguments = arguments.split(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        });
        let boxed = |text| Self::parse(text).map(Box::new);
        Some(match (&arguments.collect::<Vec<_>>()[..], name.parse()) {
            (&[condition, yes, no], _) if name == "select" => Self::Select(Box::new([
                Self::parse(condition)?,
                Self::parse(yes)?,
                Self::parse(no)?,
            ])),
            (&[a, b], _) => Self::Binary(name.parse().ok()?, boxed(a)?, boxed(b)?),
            (&[x], Ok(dtype)) => Self::Cast(dtype, boxed(x)?),
            (&[x], Err(_)) => Self::Unary(name.parse().ok()?, boxed(x)?),
            _ => return None,
        })
    }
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
        if text.matches('(').count() > MAX_OPS {
            return Err(format!("an expression may have at most {MAX_OPS} ops"));
        }
        let expr = Self::parse(&text.split_whitespace().collect::<String>()).ok_or_else(|| {
            format!("expected an expression such as `add($0:f16, 1.0:f16)`, found `{text}`")
        })?;
        expr.check()?;
        Ok(expr)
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
