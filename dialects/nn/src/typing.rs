//! The type rules of each op.

use crate::{Binary, DType, F8_SCALES, MAX_INLINE_BYTES, Op, TensorType, broadcast_shapes};
use ipu_layout::{Layout, View};
use itertools::Itertools;

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

impl Op {
    /// The type of the result, or the rule that the operands break.
    pub fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String> {
        operands.iter().try_for_each(|operand| operand.check())?;
        if let Self::Defined(defined) = self {
            let result = defined.signature().result_type(operands)?;
            return result.check().map(|()| result);
        }
        self.check_element_types(operands)?;
        let result = match (self, operands) {
            (Self::Input { ty, .. }, []) => ty.clone(),
            (Self::Weight(weight), []) => {
                let (stored, dtype) = (weight.stored_as, weight.ty.dtype);
                if let Some(stored) = stored.filter(|it| it.held_as() != dtype) {
                    return Err(format!("reads {stored} as {}, not {dtype}", stored.held_as()));
                }
                weight.ty.clone()
            }
            (Self::Constant(tensor), []) => {
                let bytes = tensor.ty().bytes();
                require!(
                    bytes <= MAX_INLINE_BYTES,
                    "holds {bytes} bytes; past {MAX_INLINE_BYTES}, use nn.weight"
                );
                tensor.ty().clone()
            }
            (Self::Cast(dtype), [x]) => TensorType::new(*dtype, x.shape.clone()),
            (Self::Contract { .. }, [a, b, accumulator]) => {
                let product = self.result_type(&[a, b])?;
                require!(product == **accumulator, "cannot add {product} to {accumulator}");
                product
            }
            (Self::Contract { wide: true, .. }, [first, ..]) => {
                require!(
                    first.dtype == DType::F16,
                    "is wide, so it needs f16, not {}",
                    first.dtype
                );
                TensorType::new(DType::F32, self.result_shape(operands)?)
            }
            (Self::Contract { .. }, [first, ..]) => {
                TensorType::new(first.dtype.of_product(), self.result_shape(operands)?)
            }
            (Self::Binary(function), [_, ..]) if function.is_comparison() => {
                TensorType::new(DType::Bool, self.result_shape(operands)?)
            }
            (Self::Select, [.., last]) => TensorType::new(last.dtype, self.result_shape(operands)?),
            (_, [first, ..]) => TensorType::new(first.dtype, self.result_shape(operands)?),
            _ => return Err("needs an operand".into()),
        };
        result.check()?;
        Ok(result)
    }

    /// Checks that the op is wholly on the host or wholly on tiles.
    pub fn check_placement(
        &self,
        operands: &[Option<&Layout>],
        result: Option<&Layout>,
    ) -> Result<(), String> {
        let on_tiles = operands.iter().flatten().count();
        match self {
            Self::Input { .. } | Self::Weight(_) | Self::Constant(_) => {
                require!(result.is_none(), "is a host tensor; nn.distribute gives it a layout");
            }
            Self::Distribute => {
                require!(
                    on_tiles == 0 && result.is_some(),
                    "takes a tensor without a layout to one with"
                );
            }
            Self::Relayout => {
                require!(on_tiles == 1 && result.is_some(), "needs a layout on both sides")
            }
            Self::Contract { .. } if operands.len() == 3 => require!(
                on_tiles == 3 && operands[2] == result,
                "takes an accumulator only on tiles, in the layout of its result"
            ),
            _ => {
                let expected = if result.is_some() { operands.len() } else { 0 };
                require!(on_tiles == expected, "needs layouts on all of its tensors or on none");
            }
        }
        Ok(())
    }

    fn check_element_types(&self, operands: &[&TensorType]) -> Result<(), String> {
        let data = match (self, operands) {
            (Self::Gather { .. }, [_, indices]) => {
                require!(
                    indices.dtype.is_signed_integer(),
                    "needs integer indices, not {}",
                    indices.dtype
                );
                &operands[..1]
            }
            (Self::Contract { .. }, [_, _, _]) => &operands[..2],
            (Self::Select, [condition, values @ ..]) => {
                require!(
                    condition.dtype == DType::Bool,
                    "needs a condition of i1, not {}",
                    condition.dtype
                );
                values
            }
            _ => operands,
        };
        self.check_f8(data)?;
        let is_product = matches!(self, Self::Contract { .. });
        let compared = |ty: &&TensorType| if is_product { ty.dtype.unscaled() } else { ty.dtype };
        if let Err(Some((a, b))) = data.iter().map(compared).all_equal_value() {
            return Err(format!("mixes the element types {a} and {b}"));
        }
        let needs_floats =
            matches!(self, Self::Unary(_) | Self::Binary(Binary::Pow) | Self::Contract { .. });
        match data.first() {
            Some(ty) if needs_floats && !ty.dtype.is_float() => {
                Err(format!("needs floats, not {}", ty.dtype))
            }
            Some(ty) if *self == Self::Binary(Binary::And) && ty.dtype.is_float() => {
                Err(format!("needs integers, not {}", ty.dtype))
            }
            Some(ty) if !self.takes(ty.dtype) => {
                Err(format!("cannot take {}; cast it to i32 or i64 first", ty.dtype))
            }
            _ => Ok(()),
        }
    }

