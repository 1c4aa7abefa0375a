//! Our own format: a [`Problem`] under a version number.

use super::ReadError;
use crate::problem::Problem;
use crate::validate::InvalidProblem;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File<P> {
    version: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    tile: Option<u64>,
    problem: P,
}

/// The problem as versioned JSON that [`read`](crate::read) takes back.
pub fn write_json(problem: &Problem, tile: Option<u64>) -> String {
    let file = File { version: VERSION, tile, problem };
    serde_json::to_string_pretty(&file).expect("a problem is plain data") + "\n"
}

/// The version comes first, since another version may have other fields.
pub(super) fn read(
    text: &str,
    version: Option<&Value>,
) -> Result<(Option<u64>, Problem), ReadError> {
    if version.and_then(Value::as_u64) != Some(VERSION) {
        let found = version.map_or("missing".into(), Value::to_string);
        return Err(InvalidProblem(format!("`version` must be {VERSION}, but is {found}")).into());
    }
    let File { tile, problem, .. } = serde_json::from_str(text)?;
    Ok((tile, problem))
}
