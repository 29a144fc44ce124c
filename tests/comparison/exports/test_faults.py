"""Faults planted in one module each, which the verdict must name."""

import functools

import pytest

import workbench as wb
from tests.comparison.exports.modules import Bert, Decoder, ResNet, export, make, torch
from tests.support.narrowing import dynamic

EXPORTERS = pytest.mark.parametrize("dynamo", [False, True], ids=["traced", "dynamo"])


@functools.cache
def clean(kind, dynamo):
    return export(make(kind), dynamo)


def retrained(part):
    part.weight.data += 0.05 * torch.randn_like(part.weight)


def other_bias(part):
    part.bias.data[0] += 0.5


def limited(part):
    part.limit = 0.1


@EXPORTERS
@pytest.mark.parametrize("kind", [ResNet, Bert, Decoder])
@pytest.mark.parametrize("simplified", [False, True])
def test_a_clean_export_agrees_at_another_size(kind, dynamo, simplified):
    module, model = make(kind), clean(kind, dynamo)
    diff = wb.compare(module, model.simplify() if simplified else model, module.inputs(11))
    weighted = sum(any(True for _ in m.parameters(recurse=False)) for m in module.modules())
    assert (diff.agrees, diff.module, diff.first_divergence) == (True, None, None)
    assert f"{weighted} of {weighted} modules with weights were aligned." in diff.notes
    assert not any("were aligned" in warning for warning in diff.warnings)
    assert f'"wb-note">{weighted} of {weighted} modules' in diff._repr_html_()


@EXPORTERS
@pytest.mark.parametrize(
    ("kind", "name", "change", "cause"),
    [
        (ResNet, "blocks.1.conv1", retrained, "weights"),
        (ResNet, "stem.0", retrained, "weights"),
        (ResNet, "blocks.0.bn2", retrained, "weights"),
        (ResNet, "blocks.1.bn1", torch.nn.Module.train, "training mode"),
        (ResNet, "drop", torch.nn.Module.train, "training mode"),
        (ResNet, "limiter", limited, "branch"),
        (ResNet, "fc", other_bias, "'bias'"),
        (Bert, "layers.1.attention.out", retrained, "weights differ"),
        (Bert, "layers.0.norm2", retrained, "weights differ"),
        (Bert, "layers.1.drop", torch.nn.Module.train, "training mode"),
        (Bert, "places", retrained, "weights differ"),
        (Bert, "pooler", retrained, "weights differ"),
        (Decoder, "layers.1.mlp.2", other_bias, "'bias'"),
        (Decoder, "layers.0.attention.qkv", retrained, "weights differ"),
        (Decoder, "limiter", limited, "branch"),
    ],
)
def test_a_module_that_differs_from_its_export_is_named(kind, dynamo, name, change, cause):
    module = make(kind)
    change(module.get_submodule(name))
    diff = wb.compare(module, clean(kind, dynamo), module.inputs())
    assert (diff.agrees, diff.module) == (False, name)
    assert f"{name!r} ({type(module.get_submodule(name)).__name__}, " in diff.verdict
    assert cause in diff.verdict


@EXPORTERS
def test_a_number_that_tracing_froze_shows_at_another_size(dynamo):
    module = make(Decoder)
    module.scale.frozen_length = 8
    model = export(module, dynamo)
    assert wb.compare(make(Decoder), model, module.inputs(8)).agrees
    diff = wb.compare(make(Decoder), model, [module.inputs(8), module.inputs(11)])
    assert (diff.module, diff.feed_count) == ("scale", 2)
    assert "on 1 of 2 feeds" in diff.verdict
    assert "The cause is not known. It reads a size" in diff.verdict


def test_a_file_that_fails_at_another_size_names_the_frozen_module():
    module = make(Bert)
    module.layers[1].attention.frozen_length = 8
    diff = wb.compare(make(Bert), export(module, False), module.inputs(11))
    assert (diff.module, diff.first_divergence.op_type) == ("layers.1.attention", "Reshape")
    assert "frozen a size" in diff.verdict


def test_a_dropout_that_was_exported_in_training_mode_is_named():
    module = make(Bert)
    module.layers[1].drop.train()
    preserve = torch.onnx.TrainingMode.PRESERVE
    model = export(module, False, training=preserve, do_constant_folding=False)
    diff = wb.compare(make(Bert), model, module.inputs())
    assert diff.module == "layers.1.drop"
    assert "The file has Dropout" in diff.verdict


@EXPORTERS
def test_a_second_fault_shows_in_the_local_error(dynamo):
    module = make(Bert)
    retrained(module.layers[0].mlp[0])
    retrained(module.layers[1].mlp[2])
    diff = wb.compare(module, clean(Bert, dynamo), module.inputs())
    table = diff.table()
    causes = table[table.status == "cause"]
    assert diff.module == "layers.0.mlp.0"
    assert sorted(layer.replace("/", ".").split(".")[2] for layer in causes.layer) == ["0", "1"]
    assert (table[table.status == "inherits"].local_error < 1e-5).all()


def test_the_source_line_is_that_of_forward():
    module = make(ResNet)
    limited(module.limiter)
    line = type(module.limiter).forward.__code__.co_firstlineno
    verdict = wb.compare(module, clean(ResNet, False), module.inputs()).verdict
    assert f"(Limiter, modules.py:{line})" in verdict
    assert f"modules.py:{line + 1}" in verdict


class Diluted(torch.nn.Module):
    """Its branch is small beside the residual, as in a transformer with LayerScale."""

    def __init__(self):
        super().__init__()
        linear = torch.nn.Linear
        self.branch = torch.nn.Sequential(linear(16, 32), torch.nn.LeakyReLU(0.1), linear(32, 16))
        self.head = linear(16, 16)

    def forward(self, x):
        return self.head(x + 0.3 * self.branch(x))

    @staticmethod
    def inputs(length=8):
        return (torch.randn(2, length, 16),)


@EXPORTERS
def test_a_small_fault_that_a_residual_dilutes_is_named(dynamo):
    module = make(Diluted)
    module.branch[1].negative_slope = 0.101
    diff = wb.compare(module, clean(Diluted, dynamo), module.inputs())
    assert (diff.module, diff.first_divergence.op_type) == ("branch.1", "LeakyRelu")
    assert "3 of 3 modules with weights were aligned." in diff.notes


@EXPORTERS
def test_a_quantized_convolution_is_compared_after_its_integers_are_scaled(dynamo):
    module = make(ResNet)
    diff = wb.compare(module, dynamic(clean(ResNet, dynamo)), module.inputs())
    assert not diff.agrees
    assert diff.table().local_error.max() < 0.1  # Weights of 7 bits cost a few percent.
