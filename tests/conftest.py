import pytest
from hypothesis import HealthCheck, settings

import workbench as wb
from tests.support.environment import hub_file

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

HUB_FIXTURES = {"minilm", "minilm_int8", "piper"}


def pytest_ignore_collect(collection_path, config):
    """`-m gpu` imports no other tests, whose packages a server may lack."""
    if config.option.markexpr == "gpu" and collection_path.match("test_*.py"):
        return "pytest.mark.gpu" not in collection_path.read_text(encoding="utf-8") or None
    return None


def pytest_collection_modifyitems(items):
    for item in items:
        if HUB_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.hub)
        if "lab_server" in item.fixturenames:
            item.add_marker(pytest.mark.browser)
    # Playwright keeps an event loop running until the end, which Dask and nbclient cannot share.
    items.sort(key=lambda item: "lab_server" in item.fixturenames)


@pytest.fixture(scope="session")
def lab_server(tmp_path_factory):
    from tests.support.lab import running_lab

    with running_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab(lab_server):
    yield lab_server
    lab_server.close_notebooks()


# The models are shared by all tests: edit a copy().


@pytest.fixture(scope="session")
def minilm():
    return wb.load(hub_file("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


@pytest.fixture(scope="session")
def minilm_int8():
    return wb.load(hub_file("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"))


@pytest.fixture(scope="session")
def piper():
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return wb.load(hub_file("rhasspy/piper-voices", voice))
