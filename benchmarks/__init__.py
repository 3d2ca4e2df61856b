"""Measurements on the sandbox. docs/benchmarks.md has the method and the figures."""
