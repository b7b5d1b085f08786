"""Many distinct texts get the codes that a dict would give them, even if their hashes collide."""

import numpy as np
import pyarrow as pa
import pytest

from fastroc.inputs import arrow, arrow_distinct
from fastroc.inputs.categorical import locate


def texts(distinct):
    """Of all lengths around a word's, some not ASCII and some equal but for their ends."""
    numbers = np.random.default_rng(distinct).integers(distinct, size=arrow_distinct.MANY_TEXTS + 5)
    return ["" if n == 7 else "é" * (n % 3) + "x" * (n % 17) + str(n) + "\0" * (n % 2) for n in numbers.tolist()]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
@pytest.mark.parametrize("distinct", [1, 300, 10**6])
def test_codes_follow_the_first_occurrence(monkeypatch, kind, distinct):
    monkeypatch.setattr(arrow_distinct, "FIRST_CAPACITY", 64)
    column = texts(distinct)[3:]
    codes, values = arrow_distinct.code_texts(pa.array(texts(distinct), kind)[3:])
    assert values.to_pylist() == list(dict.fromkeys(column)) and values.take(codes).to_pylist() == column


@pytest.mark.parametrize("pair", [("a", "b"), ("a", "a\0"), ("12345678a", "12345678b"), ("a2345678x", "b2345678x")])
def test_texts_that_share_a_hash_stay_apart(monkeypatch, pair):
    monkeypatch.setattr(arrow_distinct, "hash_texts", lambda column: np.zeros(len(column), np.int64))
    codes, values = arrow_distinct.distinct(pa.array(pair * arrow_distinct.MANY_TEXTS), sort=False)
    assert values.to_pylist() == list(pair) and codes[:4].tolist() == [0, 1, 0, 1]


def test_locating_among_many():
    known = sorted(set(texts(10**6)))
    (places,) = locate([pa.array([*known[::-1], "new"], arrow.TEXT)], pa.array(known, arrow.TEXT))
    assert places.tolist() == [*range(len(known) - 1, -1, -1), -1]
