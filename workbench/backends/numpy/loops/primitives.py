"""Two types that Numba lacks, and a short way to write the LLVM code of an operation on them."""

import operator
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global
from numba.extending import lower_builtin, models, register_model

from workbench.backends.numpy.loops.processor import LANES

Vector: TypeAlias = Any
"""In a loop: `LANES` float32 numbers in a register."""

Pointer: TypeAlias = Any
"""In a loop: the address of an element. `p[i]` and `p + i` mean what they do in C."""

Indices: TypeAlias = Annotated[Pointer, "int64"]
"""In a job: a pointer to int64."""

Code: TypeAlias = Any
"""While compiling: a value of LLVM's."""

FLOAT, INT32, INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)


def vector_of(element: Any) -> Any:
    return ir.VectorType(element, LANES)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("workbench.vector")


class PointerType(types.CPointer):  # type: ignore[misc]
    """A pointer to elements of the NumPy dtype `element`, which may be one that Numba lacks."""

    def __init__(self, element: str) -> None:
        stored = {"float16": "uint16", "bool": "uint8"}.get(element, element)
        super().__init__(getattr(types, stored))
        self.element, self.name = element, f"workbench.{element}*"

    @property
    def key(self) -> str:
        return self.element


VECTOR = VectorType()
register_model(PointerType)(models.PointerModel)
register_model(VectorType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, vector_of(FLOAT))
)


class Emitter:
    """LLVM's instruction builder, with the Numba types of the operation's arguments."""

    def __init__(self, builder: Any, argument_types: Sequence[Any]) -> None:
        self.builder, self.types = builder, argument_types

    def __getattr__(self, instruction: str) -> Any:
        return getattr(self.builder, instruction)

    def intrinsic(self, name: str, result: Any, *arguments: Code) -> Code:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.call(cgutils.get_or_insert_function(self.module, kind, name), arguments)

    def float_intrinsic(self, name: str, *operands: Code) -> Code:
        vectors = map(self.vector, operands)
        return self.intrinsic(f"llvm.{name}.v{LANES}f32", vector_of(FLOAT), *vectors)

    def shuffle(self, first: Code, second: Code, lanes: Sequence[int]) -> Code:
        return self.shuffle_vector(first, second, vector_of(INT32)(list(lanes)))

    def repeat(self, scalar: Code) -> Code:
        lone = self.insert_element(vector_of(scalar.type)(None), scalar, INT32(0))
        return self.shuffle(lone, lone, [0] * LANES)

    def vector(self, value: Code) -> Code:
        """`value` itself, or a number in every lane."""
        if isinstance(value.type, ir.VectorType):
            return value
        is_whole = isinstance(value.type, ir.IntType)
        return self.repeat(self.sitofp(value, FLOAT) if is_whole else self.fptrunc(value, FLOAT))

    def mask(self, lanes: Code) -> Code:
        """The bits of an integer as a vector of booleans."""
        return self.bitcast(self.trunc(lanes, ir.IntType(LANES)), vector_of(ir.IntType(1)))

    def bits(self, mask: Code) -> Code:
        return self.zext(self.bitcast(mask, ir.IntType(LANES)), INT64)


def primitive(returns: Any = types.void) -> Callable[[Callable[..., Code]], Callable[..., Any]]:
    """Make a function that emits code callable from loops, without its first parameter."""

    def register(emit: Callable[..., Code]) -> Callable[..., Any]:
        _define(emit, emit, lambda arguments: returns, [types.VarArg(types.Any)])
        return emit

    return register


def vector_operator(function: Any, returns: Any, emit: Callable[..., Code]) -> None:
    """Define a binary operator for two vectors, or a vector and a number."""

    def on_vectors(emitter: Emitter, *operands: Code) -> Code:
        return emit(emitter, *map(emitter.vector, operands))

    _define(
        function,
        on_vectors,
        lambda arguments: returns if VECTOR in arguments else None,
        [VectorType, VectorType],
        [VectorType, types.Number],
        [types.Number, VectorType],
    )


def _define(
    function: Any,
    emit: Callable[..., Code],
    result_type: Callable[[Sequence[Any]], Any],
    *patterns: Sequence[Any],
) -> None:
    def generic(template: Any, arguments: Sequence[Any], keywords: Any) -> Any:
        result = result_type(arguments)
        widened = [types.int64 if isinstance(kind, types.Integer) else kind for kind in arguments]
        return None if result is None else Signature(result, tuple(widened), None)

    def lower(context: Any, builder: Any, signature: Any, arguments: Sequence[Code]) -> Code:
        result = emit(Emitter(builder, signature.args), *arguments)
        return context.get_dummy_value() if result is None else result

    typing = type("Typing", (AbstractTemplate,), {"key": function, "generic": generic})
    infer_global(function, types.Function(typing))
    for pattern in patterns:
        lower_builtin(function, *pattern)(lower)


_define(
    operator.add,
    lambda emit, pointer, count: emit.gep(pointer, [count]),
    lambda arguments: arguments[0] if isinstance(arguments[0], PointerType) else None,
    [PointerType, types.Integer],
)


@primitive()
def call_c(emit: Emitter, address: Code, *arguments: Code) -> None:
    """Call a C function that returns nothing."""
    kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    emit.call(emit.inttoptr(address, kind.as_pointer()), arguments)


@primitive(types.int64)
def address_of(emit: Emitter, pointer: Code) -> Code:
    return emit.ptrtoint(pointer, INT64)


@primitive(PointerType("int64"))
def words_at(emit: Emitter, address: Code) -> Code:
    return emit.inttoptr(address, INT64.as_pointer())
