//! MLIR's parser recurses on each bracket, so text that is nested too deeply would overflow the stack.

use ipu_nn::{Error, Location};
use std::collections::HashMap;
use std::path::Path;

const MAX_DEPTH: usize = 200;
/// The printer recurses through aliases as well. Locations of inlined code chain many of them.
const MAX_ALIAS_DEPTH: usize = 1000;
const BYTECODE_MAGIC: &[u8] = b"ML\xefR";

/// Refuses text that is nested too deeply. `path` is for the message.
pub fn check(path: &Path, text: &[u8]) -> Result<(), Error> {
    let Some(at) = first_too_deep(text).filter(|_| !text.starts_with(BYTECODE_MAGIC)) else {
        return Ok(());
    };
    let lines = text[..at].split(|&byte| byte == b'\n');
    let (line, column) = lines.fold((0, 0), |(line, _), own| (line + 1, own.len() as u32 + 1));
    let location = Location::File { path: path.display().to_string(), line, column };
    Err(Error::invalid(
        &location,
        format!("is nested more than {MAX_DEPTH} deep, or {MAX_ALIAS_DEPTH} through aliases"),
    ))
}

fn first_too_deep(text: &[u8]) -> Option<usize> {
    let (mut open, mut signs) = (Vec::new(), 0);
    let (mut depths, mut defined) = (HashMap::<&[u8], usize>::new(), None);
    let mut bytes = text.iter().copied().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => {
                while let Some((_, inner)) = bytes.next().filter(|it| !matches!(it.1, b'"' | b'\n'))
                {
                    if inner == b'\\' {
                        bytes.next();
                    }
                }
            }
            b'/' if text.get(at + 1) == Some(&b'/') => _ = bytes.find(|it| it.1 == b'\n'),
            b'#' | b'!' => {
                let is_in_name = |it: &&u8| it.is_ascii_alphanumeric() || b"_$.-".contains(it);
                let (name, rest) =
                    text[at..].split_at(1 + text[at + 1..].iter().take_while(is_in_name).count());
                if open.is_empty() && rest.trim_ascii_start().starts_with(b"=") {
                    defined = Some(name);
                } else {
                    let depth = open.len() + depths.get(name).copied().unwrap_or(0);
                    if depth > MAX_ALIAS_DEPTH {
                        return Some(at);
                    }
                    if let Some(own) = defined.map(|it| depths.entry(it).or_default()) {
                        *own = depth.max(*own);
                    }
                }
            }
            b'%' => defined = None,
            b'<' if text.get(at + 1) == Some(&b'=') => {}
            b'(' | b'[' | b'{' | b'<' => open.push(byte),
            b'>' if open.last() != Some(&b'<') || text[at - 1] == b'-' => {}
            b')' | b']' | b'}' | b'>' => _ = open.pop(),
            _ => {}
        }
        // So does each sign in an affine expression.
        signs =
            if byte == b'-' { signs + 1 } else { signs * usize::from(byte.is_ascii_whitespace()) };
        if open.len() + signs > MAX_DEPTH {
            return Some(at);
        }
    }
    None
}
