"""`to_float16(inputs=, error=0.01)` on models that plain float16 ruins.

Usage: python benchmarks/float16.py MODELS_FOLDER [NAME ...]

The folder holds flan_t5/encoder_model.onnx and smollm2/model.onnx, each beside its tokenizer.json.
It searches on 16 sentences and checks on 16 others, against ONNX Runtime's float32 outputs.
"""

import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
from deployed import report

import workbench as wb
from workbench.generation.vocabulary import find_vocabulary

FILES = {"flan_t5": "encoder_model.onnx", "smollm2": "model.onnx"}
SEARCHED = [
    f"{subject} {view}"
    for subject in ("The film is", "Her performance feels", "This sequel was", "The ending is")
    for view in ("charming.", "a mess, but the music helps.", "too long, so I left.", "clever.")
]
UNSEEN = [
    "Translate to German: How old are you?",
    "The three largest planets are",
    "def add(a, b):\n    return a + b",
    "In 1969, two men walked on the Moon while a third stayed in orbit around it.",
    "Why?",
    "Summarize: Prices rose by 3.2% in March, the bank said, though wages did not follow.",
    "Il pleut depuis mardi, et la rivière monte.",
    "1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144",
    "WARNING!!! DO NOT OPEN THE DOOR",
    "Whisk the eggs with the sugar, fold in the flour, and bake for twenty minutes.",
    "Question: what is the boiling point of water? Answer:",
    "the the the the the the the the",
    "She had never seen the sea, and when at last the train came round the hill she said nothing.",
    "A tensor is an array of numbers with a shape and a type.",
    "Dear Sir or Madam, I am writing about the parcel that did not arrive.",
    "Is the following review positive or negative? Dull, loud and far too long. " * 4,
]


def feeds_of(model: wb.Model, folder: Path, texts: list[str]) -> list[dict]:
    vocabulary, feeds = find_vocabulary(model.program, folder), []
    for text in texts:
        ids = np.array([vocabulary.encode(text)])
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "position_ids": np.arange(ids.size)[None],
        }
        no_past = np.zeros((1, 3, 0, 64), np.float32)
        feeds.append({name: known.get(name, no_past) for name in model.input_names})
    return feeds


def pooled_error(model: wb.Model, half: wb.Model, feeds: list[dict]) -> float:
    squares = {name: np.zeros(2) for name in model.output_names}
    for feed in feeds:
        actual = half.run(feed)
        for name, expected in model.run(feed, backend="onnxruntime").items():
            squares[name] += np.square([actual[name] - expected, expected], dtype=float).sum(
                axis=tuple(range(1, expected.ndim + 1))
            )
    return float(np.max([np.sqrt(error / size) for error, size in squares.values()]))


def share_in_float16(half: wb.Model, feed: dict) -> float:
    table = half.analyze(feed).table()
    products = table[table["macs"] > 0]
    values = half.run(feed, outputs=list(products["key"]))
    is_half = [values[key].dtype == np.float16 for key in products["key"]]
    return products["macs"][is_half].sum() / products["macs"].sum()


def seconds_of(call) -> tuple[float, object]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def peak_bytes(model: wb.Model, feeds: list[dict]) -> int:
    tracemalloc.start()
    model.to_float16(inputs=feeds)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def measure(name: str, folder: Path) -> None:
    model = wb.load(folder / name / FILES[name])
    searched, unseen = (feeds_of(model, folder / name, texts) for texts in (SEARCHED, UNSEEN))
    model.to_float16(inputs=searched[0])  # Loops are compiled once for a machine.
    one_each = min(seconds_of(lambda: [model.run(x) and 0 for x in searched])[0] for _ in range(3))
    seconds, half = seconds_of(lambda: model.to_float16(inputs=searched, error=0.01))
    runs = seconds / one_each
    report(name, f"the search takes {seconds:.1f} s, or {runs:.1f} runs per feed", runs <= 15)
    error, share = pooled_error(model, half, unseen), share_in_float16(half, unseen[0])
    report("", f"{error:.2%} off on other sentences", error <= 0.015)
    report("", f"{share:.1%} of the MACs in float16", share >= 0.95)
    del half
    few, many = (peak_bytes(model, searched[:4] * times) / 2**20 for times in (1, 8))
    report("", f"peak of {few:.0f} MiB for 4 feeds, and {many:.0f} for 32", many < 1.05 * few)


def main(folder: Path, *names: str) -> None:
    for name in names or FILES:
        measure(name, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:]) if len(sys.argv) > 1 else sys.exit(__doc__)
