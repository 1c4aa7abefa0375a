//! What a vertex computes, and how it is laid over its operands.

use crate::{Expr, Matrices, RowProgram, WrittenKernel};
use ipu_layout::{View, Window};
use ipu_nn::{DType, Einsum};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};
use strum::{Display, EnumString};

/// All that decides a vertex's code. Extents and strides are its arguments.
///
/// An f8 operand whose scale it does not name may have any. Only an expression can name one.
/// Packages of version 1 hold a kernel's place in this list, so a new one goes last.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kernel {
    /// `amp f16`, or `amp f16 wide`: a matrix product on panels. Input 0 streams past input 1.
    Amp(Matrices),
    /// `map EXPR`
    Map(Expr),
    /// `pack EXPR`: a `map` into panels twice as wide as those of an f16 product's result.
    Pack(Expr),
    /// `sum_map EXPR` or `sum_pack EXPR`: input 0 holds partial results, and `$0` is their sum.
    SumThen {
        /// Whether it writes packed panels, as `pack` does.
        packs: bool,
        /// What it computes from the sum and the other inputs.
        expr: Expr,
    },
    /// `paced_map EXPR` or `paced_pack EXPR`: a cast from f16 to f8 that loads and stores
    /// in one cycle, and so needs its input and its output in separate memory elements.
    Paced {
        /// Whether it writes packed panels, as `pack` does.
        packs: bool,
        /// It must satisfy [`Expr::is_cast_to_f8`].
        expr: Expr,
    },
    /// `NAME f16 by worker of EXPR where PROGRAM`
    Rows(Box<RowKernel>),
    /// `sum f16`: adds up partial results.
    Sum(DType),
    /// `lookup f16 by i64`: the table rows that this tile has, and zeros for others.
    Lookup {
        /// The element type of input 0, and of the output.
        table: DType,
        /// The element type of input 1: i32 or i64.
        index: DType,
    },
    /// `one_hot f16 by i64`: fills the shard, and then marks the indices that fall in it.
    /// With `in columns` a worker does both for one group of indices at a time, in one launch.
    OneHot {
        /// The element type of the output, and of inputs 1 and 2.
        value: DType,
        /// The element type of input 0: i32, ui32 or i64.
        index: DType,
        /// Whether a trip is a group of indices, not a single one.
        in_columns: bool,
    },
    /// `copy f16`: moves whole groups within a tile.
    Copy(DType),
    /// `shuffle f16`: moves single elements within a tile.
    Shuffle(DType),
    /// `zero f16`
    Zero(DType),
    /// `NAME f32 from f32 in llvm SOURCE`
    Written(Box<WrittenKernel>),
    /// `wide_sum f16`: the same bits, from loads of [`WIDE_SUM`](crate::WIDE_SUM) elements.
    /// Only interleaved memory allows those. `wide_sum f16 of 6` is for just so many terms.
    WideSum(Option<usize>),
}

/// A program that runs along each row.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RowKernel {
    /// The op that it is for, as profiles show it.
    pub name: String,
    /// The element type of the output.
    pub result: DType,
    /// Who takes a row.
    pub team: Team,
    /// The program's first parameter. The inputs for the others follow this expression's own.
    pub of: Expr,
    /// What it does.
    pub program: RowProgram,
}

impl RowKernel {
    /// Checks that its parts suit each other.
    pub fn check(&self) -> Result<(), String> {
        let is_word = self.name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
        if !is_word || self.program.parameters().next() != Some(self.of.dtype()) {
            return Err(
                "a row kernel needs a name, and an expression of its first parameter's type".into(),
            );
        }
        if self.team == Team::Part
            && (self.program.is_reduction() || self.program.scratch().is_some())
        {
            return Err("a row program `by part` stores elements, and only in its last pass".into());
        }
        let stored = self.program.passes().iter().filter_map(|pass| pass.store.as_ref());
        let can_write = match stored.map(Expr::dtype).next_back() {
            _ if self.program.scratch().is_some() => self.program.scratch() == Some(self.result),
            Some(last) if self.result.is_f8() => {
                has_functions(&last) && !self.program.is_reduction()
            }
            _ => true,
        };
        can_write
            .then_some(())
            .ok_or_else(|| format!("this row program cannot write {}", self.result))
    }
}

