"""Suites and sweeps.

Each is an `Experiment`: rival series over a `grid`. `runner` measures its points, here or on an
executor, into `Timings`.
"""

from workbench.bench.runner import run_experiment
from workbench.bench.suites.catalogue import benchmark
from workbench.bench.sweeps import sweep
from workbench.bench.timings import Timings
