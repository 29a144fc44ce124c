"""Traces written by hand, for what this machine's ONNX Runtime cannot show or cannot repeat."""

import json

import onnx
import pytest

import workbench as wb
from workbench.profiling.ort.tags import TaggedProgram
from workbench.profiling.ort.trace import Trace, events_of
from workbench.profiling.ort.units import Units

CPU, CUDA, OPENVINO = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "OpenVINO"))
CHAIN = "g (float[2] x) => (float[2] y) { [a] p = Sin(x) [b] q = Cos(p) [c] y = Exp(q) }"
BRANCHES = """g (bool c, float[2] x) => (float[2] y) { [choice] y = If(c) <
    then_branch = t () => (float[2] p) { [a1] u = Sin(x) [a2] p = Cos(u) },
    else_branch = e () => (float[2] q) { [b1] v = Sin(x) [b2] q = Cos(v) }
> }"""


def kernel(name, op, start=0, duration=1, provider=CPU):
    details = {"op_name": op, "provider": provider, "output_size": "8", "input_type_shape": []}
    name = f"{name}_kernel_time"
    return {"cat": "Node", "name": name, "ts": start, "dur": duration, "args": details}


def span(name, start, duration):
    return {"cat": "Session", "name": name, "ts": start, "dur": duration}


def events(tagged, graph, records, partitions=()):
    trace = Trace(f"{json.dumps(each)},\n" for each in [*records, span("model_run", 0, 999)])
    return events_of(*trace.runs[0], Units(tagged, graph, trace.facts, partitions))


def prepared(text):
    tagged = TaggedProgram(wb.parse(text).program)
    return tagged, wb.io.to_proto(tagged.program).graph


def members(event):
    return [node.name for node in event.unit.members]


def branch(graph, name):
    return onnx.helper.get_node_attr_value(graph.node[0], name).node


def test_an_if_is_not_charged_for_the_gaps_between_the_kernels_of_its_branch():
    tagged, graph = prepared(BRANCHES)
    first, second = branch(graph, "then_branch")
    records = [
        kernel(first.name, "Sin", 12, 10),
        kernel(second.name, "Cos", 80, 10),
        span("SequentialExecutor::Execute", 11, 95),
        kernel(graph.node[0].name, "If", 10, 100),
    ]
    own = {members(e)[0]: e.own_seconds * 1e6 for e in events(tagged, graph, records)}
    assert own == pytest.approx({"choice": 5, "a1": 10, "a2": 10})


@pytest.mark.parametrize(("taken", "node"), [("then_branch", "a2"), ("else_branch", "b2")])
def test_a_name_that_both_branches_have_goes_to_the_one_that_ran(taken, node):
    tagged, graph = prepared(BRANCHES)
    for name in ("then_branch", "else_branch"):
        branch(graph, name)[1].name = "Fused"
    records = [kernel(branch(graph, taken)[0].name, "Sin", 1), kernel("Fused", "Cos", 3)]
    assert members(events(tagged, graph, records)[1]) == [node]


def test_copies_between_providers_have_rows_and_sizes():
    tagged, graph = prepared(CHAIN)
    a, b, c = graph.node
    on_host, a.output[0] = a.output[0], f"{a.output[0]}_{CUDA}"
    copy = onnx.helper.make_node("MemcpyToHost", a.output, [on_host], "Memcpy")
    graph = onnx.helper.make_graph([a, copy, b, c], "g", [], [])
    records = [
        kernel(a.name, "Sin", 1, provider=CUDA),
        kernel("Memcpy", "MemcpyToHost", 3, provider=CUDA),
        kernel(b.name, "Cos", 5),
    ]
    found = [
        (members(e), e.unit.provider, e.transferred_bytes) for e in events(tagged, graph, records)
    ]
    assert found == [(["a"], CUDA, 0), ([], CUDA, 8), (["b"], CPU, 0)]


def test_a_compiled_kernel_has_the_nodes_of_its_part():
    tagged, graph = prepared(CHAIN)
    a, b, c = (node.name for node in graph.node)
    records = [
        kernel(f"{OPENVINO}_OpenVINO-EP-subgraph_3_0", "OpenVINO-EP-subgraph_3", 1, 1, OPENVINO),
        kernel(c, "Exp", 3),
    ]
    found = events(tagged, graph, records, [(OPENVINO, [a, b]), (CPU, [c])])
    assert [(members(e), e.unit.provider) for e in found] == [(["a", "b"], OPENVINO), (["c"], CPU)]
