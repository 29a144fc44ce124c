"""What is installed, and which backends and drawing tools work."""

import functools
import importlib.metadata
import platform
from collections.abc import Iterator

import workbench
from workbench.backends import NAMES
from workbench.backends.onnxruntime import installation_clash
from workbench.doctor.checks import Check, correctness, guarded
from workbench.errors import WorkbenchError
from workbench.runtime import get_engine

_PACKAGES = (
    "onnx", "numpy", "ml_dtypes", "numba", "sympy", "pandas", "matplotlib", "graphviz",
    "pygraphviz", "jupyterlab", "ipywidgets", "anywidget", "huggingface_hub",
)  # fmt: skip
_DOUBLE = "double (float[2] x) => (float[2] y) { y = Add(x, x) }"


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
    try:
        drawn = "<svg" in workbench.parse(_DOUBLE).to_svg()
        yield correctness("Graphviz", drawn, "draws a graph")
    except WorkbenchError as error:
        yield Check("Graphviz", "absent", str(error))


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
