//! The ops that ONNX Runtime's optimiser makes of several, apart from attention.

use super::activation::Activation;
use super::{Results, convolution, norms::rms_norm, one, product, reduce};
use crate::call::{Call, absent};
use crate::{Fallible, builder::Builder};
use ipu_nn::{DType, NodeId, TensorType, Unary};
use ipu_ops::{OpDefinition, nn::LayerNorm};

pub fn biased_gelu(builder: &mut Builder, call: &mut Call, function: Unary) -> Results {
    let sum = builder.plus(call.operand(0)?, call.optional_operand(1)?)?;
    one(builder.unary(function, sum)?)
}

fn layer_norm(builder: &mut Builder, call: &mut Call, x: NodeId, scale: usize) -> Fallible<NodeId> {
    let (gains, epsilon) = (call.operand(scale)?, call.float("epsilon")?.unwrap_or(1e-12));
    let bias = match call.optional_operand(scale + 1)? {
        Some(bias) => bias,
        None => builder.zeros(builder.ty(x).dtype, &builder.shape(gains))?,
    };
    builder.op(LayerNorm { epsilon }.into_op(), &[x, gains, bias])
}

/// A norm of a residual sum. The simplified one is an RMS norm, and has no bias of its own.
pub fn skip_norm(builder: &mut Builder, call: &mut Call, is_simplified: bool) -> Results {
    if call.wants_result(1) || call.wants_result(2) {
        return Err("the results mean and inv_std_var are not supported".into());
    }
    let biased = builder
        .plus(call.operand(0)?, call.optional_operand(if is_simplified { 3 } else { 4 })?)?;
    let sum = builder.plus(biased, Some(call.operand(1)?))?;
    let y = if is_simplified {
        let (last, epsilon) =
            (builder.ty(sum).rank().saturating_sub(1), call.float("epsilon")?.unwrap_or(1e-12));
        rms_norm(builder, sum, call.operand(2)?, last, epsilon)?
    } else {
        layer_norm(builder, call, sum, 2)?
    };
    Ok([y, y, y, sum].map(Into::into).into())
}

pub fn embed_norm(builder: &mut Builder, call: &mut Call) -> Results {
    let tokens = call.operand(0)?;
    let [batch, length] = builder.extents(tokens)?;
    call.ignore("mask_index_type");
    let positions = call
        .optional_operand(8)?
        .map_or_else(|| builder.counting(TensorType::new(DType::I32, [length])), Ok)?;
    let mut sum = None;
    for (table, indices) in
        [(2, Some(tokens)), (3, Some(positions)), (4, call.optional_operand(1)?)]
    {
        let Some(indices) = indices else { continue };
        let table = call.operand(table)?;
        let rows = builder.extents::<2>(table).and_then(|_| builder.gather(table, 0, indices))?;
        sum = Some(sum.map_or(Ok(rows), |sum| builder.plus(sum, Some(rows)))?);
    }
    let sum = sum.expect("there are tokens");
    let lengths = match call.optional_operand(7)? {
        Some(mask) => {
            let mask = builder
                .reshape(mask, [batch, length])
                .and_then(|it| builder.cast(it, DType::F32))?;
            let counts =
                reduce::sum(builder, mask, &[1]).and_then(|it| builder.cast(it, DType::I32))?;
            builder.reshape(counts, [batch])?
        }
        None => builder.zeros(DType::I32, &[batch])?,
    };
    Ok([layer_norm(builder, call, sum, 5)?, lengths, sum].map(Into::into).into())
}

pub fn mat_mul(builder: &mut Builder, call: &mut Call) -> Results {
    let mut operands = [call.operand(0)?, call.operand(1)?];
    for (x, [batch, matrix]) in
        operands.iter_mut().zip([["transBatchA", "transA"], ["transBatchB", "transB"]])
    {
        let (moves_batch, is_transposed) = (call.flag(batch, false)?, call.flag(matrix, false)?);
        let Some(rows) = builder.ty(*x).rank().checked_sub(2) else { continue };
        *x = builder.move_axis(*x, 0, if moves_batch { rows } else { 0 })?;
        *x = builder.move_axis(*x, rows, rows + usize::from(is_transposed))?;
    }
    let y = product::multiply(builder, operands[0], operands[1])?;
    one(builder.scale(y, call.float("alpha")?.unwrap_or(1.0))?)
}

pub fn gemm(builder: &mut Builder, call: &mut Call) -> Results {
    let (y, name) = (
        product::gemm(builder, call)?,
        call.string("activation")?.ok_or_else(|| absent("activation"))?,
    );
    let activation = Activation::find(&name, |index| {
        call.float(["activation_alpha", "activation_beta"][index])
    })?;
    one(activation.apply(builder, y)?)
}

pub fn conv(builder: &mut Builder, call: &mut Call) -> Results {
    let y = convolution::conv(builder, call)?;
    let (y, parameters) = (
        builder.plus(y, call.optional_operand(3)?)?,
        call.floats("activation_params")?.unwrap_or_default(),
    );
    let Some(name) = call.string("activation")? else { return one(y) };
    one(Activation::find(&name, |index| Ok(parameters.get(index).copied()))?.apply(builder, y)?)
}
