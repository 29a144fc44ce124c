import csv
import json
import subprocess
import sys

import numpy as np
import pytest

import workbench as wb
from tests.support import narrowing
from workbench.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and gives its status, output and complaints."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_generate_prints_what_a_model_writes(run):
    text = wb.example("writer").generate("Never", max_tokens=8).text
    status, out, _ = run("generate example:writer Never --max-tokens 8")
    assert (status, text) == (0, " lend a ")
    assert text in out
    assert "to the first token" in out
    written = json.loads(run("generate example:writer --ids 47,70,87 --max-tokens 2 --json")[1])
    assert written["text"] == "er"
    status, _, complaint = run("generate example:digits Never")
    assert (status, "is no decoder" in complaint) == (2, True)


def test_the_module_runs_as_a_command():
    printed = subprocess.check_output([sys.executable, "-m", "workbench", "--version"], text=True)
    assert printed.split() == ["workbench", wb.__version__]


@pytest.mark.parametrize(
    "command", ["lab", "analyze", "draw", "run", "profile", "compare", "bench", "doctor", "compile"]
)
def test_every_command_has_help(run, command):
    assert command in run("--help")[1]
    status, out, _ = run(f"{command} --help")
    assert (status, out.split()[:3]) == (0, ["usage:", "workbench", command])


def test_analyze(run):
    macs = 2 * (8 * 8 * 8 * 9 + 16 * 4 * 4 * 72 + 64 * 10)
    assert "47.36K" in run("analyze example:digits --dim batch=2")[1]
    assert str(macs) in json.dumps(
        json.loads(run("analyze example:digits --dim batch=2 --json")[1])
    )


@pytest.mark.parametrize(
    ("name", "sign"), [("a.svg", b"<svg"), ("a.png", b"PNG"), ("a.dot", b"digraph")]
)
def test_draw(run, tmp_path, name, sign):
    assert run(f"draw example:digits --color flops -o {name}")[0] == 0
    assert sign in (tmp_path / name).read_bytes()[:400]


def test_run_reads_and_writes_npz_files(run):
    wb.parse("g (float[N] x) => (float[N] file) { file = Log(x) }").save("log.onnx")
    np.savez("in.npz", x=[1, -1])
    status, out, _ = run("run log.onnx --inputs in.npz -o out.npz")
    assert (status, out) == (0, "'file': float32[2]  min 0  max 0  mean 0  std 0  1 NaN\n")
    with np.load("out.npz") as saved:
        np.testing.assert_array_equal(saved["file"], [0, np.nan])
    assert json.loads(run("run log.onnx --inputs in.npz --json")[1])["outputs"]["file"]["nans"] == 1


def test_profile(run, tmp_path):
    status, out, _ = run("profile example:chain --budget 0 --csv --save p.json --trace t.json")
    assert status == 0
    assert {row[0] for row in csv.reader(out.splitlines()[1:])} == {"double", "shift", "relu"}
    assert wb.load_results("p.json").backend == "numpy"
    assert json.loads((tmp_path / "t.json").read_text())["traceEvents"]


def test_compare_exits_with_1_on_a_difference(run):
    other = wb.example("chain")
    other.graph.value("one").tensor = np.float32(1.5)
    other.save("other.onnx")
    assert run("compare example:chain onnxruntime")[0] == 0
    status, out, _ = run("compare example:chain other.onnx")
    assert status == 1
    assert "shift" in out
    assert json.loads(run("compare example:chain other.onnx --json")[1])["agrees"] is False
    assert (
        "The largest effect on the outputs" in run("compare example:chain other.onnx --effects")[1]
    )


@pytest.mark.parametrize(
    "suite", ["elementwise", "reduction", "dot", "remove_node", "extract_subtree"]
)
def test_bench(run, suite):
    size = 8 if suite == "extract_subtree" else "1e3"
    status, out, _ = run(f"bench {suite} --size {size} --budget 0 --csv")
    assert status == 0
    assert float(next(csv.DictReader(out.splitlines()))["seconds"]) > 0


def test_doctor(run, tmp_path):
    assert run("doctor --json report.json")[0] == 0
    checks = json.loads((tmp_path / "report.json").read_text())["checks"]
    working = {check["name"] for check in checks if check["status"] == "ok"}
    assert {"backend numpy", "backend onnxruntime", "CPU loops", "Graphviz", "onnx"} <= working


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("analyze absent.onnx", "absent.onnx"),
        ("analyze example:digits --dim bach=1", "'batch'"),
        ("analyze example:digits --dim batch", "NAME=N"),
        ("analyze example:digits --dim batch=1.5", "whole number"),
        ("analyze example:digits --fast", "--fast"),
        ("draw example:digits -o picture.bmp", ".svg"),
        ("draw example:digits -o absent/picture.svg", "absent"),
        ("run example:digits --backend tpu", "'numpy'"),
        ("run example:digits --inputs x.npz --dim batch=1", "not both"),
        ("compare example:digits absent.onnx", "absent.onnx"),
        ("bench speed", "'dot'"),
        ("doctor --gpu --backend numpy", "not a GPU"),
        ("lab absent.onnx", "absent.onnx"),
    ],
)
def test_a_mistake_is_one_line_and_exits_with_2(run, line, cause):
    status, out, complaint = run(line)
    assert (status, out, complaint.count("\n")) == (2, "", 1)
    assert cause in complaint


@pytest.mark.parametrize("option", ["--inputs", "--output"])
def test_an_empty_path_is_an_error(run, option):
    status, _, complaint = run(f"run example:digits {option}=")
    assert status == 2
    assert "the path is empty" in complaint


class TestMend:
    @pytest.fixture
    def reference(self, run, tmp_path):
        reference = narrowing.perceptron()
        feeds = narrowing.feeds_for(reference, 3)
        reference.save("float.onnx")
        narrowing.dynamic(reference).save("int8.onnx")
        (tmp_path / "feeds").mkdir()
        for number, feed in enumerate(feeds):
            np.savez(f"feeds/{number}.npz", **feed)
        return reference

    def test_it_saves_the_mended_model(self, run, reference):
        line = "mend float.onnx int8.onnx --error 10% -o mended.onnx --json --inputs"
        status, out, _ = run(f"{line} feeds")
        found = json.loads(out)
        assert (status, found["feeds"], found["restored"]) == (0, 3, [narrowing.WEAK])
        feeds = narrowing.feeds_for(reference, 3)
        error = narrowing.error_in_onnxruntime(reference, wb.load("mended.onnx"), feeds)
        assert found["error"] == pytest.approx(error)
        assert json.loads(run(f"{line} feeds/0.npz feeds/1.npz")[1])["feeds"] == 2

    def test_it_fails_when_the_error_is_out_of_reach(self, run, reference):
        narrowing.foreign_float16(reference).save("half.onnx")  # Its output is float16.
        status, out, _ = run("mend float.onnx half.onnx --inputs feeds --error 1e-6")
        assert (status, "cannot be reached" in out) == (1, True)

    @pytest.mark.parametrize(
        ("options", "complaint"),
        [
            ("", "--inputs"),
            ("--inputs feeds --error five", "0.05 or 5%"),
            ("--inputs feeds -o nowhere/mended.onnx", "folder does not exist"),
            ("--inputs absent.npz", "absent.npz"),
        ],
    )
    def test_mistakes_are_named(self, run, reference, options, complaint):
        status, _, said = run(f"mend float.onnx int8.onnx {options}")
        assert (status, complaint in said) == (2, True)
