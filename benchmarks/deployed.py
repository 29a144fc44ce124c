"""ONNX Runtime on deployed models: where its time is put, and how its optimizer's faults are found.

Usage: python benchmarks/deployed.py MODELS_FOLDER [NAME ...]

The folder holds minilm.onnx, and NAME/model.onnx for the models below. "faults" is a name too.
"""

import sys
import time
from pathlib import Path

import numpy as np
from real_models import standard_inputs

import workbench as wb

MODELS = (
    "resnet50_qdq", "resnet50_qop", "distilbert_qdq", "distilbert_qop",
    "smollm2", "smollm2_fused", "smollm2_int4",
)  # fmt: skip
PAST_TOKENS = 128
MIDDLE = "/encoder/layer.2/output/LayerNorm/Add_1_output_0"


def report(name: str, finding: str, is_met: bool) -> None:
    print(f"{name:<20}{finding}{'' if is_met else '  MISSED'}", flush=True)


def inputs_of(name: str, model: wb.Model, folder: Path):
    if not name.startswith("smollm2"):
        return folder / f"{name.partition('_')[0]}_feeds" / "00.npz"
    step = {
        "input_ids": np.array([[5]]),
        "attention_mask": np.ones((1, PAST_TOKENS + 1), np.int64),
        "position_ids": np.array([[PAST_TOKENS]]),
    }
    cache = np.zeros((1, 3, PAST_TOKENS, 64), np.float32)
    return {value.name: step.get(value.name, cache) for value in model.graph.inputs}


def attribution(name: str, folder: Path) -> None:
    model = wb.load(folder / name / "model.onnx")
    table = model.profile(inputs_of(name, model, folder), backend="onnxruntime").table()
    products = table[table["op"].str.contains("Conv|MatMul|Gemm")]
    timed, share = (
        (products["seconds"] > 0).sum(),
        table["share"][table["status"] != "unmapped"].sum(),
    )
    finding = (
        f"{timed} of {len(products)} products timed; {share:.1%} of the time on original nodes"
    )
    report(name, finding, timed == len(products) and share >= 0.95)


def transposed_product(add, constant, x):
    rows = add("Reshape", "rows", x, constant([-1, 384]))
    vector = add("ReduceMean", "vector", rows, axes=[1], keepdims=0)
    product = add("MatMul", "fault/MatMul", add("Transpose", "fault/Transpose", rows), vector)
    return add("Add", "sum", x, product)


def double_relu_clip(add, constant, x):
    positive = add("Relu", "fault/Relu", add("Cast", "widen", x, to=11))
    clipped = add("Clip", "fault/Clip", positive, constant(0.25), constant(6.0))
    return add("Cast", "narrow", clipped, to=1)


def planted(folder: Path, plant) -> wb.Model:
    model = wb.load(folder / "minilm.onnx").to_opset(14)  # Relu takes float64 from there on.
    graph = model.graph
    value = graph.value(MIDDLE)
    uses = list(value.uses)

    def add(op_type, name, *inputs, **attributes):
        return graph.add_node(op_type, inputs, name=name, **attributes).outputs[0]

    def constant(data):
        return graph.add_initializer(graph.fresh_name("constant"), np.array(data))

    result = plant(add, constant, value)
    for node, slot in uses:
        node.set_input(slot, result)
    return model


def fault(plant, folder: Path) -> None:
    model, inputs = planted(folder, plant), standard_inputs("minilm")
    diff = wb.compare(model, "onnxruntime", inputs)
    nodes = diff.optimizer_fault.nodes if diff.optimizer_fault else ()
    is_blamed = len(nodes) == 2 and all(node.startswith("fault/") for node in nodes)
    report(plant.__name__, diff.verdict, is_blamed)
    if not diff.agrees:
        start = time.perf_counter()
        count = len(wb.minimize(model, inputs).model.graph.nodes)
        seconds = time.perf_counter() - start
        report("", f"minimized to {count} nodes in {seconds:.0f} s", count <= 5 and seconds < 60)


def main(folder: Path, *names: str) -> None:
    for name in names or (*MODELS, "faults"):
        if name == "faults":
            fault(transposed_product, folder)
            fault(double_relu_clip, folder)
        else:
            attribution(name, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:]) if len(sys.argv) > 1 else sys.exit(__doc__)
