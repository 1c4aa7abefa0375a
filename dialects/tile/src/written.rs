//! Kernels that an op's author has written, for one row at a time.

use crate::verify_compute::require;
use crate::{BufferType, Compute};
use ipu_nn::{DType, broadcast_shapes};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::fmt;
use strum::{Display, EnumString};

/// What a kernel is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Language {
    /// LLVM IR that defines `@row`.
    Llvm,
    /// A worker's assembly. Its arguments are in `$m0` and on, and it ends with `br $m10`.
    Asm,
}

/// `NAME f32 from f32 f32 in llvm SOURCE`
///
/// The source defines `void @row(ptr…, i32…)`: the start of a row of the output and of each input,
/// and then the width of each. A row is the last axis. The other axes broadcast as in NumPy.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WrittenKernel {
    /// The op that it is for, as profiles show it.
    pub name: String,
    /// The element type of the output.
    pub result: DType,
    /// Those of the inputs.
    pub inputs: Vec<DType>,
    /// That of the source.
    pub language: Language,
    /// On one line, with no comments.
    pub source: String,
}

impl WrittenKernel {
    /// The source is read later, when the vertex is generated.
    pub fn new(
        name: &str,
        result: DType,
        inputs: &[DType],
        language: Language,
        source: &str,
    ) -> Result<Self, String> {
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
        require(is_word, || "a kernel's name has letters, digits, `_` and `.`".into())?;
        let has_f8 = inputs.iter().chain([&result]).any(|dtype| dtype.is_f8());
        require(!has_f8, || "a hand-written kernel cannot take or give f8".into())?;
        // An attribute's brackets must balance.
        let (comments, line_end, refused): (&[&str], _, _) = match language {
            Language::Llvm => (&[";"], " ", "\""),
            Language::Asm => (&["//", "#"], "; ", "\"<>"),
        };
        let code = |line: &str| {
            let end = comments.iter().filter_map(|mark| line.find(mark)).min();
            line[..end.unwrap_or(line.len())].split_whitespace().join(" ")
        };
        let source = source.lines().map(code).filter(|it| !it.is_empty()).join(line_end);
        match source.chars().find(|&it| refused.contains(it)) {
            Some(mark) => Err(format!("a kernel in {language} cannot have `{mark}`")),
            None => Ok(Self { name: name.into(), result, inputs: inputs.into(), language, source }),
        }
    }

    pub(crate) fn parse(words: &[&str]) -> Result<Option<Self>, String> {
        let [name, result, "from", rest @ ..] = words else { return Ok(None) };
        let inputs: Vec<DType> = rest.iter().map_while(|word| word.parse().ok()).collect();
        match (result.parse(), &rest[inputs.len()..]) {
            (Ok(result), ["in", language, source @ ..]) => {
                let language = language
                    .parse()
                    .map_err(|_| format!("a kernel is in llvm or asm, not {language}"))?;
                Self::new(name, result, &inputs, language, &source.join(" ")).map(Some)
            }
            _ => Ok(None),
        }
    }
}

impl fmt::Display for WrittenKernel {
    /// Without its name.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from ", self.result)?;
        self.inputs.iter().try_for_each(|dtype| write!(f, "{dtype} "))?;
        write!(f, "in {} {}", self.language, self.source)
    }
}

fn has_plain_rows(ty: &BufferType) -> bool {
    let Some(last) = ty.tensor.rank().checked_sub(1) else { return false };
    let layout = &ty.layout;
    layout.vector_axis() == Some(last) && layout.parts(last) == 1 && layout.panel_width().is_none()
}

impl Compute<'_> {
    pub(crate) fn check_written(self) -> Result<(), String> {
        require(self.operands().all(has_plain_rows), || {
            "a hand-written kernel needs each last axis as the vector axis, whole and not in panels"
                .into()
        })?;
        let output = self.output.sharded();
        let rows = &output.shape[..output.shape.len() - 1];
        for (number, input) in self.inputs.iter().enumerate() {
            let (own, partners) = (input.sharded(), self.axes_of(number));
            let leading = &own.shape[..own.shape.len() - 1];
            require(broadcast_shapes(leading, rows).as_deref() == Some(rows), || {
                format!("the rows of input {number} do not broadcast to {}", self.output.tensor)
            })?;
            let is_cut_alike = |axis| match partners.iter().position(|&it| it == Some(axis)) {
                Some(partner) => own.cut_like(axis, output, partner),
                None => own.layout.parts(axis) == 1,
            };
            require(
                own.layout.tiles() == output.layout.tiles() && (0..leading.len()).all(is_cut_alike),
                || format!("input {number} is not cut like the output, onto the same tiles"),
            )?;
        }
        Ok(())
    }
}
