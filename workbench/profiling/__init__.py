"""Where the time of a run goes.

`step_profiler` or `ort` makes a `Recording` of events. `profiler` digests it into `ProfileData`,
which is all that is saved. `rows` shares its kernels out to nodes, and `result` presents them.
"""

from workbench.profiling.pair import ProfileComparison
from workbench.profiling.profiler import profile
from workbench.profiling.result import Profile
