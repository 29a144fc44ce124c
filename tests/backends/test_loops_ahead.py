"""Compiling before a run needs it: in a notebook's worker, and by `workbench compile`."""

import os
import subprocess
import sys

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import workbench as wb
from tests.support.cpu import LAYER, run_python
from tests.support.oracle import one_node
from workbench.backends.numpy import ahead, foresight
from workbench.backends.numpy.loops import cache
from workbench.backends.numpy.loops.compiler import DECLARED, Routine
from workbench.cli import main

# The workers of these tests know only the loops that `LAYER` needs, since each takes a second.
FEW_LOOPS = """
import sys
if "workbench.backends.numpy.worker" in sys.orig_argv or "compile" in sys.orig_argv:
    from workbench.backends.numpy import foresight
    for name in list(foresight.DECLARED):
        if not name.startswith("team") and "elements-add-float32" not in name:
            del foresight.DECLARED[name]
"""


@pytest.fixture
def folder(monkeypatch, tmp_path):
    """The cache of the processes that a test starts."""
    (tmp_path / "sitecustomize.py").write_text(FEW_LOOPS)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def started(monkeypatch):
    """What workers are asked for, in a notebook."""
    asked = []
    monkeypatch.setattr("workbench.model.in_notebook", lambda: True)
    monkeypatch.setattr(ahead, "start_worker", lambda needs, helpers: asked.append(needs))
    monkeypatch.setattr(ahead, "_asked", set())
    return asked


def test_in_a_notebook_a_run_finds_its_loops_ready_or_says_what_it_waits_for(folder):
    wait = """
        import threading
        [worker] = [thread for thread in threading.enumerate() if thread.name == "workbench-worker"]
        worker.join()
    """
    large = LAYER.replace("N,N", "512,512")
    other = "wb.parse('g (float[N] x) => (float[N] y) { y = Mul(x, x) }').run(x.ravel());"
    cells = [nbformat.v4.new_code_cell(code) for code in (large, wait, "assert is_right()", other)]
    shown = []

    class Client(NotebookClient):
        def process_message(self, message, *where):
            shown.append(message["content"].get("data", {}).get("text/plain"))
            return super().process_message(message, *where)

    *_, ready, waiting = Client(nbformat.v4.new_notebook(cells=cells)).execute().cells
    assert not ready.outputs
    assert "Compiling the loop 'map elements: multiply (float32)' for this processor…" in shown
    [line] = waiting.outputs
    assert "to compile 1 loop" in line.data["text/plain"]


def test_commands_at_once_leave_whole_files_and_nothing_to_compile(folder):
    command = [sys.executable, "-m", "workbench", "compile"]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    for process in both:
        assert process.communicate()[0].startswith("3 of 3 loops are ready")
        assert process.returncode == 0
    assert [file.suffix for file in folder.glob("*/*")] == [".nbc"] * 3
    assert "Compiling" not in run_python(LAYER, "assert is_right()").stderr


def test_a_worker_whose_parent_has_gone_stops(folder):
    parent = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    script = f"""
        import psutil, time
        from workbench.backends.numpy import worker
        from workbench.backends.numpy.loops import cache
        parent, write = psutil.Process({parent.pid}), cache.write

        def end_the_parent_and_write(*what):
            parent.kill()
            while parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.01)
            write(*what)

        cache.write = end_the_parent_and_write
        worker.main(parent.pid, None, 0)
    """
    with parent:
        run_python(script)
    assert len(list(folder.rglob("*.nbc"))) == 1


def test_the_command_says_when_it_can_keep_nothing(monkeypatch, capsys):
    monkeypatch.setattr(cache, "READ_FROM", [])
    monkeypatch.setattr(cache, "WRITTEN_TO", None)
    assert main(["compile"]) == 2
    assert "Set NUMBA_CACHE_DIR" in capsys.readouterr().err


@pytest.mark.filterwarnings("default")
def test_the_command_fails_with_a_loop(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(cache, "WRITTEN_TO", tmp_path)
    broken = Routine(lambda: undefined, "void()")  # noqa: F821
    monkeypatch.setattr(foresight, "DECLARED", {broken.name: broken})
    assert main(["compile"]) == 1
    out, err = capsys.readouterr()
    assert ("0 of 1 loop" in out, "did not compile" in err) == (True, True)


def test_a_quantized_product_is_foreseen_to_need_the_loops_of_bytes():
    def foreseen(op_type):
        return set(foresight.routines_for(ahead.Needs([op_type], ["uint8"])))

    assert foreseen("ConvInteger") <= foreseen("QLinearConv")
    assert foreseen("MatMulInteger") <= foreseen("QLinearMatMul")


def test_only_large_models_start_a_worker_and_those_alike_share_one(started):
    for name in wb.examples():
        wb.example(name)
    assert not started
    for _ in range(2):
        wb.parse("g (float[N,3,H,W] x) => (float16[N,3,H,W] y) { y = Cast<to = 10>(x) }")
    graph = wb.Graph()
    weight = graph.add_initializer("w", np.zeros((600, 600), np.int8))
    graph.add_output(graph.add_node("Neg", [weight]).outputs[0])
    wb.load(wb.Model(graph).to_onnx())
    assert started == [(("Cast",), ("float16", "float32")), (("Neg",), ("int8",))]


def test_a_script_starts_no_worker(started, monkeypatch):
    monkeypatch.setattr("workbench.model.in_notebook", lambda: False)
    wb.parse("g (float[512,512] x) => (float[512,512] y) { y = Relu(x) }")
    assert not started


def foreseen(op_type, dtype):
    proto, _ = one_node(op_type, [np.zeros((2, 2), dtype)])
    routines = foresight.routines_for(ahead.Needs.of([wb.load(proto).program]))
    return {routine.title for routine in routines}


def test_a_model_gets_the_loops_of_its_own_operators_and_types():
    softmax, sigmoid = "softmax (float32)", "map elements: sigmoid (float32)"
    halved = "map elements: sigmoid (float16, float32)"
    watched = {softmax, sigmoid, halved, "lead threads"}
    assert foreseen("Softmax", "f4") & watched == {softmax, "lead threads"}
    assert foreseen("Sigmoid", "f4") & watched == {sigmoid, "lead threads"}
    assert halved in foreseen("Sigmoid", "f2")


def test_everything_is_every_declared_loop():
    assert set(foresight.routines_for(None)) == set(DECLARED.values())
