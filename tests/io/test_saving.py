import errno
import gzip
import itertools
import os
import shutil

import ml_dtypes
import numpy as np
import onnx
import pytest

import workbench as wb
from tests.support.files import SIZE, adder, export, fill_of, folder_content
from tests.support.oracle import run_in_ort
from workbench.errors import SaveError


@pytest.fixture
def path(tmp_path):
    return export(tmp_path / "m.onnx")


def fill_on_disk(path):
    """What onnx itself finds in the file, which must be the same in every weight."""
    arrays = map(onnx.numpy_helper.to_array, onnx.load(path).graph.initializer)
    (fill,) = np.unique(list(arrays))
    return fill


def test_weights_stay_where_they_were_unless_told_otherwise(path, tmp_path):
    model = wb.load(path)
    model.save(tmp_path / "same.onnx")
    model.save(tmp_path / "inline.onnx", external_data=False)
    wb.load(adder()).save(tmp_path / "outside.onnx", external_data=True)
    assert sorted(file.name for file in tmp_path.glob("*.data")) == [
        "outside.onnx.data",
        "same.onnx.data",
    ]
    for name in ("same.onnx", "inline.onnx", "outside.onnx"):
        assert onnx.load(tmp_path / name) == onnx.load(path)


def test_a_model_too_large_for_one_file_gets_external_data(tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.io.saving.MAX_INLINE_BYTES", 4000)
    with pytest.raises(SaveError, match="over 2 GB"):
        wb.load(adder()).save(tmp_path / "m.onnx", external_data=False)
    wb.load(adder()).save(tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx.data").stat().st_size == 2 * SIZE * 4
    assert fill_on_disk(tmp_path / "m.onnx") == 1


def test_a_shared_weight_is_written_once(tmp_path):
    model = wb.load(adder())
    model.graph.value("b").tensor = model.graph.value("a").tensor
    model.save(tmp_path / "m.onnx", external_data=True)
    assert (tmp_path / "m.onnx.data").stat().st_size == SIZE * 4
    assert fill_on_disk(tmp_path / "m.onnx") == 1


@pytest.mark.parametrize("held_open", [0, 8])
def test_saving_over_the_source_changes_nothing(path, held_open, monkeypatch):
    if os.name != "nt":
        monkeypatch.setattr("workbench.io.external._FILES_HELD_OPEN", held_open)
    before, model = folder_content(path.parent), wb.load(path)
    model.save(path)
    model.save(path)
    assert folder_content(path.parent) == before
    assert fill_of(model) == 1


def test_going_inline_removes_the_old_data_file(path):
    wb.load(path).save(path, external_data=False)
    assert list(folder_content(path.parent)) == ["m.onnx"]


@pytest.mark.parametrize("external_data", [True, False])
def test_data_that_another_model_uses_is_left_alone(path, external_data):
    backup = shutil.copy(path, path.with_name("m.onnx.bak"))
    for _ in range(2):
        wb.load(adder(5)).save(path, external_data=external_data)
    assert (fill_on_disk(path), fill_on_disk(backup)) == (5, 1)
    assert len(folder_content(path.parent)) == 3 + external_data


def test_a_stranger_with_the_name_of_the_data_file_is_left_alone(tmp_path):
    (tmp_path / "m.onnx.data").write_text("mine")
    wb.load(adder()).save(tmp_path / "m.onnx", external_data=True)
    assert (tmp_path / "m.onnx.data").read_text() == "mine"
    assert fill_on_disk(tmp_path / "m.onnx") == 1


def test_a_link_is_replaced_and_its_target_is_not(path):
    link = path.with_name("latest.onnx")
    link.symlink_to(path)
    wb.load(adder(5)).save(link)
    assert (fill_on_disk(link), fill_on_disk(path)) == (5, 1)


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_the_permissions_of_the_old_file_are_kept(path):
    path.chmod(0o640)
    wb.load(path).save(path)
    assert path.stat().st_mode & 0o777 == 0o640


def before_each_disk_step(monkeypatch, action):
    def intercepted(function):
        return lambda *arguments: (action(), function(*arguments))[1]

    for name in ("fsync", "replace"):
        monkeypatch.setattr(os, name, intercepted(getattr(os, name)))


def test_a_kill_at_any_step_leaves_a_whole_model(path, monkeypatch, tmp_path_factory):
    snapshots = []

    def snapshot():
        copy = tmp_path_factory.mktemp("killed")
        snapshots.append(shutil.copytree(path.parent, copy, dirs_exist_ok=True) / path.name)

    with monkeypatch.context() as patch:
        before_each_disk_step(patch, snapshot)
        wb.load(adder(5)).save(path, external_data=True)
    fills = [fill_on_disk(model) for model in snapshots]
    assert fills == sorted(fills)
    assert set(fills) == {1, 5}
    for model in snapshots:
        wb.load(adder(7)).save(model, external_data=True)
        assert fill_on_disk(model) == 7
        assert not list(model.parent.glob("*saving*"))


@pytest.mark.parametrize("external_data", [True, False])
@pytest.mark.parametrize("failing_step", range(7))
@pytest.mark.filterwarnings("ignore:The model is saved, but")
def test_a_full_disk_either_fails_cleanly_or_saves(path, monkeypatch, failing_step, external_data):
    before, steps = folder_content(path.parent), itertools.count()

    def fill_up():
        if next(steps) >= failing_step:
            raise OSError(errno.ENOSPC, "No space left on device")

    before_each_disk_step(monkeypatch, fill_up)
    if failing_step < 2 + external_data:
        with pytest.raises(SaveError, match="No space left on device"):
            wb.load(adder(5)).save(path, external_data=external_data)
        assert folder_content(path.parent) == before
    else:
        wb.load(adder(5)).save(path, external_data=external_data)
        assert fill_on_disk(path) == 5


def test_a_model_whose_weights_are_missing_overwrites_nothing(path):
    broken = export(path.with_name("broken.onnx"), location="gone.bin")
    path.with_name("gone.bin").unlink()
    before = folder_content(path.parent)
    with pytest.raises(SaveError, match=r"gone\.bin"):
        wb.load(broken).save(path)
    assert folder_content(path.parent) == before


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Neg(t)  t = Neg(y)", "cycle"),
        ("y = Add(x, lost)", "'lost', which nothing produces"),
        ("y = Nope(x)", "Nope"),
        ("y = Add(x)", "input size 1"),
    ],
)
def test_an_invalid_model_is_saved_only_by_force(tmp_path, body, message):
    model = wb.parse(f"g (float[2] x) => (float[2] y) {{ {body} }}")
    with pytest.raises(SaveError, match=f"(?s){message}.*force=True"):
        model.save(tmp_path / "m.onnx")
    assert not folder_content(tmp_path)
    model.save(tmp_path / "m.onnx", force=True)
    assert onnx.load(tmp_path / "m.onnx") == model.to_onnx()


