//! One binary holds all the tests, since each binary links MLIR. Syntax and
//! verifiers are tested by lit, under `testdata/Dialect`.

mod examples;
mod passes;
mod refusals;
mod round_trip;
mod samples;

use crate::{Module, Registry, Unit};
use ipu_nn::Error;

fn parse(contents: impl AsRef<[u8]>) -> Result<Module, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    Module::parse_file(&Registry::default(), file.path())
}

fn write(unit: &Unit) -> Result<Module, Error> {
    Module::from_units(&Registry::default(), std::slice::from_ref(unit))
}

impl Module {
    fn to_unit(&self) -> Result<Unit, Error> {
        Ok(self.to_units()?.remove(0))
    }

    fn text(&self) -> String {
        self.print(&std::env::temp_dir())
    }
}

#[track_caller]
fn assert_fails<T>(result: Result<T, Error>, expected: &str) -> Error {
    let Err(error) = result else { panic!("expected an error with: {expected}") };
    assert!(error.to_string().contains(expected), "expected `{expected}` in: {error}");
    error
}
