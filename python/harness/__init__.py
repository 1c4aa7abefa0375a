"""Drives the `ipu` commands from outside, for the demo, the benchmarks and the tests."""
