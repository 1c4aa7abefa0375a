//! A transposed convolution of stride `s` is `s` plain ones, whose results interleave.
//! So nothing is multiplied by the zeros that a stride would put into the image.

use super::{Results, convolution::with_bias, one};
use crate::call::{Call, extents};
use crate::movement::with_extent;
use crate::sliding::{list, spatial_rank};
use crate::{Fallible, builder::Builder};
use ipu_nn::{Einsum, NodeId, Op, Window};

pub fn conv_transpose(builder: &mut Builder, call: &mut Call) -> Results {
    let (x, mut weights) = (call.operand(0)?, call.operand(1)?);
    let (image, filters) = (builder.shape(x), builder.shape(weights));
    let (rank, groups) = (spatial_rank(&image)?, call.optional_count("group")?.unwrap_or(1));
    if filters.len() != image.len() || filters[0] != image[1] || !image[1].is_multiple_of(groups) {
        return Err(format!("cannot convolve {image:?} with {filters:?} in {groups} groups"));
    }
    if call.ints("kernel_shape")?.is_some_and(|it| extents(&it).as_deref() != Ok(&filters[2..])) {
        return Err(format!("kernel_shape is not that of the weights, {:?}", &filters[2..]));
    }
    let (strides, dilations) = (list(call, "strides", rank, 1)?, list(call, "dilations", rank, 1)?);
    let spans = Vec::from_iter((0..rank).map(|i| (filters[2 + i] - 1) * dilations[i] + 1));
    for i in (0..rank).rev() {
        weights = in_phases(builder, weights, 2 + i, dilations[i], strides[i])?;
    }

    // Batch, group, channel and filter; then each axis's taps, positions and phases.
    let (mut lhs, mut rhs, mut result) = (b"ngc".to_vec(), b"gcm".to_vec(), b"ngm".to_vec());
    let (mut windows, mut windowed, mut whole) =
        (Vec::new(), image[..2].to_vec(), vec![image[0], groups * filters[1]]);
    let mut patches = vec![image[0], groups, image[1] / groups];
    for (i, number) in (0..rank).zip(0..) {
        let taps = spans[i].div_ceil(strides[i]);
        let positions = image[2 + i] + taps - 1;
        if taps > 1 {
            windows.push(Window { axis: 2 + i, stride: 1, dilation: 1, before: taps - 1 });
            windowed.push(taps);
        }
        windowed.push(positions);
        patches.extend([taps, positions]);
        whole.push(positions * strides[i]);
        lhs.extend([b'A' + number, b'K' + number]);
        rhs.extend([b'A' + number, b'U' + number]);
        result.extend([b'K' + number, b'U' + number]);
    }
    let x = if windows.is_empty() {
        x
    } else {
        builder.op(Op::Windows { windows, shape: windowed }, &[x])?
    };
    let grouped = [&patches[1..3], &builder.shape(weights)[1..]].concat();
    let (x, weights) = (builder.reshape(x, patches)?, builder.reshape(weights, grouped)?);
    let product = builder.contract(x, weights, Einsum::new(&lhs, &rhs, &result)?)?;
    let mut y = builder.reshape(product, whole.clone())?;

    let reached = Vec::from_iter((0..rank).map(|i| (image[2 + i] - 1) * strides[i] + spans[i]));
    let scaled = Vec::from_iter((0..rank).map(|i| image[2 + i] * strides[i]));
    for (axis, (first, extent)) in (2..).zip(kept(call, &reached, &scaled)?) {
        if whole[axis] < first + extent {
            y = builder.shifted(y, axis, 0, first + extent)?;
        }
        y = builder.part(y, axis, first..first + extent)?;
    }
    one(with_bias(builder, y, call.optional_operand(2)?)?)
}

/// Makes two axes of a kernel's: its taps, last first, and its phases.
fn in_phases(
    builder: &mut Builder,
    mut weights: NodeId,
    axis: usize,
    dilation: usize,
    stride: usize,
) -> Fallible<NodeId> {
    let shape = builder.shape(weights);
    if dilation > 1 {
        let apart = builder.unsqueeze(weights, axis + 1)?;
        let apart = builder.shifted(apart, axis + 1, 0, dilation)?;
        weights = builder.reshape(apart, with_extent(&shape, axis, shape[axis] * dilation))?;
    }
    let taps = ((shape[axis] - 1) * dilation + 1).div_ceil(stride);
    if builder.shape(weights)[axis] != taps * stride {
        weights = builder.shifted(weights, axis, 0, taps * stride)?;
    }
    let split =
        builder.reshape(weights, [&shape[..axis], &[taps, stride], &shape[axis + 1..]].concat())?;
    builder.stepped(split, axis, taps - 1, -1, taps)
}

/// For each axis, where the result starts among the `reached` elements, and its extent.
fn kept(call: &mut Call, reached: &[usize], scaled: &[usize]) -> Fallible<Vec<(usize, usize)>> {
    let rank = reached.len();
    let (pads, more) = (list(call, "pads", 2 * rank, 0)?, list(call, "output_padding", rank, 0)?);
    let auto_pad = call.string("auto_pad")?.unwrap_or_default();
    let wanted = match (call.ints("output_shape")?, &*auto_pad) {
        (Some(shape), _) if shape.len() >= rank => Some(extents(&shape[shape.len() - rank..])?),
        (Some(_), _) => return Err(format!("output_shape needs {rank} extents")),
        (None, "SAME_UPPER" | "SAME_LOWER") => Some(scaled.to_vec()),
        (None, "" | "NOTSET" | "VALID") => None,
        (None, other) => return Err(format!("the auto_pad {other:?} is not supported")),
    };
    let of_axis = |i: usize| match (&wanted, reached[i] + more[i]) {
        (Some(wanted), whole) => {
            let spare = whole.saturating_sub(wanted[i]);
            Ok((if auto_pad == "SAME_UPPER" { spare / 2 } else { spare - spare / 2 }, wanted[i]))
        }
        (None, whole) => {
            let extent = whole.checked_sub(pads[i] + pads[rank + i]).filter(|&it| it > 0);
            Ok((pads[i], extent.ok_or("the pads leave nothing of the result")?))
        }
    };
    (0..rank).map(of_axis).collect()
}
