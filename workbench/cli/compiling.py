"""Compile the CPU's loops now, so that no run waits for them."""

from collections.abc import Sequence

from workbench.backends.numpy import ahead, dispatch
from workbench.errors import BackendError, SaveError
from workbench.ir import Program
from workbench.support import counted, usable_cores
from workbench.support.progress import progress_bar
from workbench.support.waiting import waits_told_to

_MOST_PROCESSES = 8  # Each has its own Numba in memory.


def compile_loops(programs: Sequence[Program]) -> bool:
    """Those of the programs, or else all. Returns whether each of them compiled."""
    if not dispatch.fast_kernels():
        raise BackendError("Nothing can be compiled here. `workbench doctor` says why.")
    from workbench.backends.numpy.foresight import routines_for
    from workbench.backends.numpy.loops import cache, processor
    from workbench.backends.numpy.worker import compile_missing, start_helpers

    needs = ahead.Needs.of(programs) if programs else None
    routines = routines_for(needs)
    missing = [routine for routine in routines if not routine.is_on_disk]
    if missing and cache.WRITTEN_TO:
        helpers = start_helpers(needs, len(missing), min(usable_cores(), _MOST_PROCESSES) - 1)
        with progress_bar("Compiling", "loop", len(missing)) as show, waits_told_to(lambda _: None):
            for _ in compile_missing(missing):
                show(sum(routine.is_on_disk for routine in missing))
        for helper in helpers:
            helper.wait()
    failed = [routine for routine in missing if not routine.is_on_disk]
    if any(routine.failure is None for routine in failed):
        raise SaveError(
            f"Cannot keep compiled loops in {cache.WRITTEN_TO or 'any folder'}. "
            "Set NUMBA_CACHE_DIR to a folder that is writable and has room."
        )
    ready, new = len(routines) - len(failed), len(missing) - len(failed)
    kept = f", {new} of them newly in {cache.WRITTEN_TO}" if new else ""
    print(f"{ready} of {counted(len(routines), 'loop')} are ready for {processor.NAME}{kept}.")
    return not failed
