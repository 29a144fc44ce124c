import pickle

import pytest

from workbench.ir.sequences import LONG, appended, as_sequence, fold, with_end


def grown(count):
    """Each sequence on the way to 0, 1, ... count - 1."""
    stages = [[]]
    for item in range(count):
        stages.append(appended(stages[-1], item))
    return stages


def test_an_append_leaves_every_earlier_sequence_as_it_was():
    stages = grown(3 * LONG)
    fork = appended(stages[2 * LONG], "other")
    assert [list(stage) for stage in stages] == [list(range(n)) for n in range(3 * LONG + 1)]
    assert list(fork) == [*range(2 * LONG), "other"]
    assert stages[-1].extends(stages[2 * LONG])
    assert not stages[-1].extends(fork)


@pytest.mark.parametrize("index", [0, -1, -40, slice(-3, None), slice(None, None, -7)])
def test_a_long_sequence_is_read_like_a_list(index):
    sequence = grown(50)[40]
    assert sequence[index] == list(range(40))[index]
    assert pickle.loads(pickle.dumps(sequence)) == as_sequence(range(40))
    with pytest.raises(IndexError):
        sequence[40]


def test_a_fold_sees_each_item_once_while_a_sequence_grows():
    seen = []

    def add(total, item):
        seen.append(item)
        return total + item

    stages = grown(200)[LONG:]
    assert [fold(stage, add, 0) for stage in stages] == [sum(range(n)) for n in range(LONG, 201)]
    assert fold(appended(stages[10], 1000), add, 0) == sum(range(LONG + 10)) + 1000
    assert len(seen) <= 201 + LONG
    assert fold(with_end(stages[-1], [0, 0]), add, 0) == sum(range(198))
