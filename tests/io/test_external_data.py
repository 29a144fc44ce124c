import os
import pickle
import shutil

import onnx
import pytest

import workbench as wb
from tests.support.files import adder, export, fill_of, pointing_at
from workbench.errors import LoadError


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model").mkdir()
    return export(tmp_path / "model" / "m.onnx")


def test_external_weights_come_out_as_onnx_loads_them(path):
    assert wb.load(path).to_onnx() == onnx.load(path)


def test_the_weights_are_found_after_a_change_of_directory(path, monkeypatch):
    monkeypatch.setattr("workbench.io.external._FILES_HELD_OPEN", 0)
    monkeypatch.chdir(path.parent)
    model = wb.load("m.onnx")
    monkeypatch.chdir(path.parent.parent)
    assert fill_of(model) == 1


def test_without_its_data_a_model_is_analyzed_and_running_names_the_file(path):
    path.with_name("weights.bin").unlink()
    model = wb.load(path)
    assert model.analyze().parameters == 1024
    with pytest.raises(wb.WorkbenchError, match=r"weights\.bin', which is missing"):
        fill_of(model)


@pytest.mark.parametrize(
    ("content", "message"),
    [(bytes(3000), "truncated"), (b"version https://git-lfs.github.com/spec/v1", "LFS pointer")],
    ids=["truncated", "lfs"],
)
def test_a_bad_data_file_is_named_for_what_it_is(path, content, message):
    path.with_name("weights.bin").write_bytes(content)
    with pytest.raises(wb.WorkbenchError, match=rf"weights\.bin' is .*{message}"):
        fill_of(wb.load(path))


def test_a_model_from_memory_does_not_look_in_the_working_directory(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    with pytest.raises(wb.WorkbenchError, match="Load it by its path"):
        fill_of(wb.load(path.read_bytes()))


@pytest.mark.parametrize(("key", "value"), [("offset", "-4"), ("offset", "x"), ("length", "8")])
def test_a_bad_offset_or_length_is_refused(key, value):
    proto = pointing_at("weights.bin")
    proto.graph.initializer[0].external_data.add(key=key, value=value)
    with pytest.raises(LoadError, match=r"'a'.*damaged"):
        wb.load(proto)


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("{outside}", "absolute path"),
        ("C:\\outside.bin", "absolute path"),
        ("../outside.bin", "leaves the model's folder"),
        ("sub/../../outside.bin", "leaves the model's folder"),
        ("..\\outside.bin", "leaves the model's folder"),
        ("link.bin", "a link that leaves"),
        ("linked/outside.bin", "a link that leaves"),
        ("", "not a file name"),
        ("sub", "not a file"),
    ],
)
def test_a_location_outside_the_folder_is_refused(path, tmp_path, location, message):
    outside = shutil.copy(path.with_name("weights.bin"), tmp_path / "outside.bin")
    path.with_name("link.bin").symlink_to(outside)
    path.with_name("linked").symlink_to(tmp_path)
    path.with_name("sub").mkdir()
    path.write_bytes(pointing_at(location.format(outside=outside)).SerializeToString())
    with pytest.raises(LoadError, match=message):
        wb.load(path)


def test_subfolders_hard_links_and_links_within_the_folder_work(path, tmp_path):
    assert fill_of(wb.load(export(path.with_name("sub.onnx"), 2, "data/w.bin"))) == 2
    os.link(path.with_name("weights.bin"), tmp_path / "hard.bin")
    path.with_name("soft.bin").symlink_to("weights.bin")
    path.write_bytes(pointing_at("soft.bin").SerializeToString())
    assert fill_of(wb.load(path)) == 1


def test_a_link_to_a_model_finds_the_data_beside_the_real_file(path, tmp_path):
    (tmp_path / "latest.onnx").symlink_to(path)
    assert fill_of(wb.load(tmp_path / "latest.onnx")) == 1


def test_old_and_new_weights_are_never_mixed(path):
    model = wb.load(path)
    model.graph.value("a").tensor.numpy()
    export(path, fill=5)
    with pytest.raises(wb.WorkbenchError, match=r"has changed.*Reload"):
        fill_of(model)
    assert fill_of(wb.load(path)) == 5


def test_weights_that_were_read_outlive_their_file(path):
    model = wb.load(path)
    fill_of(model)
    os.truncate(path.with_name("weights.bin"), 0)
    assert fill_of(model) == 1


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot delete an open file")
def test_an_export_that_replaces_the_file_leaves_the_old_weights(path):
    model = wb.load(path)
    path.with_name("weights.bin").unlink()
    export(path, fill=5)
    assert fill_of(model) == 1


def test_inline_weights_do_not_depend_on_the_file(path):
    onnx.save(adder(), path)
    model = wb.load(path)
    onnx.save(adder(5), path)
    assert fill_of(model) == 1


def test_an_external_weight_can_be_sent_to_another_process(path):
    tensor = pickle.loads(pickle.dumps(wb.load(path).graph.value("b").tensor))
    assert tensor.numpy().tolist() == [1] * 512
