import json
import pickle

import numpy as np
import onnxruntime
import pytest

import workbench as wb
from tests.support.variants import batch, network
from workbench.backends import onnxruntime as backend
from workbench.errors import BackendError, InputError

CPU = "CPUExecutionProvider"
needs_idle_provider = pytest.mark.skipif(
    "AzureExecutionProvider" not in onnxruntime.get_available_providers(),
    reason="Azure's provider is the one that starts and takes no node",
)


@pytest.fixture
def sessions(monkeypatch):
    """The options and keywords of each session that is made."""
    made, real = [], onnxruntime.InferenceSession

    def spy(model, options, **keywords):
        made.append((options, keywords))
        return real(model, options, **keywords)

    monkeypatch.setattr(onnxruntime, "InferenceSession", spy)
    return made


@pytest.mark.parametrize(
    "use",
    [
        lambda model, engine: model.run(batch(), backend=engine),
        lambda model, engine: wb.compare(model, engine, batch()),
    ],
)
def test_every_session_gets_the_settings(use, sessions):
    use(network(), wb.OnnxRuntime(3, [("cpu", {"a": 1})], "basic", ["ConstantFolding"]))
    assert sessions
    for options, keywords in sessions:
        assert options.intra_op_num_threads == 3
        assert options.graph_optimization_level.name == "ORT_ENABLE_BASIC"
        assert keywords["providers"] == [(CPU, {"a": "1"})]
        assert keywords["disabled_optimizers"] == {"ConstantFolding"}


def test_settings_are_values_that_results_record():
    engine = wb.OnnxRuntime(1, [("cpu", {"a": 1})], "basic", {"ConstantFolding"})
    assert len({engine, pickle.loads(pickle.dumps(engine))}) == 1
    assert wb.OnnxRuntime(**json.loads(json.dumps(engine.to_dict()))) == engine
    assert wb.OnnxRuntime().name == "onnxruntime"
    engines = [wb.OnnxRuntime(threads=n) for n in (1, 2)]
    timings = wb.sweep(wb.example("chain"), backends=engines, budget=0)
    names = ["onnxruntime(threads=1)", "onnxruntime(threads=2)"]
    assert timings.table()["backend"].tolist() == names
    (machine,) = timings.machines
    assert [machine["threads"][name] for name in names] == [1, 2]
    assert machine["settings"][names[1]] == {
        "threads": 2,
        "providers": [CPU],
        "optimization": "all",
        "disabled_optimizers": [],
    }


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"threads": 0}, "from 1 up"),
        ({"threads": 1.5}, "from 1 up"),
        ({"optimization": "extend"}, "'extended'"),
        ({"providers": []}, "list of names"),
        ({"providers": [3]}, "list of names"),
        ({"disabled_optimizers": [3]}, "list of names"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        wb.OnnxRuntime(**settings)


@pytest.mark.parametrize("tool", ["debug", "find_nan"])
def test_a_tool_that_steps_explains_why_it_cannot_use_it(tool):
    with pytest.raises(BackendError, match="runs a model as a whole"):
        getattr(network(), tool)(batch(), backend=wb.OnnxRuntime(threads=1))


def test_an_absent_provider_is_named():
    engine = wb.OnnxRuntime(providers=["QNNExecutionProvider", CPU])
    with pytest.raises(BackendError, match=f"no provider 'QNNExecutionProvider', only .*{CPU}"):
        network().run(batch(), backend=engine)


@needs_idle_provider
def test_a_provider_that_does_not_start_is_named(monkeypatch):
    monkeypatch.setattr(onnxruntime.InferenceSession, "get_providers", lambda _: [CPU])
    with pytest.raises(BackendError, match="could not start 'AzureExecutionProvider'"):
        wb.compare(network(), wb.OnnxRuntime(providers=["azure", "cpu"]), batch())


@needs_idle_provider
def test_a_whole_model_falls_to_the_cpu_only_by_consent():
    with pytest.raises(BackendError, match=r"No node .* runs on 'AzureExecutionProvider'"):
        network().run(batch(), backend=wb.OnnxRuntime(providers="azure"))
    result = network().run(batch(), backend=wb.OnnxRuntime(providers=["azure", "cpu"]))
    np.testing.assert_allclose(result["a2"], network().run(batch())["a2"], atol=1e-5)


def test_a_misspelt_optimizer_is_warned_of():
    with pytest.warns(wb.WorkbenchWarning, match="Did you mean 'MatmulTransposeFusion'"):
        wb.OnnxRuntime(disabled_optimizers="MatMulTransposeFusion").open()


def test_only_the_latest_session_with_other_outputs_is_kept(sessions):
    model = network()
    for outputs in [None, ["a0"], ["a0"], ["a1"], None, ["a0"]]:
        model.run(batch(), outputs=outputs, backend="onnxruntime")
    assert len(sessions) == 4


def test_builds_that_overwrite_each_other_are_reported(monkeypatch):
    builds = {"onnxruntime": ["onnxruntime-gpu"]}
    monkeypatch.setattr("importlib.metadata.packages_distributions", lambda: builds)
    assert backend.installation_clash() == ""
    builds["onnxruntime"].append("onnxruntime")
    assert backend.installation_clash().endswith(
        "pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu"
    )
