//! Gives every input a static type.

use crate::proto::{Dimension, ValueInfo};
use crate::{Fallible, Options, foreign::held_as};
use ipu_nn::{DType, Error, Location, TensorType};
use itertools::Itertools;
use std::{collections::BTreeMap, fmt};

#[derive(Clone, Copy)]
pub enum Extent<'a> {
    Fixed(usize),
    Symbol(&'a str),
    Unnamed,
}

struct Input<'a> {
    name: &'a str,
    dtype: DType,
    /// `None` if not even the rank is known.
    shape: Option<Vec<Extent<'a>>>,
}

type Symbols<'a> = BTreeMap<&'a str, usize>;

/// The type of each of `declared`.
pub fn bind(declared: &[&ValueInfo], options: &Options) -> Result<Vec<TensorType>, Error> {
    let at = |name: &str, message| Error::invalid(&Location::Name(name.into()), message);
    let anywhere = |message| Error::invalid(&Location::Unknown, message);
    let read = declared.iter().map(|info| Input::read(info).map_err(|why| at(&info.name, why)));
    let mut inputs: Vec<_> = read.try_collect()?;
    check_option_names(&inputs, options).map_err(anywhere)?;

    let mut symbols: Symbols = options.dims.iter().map(|(name, &n)| (name.as_str(), n)).collect();
    for input in &mut inputs {
        if let Some(shape) = options.shapes.get(input.name) {
            input.require(shape, &mut symbols).map_err(|why| at(input.name, why))?;
        }
    }
    let unnamed = options.example_shapes.get("").filter(|_| declared.len() == 1);
    let example = |name| options.example_shapes.get(name).or(unnamed);
    for input in &mut inputs {
        if let Some(shape) = example(input.name) {
            input.fill_gaps(shape, &mut symbols);
        }
    }
    for input in inputs.iter().filter(|input| input.ty(&symbols).is_none()) {
        if let Some(shape) = example(input.name) {
            let why = format!("the input is {input}, but the array given has the shape {shape:?}");
            return Err(at(input.name, why));
        }
    }
    let types: Option<_> = inputs.iter().map(|input| input.ty(&symbols)).collect();
    types.ok_or_else(|| anywhere(describe_unbound(&inputs, &symbols)))
}

/// An input's element type and extents, with `None` for those that it and `dims` leave open.
pub fn open_type(
    declared: &ValueInfo,
    dims: &BTreeMap<String, usize>,
) -> Fallible<(DType, Vec<Option<usize>>)> {
    let (input, symbols) =
        (Input::read(declared)?, dims.iter().map(|(name, &n)| (&**name, n)).collect());
    let shape = input.shape.ok_or("the input needs a declared rank")?;
    Ok((input.dtype, shape.iter().map(|extent| extent.value(&symbols)).collect()))
}

/// The names of an input's open dimensions.
pub fn symbols(declared: &ValueInfo) -> Vec<&str> {
    Input::read(declared).map_or(Vec::new(), |input| input.symbols().collect())
}

impl<'a> Extent<'a> {
    pub fn read(dimension: &'a Dimension) -> Self {
        // Exporters also write an unknown extent as -1 or as "?".
        match (dimension.dim_value.map(usize::try_from), dimension.dim_param.as_str()) {
            (Some(Ok(extent)), _) => Self::Fixed(extent),
            (_, "" | "?") => Self::Unnamed,
            (_, symbol) => Self::Symbol(symbol),
        }
    }

    fn value(self, symbols: &Symbols) -> Option<usize> {
        match self {
            Self::Fixed(extent) => Some(extent),
            Self::Symbol(symbol) => symbols.get(symbol).copied(),
            Self::Unnamed => None,
        }
    }
}

impl<'a> Input<'a> {
    fn read(info: &'a ValueInfo) -> Fallible<Self> {
        let tensor = info.ty.as_ref().and_then(|ty| ty.tensor_type.as_ref());
        let tensor = tensor.ok_or("the input is not a tensor, and only tensors are supported")?;
        let shape = tensor.shape.as_ref().map(|shape| shape.dim.iter().map(Extent::read).collect());
        Ok(Self { name: &info.name, dtype: held_as(tensor.elem_type.into())?, shape })
    }

