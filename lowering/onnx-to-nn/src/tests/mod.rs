//! Tests on models that are built here. `python/tests` compares with ONNX Runtime.

mod arithmetic;
mod dimensions;
mod functions;
mod fuzz;
mod limits;
mod malformed;
mod movement;
mod page;
mod storage;
mod support;
