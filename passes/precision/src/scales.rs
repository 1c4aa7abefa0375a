//! Chooses the scale of each f8 operand, from the largest value that it was seen to hold.

use crate::ranges::Ranges;
use ipu_nn::{DType, F8_SCALES, F8Format, Node, NodeId};

const FORMAT: F8Format = F8Format::E4M3;

/// The f8 types of a product's operands, unless they are too large for any pair of scales.
pub fn choose(product: &Node, ranges: &Ranges) -> Option<[DType; 2]> {
    let scale_of = |id: NodeId| least_scale(ranges.to_allow_for(id));
    let scales = fit_together([scale_of(product.operands[0])?, scale_of(product.operands[1])?])?;
    Some(scales.map(|scale| DType::F8 { format: FORMAT, scale }))
}

/// The least scale at which `largest` does not saturate. Zeros alone say nothing of the range.
fn least_scale(largest: f64) -> Option<i8> {
    let holds = |&scale: &i8| largest <= f64::from(FORMAT.largest()) * 2f64.powi(scale.into());
    if largest == 0.0 { Some(0) } else { F8_SCALES.into_iter().find(holds) }
}

/// Raises the scales in turn until their sum is in range. Lowering one would saturate.
fn fit_together(mut scales: [i8; 2]) -> Option<[i8; 2]> {
    let shortfall = (F8_SCALES.start() - (scales[0] + scales[1])).max(0);
    scales[0] += shortfall / 2;
    scales[1] += shortfall - shortfall / 2;
    F8_SCALES.contains(&(scales[0] + scales[1])).then_some(scales)
}
