//! Convolution, as a contraction of the weights with the image's windows.

use crate::sliding::{Slide, spatial_rank};
use crate::{Fallible, arithmetic::Sums, builder::Builder, call::Call};
use ipu_nn::{Einsum, NodeId, Op, Window};

// The labels of a spatial axis's taps and positions follow from its number.
const BATCH: u8 = b'n';
const GROUP: u8 = b'g';
const CHANNEL: u8 = b'c';
const FILTER: u8 = b'm';
const TAPS: u8 = b'A';
const POSITIONS: u8 = b'N';

/// The labels of some axes, and their extents.
type Axes = Vec<(u8, usize)>;

pub fn conv(builder: &mut Builder, call: &mut Call) -> Fallible<NodeId> {
    let (x, weights) = (call.operand(0)?, call.operand(1)?);
    let y = convolve(builder, call, x, weights, Sums::Own)?;
    with_bias(builder, y, call.optional_operand(2)?)
}

/// Adds one value for each channel.
pub fn with_bias(builder: &mut Builder, y: NodeId, bias: Option<NodeId>) -> Fallible<NodeId> {
    let bias = bias.map(|bias| builder.per_channel(bias, y)).transpose()?;
    builder.plus(y, bias)
}

pub fn convolve(
    builder: &mut Builder,
    call: &mut Call,
    x: NodeId,
    weights: NodeId,
    sums: Sums,
) -> Fallible<NodeId> {
    let (image, filters) = (builder.shape(x), builder.shape(weights));
    spatial_rank(&image)?;
    let group = call.int("group")?.unwrap_or(1);
    let groups = usize::try_from(group).ok().filter(|&groups| {
        filters.len() == image.len()
            && filters[1].checked_mul(groups) == Some(image[1])
            && filters[0].is_multiple_of(groups)
    });
    let groups = groups
        .ok_or_else(|| format!("cannot convolve {image:?} with {filters:?} in {group} groups"))?;
    let kernel: Vec<_> = filters[2..].iter().map(|&extent| extent as i64).collect();
    if call.ints("kernel_shape")?.is_some_and(|declared| declared != kernel) {
        return Err(format!("kernel_shape is not that of the weights, {kernel:?}"));
    }
    let slides = Slide::read(call, &image, &kernel, false)?;

    let (patches, spatial) = patches(builder, x, &slides)?;
    let group: Axes = Vec::from_iter((groups > 1).then_some((GROUP, groups)));
    let (batch, channels) = ([(BATCH, image[0])], [(CHANNEL, filters[1])]);
    let outputs = [(FILTER, filters[0] / groups)];
    let (mut taps, positions): (Axes, Axes) =
        spatial.iter().partition(|(label, _)| *label < POSITIONS);
    taps.sort_unstable();
    let lhs = [&batch[..], &group, &channels, &spatial].concat();
    let rhs = [&group[..], &outputs, &channels, &taps].concat();
    let result = [&batch[..], &group, &outputs, &positions].concat();
    let [lhs, rhs, result]: [(Vec<_>, Vec<_>); 3] =
        [lhs, rhs, result].map(|axes| axes.into_iter().unzip());
    let (patches, weights) = (builder.reshape(patches, lhs.1)?, builder.reshape(weights, rhs.1)?);
    let product =
        builder.contract_with(patches, weights, Einsum::new(&lhs.0, &rhs.0, &result.0)?, sums)?;

    let shape = [image[0], filters[0]].into_iter().chain(slides.iter().map(|one| one.positions));
    builder.reshape(product, shape.collect::<Vec<_>>())
}

/// The elements under each tap, and the spatial axes that they are to be reshaped to.
///
/// Only windows that overlap or reach the padding are copied out. One tap is a slice,
/// and windows that tile the axis are a reshape.
fn patches(builder: &mut Builder, mut x: NodeId, slides: &[Slide]) -> Fallible<(NodeId, Axes)> {
    let (mut axes, mut windows, mut shape) =
        (Axes::new(), Vec::new(), builder.shape(x)[..2].to_vec());
    for (number, slide) in (0..).zip(slides) {
        let Window { axis, stride, dilation, .. } = slide.window;
        let (taps, positions) =
            ((TAPS + number, slide.taps), (POSITIONS + number, slide.positions));
        if slide.stays_inside() && slide.taps == 1 {
            x = builder.stepped(x, axis, 0, stride as i64, slide.positions)?;
            shape.push(slide.positions);
            axes.push(positions);
        } else if slide.stays_inside() && dilation == 1 && stride == slide.taps {
            x = builder.part(x, axis, 0..slide.positions * stride)?;
            shape.push(slide.positions * stride);
            axes.extend([positions, taps]);
        } else {
            windows.push(slide.window);
            shape.extend([slide.taps, slide.positions]);
            axes.extend([taps, positions]);
        }
    }
    if !windows.is_empty() {
        x = builder.op(Op::Windows { windows, shape }, &[x])?;
    }
    Ok((x, axes))
}