    fn ty(&self, symbols: &Symbols) -> Option<TensorType> {
        let extents = self.shape.as_ref()?.iter().map(|extent| extent.value(symbols));
        Some(TensorType::new(self.dtype, extents.collect::<Option<Vec<_>>>()?))
    }

    fn symbols(&self) -> impl Iterator<Item = &'a str> {
        self.shape.iter().flatten().filter_map(|extent| match extent {
            Extent::Symbol(symbol) => Some(*symbol),
            _ => None,
        })
    }

    fn has_unnamed_extent(&self) -> bool {
        let is_unnamed = |extent: &Extent| matches!(extent, Extent::Unnamed);
        self.shape.as_ref().is_none_or(|shape| shape.iter().any(is_unnamed))
    }

    /// Takes from `given` the extents that are still unknown, if its rank is right.
    fn fill_gaps(&mut self, given: &[usize], symbols: &mut Symbols<'a>) {
        let shape = self.shape.get_or_insert_with(|| vec![Extent::Unnamed; given.len()]);
        if shape.len() != given.len() {
            return;
        }
        for (extent, &value) in shape.iter_mut().zip(given) {
            match *extent {
                Extent::Fixed(_) => {}
                Extent::Symbol(symbol) => _ = symbols.entry(symbol).or_insert(value),
                Extent::Unnamed => *extent = Extent::Fixed(value),
            }
        }
    }

    fn require(&mut self, given: &[usize], symbols: &mut Symbols<'a>) -> Fallible<()> {
        let declared = self.to_string();
        self.fill_gaps(given, symbols);
        if self.ty(symbols).is_some_and(|ty| ty.shape == given) {
            return Ok(());
        }
        let value = |symbol| Some(format!(", {symbol} is {}", symbols.get(symbol)?));
        let bound: String = self.symbols().unique().filter_map(value).collect();
        Err(format!("--shape gives {given:?}, but the input is {declared}{bound}"))
    }
}

/// As in `[batch, ?, 384]`.
impl fmt::Display for Input<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(shape) = &self.shape else { return f.write_str("of unknown rank") };
        let extents = shape.iter().format_with(", ", |extent, write| match extent {
            Extent::Fixed(extent) => write(extent),
            Extent::Symbol(symbol) => write(symbol),
            Extent::Unnamed => write(&'?'),
        });
        write!(f, "[{extents}]")
    }
}

fn check_option_names(inputs: &[Input], options: &Options) -> Fallible<()> {
    let symbols = inputs.iter().flat_map(Input::symbols).unique().collect_vec();
    check_names("--dim", "symbolic dimension", options.dims.keys(), &symbols)?;
    let names = inputs.iter().map(|input| input.name).collect_vec();
    check_names("--shape", "input", options.shapes.keys(), &names)
}

pub fn check_names<'a>(
    flag: &str,
    noun: &str,
    mut given: impl Iterator<Item = &'a String>,
    known: &[&str],
) -> Fallible<()> {
    let Some(name) = given.find(|name| !known.contains(&name.as_str())) else { return Ok(()) };
    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
    Err(format!("{flag} {name}: the model has no such {noun}; it has {known}"))
}

fn describe_unbound(inputs: &[Input], symbols: &Symbols) -> String {
    let (whole, by_symbol): (Vec<_>, Vec<_>) =
        inputs.iter().partition(|input| input.has_unnamed_extent());
    let unbound = by_symbol.into_iter().flat_map(Input::symbols).unique();
    let dims = unbound.filter(|name| !symbols.contains_key(name));
    let flags = dims
        .map(|symbol| format!("--dim {symbol}=N"))
        .chain(whole.iter().map(|input| format!("--shape {}=AxBx... (it is {input})", input.name)));
    format!("the model has unbound dimensions; give {}", flags.format(" "))
}
