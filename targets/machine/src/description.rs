//! Reads a target from TOML: a built-in one, a user's file, or the line that stands for a file in IR.

use crate::Target;
use serde::Deserialize;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

const BUILT_IN: [(&str, &str); 2] =
    [("ipu21", include_str!("../ipu21.toml")), ("ipu2", include_str!("../ipu2.toml"))];

static PARSED: LazyLock<[Target; BUILT_IN.len()]> = LazyLock::new(|| {
    BUILT_IN.map(|(_, text)| Target::from_toml(text).expect("the built-in targets are sound"))
});

/// What is wrong with a description.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DescriptionError {
    /// The line and the column, from 1. `None` if there was no text to read.
    pub place: Option<(u32, u32)>,
    /// What is wrong, without the place.
    pub message: String,
}

/// A message, and the bytes of the text that it is about.
type Fault = (Range<usize>, String);

fn names() -> String {
    BUILT_IN.map(|(name, _)| name).join(", ")
}

fn built_in(name: &str) -> Option<usize> {
    BUILT_IN.iter().position(|(own, _)| *own == name)
}

impl Target {
    /// A target, on `tiles` tiles or on all that it has. `name` is a built-in target's, or what
    /// [`Target::resolve`] gives.
    pub fn named(name: &str, tiles: Option<usize>) -> Result<Self, String> {
        let target = match built_in(name) {
            Some(index) => PARSED[index].clone(),
            None if name.starts_with('{') => from_line(name)
                .map_err(|(_, message)| format!("the target in the IR is wrong: {message}"))?,
            None => return Err(unknown(name)),
        };
        let all = target.tiles;
        target.on_tiles(tiles.unwrap_or(all))
    }

    /// Turns the path of a target file into its contents, on one line. Any other name stays.
    pub fn resolve(name: &str) -> Result<String, DescriptionError> {
        if built_in(name).is_some() || name.starts_with('{') {
            return Ok(name.to_owned());
        }
        let unplaced = |message| DescriptionError { place: None, message };
        if !name.contains(['.', '/']) && !Path::new(name).is_file() {
            return Err(unplaced(unknown(name)));
        }
        let bytes = ipu_files::read(name.as_ref())
            .map_err(|error| unplaced(format!("cannot read the target file {name}: {error}")))?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        Self::from_toml(&text)?;
        let table = text.parse().expect("it has just been parsed");
        Ok(toml::Value::Table(table).to_string())
    }

    /// The whole machine, as the text of a target file.
    pub fn to_toml(&self) -> String {
        let whole = Self { tiles: self.tiles + self.spare_tiles, ..self.clone() };
        let mut table = toml::Table::try_from(whole).expect("a target's figures are small");
        table.remove("spare_tiles");
        table.to_string()
    }

    /// The same machine with only so many of its tiles in use.
    pub fn on_tiles(self, tiles: usize) -> Result<Self, String> {
        match self.tiles.checked_sub(tiles).filter(|_| tiles > 0) {
            Some(spare_tiles) => Ok(Self { tiles, spare_tiles, ..self }),
            None => Err(format!("{} can run on 1 to {} tiles, not {tiles}", self.name, self.tiles)),
        }
    }

    /// Reads and checks the text of a target file.
    pub fn from_toml(text: &str) -> Result<Self, DescriptionError> {
        DeTable::parse(text).map_err(fault).and_then(read).map_err(|(span, message)| {
            let before = &text[..text.floor_char_boundary(span.start)];
            let line = before.split('\n').count();
            let column = 1 + before.chars().rev().take_while(|&c| c != '\n').count();
            DescriptionError { place: Some((line as u32, column as u32)), message }
        })
    }
}

fn unknown(name: &str) -> String {
    format!("there is no target {name:?}; give one of {}, or a .toml file", names())
}

fn fault(error: toml::de::Error) -> Fault {
    (error.span().unwrap_or_default(), error.message().to_owned())
}

fn from_line(line: &str) -> Result<Target, Fault> {
    let value = DeValue::parse(line).map_err(fault)?;
    read(Spanned::new(value.span(), value.get_ref().as_table().cloned().unwrap_or_default()))
}

fn read(own: Spanned<DeTable>) -> Result<Target, Fault> {
    let own_keys = own.get_ref();
    if let Some((key, _)) = own_keys.get_key_value("spare_tiles") {
        return Err((
            key.span(),
            "`spare_tiles` is not for a file; give --tiles to use fewer".into(),
        ));
    }
    if !["base", "version"].iter().any(|&key| own_keys.contains_key(key)) {
        let message = format!(
            "missing field `version`; to change only some keys, give a `base`: one of {}",
            names()
        );
        return Err((own.span(), message));
    }
    let mut current = own_keys.clone();
    let may_be_old = crate::version_1::migrate(&mut current);
    let whole = Spanned::new(own.span(), with_base(current)?);
    let mut target = Target::deserialize(Deserializer::from(whole)).map_err(fault)?;
    if may_be_old {
        target.memory.within_reach_of_code();
    }
    match target.broken_rule() {
        None => Ok(target),
        Some(rule) => {
            // A rule may tie a key of the base to one of the file.
            let spans = rule.keys.iter().map(|key| span_of(own_keys, key));
            let deepest = spans.rev().max_by_key(|(depth, _)| *depth);
            Err((deepest.unwrap_or_default().1, rule.to_string()))
        }
    }
}

fn with_base(mut own: DeTable) -> Result<DeTable, Fault> {
    let Some(name) = own.remove("base") else { return Ok(own) };
    let Some(index) = name.get_ref().as_str().and_then(built_in) else {
        return Err((name.span(), format!("`base` must be one of {}", names())));
    };
    let mut base = with_base(DeTable::parse(BUILT_IN[index].1).map_err(fault)?.into_inner())?;
    // Reports must not pass another machine's figures off as the base's.
    base.remove("name");
    overlay(&mut base, own);
    Ok(base)
}

fn overlay<'t>(base: &mut DeTable<'t>, own: DeTable<'t>) {
    for (key, mut value) in own {
        let below = base.remove(key.get_ref().as_ref()).map(Spanned::into_inner);
        if let (Some(DeValue::Table(mut below)), DeValue::Table(above)) = (below, value.get_mut()) {
            overlay(&mut below, std::mem::take(above));
            *above = below;
        }
        base.insert(key, value);
    }
}

/// How many parts of a dotted key the table has, and the place of the last.
fn span_of(table: &DeTable, key: &str) -> (usize, Range<usize>) {
    let mut parts = key.split('.');
    let first = parts.next().and_then(|part| table.get(part));
    let values = std::iter::successors(first, |value| {
        let part = parts.next()?;
        part.parse::<usize>()
            .map_or_else(|_| value.get_ref().get(part), |at| value.get_ref().get(at))
    });
    values.fold((0, 0..0), |(depth, _), value| (depth + 1, value.span()))
}
