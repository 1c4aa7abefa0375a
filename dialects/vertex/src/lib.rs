//! The subset of LLVM IR that vertices are written in, and its Colossus form.
//!
//! This crate reads the text itself and links no LLVM, so a package's IR is judged before
//! LLVM sees it. It knows no kernel. `docs/vertices.md` states the subset.

mod colossus;
mod helpers;
mod loops;
mod parse;
mod pointers;
mod registers;
mod syntax;
mod tokens;

pub use colossus::colossus;
pub use helpers::declarations;

use ipu_target::{Registers, Target};
use syntax::Function;

/// One vertex that is known to lie within the subset.
pub struct Module<'t> {
    /// The entry, and then the functions that it runs on the workers.
    functions: Vec<Function<'t>>,
}

impl<'t> Module<'t> {
    /// Reads the module of the vertex `name`, whose calls have `arguments` words.
    ///
    /// Types and dominance are left to LLVM's verifier.
    ///
    /// # Errors
    /// With the first line that is outside the subset.
    pub fn parse(
        text: &'t str,
        name: &str,
        arguments: usize,
        target: &Target,
    ) -> Result<Self, String> {
        let functions = parse::functions(text, name)?;
        functions.iter().try_for_each(|function| loops::Flow::of(function).map(drop))?;
        pointers::check(&functions, arguments, target.workers)?;
        Ok(Self { functions })
    }

    /// The most registers of each kind that the code holds at once.
    pub fn registers(&self) -> Registers {
        let each = self.functions.iter().map(registers::of);
        each.fold(Registers::default(), |a, b| Registers {
            integer: a.integer.max(b.integer),
            float: a.float.max(b.float),
        })
    }
}
