"""The benchmarks: a harness, and one module a suite in bench/suites."""
