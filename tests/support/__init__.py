"""The fakes that tests and benchmarks share."""
