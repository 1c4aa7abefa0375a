//! What `nn.repeat` and `tile.repeat` have in common, and its rules.

use super::attributes::{Attributes, Encoder, optional, required};
use super::{Operation, Value, buffer_type, name_of, operations, result_of, tensor_type};
use ipu_layout::Layout;
use ipu_nn::{DType, F8_SCALES, MAX_TRIPS, TensorType};
use melior::ir::operation::OperationLike;
use melior::ir::{BlockLike, RegionLike, ValueLike};

/// On an `nn.cast` to f8 in a body, the scale of each trip.
pub const CAST_SCALES: &str = "nn.scales";
/// On a `tile.compute` in a body, the scale arguments of each trip.
pub const STEP_SCALES: &str = "scales";

/// On an `nn.repeat`, how many of the last yields have a result for every trip.
const COLLECTED: &str = "nn.collected";

/// A repeat whose operands, arguments, yields and results agree.
pub struct Parts<'c> {
    pub trips: usize,
    /// Each carried argument, with its initial value.
    pub carried: Vec<(Value<'c>, Value<'c>)>,
    /// Each other argument, with its value in each trip.
    pub sequences: Vec<(Value<'c>, Vec<Value<'c>>)>,
    /// Without the yield.
    pub body: Vec<Operation<'c>>,
    pub yielded: Vec<Value<'c>>,
    pub results: Vec<Value<'c>>,
    /// The further yields, each with its result in each trip.
    pub collected: Vec<(Value<'c>, Vec<Value<'c>>)>,
}

pub fn write<'c, 'e>(
    encoder: &'e Encoder<'c>,
    trips: usize,
    [carried, collected]: [usize; 2],
) -> Result<Attributes<'c, 'e>, String> {
    let counts = encoder.attributes().with("trips", &trips)?.with("carried", &carried)?;
    counts.with_optional(COLLECTED, Some(&collected).filter(|&&it| it > 0))
}

pub fn read(op: Operation<'_>) -> Result<Parts<'_>, String> {
    let (trips, carried): (usize, usize) = (required(op, "trips")?, required(op, "carried")?);
    if !(2..=MAX_TRIPS).contains(&trips) {
        return Err(format!("needs from 2 to {MAX_TRIPS} trips, not {trips}"));
    }
    let block = op.region(0).ok().and_then(|region| region.first_block());
    let block = block.ok_or("needs a body")?;
    let arguments: Vec<Value> = (0..block.argument_count())
        .flat_map(|index| block.argument(index))
        .map(Value::from)
        .collect();
    let operands: Vec<_> = op.operands().collect();
    if arguments.len().checked_sub(carried).map(|sequences| carried + sequences * trips)
        != Some(operands.len())
    {
        return Err(format!("needs one value for each `carry`, and {trips} for each `each`"));
    }
    let name = name_of(op);
    let dialect = name.trim_end_matches("repeat");
    let mut body: Vec<_> = operations(block).collect();
    let end = body.pop().filter(|end| name_of(*end) == format!("{dialect}yield"));
    let end = end.ok_or_else(|| format!("needs a body that ends with {dialect}yield"))?;
    let can_repeat = |op: &Operation| match name_of(*op).strip_prefix(dialect) {
        Some("repeat" | "yield") => false,
        _ if dialect == "nn." => !name_of(*op).starts_with("tile."),
        None => false,
        Some(mnemonic) => matches!(mnemonic, "buffer" | "view" | "compute" | "exchange"),
    };
    if let Some(other) = body.iter().find(|op| !can_repeat(op)).map(|op| name_of(*op)) {
        return Err(format!("cannot have {other} in its body"));
    }
    let sequences = operands[carried..].chunks(trips).map(<[_]>::to_vec);
    let (mut yielded, mut results): (Vec<_>, Vec<_>) =
        (end.operands().collect(), op.results().map(Value::from).collect());
    let count: usize = optional(op, COLLECTED)?.unwrap_or(0);
    if count > 0 && (dialect != "nn." || count > yielded.len() || count * trips > results.len()) {
        return Err(format!("needs a yield, and {trips} results, for each of `{COLLECTED}`"));
    }
    let (of_body, of_trips) = (
        yielded.split_off(yielded.len() - count),
        results.split_off(results.len() - count * trips),
    );
    let parts = Parts {
        trips,
        carried: arguments.iter().copied().zip(operands[..carried].iter().copied()).collect(),
        sequences: arguments[carried..].iter().copied().zip(sequences).collect(),
        body,
        yielded,
        results,
        collected: of_body.into_iter().zip(of_trips.chunks(trips).map(<[_]>::to_vec)).collect(),
    };
    parts.check_types(dialect == "nn.")?;
    Ok(parts)
}

impl Parts<'_> {
    fn check_types(&self, is_nn: bool) -> Result<(), String> {
        let stored = |value: Value| -> Result<(TensorType, Option<Layout>), String> {
            let (ty, layout) = match is_nn {
                true => tensor_type(value)?,
                false => buffer_type(value).map(|buffer| (buffer.tensor, Some(buffer.layout)))?,
            };
            Ok((TensorType { dtype: ty.dtype.unscaled(), ..ty }, layout))
        };
        let require_alike = |a: Value, b: Value, rule: &str| match stored(a)? == stored(b)? {
            true => Ok(()),
            false => Err(format!("needs {rule} in one type and layout, f8 scales aside")),
        };
        if self.yielded.len() < self.carried.len() || self.yielded.len() != self.results.len() {
            return Err("must yield the next value of each `carry`, and have a result for all that it yields".into());
        }
        let firsts = self.sequences.iter().map(|(argument, members)| (*argument, members[0]));
        if self.carried.iter().copied().chain(firsts).any(|(a, b)| a.r#type() != b.r#type()) {
            return Err("needs arguments of the first trip's types".into());
        }
        for (argument, members) in &self.sequences {
            members
                .iter()
                .try_for_each(|member| require_alike(*argument, *member, "a sequence"))?;
        }
        for ((argument, _), next) in self.carried.iter().zip(&self.yielded) {
            require_alike(*argument, *next, "a carried value")?;
        }
        for (yielded, results) in &self.collected {
            if results.iter().any(|result| result.r#type() != yielded.r#type()) {
                return Err("needs collected results of the type that it yields".into());
            }
        }
        for (yielded, result) in self.yielded.iter().zip(&self.results) {
            require_alike(*yielded, *result, "a result and what it yields")?;
            if !is_nn && yielded.r#type() != result.r#type() {
                return Err(
                    "needs results of the scales that it yields; tile.view changes one".into()
                );
            }
        }
        self.body.iter().filter(|_| is_nn).try_for_each(|op| self.cast_types(*op).map(drop))
    }

    /// The element type of each trip, if the op is a cast that lists its scales.
    pub fn cast_types(&self, op: Operation) -> Result<Option<Vec<DType>>, String> {
        let Some(scales) = optional::<Vec<i8>>(op, CAST_SCALES)? else { return Ok(None) };
        match tensor_type(result_of(op)?)?.0.dtype {
            DType::F8 { format, scale }
                if name_of(op) == "nn.cast"
                    && scales.len() == self.trips
                    && scales[0] == scale
                    && scales.iter().all(|scale| F8_SCALES.contains(scale)) =>
            {
                Ok(Some(scales.into_iter().map(|scale| DType::F8 { format, scale }).collect()))
            }
            _ => Err(format!(
                "needs `{CAST_SCALES}` on a cast to f8, with a scale for each trip from its type's own on"
            )),
        }
    }
}
