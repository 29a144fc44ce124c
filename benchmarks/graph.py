"""The IR at scale: removal from a hub beside onnx-ir, and a very long chain.

Usage: python benchmarks/graph.py

It takes some five minutes, nearly all of it building fresh graphs outside the clock.
"""

import time

import numpy as np

import workbench as wb


def chain(length: int) -> wb.Model:
    graph = wb.Graph("chain")
    value = graph.add_input("x", "float32", (4,))
    for _ in range(length):
        (value,) = graph.add_node("Neg", [value]).results
    graph.add_output(value)
    return wb.Model(graph)


def main() -> None:
    print(wb.benchmark("remove_node", sizes=[10_000, 200_000]))
    data = chain(100_000).to_onnx().SerializeToString()
    start = time.perf_counter()
    model = wb.load(data)
    loaded = time.perf_counter()
    model.run(np.ones(4, np.float32))
    ran = time.perf_counter()
    depth = model.analyze().depth
    print(
        f"A chain of {depth:,} nodes: load {loaded - start:.1f} s, first run {ran - loaded:.1f} s, "
        f"analysis {time.perf_counter() - ran:.1f} s"
    )


if __name__ == "__main__":
    main()
