"""How a module is called, and that it is left as it was."""

import argparse
import copy
import dataclasses
import pickle

import numpy as np
import pytest

import workbench as wb
from tests.comparison.exports.modules import Bert, ResNet, export, make, nn, torch
from workbench.errors import ExecutionError, InputError


@pytest.fixture(scope="module")
def bert():
    return make(Bert), export(make(Bert), False)


def test_the_module_is_left_as_it_was():
    module, model = make(ResNet).train(), export(make(ResNet), False)
    module.fc.eval()
    calls, (image,) = [], module.inputs()
    module.stem.register_forward_hook(lambda *_: calls.append(1))
    before, random, given = copy.deepcopy(module.state_dict()), torch.get_rng_state(), image.clone()
    assert wb.compare(module, model, image).module == "stem.1"
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random)
    assert torch.equal(image, given)
    assert (module.training, module.fc.training, calls) == (True, False, [1])
    assert sum(len(m._forward_hooks) + len(m._forward_pre_hooks) for m in module.modules()) == 1


@pytest.mark.parametrize(
    "form",
    [
        lambda ids, mask: (ids, mask),
        lambda ids, mask: [ids, mask],
        lambda ids, mask: {"mask": mask, "ids": ids},
        lambda ids, mask: {"input1": mask.numpy(), "input0": ids.numpy()},
        lambda ids, mask: (ids, mask.requires_grad_()),
        lambda ids, mask: iter([(ids, mask), {"ids": ids[:, :5], "mask": mask[:, :5]}]),
        lambda ids, mask: None,
    ],
)
def test_inputs_come_by_position_or_by_either_side_s_names(bert, form):
    assert wb.compare(*bert, form(*Bert.inputs())).agrees


def test_the_file_may_run_on_onnx_runtime(bert):
    assert wb.compare(*bert, Bert.inputs(), backend="onnxruntime").agrees


def test_half_precision_is_no_fault(bert):
    assert wb.compare(bert[0], bert[1].to_float16(), Bert.inputs()).agrees


def test_it_is_a_comparison_like_any_other(bert):
    module, inputs = make(Bert), Bert.inputs()
    module.pooler.bias.data += 1
    diff = wb.compare(module, bert[1], inputs)
    reference, other, _ = diff.tensors(diff.worst)
    with torch.no_grad():
        np.testing.assert_array_equal(reference, module.pooler(module(*inputs)[0][:, 0]))
    np.testing.assert_allclose(reference - other, 1, rtol=1e-4)
    assert [diff.first_divergence] == list(bert[1].select("/pooler/Gemm"))
    assert diff.to_dict()["reference"] == {"model": "Bert", "backend": "PyTorch"}
    assert diff.to_dict()["module"] == pickle.loads(pickle.dumps(diff)).module == "pooler"
    assert diff.plot().axes
    assert diff.show().selected == "/pooler/Gemm"


def test_an_encoder_layer_keeps_its_meaning_under_hooks():
    module = nn.Sequential(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)).eval()
    module.inputs = lambda length=8: (torch.randn(2, length, 16),)
    model = export(module, False)
    assert wb.compare(module, model, module.inputs()).agrees
    assert [finding.kind for finding in model.check()] == ["frozen"]
    diff = wb.compare(module, model, module.inputs(5))
    assert diff.module == "0.self_attn"
    assert "frozen a size" in diff.verdict


def test_mistakes_are_named(bert):
    module, model = bert
    ids, mask = Bert.inputs()
    with pytest.raises(InputError, match="given 1 tensors, but the model takes"):
        wb.compare(module, model, ids)
    with pytest.raises(ExecutionError, match="PyTorch module fails"):
        wb.compare(module, model, (ids + 100, mask))
    with pytest.raises(InputError, match="reference comes first"):
        wb.compare(model, module, (ids, mask))
    with pytest.raises(InputError, match=r"wb\.load"):
        wb.compare(module, "model.onnx", (ids, mask))
    assert not any(part._forward_hooks for part in module.modules())


class Reader(nn.Module):
    def __init__(self, kind, wrap=lambda logits: logits):
        super().__init__()
        self.rnn, self.fc, self.wrap = kind(4, 6, 2, batch_first=True), nn.Linear(6, 3), wrap

    def forward(self, x):
        state = self.rnn(x)[1]
        return self.wrap(self.fc((state[0] if isinstance(state, tuple) else state)[-1]))

    def inputs(self):
        return (torch.randn(2, 5, 4),)


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
@pytest.mark.parametrize("weight", ["fc.bias", "rnn.weight_hh_l1"])
def test_a_recurrent_layer_is_blamed_for_its_own_weights_alone(kind, weight):
    module = make(lambda: Reader(kind))
    model = export(module, False)
    module.get_parameter(weight).data += 0.5
    diff = wb.compare(module, model, module.inputs())
    assert diff.module == weight.split(".")[0]
    assert f"nothing equal to its {weight.split('.')[1]!r}" in diff.verdict


def test_results_are_found_in_any_object():
    model = export(make(lambda: Reader(nn.GRU)), False)
    for wrap in (dataclasses.make_dataclass("Output", ["logits"], slots=True), argparse.Namespace):
        module = make(lambda wrap=wrap: Reader(nn.GRU, lambda logits: wrap(logits=logits)))
        module.fc.bias.data += 1
        assert wb.compare(module, model, module.inputs()).module == "fc"
    module.wrap = lambda logits: logits.tolist()
    with pytest.raises(InputError, match="returns no tensor"):
        wb.compare(module, model, module.inputs())


def test_what_only_one_side_does_at_the_end_is_said():
    module = make(lambda: Reader(nn.GRU))
    further = export(make(lambda: Reader(nn.GRU, lambda logits: logits.softmax(-1))), False)
    diff = wb.compare(module, further, module.inputs())
    assert diff.module == ""
    assert "goes on to Softmax" in diff.verdict
    model, module.wrap = export(module, False), lambda logits: (logits, logits.mean(1))
    assert "lacks the module's results at 1," in str(wb.compare(module, model, module.inputs()))
