import pickle
import sys
import weakref

import numpy as np
import pytest

import workbench as wb


@pytest.fixture
def arrays():
    return [np.zeros((2, 3), np.float32), np.ones(4), np.arange(5), np.array(1, np.int8)]


@pytest.fixture
def tree(arrays):
    a, b, c, d = arrays
    return wb.BufferTree(((a, b), (c, d)))


def test_shapes_leaves_and_bytes_follow_the_nesting(tree, arrays):
    assert tree.shape == (((2, 3), (4,)), ((5,), ()))
    assert all(leaf is array for leaf, array in zip(tree.leaves(), arrays, strict=True))
    assert tree.nbytes == 24 + 32 + 40 + 1
    assert [len(child) for child in tree] == [2, 2]


def test_indexing_gives_views_and_then_the_arrays_themselves(tree, arrays):
    assert tree[1].shape == ((5,), ())
    assert tree[1, 0] is tree[1][0] is tree[-1, -2] is tree[np.int64(1), 0] is arrays[2]


def test_take_moves_the_buffers_and_leaves_the_shapes(tree, arrays):
    taken = tree.take(1)
    assert taken[0] is arrays[2]
    assert tree.shape == (((2, 3), (4,)), ((5,), ()))
    assert (tree.nbytes, taken.nbytes) == (56, 41)
    assert tree[0, 1] is arrays[1]


@pytest.mark.parametrize(
    "read",
    [
        lambda tree: tree[1],
        lambda tree: tree[1, 0],
        lambda tree: tree.take(1),
        lambda tree: tree.take(1, 0),
        lambda tree: tree.leaves(),
        lambda tree: tree.map(np.negative),
    ],
)
def test_reading_what_was_taken_says_so(tree, read):
    tree.take(1)
    with pytest.raises(wb.WorkbenchError, match=r"tree\[1(, 0)?\] has been taken"):
        read(tree)


def test_memory_is_freed_with_the_taker_even_while_an_older_view_lives():
    tree = wb.BufferTree(((np.zeros(3),), (np.ones(3), np.ones(2))))
    view, watch = tree[1], weakref.ref(tree[1, 0])
    taken = tree.take(1)
    assert watch() is not None
    del taken
    assert watch() is None
    assert (view.shape, view.nbytes) == (((3,), (2,)), 0)
    with pytest.raises(wb.WorkbenchError, match="taken"):
        view.leaves()


def test_taking_through_a_view_takes_from_the_parent(tree, arrays):
    leaf = tree[0].take(1)
    assert leaf[()] is np.asarray(leaf) is arrays[1]
    with pytest.raises(wb.WorkbenchError, match=r"tree\[0, 1\] has been taken"):
        tree[0].leaves()


def test_take_runs_the_same_lines_whatever_the_size_of_the_tree():
    def lines_run(depth, fan_out):
        nested = np.zeros(1)
        for _ in range(depth):
            nested = (nested,) * fan_out
        tree, events, before = wb.BufferTree(nested), [], sys.gettrace()
        sys.settrace(trace := lambda frame, event, argument: events.append(event) or trace)
        tree.take(fan_out // 2)
        sys.settrace(before)
        return len(events)

    assert lines_run(1, 4) == lines_run(2, 128)


def test_repeated_tuples_are_taken_one_at_a_time():
    pair = (np.zeros(1), np.ones(1))
    tree = wb.BufferTree((pair, pair))
    tree.take(0, 1)
    assert tree[1, 1] is pair[1]


def test_map_keeps_the_nesting_and_passes_over_what_is_no_array():
    tree = wb.BufferTree([np.ones(2), (None, [np.ones(3)]), (), {"a": 1.0}])
    doubled = tree.map(lambda x: np.tile(x, 2))
    assert doubled.shape == ((4,), (None, ((6,),)), (), None)
    assert tree.shape[0] == (2,)


@pytest.mark.parametrize(
    ("index", "message"),
    [(2, "has 2 children"), ((0, 0, 0), "is one buffer"), (slice(1), "whole numbers")],
)
def test_a_bad_index_is_explained_and_takes_nothing(tree, index, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        tree.take(index)
    assert tree.nbytes == 97


def test_a_leaf_that_is_no_array_is_refused():
    with pytest.raises(wb.WorkbenchError, match="got a str"):
        wb.BufferTree((np.zeros(1), "text"))


def test_depth_is_no_limit():
    nested = np.zeros(2)
    for _ in range(3000):
        nested = (nested,)
    assert wb.BufferTree(nested).map(np.exp).leaves()[0].tolist() == [1, 1]


def test_a_tree_pickles(tree):
    assert pickle.loads(pickle.dumps(tree[1]))[0].tolist() == [0, 1, 2, 3, 4]


def test_the_display_shows_what_was_taken(tree):
    tree.take(1)
    assert repr(tree).splitlines() == [
        "BufferTree, 56 B",
        "tuple of 2",
        "  [0] tuple of 2",
        "    [0] float32[2,3] (host)",
        "    [1] float64[4] (host)",
        "  [1] tuple of 2 (taken)",
        "    [0] int64[5] (taken)",
        "    [1] int8[] (taken)",
    ]
    assert tree._repr_html_().count(">taken<") == 3
