//! The CSV of google/minimalloc, as it or a spreadsheet writes it.

use super::ReadError;
use crate::problem::{Buffer, Gap, Problem};
use crate::validate::{LIMIT, validate_buffer};
use csv::{ReaderBuilder, StringRecord, Trim};
use itertools::Itertools;
use std::collections::HashMap;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Column {
    Id,
    Lower,
    Upper,
    Size,
    Alignment,
    Offset,
    Hint,
    Gaps,
}

const NAMES: [(&str, Column); 13] = [
    ("id", Column::Id),
    ("buffer", Column::Id),
    ("buffer_id", Column::Id),
    ("lower", Column::Lower),
    ("start", Column::Lower),
    ("begin", Column::Lower),
    ("upper", Column::Upper),
    ("end", Column::Upper),
    ("size", Column::Size),
    ("alignment", Column::Alignment),
    ("offset", Column::Offset),
    ("hint", Column::Hint),
    ("gaps", Column::Gaps),
];

const REQUIRED: [Column; 4] = [Column::Id, Column::Lower, Column::Upper, Column::Size];
const OPTIONAL: [Column; 4] = [Column::Alignment, Column::Offset, Column::Hint, Column::Gaps];

impl Column {
    fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|&(_, column)| column)
    }

    fn name(self) -> &'static str {
        NAMES.iter().find(|(_, column)| *column == self).expect("every column has a name").0
    }
}

/// The rows from the header on, with their lines. The header is the first row that
/// names two columns, which also settles the delimiter and skips any title.
fn rows(text: &str) -> Option<impl Iterator<Item = (u64, StringRecord)>> {
    [b',', b';', b'\t', b'|'].into_iter().find_map(|delimiter| {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
        let records = builder.from_reader(text.as_bytes()).into_records();
        let (mut counted, mut line) = (0, 1);
        let mut rows = records
            .map(move |record| {
                let record = record.expect("text in memory has no I/O or encoding errors");
                // The reader's own position is before any blank lines, and ignores lone CRs.
                let before = record.position().map_or(0, |position| position.byte() as usize);
                let start = text.len() - text[before..].trim_start_matches(['\r', '\n']).len();
                line += text[counted..start].replace("\r\n", "\n").matches(['\r', '\n']).count();
                counted = start;
                (line as u64, record)
            })
            .filter(|(_, row)| row.iter().any(|cell| !cell.is_empty()))
            .skip_while(|(_, row)| row.iter().filter_map(Column::named).count() < 2)
            .peekable();
        rows.peek().is_some().then_some(rows)
    })
}

pub(super) fn read(text: &str) -> Result<Problem, ReadError> {
    let at = |line| move |message| ReadError::Row { line, message };
    let no_header = || at(1)("expected a header such as `id,lower,upper,size`, or JSON".into());
    let mut rows = rows(text).ok_or_else(no_header)?;
    let (line, names) = rows.next().ok_or_else(no_header)?;
    let header = Header::new(&names).map_err(at(line))?;
    let mut lines = HashMap::new();
    let mut buffers = Vec::new();
    for (line, row) in rows {
        let buffer = header.buffer(&row).map_err(at(line))?;
        if let Some(first) = lines.insert(buffer.name.clone(), line) {
            return Err(at(line)(format!("the id `{}` is already on line {first}", buffer.name)));
        }
        if is_total(&buffer, &buffers) {
            return Err(at(line)("this row is the sum of those above; delete it".into()));
        }
        buffers.push(buffer);
    }
    Ok(Problem { free: std::iter::once(0..LIMIT).collect(), buffers, ..Problem::default() })
}

fn is_total(row: &Buffer, above: &[Buffer]) -> bool {
    let sizes = above.iter().map(|buffer| buffer.size);
    ["total", "grand total", "sum"].iter().any(|label| row.name.eq_ignore_ascii_case(label))
        && above.len() > 1
        && sizes.fold(0, u64::saturating_add) == row.size
}

struct Header {
    names: StringRecord,
    positions: HashMap<Column, usize>,
    /// 1 if lifetimes and gaps include their ends, as they do under the name `end`.
    end_adjustment: u64,
}

impl Header {
    fn new(names: &StringRecord) -> Result<Self, String> {
        let mut positions = HashMap::new();
        for (position, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let Some(column) = Column::named(name) else {
                // Skipping a misspelt `alignment` would give a wrong answer in silence.
                let mut absent = OPTIONAL
                    .iter()
                    .filter(|&&c| !names.iter().any(|n| Column::named(n) == Some(c)));
                match absent.find(|column| name.to_lowercase().starts_with(&column.name()[..3])) {
                    Some(near) => {
                        return Err(format!("unknown column `{name}`; is it `{}`?", near.name()));
                    }
                    None => continue,
                }
            };
            if positions.insert(column, position).is_some() {
                return Err(format!("there are two `{}` columns", column.name()));
            }
        }
        if let Some(missing) = REQUIRED.iter().find(|column| !positions.contains_key(column)) {
            return Err(format!("there is no `{}` column", missing.name()));
        }
        let is_inclusive = names.iter().any(|name| name.eq_ignore_ascii_case("end"));
        Ok(Self { names: names.clone(), positions, end_adjustment: is_inclusive.into() })
    }

