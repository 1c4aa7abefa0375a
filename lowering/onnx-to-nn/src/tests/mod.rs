//! Tests on models that are built here. `python/tests` compares with ONNX Runtime.

mod arithmetic;
mod dimensions;
mod malformed;
mod movement;
mod storage;
mod support;
