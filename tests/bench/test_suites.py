import subprocess
import sys

import numpy as np
import pytest

import workbench as wb
from tests.support.results import registered
from workbench.bench.suites import arrays as array_suites
from workbench.bench.suites import models as model_suite
from workbench.errors import BackendError, InputError
from workbench.timing.machine import describe_machine

BOTH = ["onnxruntime", "numpy"]


@pytest.mark.parametrize(
    ("name", "column", "work"),
    [
        ("elementwise", "gb_per_second", 12),  # two reads and a write of 4 bytes
        ("reduction", "gb_per_second", 4),
        ("dot", "gflop_per_second", 200),  # 2 × 100 × 100 × size / 100
    ],
)
def test_array_suites_give_a_row_for_each_point_in_the_order_asked_for(name, column, work):
    table = wb.benchmark(name, backends=BOTH, sizes=[10**4, 1e3], budget=0).table()
    assert list(zip(table["backend"], table["size"], strict=True)) == [
        (backend, size) for backend in BOTH for size in (10_000, 1000)
    ]
    np.testing.assert_allclose(table[column] * table["seconds"], work * table["size"] / 1e9)
    assert (table["q1_seconds"] <= table["seconds"]).all()
    assert (table["seconds"] <= table["q3_seconds"]).all()
    assert (table["error"] < 1e-5).all()


@pytest.mark.parametrize(
    ("name", "op_type", "wrong"),
    [
        ("elementwise", "Add", lambda xp, a, b: (a + b).astype("float16").astype("float32")),
        ("elementwise", "Add", lambda xp, a, b: a + b * np.nan),
        ("reduction", "ReduceSum", lambda xp, a, **attributes: a[:-100].sum(keepdims=True)),
        ("dot", "MatMul", lambda xp, a, b: a[:, 1:] @ b[1:]),
    ],
)
def test_a_kernel_whose_result_is_wrong_gets_no_time(name, op_type, wrong):
    with registered(op_type, wrong):
        timings = wb.benchmark(name, backends=BOTH, sizes=[10**5], budget=0)
    assert list(timings.table()["backend"]) == ["onnxruntime"]
    assert "Skipped numpy at size=100,000: its result is wrong" in timings.notes[0]


def test_a_size_that_does_not_fit_is_skipped_with_a_note():
    timings = wb.benchmark("elementwise", sizes=[10**14, 100], budget=0)
    assert list(timings.table()["size"]) == [100]
    assert "size=100,000,000,000,000: it needs 1.07 PiB of memory" in timings.notes[0]


def test_running_out_of_memory_on_a_device_is_a_note_too(monkeypatch):
    def full(*arguments):
        raise MemoryError("Out of memory allocating 400 bytes")

    monkeypatch.setattr(array_suites, "kernel_task", full)
    timings = wb.benchmark("reduction", sizes=[100], budget=0)
    assert timings.table().empty
    assert "seconds" in timings.table()
    assert "does not fit in memory" in str(timings)


def test_remove_node_times_all_and_one_beside_onnx_ir(monkeypatch):
    sizes, remove = [], wb.Graph.remove_node

    def counting(graph, node):
        sizes.append(len(graph.nodes))
        remove(graph, node)

    monkeypatch.setattr(wb.Graph, "remove_node", counting)
    table = wb.benchmark("remove_node", sizes=[3], budget=0).table()
    assert list(zip(table["library"], table["remove"], strict=True)) == [
        (library, case)
        for library in ("workbench", "onnx-ir")
        for case in ("all in order", "one from a fresh copy")
    ]
    assert sizes == [3, 2, 1] * 4 + [3] * 8  # Each has a warm-up.


def test_extract_subtree_takes_the_middle_child_at_each_fan_out(monkeypatch):
    taken, take = set(), wb.BufferTree.take

    def recording(tree, index):
        taken.add((len(tree), index))
        return take(tree, index)

    monkeypatch.setattr(wb.BufferTree, "take", recording)
    table = wb.benchmark("extract_subtree", budget=0).table()
    assert table.groupby("depth")["fan_out"].apply(list).to_dict() == {
        1: [4, 8, 32, 64, 128, 256, 512],
        2: [4, 8, 32, 64, 128],
    }
    assert taken >= {(4, 2), (512, 256)}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(model_suite.openvino, "is_installed", lambda: False)
    text = "g (float[batch, seq_len] x) => (float[batch, seq_len] y) { y = Relu(x) }"
    wb.parse(text).save(tmp_path / "relu.onnx")
    return tmp_path


