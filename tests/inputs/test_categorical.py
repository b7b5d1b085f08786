import numpy as np
import pyarrow as pa
import pytest

from fastroc import InputError
from fastroc.inputs.categorical import as_list, code_integers, locate, unify


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "u4", "i8"])
@pytest.mark.parametrize("bound", [1, 2, 100, 3000, 2**63])
def test_integers_are_coded_in_order(dtype, bound):
    info = np.iinfo(dtype)
    column = np.random.default_rng(0).integers(max(info.min, -bound), min(info.max, bound), 2000, dtype)
    coded = code_integers(column)
    assert np.array_equal(coded.values, np.unique(column)) and np.array_equal(coded.values[coded.codes], column)


@pytest.mark.parametrize(
    ("columns", "in_order", "as_seen"),
    [
        ([np.array([9, 2, 9]), np.array([2**60, -1])], [-1, 2, 9, 2**60], None),
        ([np.array([True]), np.array([], np.int64), np.array([False])], [False, True], None),
        ([np.array([True]), np.array([2, 1])], [1, 2], None),
        ([pa.array([None, 5]), np.array([3]), pa.nulls(1)], [3, 5, None], None),
        ([np.array([-1]), pa.array([2**64 - 1], pa.uint64())], [-1, 2**64 - 1], None),
        ([pa.array([2.5]), np.array([1])], [1, 2.5], [2.5, 1]),
        (
            [pa.array(["b", None]), np.array([], np.int64), pa.array(["a", "b"], pa.large_string())],
            ["a", "b", None],
            ["b", None, "a"],
        ),
        ([pa.array([None], pa.string()), np.array([4])], [4, None], None),
        ([pa.nulls(1), pa.nulls(1)], [None], None),
        ([], [], None),
    ],
)
def test_unify_and_locate(columns, in_order, as_seen):
    for sort, expected in ((True, in_order), (False, as_seen or in_order)):
        values, places = unify(columns, sort=sort)
        assert as_list(values) == expected
        for indexes in (places, locate(columns, values)):
            assert [[expected[at] for at in part] for part in indexes] == list(map(as_list, columns))


def test_what_is_absent_has_no_place():
    assert locate([np.array([0, 2, 3, 9])], np.array([2, 4]))[0].tolist() == [-1, 0, -1, -1]
    assert locate([pa.array(["z", "a"])], pa.array(["a"]))[0].tolist() == [-1, 0]


@pytest.mark.parametrize("other", [pa.array(["1"]), pa.array([0.5])])
def test_values_that_cannot_be_matched(other):
    with pytest.raises(InputError, match="one type"):
        unify([np.array([2**60 + 1]), other], sort=True)
