import gzip
import io
import pickle
import random
import struct
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import workbench as wb
from tests.support.files import adder, everything, fill_of
from workbench.errors import LoadError
from workbench.io.tensors import all_tensors

BINARY = adder().SerializeToString()
HEADER = '<ir_version: 10, opset_import: ["" : 21, "f" : 1]>'


def in_format(name):
    return onnx.serialization.registry.get(name).serialize_proto(adder())


def checkpoint():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    return buffer.getvalue()


def without(field):
    proto = adder()
    proto.ClearField(field)
    return proto.SerializeToString()


@pytest.mark.parametrize("name", ["protobuf", "textproto", "json", "onnxtxt"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.filterwarnings("ignore:The onnxtxt format")
def test_the_format_is_told_from_the_content(name, pack, tmp_path):
    (tmp_path / "m.bin").write_bytes(pack(in_format(name)))
    assert fill_of(wb.load(tmp_path / "m.bin")) == 1
    assert fill_of(wb.load(pack(in_format(name)))) == 1


@pytest.mark.parametrize("name", ["textproto", "json", "onnxtxt"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_from_windows_opens(name, encoding):
    text = in_format(name).decode().replace("\n", "\r\n")
    assert fill_of(wb.load(text.encode(encoding))) == 1


def test_a_path_may_have_a_tilde_spaces_and_any_letters(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    (tmp_path / "mes modèles").mkdir()
    wb.load(BINARY).save("~/mes modèles/模型 1.onnx", external_data=True)
    model = wb.load("~/mes modèles/模型 1.onnx")
    assert (model.name, fill_of(model)) == ("模型 1", 1)


def test_a_folder_opens_when_it_holds_one_model(tmp_path):
    with pytest.raises(LoadError, match=r"holds no \.onnx file"):
        wb.load(tmp_path)
    (tmp_path / "a.onnx").write_bytes(BINARY)
    (tmp_path / "config.json").write_text("{}")
    assert wb.load(tmp_path).name == "a"
    (tmp_path / "b.onnx").write_bytes(BINARY)
    with pytest.raises(LoadError, match=r"several models.*'a\.onnx', 'b\.onnx'"):
        wb.load(tmp_path)


def test_a_misspelt_path_gets_a_suggestion(tmp_path):
    (tmp_path / "model.onnx").write_bytes(BINARY)
    with pytest.raises(LoadError, match=r"does not exist.*Did you mean 'model\.onnx'"):
        wb.load(tmp_path / "modle.onnx")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("g (float x) => (float y) { y = Neg(x) }", r"wb\.parse"),
        ("https://example.org/model.onnx", "Download the file first"),
        ("hf://only-an-owner", "not a hub address"),
        ("", "does not exist"),
        ("nul\0", "does not exist"),
        (42, "Cannot load an int"),
        (onnx.ModelProto(), "no graph"),
    ],
)
def test_a_source_that_is_no_file_is_explained(source, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.load(source)


FOREIGN = {
    "empty": (b"", "is empty. Download"),
    "cut": (BINARY[:1000], "truncated.*1,000 bytes. Download"),
    "cut before the graph": (BINARY[:2], "truncated.*before any graph"),
    "cut after the graph": (without("opset_import"), "truncated.*before its opset"),
    "cut gzip": (gzip.compress(BINARY)[:-20], "truncated or damaged gzip"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\nsize 9\n", "LFS pointer.*git lfs pull"),
    "html": (b"\n<!DOCTYPE html><html></html>", "HTML page.*raw link"),
    "pt": (checkpoint(), r"PyTorch checkpoint.*torch\.onnx\.export"),
    "old pt": (pickle.dumps({}, protocol=2), r"PyTorch checkpoint.*torch\.onnx\.export"),
    "safetensors": (struct.pack("<Q", 8) + b'{"w":{}}', "safetensors.*no graph.*Export"),
    "ort": (b"\x14\0\0\0ORTM\0\0", r"ORT format.*Open the \.onnx"),
    "tflite": (b"\x1c\0\0\0TFL3\0\0", "TensorFlow Lite.*tf2onnx"),
    "noise": (b"\x0a\xff\x01\x02", "not an ONNX model"),
    "prose": (b"Entry not found", "(?s)not a model in ONNX's text syntax.*Entry not found"),
    "commented": (b'// exported\n{"graph": {}}', "JSON format.*line 1 column 1"),
    "config": (b'{"hidden_size": 384}', "JSON format.*hidden_size"),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_file_that_is_no_model_is_named_for_what_it_is(kind, tmp_path):
    content, message = FOREIGN[kind]
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(LoadError, match=message) as caught:
        wb.load(tmp_path / "m.onnx")
    assert "m.onnx" in str(caught.value)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, "takes 12 bytes, but its data has 8"),
        ({"dims": [1], "raw_data": bytes(8)}, "takes 4 bytes, but its data has 8"),
        ({"dims": [10**9], "float_data": [1]}, "1,000,000,000 entries, but its data has 1"),
        ({"dims": [2**40, 2**40]}, "beyond the size limit"),
        ({"dims": [0, 2**62, 2**62]}, "beyond the size limit"),
        ({"dims": [-1, -1], "float_data": [1]}, "negative shape"),
        ({"dims": [1] * 65, "float_data": [1]}, "65 dimensions"),
        ({"data_type": 99}, "element type 99"),
    ],
)
def test_a_tensor_at_odds_with_its_data_is_refused(fields, message):
    proto = adder()
    proto.graph.initializer[0].CopyFrom(TensorProto(name="a", **{"data_type": 1, **fields}))
    with pytest.raises(LoadError, match=f"'a'.*{message}"):
        wb.load(proto)


def with_functions(bodies):
    header = '<domain: "f", opset_import: ["" : 21, "f" : 1]>'
    functions = [f"{header} F{i} (x) => (y) {{ {body} }}" for i, body in enumerate(bodies)]
    return f"{HEADER} g (float x) => (float y) {{ y = f.F0(x) }} {' '.join(functions)}"


@pytest.mark.parametrize(
    ("bodies", "message"),
    [
        (["y = f.F0(x)"], "recursive.*'F0' calls 'F0'"),
        (["y = f.F1(x)", "y = If(x) <then_branch = t () => (z) { z = f.F0(x) }>"], "recursive"),
        ([f"y = f.F{i + 1}(x)" for i in range(150)], "nested beyond the limit of 100"),
        ([f"t = f.F{i + 1}(x)  y = f.F{i + 1}(t)" for i in range(40)], "expand beyond"),
    ],
)
def test_calls_without_end_are_refused(bodies, message):
    with pytest.raises(LoadError, match=message):
        wb.parse(with_functions(bodies))


def nested(depth):
    proto = helper.make_model(helper.make_graph([], "g", [], []))
    graph = proto.graph
    for _ in range(depth):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type="GRAPH").g
        graph.name = "g"
    return proto


def test_subgraphs_may_be_nested_up_to_the_limit():
    assert wb.load(nested(30).SerializeToString()).to_onnx() == nested(30)
    for source in (nested(31), nested(60), nested(60).SerializeToString()):
        with pytest.raises(LoadError, match="nested beyond the limit"):
            wb.load(source)


@pytest.mark.parametrize("text", ["g (" + "seq(" * 10**5, "graph {" * 10**5, '{"graph":' * 10**5])
def test_text_nested_without_end_is_refused(text):
    with pytest.raises(LoadError, match="nested beyond the limit"):
        wb.parse(text)


def test_a_file_beyond_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "m.onnx").open("wb") as file:
        file.write(BINARY)
        file.truncate(2**31)
    with pytest.raises(LoadError, match=r"size limit of 2\.00 GiB"):
        wb.load(tmp_path / "m.onnx")


def test_gzip_that_unpacks_beyond_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("workbench.io.formats.MAX_FILE_BYTES", 10**5)
    with pytest.raises(LoadError, match="size limit"):
        wb.load(gzip.compress(BINARY + bytes(10**6)))


def test_text_needs_no_header():
    model = wb.parse("# A comment.\ndouble (float[N] x) => (float[N] y) { y = Add(x, x) }")
    onnx.checker.check_model(model.to_onnx())
    assert (model.name, model.opsets) == ("double", {"": 21})
    assert model.run({"x": np.float32([1, 2])})["y"].tolist() == [2, 4]


def test_a_syntax_error_gives_its_line():
    with pytest.raises(LoadError, match="line: 2"):
        wb.parse("g (float x) => (float y) {\n y = Neg(x }")


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data))
        flipped = [data[at] ^ 1 << rng.randrange(8)]
        data[at : at + 1] = rng.choice([flipped, flipped, rng.randbytes(1), b"", rng.randbytes(2)])
    return bytes(data)


@pytest.mark.parametrize("name", ["protobuf", "textproto", "json", "onnxtxt"])
@pytest.mark.filterwarnings("ignore:The onnxtxt format")
def test_mutated_files_raise_nothing_but_our_errors(name, tmp_path):
    proto = everything()
    if name == "onnxtxt":
        del proto.graph.node[-1].attribute[2:]  # The syntax has no way to write these.
    original = onnx.serialization.registry.get(name).serialize_proto(proto)
    rng, opened = random.Random(0), 0
    for _ in range(600 if name == "protobuf" else 150):
        try:
            model = wb.load(mutated(original, rng))
            opened += 1
            assert str(model.graph)
            for tensor in all_tensors(model.program):
                assert tensor.numpy().shape == tensor.shape
            model.copy().to_onnx()
            model.save(tmp_path / "m.onnx")
        except wb.WorkbenchError:
            continue
    assert opened > 5