def test_models_race_three_engines_on_equal_threads(folder):
    timings = wb.benchmark("models", folder=folder, budget=0)
    table = timings.table().set_index("backend")
    assert list(table.index) == ["numpy", "onnxruntime", "onnx.reference"]
    assert table.loc["onnxruntime", "speedup"] == 1
    (machine,) = timings.machines
    assert machine["threads"]["onnxruntime"] == machine["threads"]["blas"]
    assert "numpy takes" in timings.summary[0]


def test_a_model_gets_its_stored_inputs_or_else_128_tokens(folder):
    shapes = set()
    with registered("Relu", lambda xp, x: shapes.add(x.shape) or x):
        wb.benchmark("models", folder=folder, budget=0)
        assert shapes == {(1, 128)}
        np.savez(folder / "relu.npz", x=np.zeros((2, 3), np.float32))
        wb.benchmark("models", folder=folder, budget=0)
    assert shapes == {(1, 128), (2, 3)}


def test_a_model_that_an_engine_cannot_run_gets_a_note(folder):
    header = '<ir_version: 10, opset_import: ["" : 21, "my" : 1]>'
    wb.parse(f"{header} g (float[2] x) => (float[2] y) {{ y = my.Own(x) }}").save(
        folder / "own.onnx"
    )
    (folder / "broken.onnx").write_text("<html>")
    with registered("Own", lambda xp, x: x, domain="my"):
        timings = wb.benchmark("models", folder=folder, budget=0)
    assert timings.table().groupby("model").size().to_dict() == {"own": 1, "relu": 3}
    assert [note.partition(":")[0] for note in timings.notes[:3]] == [
        "Skipped model=broken",
        "Skipped onnxruntime at model=own",
        "Skipped onnx.reference at model=own",
    ]


def test_models_go_on_without_onnx_runtime(folder, monkeypatch):
    monkeypatch.setattr(model_suite.onnxruntime, "is_installed", lambda: False)
    timings = wb.benchmark("models", folder=folder, budget=0)
    assert list(timings.table()["backend"]) == ["numpy", "onnx.reference"]
    assert "pip install onnxruntime" in timings.notes[0]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("matmul", {}, "no benchmark named 'matmul'.*'dot'"),
        ("dot", {"backends": ["cuda"]}, "no backend named 'cuda'"),
        ("dot", {"backends": []}, "list of backends"),
        ("dot", {"sizes": []}, "at least one size"),
        ("dot", {"sizes": [0]}, "whole number"),
        ("dot", {"sizes": [1.5]}, "whole number"),
        ("dot", {"sizes": [float("nan")]}, "whole number"),
        ("dot", {"sizes": "100"}, "whole number"),
        ("dot", {"folder": "."}, "takes no folder"),
        ("dot", {"executor": 4}, "concurrent.futures.Executor"),
        ("remove_node", {"backends": ["onnxruntime"]}, "takes no backends"),
        ("models", {}, "takes a folder"),
        ("models", {"folder": "no/such/folder"}, "not a folder"),
    ],
)
def test_bad_arguments_are_named(name, options, message):
    with pytest.raises(InputError, match=message):
        wb.benchmark(name, **options)


def test_a_missing_backend_is_an_error_and_not_a_note(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(BackendError, match="pip install onnxruntime"):
        wb.benchmark("dot", backends=BOTH, sizes=[100], background=True)


def test_measuring_printing_and_saving_need_no_notebook_packages(tmp_path):
    script = """
import sys
blocked = "pandas matplotlib tqdm ipywidgets anywidget IPython graphviz pygraphviz"
sys.modules.update(dict.fromkeys(blocked.split()))
import workbench as wb
model = wb.example("chain")
for result in wb.benchmark("dot", sizes=[100], budget=0), model.profile(budget=0):
    result.save("result.csv")
    result.save("result.json")
    assert str(wb.load_results("result.json")) == str(result)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_loading_numba_does_not_look_like_a_change_of_machine(monkeypatch):
    import numba

    monkeypatch.delitem(sys.modules, "numba")
    before = describe_machine()
    monkeypatch.setitem(sys.modules, "numba", numba)
    assert describe_machine() == before


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("reduction", "size (elements in each operand)"),
        ("remove_node", "size (nodes)"),
        ("extract_subtree", "fan_out (children of each branch)"),
    ],
)
def test_a_suite_names_the_unit_of_its_axis_also_once_it_is_saved(name, label):
    timings = wb.benchmark(name, sizes=[2, 3, 4], budget=0)
    for each in timings, timings.from_dict(timings.to_dict()):
        assert each.plot().axes[0].get_xlabel() == label
