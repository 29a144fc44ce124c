"""From a call to its `Measurement`, with a record of the machine and of what it can do at best."""

from workbench.timing.ceilings import Ceilings, measure_ceilings
from workbench.timing.ceiling_memory import known_ceilings
from workbench.timing.machine import Machine, checked_machine, describe_machine, hardware_line
from workbench.timing.single_kernel import kernel_task, result_of
from workbench.timing.timer import NOISY_SPREAD, QUIETER, ROUNDS, Measurement, Sampler, Task
from workbench.timing.timer import SPIN_PAUSE, checked_budget, clock, measure, turns
