import shutil

import huggingface_hub
import pytest

import workbench as wb
from tests.support.files import export, fill_of
from workbench.errors import LoadError
from workbench.io import beside

COMMIT = "c0ffee" + "0" * 34


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model").mkdir()
    return export(tmp_path / "model" / "m.onnx")


@pytest.fixture
def hub(path, tmp_path, monkeypatch):
    """A repository holding onnx/m.onnx, downloaded file by file into a cache like the hub's."""
    repo = tmp_path / "cache" / "models--owner--repo"
    (repo / "blobs").mkdir(parents=True)
    (repo / "snapshots" / COMMIT / "onnx").mkdir(parents=True)
    (repo / "refs").mkdir()
    (repo / "refs/main").write_text(COMMIT)
    requests = []

    def download(repo_id, name, revision, **options):
        requests.append((repo_id, name, revision, *options.values()))
        source, link = path.parent / name.removeprefix("onnx/"), repo / "snapshots" / COMMIT / name
        if not source.exists():
            raise huggingface_hub.errors.EntryNotFoundError(name)
        shutil.copy(source, repo / "blobs" / f"hash{len(requests)}")
        link.symlink_to(f"../../../blobs/hash{len(requests)}")
        return str(link)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda *_, **__: ["onnx/m.onnx", "a"])
    return requests


@pytest.mark.parametrize("file", ["/onnx/m.onnx", ""])
def test_the_hub_brings_the_external_data_of_the_same_commit(hub, file):
    assert fill_of(wb.load(f"hf://owner/repo@v2{file}")) == 1
    assert hub == [
        ("owner/repo", "onnx/m.onnx", "v2"),
        ("owner/repo", "onnx/weights.bin", COMMIT),
    ]


def test_a_file_that_the_hub_lacks_is_named(hub):
    with pytest.raises(LoadError, match=r"hf://owner/repo/nope\.onnx.*no such file"):
        wb.load("hf://owner/repo/nope.onnx")


def test_a_link_from_the_cache_to_anywhere_but_its_blobs_is_refused(hub, path, tmp_path):
    wb.load("hf://owner/repo/onnx/m.onnx")
    (link,) = tmp_path.glob("cache/*/snapshots/*/onnx/weights.bin")
    link.unlink()
    link.symlink_to(path.with_name("weights.bin"))
    with pytest.raises(LoadError, match="a link that leaves"):
        wb.load(link.with_name("m.onnx"))


def test_a_real_model_loads_from_the_hub(minilm):
    assert len(wb.load("hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx").graph.nodes) == 637


@pytest.mark.parametrize(
    ("address", "asked"),
    [
        ("owner/repo@refs/pr/1/onnx/m.onnx", ["refs/pr/1"]),
        ("owner/repo@refs%2Fpr%2F1/onnx/m.onnx", ["refs/pr/1"]),
        ("owner/repo@refs/pr/1", ["refs/pr/1"]),
        ("models/owner/repo/onnx/m.onnx", [None]),
        ("owner/repo/", [None]),
        ("spaces/owner/repo@v2/onnx/m.onnx", ["v2", "space"]),
    ],
)
def test_an_address_means_what_it_does_to_the_hub(hub, address, asked):
    assert fill_of(wb.load(f"hf://{address}")) == 1
    assert hub[0] == ("owner/repo", "onnx/m.onnx", *asked)


def test_weights_that_the_repository_lacks_leave_a_graph_and_a_warning(hub, path):
    path.with_name("weights.bin").unlink()
    with pytest.warns(wb.WorkbenchWarning, match=r"lacks 'weights\.bin'"):
        assert len(wb.load("hf://owner/repo").graph.nodes) == 2


def test_files_beside_a_model_come_from_its_commit(hub, path):
    path.with_name("config.json").write_text("{}")
    for source in (path, "hf://owner/repo"):
        origin = wb.load(source).program.origin
        assert beside(origin, "config.json").endswith("config.json")
        assert beside(origin, "absent.json") is beside(origin, "../../config.json") is None
    assert hub[2:] == [("owner/repo", f"onnx/{n}.json", COMMIT) for n in ("config", "absent")]


@pytest.fixture
def cache(hub, tmp_path, monkeypatch):
    """The hub's real client, offline, on a cache that holds the model."""
    wb.load("hf://owner/repo")
    monkeypatch.undo()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "cache/models--owner--repo/snapshots" / COMMIT


@pytest.mark.parametrize("file", ["/onnx/m.onnx", ""])
def test_a_cached_model_opens_offline(cache, file):
    assert fill_of(wb.load(f"hf://owner/repo{file}")) == 1
    with pytest.raises(LoadError, match="not in the cache"):
        wb.load(f"hf://owner/other{file}")


def test_a_failed_download_of_weights_is_reported(cache):
    (cache / "onnx/weights.bin").unlink()
    with pytest.raises(LoadError, match=r"Cannot download 'weights\.bin'.*cannot be reached"):
        wb.load("hf://owner/repo/onnx/m.onnx")
