"""Attention of one new token for each sequence, to a cache that is copied as it is read."""

import math
from typing import NamedTuple

from workbench.backends.numpy.loops.compiler import inline
from workbench.backends.numpy.loops.launch import loop
from workbench.backends.numpy.loops.matmul import AHEAD
from workbench.backends.numpy.loops.primitives import Indices, Pointer, address_of
from workbench.backends.numpy.loops.processor import LANES
from workbench.backends.numpy.loops.rows import softmax_row
from workbench.backends.numpy.loops.simd import (
    first_lanes,
    lane_sum,
    load,
    load_one,
    multiply_add,
    prefetch,
    repeat,
    store,
)


class Decoding(NamedTuple):
    """A task is one key head of one sequence, with the query heads that share it."""

    y: Pointer
    keys: Pointer  # These three are written too.
    values: Pointer
    weights: Pointer
    query: Pointer
    key: Pointer
    value: Pointer
    past_keys: Pointer
    past_values: Pointer
    cos: Pointer
    sin: Pointer
    places: Indices  # of each sequence's new token
    kv_heads: int
    group: int
    head_size: int
    query_step: int  # between sequences
    key_step: int
    key_start: int  # in a packed query, key and value
    value_start: int
    past_rows: int
    rows: int
    total: int  # the weights of a head
    window: int
    pairs: int  # that are rotated
    is_interleaved: int
    scale: float


@loop(Decoding)
def attend(jobs: Pointer, task: int, query: Pointer) -> None:
    job = jobs[0]
    (sequence, kv_head), size = divmod(task, job.kv_heads), job.head_size
    place, new = job.places[sequence], sequence * job.key_step + kv_head * size
    keys, values = job.keys + task * job.rows * size, job.values + task * job.rows * size
    _copy(keys, job.past_keys + task * job.past_rows * size, place * size)
    _copy(values, job.past_values + task * job.past_rows * size, place * size)
    _rotate(keys + place * size, job.key + (job.key_start + new), job, place)
    _copy(values + place * size, job.value + (job.value_start + new), size)
    for index in range((place + 1) * size, job.rows * size):
        keys[index] = values[index] = 0
    first = max(0, place + 1 - job.window)
    for member in range(job.group):
        head = task * job.group + member
        source = job.query + (sequence * job.query_step + (kv_head * job.group + member) * size)
        _rotate(query, source, job, place)
        for index in range(0, size, LANES):
            lanes = first_lanes(size - index)
            store(query + index, load(query + index, lanes) * job.scale, lanes)
        weights = job.weights + head * job.total
        for row in range(job.total):
            weights[row] = 0
        _weigh(weights + first, query, keys + first * size, place + 1 - first, size)
        _mix(job.y + head * size, weights, values, job.total, size)


@inline
def _copy(target: Pointer, source: Pointer, count: int) -> None:
    for index in range(0, count, LANES):
        lanes = first_lanes(count - index)
        prefetch(address_of(source + index) + AHEAD)
        store(target + index, load(source + index, lanes), lanes)


@inline
def _rotate(target: Pointer, head: Pointer, job: Decoding, place: int) -> None:
    _copy(target, head, job.head_size)
    for pair in range(job.pairs):
        cos, sin = job.cos[place * job.pairs + pair], job.sin[place * job.pairs + pair]
        real, imaginary = (
            (2 * pair, 2 * pair + 1) if job.is_interleaved else (pair, job.pairs + pair)
        )
        target[real] = cos * head[real] - sin * head[imaginary]
        target[imaginary] = sin * head[real] + cos * head[imaginary]


@inline
def _weigh(weights: Pointer, query: Pointer, keys: Pointer, rows: int, size: int) -> None:
    """A query whose scores are all -inf gets zeros, not NaN."""
    is_blind = True
    for row in range(rows):
        key, total = keys + row * size, repeat(0)
        for index in range(0, size, LANES):
            lanes = first_lanes(size - index)
            total = multiply_add(load(query + index, lanes), load(key + index, lanes), total)
        store(weights + row, lane_sum(total), 1)
        is_blind &= weights[row] == -math.inf
    softmax_row(weights, weights, rows)
    for row in range(rows * is_blind):
        weights[row] = 0


@inline
def _mix(y: Pointer, weights: Pointer, values: Pointer, rows: int, size: int) -> None:
    """Four sums at a time, so that none waits for the one before."""
    for index in range(0, size, LANES):
        lanes, column = first_lanes(size - index), values + index
        first = second = third = fourth = repeat(0)
        for row in range(rows):
            term = multiply_add(load_one(weights + row), load(column + row * size, lanes), first)
            first, second, third, fourth = second, third, fourth, term
        store(y + index, (first + second) + (third + fourth), lanes)
