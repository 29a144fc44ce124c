"""How well profiles account for the time of real models.

Usage: python benchmarks/profiler.py MODELS_FOLDER
"""

import sys
from pathlib import Path

from real_models import standard_inputs

import workbench as wb

MODELS = ("minilm", "vit", "resnet50")
BUDGET = 3.0


def row(name: str, measure: str, share: float, target: str, is_met: bool) -> None:
    print(f"{name:<10}{measure:<46}{share:>8.1%}  {target:<14}{'' if is_met else 'MISSED'}")


def main(folder: Path) -> None:
    print(f"{'model':<10}{'measure':<46}{'measured':>8}  target")
    for name in MODELS:
        model, inputs = wb.load(folder / f"{name}.onnx"), standard_inputs(name)

        table = model.profile(inputs, backend="onnxruntime", budget=BUDGET).table()
        share = table["share"][table["status"] != "unmapped"].sum()
        row(
            name,
            "ONNX Runtime's kernel time on original nodes",
            share,
            "at least 95%",
            share >= 0.95,
        )

        profile = model.profile(inputs, budget=BUDGET)
        share = profile.table()["seconds"].sum() / profile.total_seconds
        row(
            name,
            "NumPy's node times against a plain run",
            share,
            "80% to 120%",
            0.8 <= share <= 1.2,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
