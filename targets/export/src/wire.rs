//! Cap'n Proto structs from Rust structs, so that the build needs no schema compiler.
//!
//! Fields are listed in the order of their ordinals, and laid out as that compiler would: pointers
//! in order, and a number of 32 bits in the free half of a word if there is one.

use capnp::introspect::{Introspect, Type, TypeVariant};
use capnp::private::layout::{
    ElementSize, PointerBuilder, PointerReader, StructBuilder, StructReader, StructSize,
};
use capnp::traits::{
    FromPointerBuilder, FromPointerReader, HasStructSize, IntoInternalStructReader, OwnedStruct,
    SetterInput,
};
use capnp::{Result, Word, message, serialize, struct_list};

/// The places that a struct's fields have taken so far.
#[derive(Default)]
pub(crate) struct Layout {
    words: u16,
    free_half: Option<usize>,
    pointers: u16,
}

impl Layout {
    fn word(&mut self) -> usize {
        self.words += 1;
        usize::from(self.words) - 1
    }

    fn half(&mut self) -> usize {
        self.free_half.take().unwrap_or_else(|| {
            let first = 2 * self.word();
            self.free_half = Some(first + 1);
            first
        })
    }

    pub fn size(&self) -> StructSize {
        StructSize { data: self.words, pointers: self.pointers }
    }
}

pub(crate) trait Field: Sized {
    fn place(layout: &mut Layout) -> usize {
        layout.pointers += 1;
        usize::from(layout.pointers) - 1
    }
    fn put(&self, into: &mut StructBuilder, at: usize);
    fn get(from: &StructReader, at: usize) -> Result<Self>;
}

pub(crate) trait Struct: Sized {
    fn size() -> StructSize;
    fn write(&self, into: &mut StructBuilder);
    fn read(from: &StructReader) -> Result<Self>;
}

