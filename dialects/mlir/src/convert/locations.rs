//! Locations.

use crate::ffi::identifier_text;
use ipu_nn::Location;
use melior::{Context, ir};

/// Where MLIR gives several locations, takes the first that says anything.
pub fn read_location(location: ir::Location) -> Location {
    if location.is_name() {
        Location::Name(identifier_text(location.name_value()))
    } else if location.is_file_line_col_range() {
        // The C API passes these through an `int`; the casts undo that.
        Location::File {
            path: identifier_text(location.file_line_col_range_filename()),
            line: location.file_line_col_range_start_line() as u32,
            column: location.file_line_col_range_start_column() as u32,
        }
    } else if location.is_call_site() {
        read_location(location.call_site_callee())
    } else if location.is_fused() {
        (0..location.fused_num_locations())
            .map(|part| read_location(location.fused_location(part)))
            .find(|part| *part != Location::Unknown)
            .unwrap_or_default()
    } else {
        Location::Unknown
    }
}

pub fn write_location<'c>(context: &'c Context, location: &Location) -> ir::Location<'c> {
    match location {
        Location::Unknown => ir::Location::unknown(context),
        Location::Name(name) => ir::Location::name(context, name, ir::Location::unknown(context)),
        Location::File { path, line, column } => {
            ir::Location::new(context, path, *line as usize, *column as usize)
        }
    }
}
