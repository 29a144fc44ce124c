"""The timer, the profiler, the benchmark suites and sweeps."""

from workbench.bench.ceilings import Ceilings, measure_ceilings
from workbench.bench.loading import load_results
from workbench.bench.machine import describe_machine
from workbench.bench.profile_comparison import ProfileComparison
from workbench.bench.profiler import profile
from workbench.bench.profiles import Profile
from workbench.bench.suites import SUITES, benchmark
from workbench.bench.sweeps import sweep
from workbench.bench.timer import Measurement, Task, measure
from workbench.bench.timings import Timings

__all__ = [
    "SUITES",
    "Ceilings",
    "Measurement",
    "Profile",
    "ProfileComparison",
    "Task",
    "Timings",
    "benchmark",
    "describe_machine",
    "load_results",
    "measure",
    "measure_ceilings",
    "profile",
    "sweep",
]
