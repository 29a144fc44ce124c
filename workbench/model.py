"""`Model`, the facade over every layer, and the functions that make or take one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import onnx

import workbench.examples as bundled
from workbench import hooks, io, runtime
from workbench.backends import Backend
from workbench.errors import InputError
from workbench.ir import Graph, Node, Program, required_inputs
from workbench.ir.schemas import default_opset
from workbench.runtime import Runner, get_engine
from workbench.runtime.inputs import Inputs, input_dims
from workbench.structure import Name, names_in, one_or_many
from workbench.support import a_type
from workbench.support.notebook import in_notebook

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import graphviz

    from workbench.analysis import Report
    from workbench.bench import Timings
    from workbench.checks import Findings
    from workbench.comparison import Comparison, Mending, Reproducer
    from workbench.debug import Debugger, Finding
    from workbench.generation import Generation
    from workbench.passes import Rewrite
    from workbench.profiling import Profile

Dims = Mapping[str, int]
Shapes = Mapping[str, Sequence[int]]


class Model:
    """An ONNX model to look at, run, step through, measure and change.

        model = wb.load("model.onnx")
        x = model.sample_inputs()
        model.run(x)

    `wb.Model(graph)` wraps a graph built by hand. `opset` is a number, or a version for each
    domain; by default it is 21, or the first that has all of the graph's operators.

    Methods that change a model return a new one that shares its weights, and whose `changes` says
    what they did. Only `model.graph` is edited in place.
    """

    def __init__(self, graph: Graph | Program, *, opset: int | Mapping[str, int] | None = None):
        if isinstance(graph, Graph):
            opsets = opset if isinstance(opset, Mapping) else {"": opset} if opset else {}
            if not all(isinstance(version, Integral) for version in opsets.values()):
                raise InputError(f"An opset is a whole number such as 21, not {opset!r}.")
            graph = Program(graph, {"": default_opset(graph), **opsets}, name=graph.name)
        elif not isinstance(graph, Program):
            raise InputError(f"Model wraps a Graph, not {a_type(graph)}. Try wb.load().")
        self.program = graph
        self.changes: tuple[str, ...] = ()
        self._samples: Mapping[str, Any] = {}

    @property
    def graph(self) -> Graph:
        """The IR. An edit takes effect at once, in this model alone."""
        return self.program.graph

    @property
    def name(self) -> str:
        """The stem of its file, or the name of its graph."""
        return self.program.name

    @property
    def opsets(self) -> dict[str, int]:
        """The version of each domain; '' is ONNX's own."""
        return self.program.opsets

    @property
    def input_names(self) -> list[str]:
        """The inputs that a run must be given."""
        return [value.name for value in required_inputs(self.graph)]

    @property
    def output_names(self) -> list[str]:
        """The outputs that a run gives, in order."""
        return [value.name for value in self.graph.outputs]

    @property
    def dims(self) -> list[str]:
        """The names that `dims=` accepts."""
        return input_dims(self.graph)

    def select(self, name: Name) -> list[Node]:
        """The nodes that a name stands for, in running order.

            model.select("*/attention/*/Softmax")

        It is a node, a value, a label, a layer (with slashes or dots), an operator type or a glob
        pattern. Every argument that names a part of a model takes the same.
        """
        return names_in(self.program).nodes(name)

    # Running
    def sample_inputs(
        self, dims: Dims | None = None, *, shapes: Shapes | None = None, seed: int = 0
    ) -> dict[str, Any]:
        """Inputs that the model accepts: token IDs in range, masks of ones, normal floats.

            x = model.sample_inputs(dims={"batch_size": 1, "sequence_length": 128})

        A size that is not given is 1 for a batch, 224 for the side of an image, and otherwise 16,
        doubled until it can run. A decoder's mask and positions follow from its past. A bundled
        example gives real samples.
        """
        from workbench.analysis.fitting import sample_inputs

        if shapes is None and isinstance(dims, Mapping | None):
            dims = {**bundled.natural_dims(self._samples, self.graph), **(dims or {})}
        made = sample_inputs(self.program, dims, shapes, seed)
        return bundled.pick_samples(self._samples, made, seed)

    def run(
        self,
        inputs: Inputs = None,
        *,
        outputs: Name | Iterable[Name] | None = None,
        backend: Runner = "numpy",
        seed: int = 0,
        on_device: bool = False,
    ) -> dict[str, Any]:
        """Run the model, and return its outputs by name.

            model.run({"x": x})
            model.run({"x": x}, outputs=["any/value"], backend="cupy")

        `inputs` is a dictionary, a file, ONNX's test data, or the only input's array. `outputs`
        may name any values, and then only what they need is run. `backend` is "numpy", "cupy" or
        "onnxruntime". `seed` fixes the random operators, except under ONNX Runtime. `on_device`
        leaves a GPU's results there. The results are yours to write to.
        """
        names = None
        if outputs is not None:
            find = names_in(self.program).values
            names = [value.name for name in one_or_many(outputs) for value in find(name)]
        return runtime.run(
            self.program, inputs, outputs=names, backend=backend, seed=seed, on_device=on_device
        )

    def generate(
        self,
        prompt: Any,
        *,
        max_tokens: int = 32,
        encoder: Model | str | os.PathLike[str] | None = None,
        tokenizer: Any = None,
        temperature: float = 0,
        seed: int = 0,
        backend: Runner = "numpy",
    ) -> Generation:
        """Let a language model write, token by token.

            gen = model.generate("The three largest planets are", max_tokens=24)
            model.debug(gen.inputs(5))

        `prompt` is text, token IDs, or a dictionary of the encoder's inputs. The encoder, the
        tokenizer and the end token are looked for beside the model's file. At `temperature` 0 the
        likeliest token is taken, and otherwise one is drawn by `seed`. Ctrl-C keeps the tokens.
        """
        from workbench.generation import Chooser, generate

        chooser = Chooser(temperature, seed)
        return generate(self.program, prompt, max_tokens, chooser, backend, encoder, tokenizer)

    def analyze(
        self, inputs: Inputs = None, *, dims: Dims | None = None, shapes: Shapes | None = None
    ) -> Report:
        """Shapes, FLOPs and memory, without running the model.

            model.analyze(dims={"batch_size": 1, "sequence_length": 128}).table(by="layer")

        With nothing given, the results are formulas in the model's own dimension names. Real
        `inputs` also settle the shapes that depend on data.
        """
        from workbench.analysis import analyze

        return analyze(self.program, inputs, dims=dims, shapes=shapes)

    def check(self, inputs: Inputs = None) -> Findings:
        """What will go wrong in deployment: frozen sizes, rows that mix, training mode and more.

        It gives a sequence, which is empty when all is well. Real `inputs` are needed only where
        the model cannot run on samples.
        """
        from workbench.checks import check

        return check(self.program, inputs)

    def debug(
        self,
        inputs: Inputs = None,
        *,
        memory: int | str = "1GB",
        backend: str | Backend = "numpy",
        seed: int = 0,
    ) -> Debugger:
        """A debugger before the first step. It keeps at most `memory` of history.

        dbg = model.debug(x)
        dbg.run_to("/encoder/layer.3")
        dbg.show()
        """
        from workbench.debug import Debugger

        return Debugger(self.program, inputs, memory=memory, backend=backend, seed=seed)

    def find_nan(
        self, inputs: Inputs = None, *, backend: str | Backend = "numpy", seed: int = 0
    ) -> Finding | None:
        """The node where a NaN or an overflow that spoils the outputs starts, or None.

        `inputs` is one feed or many. Of many, the first that has a fault is reported.
        """
        from workbench.debug import find_nan

        return find_nan(self.program, inputs, backend=backend, seed=seed, announce=True)

    def profile(
        self,
        inputs: Inputs = None,
        *,
        backend: Runner = "numpy",
        budget: float = 2.0,
        seed: int = 0,
    ) -> Profile:
        """The time of each node, from about `budget` seconds of repeated runs.

            model.profile(x, backend="onnxruntime").table(by="layer")

        Without `inputs`, it uses `sample_inputs()`.
        """
        from workbench.profiling import profile

        inputs = self.sample_inputs() if inputs is None else inputs
        return profile(self.program, inputs, backend=backend, budget=budget, seed=seed)

    # Looking

    def show(self, color: Any = "family", **options: Any) -> hooks.View:
        """The live view, to which `add` brings the results of other tools.

            model.show(color="flops", dims={"batch_size": 1})

        `color` is "family", "flops", "parameters", "memory", a profile, a comparison or your own
        `{name: number}`. The options are `dims`, `shapes` or `inputs` for the sizes to show,
        `focus` for a layer or node to start at, `open` for layers to unfold (or "all", or False),
        `shape_arithmetic` to show those nodes too, `panel=False` to hide the side panel, and
        `height` in pixels.
        """
        view: hooks.View = hooks.widgets("view").View(
            self.program, color=color, sampler=self.sample_inputs, **options
        )
        return view

    def to_svg(self, color: Any = "family", **options: Any) -> str:
        """The picture that `show` opens with, given the same options, as SVG text."""
        return str(hooks.render("picture").to_svg(self.program, color, **options))

    def to_graphviz(self, color: Any = "family", **options: Any) -> graphviz.Digraph:
        """The picture that `show` opens with, given the same options, before layout."""
        return hooks.render("picture").to_graphviz(self.program, color, **options)

    # Changing

    def extract(
        self,
        layer: Name | None = None,
        *,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
    ) -> Model:
        """One layer, or the part between named values, as a model of its own.

        piece = model.extract("/encoder/layer.3")
        piece.run(model.inputs_for(piece, x))
        """
        from workbench import passes

        return self._after(passes.extract(self.program, layer, inputs=inputs, outputs=outputs))

    def inputs_for(self, piece: Model, inputs: Inputs, *, seed: int = 0) -> dict[str, Any]:
        """What an extracted piece receives when the whole model runs on `inputs`."""
        if not isinstance(piece, Model):
            raise InputError(
                f"inputs_for takes a piece first, not {a_type(piece)}: "
                "model.inputs_for(model.extract(layer), inputs)."
            )
        return self.run(inputs, outputs=piece.input_names, seed=seed)

    def simplify(self) -> Model:
        """Without dead nodes, identities and repeats, with constants and batch norms folded."""
        from workbench.passes.simplify.rounds import simplify

        return self._after(simplify(self.program))

    def pin(self, dims: Dims | None = None, *, shapes: Shapes | None = None) -> Model:
        """With input sizes fixed, so that `simplify` can fold the shape arithmetic away."""
        from workbench import passes

        return self._after(passes.pin(self.program, dims=dims, shapes=shapes))

    def to_float16(
        self,
        inputs: Inputs = None,
        *,
        error: float | None = None,
        keep: Name | Iterable[Name] = (),
        keep_io: bool = True,
    ) -> Model:
        """In float16, but for what needs float32. `changes` gives the reasons.

            half = model.to_float16(inputs=feeds, error=0.01)

        With `inputs`, one feed or many, it measures what to keep so that the outputs' relative
        error is within `error` (1% by default), and warns if that cannot be reached. `keep` names
        further nodes, as for `select`. Inputs and outputs stay float32 unless `keep_io` is False.
        """
        from workbench import passes

        return self._after(
            passes.to_float16(self.program, inputs, error=error, keep=keep, keep_io=keep_io)
        )

    def to_opset(self, version: int) -> Model:
        """Converted to another version of ONNX's own operators."""
        from workbench import passes

        return self._after(passes.to_opset(self.program, version))

    def copy(self) -> Model:
        """A model whose graph can be edited without changing this one. It shares the weights."""
        return self._sibling(self.program.copy())

    def _after(self, rewrite: Rewrite) -> Model:
        model = self._sibling(rewrite.program)
        model.changes = rewrite.changes
        return model

    def _sibling(self, program: Program) -> Model:
        model = Model(program)
        model._samples = self._samples
        return model

    # Storing

    def to_onnx(self) -> onnx.ModelProto:
        """A new `ModelProto` with every weight inside it."""
        return io.to_proto(self.program)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        external_data: bool | None = None,
        force: bool = False,
    ) -> None:
        """Write the model. A failure leaves whatever was at `path` whole.

        Unless `external_data` says otherwise, weights go to a second file when they came from one
        or exceed 2 GB. A model that fails validation is written only with `force`.
        """
        from workbench.analysis.shapes.confirming import confirms_sizes

        io.save(
            self.program,
            path,
            external_data=external_data,
            force=force,
            confirm_sizes=confirms_sizes,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # As ONNX, which every later release reads whatever becomes of the IR.
        return _unpickle, (self.to_onnx().SerializeToString(), self.name, self._samples)

    def __deepcopy__(self, memo: dict[int, Any]) -> Model:
        return self.copy()

    def __repr__(self) -> str:
        def typed(values: Iterable[Any]) -> str:
            return ", ".join(f"{value.name}: {value.type or '?'}" for value in values)

        inputs, outputs = typed(required_inputs(self.graph)), typed(self.graph.outputs)
        return f"<Model {self.name!r}, {len(self.graph.nodes):,} nodes: ({inputs}) -> ({outputs})>"

    def _repr_html_(self) -> str:
        return str(hooks.render("summary").model_html(self.program))


def load(source: str | os.PathLike[str] | bytes | onnx.ModelProto) -> Model:
    """Open a model from a path, "hf://owner/repo/file", bytes or a `ModelProto`.

    The format is told from the content. External weights are read when they are first used.
    """
    return _opened(io.load(source))


def parse(text: str) -> Model:
    """Make a model from ONNX's text syntax.

    wb.parse("double (float[N] x) => (float[N] y) { y = Add(x, x) }")
    """
    return _opened(io.parse(text))


def examples() -> list[str]:
    """The names that `example` accepts."""
    return list(bundled.NAMES)


def example(name: str) -> Model:
    """A small bundled model, such as "digits". Its `sample_inputs()` are real ones."""
    model = load(bundled.model_path(name))
    model._samples = bundled.stored_samples(name)
    return model


def compare(
    model: Model | Any,
    other: Model | Runner,
    inputs: Inputs = None,
    *,
    backend: Runner = "numpy",
    mapping: Mapping[str, str | None] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
    executor: Executor | None = None,
    effects: bool = False,
) -> Comparison:
    """Find the node that makes two models, or one model on two backends, disagree.

        diff = wb.compare(model, model.to_float16(), x)
        diff.first_divergence, diff.worst

    `model` runs on `backend`, and `other` is a model or the name of a second backend. `inputs` is
    one feed, an .npz file or an iterable of feeds, which `executor` can spread over workers;
    without it, `sample_inputs()` is used. Values are aligned by name, or by `mapping` from the
    names in `model` to those in `other`. The default tolerances follow the dtype.
    `effects=True` measures what each node's error alone does to the outputs, and ranks by that.

    `model` may also be the `torch.nn.Module` that `other` was exported from, or values recorded
    elsewhere, as a dictionary or an .npz file. `diff.module` then names the first that differs.
    """
    from workbench import comparison

    tolerance = comparison.Tolerance(rtol, atol)
    if comparison.is_source(model):
        if executor is not None or not isinstance(other, Model):
            raise InputError(
                "A module or a recording is compared with a Model, without executor=. "
                "Try wb.compare(module, wb.load(path), inputs)."
            )
        if effects:
            raise InputError(
                "effects=True replays the reference from each node onward, "
                "which a module or a recording does not allow."
            )
        if inputs is None and hasattr(model, "forward"):
            inputs = other.sample_inputs(seed=seed)
        engine = get_engine(backend)
        return comparison.compare_export(
            model, other.program, inputs, engine, mapping or {}, tolerance, seed
        )
    if comparison.is_source(other) and not isinstance(other, str):
        raise InputError("The reference comes first: wb.compare(module, model, inputs).")
    program = _program_of(model)
    twin, second = (program, other) if isinstance(other, Runner) else (_program_of(other), backend)
    hint = " To compare with a file, pass wb.load(path)."
    engines = get_engine(backend), get_engine(second, hint)
    trial = comparison.Trial(program, twin, engines, mapping, tolerance, seed)
    feeds = model.sample_inputs(seed=seed) if inputs is None else inputs
    return comparison.compare(trial, feeds, executor, effects=effects)


def mend(
    reference: Model,
    other: Model,
    feeds: Inputs | Iterable[Inputs],
    *,
    error: float = 0.01,
    metric: Callable[[dict[str, Any], dict[str, Any]], Any] | None = None,
    backend: Runner | None = None,
    mapping: Mapping[str, str | None] | None = None,
    executor: Executor | None = None,
) -> Mending[Model]:
    """A quantized or float16 model, with just enough of its reference spliced back in.

        fix = wb.mend(model, int8, feeds, error=0.05)
        fix.model.save("mended.onnx")
        fix.error, fix.restored

    `error` is the most to accept: the relative L2 error of the worst output, pooled over the
    `feeds`, or else the mean of `metric(expected, actual)`, which gets one feed's outputs by name
    and gives a number for which lower is better. It is measured on `backend`, by default ONNX
    Runtime, or NumPy where there is float16. `mapping` is that of `compare`. `executor` spreads
    the attempts over workers, and Ctrl-C keeps the best so far.
    """
    from workbench import comparison

    request = comparison.MendRequest(error, metric, backend, mapping, executor)
    programs = _program_of(reference), _program_of(other)
    return comparison.mend(*programs, feeds, request, other._sibling)


def minimize(
    model: Model,
    inputs: Inputs = None,
    *,
    fails: Callable[[Model, dict[str, Any]], object] | None = None,
    backend: Runner = "onnxruntime",
) -> Reproducer[Model]:
    """Cut a failing model down to the fewest nodes that still fail, with their real inputs.

        wb.minimize(model, x).save("reproducer")

    By default it looks for a fault of ONNX Runtime's optimizer, under the settings of `backend`.
    For any other, `fails(piece, inputs)` says whether a piece still has it.
    """
    from workbench import comparison

    program = _program_of(model)
    inputs = model.sample_inputs() if inputs is None else inputs
    return comparison.minimize(program, inputs, fails, get_engine(backend), Model)


def sweep(
    subject: Model | Callable[..., Any] | Mapping[str, Callable[..., Any]],
    dims: Mapping[str, Any] | None = None,
    *,
    backends: Sequence[Runner] = ("numpy",),
    setup: Callable[..., Any] | None = None,
    unit: str | None = None,
    work: Callable[..., float] | None = None,
    budget: float = 0.5,
    executor: Executor | None = None,
    background: bool = False,
) -> Timings:
    """Time a model, or your own functions, at every point of a grid.

        wb.sweep(model, dims={"batch_size": 1, "sequence_length": [32, 128, 512]}).plot()
        wb.sweep({"sort": np.sort}, {"n": [10**3, 10**6]}, setup=lambda n: np.random.rand(n))

    A function is called with each point as keywords, or with what `setup` makes from the point
    outside the clock. Each point gets about `budget` seconds, here or on `executor`. With
    `background`, the result comes at once and fills in, as its `show()` does.

    With `unit="tokens"` or `"samples"`, a model's throughput counts those in its inputs. For any
    other unit, `work` is a function of the point that says how many one call does.
    """
    from workbench import bench

    timed = subject.program if isinstance(subject, Model) else subject
    if background and isinstance(timed, Program):
        timed = timed.copy()  # The caller may edit the graph meanwhile.
    return bench.run_experiment(
        bench.sweep(timed, dims, backends, setup, unit, work), budget, executor, background
    )


def _opened(program: Program) -> Model:
    if in_notebook():
        from workbench.backends.numpy.ahead import prepare_for

        prepare_for(program)
    return Model(program)


def _unpickle(data: bytes, name: str, stored_samples: Mapping[str, Any]) -> Model:
    model = load(data)
    model.program.name, model._samples = name, stored_samples
    return model


def _program_of(model: Model) -> Program:
    if not isinstance(model, Model):
        raise InputError(f"Expected a Model, but got {a_type(model)}. Try wb.load().")
    return model.program