/// Who works on one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, Serialize, Deserialize)]
#[strum(serialize_all = "lowercase")]
pub enum Team {
    /// Each worker takes whole rows.
    Worker,
    /// Several share each row: all, or fewer where that lets two or three rows go at once.
    Tile,
    /// The same, where each tile has whole rows of the inputs, and stores only its part of the output's.
    Part,
}

/// How a compute step's operands line up with its output.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Geometry {
    /// Axis by axis from the last, as NumPy broadcasts.
    #[default]
    Aligned,
    /// `contract ab,bc->ac`
    Contract(Einsum),
    /// `accumulate ab,bc->ac`: a contraction that adds to what the output holds.
    Accumulate(Einsum),
    /// `gather d0`
    Gather {
        /// The table's axis that the indices pick along.
        axis: usize,
    },
    /// `one_hot d0`: the indices have every axis of the output but that one.
    OneHot {
        /// The output's axis that the indices point into.
        axis: usize,
    },
    /// `local VIEW`: the part of a move that needs no exchange.
    Local(View),
    /// `padding`: the output's padding alone.
    Padding,
    /// `gaps WINDOW of 56, …`: the output's elements that windows on axes of these extents give no source.
    Gaps(Vec<(Window, usize)>),
}

impl Geometry {
    /// The gaps that windows leave, on a tensor of this shape.
    pub fn gaps(windows: &[Window], from: &[usize]) -> Self {
        Self::Gaps(windows.iter().map(|&window| (window, from[window.axis])).collect())
    }
}

impl Kernel {
    /// The kind of work, as profiles and vertex names show it.
    pub fn family(&self) -> &str {
        match self {
            Self::Amp(_) => "amp",
            Self::Map(_) => "map",
            Self::Pack(_) => "pack",
            Self::SumThen { packs: false, .. } => "sum_map",
            Self::SumThen { packs: true, .. } => "sum_pack",
            Self::Paced { packs: false, .. } => "paced_map",
            Self::Paced { packs: true, .. } => "paced_pack",
            Self::Rows(rows) => &rows.name,
            Self::Sum(_) => "sum",
            Self::WideSum(_) => "wide_sum",
            Self::Lookup { .. } => "lookup",
            Self::OneHot { .. } => "one_hot",
            Self::Copy(_) => "copy",
            Self::Shuffle(_) => "shuffle",
            Self::Zero(_) => "zero",
            Self::Written(written) => &written.name,
        }
    }

    /// The elementwise work that the kernel does.
    pub fn expression(&self) -> Option<&Expr> {
        match self {
            Self::Map(expr)
            | Self::Pack(expr)
            | Self::SumThen { expr, .. }
            | Self::Paced { expr, .. } => Some(expr),
            Self::Rows(rows) => Some(&rows.of),
            _ => None,
        }
    }

    /// Whether each trip of its loops writes one row of a packed panel.
    pub(crate) fn packs(&self) -> bool {
        matches!(
            self,
            Self::Pack(_) | Self::SumThen { packs: true, .. } | Self::Paced { packs: true, .. }
        )
    }

    /// The element type that it stores.
    pub fn output_type(&self) -> DType {
        match self {
            Self::Map(expr)
            | Self::Pack(expr)
            | Self::SumThen { expr, .. }
            | Self::Paced { expr, .. } => expr.dtype(),
            Self::Amp(matrices) => matrices.sums(),
            Self::WideSum(_) => DType::F16,
            Self::Rows(rows) => rows.result,
            Self::Written(written) => written.result,
            Self::Lookup { table: dtype, .. } | Self::OneHot { value: dtype, .. } => *dtype,
            Self::Sum(dtype) | Self::Copy(dtype) | Self::Shuffle(dtype) | Self::Zero(dtype) => {
                *dtype
            }
        }
    }

