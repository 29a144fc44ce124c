"""The heart of every product: a tile of the result that is summed in registers.

The right operand is first copied, a block at a time, into panels as wide as a tile. The left one
is read where it lies. Neither needs a second copy of a weight, because the tiles fetch the next
block into the cache while they compute.
"""

from typing import NamedTuple

from numba import types
from numba.core import cgutils

from workbench.backends.numpy.buffers import CACHE_LINE
from workbench.backends.numpy.layout import FLOAT32
from workbench.backends.numpy.loops import simd, words
from workbench.backends.numpy.loops.compiler import Routine, inline
from workbench.backends.numpy.loops.launch import ceil_divide
from workbench.backends.numpy.loops.primitives import (
    FLOAT,
    INT32,
    INT64,
    Code,
    Emitter,
    Pointer,
    PointerType,
    address_of,
    primitive,
    vector_of,
)
from workbench.backends.numpy.loops.processor import (
    HAS_AVX512,
    LANES,
    MULTIPLIES_BYTES,
    MULTIPLIES_FAST,
)
from workbench.backends.numpy.loops.team import TEAM
from workbench.ir import DType

TILE_ROWS = 8 if HAS_AVX512 else 4  # The sums fill three quarters of the registers.
PANEL = 3 * LANES

# A packed block stays in the L2 cache. So many products of 9-bit integers sum exactly in float32.
BLOCK_DEPTH = 256
BLOCK_COLUMNS = 5 * PANEL
BLOCK_FLOATS = BLOCK_DEPTH * BLOCK_COLUMNS
_TASK_ROWS = 512

_UNROLLED = 4
_ROWS_FETCHED = 4  # by one tile from each place that it looks ahead to


class Strided(NamedTuple):
    """Rows in memory."""

    start: Pointer
    row_step: int


def task_grid(matrices: int, rows: int, columns: int) -> tuple[int, int, int]:
    """Into how many parts the result's rows and columns are cut, and the number of tasks."""
    threads = TEAM.size
    row_parts, column_parts = ceil_divide(rows, _TASK_ROWS), ceil_divide(columns, BLOCK_COLUMNS)
    panels = ceil_divide(columns, PANEL)
    # Cutting the rows repeats the packing, and cutting the columns rereads the left operand.
    while (tasks := matrices * row_parts * column_parts) < 6 * threads and tasks % threads:
        if columns // column_parts >= rows // row_parts and column_parts < panels:
            column_parts += 1
        elif rows // row_parts >= 2 * TILE_ROWS:
            row_parts += 1
        else:
            break
    return row_parts, column_parts, tasks


@inline
def locate_part(
    task: int, rows: int, columns: int, row_parts: int, column_parts: int
) -> tuple[int, int, int, int, int]:
    """A task's matrix, its first row and number of rows, and the same for its columns."""
    band, across = divmod(task, column_parts)
    matrix, down = divmod(band, row_parts)
    top, height = even_part(down, row_parts, rows, TILE_ROWS)
    left, width = even_part(across, column_parts, columns, PANEL)
    return matrix, top, height, left, width


