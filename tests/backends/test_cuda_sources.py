"""What can be known of the CUDA backend without a GPU."""

import ast
import re
from pathlib import Path

import pytest

import workbench
from tests.support.strict_device import check_keywords, cupy
from workbench.backends.cupy.launch import COMPILE_OPTIONS, ELEMENTS, SOURCES, source_of
from workbench.backends.device import DeviceNamespace
from workbench.ops import registry

PACKAGE = Path(workbench.__file__).parent
CUDA_FILES = sorted(SOURCES.glob("*.cu"))


def compile_to_ptx(path, dtype, architecture):
    from cuda.pathfinder import find_nvidia_header_directory
    from cupy_backends.cuda.libs import nvrtc

    headers = find_nvidia_header_directory("cudart")
    options = [*COMPILE_OPTIONS, f"-arch=sm_{architecture}", f"-I{headers}"]
    program = nvrtc.createProgram(source_of(path.stem, dtype), path.name, (), ())
    try:
        nvrtc.compileProgram(program, options)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    assert nvrtc.getCUBIN(program)
    return nvrtc.getPTX(program).decode()


@pytest.mark.parametrize("dtype", ELEMENTS, ids=str)
@pytest.mark.parametrize("path", CUDA_FILES, ids=lambda path: path.name)
def test_source_compiles_for_old_and_new_gpus_with_every_kernel_that_is_launched(path, dtype):
    from cupy_backends.cuda.libs import nvrtc

    oldest = max(70, min(nvrtc.getSupportedArchs()))
    launched = set(re.findall(rf'"{path.stem}\.(\w+)"', path.with_suffix(".py").read_text()))
    assert launched
    for architecture in (oldest, 90):
        ptx = compile_to_ptx(path, dtype, architecture)
        assert launched <= set(re.findall(r"\.entry (\w+)", ptx))


@pytest.mark.parametrize("dtype", ELEMENTS, ids=str)
def test_elementwise_kernels_store_sixteen_bytes_at_a_time(dtype):
    ptx = compile_to_ptx(SOURCES / "elementwise.cu", dtype, 90)
    stores = re.findall(r"st\.global(?:\.v(\d))?\.[a-z](\d+)", ptx)
    assert {int(count or 1) * int(bits) for count, bits in stores} == {128}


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
            if hasattr(DeviceNamespace, names[0]) or names[0] in ("launch", "cublas"):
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