    /// The element type of each input, in the order of a step's inputs.
    pub fn input_types(&self) -> Vec<DType> {
        let of_expr =
            |expr: &Expr| expr.inputs().into_iter().map(|(dtype, _)| dtype).collect::<Vec<_>>();
        match self {
            Self::Amp(matrices) => vec![matrices.operands; 2],
            Self::Rows(rows) => {
                of_expr(&rows.of).into_iter().chain(rows.program.parameters().skip(1)).collect()
            }
            Self::Map(expr)
            | Self::Pack(expr)
            | Self::SumThen { expr, .. }
            | Self::Paced { expr, .. } => of_expr(expr),
            Self::Sum(dtype) | Self::Copy(dtype) | Self::Shuffle(dtype) => vec![*dtype],
            Self::WideSum(_) => vec![DType::F16],
            Self::Lookup { table, index } => vec![*table, *index],
            Self::OneHot { value, index, .. } => vec![*index, *value, *value],
            Self::Zero(_) => Vec::new(),
            Self::Written(written) => written.inputs.clone(),
        }
    }

    /// The element type of the output and of each input, and whether a trip reads just one element of it.
    pub fn operands(&self) -> Vec<(DType, bool)> {
        let of_expr = self.expression().map(Expr::inputs).unwrap_or_default();
        let is_splat = |input: usize| of_expr.get(input).is_some_and(|&(_, splat)| splat);
        let inputs = self.input_types().into_iter().enumerate();
        [(self.output_type(), false)]
            .into_iter()
            .chain(inputs.map(|(at, dtype)| (dtype, is_splat(at))))
            .collect()
    }

    fn parse_rows(words: &[&str]) -> Result<Option<Self>, String> {
        let [name, result, "by", team, "of", rest @ ..] = words else { return Ok(None) };
        let rest = rest.join(" ");
        let (Some((of, program)), Ok(result), Ok(team)) =
            (rest.split_once(" where "), result.parse(), team.parse())
        else {
            return Ok(None);
        };
        let (of, program) = (of.parse()?, program.parse()?);
        let rows = RowKernel { name: name.to_string(), result, team, of, program };
        rows.check().map(|()| Some(Self::Rows(Box::new(rows))))
    }
}

fn has_functions(dtype: &DType) -> bool {
    matches!(dtype, DType::F16 | DType::F32)
}

fn unscaled(name: &str) -> Option<DType> {
    name.parse().ok().filter(|dtype: &DType| dtype.scale() == 0)
}

fn summable(name: &str) -> Option<DType> {
    name.parse().ok().filter(can_be_summed)
}

fn can_be_summed(dtype: &DType) -> bool {
    has_functions(dtype) || dtype.is_signed_integer()
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.family())?;
        match self {
            Self::Map(expr)
            | Self::Pack(expr)
            | Self::SumThen { expr, .. }
            | Self::Paced { expr, .. } => write!(f, "{expr}"),
            Self::Amp(Matrices { operands, wide: false }) => write!(f, "{operands}"),
            Self::Amp(Matrices { operands, wide: true }) => write!(f, "{operands} wide"),
            Self::Rows(rows) => {
                let RowKernel { result, team, of, program, .. } = &**rows;
                write!(f, "{result} by {team} of {of} where {program}")
            }
            Self::Lookup { table, index } => write!(f, "{table} by {index}"),
            Self::OneHot { value, index, in_columns } => {
                write!(f, "{value} by {index}{}", if *in_columns { " in columns" } else { "" })
            }
            Self::WideSum(Some(terms)) => write!(f, "f16 of {terms}"),
            Self::Written(written) => write!(f, "{written}"),
            _ => write!(f, "{}", self.output_type()),
        }
    }
}

