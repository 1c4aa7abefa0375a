"""Seeded ONNX graphs, run by `ipu` in their declared types and judged by ONNX Runtime."""
