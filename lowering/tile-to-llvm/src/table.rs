//! A call's argument table: the words that a vertex reads through its base register.
//!
//! The generator asks for a word when it first needs it, and says how to work it out. So
//! whatever depends on the call alone costs the tile one load.

use crate::walk::Walk;
use indexmap::IndexMap;
use ipu_isa::convention::{Binding, ScaleForm};

type Derivation = Box<dyn Fn(&Walk) -> i64 + Send + Sync>;

/// How the compiler fills one word.
pub(crate) enum Word {
    /// Where this operand starts. The loader adds its buffer's address.
    Address(usize),
    /// The same, so many bytes on.
    Within(usize, Derivation),
    Derived(Derivation),
    /// It follows from the call's f8 scale with this number, which a repeat may change.
    Scale(usize, ScaleForm),
    /// It starts as this. The vertex may write it.
    Scratch(u32),
}

pub(crate) struct Table {
    /// In order, by name.
    pub words: IndexMap<String, Word>,
    /// The place of the first scale among a call's extras.
    pub first_scale: usize,
}

impl Table {
    /// The place of the word with this name, which is added if it is new.
    pub fn place(&mut self, name: &str, word: Word) -> usize {
        self.words.get_index_of(name).unwrap_or_else(|| self.words.insert_full(name.into(), word).0)
    }

    /// The place of so many scratch words, at a multiple of 8 bytes.
    pub fn scratch(&mut self, name: &str, words: usize, first: u32) -> usize {
        let name_of = |word: usize| format!("{name}{word}");
        if self.words.len() % 2 == 1 && !self.words.contains_key(&name_of(0)) {
            self.place(&format!("{name}.padding"), Word::Scratch(0));
        }
        let places = (0..words).map(|word| self.place(&name_of(word), Word::Scratch(first)));
        places.min().expect("there is a word")
    }

    /// The word at a place, with every operand at address 0.
    pub fn word(&self, place: usize, walk: &Walk) -> u32 {
        match &self.words[place] {
            Word::Address(operand) => walk.starts[*operand] as u32,
            Word::Within(operand, derive) => (walk.starts[*operand] + derive(walk)) as u32,
            Word::Derived(derive) => derive(walk) as u32,
            Word::Scale(number, form) => form.of(walk.extras[self.first_scale + number] as i8),
            Word::Scratch(first) => *first,
        }
    }

    pub fn binding(&self, place: usize) -> Option<Binding> {
        match self.words[place] {
            Word::Address(operand) | Word::Within(operand, _) => Some(Binding::Address(operand)),
            Word::Scale(number, form) => Some(Binding::Scale(number, form)),
            _ => None,
        }
    }
}
