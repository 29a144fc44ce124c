import numpy as np
import pytest

import workbench as wb
from tests.support.residual import quantized, residual_network
from tests.support.rounding import FLOAT, FORMS, X, model_of, pair, rounded
from tests.support.variants import blamed, chain, relative_error


@pytest.mark.parametrize("form", FORMS)
def test_a_rounding_is_charged_to_its_tensor_and_not_to_the_reader(form):
    diff = wb.compare(model_of(FLOAT), model_of(FORMS[form]), X)
    h, table = np.sqrt(X["x"]), diff.table()
    assert blamed(diff) == ("a", "a")
    expected = relative_error(rounded(h, 0.25), h), relative_error(rounded(h * h, 1 / 64), h * h), 0
    assert list(table.local_error[["a", "b", "c"]]) == pytest.approx(expected, rel=1e-3)
    whole = relative_error(rounded(rounded(h, 0.25) ** 2, 1 / 64), h * h)
    assert table.total_error["b"] == pytest.approx(whole, rel=1e-3)
    np.testing.assert_array_equal(diff.tensors("h").other, rounded(h, 0.25))


def test_a_wrong_integer_node_is_told_from_the_rounding_of_what_it_reads():
    wrong = FORMS["QOperator"].replace("QLinearMul", "QLinearAdd")
    h = np.sqrt(X["x"])
    given = rounded(h, 0.25)
    error = np.linalg.norm(rounded(2 * given, 1 / 64) - given**2) / np.linalg.norm(h * h)
    diff = wb.compare(model_of(FLOAT), model_of(wrong), X)
    assert diff.worst.name == "b"
    assert diff.table().local_error["b"] == pytest.approx(error, rel=1e-3)


@pytest.fixture(scope="module")
def residual():
    model = residual_network()
    return model, {form: quantized(model, form) for form in FORMS}


def test_both_forms_of_one_network_rank_alike(residual):
    model, others = residual
    qdq, qop = (wb.compare(model, other).table().local_error for other in others.values())
    order = ["first_relu", "second", "sum_relu"]
    assert list(qdq[order]) == pytest.approx(list(qop[order]), rel=0.05)
    for errors in (qdq, qop):
        assert list(errors.index[:5]) == ["stem", "stem_relu", *order]
        # These only repeat the rounding before them, and the Relus hold the Conv and the Add.
        assert list(errors[["pool", "flat"]]) == [0, 0]
        assert errors[["first", "sum"]].isna().all()


@pytest.mark.parametrize("form", FORMS)
def test_the_total_error_is_that_of_onnxruntime(residual, form):
    model, others = residual
    feed, plain = model.sample_inputs(), wb.OnnxRuntime(optimization="none")
    expected, actual = (m.run(feed, backend=plain)["flat_out"] for m in (model, others[form]))
    for backend in ("numpy", plain):
        table = wb.compare(model, others[form], feed, backend=backend).table()
        assert table.total_error["flat"] == pytest.approx(
            relative_error(actual, expected), rel=0.05
        )


def test_a_quantized_model_agrees_with_its_copy(residual):
    for other in residual[1].values():
        diff = wb.compare(other, other.copy())
        assert "identical" in diff.verdict
        assert diff.aligned == diff.value_count


@pytest.mark.parametrize("domain", ["", "com.microsoft."])
def test_a_dropped_relu_is_compared_after_the_rounding_that_does_its_work(domain):
    model = model_of("h = Log(x) [relu] r = Relu(h) y = Neg(r)")
    other = model_of(f"r = Log(x) {pair('r', 'd', 'fine', domain)} y = Neg(d)")
    r = np.maximum(np.log(X["x"]), 0)
    error = wb.compare(model, other, X).table().local_error["relu"]
    assert error == pytest.approx(relative_error(rounded(r, 1 / 64), r), rel=1e-3)


def test_a_mapping_may_name_the_integers():
    other = model_of(
        FORMS["QOperator"].replace("h =", "u =").replace("(h,", "(u,").replace("h_q", "q")
    )
    diff = wb.compare(model_of(FLOAT), other, X, mapping={"h": "quantized"})
    np.testing.assert_array_equal(diff.tensors("h").other, rounded(np.sqrt(X["x"]), 0.25))
    assert blamed(diff) == ("a", "a")


def test_a_scale_for_each_channel_is_followed():
    weights = "float[4] s = {0.5, 0.25, 0.125, 0.0625}"
    other = model_of(
        "h = Sqrt(x) q = QuantizeLinear<axis=0>(h, s) d = DequantizeLinear<axis=0>(q, s)"
        "k = Mul(d, d) y = Neg(k)",
        weights,
    )
    h = np.sqrt(X["x"])
    error = relative_error(rounded(h, [[0.5], [0.25], [0.125], [0.0625]]), h)
    errors = wb.compare(model_of(FLOAT), other, X).table().local_error
    assert list(errors) == pytest.approx([error, 0, 0], rel=1e-3)


def test_a_tensor_that_is_rounded_twice_has_the_worse_error():
    other = model_of(
        f"h = Sqrt(x) {pair('h', 'u')} {pair('h', 'v', 'fine')} k = Mul(u, v) y = Neg(k)"
    )
    h, errors = np.sqrt(X["x"]), wb.compare(model_of(FLOAT), other, X).table().local_error
    assert list(errors) == pytest.approx([relative_error(rounded(h, 0.25), h), 0, 0], rel=1e-3)


