import contextlib
import io

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import numpy_helper

import workbench as wb
from workbench.errors import InputError

NEG = "g (float[N,2] x) => (float[N,2] y) { y = Neg(x) }"
SUB = "g (float[N] a, float[N] b) => (float[N] y) { y = Sub(a, b) }"
X = np.float32([[1, 2]])


def data_set(folder, *messages):
    folder.mkdir()
    for number, message in enumerate(messages):
        (folder / f"input_{number}.pb").write_bytes(message.SerializeToString())
    return folder


def test_one_input_comes_in_every_usual_form(tmp_path):
    tensor = numpy_helper.from_array(X, "x")
    folder = data_set(tmp_path / "test_data_set_0", tensor)
    np.savez(tmp_path / "x.npz", X)
    onnx.save_tensor(numpy_helper.from_array(X), tmp_path / "image.pb")
    files = folder, str(tmp_path), folder / "input_0.pb", tmp_path / "image.pb", tmp_path / "x.npz"
    model = wb.parse(NEG)
    for inputs in (*files, tensor, {"x": tensor}):
        for backend in ("numpy", "onnxruntime"):
            assert model.run(inputs, backend=backend)["y"].tolist() == [[-1, -2]]
        assert model.analyze(inputs).shape("y") == (1, 2)
        assert wb.compare(model, model.copy(), inputs).first_divergence is None


@pytest.mark.parametrize(("names", "y"), [(("", ""), 3), (("b", "a"), -3), (("p", "q"), 3)])
def test_files_go_by_their_names_or_else_by_their_numbers(tmp_path, names, y):
    tensors = map(numpy_helper.from_array, np.float32([[5], [2]]), names)
    assert wb.parse(SUB).run(data_set(tmp_path / "set", *tensors))["y"] == y


def test_unnamed_arrays_go_in_order(tmp_path):
    np.savez(tmp_path / "x.npz", [5], [2])
    assert wb.parse(SUB).run(tmp_path / "x.npz")["y"] == 3


def test_sequences_and_optionals_are_read_as_such(tmp_path):
    model = wb.parse(
        "g (seq(float[1,2]) s, optional(float[1,2]) o, optional(float) e) => (s, o, e) {}"
    )
    messages = numpy_helper.from_list([X, X]), *map(numpy_helper.from_optional, (X, None))
    found = model.run(data_set(tmp_path / "set", *messages))
    assert (np.array(found["s"]).tolist(), found["o"].tolist()) == ([[[1, 2]]] * 2, [[1, 2]])
    assert found["e"] is None


def test_a_path_that_gives_no_inputs_is_explained(tmp_path):
    tensor = numpy_helper.from_array(X)
    many = data_set(tmp_path / "test_data_set_0", tensor, tensor)
    (tmp_path / "cut.pb").write_bytes(tensor.SerializeToString()[:-1])
    (tmp_path / "feeds").mkdir()
    np.save(tmp_path / "feeds/first.npy", X)
    for path, message in [
        ("", "path of the inputs is empty"),
        ("~nobody_at_all/x.npz", "No such file"),
        (data_set(tmp_path / "test_data_set_1"), r"no input_0\.pb"),
        (tmp_path, "several sets"),
        (tmp_path / "feeds", r"a feed in each file\. Name one of 'first\.npy'"),
        (many, r"input_1\.pb is for no input"),
        (tmp_path / "cut.pb", "damaged"),
    ]:
        with pytest.raises(InputError, match=message):
            wb.parse(NEG).run(path)


def test_a_damaged_archive_is_refused_or_read_rightly(tmp_path):
    whole, model, path = io.BytesIO(), wb.parse(NEG), tmp_path / "x.npz"
    np.savez_compressed(whole, x=X)
    for place in range(whole.tell()):
        damaged = bytearray(whole.getvalue())
        damaged[place] ^= 1
        path.write_bytes(damaged)
        with contextlib.suppress(InputError):
            assert model.run(path)["y"].tolist() == [[-1, -2]]
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**15, 2)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="damaged"):
        model.run(path)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([True, False], [-1, 0]),
        (pd.array([3, 4], "Int64"), [-3, -4]),
        (pd.array([3, None], "Int64"), [-3, np.nan]),
        (pd.array([None, True], "boolean"), [np.nan, -1]),
        (pd.Categorical([7, 8]), [-7, -8]),
    ],
)
def test_a_table_may_mix_kinds_of_numbers(column, expected):
    y = wb.parse(NEG).run(pd.DataFrame({"a": [1.5, 2], "b": column}))["y"]
    np.testing.assert_array_equal(y.T, [[-1.5, -2], expected])


def test_a_column_of_text_is_named():
    with pytest.raises(InputError, match="'u' in its column 'b'"):
        wb.parse(NEG).run(pd.DataFrame({"a": [1.5], "b": ["u"]}))


def test_columns_feed_the_inputs_of_their_names():
    model = wb.parse("g (float[N,1] a, string[N] b) => (a, b) {}")
    found = model.run(pd.DataFrame({"b": ["u", "v"], "a": [1, 2], "label": [0, 1]}))
    assert (found["a"].tolist(), found["b"].tolist()) == ([[1], [2]], ["u", "v"])


@pytest.mark.parametrize(
    ("inputs", "table", "message"),
    [
        ("int64[N,2] a", {"id": [2**53 + 1], "n": [1.0]}, "round its column 'id'"),
        ("float[N] a, float[N] pay", {"a": [1.0], "Pay": [2.0]}, "no column for the input 'pay'"),
        ("float[N] a, string[N] s", {"a": [1, 2], "s": ["u", None]}, "(None|nan) among its items"),
    ],
)
def test_what_is_wrong_with_a_table_is_named(inputs, table, message):
    with pytest.raises(InputError, match=message):
        wb.parse(f"g ({inputs}) => (a) {{}}").run(pd.DataFrame(table))


@pytest.mark.parametrize("kind", ["npz", "npy", "pb"])
def test_a_folder_of_feeds_is_a_stream_for_every_tool_that_takes_several(tmp_path, kind):
    text = "g (float[2] x) => (float[2] y) { y = %s(x) }"
    model, other = wb.parse(text % "Sqrt"), wb.parse(text % "Abs")
    for number, x in enumerate(np.float32([[1, 4], [9, 16], [1, -1]])):
        if kind == "pb":
            data_set(tmp_path / f"test_data_set_{number}", numpy_helper.from_array(x))
        else:
            (np.save if kind == "npy" else np.savez)(tmp_path / str(number), x)
    assert model.find_nan(tmp_path).feed == 2
    assert wb.compare(model, other, str(tmp_path)).feed_count == 3
    assert "on 3 feeds" in other.to_float16(inputs=tmp_path).changes[0]
    assert wb.mend(other, other, tmp_path).to_dict()["feeds"] == 3
