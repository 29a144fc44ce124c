"""Results with figures that are made up, so that tests of what is done with them need no clock."""

import contextlib

import workbench as wb
from workbench.bench import Timings
from workbench.bench.grid import Design, Point
from workbench.profiling import Profile
from workbench.profiling.data import Kernel, ProfileData, ProfiledNode, Span
from workbench.timing import Ceilings, Measurement

MACHINE = {
    "host": "example",
    "cpu": "Example CPU",
    "cores": 4,
    "memory_bytes": 2**34,
    "system": "Linux",
    "threads": {"blas": 4},
    "versions": {"python": "3.12.0", "workbench": "0.1.0"},
    "devices": {},
}

AWKWARD = '=1+$\\frac$<img src=x onerror="alert(1)">\n日本'


def around(seconds):
    """Its median is `seconds`, and its quartiles lie 5% to either side."""
    return Measurement(tuple(seconds * factor for factor in (0.9, 0.95, 1, 1.05, 1.1)))


def dot_timings(series=("numpy", "cupy")):
    """The first series does 10 GFLOP/s, and the second 40."""
    design = Design("dot", "dot in float32", "backend", series, series[0], "GFLOP")
    points = [
        Point(name, {"size": size}, around(200 * size / speed), 200 * size / 1e9, MACHINE)
        for name, speed in zip(series, (10e9, 40e9), strict=False)
        for size in (10**4, 10**5, 10**6)
    ]
    return Timings(design, points, ["Skipped size=10,000,000: it does not fit in memory."])


def made_up_profile(scale=1.0, softmax="/head/Softmax"):
    """10 ms on a machine of 100 GFLOP/s and 10 GB/s.

    A MatMul fused with a Relu takes 6 ms at half the first ceiling, a Softmax 3 ms at half the
    second, and a kernel of no node 1 ms. An Identity was folded.
    """
    graph = wb.Graph("tiny")
    value = graph.add_input("x", "float32", (4, 4))
    nodes = [
        ProfiledNode(
            "/body/dense/MatMul", "MatMul", "/body/dense", 2.25e8, False, "/body/dense/MatMul_out"
        ),
        ProfiledNode("/body/Relu", "Relu", "/body", 0.75e8, False, "/body/Relu_out"),
        ProfiledNode("/head/Identity", "Identity", "/head", 0.0, True, "/head/Identity_out"),
        ProfiledNode(softmax, "Softmax", "/head", 1e6, False, f"{softmax}_out"),
    ]
    for node in nodes:
        inputs = [value] * (2 if node.op == "MatMul" else 1)
        (value,) = graph.add_node(node.op, inputs, name=node.name).outputs
    graph.add_output(value)

    def kernel(name, op, members, milliseconds, flops, moved):
        seconds = scale * milliseconds / 1000
        quartiles = 0.95 * seconds, 1.05 * seconds
        return Kernel(name, op, members, "onnxruntime", 1, seconds, *quartiles, flops, moved, 0)

    kernels = (
        kernel("fused", "FusedMatMul", (nodes[0].name, nodes[1].name), 6, 3e8, 4e6),
        kernel("ReorderOutput", "ReorderOutput", (), 1, None, None),
        kernel(softmax, "Softmax", (softmax,), 3, 1e6, 15e6),
    )
    starts = (0, 0.006 * scale, 0.007 * scale)
    data = ProfileData(
        model="tiny",
        backend="onnxruntime",
        input_shapes={"x": (4, 4)},
        total=around(0.01 * scale),
        runs=5,
        machine=MACHINE,
        ceilings=Ceilings(100e9, 10e9),
        nodes=tuple(nodes),
        kernels=kernels,
        timeline=tuple(Span(n, starts[n], each.seconds) for n, each in enumerate(kernels)),
        notes=(),
        optimized=True,
    )
    return Profile(data, wb.Model(graph).program)


@contextlib.contextmanager
def registered(name, kernel, domain=""):
    wb.register_op(name, domain=domain)(kernel)
    try:
        yield
    finally:
        wb.unregister_op(name, domain=domain)