def test_a_quantized_input_has_its_own_row_and_the_blamed_are_still_nodes():
    model = model_of(FLOAT)
    diff = wb.compare(model, model_of(pair("x", "d") + FLOAT.replace("(x)", "(d)")), X)
    assert "first at the rounding of the input 'x'" in diff.verdict
    error = relative_error(rounded(X["x"], 0.25), X["x"])
    assert diff.table(by="value").local_error["x"] == pytest.approx(error, rel=1e-3)
    assert dict(diff.table().local_error) == {"a": 0, "b": 0, "c": 0}
    assert (blamed(diff), diff.aligned) == (("a", "a"), 3)
    assert "Input" in str(diff)


def test_a_quantized_mask_does_not_hide_the_scores_that_it_wiped_out():
    masked = "float[8] mask = {0, 0, 0, 0, 0, 0, -3e38, -3e38}, float s = {1.3e36}, uint8 z = {255}"
    model = model_of("[add] h = Add(x, mask) y = Softmax(h)", masked)
    other = model_of(f"h = Add(x, mask) {pair('h', 'd', 's')} y = Softmax(d)", masked)
    assert wb.compare(model, other, X).table().local_error["add"] == 1


def test_integers_are_followed_into_a_branch():
    branches = (
        "t = Constant<value=bool {{1}}>() y = If(t) <"
        "then_branch = g1 () => (float[4,8] p) {{ {} p = Neg(k) }},"
        "else_branch = g2 () => (float[4,8] q) {{ q = Abs(x) }}>"
    )
    inside = FORMS["QOperator"].removesuffix("y = Neg(k)")
    model = model_of(branches.format("[a] h = Sqrt(x) [b] k = Mul(h, h)"))
    errors = wb.compare(model, model_of(branches.format(inside)), X).table(by="value").local_error
    outside = wb.compare(model_of(FLOAT), model_of(FORMS["QOperator"]), X).table(by="value")
    assert list(errors[["h", "k"]]) == list(outside.local_error[["h", "k"]])


def test_a_renamed_4_bit_embedding_is_blamed_and_not_the_norm_after_it():
    rng = np.random.default_rng(0)
    table = rng.uniform(-1, 0.875, (6, 32)).astype(np.float32)
    levels = (np.rint(table * 8) + 8).astype(np.uint8)
    rest = "[norm] y = LayerNormalization(e, gain)"
    shared = f"float[32] gain = {{{', '.join(['1'] * 32)}}}"
    types = {"inputs": "int64[3] ids", "outputs": "float[3,32] y"}
    model = model_of(f"[embed] e = Gather(w, ids) {rest}", f"{shared}, float w = {{0}}", **types)
    model.graph.value("w").tensor = table
    other = model_of(
        "rows = Reshape(packed, shape)"
        "e4 = com.microsoft.GatherBlockQuantized<bits=4, block_size=32>(rows, ids, s)"
        + rest.replace("(e,", "(e4,"),
        f"{shared}, uint8 packed = {{0}}, int64[2] shape = {{6, 16}}, float s = {{0}}",
        **types,
    )
    other.graph.value("packed").tensor = (levels[:, ::2] | levels[:, 1::2] << 4)[:, None]
    other.graph.value("s").tensor = np.full((6, 1), 1 / 8, np.float32)
    diff = wb.compare(model, other, {"ids": [5, 0, 2]})
    error = relative_error(np.rint(table * 8)[[5, 0, 2]] / 8, table[[5, 0, 2]])
    assert blamed(diff) == ("embed", "embed")
    assert list(diff.table().local_error) == pytest.approx([error, 0], rel=1e-3)


def steps(name, count, last="Exp", first="x"):
    names = [first, *(f"{name}{index}" for index in range(count))]
    lines = [f"[step{i}] {after} = Neg({names[i]})" for i, after in enumerate(names[1:])]
    return f"{' '.join(lines)} [last] y = {last}({names[-1]})"


@pytest.mark.parametrize("mapping", [None, {"a0": "b0"}])
def test_no_node_is_named_when_too_little_aligns(mapping):
    diff = wb.compare(chain(steps("a", 9)), chain(steps("b", 9, "Abs")), mapping=mapping)
    assert (
        f"too little aligns to say where: the error arises somewhere in {9 if mapping else 10}"
        in diff.verdict
    )
    assert (diff.agrees, blamed(diff), diff.to_dict()["worst"]) == (False, (None, None), None)
    assert "mapping=" in diff.notes[0]
    assert "'last'" not in diff.verdict
    assert "Inherited" not in str(diff) + diff._repr_html_()  # Neither has the ranked table.


def test_many_nodes_that_were_fused_into_one_are_one_place():
    assert blamed(wb.compare(chain(steps("a", 8)), chain("y = Abs(x)"))) == ("last", "last")


def test_an_unaligned_stretch_without_error_does_not_blur_the_blame():
    model = chain("[first] h = Exp(x) " + steps("a", 9, first="h"))
    other = chain("h = Abs(x) " + steps("b", 9, first="h"))
    assert blamed(wb.compare(model, other)) == ("first", "first")
