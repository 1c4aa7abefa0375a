//! The files of `ipu-opt`. MLIR truncates its output before it starts, and deletes it on a failure,
//! so it gets a temporary file instead.

use crate::{folder_of, nesting};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::{fd::AsRawFd, unix::ffi::OsStrExt};
use std::path::{Path, PathBuf};

const REPRODUCERS: [&str; 2] = ["mlir-pass-pipeline-crash-reproducer", "mlir-generate-reproducer"];

/// What an option names, and the file that MLIR writes in its place.
pub struct Output(PathBuf, File);

/// The files that a job may write.
pub struct Outputs {
    result: Option<Output>,
    reproducers: Vec<Output>,
}

/// Finds the option `name`, and gives the place of its value and the value.
fn value_of(arguments: &[OsString], name: &str) -> Option<(usize, PathBuf)> {
    arguments.iter().enumerate().rev().find_map(|(at, argument)| {
        let key = argument.as_bytes().strip_prefix(b"-")?;
        match key.strip_prefix(b"-").unwrap_or(key).strip_prefix(name.as_bytes())? {
            [] => Some((at + 1, arguments.get(at + 1)?.into())),
            [b'=', value @ ..] => Some((at, OsStr::from_bytes(value).into())),
            _ => None,
        }
    })
}

/// Where the IR comes from, and where it goes. What goes into a pipe is taken to stay where it was.
/// Reproducers and dumps may go to other folders, and then there is no one answer.
pub fn folders(arguments: &[OsString]) -> (PathBuf, Option<PathBuf>) {
    let named = |name| value_of(arguments, name).filter(|(_, path)| path != "-");
    let written: Vec<_> =
        REPRODUCERS.into_iter().chain(["o"]).filter_map(named).map(|it| it.0).collect();
    let is_input = |(at, it): &(usize, &OsString)| !written.contains(at) && Path::new(it).is_file();
    let input = arguments.iter().enumerate().skip(1).find(is_input).map(|it| Path::new(it.1));
    let input = folder_of(input.unwrap_or("/proc/self/fd/0".as_ref()))
        .or_else(|| Path::new(".").canonicalize().ok());
    let output = folder_of(&named("o").map_or("/proc/self/fd/1".into(), |it| it.1));
    let mut others = REPRODUCERS.into_iter().filter_map(named).map(|it| folder_of(&it.1));
    let output = output.or(input.clone()).filter(|own| {
        named("mlir-print-ir-tree-dir").is_none() && others.all(|it| it.as_ref() == Some(own))
    });
    (input.unwrap_or_default(), output)
}

/// Checks the files that `arguments` name, and points each output elsewhere.
pub fn prepare(arguments: &mut [OsString]) -> Result<Outputs, String> {
    let output = value_of(arguments, "o").filter(|(_, path)| path != "-");
    let reproducers = REPRODUCERS.map(|name| value_of(arguments, name));
    let written = || reproducers.iter().chain([&output]).flatten();
    for (at, argument) in arguments.iter().enumerate().skip(1) {
        let path = Path::new(argument);
        if path.is_file() && written().all(|it| it.0 != at) {
            let text = ipu_nn::map_file(path).unwrap_or_default();
            nesting::check(path, &text).map_err(|error| error.to_string())?;
        }
    }
    written().try_for_each(|(_, path)| ipu_files::check_output(path))?;
    let is_option = |it: &OsString| it.as_bytes().starts_with(b"-");
    let is_input = |(at, it)| !is_option(it) && written().all(|own| own.0 != at);
    let is_query = |it: &OsString| {
        ["help", "version", "list-", "show-", "-h"]
            .iter()
            .any(|word| it.to_string_lossy().contains(word))
    };
    if !arguments.iter().enumerate().skip(1).any(is_input) && !arguments[1..].iter().any(is_query) {
        check_stdin()?;
    }
    let mut redirect = |(at, path): (usize, PathBuf)| {
        let file =
            tempfile::tempfile().map_err(|why| format!("cannot make a temporary file: {why}"))?;
        let option = &arguments[at].as_bytes()[..arguments[at].len() - path.as_os_str().len()];
        let mut redirected = OsStr::from_bytes(option).to_owned();
        redirected.push(format!("/proc/self/fd/{}", file.as_raw_fd()));
        arguments[at] = redirected;
        Ok::<_, String>(Output(path, file))
    };
    // Whether the job needs an existing file is known only once the IR has been read.
    let at_risk = reproducers.into_iter().flatten().filter(|(_, path)| path.is_file());
    Ok(Outputs {
        result: output.map(&mut redirect).transpose()?,
        reproducers: at_risk.map(redirect).collect::<Result<_, _>>()?,
    })
}

/// A pipe can be read only once, so MLIR gets a copy.
fn check_stdin() -> Result<(), String> {
    let unreadable = |why: io::Error| format!("cannot read stdin: {why}");
    let mut text = Vec::new();
    io::copy(&mut io::stdin(), &mut text).map_err(unreadable)?;
    nesting::check("<stdin>".as_ref(), &text).map_err(|error| error.to_string())?;
    ipu_files::need(&std::fs::read_link("/proc/self/fd/0").unwrap_or_default());
    let mut copy = tempfile::tempfile().map_err(unreadable)?;
    copy.write_all(&text).and_then(|()| copy.rewind()).map_err(unreadable)?;
    nix::unistd::dup2_stdin(copy).map_err(|why| unreadable(why.into()))
}

impl Outputs {
    /// Only a job that `is_done` has a result, and only one that needed it a reproducer.
    pub fn commit(self, is_done: bool) -> Result<(), String> {
        let is_written = |it: &Output| it.1.metadata().is_ok_and(|it| it.len() > 0);
        for reproducer in self.reproducers.into_iter().filter(is_written) {
            let path = reproducer.0.clone();
            reproducer.commit()?;
            eprintln!("note: the reproducer is saved as {}", path.display());
        }
        self.result.filter(|_| is_done).map_or(Ok(()), Output::commit)
    }
}

impl Output {
    fn commit(self) -> Result<(), String> {
        let Self(path, mut file) = self;
        ipu_files::stage(&path, |to| io::copy(&mut file, to).map(drop))?.commit()
    }
}
