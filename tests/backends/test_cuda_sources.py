"""What can be known of the CUDA backend without a GPU."""

import ast
import re
from pathlib import Path

import pytest

import workbench
from tests.support.strict_device import check_keywords, cupy
from workbench.backends.cupy.launch import COMPILE_OPTIONS, SOURCES, CupyNamespace
from workbench.ops import registry

PACKAGE = Path(workbench.__file__).parent
CUDA_FILES = sorted(SOURCES.glob("*.cu"))


def compile_to_ptx(path, architecture):
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(path.read_text(), path.name, (), ())
    try:
        nvrtc.compileProgram(program, [*COMPILE_OPTIONS, f"-arch=sm_{architecture}"])
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    assert nvrtc.getCUBIN(program)
    return nvrtc.getPTX(program).decode()


@pytest.mark.parametrize("path", CUDA_FILES, ids=lambda path: path.name)
def test_source_compiles_for_old_and_new_gpus_with_every_kernel_that_is_launched(path):
    from cupy_backends.cuda.libs import nvrtc

    oldest = max(70, min(nvrtc.getSupportedArchs()))
    launched = set(re.findall(rf'"{path.stem}\.(\w+)"', path.with_suffix(".py").read_text()))
    assert launched
    for architecture in (oldest, 90):
        entries = set(re.findall(r"\.entry (\w+)", compile_to_ptx(path, architecture)))
        assert launched <= entries


def uses_of_xp(path):
    """Each `xp.a.b` outside a host-only kernel, with the keywords that it is called with."""
    host_only = {operator.kernel.__name__ for operator in registry() if operator.host_only}
    for statement in ast.parse(path.read_text()).body:
        if getattr(statement, "name", None) in host_only:
            continue
        keywords = {
            node.func: [keyword.arg for keyword in node.keywords if keyword.arg]
            for node in ast.walk(statement)
            if isinstance(node, ast.Call)
        }
        for node in ast.walk(statement):
            if isinstance(node, ast.Attribute) and re.fullmatch(r"xp(\.\w+)+", ast.unparse(node)):
                yield ast.unparse(node).split(".")[1:], keywords.get(node, [])


def test_every_array_function_and_keyword_exists_in_cupy():
    folders = ("ops", "backends/cupy", "debug", "runtime")
    paths = [path for folder in folders for path in (PACKAGE / folder).rglob("*.py")]
    checked = set()
    for path in paths:
        for names, keywords in uses_of_xp(path):
            if hasattr(CupyNamespace, names[0]):
                continue
            function = cupy
            for name in names:
                assert hasattr(function, name), f"{path.name} uses xp.{'.'.join(names)}"
                function = getattr(function, name)
            check_keywords(function, names[-1], keywords)
            checked.add(names[-1])
    assert {"matmul", "where", "as_strided"} <= checked


def test_the_keyword_check_knows_what_cupy_lacks():
    with pytest.raises(TypeError, match="initial"):
        check_keywords(cupy.max, "max", ["initial"])
    with pytest.raises(TypeError, match="where"):
        check_keywords(cupy.add, "add", ["where"])
