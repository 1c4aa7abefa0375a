//! The attributes of each tile op.

use super::attributes::{Attributes, Encoder, keyword, optional, required};
use super::{Operation, Value};
use crate::ffi;
use ipu_layout::View;
use ipu_tile::{Geometry, Move, PerTile, Reservation, Vertex};
use melior::ir::{attribute::FlatSymbolRefAttribute, operation::OperationLike};

type Written<'c, 'e> = Result<Attributes<'c, 'e>, String>;

pub fn read_vertex(op: Operation) -> Result<Vertex, String> {
    Ok(Vertex {
        name: required(op, "sym_name")?,
        kernel: required(op, "kernel")?,
        code_bytes: optional(op, "code_bytes")?,
    })
}

pub fn write_vertex<'c, 'e>(encoder: &'e Encoder<'c>, vertex: &Vertex) -> Written<'c, 'e> {
    (encoder.attributes().with_symbol_name(&vertex.name)?)
        .with("kernel", &vertex.kernel)?
        .with_optional("code_bytes", vertex.code_bytes.as_ref())
}

pub fn read_reservation(op: Operation) -> Result<Reservation, String> {
    Ok(Reservation {
        purpose: keyword(op, "purpose")?,
        bytes: required(op, "bytes")?,
        addresses: required(op, "addresses")?,
    })
}

pub fn write_reservation<'c, 'e>(encoder: &'e Encoder<'c>, one: &Reservation) -> Written<'c, 'e> {
    (encoder.attributes().with("purpose", &one.purpose.to_string())?)
        .with("bytes", &one.bytes)?
        .with("addresses", &one.addresses)
}

pub fn read_addresses(op: Operation) -> Result<Option<PerTile>, String> {
    optional(op, "addresses")
}

pub fn write_addresses<'c, 'e>(encoder: &'e Encoder<'c>, at: Option<&PerTile>) -> Written<'c, 'e> {
    encoder.attributes().with_optional("addresses", at)
}

pub fn read_geometry(op: Operation) -> Result<Geometry, String> {
    Ok(optional(op, "geometry")?.unwrap_or_default())
}

pub fn read_vertex_name(op: Operation) -> Result<String, String> {
    op.attribute("vertex").ok().and_then(ffi::symbol_name).ok_or_else(|| "needs a vertex".into())
}

pub fn write_compute<'c, 'e>(
    encoder: &'e Encoder<'c>,
    vertex: &Vertex,
    geometry: &Geometry,
) -> Written<'c, 'e> {
    let symbol = FlatSymbolRefAttribute::new(encoder.context, &vertex.name);
    let geometry = Some(geometry).filter(|geometry| **geometry != Geometry::default());
    encoder.attributes().with_raw("vertex", symbol).with_optional("geometry", geometry)
}

/// The source, the view and the destination of each move.
pub fn read_moves(op: Operation<'_>) -> Result<Vec<(Value<'_>, View, Value<'_>)>, String> {
    let views: Vec<View> = required(op, "views")?;
    let operands: Vec<_> = op.operands().collect();
    if operands.len() != 2 * views.len() {
        return Err("needs a source, a destination and a view for each move".into());
    }
    let (sources, destinations) = operands.split_at(views.len());
    let moves = sources.iter().zip(views).zip(destinations);
    Ok(moves.map(|((from, view), to)| (*from, view, *to)).collect())
}

pub fn write_views<'c, 'e>(encoder: &'e Encoder<'c>, moves: &[Move]) -> Written<'c, 'e> {
    let views: Vec<_> = moves.iter().map(|one| one.view.clone()).collect();
    encoder.attributes().with("views", &views)
}