macro_rules! structs {
    ($($(#[$about:meta])* $seen:vis struct $name:ident { $($(#[$note:meta])* $shown:vis $field:ident: $ty:ty,)* })*) => {$(
        $(#[$about])*
        #[derive(Clone, Debug, Default, PartialEq)]
        $seen struct $name { $($(#[$note])* $shown $field: $ty,)* }

        impl $crate::wire::Struct for $name {
            fn size() -> capnp::private::layout::StructSize {
                let mut layout = $crate::wire::Layout::default();
                $(<$ty as $crate::wire::Field>::place(&mut layout);)*
                layout.size()
            }

            fn write(&self, into: &mut capnp::private::layout::StructBuilder) {
                use $crate::wire::{Field, Layout};
                let layout = &mut Layout::default();
                $(self.$field.put(into, <$ty>::place(layout));)*
            }

            fn read(from: &capnp::private::layout::StructReader) -> capnp::Result<Self> {
                use $crate::wire::{Field, Layout};
                let layout = &mut Layout::default();
                Ok(Self { $($field: <$ty as Field>::get(from, <$ty>::place(layout))?,)* })
            }
        }
    )*};
}
pub(crate) use structs;

/// `Data`
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Bytes(pub Vec<u8>);

/// A pointer that stays null.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Unused;

macro_rules! field {
    ($ty:ty $(, $place:ident)?; |$own:ident, $into:ident, $at:ident| $put:expr; |$from:ident| $get:expr) => {
        impl Field for $ty {
            $(fn place(layout: &mut Layout) -> usize { layout.$place() })?
            fn put(&self, $into: &mut StructBuilder, $at: usize) { let $own = self; $put }
            fn get($from: &StructReader, $at: usize) -> Result<Self> { Ok($get) }
        }
    };
}

field!(u32, half; |it, into, at| into.set_data_field(at, *it); |from| from.get_data_field(at));
field!(u64, word; |it, into, at| into.set_data_field(at, *it); |from| from.get_data_field(at));
field!(Unused; |_it, _into, _at| (); |_from| Unused);
field!(
    String;
    |it, into, at| into.reborrow().get_pointer_field(at).set_text(it.as_str().into());
    |from| from.get_pointer_field(at).get_text(None)?.to_string()?
);
field!(
    Bytes;
    |it, into, at| into.reborrow().get_pointer_field(at).set_data(&it.0);
    |from| Bytes(from.get_pointer_field(at).get_data(None)?.to_vec())
);
field!(
    Vec<u32>;
    |it, into, at| {
        let list = into.reborrow().get_pointer_field(at).init_list(ElementSize::FourBytes, it.len() as u32);
        (0..).zip(it).for_each(|(index, &number)| capnp::private::layout::PrimitiveElement::set(&list, index, number))
    };
    |from| capnp::primitive_list::Reader::<u32>::get_from_pointer(&from.get_pointer_field(at), None)?.iter().collect()
);

impl<T: Struct> Field for T {
    fn put(&self, into: &mut StructBuilder, at: usize) {
        self.write(&mut into.reborrow().get_pointer_field(at).init_struct(T::size()));
    }

    fn get(from: &StructReader, at: usize) -> Result<Self> {
        T::read(&from.get_pointer_field(at).get_struct(None)?)
    }
}

impl<T: Struct> Field for Vec<T> {
    fn put(&self, into: &mut StructBuilder, at: usize) {
        let count = self.len() as u32;
        into.reborrow().get_pointer_field(at).init_struct_list(count, T::size());
        let list = struct_list::Builder::<AnyStruct>::get_from_pointer(
            into.reborrow().get_pointer_field(at),
            None,
        );
        let mut list = list.expect("it has just been made");
        (0..count).zip(self).for_each(|(index, it)| it.write(&mut list.reborrow().get(index).0));
    }

    fn get(from: &StructReader, at: usize) -> Result<Self> {
        let list =
            struct_list::Reader::<AnyStruct>::get_from_pointer(&from.get_pointer_field(at), None)?;
        list.iter().map(|it| T::read(&it.0)).collect()
    }
}

/// What `capnp` needs to hand out the elements of a list.
struct AnyStruct;
struct Element<S>(S);

impl Introspect for AnyStruct {
    fn introspect() -> Type {
        TypeVariant::AnyPointer.into()
    }
}

impl OwnedStruct for AnyStruct {
    type Reader<'a> = Element<StructReader<'a>>;
    type Builder<'a> = Element<StructBuilder<'a>>;
}

impl<S> From<S> for Element<S> {
    fn from(raw: S) -> Self {
        Self(raw)
    }
}

impl HasStructSize for Element<StructBuilder<'_>> {
    const STRUCT_SIZE: StructSize = StructSize { data: 0, pointers: 0 };
}

impl<'a> IntoInternalStructReader<'a> for Element<StructReader<'a>> {
    fn into_internal_struct_reader(self) -> StructReader<'a> {
        self.0
    }
}

impl SetterInput<AnyStruct> for Element<StructReader<'_>> {
    fn set_pointer_builder(
        mut into: PointerBuilder,
        element: Self,
        is_canonical: bool,
    ) -> Result<()> {
        into.set_struct(&element.0, is_canonical)
    }
}

/// A message's first pointer.
struct Root<P>(P);

impl<'a> FromPointerBuilder<'a> for Root<PointerBuilder<'a>> {
    fn init_pointer(pointer: PointerBuilder<'a>, _: u32) -> Self {
        Self(pointer)
    }

    fn get_from_pointer(pointer: PointerBuilder<'a>, _: Option<&'a [Word]>) -> Result<Self> {
        Ok(Self(pointer))
    }
}

impl<'a> FromPointerReader<'a> for Root<PointerReader<'a>> {
    fn get_from_pointer(pointer: &PointerReader<'a>, _: Option<&'a [Word]>) -> Result<Self> {
        Ok(Self(*pointer))
    }
}

/// One message, not packed.
pub(crate) fn to_bytes<T: Struct>(root: &T) -> Vec<u8> {
    let mut message = message::Builder::new_default();
    root.write(&mut message.init_root::<Root<PointerBuilder>>().0.init_struct(T::size()));
    serialize::write_message_to_words(&message)
}

pub(crate) fn from_bytes<T: Struct>(bytes: &[u8]) -> Result<T> {
    // A message whose pointers meet could otherwise unfold to any size.
    let options = *message::ReaderOptions::new().traversal_limit_in_words(Some(bytes.len() / 4));
    let message = serialize::read_message(bytes, options)?;
    T::read(&message.get_root::<Root<PointerReader>>()?.0.get_struct(None)?)
}