    /// Bools have logic but no arithmetic, and unsigned integers have neither.
    fn takes(&self, dtype: DType) -> bool {
        let only_carries =
            self.is_movement() || matches!(self, Self::Cast(_) | Self::Select | Self::Distribute);
        let is_logic = matches!(self, Self::Binary(Binary::Max | Binary::Min | Binary::Equal));
        match dtype {
            DType::Bool => only_carries || is_logic,
            DType::U32 => only_carries,
            _ => true,
        }
    }

    /// The chip can convert f8, move it and multiply matrices of it, and no more.
    fn check_f8(&self, operands: &[&TensorType]) -> Result<(), String> {
        let is_wider_float = |dtype| matches!(dtype, DType::F16 | DType::F32);
        match (self, operands) {
            (&Self::Cast(to), [x]) if to.is_f8() || x.dtype.is_f8() => require!(
                is_wider_float(to) || is_wider_float(x.dtype),
                "converts f8 only to and from f16 or f32, not {} to {to}",
                x.dtype
            ),
            (Self::Contract { .. }, [a, b]) => {
                let sum = a.dtype.scale() + b.dtype.scale();
                require!(
                    F8_SCALES.contains(&sum),
                    "has scales that add up to {sum}, which is outside {F8_SCALES:?}"
                );
            }
            _ if self.is_movement() || *self == Self::Distribute => {}
            _ => require!(
                operands.iter().all(|ty| !ty.dtype.is_f8()),
                "cannot take f8; cast it to f16 first"
            ),
        }
        Ok(())
    }

    fn result_shape(&self, operands: &[&TensorType]) -> Result<Vec<usize>, String> {
        let with_partials = |partials: &Option<usize>, shape: Vec<usize>| {
            partials.iter().copied().chain(shape).collect()
        };
        if let Self::Gather { axis, .. } | Self::Concat { axis } = self {
            require!(
                *axis < operands[0].rank(),
                "has axis {axis}, but its operand is {}",
                operands[0]
            );
        }
        Ok(match (self, operands) {
            (Self::Unary(_) | Self::Distribute | Self::Relayout, [x]) => x.shape.clone(),
            (Self::Binary(_), [a, b]) => broadcast_shapes(&a.shape, &b.shape)
                .ok_or_else(|| format!("cannot broadcast {a} with {b}"))?,
            (Self::Select, [condition, a, b]) => broadcast_shapes(&a.shape, &b.shape)
                .and_then(|values| broadcast_shapes(&condition.shape, &values))
                .ok_or_else(|| format!("cannot broadcast {condition} with {a} and {b}"))?,
            (Self::Windows { windows, shape }, [x]) => {
                View::Windows(windows.clone()).check(&x.shape, shape)?;
                shape.clone()
            }
            (Self::Contract { axes, partials, .. }, [a, b]) => {
                with_partials(partials, axes.result_shape([&a.shape, &b.shape])?)
            }
            (Self::Gather { axis, partials }, [table, indices]) => with_partials(
                partials,
                [&table.shape[..*axis], &indices.shape, &table.shape[axis + 1..]].concat(),
            ),
            (Self::SumPartials, [x]) => {
                require!(x.rank() > 0, "needs a leading axis to sum");
                x.shape[1..].to_vec()
            }
            (Self::Transpose { permutation }, [x]) => {
                require!(
                    permutation.iter().copied().sorted().eq(0..x.rank()),
                    "{permutation:?} is not a permutation of the axes of {x}"
                );
                permutation.iter().map(|&axis| x.shape[axis]).collect()
            }
            (Self::Reshape { shape }, [x]) => {
                let result = TensorType::new(x.dtype, shape.clone());
                require!(result.elements() == x.elements(), "cannot reshape {x} to {result}");
                result.shape
            }
            (Self::Slice { starts, steps, shape }, [x]) => {
                check_slice(x, starts, steps, shape)?;
                shape.clone()
            }
            (Self::Concat { axis }, [first, rest @ ..]) => {
                let mut shape = first.shape.clone();
                for other in rest {
                    let agrees = |a: usize| a == *axis || other.shape[a] == first.shape[a];
                    require!(
                        other.rank() == first.rank() && (0..first.rank()).all(agrees),
                        "cannot join {first} and {other} along axis {axis}"
                    );
                    shape[*axis] += other.shape[*axis];
                }
                shape
            }
            _ => return Err(format!("cannot take {} operands", operands.len())),
        })
    }
}

fn check_slice(
    x: &TensorType,
    starts: &[usize],
    steps: &[i64],
    shape: &[usize],
) -> Result<(), String> {
    require!(
        [starts.len(), steps.len(), shape.len()] == [x.rank(); 3],
        "needs a start, a step and an extent for each axis of {x}"
    );
    for axis in 0..x.rank() {
        require!(steps[axis] != 0, "has a step of 0 on axis {axis}");
        let first = starts[axis] as i128;
        let last = first + (shape[axis] as i128 - 1) * i128::from(steps[axis]);
        let extent = 0..x.shape[axis] as i128;
        require!(
            extent.contains(&first) && extent.contains(&last),
            "reads outside axis {axis} of {x}"
        );
    }
    Ok(())
}
