"""A model's first run in a notebook with nothing compiled, over the same without Numba.

Usage: python benchmarks/first_run.py MODELS_FOLDER [NAME ...] [--pause SECONDS] [--rounds N]

Each run has a fresh kernel and an empty cache. One cell loads the model, the kernel then idles,
and another cell runs it. The target is for a pause of half a minute.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from jupyter_client.manager import run_kernel
from real_models import NAMES

TARGET = 2
NO_NUMBA = "import sys; sys.modules['numba'] = None"
LOAD = """
import sys, time
sys.path.append({benchmarks!r})
import workbench as wb
from real_models import standard_inputs
model, inputs = wb.load({path!r}), standard_inputs({name!r})
"""
RUN = """
began = time.perf_counter()
model.run(inputs)
seconds = time.perf_counter() - began
"""


def first_run(path: Path, pause: float, setup: str = "") -> tuple[float, int]:
    """Its seconds, and the loops that it had to compile."""
    shown = []
    load = LOAD.format(benchmarks=str(Path(__file__).parent), path=str(path), name=path.stem)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache,
        run_kernel(env={**os.environ, "NUMBA_CACHE_DIR": cache}) as kernel,
    ):

        def execute(code: str, **options: object) -> dict:
            reply = kernel.execute_interactive(code, output_hook=shown.append, **options)["content"]
            if reply["status"] != "ok":
                raise SystemExit(f"{reply['ename']}: {reply['evalue']}")
            return reply

        execute(setup + load)
        time.sleep(pause)
        answers = execute(RUN, user_expressions={"seconds": "seconds"})["user_expressions"]
    compiled = sum("Compiling the loop" in str(message["content"]) for message in shown)
    return json.loads(answers["seconds"]["data"]["text/plain"]), compiled


def spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--pause", type=float, default=30)
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    for name in arguments.names:
        path, rounds = arguments.folder.resolve() / f"{name}.onnx", range(arguments.rounds)
        ours, compiled = zip(*[first_run(path, arguments.pause) for _ in rounds], strict=True)
        # Without Numba nothing happens in the pause, once BLAS's threads have gone to sleep.
        plain = [first_run(path, 1, NO_NUMBA)[0] for _ in rounds]
        ratio = statistics.median(ours) / statistics.median(plain)
        print(
            f"{name:<14}{ratio:>6.2f} {'<=' if ratio <= TARGET else 'MISSES'} {TARGET}   "
            f"{spread(ours)} and {spread(plain)}; waited for {max(compiled)} loops",
            flush=True,
        )


if __name__ == "__main__":
    main()
