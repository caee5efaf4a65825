"""The paper's benchmarks, read from their published files. docs/benchmarks.md describes them."""