def test_a_swapped_operator_of_the_wrong_type_is_not_saved(tmp_path):
    model = wb.load(adder())
    model.graph.nodes[0].op_type = "And"
    with pytest.raises(SaveError, match="And"):
        model.save(tmp_path / "m.onnx")


def test_an_unknown_rank_is_no_fault(tmp_path):
    graph = wb.Graph()
    graph.add_output(graph.add_node("Neg", [graph.add_input("x", "float32")]).outputs[0])
    wb.Model(graph).save(tmp_path / "m.onnx")
    assert wb.load(tmp_path / "m.onnx").graph.outputs[0].type == graph.inputs[0].type


@pytest.mark.parametrize("name", ["m.json", "m.textproto", "m.onnxtxt", "m.onnx.gz"])
@pytest.mark.filterwarnings("ignore:The onnxtxt format")
def test_the_extension_picks_the_format(tmp_path, name):
    wb.load(adder()).save(tmp_path / name)
    assert (tmp_path / name).read_bytes() != adder().SerializeToString()
    assert fill_of(wb.load(tmp_path / name)) == 1


@pytest.mark.parametrize(("name", "message"), [("", "is a folder"), ("no/m.onnx", "not exist")])
def test_a_bad_destination_is_explained(tmp_path, name, message):
    with pytest.raises(SaveError, match=message):
        wb.load(adder()).save(tmp_path / name)


def weighted(array):
    model = wb.parse("g () => (y) <float[1] w = {0}> { y = Identity(w) }")
    model.graph.value("w").type = None
    model.graph.value("w").tensor = array
    return model


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.complex64])
@pytest.mark.filterwarnings("ignore:The onnxtxt format")
def test_text_that_would_lose_a_weight_replaces_nothing(tmp_path, dtype):
    path, weight = tmp_path / "m.onnxtxt", np.array([1, 3]).astype(dtype)
    wb.load(adder()).save(path)
    with pytest.raises(SaveError, match=f"cannot hold the {weight.dtype} weight 'w'"):
        weighted(weight).save(path, force=True)
    assert fill_of(wb.load(path)) == 1
    weighted(weight).save(tmp_path / "m.json")
    assert wb.load(tmp_path / "m.json").run()["y"].tolist() == [1, 3]


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
def test_text_that_would_drop_a_sparse_weight_is_refused(tmp_path):
    proto = adder()
    values = onnx.helper.make_tensor("thin", onnx.TensorProto.FLOAT, [1], [5])
    indices = onnx.helper.make_tensor("at", onnx.TensorProto.INT64, [1], [1])
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [3]))
    with pytest.raises(SaveError, match="sparse_initializer"):
        wb.load(proto).save(tmp_path / "m.onnxtxt")


