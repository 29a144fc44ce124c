"""A fault in words."""

import numpy as np

from workbench.debug.nan.sources import Source
from workbench.debug.nan.suspects import Kind, Suspect
from workbench.ir import Value, arrays_in, is_float
from workbench.ir.types import format_shape
from workbench.ops.machinery import HostArray
from workbench.ops.routines import finite_range
from workbench.support import counted, format_element

_MASKING = -1e4  # Masks that avoid -inf use this, -1e9 or the dtype's lowest number.
_DOMAINS = {"Acos": "[-1, 1]", "Asin": "[-1, 1]", "Atanh": "(-1, 1)", "Acosh": "[1, inf)"}


def describe_source(source: Source, reader: str | None, host_data: object) -> str:
    counts = {"NaN": source.nans, "infinite value": source.infs}
    held = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    where = ""
    if isinstance(host_data, np.ndarray) and host_data.ndim:
        first = "" if source.nans + source.infs == 1 else "the first "
        where = f" ({first}at {_first(~np.isfinite(host_data))})"
    use = f", and {reader} reads it" if reader else ""
    return f"The {source.role} {source.value.name!r} holds {held}{where}{use}."


def describe_step(suspect: Suspect, kind: Kind) -> tuple[Value, str]:
    """The output that goes wrong, and the rest of a sentence whose subject is the node."""
    field = {Kind.NAN: "nan", Kind.OVERFLOW: "overflow", Kind.INFINITY: "infinity"}[kind]
    slot, mask = next(
        (slot, getattr(marks, field))
        for slot, marks in suspect.marks.items()
        if getattr(marks, field).any()
    )
    value = suspect.step.outputs[slot]
    assert value is not None
    where = repr(value.name)
    if mask.size > 1:
        where = f"{_elements(mask)} of {where}{_place(mask)}"
    if kind is Kind.OVERFLOW:
        return value, _overflow(suspect, slot, mask, where)
    result = "NaN" if kind is Kind.NAN else format_element(suspect.outputs[slot][mask][0])
    return value, f"{_deed(suspect, kind, mask)}, which gives {result} in {where}"


def describe_conversion(suspect: Suspect, value: Value, step: str | None, is_read: bool) -> str:
    """An overflow in a Cast that a converter inserted, told of the user's node and value."""
    dtype = suspect.outputs[0].dtype
    mask = suspect.marks[0].overflow
    subject = (
        f"{step} {'reads' if is_read else 'gives'} {value.name!r}, which"
        if step
        else repr(value.name)
    )
    where = f" in {_elements(mask)}{_place(mask)}" if mask.size > 1 else ""
    return (
        f"{subject} overflows {dtype} as it is converted{where}: "
        f"it reaches {format_element(np.abs(suspect.inputs[0][mask]).max(initial=0))}, "
        f"beyond the largest {dtype}, {format_element(finite_range(dtype)[1])}."
    )


def is_masked_softmax(suspect: Suspect) -> bool:
    """Whether a NaN comes of a row that is -inf throughout, in a softmax or in its parts."""
    name, floats = suspect.step.node.op_type, _floats(suspect)
    if any(np.isposinf(x).any() for x in floats):
        return False
    if name in ("Sub", "Div"):
        sources = _producers(suspect.step.inputs[1])
        return sources[:1] == ["ReduceMax"] if name == "Sub" else sources == ["ReduceSum", "Exp"]
    return ("Softmax" in name or "Attention" in name) and any(np.isinf(x).any() for x in floats)


def builds_mask(suspect: Suspect) -> bool:
    """Whether an overflow is that of a mask: an operand holds only zeros and huge negatives."""
    return any(
        (x <= _MASKING).any() and ((x == 0) | (x <= _MASKING)).all() for x in _floats(suspect)
    )


