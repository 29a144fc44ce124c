"""How operators are written in a worked sum."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from workbench.ops.machinery import HostArray
from workbench.support import format_element

TERMS_SHOWN = 12

Formula: TypeAlias = Callable[[Sequence[str | None], Mapping[str, Any]], str]
"""From a node's operands as text, None for a skipped one, and its attributes."""


def operand(element: Any) -> str:
    """An element, in brackets if it has a sign."""
    text = format_element(element)
    return f"({text})" if text.startswith("-") else text


def _template(text: str) -> Formula:
    """Inputs by number and attributes by name: '{0} × {alpha}'."""

    def write(operands: Sequence[str | None], attributes: Mapping[str, Any]) -> str:
        numbers = {k: operand(v) for k, v in attributes.items() if isinstance(v, int | float)}
        return _without_double_brackets(text.format(*operands, **numbers))

    return write


def _variadic(separator: str, whole: str) -> Formula:
    return lambda operands, _: whole.format(separator.join(map(str, operands)), count=len(operands))


def _clip(operands: Sequence[str | None], attributes: Mapping[str, Any]) -> str:
    text, *bounds = [*operands, None, None][:3]
    for bound, name, function in zip(bounds, ("min", "max"), ("max", "min"), strict=True):
        if bound is not None or name in attributes:
            text = f"{function}({text}, {bound or operand(attributes[name])})"
    return str(text)


def _gelu(operands: Sequence[str | None], attributes: Mapping[str, Any]) -> str:
    is_exact = attributes.get("approximate") != "tanh"
    gate = "erf({0} / √2)" if is_exact else "tanh(√(2/π) × ({0} + 0.044715 × {0}³))"
    return f"0.5 × {{0}} × (1 + {gate})".format(*operands)


def _shift(operands: Sequence[str | None], attributes: Mapping[str, Any]) -> str:
    return f"{operands[0]} {'<<' if attributes['direction'] == 'LEFT' else '>>'} {operands[1]}"


def _without_double_brackets(text: str) -> str:
    return re.sub(r"\(\(([^()]*)\)\)", r"(\1)", text)


_INFIX = {
    "Add": "+", "Sub": "−", "Mul": "×", "Div": "/", "Mod": "mod", "Pow": "^",
    "And": "and", "Or": "or", "Xor": "xor", "BitwiseAnd": "&", "BitwiseOr": "|",
    "BitwiseXor": "xor",
}  # fmt: skip
_COMPARISONS = {
    "Equal": "=",
    "Less": "<",
    "LessOrEqual": "≤",
    "Greater": ">",
    "GreaterOrEqual": "≥",
}
_FUNCTIONS = (
    "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cast", "Ceil", "Cos", "Cosh", "Erf", "Exp",
    "Floor", "Identity", "IsInf", "IsNaN", "Log", "Not", "Round", "Sign", "Sin", "Sinh", "Sqrt",
    "Tan", "Tanh",
)  # fmt: skip
_TEMPLATES = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _INFIX.items()},
    **{name: f"({{0}} {sign} {{1}})" for name, sign in _COMPARISONS.items()},
    **{name: f"{name.lower()}({{0}})" for name in _FUNCTIONS},
    "Abs": "|{0}|",
    "BitwiseNot": "~{0}",
    "Celu": "max(0, {0}) + min(0, {alpha} × (exp({0} / {alpha}) − 1))",
    "Elu": "max(0, {0}) + {alpha} × min(0, exp({0}) − 1)",
    "HardSigmoid": "max(0, min(1, {alpha} × {0} + {beta}))",
    "HardSwish": "{0} × max(0, min(1, {0} / 6 + 0.5))",
    "LeakyRelu": "max(0, {0}) + {alpha} × min(0, {0})",
    "Mish": "{0} × tanh(log(1 + exp({0})))",
    "Neg": "−{0}",
    "PRelu": "max(0, {0}) + {1} × min(0, {0})",
    "Reciprocal": "1 / {0}",
    "Relu": "max(0, {0})",
    "Selu": "{gamma} × (max(0, {0}) + {alpha} × min(0, exp({0}) − 1))",
    "Shrink": "({0} − sign({0}) × {bias} if |{0}| > {lambd} else 0)",
    "Sigmoid": "1 / (1 + exp(−{0}))",
    "Softplus": "log(1 + exp({0}))",
    "Softsign": "{0} / (1 + |{0}|)",
    "Swish": "{0} / (1 + exp(−{alpha} × {0}))",
    "ThresholdedRelu": "({0} if {0} > {alpha} else 0)",
    "Where": "({1} if {0} else {2})",
}

ELEMENTWISE: dict[str, Formula] = {
    **{name: _template(text) for name, text in _TEMPLATES.items()},
    "BitShift": _shift,
    "Clip": _clip,
    "Gelu": _gelu,
    "Max": _variadic(", ", "max({})"),
    "Mean": _variadic(" + ", "({}) / {count}"),
    "Min": _variadic(", ", "min({})"),
    "Sum": _variadic(" + ", "{}"),
}


class Series(NamedTuple):
    """How to write a term, what goes between terms, and what many terms come to together."""

    term: str
    separator: str
    total: Callable[[HostArray], str] | None

    def write(self, numbers: Sequence[Any]) -> str:
        """The first terms, and one that stands for the rest, so that the sum still comes out."""
        is_enclosed = self.separator == ", " or self.term.startswith(("exp(", "|"))
        write = format_element if is_enclosed else operand
        terms = [self.term.format(write(number)) for number in numbers[:TERMS_SHOWN]]
        if rest := numbers[TERMS_SHOWN:]:
            with np.errstate(all="ignore"):
                total = self.total and self.total(np.array(rest, np.float64))
            more = f"{len(rest):,} more"
            terms.append(f"{total} (from {more})" if total else f"… {more}")
        return self.separator.join(terms) or "nothing"


def powers(power: float) -> Series:
    return Series(f"|{{}}|^{operand(power)}", " + ", lambda x: operand(np.sum(abs(x) ** power)))


SUM = Series("{}", " + ", lambda x: operand(x.sum()))
SQUARES = Series("{}²", " + ", lambda x: operand(x @ x))
EXPONENTIALS = Series("exp({})", " + ", lambda x: f"exp({format_element(np.logaddexp.reduce(x))})")

REDUCTIONS = {
    "ArgMax": (Series("{}", ", ", None), "argmax({})"),
    "ArgMin": (Series("{}", ", ", None), "argmin({})"),
    "ReduceL1": (Series("|{}|", " + ", lambda x: operand(abs(x).sum())), "{}"),
    "ReduceL2": (SQUARES, "sqrt({})"),
    "ReduceLogSum": (SUM, "log({})"),
    "ReduceLogSumExp": (EXPONENTIALS, "log({})"),
    "ReduceMax": (Series("{}", ", ", lambda x: format_element(x.max())), "max({})"),
    "ReduceMean": (SUM, "({}) / {count}"),
    "ReduceMin": (Series("{}", ", ", lambda x: format_element(x.min())), "min({})"),
    "ReduceProd": (Series("{}", " × ", lambda x: operand(x.prod())), "{}"),
    "ReduceSum": (SUM, "{}"),
    "ReduceSumSquare": (SQUARES, "{}"),
}
"""The terms, and what goes around them all."""
