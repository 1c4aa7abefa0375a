//! How a command prints its table.

use crate::files;
use anyhow::Result;
use clap::{Args, ValueEnum};
use ipu_table::Table;

#[derive(Args)]
pub struct Format {
    /// How to print the table [default: table]
    #[arg(long)]
    format: Option<Form>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Form {
    Table,
    Json,
    Csv,
}

impl Format {
    pub fn check(&self, json: bool) -> Result<(), String> {
        match self.format {
            Some(Form::Table | Form::Csv) if json => Err("--json and --format disagree".into()),
            _ => Ok(()),
        }
    }

    pub fn print(&self, table: &Table, json: bool) -> Result<()> {
        files::print(&match self.format.unwrap_or(if json { Form::Json } else { Form::Table }) {
            Form::Table => table.to_text(),
            Form::Json => format!("{:#}\n", table.to_json()),
            Form::Csv => table.to_csv(),
        })
    }
}
