//! The nn and tile dialects in MLIR, and the safe layer that passes use.
//!
//! Algorithms work on a [`Unit`], which is plain Rust. A [`Pass`] is a function
//! from one unit to the next: this crate reads the module before it runs, and
//! writes the module anew after it. No MLIR handle leaves the crate.

mod convert;
#[allow(unsafe_code)]
mod ffi;
mod module;
mod nesting;
mod opt;
mod opt_files;
mod pass;
#[cfg(test)]
mod tests;
mod unit;
mod verify;

pub use ffi::{Dialect, register_dialect};
pub use module::Module;
pub use opt::opt_main;
pub use pass::{Conversion, Direction, Pass, Pipeline, inform, warn};
pub use pass::{register, register_conversion, register_pass};
pub use unit::{Body, Unit};
pub use verify::register_check;

/// The [`Dialect`] that this crate's build script has compiled under a name: `dialect!(demo)`.
#[macro_export]
macro_rules! dialect {
    ($name:ident) => {{
        unsafe extern "C" {
            // `Dialect.cpp.in` defines it, with no arguments and this result.
            #[link_name = concat!("mlirGetDialectHandle__", stringify!($name), "__")]
            safe fn handle() -> $crate::Dialect;
        }
        handle()
    }};
}
