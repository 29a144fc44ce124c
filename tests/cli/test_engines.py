import json

import pytest

from workbench.cli import main


def test_flags_set_up_onnx_runtime(capsys):
    flags = "--threads 1 --provider cpu:a=1 --optimization basic --json"
    assert main(f"compare example:chain onnxruntime --backend onnxruntime {flags}".split()) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["reference"]["backend"] == "onnxruntime"
    assert result["other"]["backend"] == "onnxruntime(threads=1, cpu a=1, optimization=basic)"


def test_bench_sweeps_threads(capsys):
    command = "bench dot --size 1e4 --budget 0 --backend onnxruntime --threads 1,2 --json"
    assert main(command.split()) == 0
    series = json.loads(capsys.readouterr().out)["series"]
    assert series == ["onnxruntime(threads=1)", "onnxruntime(threads=2)"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--threads 2", "Add --backend onnxruntime"),
        ("--backend onnxruntime --threads 1,2", "Only bench"),
        ("--backend onnxruntime --provider qnn", "no provider 'qnn'"),
    ],
)
def test_mistakes_are_explained(flags, message, capsys):
    assert main(f"run example:chain {flags}".split()) == 2
    assert message in capsys.readouterr().err
