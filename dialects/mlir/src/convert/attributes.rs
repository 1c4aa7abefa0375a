//! Attributes, as the Rust values that they stand for.

use super::Operation;
use crate::ffi;
use ipu_layout::{Layout, View};
use ipu_nn::Float;
use ipu_tile::{Geometry, Kernel, PerTile};
use melior::Context;
use melior::ir::attribute::{
    ArrayAttribute, DenseI64ArrayAttribute, FloatAttribute, IntegerAttribute, StringAttribute,
};
use melior::ir::{Attribute, AttributeLike, Identifier, Type};
use melior::ir::{operation::OperationLike, r#type::IntegerType};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::{cell::RefCell, collections::HashMap, ffi::OsString, fmt::Display};
use std::{path::PathBuf, str::FromStr};

/// A Rust type that one kind of attribute holds.
pub trait Attr: Sized {
    /// An error is a predicate, as in "must be a string".
    fn read(attribute: Attribute) -> Result<Self, String>;
    fn write<'c>(&self, encoder: &Encoder<'c>) -> Result<Attribute<'c>, String>;
}

/// Makes attributes and types.
pub struct Encoder<'c> {
    pub context: &'c Context,
    /// Only the parser makes a dialect's attribute from its name, and it is slow.
    /// So it makes one of each kind, and the others are copies with new text.
    first_of_kind: RefCell<HashMap<&'static str, Attribute<'c>>>,
}

/// The attributes of an op that is being written.
pub struct Attributes<'c, 'e> {
    encoder: &'e Encoder<'c>,
    pub list: Vec<(Identifier<'c>, Attribute<'c>)>,
}

impl<'c> Encoder<'c> {
    pub fn new(context: &'c Context) -> Self {
        Self { context, first_of_kind: RefCell::default() }
    }

    pub fn attributes(&self) -> Attributes<'c, '_> {
        Attributes { encoder: self, list: Vec::new() }
    }

    fn text_attribute(&self, name: &'static str, text: &str) -> Result<Attribute<'c>, String> {
        if let Some(&model) = self.first_of_kind.borrow().get(name) {
            return Ok(ffi::with_text(model, text));
        }
        let source = format!("#{name}<{text}>");
        // Checked here, since MLIR would report the error at a place in `source`.
        canonical_text(name, text).map_err(|reason| format!("is {source}: {reason}"))?;
        let attribute = Attribute::parse(self.context, &source)
            .ok_or_else(|| format!("is {source}, which MLIR cannot parse"))?;
        self.first_of_kind.borrow_mut().insert(name, attribute);
        Ok(attribute)
    }
}

impl<'c> Attributes<'c, '_> {
    pub fn with_raw(mut self, name: &str, attribute: impl Into<Attribute<'c>>) -> Self {
        self.list.push((Identifier::new(self.encoder.context, name), attribute.into()));
        self
    }

    pub fn with(self, name: &str, value: &impl Attr) -> Result<Self, String> {
        let attribute = value.write(self.encoder).map_err(|rule| format!("`{name}` {rule}"))?;
        Ok(self.with_raw(name, attribute))
    }

    pub fn with_optional(self, name: &str, value: Option<&impl Attr>) -> Result<Self, String> {
        match value {
            Some(value) => self.with(name, value),
            None => Ok(self),
        }
    }

    pub fn with_symbol_name(self, name: &str) -> Result<Self, String> {
        // MLIR accepts an empty symbol, but cannot parse what it prints for one.
        if name.is_empty() {
            return Err("needs a name".into());
        }
        self.with("sym_name", &name.to_owned())
    }

    pub fn with_flag(self, name: &str, is_set: bool) -> Self {
        let unit = Attribute::unit(self.encoder.context);
        if is_set { self.with_raw(name, unit) } else { self }
    }
}

pub fn optional<T: Attr>(op: Operation, name: &str) -> Result<Option<T>, String> {
    let value = op.attribute(name).ok().map(T::read).transpose();
    value.map_err(|rule| format!("`{name}` {rule}"))
}

pub fn required<T: Attr>(op: Operation, name: &str) -> Result<T, String> {
    optional(op, name)?.ok_or_else(|| format!("needs the attribute `{name}`"))
}

/// Reads a string that names a variant of an enum.
pub fn keyword<T: FromStr>(op: Operation, name: &str) -> Result<T, String> {
    let word: String = required(op, name)?;
    word.parse().map_err(|_| format!("has the unknown {name} `{word}`"))
}

impl Attr for String {
    fn read(attribute: Attribute) -> Result<Self, String> {
        let bytes = ffi::string_bytes(attribute).ok_or("must be a string")?;
        Self::from_utf8(bytes).map_err(|_| "must be UTF-8".into())
    }

