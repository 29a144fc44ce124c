"""Whatever is wrong with the cache, the compiler or the interpreter, a run stays right."""

import os
import shutil
from pathlib import Path

import pytest

import workbench as wb
from tests.support.cpu import LAYER, run_python
from workbench.backends.numpy import dispatch
from workbench.backends.numpy.loops import assumptions, cache
from workbench.backends.numpy.loops.launch import loop
from workbench.backends.numpy.loops.maps import Map
from workbench.errors import BackendError

NAME_OF_A_FILE = """
from workbench.backends.numpy.loops import cache
print(cache.file_name("sum"))
"""


def compiled_by_a_run(folder, *before):
    done = run_python(*before, LAYER, "assert is_right()", NUMBA_CACHE_DIR=str(folder))
    return done.stderr.count("Compiling the loop")


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    assert compiled_by_a_run(folder) == len(list(folder.rglob("*.nbc"))) >= 3
    return folder


@pytest.fixture
def folder(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "cache")


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "READ_FROM", [tmp_path])
    monkeypatch.setattr(cache, "WRITTEN_TO", tmp_path)
    return tmp_path


def test_damaged_files_are_compiled_again_once(folder):
    zeroed, truncated, *_ = sorted(folder.rglob("*.nbc"))
    code = bytearray(zeroed.read_bytes())
    code[len(code) // 8 : len(code) // 8 + 512] = bytes(512)
    zeroed.write_bytes(code)
    os.truncate(truncated, truncated.stat().st_size // 2)
    assert compiled_by_a_run(folder) == 2
    assert compiled_by_a_run(folder) == 0


def test_no_altered_file_is_ever_read(empty_cache):
    cache.write("sum", b"its code")
    cache.write("product", b"another's")
    file, other = (empty_cache / cache.file_name(name) for name in ("sum", "product"))
    whole = file.read_bytes()
    assert cache.read("sum") == b"its code"
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    cut = [whole[:length] for length in range(len(whole))]
    for altered in [*flipped, *cut, whole + b"\0", other.read_bytes()]:
        file.write_bytes(altered)
        assert cache.read("sum") is None


def test_only_old_files_of_other_versions_are_deleted(empty_cache):
    kept = ["sum.zen.recent.nbc", cache.file_name("sum").replace("sum.", "sum.another-")]
    for name in [*kept, "sum.zen.old.nbc"]:
        (empty_cache / name).touch()
        if "recent" not in name:
            os.utime(empty_cache / name, (0, 0))
    cache.write("sum", b"")
    assert {file.name for file in empty_cache.iterdir()} == {*kept, cache.file_name("sum")}


def test_processors_of_one_name_with_other_features_have_other_files():
    names = {
        run_python(NAME_OF_A_FILE, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=features).stdout
        for features in ("+fma", "-fma")
    }
    assert len(names) == 2


def test_an_edit_to_a_file_that_loops_take_a_constant_from_renames_their_files(tmp_path):
    unneeded = shutil.ignore_patterns("__pycache__", "static", "*.onnx")
    package = shutil.copytree(Path(wb.__file__).parent, tmp_path / "workbench", ignore=unneeded)
    use_the_copy = f"import sys; sys.path.insert(0, {str(tmp_path)!r})"
    assert run_python(use_the_copy, NAME_OF_A_FILE).stdout.strip() == cache.file_name("sum")
    with (package / "backends/numpy/buffers.py").open("a") as source:
        source.write("CACHE_LINE = 128\n")
    assert run_python(use_the_copy, NAME_OF_A_FILE).stdout.strip() != cache.file_name("sum")


READ_ONLY = """
import tempfile
def refuse(**where):
    raise PermissionError  # A mode would not stop root.
tempfile.TemporaryFile = refuse
"""


def test_a_read_only_folder_is_read_and_what_it_lacks_is_compiled_in_memory(folder, tmp_path):
    (lacking := max(folder.rglob("*.nbc"))).unlink()
    no_other_folder = """
        from workbench.backends.numpy.loops import cache
        assert cache.WRITTEN_TO is None
        del cache.READ_FROM[1:]
    """
    assert compiled_by_a_run(folder, READ_ONLY, no_other_folder) == 1
    assert not lacking.exists()


def test_a_folder_that_cannot_be_made_gives_way_to_the_next(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache.numba.config, "CACHE_DIR", str(tmp_path / "file"))
    read_from, written_to = cache.folders()
    assert written_to == read_from[-1] != read_from[0]


def test_each_loop_that_does_not_compile_warns_once_and_steps_aside(folder):
    script = """
        import warnings, numba
        attempts = []
        numba.cfunc = lambda *signature, **options: attempts.append(1) or 1 / 0
        model = wb.parse('''<ir_version: 10, opset_import: ["" : 21]>
            g (float[N,N] x) => (float[N,N] twice, float[N,N] square, float16[N,N] half) {
                twice = Add(x, x)
                two = Constant<value_float = 2.0>()
                square = Pow(x, two)
                less = Sub(x, x)
                half = Cast<to = 10>(less)
            }''')
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for size in (512, 512, 300):
                part = x[:size, :size]
                twice, square, half = model.run({"x": part}).values()
                assert (twice == 2 * part).all() and (square == part**2).all() and not half.any()
        assert len(attempts) == 3
        for warning in caught:
            print(warning.category.__name__, warning.message)
    """
    said = run_python(LAYER, script, NUMBA_CACHE_DIR=str(folder)).stdout.splitlines()
    for line, name in zip(said, ["square", "subtract", "identity"], strict=True):
        assert all(word in line for word in ("WorkbenchWarning", name, "ZeroDivision", "portable"))


def test_a_numba_whose_insides_have_changed_is_done_without():
    change = "import numba.extending; numba.extending.lower_builtin = None"
    assert "run slowly" in run_python(change, LAYER, "assert is_right()").stderr


@pytest.mark.parametrize("shift", [8, -8, 1 << 40])
@pytest.mark.parametrize(("offset", "kind"), [("TUPLE_ITEMS", "tuple"), ("ARRAY_DATA", "array")])
def test_no_loop_runs_where_objects_are_laid_out_otherwise(monkeypatch, offset, kind, shift):
    assert dispatch.load_kernels()
    monkeypatch.setattr(assumptions, offset, getattr(assumptions, offset) + shift)
    with pytest.raises(BackendError, match=f"not safe here.*{kind}"):
        dispatch.load_kernels()


def test_a_declaration_names_only_the_pointers_of_its_job():
    with pytest.raises(TypeError, match="Map has no pointer 'width'"):
        loop(Map, "a width: T")(lambda jobs, task, scratch: None)
