//! An op's attributes, from JSON.

use crate::cases::file::Input;
use ipu_onnx_to_nn::AttributeValue;
use serde::Deserialize;
use serde_json::Value;

fn int(value: &Value) -> Option<i64> {
    let whole = value.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 1e15);
    value.as_i64().or(whole.map(|it| it as i64)).or(value.as_bool().map(i64::from))
}

fn float(value: &Value) -> Option<f32> {
    value.as_f64().map(|it| it as f32)
}

pub(crate) fn value(name: &str, value: &Value) -> Result<AttributeValue, String> {
    let found = match value {
        Value::String(dtype) if name == "to" => {
            let code = ipu_onnx_to_nn::element_code(dtype);
            Some(AttributeValue::Int(code.ok_or(format!("there is no element type {dtype:?}"))?))
        }
        Value::String(text) => Some(AttributeValue::Text(text.clone())),
        Value::Array(list) => {
            let ints = list.iter().map(int).collect::<Option<_>>().map(AttributeValue::Ints);
            ints.or_else(|| {
                list.iter().map(float).collect::<Option<_>>().map(AttributeValue::Floats)
            })
        }
        Value::Object(_) => {
            let tensor = Input::deserialize(value).map_err(|error| error.to_string())?.tensor(0);
            Some(AttributeValue::Tensor(tensor.map_err(|(field, why)| format!("{field}: {why}"))?))
        }
        _ => int(value).map(AttributeValue::Int).or(float(value).map(AttributeValue::Float)),
    };
    found.ok_or_else(|| format!("{value} is not a number, a list of numbers, a string or a tensor"))
}