    fn buffer(&self, row: &StringRecord) -> Result<Buffer, String> {
        for (position, cell) in row.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            if self.names.get(position).is_none_or(str::is_empty) {
                return Err(format!("`{cell}` is in column {}, which has no name", position + 1));
            }
        }
        let cell = |column| {
            self.positions.get(&column).and_then(|&i| row.get(i)).filter(|cell| !cell.is_empty())
        };
        let optional = |column: Column| cell(column).map(|cell| number(cell, column)).transpose();
        let missing = |column: Column| format!("`{}` is missing", column.name());
        let required = |column| optional(column)?.ok_or_else(|| missing(column));
        let gaps = cell(Column::Gaps).unwrap_or_default().split_whitespace();
        let mut buffer = Buffer {
            name: cell(Column::Id).ok_or_else(|| missing(Column::Id))?.into(),
            live: required(Column::Lower)?..self.end(required(Column::Upper)?),
            size: required(Column::Size)?,
            alignment: optional(Column::Alignment)?.unwrap_or(1),
            pinned: optional(Column::Offset)?,
            hint: if cell(Column::Hint) == Some("-1") { None } else { optional(Column::Hint)? },
            gaps: gaps.map(|gap| self.gap(gap)).try_collect()?,
            ..Buffer::default()
        };
        buffer.gaps.sort_by_key(|gap| (gap.steps.start, gap.steps.end));
        validate_buffer(&buffer).map_err(|error| error.to_string())?;
        Ok(buffer)
    }

    fn end(&self, written: u64) -> u64 {
        written.saturating_add(self.end_adjustment)
    }

    fn gap(&self, text: &str) -> Result<Gap, String> {
        let range = |text: &str, separator| {
            let (start, end) = text.split_once(separator)?;
            Some(start.parse().ok()?..end.parse().ok()?)
        };
        let (steps, keeps) = text.split_once('@').unwrap_or((text, "0:0"));
        let (steps, keeps) = (range(steps, '-').zip(range(keeps, ':')))
            .ok_or_else(|| format!("the gap `{text}` is not like `7-9` or `7-9@0:64`"))?;
        Ok(Gap { steps: steps.start..self.end(steps.end), keeps })
    }
}

/// Takes `12.0` and `12,00`, but not `12.000`, which may be twelve thousand, nor
/// `1.2E+07`, which has lost digits.
fn number(cell: &str, column: Column) -> Result<u64, String> {
    let whole = match cell.split_once(['.', ',']) {
        Some((whole, zeros)) if zeros.len() != 3 && zeros.bytes().all(|digit| digit == b'0') => {
            whole
        }
        _ => cell,
    };
    whole.parse().map_err(|_| {
        format!(
            "`{}` is `{cell}`; write a whole number of 0 or more, in digits only",
            column.name()
        )
    })
}

/// A solution as MiniMalloc writes it: the buffers, with their addresses under `offset`.
/// The format has no place for classes, tails, aliases or elements.
pub fn write_csv(problem: &Problem, addresses: &[u64]) -> String {
    let has_alignment = problem.buffers.iter().any(|buffer| buffer.alignment != 1);
    let has_gaps = problem.buffers.iter().any(|buffer| !buffer.gaps.is_empty());
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut write = |cells: [String; 7]| {
        let shown = [true, true, true, true, has_alignment, has_gaps, true];
        let cells = cells.into_iter().zip(shown).filter_map(|(cell, shown)| shown.then_some(cell));
        writer.write_record(cells).expect("writing to memory cannot fail");
    };
    write(["id", "lower", "upper", "size", "alignment", "gaps", "offset"].map(String::from));
    for (Buffer { name, live, size, alignment, gaps, .. }, address) in
        problem.buffers.iter().zip(addresses)
    {
        let gap = |Gap { steps, keeps }: &Gap| match keeps.is_empty() {
            true => format!("{}-{}", steps.start, steps.end),
            false => format!("{}-{}@{}:{}", steps.start, steps.end, keeps.start, keeps.end),
        };
        let [lower, upper, size, alignment, address] =
            [live.start, live.end, *size, *alignment, *address].map(|n| n.to_string());
        write([
            name.clone(),
            lower,
            upper,
            size,
            alignment,
            gaps.iter().map(gap).join(" "),
            address,
        ]);
    }
    let bytes = writer.into_inner().expect("writing to memory cannot fail");
    String::from_utf8(bytes).expect("every cell is text")
}
