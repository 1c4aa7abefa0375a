//! ONNX's codes for element types.

use crate::Fallible;
use ipu_nn::DType;

/// In the order of `TensorProto.DataType`.
const NAMES: &str = "undefined float32 uint8 int8 uint16 int16 int32 int64 string bool float16 \
    float64 uint32 uint64 complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 \
    float8e5m2fnuz uint4 int4 float4e2m1 float8e8m0 uint2 int2";

/// As NumPy names it.
pub fn element_name(code: i64) -> Option<&'static str> {
    NAMES.split(' ').nth(usize::try_from(code).ok()?)
}

/// The type for a code of `TensorProto.DataType`, or why it is not supported.
pub fn element_type(code: i64) -> Fallible<DType> {
    match element_name(code) {
        Some("float32") => Ok(DType::F32),
        Some("float16") => Ok(DType::F16),
        Some("int32") => Ok(DType::I32),
        Some("int64") => Ok(DType::I64),
        Some("uint32") => Ok(DType::U32),
        Some("bool") => Ok(DType::Bool),
        Some(name) => Err(format!("the element type {name} is not supported")),
        None => Err(format!("{code} is not an ONNX element type")),
    }
}

/// The code of an element type as NumPy names it, such as `float16`.
pub fn element_code(name: &str) -> Option<i64> {
    NAMES.split(' ').position(|own| own == name).map(|code| code as i64)
}

/// f8 has none, and is `undefined`.
pub fn code_of(dtype: DType) -> i32 {
    let codes = 0..NAMES.split(' ').count() as i32;
    codes.into_iter().find(|&code| element_type(code.into()) == Ok(dtype)).unwrap_or(0)
}