@pytest.mark.parametrize("name", ["m.onnx.gz", "backup", "old.gz", "m.json", "m.textproto.gz"])
def test_a_neighbour_in_any_format_keeps_its_weights(path, name):
    proto, extension = onnx.load(path, load_external_data=False), name.split(".")[1:2]
    kind = extension[0] if extension in (["json"], ["textproto"]) else "protobuf"
    content = onnx.serialization.registry.get(kind).serialize_proto(proto)
    path.with_name(name).write_bytes(gzip.compress(content) if ".gz" in name else content)
    wb.load(adder(5)).save(path, external_data=True)
    assert (fill_on_disk(path), fill_of(wb.load(path.with_name(name)))) == (5, 1)


def test_a_link_to_the_model_is_no_neighbour(path):
    path.with_name("latest.onnx").symlink_to(path)
    wb.load(adder(5)).save(path, external_data=True)
    assert sorted(folder_content(path.parent)) == ["latest.onnx", "m.onnx", "weights.bin"]


def test_no_model_is_saved_onto_a_data_file(path):
    before = folder_content(path.parent)
    for model, owner in ((wb.load(path), "this model"), (wb.load(adder(5)), "'m.onnx'")):
        with pytest.raises(SaveError, match=f"holds the weights of {owner}"):
            model.save(path.with_name("weights.bin"), force=True)
    assert folder_content(path.parent) == before


@pytest.mark.parametrize("name", ["m.onnx", "long" * 20 + ".onnx"])
@pytest.mark.parametrize(("before", "killed"), [(True, True), (True, False), (False, True)])
def test_the_save_after_a_kill_leaves_no_orphan(tmp_path, monkeypatch, name, before, killed):
    path, snapshots, rename = tmp_path / "model" / name, [], os.replace
    path.parent.mkdir()
    wb.load(adder()).save(path, external_data=before)

    def snapshot(*names):
        rename(*names)
        snapshots.append(shutil.copytree(path.parent, tmp_path / str(len(snapshots))))

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", snapshot)
        wb.load(adder(5)).save(path, external_data=killed)
    assert snapshots
    for folder in snapshots:
        wb.load(adder(7)).save(folder / name, external_data=True)
        assert sorted(folder_content(folder)) == [name, f"{name}.data"]
        assert fill_on_disk(folder / name) == 7


POOL = """<ir_version: 8, opset_import: ["" : 17]>
g (float[1,1,H,W] x) => (float[1,1,A,B] y, float[?,?] z) <int64[2] flat = {1, -1}> {
    y = MaxPool<kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>(x)
    z = Reshape(y, flat)
}"""


def test_a_true_size_is_saved_where_onnx_infers_another(tmp_path):
    feeds = {"x": np.arange(25, dtype=np.float32).reshape(1, 1, 5, 5)}
    model = wb.parse(POOL).pin({"H": 5, "W": 5})
    model.save(tmp_path / "m.onnx")
    assert run_in_ort(onnx.load(tmp_path / "m.onnx"), feeds)["y"].shape == (1, 1, 3, 3)
    model.graph.value("y").type = wb.ir.TensorType(np.dtype("float32"), (1, 1, 7, 7))
    with pytest.raises(SaveError, match="differ in dimension"):
        model.save(tmp_path / "m.onnx")


def test_an_edit_whose_sizes_do_not_fit_is_not_saved(tmp_path):
    model = wb.parse("g (float[2] a, float[3] b) => (float[?] y) { y = Concat<axis=0>(a, b) }")
    model.graph.nodes[0].op_type = "Add"
    del model.graph.nodes[0].attributes["axis"]
    with pytest.raises(SaveError, match="Incompatible dimensions"):
        model.save(tmp_path / "m.onnx")


@pytest.mark.parametrize("op_type", ["LayerNormalization", "SimplifiedLayerNormalization"])
def test_the_norms_that_onnxruntime_writes_in_onnxs_domain_are_saved(tmp_path, op_type):
    model = wb.parse(f"""<ir_version: 8, opset_import: ["" : 14]>
        g (float[N,2] x, float[2] w) => (float[N,2] y) {{ y = {op_type}(x, w) }}""")
    for each in (model, model.pin({"N": 1})):
        each.save(tmp_path / "m.onnx")
        assert onnx.load(tmp_path / "m.onnx") == each.to_onnx()


def test_a_constant_that_is_declared_wrongly_does_not_stop_a_save(tmp_path):
    model = wb.parse("""g (float[2] x) => (float[2] y) <int64 s> {
        s = Constant<value=int64[1] {2}>() r = Reshape(x, s) y = Neg(r) }""")
    model.extract(outputs=["r"]).save(tmp_path / "piece.onnx")
    assert wb.load(tmp_path / "piece.onnx").run([1, 2])["r"].tolist() == [1, 2]


def test_arguments_that_would_be_misread_are_refused(tmp_path):
    with pytest.raises(wb.WorkbenchError, match="True or False"):
        wb.example("digits").save(tmp_path / "m.onnx", external_data="weights.bin")
    with pytest.raises(wb.WorkbenchError, match="is a folder"):
        wb.example("digits").save(f"{tmp_path}/out/")
    assert not any(tmp_path.iterdir())