impl FromStr for Kernel {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let words: Vec<_> = text.split_whitespace().collect();
        let kernel = match words[..] {
            [_, _, "by", _, "of", ..] => Self::parse_rows(&words)?,
            [_, _, "from", ..] => WrittenKernel::parse(&words)?.map(|it| Self::Written(it.into())),
            ["map", ..] => Some(Self::Map(words[1..].join(" ").parse()?)),
            ["pack", ..] => Some(Self::Pack(words[1..].join(" ").parse()?)),
            [family @ ("sum_map" | "sum_pack"), ..] => {
                let expr: Expr = words[1..].join(" ").parse()?;
                let sums =
                    matches!(expr.inputs()[..], [(dtype, false), ..] if can_be_summed(&dtype));
                sums.then(|| Self::SumThen { packs: family == "sum_pack", expr })
            }
            [family @ ("paced_map" | "paced_pack"), ..] => {
                let expr: Expr = words[1..].join(" ").parse()?;
                expr.is_cast_to_f8().then(|| Self::Paced { packs: family == "paced_pack", expr })
            }
            ["amp", "f16", "wide"] => {
                Some(Self::Amp(Matrices { operands: DType::F16, wide: true }))
            }
            ["amp", dtype] => unscaled(dtype)
                .filter(|dtype| dtype.is_float())
                .map(|dtype| Self::Amp(dtype.into())),
            ["sum", dtype] => summable(dtype).map(Self::Sum),
            ["wide_sum", "f16"] => Some(Self::WideSum(None)),
            ["wide_sum", "f16", "of", terms] => terms
                .parse()
                .ok()
                .filter(|it| (2..=usize::from(u16::MAX)).contains(it))
                .map(|it| Self::WideSum(Some(it))),
            ["copy", dtype] => unscaled(dtype).map(Self::Copy),
            ["shuffle", dtype] => unscaled(dtype).map(Self::Shuffle),
            ["zero", dtype] => unscaled(dtype).map(Self::Zero),
            ["one_hot", value, "by", index @ ("i32" | "ui32" | "i64")]
            | ["one_hot", value, "by", index @ ("i32" | "ui32" | "i64"), "in", "columns"] => value
                .parse()
                .ok()
                .filter(|value: &DType| !value.is_f8())
                .zip(index.parse().ok())
                .map(|(value, index)| Self::OneHot { value, index, in_columns: words.len() > 4 }),
            ["lookup", table, "by", index @ ("i32" | "i64")] => summable(table)
                .zip(index.parse().ok())
                .map(|(table, index)| Self::Lookup { table, index }),
            _ => None,
        };
        kernel.ok_or_else(|| format!("there is no kernel `{}`", text.trim()))
    }
}

impl fmt::Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Aligned => f.write_str("aligned"),
            Self::Contract(axes) => write!(f, "contract {axes}"),
            Self::Accumulate(axes) => write!(f, "accumulate {axes}"),
            Self::Gather { axis } => write!(f, "gather d{axis}"),
            Self::OneHot { axis } => write!(f, "one_hot d{axis}"),
            Self::Local(view) => write!(f, "local {view}"),
            Self::Padding => f.write_str("padding"),
            Self::Gaps(all) => {
                let each = all.iter().map(|(window, extent)| format!("{window} of {extent}"));
                write!(f, "gaps {}", each.format(", "))
            }
        }
    }
}

impl FromStr for Geometry {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unknown = || format!("there is no geometry `{}`", text.trim());
        let axis = |text: &str| {
            text.trim().strip_prefix('d').and_then(|axis| axis.parse().ok()).ok_or_else(unknown)
        };
        match text.trim().split_once(' ').unwrap_or((text.trim(), "")) {
            ("aligned", "") => Ok(Self::Aligned),
            ("padding", "") => Ok(Self::Padding),
            ("contract", axes) => axes.parse().map(Self::Contract),
            ("accumulate", axes) => axes.parse().map(Self::Accumulate),
            ("gaps", all) => {
                let one = |text: &str| {
                    let (window, extent) = text.rsplit_once("of")?;
                    window.parse().ok().zip(extent.trim().parse().ok())
                };
                all.split(',').map(one).collect::<Option<_>>().map(Self::Gaps).ok_or_else(unknown)
            }
            ("local", view) => view.parse().map(Self::Local),
            ("gather", text) => axis(text).map(|axis| Self::Gather { axis }),
            ("one_hot", text) => axis(text).map(|axis| Self::OneHot { axis }),
            _ => Err(unknown()),
        }
    }
}
