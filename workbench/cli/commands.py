"""The `workbench` command."""

import argparse
import json
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import workbench as wb
from workbench import hooks
from workbench.backends import NAMES, ONNXRUNTIME
from workbench.cli.engines import add_flags, one_with_flags, with_flags
from workbench.errors import InputError, SaveError, WorkbenchError
from workbench.results.files import is_page
from workbench.runtime.inputs import feeds_in

DIFFERENT, MISTAKE, INTERRUPTED = 1, 2, 130

Arguments = argparse.Namespace


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = _parse(sys.argv[1:] if argv is None else list(argv))
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
            return int(arguments.command(arguments) or 0)
    except BrokenPipeError:  # As in `workbench analyze model.onnx | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (WorkbenchError, OSError) as error:
        _complain("error", error)
        return MISTAKE
    except KeyboardInterrupt:
        return INTERRUPTED


def _parse(words: list[str]) -> Arguments:
    if words[:1] != ["lab"]:
        return _parser().parse_args(words)
    from workbench.cli.lab import split_options

    own, passed_on = split_options(words)
    return _parser().parse_args(own, Arguments(passed_on=passed_on))


def _complain(kind: str, message: object) -> None:
    print(f"workbench: {kind}: {' '.join(str(message).split())}", file=sys.stderr)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        _complain("error", f"{message}. See {self.prog} --help.")
        sys.exit(MISTAKE)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="workbench", description="A debugger and profiler for ONNX models.")
    parser.add_argument("--version", action="version", version=f"workbench {wb.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(run: Callable[[Arguments], int | None], *options: str) -> Callable[..., Any]:
        name, summary = run.__name__.lstrip("_"), (run.__doc__ or "").partition("\n")[0]
        sub = commands.add_parser(name, help=summary, description=run.__doc__, allow_abbrev=False)
        sub.set_defaults(command=run)
        for option in options:
            sub.add_argument(option, **_SHARED_OPTIONS[option])
        if "--backend" in options:
            add_flags(sub.add_argument)
        return sub.add_argument

    running = ("model", "--dim", "--inputs", "--backend", "--seed")

    add = command(_lab)
    add("model", nargs="?", **_SHARED_OPTIONS["model"])
    add("--folder", type=_path, help="where to keep the notebooks (default: ~/workbench-notebooks)")

    command(_analyze, "model", "--dim", "--inputs", "--json", "--save")

    command(_check, "model", "--inputs", "--json", "--save")

    add = command(_draw, "model", "--dim")
    add(
        "-o",
        "--output",
        type=_path,
        required=True,
        metavar="FILE",
        help=".svg, .png, .dot or .html",
    )
    add("--color", default="family", help="family, flops, parameters or memory")
    add("--focus", metavar="NAME", help="a layer, or a node to draw with its neighbours")
    add("--open", action="append", default=[], metavar="LAYER", help="a layer to unfold")

    add = command(_run, *running, "--json")
    add("--value", action="append", metavar="NAME", help="a value to give in place of the outputs")
    add("-o", "--output", type=_path, metavar="FILE", help="save them as .npz or .html")

    add = command(_profile, *running, "--budget", "--json", "--csv", "--save")
    add("--trace", type=_path, metavar="FILE", help="save a Chrome trace, for Perfetto")

    add = command(_compare, *running, "--json", "--save")
    add("other", help="a second model, or the name of a second backend")
    add("--rtol", type=float, help="relative tolerance (default: by dtype)")
    add("--atol", type=float, help="absolute tolerance (default: by dtype)")
    add("--effects", action="store_true", help="rank the nodes by their effect on the outputs")

    add = command(_mend, "model", "--json", "--csv", "--save")
    add("other", help="its quantized or float16 form")
    add(
        "--inputs",
        type=_path,
        nargs="+",
        action="extend",
        required=True,
        metavar="PATH",
        help="real feeds: .npz, .npy or .pb files, test_data_set folders, or a folder of those",
    )
    add("--error", type=_share, default=0.01, help="the most to accept: 0.05 or 5%% (default: 1%%)")
    add("-o", "--output", type=_path, metavar="FILE", help="save the mended model")
    add("--backend", help="where the error is measured (default: onnxruntime; numpy for float16)")
    add_flags(add)

    add = command(_minimize, "model", "--dim", "--inputs", "--seed")
    add(
        "-o", "--output", type=_path, metavar="FOLDER", help="save the model, its data and a script"
    )
    add_flags(add)

    add = command(_generate, "model", "--backend", "--json", "--csv", "--save")
    add("prompt", help="the text to start from, or with --ids, token IDs such as '1 15 7'")
    add("--ids", action="store_true", help="read the prompt as token IDs")
    add("--max-tokens", type=_size, default=32, metavar="N", help="default: 32")
    add("--temperature", type=float, default=0, help="default: 0, the likeliest token")
    add("--seed", type=int, default=0, help="for the draws at a temperature")
    add("--encoder", metavar="MODEL", help="default: the one beside the model")
    add("--tokenizer", metavar="PLACE", help="a tokenizer.json, its folder or hf://owner/repo")

    add = command(_bench, "--budget", "--json", "--csv", "--save")
    add("suite", help="elementwise, reduction, dot, remove_node, extract_subtree or models")
    add("folder", nargs="?", help="for models: a folder of .onnx files")
    add("--backend", action="append", help="may be repeated (default: numpy)")
    add("--size", action="append", type=_size, metavar="N", help="may be repeated; 1e6 works")
    add_flags(add)

    add = command(_compile)
    add("model", nargs="*", **_SHARED_OPTIONS["model"])

    add = command(_doctor)
    add("--gpu", action="store_true", help="check and time everything on the GPU (minutes)")
    add("--check", action="append", help="on the GPU, only: kernels, models, suites or conformance")
    add("--backend", default="cupy", help="which GPU, such as cupy:1")
    add(
        "--json",
        nargs="?",
        const="-",
        type=_given,
        metavar="FILE",
        help="write the results as JSON",
    )
    return parser


def _size(text: str) -> int:
    try:
        if float(text).is_integer():
            return int(float(text))
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")


def _share(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 0.05 or 5%") from None


def _given(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty. Is a shell variable unset?")
    return text


def _path(text: str) -> Path:
    return Path(_given(text))


def _dim(text: str) -> tuple[str, int]:
    name, equals, size = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=N, such as batch_size=1")
    return name.strip(), _size(size)


_SHARED_OPTIONS: dict[str, dict[str, Any]] = {
    "model": {"help": "a path, hf://owner/repo/file, or an example such as example:digits"},
    "--dim": {
        "action": "append",
        "type": _dim,
        "default": [],
        "metavar": "NAME=N",
        "help": "the size of a named dimension; may be repeated",
    },
    "--inputs": {
        "type": _path,
        "metavar": "PATH",
        "help": "real inputs: .npz, .npy, .pb or a test_data_set folder; compare also takes a "
        "folder of several",
    },
    "--backend": {"default": "numpy", "help": "numpy, cupy or onnxruntime"},
    "--seed": {"type": int, "default": 0, "help": "for sample inputs and random operators"},
    "--budget": {"type": float, "metavar": "SECONDS", "help": "about how long to measure"},
    "--json": {"action": "store_true", "help": "print JSON"},
    "--csv": {"action": "store_true", "help": "print CSV"},
    "--save": {"type": _path, "metavar": "FILE", "help": "also save it as .json, .csv or .html"},
}


def _load(source: str) -> wb.Model:
    name = source.removeprefix("example:")
    return wb.load(source) if name == source else wb.example(name)


def _inputs(model: wb.Model, arguments: Arguments) -> Any:
    if arguments.inputs and arguments.dim:
        raise InputError("Give --inputs or --dim, not both: real inputs have their own sizes.")
    return arguments.inputs or model.sample_inputs(dict(arguments.dim), seed=arguments.seed)


def _report(result: Any, arguments: Arguments) -> None:
    if arguments.json:
        print(json.dumps(result.to_dict(), indent=2))
    elif getattr(arguments, "csv", False):
        print(result.to_csv(), end="")
    else:
        print(result)
    if getattr(arguments, "save", None):
        result.save(arguments.save)


def _lab(arguments: Arguments) -> int:
    """Open JupyterLab on the tour, or on a notebook for a model.

    Other options go to JupyterLab, such as --port 9000 or --no-browser.
    """
    from workbench.cli import lab

    if arguments.model is not None:
        _load(arguments.model)  # A mistake is better told here than in a notebook.
    return lab.launch(arguments.model, arguments.folder, arguments.passed_on)


def _analyze(arguments: Arguments) -> None:
    """Print shapes, FLOPs and memory, without running the model."""
    dims = dict(arguments.dim) or None
    _report(_load(arguments.model).analyze(arguments.inputs, dims=dims), arguments)


def _check(arguments: Arguments) -> int:
    """Find what will go wrong in deployment. Exits with 1 on a finding."""
    findings = _load(arguments.model).check(arguments.inputs)
    _report(findings, arguments)
    return DIFFERENT if findings else 0


def _draw(arguments: Arguments) -> None:
    """Write the picture that the explorer opens with."""
    options = {
        "dims": dict(arguments.dim) or None,
        "focus": arguments.focus,
        "open": arguments.open,
    }
    model = _load(arguments.model)
    if is_page(arguments.output):
        model.show(arguments.color, **options).save(arguments.output)
    else:
        hooks.render("picture").draw(model.program, arguments.output, arguments.color, **options)


def _run(arguments: Arguments) -> None:
    """Run the model on real or sample inputs, and sum up each output."""
    from workbench.cli.outputs import OutputSummary, save_outputs

    model = _load(arguments.model)
    inputs, backend = _inputs(model, arguments), one_with_flags(arguments.backend, arguments)
    results = model.run(inputs, outputs=arguments.value, backend=backend, seed=arguments.seed)
    summary = OutputSummary(results)
    _report(summary, arguments)
    if arguments.output and is_page(arguments.output):
        view = model.show(inputs=inputs)
        view.remark("; ".join(str(summary).splitlines()))
        view.save(arguments.output)
    elif arguments.output:
        save_outputs(results, arguments.output)


def _profile(arguments: Arguments) -> None:
    """Time each node."""
    model = _load(arguments.model)
    budget = {} if arguments.budget is None else {"budget": arguments.budget}
    inputs, backend = _inputs(model, arguments), one_with_flags(arguments.backend, arguments)
    profile = model.profile(inputs, backend=backend, seed=arguments.seed, **budget)
    _report(profile, arguments)
    if arguments.trace:
        profile.save_trace(arguments.trace)


def _compare(arguments: Arguments) -> int:
    """Find the node that makes two models disagree. Exits with 1 if they do."""
    model, other = _load(arguments.model), arguments.other
    if other == ONNXRUNTIME:
        backend, other = arguments.backend, one_with_flags(other, arguments)
    else:
        backend = one_with_flags(arguments.backend, arguments)
        other = other if other.partition(":")[0] in NAMES else _load(other)
    comparison = wb.compare(
        model,
        other,
        _inputs(model, arguments),
        backend=backend,
        rtol=arguments.rtol,
        atol=arguments.atol,
        effects=arguments.effects,
        seed=arguments.seed,
    )
    _report(comparison, arguments)
    return 0 if comparison.agrees else DIFFERENT


def _mend(arguments: Arguments) -> int:
    """Restore as little of a model as its narrow form needs. Exits with 1 if that falls short."""
    for path in filter(None, [arguments.output, arguments.save]):
        if not path.expanduser().parent.is_dir():  # A search takes minutes.
            raise SaveError(f"Cannot write {path}: its folder does not exist.")
    backend = one_with_flags(arguments.backend or ONNXRUNTIME, arguments)
    is_chosen = arguments.backend or backend != wb.OnnxRuntime()
    feeds = [feed for path in arguments.inputs for feed in feeds_in(path) or [path]]
    models = _load(arguments.model), _load(arguments.other)
    fix = wb.mend(*models, feeds, error=arguments.error, backend=backend if is_chosen else None)
    if arguments.output:
        fix.model.save(arguments.output)
    _report(fix, arguments)
    return 0 if fix.reached else DIFFERENT


def _minimize(arguments: Arguments) -> None:
    """Cut a fault of ONNX Runtime's optimizer down to the fewest nodes."""
    model, backend = _load(arguments.model), one_with_flags(ONNXRUNTIME, arguments)
    reproducer = wb.minimize(model, _inputs(model, arguments), backend=backend)
    print(reproducer)
    if arguments.output:
        reproducer.save(arguments.output)


def _generate(arguments: Arguments) -> None:
    """Let a language model write, and time it."""
    prompt = arguments.prompt
    if arguments.ids:
        words = prompt.replace(",", " ").split()
        if not all(word.isdecimal() for word in words):
            raise InputError(f"With --ids, the prompt is whole numbers, not {prompt!r}.")
        prompt = [int(word) for word in words]
    names = "max_tokens", "encoder", "tokenizer", "temperature", "seed"
    options = {name: getattr(arguments, name) for name in names}
    backend = one_with_flags(arguments.backend, arguments)
    _report(_load(arguments.model).generate(prompt, backend=backend, **options), arguments)


def _bench(arguments: Arguments) -> None:
    """Run a benchmark suite."""
    timings = wb.benchmark(
        arguments.suite,
        backends=with_flags(arguments.backend or ["numpy"], arguments),
        sizes=arguments.size,
        folder=arguments.folder,
        budget=arguments.budget,
    )
    _report(timings, arguments)


def _compile(arguments: Arguments) -> int:
    """Compile the CPU's loops now, for an image or for CI. Exits with 1 if one fails.

    With models, only the loops that they are likely to use.
    """
    from workbench.cli.compiling import compile_loops

    return 0 if compile_loops([_load(model).program for model in arguments.model]) else DIFFERENT


def _doctor(arguments: Arguments) -> int:
    """Report versions, backends and Graphviz. Exits with 1 if a result is wrong."""
    from workbench.doctor.checks import failures
    from workbench.doctor.report import Examination
    from workbench.results.files import write_json

    if arguments.json not in (None, "-") and not Path(arguments.json).parent.is_dir():
        raise SaveError(f"Cannot write {arguments.json}: its folder does not exist.")
    progress = sys.stderr if arguments.json == "-" else sys.stdout
    gpu = arguments.backend if arguments.gpu or arguments.check else None
    examination = Examination(gpu, arguments.check or ())

    def save() -> None:
        if arguments.json not in (None, "-"):
            write_json(arguments.json, examination.record())

    for check in examination.run():
        print(check, file=progress, flush=True)
        save()  # A crash of the driver must not take the results so far with it.
    save()
    if arguments.json == "-":
        print(json.dumps(examination.record(), indent=2))
    return DIFFERENT if failures(examination.checks) else 0
