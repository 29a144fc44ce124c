import dataclasses
import multiprocessing
import os
import pickle
import types
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import onnx
import pandas as pd
import pytest

import workbench as wb
from tests.support.variants import batch, blamed, chain, network, peak_bytes, scaled
from workbench.errors import ExecutionError, InputError
from workbench.support import parallel, progress

MODEL = network()
OTHER = scaled(MODEL, w1=1.01, w2=1.05)
FEEDS = [batch(seed, rows=seed + 1) for seed in range(12)]


def assert_same_findings(diff, expected):
    assert blamed(diff) == blamed(expected)
    # Rows in another batch are rounded otherwise, which shows in the figure nearest to zero.
    tables = (each.table().drop(columns="max_rel_error") for each in (diff, expected))
    pd.testing.assert_frame_equal(*tables, rtol=1e-3)


def test_a_stream_gives_the_figures_of_all_its_rows_together():
    diff = wb.compare(MODEL, OTHER, iter(FEEDS))
    assert diff.feed_count == 12
    assert_same_findings(diff, wb.compare(MODEL, OTHER, np.concatenate([f["x"] for f in FEEDS])))


def test_a_feed_may_be_a_file_an_array_or_a_nested_list(tmp_path):
    path, x = tmp_path / "feed.npz", batch()["x"]
    np.savez(path, x=x)
    expected = wb.compare(MODEL, OTHER, {"x": x})
    for inputs in (path, str(path), np.load(path), x, x.tolist(), [x], [str(path)], (path,)):
        assert wb.compare(MODEL, OTHER, inputs).to_dict() == expected.to_dict()


def test_a_list_of_arrays_is_one_feed_for_a_sequence_input():
    model = chain("y = ConcatFromSequence<axis=0>(x)", inputs="seq(float[M]) x")
    arrays = [np.ones(2, np.float32)] * 3
    assert wb.compare(model, model, arrays).feed_count == 1
    assert wb.compare(model, model, [{"x": arrays}] * 2).feed_count == 2


def test_one_bad_feed_among_many_is_found_and_kept_though_its_buffer_is_reused():
    def feeds(buffer):
        for item in (1, 2, -3, 4):
            buffer[:] = item
            yield {"x": buffer}

    diff = wb.compare(chain("y = Abs(x)"), chain("y = Relu(x)"), feeds(np.zeros(1, np.float32)))
    assert "on 1 of 4 feeds" in diff.verdict
    assert diff.tensors("y") == ([3], [0], [0])


@pytest.mark.parametrize("empty", [[], iter([])])
def test_an_empty_stream_is_not_agreement(empty):
    with pytest.raises(InputError, match="empty"):
        wb.compare(MODEL, MODEL, empty)


def test_a_wrong_feed_says_how_far_the_stream_got():
    with pytest.raises(InputError, match="'x' has shape") as caught:
        wb.compare(MODEL, MODEL, [*FEEDS[:2], batch(width=3)])
    assert "first 2 feeds" in caught.value.__notes__[0]


def test_ctrl_c_keeps_the_feeds_that_were_finished():
    def interrupted(count):
        yield from FEEDS[:count]
        raise KeyboardInterrupt

    diff = wb.compare(MODEL, OTHER, interrupted(2))
    assert diff.notes[0].startswith("Interrupted")
    assert_same_findings(diff, wb.compare(MODEL, OTHER, FEEDS[:2]))
    with pytest.raises(KeyboardInterrupt):
        wb.compare(MODEL, OTHER, interrupted(0))


def test_a_stream_has_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    wb.compare(MODEL, MODEL, FEEDS[0])
    assert capsys.readouterr().err == ""
    wb.compare(MODEL, MODEL, FEEDS)
    log = capsys.readouterr().err
    assert "12/12" in log
    assert log.endswith("\n")


