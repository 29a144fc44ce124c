"""Inputs that are large enough for the CPU's compiled loops, and a comparison with plain NumPy."""

import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from unittest import mock

import numpy as np

import workbench as wb
from tests.support.oracle import assert_same, one_node
from workbench.backends import Backend, get_backend
from workbench.runtime import Execution, build_plan

PORTABLE = Backend()

LAYER = """
import numpy as np, workbench as wb
model = wb.parse('''<ir_version: 10, opset_import: ["" : 21]>
    layer (float[N,N] x) => (float[N,N] y) { y = Add(x, x) }''')
x = np.arange(512 * 512, dtype=np.float32).reshape(512, 512)
def is_right():
    return np.array_equal(model.run({"x": x})["y"], 2 * x)
"""


def run_python(*parts, **environment):
    script = "\n".join(map(textwrap.dedent, parts))
    done = subprocess.run(
        [sys.executable, "-c", script],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done


def normal(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def poisoned(x):
    """A copy with a NaN and both infinities, at the start, in the middle and at the very end."""
    x = x.copy()
    x.flat[[0, x.size // 2, -1]] = np.inf, -np.inf, np.nan
    return x


def scattered(x, arrangement):
    """The same values, in memory that is not laid out in C order."""
    if x is None or x.ndim == 0:
        return x
    if arrangement == "transposed":
        return np.asfortranarray(x)
    if arrangement == "spaced":
        return np.repeat(x, 2, axis=-1)[..., ::2]
    if arrangement == "reversed":
        return x[::-1].copy()[::-1]
    records = np.zeros(x.shape, [("gap", np.uint8), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


def outputs_on(backend, op_type, inputs, **attributes):
    """The kernel gets the very arrays, which `Model.run` would be free to copy."""
    proto, feeds = one_node(op_type, inputs, **attributes)
    plan = build_plan(wb.load(proto).program, backend=backend)
    execution = Execution(plan, {value: feeds[value.name] for value in plan.inputs})
    execution.advance()
    return execution.outputs()


def assert_agrees(op_type, inputs, *, tolerance=2e-6, **attributes):
    """The tolerance is relative to the largest finite result. Returns the first output."""
    with _only_declared_loops():
        actual = outputs_on(get_backend("numpy"), op_type, inputs, **attributes)
    expected = outputs_on(PORTABLE, op_type, inputs, **attributes)
    for ours, theirs in zip(actual, expected, strict=True):
        largest = float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
        assert_same(ours, theirs, rtol=0, atol=tolerance * largest)
    return actual[0]


@contextmanager
def uses_loops(*, products=False):
    """Fail unless a compiled loop runs. Some processors leave `products` to BLAS."""
    from workbench.backends.numpy.loops.processor import MULTIPLIES_FAST
    from workbench.backends.numpy.loops.team import TEAM

    with _only_declared_loops(), mock.patch.object(TEAM, "run", wraps=TEAM.run) as run:
        yield
    assert run.called or (products and not MULTIPLIES_FAST)


@contextmanager
def _only_declared_loops():
    """Any other would not be compiled ahead. `Loop.declare` says how to name its dtypes."""
    from workbench.backends.numpy.loops.compiler import DECLARED, Routine

    used, address = set(), Routine.address.fget
    with mock.patch.object(Routine, "address", property(lambda r: used.add(r.name) or address(r))):
        yield
    assert not used - DECLARED.keys()
