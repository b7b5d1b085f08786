"""The sort and the sweep, against the curve that `np.unique` gives."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fastroc.engine.ranking import pieces_of, rank
from fastroc.engine.steps import RankingSpec
from fastroc.kernels import sweep
from fastroc.kernels.compiler import frozen
from fastroc.kernels.keys import order_of
from fastroc.kernels.ranges import Scored
from fastroc.kernels.tally import add_up
from tests import naive

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=150)
SHAPES = {
    "uniform": lambda s, rng: s,
    "float32": lambda s, rng: s.astype(np.float32),
    "both signs": lambda s, rng: np.log(s / (1 - s)),
    "signed zeros": lambda s, rng: np.where(s < 0.4, np.where(s < 0.3, -0.0, 0.0), s - 0.6),
    "saturated": lambda s, rng: np.clip(5 * s - 2, 0, 1),
    "steep": lambda s, rng: 1 / (1 + np.exp(-150 * (s - 0.4))),
    "outliers": lambda s, rng: np.where(rng.random(len(s)) < 0.01, -1e300, 7 + s * 1e-10),
    "two narrow bands": lambda s, rng: np.where(s < 0.5, 1e-200, 1e200) * (1 + s * 1e-9),
    "few": lambda s, rng: s.round(2),
    "few at first": lambda s, rng: np.where(rng.random(len(s)) < 0.9, s.round(1), s),
    "constant": lambda s, rng: np.zeros(len(s)),
    "rising": lambda s, rng: np.sort(s),
    "falling": lambda s, rng: np.sort(s)[::-1],
    "rising through zero, with ties": lambda s, rng: np.sort(s - 0.4).round(5),
    "rising but for one row": lambda s, rng: np.where(np.arange(len(s)) == len(s) // 3 // 512 * 512, 0.01, np.sort(s)),
    "periodic": lambda s, rng: (np.arange(len(s)) % 50_000) * 1e-300 + (np.arange(len(s)) % 300 == 0),
    "infinite": lambda s, rng: np.where(s > 0.7, np.inf, np.where(s < 0.2, -np.inf, s)),
    "int64": lambda s, rng: rng.integers(-(2**63), 2**63 - 1, len(s)),
    "all of uint64": lambda s, rng: (
        rng.choice(np.uint64([0, 2**64 - 1, *rng.integers(2**64, size=98, dtype="u8")]), len(s))
        ^ (rng.random(len(s)) * 2**20).astype("u8")
    ),
    "uint64": lambda s, rng: rng.choice(np.uint64([0, 1, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1]), len(s)),
}


def ranking_of(y, s, *, group=None, weight=None, unit=None, higher=True, threads=1, **spec):
    order = order_of(s.dtype, higher)
    pieces = pieces_of(Scored(order.bits(s), y.astype(np.uint8), group, weight, None, unit))
    return rank(pieces, RankingSpec(order, **spec), threads), order


def curves(ranking, order):
    """The group, score, tp and fp of every step."""

    def view(steps):
        real = np.delete(np.arange(steps.leads[-1]), steps.leads[:-1])
        group = steps.groups.repeat(np.diff(steps.leads))
        return group[real], order.scores(steps.points.key[real]), steps.points.tp[real], steps.points.fp[real]

    return [np.concatenate(column) for column in zip(*ranking.sweep(view), strict=True)]


@pytest.mark.parametrize("rows", [30, 5_000, 300_000])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_step_is_exact(shape, rows):
    y, s = naive.log(rows, seed=rows)
    s = SHAPES[shape](s, np.random.default_rng(2))
    for mine, theirs in zip(curves(*ranking_of(y, s, threads=2))[1:], naive.curve(y, s), strict=True):
        assert np.array_equal(mine, theirs)


@pytest.mark.parametrize("groups", [3, 40_000])
@pytest.mark.parametrize("shape", ["both signs", "saturated", "two narrow bands", "few", "uint64"])
def test_groups_weights_and_the_way_back_to_the_rows(shape, groups):
    rng, (y, s) = np.random.default_rng(3), naive.log(200_000)
    s, weight = SHAPES[shape](s, rng), rng.integers(1, 5, len(y)).astype(float)
    group = (groups * rng.random(len(y)) ** 3).astype(np.int32)
    unit = 3 * group + rng.integers(3, size=len(y), dtype=np.int32)
    spec = {"groups": groups, "traced": True, "unit_starts": 3 * np.arange(groups + 1)}
    ranking, order = ranking_of(y, s, group=group, weight=weight, unit=unit, threads=2, higher=False, **spec)
    ranked = np.lexsort([s, group])
    last = np.r_[(s[ranked][1:] != s[ranked][:-1]) | (np.diff(group[ranked]) != 0), True]
    before = np.r_[0, np.bincount(group, weight * y).cumsum()][group[ranked]]
    tp = (np.cumsum((weight * y)[ranked]) - before)[last]
    found = curves(ranking, order)
    assert all(map(np.array_equal, found[:3], (group[ranked][last], s[ranked][last], tp)))

    def signed_tp(steps):
        return np.column_stack([-steps.points.tp, steps.points.tp]).reshape(1, -1)

    (back,) = ranking.per_row(signed_tp, 1).take(0, len(y))
    assert np.array_equal(back[ranked], tp[np.cumsum(last) - last] * (2 * y[ranked] - 1))
    first, sums = ranking.per_unit(signed_tp, 1)
    assert np.array_equal(
        sums.transpose(1, 0, 2).ravel(), np.bincount(2 * (unit - first) + y, weight * back, sums.size)
    )


@SEEDED
@given(data=st.data(), dtype=st.sampled_from(["f4", "f8", "i8", "u8"]), rows=st.integers(1, 120))
def test_any_scores_give_the_pairs_won(data, dtype, rows):
    s = data.draw(arrays(dtype, rows, elements={"allow_nan": False} if "f" in dtype else None))
    y, order, out = data.draw(arrays(bool, rows)), order_of(np.dtype(dtype)), np.empty((3, rows + 1), np.int64)
    entries, twice = sweep.rank_at_once(order.bits(s), frozen(y.view(np.uint8)), order.floating, order.flip, out)
    assert twice == (2 * (s[y, None] > s[~y]) + (s[y, None] == s[~y])).sum()
    at_once = order.scores(out[0, 1:entries].view(np.uint64)), out[1, 1:entries], out[2, 1:entries]
    for found in (at_once, curves(*ranking_of(y, s))[1:]):
        assert all(map(np.array_equal, found, naive.curve(y, s)))


@pytest.mark.parametrize("cells", [1, 3, 4, 200, 5_000])
def test_sums_by_cell(cells):
    rng = np.random.default_rng(cells)
    codes, (x, y) = (
        rng.integers(cells, size=9_999).astype(np.uint8 if cells < 256 else np.int32),
        rng.random((2, 9_999)),
    )
    assert np.array_equal(add_up(codes, cells), np.bincount(codes, minlength=cells))
    np.testing.assert_allclose(add_up(codes, cells, x, y), np.bincount(codes, x * y, cells))
