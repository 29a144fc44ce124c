"""How long ONNX Runtime takes for each of the models."""

import contextlib
import functools
from collections.abc import Mapping

from workbench.comparison.mending.judge import loaded_once
from workbench.comparison.trial import Feed
from workbench.errors import WorkbenchError
from workbench.ir import Program
from workbench.runtime import Engine
from workbench.timing import SPIN_PAUSE, Measurement, Task, measure

_BUDGET = 0.5
_PAUSE_IN_RUNS = 20  # A tiny model's threads hardly get to work, and so do not spin either.


def time_models(
    runs: Mapping[str, tuple[Program, Feed]], engine: Engine
) -> dict[str, Measurement | str]:
    """The time of each run, or else why it failed."""
    found: dict[str, Measurement | str] = {}
    tasks = {}
    with contextlib.ExitStack() as stack:
        for name, (program, feed) in runs.items():
            call = functools.partial(engine.run, stack.enter_context(loaded_once(program)), feed)
            try:
                call()
                tasks[name] = Task(call)
            except WorkbenchError as error:
                found[name] = str(error)
        glance = measure(*tasks.values(), budget=0)
        longest = max((each.median for each in glance), default=0.0)
        budget, pause = min(_BUDGET, 400 * longest), min(SPIN_PAUSE, _PAUSE_IN_RUNS * longest)
        found.update(zip(tasks, measure(*tasks.values(), budget=budget, pause=pause), strict=True))
    return {name: found[name] for name in runs}
