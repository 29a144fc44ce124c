"""The classic networks that ship with onnx. Their weights are constants that they fill in."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import workbench as wb
from tests.support.oracle import assert_same

FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
NAMES = [
    "bvlc_alexnet",
    "densenet121",
    "inception_v1",
    "inception_v2",
    "resnet50",
    "shufflenet",
    "squeezenet",
    "vgg19",
    "zfnet512",
]


@pytest.mark.skipif(not FOLDER.is_dir(), reason="The installed onnx has no light models.")
@pytest.mark.parametrize("name", NAMES)
def test_a_light_model_gives_its_stored_output(name):
    proto = onnx.load(FOLDER / f"light_{name}.onnx")
    weights = {tensor.name for tensor in proto.graph.initializer}
    (image,) = (info for info in proto.graph.input if info.name not in weights)
    shape = [dim.dim_value for dim in image.type.tensor_type.shape.dim]
    # The input that ONNX's own runner makes for these models.
    ramp = (np.arange(np.prod(shape)).reshape(shape) / np.prod(shape)).astype(np.float32)
    (y,) = wb.load(proto).run({image.name: ramp}).values()
    stored = onnx.load_tensor(FOLDER / f"light_{name}_output_0.pb")
    assert_same(y, onnx.numpy_helper.to_array(stored), rtol=2e-3, atol=1e-7)
