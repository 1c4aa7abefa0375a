//! Imports ONNX models into the nn dialect.