def _overflow(suspect: Suspect, slot: int, mask: HostArray, where: str) -> str:
    output = suspect.outputs[slot]
    if not is_float(output.dtype):
        return f"overflows {output.dtype} in {where}, as {_operand(suspect, 0, mask)} does not fit"
    _, largest = finite_range(output.dtype)
    exact = np.abs(suspect.exact[slot][mask]).max() if suspect.exact else np.inf
    if exact <= largest:
        peak = format_element(max(np.nanmax(np.abs(x)) for x in _floats(suspect) if x.size))
        return f"overflows {output.dtype} on its way to {where}, as its operands reach {peak}"
    reached = f"reaches {format_element(exact)}, " if np.isfinite(exact) else "is "
    return (
        f"overflows {output.dtype} in {where}: the true result {reached}"
        f"beyond the largest {output.dtype}, {format_element(largest)}"
    )


def _deed(suspect: Suspect, kind: Kind, mask: HostArray) -> str:
    name = "" if suspect.step.node.domain else suspect.step.node.op_type
    if kind is Kind.NAN and is_masked_softmax(suspect):
        if name == "Div":
            return "divides by zero in a softmax, as a row is fully masked or far below 0"
        return "takes the softmax of a fully masked row, in which every score is -inf"
    infinite = [
        value.name
        for value, data in zip(suspect.step.inputs, suspect.inputs, strict=True)
        if value and any(is_float(x.dtype) and np.isinf(x).any() for x in arrays_in(data))
    ]
    if name in ("Log", "ReduceLogSum"):
        if kind is Kind.INFINITY:
            return "takes the log of zero"
        return f"takes the log of a negative number, {_operand(suspect, 0, mask) or 'its sum'}"
    if name == "Sqrt":
        return f"takes the square root of a negative number, {_operand(suspect, 0, mask)}"
    if name == "Pow" and kind is Kind.NAN:
        base, power = (_operand(suspect, slot, mask) for slot in (0, 1))
        return f"takes a root of a negative number, {base} to the power {power}"
    if name == "Pow":
        return f"divides by zero, as it raises 0 to the power {_operand(suspect, 1, mask)}"
    if name == "Reciprocal" or (
        name in ("Div", "Mod") and _operand(suspect, 1, mask) in ("0", "-0")
    ):
        return f"divides {_operand(suspect, 0, mask) if name != 'Reciprocal' else 1} by zero"
    if name in _DOMAINS:
        return f"gets {_operand(suspect, 0, mask)}, which is outside its domain, {_DOMAINS[name]}"
    if name == "BatchNormalization" and (suspect.inputs[4] < 0).any() and suspect.step.inputs[4]:
        return (
            f"takes the root of a negative variance in the weight {suspect.step.inputs[4].name!r}"
        )
    if infinite and name == "Mul":
        return f"multiplies 0 by an infinity in {infinite[0]!r}, where a mask needs a Where"
    if infinite:
        return f"cannot compute with an infinity in {infinite[0]!r}"
    if name.startswith("Reduce") and not suspect.inputs[0].size:
        return "reduces an empty tensor"
    if name.endswith("Normalization"):
        return "divides by zero, as the variance and epsilon add up to 0"
    return "has no finite answer for its finite operands"


def _operand(suspect: Suspect, slot: int, mask: HostArray) -> str:
    """The element of an input behind the first bad one, if the step is elementwise."""
    if suspect.step.node.op_type.startswith("Reduce"):
        return ""
    try:
        return format_element(np.broadcast_to(suspect.inputs[slot], mask.shape)[mask][0])
    except ValueError:  # Before opset 7, operands were aligned by an attribute.
        return "a number"


def _floats(suspect: Suspect) -> list[HostArray]:
    return [x.astype(np.float64) for x in arrays_in(suspect.inputs) if is_float(x.dtype)]


def _producers(value: Value | None) -> list[str]:
    """The operator that computed a value, and the one before it."""
    names: list[str] = []
    while value is not None and value.producer is not None and len(names) < 2:
        names.append(value.producer.op_type)
        value = next(iter(value.producer.inputs), None)
    return names


def _elements(mask: HostArray) -> str:
    return f"{np.count_nonzero(mask):,} of the {mask.size:,} elements"


def _place(mask: HostArray) -> str:
    return f" ({'at' if np.count_nonzero(mask) == 1 else 'from'} {_first(mask)})"


def _first(mask: HostArray) -> str:
    return format_shape(np.unravel_index(np.argmax(mask), mask.shape))
