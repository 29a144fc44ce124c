"""What is installed, and which backends and drawing tools work."""

import functools
import importlib.metadata
import platform
from collections.abc import Iterator

import numpy as np

import workbench
from workbench.backends import NAMES
from workbench.backends.numpy import dispatch
from workbench.backends.numpy.thresholds import MANY_ELEMENTS
from workbench.backends.onnxruntime import installation_clash
from workbench.doctor.checks import Check, correctness, guarded
from workbench.errors import WorkbenchError
from workbench.runtime import get_engine
from workbench.support import counted

_PACKAGES = (
    "onnx", "numpy", "ml_dtypes", "numba", "sympy", "pandas", "matplotlib", "graphviz",
    "pygraphviz", "jupyterlab", "ipywidgets", "anywidget", "huggingface_hub",
)  # fmt: skip
_DOUBLE = "double (float[N] x) => (float[N] y) { y = Add(x, x) }"


def check_installation() -> Iterator[Check]:
    yield Check("workbench", "ok", f"{workbench.__version__} on Python {platform.python_version()}")
    for package in _PACKAGES:
        try:
            yield Check(package, "ok", importlib.metadata.version(package))
        except importlib.metadata.PackageNotFoundError:
            yield Check(package, "absent", f"pip install {package}")
    if clash := installation_clash():
        yield Check("onnxruntime builds", "FAILED", clash)
    for backend in NAMES:
        yield from guarded(f"backend {backend}", functools.partial(_check_backend, backend))
    yield from guarded("CPU loops", _check_loops)
    try:
        drawn = "<svg" in workbench.parse(_DOUBLE).to_svg()
        yield correctness("Graphviz", drawn, "draws a graph")
    except WorkbenchError as error:
        yield Check("Graphviz", "absent", str(error))


def _check_loops() -> Iterator[Check]:
    try:
        kernels = dispatch.load_kernels()
    except WorkbenchError as error:
        yield Check("CPU loops", "absent", str(error))
        return
    if kernels is None:
        yield Check("CPU loops", "absent", "NUMBA_DISABLE_JIT is set")
        return
    from workbench.backends.numpy.loops import cache, processor
    from workbench.backends.numpy.loops.compiler import DECLARED

    x = np.arange(2 * MANY_ELEMENTS, dtype=np.float32)
    is_right = np.array_equal(workbench.parse(_DOUBLE).run(x)["y"], x + x)
    failures = [f"{loop.title}: {loop.failure}" for loop in DECLARED.values() if loop.failure]
    threads, products = kernels.TEAM.size, "tiles" if processor.MULTIPLIES_FAST else "BLAS"
    detail = f"{processor.LANES} lanes and {counted(threads, 'thread')} on {processor.NAME}"
    detail = failures[0] if failures else f"{detail}, products by {products}"
    yield correctness("CPU loops", is_right and not failures, detail)

    ready = sum(loop.is_on_disk for loop in DECLARED.values())
    detail = f"{ready} of {len(DECLARED)} are on disk"
    if ready == len(DECLARED):
        yield Check("compiled loops", "ok", detail)
    elif cache.WRITTEN_TO:
        advice = f"`workbench compile` puts the rest in {cache.WRITTEN_TO}"
        yield Check("compiled loops", "absent", f"{detail}; {advice}")
    else:
        yield Check("compiled loops", "absent", f"{detail}; set NUMBA_CACHE_DIR to keep the rest")


def _check_backend(backend: str) -> Iterator[Check]:
    name = f"backend {backend}"
    try:
        result = workbench.parse(_DOUBLE).run([1, 2], backend=backend)["y"].tolist()
    except WorkbenchError as error:
        yield Check(name, "absent", str(error))
        return
    facts = get_engine(backend).open().describe()
    where = facts.get("device", "the CPU")
    version = importlib.import_module(backend).__version__
    yield correctness(name, result == [2, 4], f"{version}, runs a model on {where}", **facts)
