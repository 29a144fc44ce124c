"""The timer, the profiler and the benchmark suites."""
