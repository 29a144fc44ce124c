"""How the doctor goes about its checks. The GPU is a stand-in, and so are most checks."""

import importlib.metadata
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.strict_device import StrictBackend
from workbench.cli import main
from workbench.doctor import gpu, gpu_kernels, report
from workbench.doctor.checks import Check, failures
from workbench.doctor.installation import check_installation


@pytest.fixture
def doctor(monkeypatch, tmp_path):
    """Runs the command, and gives its status and its file. Each group has one check that passes."""
    path = tmp_path / "results.json"
    monkeypatch.setattr(report, "get_backend", lambda name: StrictBackend())
    monkeypatch.setattr(report, "describe_machine", lambda backends: {})
    monkeypatch.setattr(report, "check_installation", list)
    for name in gpu.GROUPS:
        monkeypatch.setitem(gpu.GROUPS, name, lambda backend, name=name: [Check(name, "ok", "")])

    def run(*options):
        status = main(["doctor", *options, "--json", str(path)])
        return status, json.loads(path.read_text()) if path.exists() else None

    run.path = path
    return run


def statuses(record):
    return [(check["name"], check["status"]) for check in record["checks"]]


def test_an_exception_fails_one_check_and_the_rest_still_run(doctor, monkeypatch):
    def crash(backend):
        yield Check("resnet50", "ok", "")
        raise RuntimeError("an illegal memory access")

    monkeypatch.setitem(gpu.GROUPS, "models", crash)
    status, record = doctor("--gpu")
    assert (status, record["finished"]) == (1, True)
    assert statuses(record) == [
        ("kernels", "ok"),
        ("resnet50", "ok"),
        ("models", "FAILED"),
        ("suites", "ok"),
        ("conformance", "ok"),
    ]
    assert record["checks"][2]["detail"] == "RuntimeError: an illegal memory access"
    assert "in crash" in record["checks"][2]["figures"]["traceback"]


def test_the_file_has_each_result_before_the_next_check_starts(doctor, monkeypatch):
    seen = []
    monkeypatch.setitem(gpu.GROUPS, "suites", lambda _: seen.append(doctor.path.read_text()) or [])
    assert doctor("--gpu")[0] == 0
    midway = json.loads(seen[0])
    assert statuses(midway) == [("kernels", "ok"), ("models", "ok")]
    assert not midway["finished"]


def test_checks_can_be_picked(doctor, capsys):
    _, record = doctor("--check", "suites", "--check", "kernels")
    assert statuses(record) == [("suites", "ok"), ("kernels", "ok")]
    assert doctor("--check", "kernel")[0] == 2
    assert "'kernels'" in capsys.readouterr().err


def test_a_kernel_that_raises_does_not_hide_the_others(monkeypatch):
    device = StrictBackend()
    device.fused, device.xp.tanh = {}, None
    cases = [(op_type, 23, [(4,)], {}) for op_type in ("Tanh", "Relu")]
    monkeypatch.setattr(gpu_kernels, "CASES", cases)
    checks = list(gpu_kernels.check_fused_kernels(device))
    assert [check.name for check in failures(checks)] == ["fused Tanh", "fused Tanh in float16"]
    assert "fused Relu in float16" in [check.name for check in checks]


def test_two_builds_of_onnx_runtime_are_reported(monkeypatch):
    builds = {"onnxruntime": ["onnxruntime", "onnxruntime-gpu"]}
    monkeypatch.setattr(importlib.metadata, "packages_distributions", lambda: builds)
    (clash,) = failures(check_installation())
    assert "pip install onnxruntime-gpu" in clash.detail


def test_the_tests_for_a_gpu_are_found_without_the_notebook_packages():
    absent = "anywidget ipywidgets IPython jupyterlab nbclient nbformat onnxruntime playwright"
    script = f"""import sys, pytest
sys.modules.update(dict.fromkeys({absent.split()}))
sys.exit(pytest.main(["-m", "gpu", "--collect-only", "-q", "-p", "no:cacheprovider"]))"""
    root = Path(__file__).parents[2]
    listed = subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True)
    assert "test_results_are_right[kernels]" in listed