@inline
def even_part(index: int, parts: int, size: int, unit: int) -> tuple[int, int]:
    """Its start and length. Parts differ by one unit at most, so that threads end together."""
    units = ceil_divide(size, unit)
    start = index * units // parts * unit
    return start, min(size, (index + 1) * units // parts * unit) - start


@inline
def locate_task(
    task: int, rows: int, columns: int, height: int, width: int
) -> tuple[int, int, int]:
    """A task's matrix, first row and first column."""
    band, across = divmod(task, ceil_divide(columns, width))
    matrix, down = divmod(band, ceil_divide(rows, height))
    return matrix, down * height, across * width


@inline
def packed_at(column: int) -> int:
    """Where a column starts in a packed block. Its next element is `PANEL` further on."""
    return column // PANEL * (PANEL * BLOCK_DEPTH) + column % PANEL


@inline
def in_bytes(start: Pointer, row_step: int) -> Strided:
    return Strided(address_of(start), address_of(start + row_step) - address_of(start))


def block_multiplier(result: DType, left: DType = FLOAT32) -> int:
    """The address of `_multiply_block` for these types. All loops share one copy of it."""
    return _MULTIPLIERS[result.name, left.name].address


def _multiply_block(
    y: Strided,
    a: Strided,
    packed: Pointer,
    shape: tuple[int, int, int],
    bias: Strided,
    blocks_done: int,
    upcoming: Strided,
    upcoming_rows: int,
) -> None:
    """Add `a @ packed` to `y`, or to each row's `bias` if no block is done yet.

    `shape` is rows, depth and columns. `upcoming`, in bytes, is the source of the next block.
    If `a` has bytes, the depth counts words of four, and so does `packed`.
    """
    rows, depth, columns = shape
    fetched = 0
    for top in range(0, rows, TILE_ROWS):
        left, line = a.start + top * a.row_step, y.start + top * y.row_step
        next_a = left + TILE_ROWS * a.row_step if top + TILE_ROWS < rows else a.start + depth
        for column in range(0, columns, PANEL):
            next_y = line + (column + PANEL if column + PANEL < columns else TILE_ROWS * y.row_step)
            _tile(
                Strided(line + column, y.row_step),
                Strided(left, a.row_step),
                packed + column * BLOCK_DEPTH,
                (min(TILE_ROWS, rows - top), depth, min(PANEL, columns - column)),
                Strided(bias.start + top * bias.row_step, bias.row_step),
                blocks_done == 0,
                (
                    in_bytes(next_y, y.row_step),
                    in_bytes(next_a, a.row_step),
                    Strided(upcoming.start + fetched * upcoming.row_step, upcoming.row_step),
                ),
            )
            if fetched + _ROWS_FETCHED < upcoming_rows:
                fetched += _ROWS_FETCHED


def _multiplier(result: str, left: str) -> Routine:
    word, floats = types.int64, PointerType("float32")
    y, a, bias = (
        types.NamedTuple([PointerType(kind), word], Strided) for kind in (result, left, "float32")
    )
    shape, upcoming = types.UniTuple(word, 3), types.NamedUniTuple(word, 2, Strided)
    signature = types.void(y, a, floats, shape, bias, word, upcoming, word)
    routine = Routine(_multiply_block, signature, dtypes=[result, left])
    return routine.declare(when=MULTIPLIES_FAST if left == "float32" else MULTIPLIES_BYTES)


_KINDS = [("float32", "float32"), ("int32", "float32"), ("int32", "uint8"), ("int32", "int8")]
_MULTIPLIERS = {kinds: _multiplier(*kinds) for kinds in _KINDS}


@primitive()
def _tile(emit: Emitter, *arguments: Code) -> None:
    """Emit a tile for each width in vectors, and the choice between them."""
    columns = emit.extract_value(arguments[3], 2)
    widths = emit.udiv(emit.add(columns, INT64(LANES - 1)), INT64(LANES))
    for vectors in range(1, PANEL // LANES + 1):
        with emit.if_then(emit.icmp_signed("==", widths, INT64(vectors))):
            _TileWriter(emit, vectors, *arguments).write()


class _TileWriter:
    """Unrolls the rows and vectors of a tile, so that each sum has a register to itself."""

    def __init__(
        self,
        emit: Emitter,
        vectors: int,
        y: Code,
        a: Code,
        panel: Code,
        shape: Code,
        bias: Code,
        is_first: Code,
        ahead: Code,
    ) -> None:
        self.emit, self.vectors, self.panel, self.is_first = emit, vectors, panel, is_first
        self.left = emit.types[1][0].element
        self.rows, self.depth, self.columns = cgutils.unpack_tuple(emit.builder, shape)
        self.y, self.a = self._row_starts(y), self._row_starts(a)
        self.next_y, self.next_a, self.next_block = cgutils.unpack_tuple(emit.builder, ahead)
        starts = [emit.select(is_first, emit.load(at), FLOAT(0)) for at in self._row_starts(bias)]
        self.sums = [
            [cgutils.alloca_once_value(emit.builder, emit.repeat(start)) for _ in range(vectors)]
            for start in starts
        ]

    def _row_starts(self, strided: Code) -> list[Code]:
        """A tile that lacks rows repeats its last one."""
        emit = self.emit
        start, step = cgutils.unpack_tuple(emit.builder, strided)
        starts = [start]
        for row in range(1, TILE_ROWS):
            exists = emit.icmp_signed("<", INT64(row), self.rows)
            starts.append(emit.gep(starts[-1], [emit.select(exists, step, INT64(0))]))
        return starts

    def write(self) -> None:
        emit = self.emit
        rounds = emit.udiv(self.depth, INT64(_UNROLLED))
        with cgutils.for_range(emit.builder, rounds) as loop:
            self._look_ahead(loop.index)
            for offset in range(_UNROLLED):
                self._add_products(emit.add(emit.mul(loop.index, INT64(_UNROLLED)), INT64(offset)))
        done = emit.mul(rounds, INT64(_UNROLLED))
        with cgutils.for_range(emit.builder, self.depth, start=done) as loop:
            self._add_products(loop.index)
        for row in range(TILE_ROWS):
            with emit.if_then(emit.icmp_signed("<", INT64(row), self.rows), likely=True):
                self._store(row)

    def _look_ahead(self, turn: Code) -> None:
        """Fetch a cache line or two from each place. A burst would stall the arithmetic."""
        emit = self.emit
        row = emit.urem(turn, INT64(_ROWS_FETCHED))
        offset = emit.mul(emit.udiv(turn, INT64(_ROWS_FETCHED)), INT64(CACHE_LINE))
        self._fetch(self.next_block, row, offset)
        # A shallow block has fewer turns than the next one's rows have lines.
        with emit.if_then(emit.icmp_signed("<", self.depth, INT64(BLOCK_DEPTH))):
            self._fetch(self.next_block, row, emit.sub(INT64(4 * BLOCK_COLUMNS), offset))
        for first in range(0, TILE_ROWS, _ROWS_FETCHED):
            self._fetch(self.next_a, emit.add(row, INT64(first)), offset)
        with emit.if_then(emit.icmp_signed("<", offset, INT64(4 * PANEL))):
            for first in range(0, TILE_ROWS, _ROWS_FETCHED):
                self._fetch(self.next_y, emit.add(row, INT64(first)), offset)

    def _fetch(self, rows: Code, row: Code, offset: Code) -> None:
        emit = self.emit
        start, step = cgutils.unpack_tuple(emit.builder, rows)
        simd.prefetch(emit, emit.add(emit.add(start, offset), emit.mul(row, step)))

    def _add_products(self, k: Code) -> None:
        emit = self.emit
        start = emit.gep(self.panel, [emit.mul(k, INT64(PANEL))])
        right = [
            simd.read(emit, emit.gep(start, [INT64(index * LANES)]), "float32")
            for index in range(self.vectors)
        ]
        for row, sums in zip(self.a, self.sums, strict=True):
            left = emit.repeat(emit.load(emit.gep(words.pointer(emit, row), [k]), align=1))
            for vector, total in zip(right, sums, strict=True):
                emit.store(self._multiply_add(left, vector, emit.load(total)), total)

    def _multiply_add(self, left: Code, right: Code, total: Code) -> Code:
        if self.left == "float32":
            return self.emit.float_intrinsic("fmuladd", left, right, total)
        return words.add_byte_products(self.emit, self.left, total, left, right)

    def _store(self, row: int) -> None:
        emit, element = self.emit, self.emit.types[0][0].element
        add = emit.fadd if element == "float32" else emit.add
        for index, total in enumerate(self.sums[row]):
            address, lanes = emit.gep(self.y[row], [INT64(index * LANES)]), None
            if index == self.vectors - 1:
                lanes = simd.first_lanes(emit, emit.sub(self.columns, INT64(index * LANES)))
            if self.left == "float32":
                value = simd.from_float(emit, emit.load(total), element)
            else:
                value = emit.bitcast(emit.load(total), vector_of(INT32))
            with emit.if_else(self.is_first) as (first, later):
                with first:
                    simd.write(emit, address, element, value, lanes)
                with later:
                    earlier = simd.read(emit, address, element, lanes)
                    simd.write(emit, address, element, add(earlier, value), lanes)
