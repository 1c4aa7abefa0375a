//! Tables as aligned text, CSV or JSON. In all three, a name stays a name.

use itertools::Itertools;
use serde_json::{Map, Value, json};
use unicode_width::UnicodeWidthStr;

/// One value. Its variant decides how each format writes it.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    /// Text escapes its control characters, and CSV keeps it from acting as a formula.
    Text(String),
    /// Written in full, with no separators.
    Count(u64),
    /// Text shows its sign.
    Change(i64),
    /// A number, and the decimals that text shows.
    Decimal(f64, usize),
    /// `n/a` in text, empty in CSV and `null` in JSON.
    Missing,
}

/// Rows of cells, and facts about them all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    /// The facts as a line, for text.
    pub title: String,
    /// What holds for all rows: the other keys of JSON, and the last columns of CSV.
    pub facts: Vec<(&'static str, Cell)>,
    /// In snake case.
    pub columns: Vec<&'static str>,
    /// Each has a cell for each column.
    pub rows: Vec<Vec<Cell>>,
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<u64> for Cell {
    fn from(count: u64) -> Self {
        Self::Count(count)
    }
}

impl From<usize> for Cell {
    fn from(count: usize) -> Self {
        Self::Count(count as u64)
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}

impl Cell {
    /// `Missing` unless there is a value and it is finite.
    pub fn decimal(value: Option<f64>, decimals: usize) -> Self {
        value.filter(|it| it.is_finite()).map_or(Self::Missing, |it| Self::Decimal(it, decimals))
    }

    fn to_text(&self) -> String {
        match self {
            Self::Text(text) => printable(text),
            Self::Count(count) => count.to_string(),
            Self::Change(0) => "0".into(),
            Self::Change(change) => format!("{change:+}"),
            Self::Decimal(value, decimals) => format!("{value:.decimals$}"),
            Self::Missing => "n/a".into(),
        }
    }

    fn to_csv(&self) -> String {
        match self {
            // A spreadsheet would run it as a formula.
            Self::Text(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
                format!("'{text}")
            }
            Self::Text(text) => text.clone(),
            Self::Missing => String::new(),
            number => number.to_json().to_string(),
        }
    }

    fn to_json(&self) -> Value {
        match self {
            Self::Text(text) => json!(text),
            Self::Count(count) => json!(count),
            Self::Change(change) => json!(change),
            Self::Decimal(value, _) => json!(value),
            Self::Missing => Value::Null,
        }
    }
}

/// Control characters would break a line, or command the terminal.
fn printable(text: &str) -> String {
    let show = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(show).collect()
}

impl Table {
    /// The title, the headings and the rows. Columns of text align left, and the others right.
    pub fn to_text(&self) -> String {
        let heading = |key: &&str| key.replace("percent", "%").replace('_', " ");
        let mut lines = vec![self.columns.iter().map(heading).collect_vec()];
        lines.extend(self.rows.iter().map(|row| row.iter().map(Cell::to_text).collect()));
        let format = |column: usize| {
            let is_text = self.rows.iter().any(|row| matches!(row[column], Cell::Text(_)));
            (is_text, lines.iter().map(|line| line[column].width()).max().unwrap_or(0))
        };
        let formats = (0..self.columns.len()).map(format).collect_vec();
        let pad = |(text, &(is_text, width)): (&String, &(bool, usize))| {
            let space = " ".repeat(width - text.width());
            if is_text { format!("{text}{space}") } else { space + text }
        };
        let aligned = |line: &Vec<String>| {
            line.iter().zip(&formats).map(pad).join("  ").trim_end().to_owned() + "\n"
        };
        printable(&self.title) + "\n" + &lines.iter().map(aligned).join("")
    }

    /// A line of column names, and then the rows, each followed by the facts.
    pub fn to_csv(&self) -> String {
        let (keys, facts): (Vec<_>, Vec<_>) = self.facts.iter().cloned().unzip();
        let mut writer = csv::Writer::from_writer(Vec::new());
        let heading = self.columns.iter().chain(&keys).map(|key| key.to_string()).collect_vec();
        let rows = self.rows.iter().map(|row| row.iter().chain(&facts).map(Cell::to_csv).collect());
        for record in [heading].into_iter().chain(rows) {
            writer.write_record(record).expect("each row has a cell for each column");
        }
        let bytes = writer.into_inner().expect("memory can be written to");
        String::from_utf8(bytes).expect("the cells are text")
    }

    /// The facts, and an object for each row under `rows`.
    pub fn to_json(&self) -> Value {
        let entry = |(key, cell): (&&str, &Cell)| (key.to_string(), cell.to_json());
        let row =
            |row: &Vec<Cell>| Value::Object(self.columns.iter().zip(row).map(entry).collect());
        let mut all: Map<_, _> = self.facts.iter().map(|(key, cell)| entry((key, cell))).collect();
        all.insert("rows".into(), self.rows.iter().map(row).collect());
        all.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(names: &[&str]) -> Table {
        let row = |name: &&str| vec![(*name).into(), Cell::Change(-12), Cell::Missing];
        Table {
            title: "title".into(),
            facts: vec![("span_ms", Cell::Decimal(0.25, 1))],
            columns: vec!["name", "a_b", "useful_percent"],
            rows: names.iter().map(row).collect(),
        }
    }

    #[test]
    fn text_is_aligned_whatever_the_names() {
        let expected = "title\nname   a b  useful %\n注意   -12       n/a\na\\nbc  -12       n/a\n";
        assert_eq!(table(&["注意", "a\nbc"]).to_text(), expected);
    }

    #[test]
    fn a_spreadsheet_takes_no_name_for_a_formula() {
        let csv = table(&["=1+1", "\t@x", "-a", "a,\"b\""]).to_csv();
        let rows =
            ["'=1+1", "'\t@x", "'-a", "\"a,\"\"b\"\"\""].map(|it| format!("{it},-12,,0.25\n"));
        assert_eq!(csv, format!("name,a_b,useful_percent,span_ms\n{}", rows.concat()));
    }

    #[test]
    fn json_keeps_names_as_they_are() {
        let row = json!({ "name": "=1", "a_b": -12, "useful_percent": null });
        assert_eq!(table(&["=1"]).to_json(), json!({ "span_ms": 0.25, "rows": [row] }));
    }
}