def test_memory_grows_with_neither_the_depth_nor_the_feeds():
    def chain_of(depth):
        lines = " ".join(f"v{index + 1} = Neg(v{index})" for index in range(depth))
        return chain(lines, f"float[N] v{depth}", "float[N] v0")

    size = 1 << 20
    model, feeds = chain_of(40), (np.ones(size // 4, np.float32) for _ in range(3))
    wb.compare(model, model, np.ones(size // 4, np.float32))  # Large arrays load the loops.
    assert peak_bytes(lambda: wb.compare(model, model.copy(), feeds)) < 20 * size
    model, feeds = chain_of(1), (np.ones(size // 4, np.float32) for _ in range(40))
    assert peak_bytes(lambda: wb.compare(model, model.copy(), feeds)) < 20 * size


def test_threads_find_the_same_and_read_only_a_little_ahead(monkeypatch):
    done, ahead = [], []
    work = parallel._work
    monkeypatch.setattr(parallel, "_work", lambda *args: (work(*args), done.append(1))[0])

    def feeds():
        for number, feed in enumerate(FEEDS):
            ahead.append(number - len(done))
            yield feed

    with ThreadPoolExecutor(2) as pool:
        diff = wb.compare(MODEL, OTHER, feeds(), executor=pool)
    assert diff.to_dict() == wb.compare(MODEL, OTHER, FEEDS).to_dict()
    assert max(ahead) < 4


def test_tasks_for_other_processes_do_not_carry_the_models():
    class Weighing(ProcessPoolExecutor):
        def submit(self, function, *arguments):
            sizes.append(len(pickle.dumps(arguments)))
            return super().submit(function, *arguments)

    sizes, model = [], network(width=128)
    other, feeds = scaled(model, w1=1.01), [batch(seed, width=128) for seed in range(5)]
    with Weighing(1, multiprocessing.get_context("spawn")) as pool:
        diff = wb.compare(model, other, feeds, executor=pool)
    assert_same_findings(diff, wb.compare(model, other, feeds))
    assert max(sizes) < 128 * 128


def test_a_worker_that_does_not_see_the_file_is_sent_the_models_once(monkeypatch, tmp_path):
    class FarAway(Executor):
        def submit(self, function, job, source):
            sent.append(isinstance(source, bytes))
            source = tmp_path / "absent" if isinstance(source, os.PathLike) else source
            future = Future()
            future.set_result(function(dataclasses.replace(job, token=f"far {job.token}"), source))
            return future

    sent = []
    diff = wb.compare(MODEL, OTHER, FEEDS, executor=FarAway())
    assert_same_findings(diff, wb.compare(MODEL, OTHER, FEEDS))
    assert sum(sent) == 1


def test_a_crash_of_a_worker_is_reported():
    class Broken(Executor):
        def submit(self, *_):
            future = Future()
            future.set_exception(OSError("gone"))
            return future

    with pytest.raises(ExecutionError, match="A worker failed: OSError: gone"):
        wb.compare(MODEL, OTHER, FEEDS, executor=Broken())


def test_a_dask_cluster_shares_the_feeds_and_each_worker_loads_the_models_once():
    from distributed import Client, LocalCluster

    def count_loads():
        from workbench.support import parallel

        parallel.loads = []
        parallel.pickle = types.SimpleNamespace(
            loads=lambda data: (parallel.loads.append(1), pickle.loads(data))[1]
        )

    def loads():
        from workbench.support import parallel

        return len(parallel.loads)

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        client.run(count_loads)
        diff = wb.compare(MODEL, OTHER, iter(FEEDS), executor=client.get_executor())
        assert list(client.run(loads).values()) == [1, 1]
        with pytest.raises(InputError, match="'x' has shape"):
            wb.compare(MODEL, OTHER, [batch(width=3)], executor=client.get_executor())
        with pytest.raises(InputError, match=r"client.get_executor\(\)"):
            wb.compare(MODEL, OTHER, FEEDS, executor=client)
    assert diff.feed_count == 12
    assert_same_findings(diff, wb.compare(MODEL, OTHER, FEEDS))


def test_a_list_of_test_data_folders_is_a_stream(tmp_path):
    folders = [tmp_path / f"test_data_set_{number}" for number in range(2)]
    for folder in folders:
        folder.mkdir()
        onnx.save_tensor(
            onnx.numpy_helper.from_array(np.ones(2, np.float32)), folder / "input_0.pb"
        )
    model = wb.parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    assert wb.compare(model, model, list(map(str, folders))).feed_count == 2