    fn write<'c>(&self, encoder: &Encoder<'c>) -> Result<Attribute<'c>, String> {
        Ok(StringAttribute::new(encoder.context, self).into())
    }
}

impl Attr for PathBuf {
    fn read(attribute: Attribute) -> Result<Self, String> {
        Ok(OsString::from_vec(ffi::string_bytes(attribute).ok_or("must be a string")?).into())
    }

    fn write<'c>(&self, encoder: &Encoder<'c>) -> Result<Attribute<'c>, String> {
        Ok(ffi::string_attribute(encoder.context, self.as_os_str().as_bytes()))
    }
}

impl Attr for Float {
    fn read(attribute: Attribute) -> Result<Self, String> {
        let float = FloatAttribute::try_from(attribute).map_err(|_| "must be a float")?;
        Ok(Self::new(float.value() as f32))
    }

    fn write<'c>(&self, encoder: &Encoder<'c>) -> Result<Attribute<'c>, String> {
        let context = encoder.context;
        Ok(FloatAttribute::new(context, Type::float32(context), self.get().into()).into())
    }
}

fn in_range<From: Copy + Display, To: TryFrom<From>>(value: From) -> Result<To, String> {
    To::try_from(value).map_err(|_| format!("is out of range: {value}"))
}

/// An integer is an `i64` in the IR, and a list of them a dense array.
macro_rules! integer_attributes {
    ($($integer:ty),+) => {$(
        impl Attr for $integer {
            fn read(attribute: Attribute) -> Result<Self, String> {
                let width = IntegerType::try_from(attribute.r#type()).map(|ty| ty.width());
                match (IntegerAttribute::try_from(attribute), width) {
                    (Ok(integer), Ok(32 | 64)) => in_range(integer.value()),
                    _ => Err("must be an i32 or an i64".into()),
                }
            }

            fn write<'c>(&self, encoder: &Encoder<'c>) -> Result<Attribute<'c>, String> {
                let ty = IntegerType::new(encoder.context, 64).into();
                Ok(IntegerAttribute::new(ty, in_range(*self)?).into())
            }
        }

        impl Attr for Vec<$integer> {
            fn read(attribute: Attribute) -> Result<Self, String> {
                let array = DenseI64ArrayAttribute::try_from(attribute)
                    .map_err(|_| "must be an array of i64")?;
                (0..array.len()).flat_map(|index| array.element(index)).map(in_range).collect()
            }

            fn write<'c>(&self, encoder: &Encoder<'c>) -> Result<Attribute<'c>, String> {
                let values: Vec<_> = self.iter().copied().map(in_range).collect::<Result<_, _>>()?;
                Ok(DenseI64ArrayAttribute::new(encoder.context, &values).into())
            }
        }
    )+};
}

integer_attributes!(i8, i64, u32, u64, usize);

impl Attr for Vec<View> {
    fn read(attribute: Attribute) -> Result<Self, String> {
        array_elements(attribute)?.into_iter().map(View::read).collect()
    }

    fn write<'c>(&self, encoder: &Encoder<'c>) -> Result<Attribute<'c>, String> {
        let views: Vec<_> =
            self.iter().map(|view| view.write(encoder)).collect::<Result<_, _>>()?;
        Ok(ArrayAttribute::new(encoder.context, &views).into())
    }
}

pub fn array_elements(attribute: Attribute) -> Result<Vec<Attribute>, String> {
    ffi::array_elements(attribute).ok_or_else(|| "must be an array".into())
}

/// Pairs each `Ipu_TextAttr` with the type whose `Display` and `FromStr` it uses.
macro_rules! text_attributes {
    ($($name:literal => $ty:ty),+ $(,)?) => {
        /// Parses what stands between the angle brackets of the attribute `name`.
        pub fn canonical_text(name: &str, text: &str) -> Result<String, String> {
            match name {
                $($name => text.parse().map(|value: $ty| value.to_string()),)+
                _ => Err("it has no parser in Rust".into()),
            }
        }

        $(impl Attr for $ty {
            fn read(attribute: Attribute) -> Result<Self, String> {
                let text = ffi::text_of(attribute, $name).ok_or(concat!("must be a #", $name))?;
                String::read(text)?.parse()
            }

            fn write<'c>(&self, encoder: &Encoder<'c>) -> Result<Attribute<'c>, String> {
                encoder.text_attribute($name, &self.to_string())
            }
        })+
    };
}

text_attributes! {
    "nn.layout" => Layout,
    "tile.geometry" => Geometry,
    "tile.kernel" => Kernel,
    "tile.per_tile" => PerTile,
    "tile.view" => View,
}
