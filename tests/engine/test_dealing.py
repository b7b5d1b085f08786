from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from scipy.special import chdtrc

from fastroc import InputError
from fastroc.engine import dealing
from fastroc.engine.dealing import count_codes, deal, deal_groups, held_out, quotas

SHARES = [(2 / 3, 1 / 3), (0.5, 0.25, 0.25), (0.9, 0.1), (0.1, 0.2, 0.3, 0.4), (0.05, 0.45, 0.05, 0.45), (1 / 7,) * 7]


def looks_uniform(counts):
    counts = np.ravel(counts)
    return 1e-4 < chdtrc(len(counts) - 1, ((counts - counts.mean()) ** 2).sum() / counts.mean()) < 1 - 1e-4


def deal_alike_classes(classes, quota, seed=0):
    """The parts of many classes of one size, a class to a row."""
    labels = np.repeat(np.arange(classes, dtype=np.int32), sum(quota))
    return deal(labels, np.zeros(classes, int), np.tile(quota, (classes, 1)), seed, 1).reshape(classes, -1).astype(int)


def table_of(rows, columns):
    table = np.zeros((rows.max() + 1, int(columns.max()) + 1), int)
    np.add.at(table, (rows, columns), 1)
    return table


def sparse(table):
    return (*table.nonzero(), table[table > 0])


@pytest.mark.parametrize("shares", SHARES)
def test_cells_and_totals_are_their_shares_rounded(shares):
    rng = np.random.default_rng(0)
    cases = [rng.integers(0, 25, rng.integers(1, 9)) for _ in range(150)]
    for seed, rows in enumerate([*cases, rng.integers(0, 9, 32_768), np.array([6 * 10**9, 1])]):
        table = quotas(rows, shares, seed)
        assert table.dtype == np.int64 and np.array_equal(table.sum(axis=1), rows)
        assert np.abs(table - np.outer(rows, shares)).max() < 0.999
        assert np.abs(table.sum(axis=0) - rows.sum() * np.array(shares)).max() < 0.999


def test_two_parts_get_the_nearest_sizes_and_a_small_share_gets_a_row():
    for seed in range(30):
        assert list(quotas(np.array([700, 299, 1]), (2 / 3, 1 / 3), seed).sum(axis=0)) == [667, 333]
        assert list(quotas(np.array([2, 1]), (0.9, 0.1), seed).sum(axis=0)) == [2, 1]


@pytest.mark.parametrize("shares", [(0.6, 0.3, 0.1), (0.25,) * 4])
def test_rounding_favours_no_class(shares):
    rows = np.array([1, 2, 3, 7, 7])
    mean = np.mean([quotas(rows, shares, seed) for seed in range(1000)], axis=0)
    assert mean == pytest.approx(np.outer(rows, shares), abs=0.06)


@pytest.mark.parametrize(("classes", "parts"), [(1, 2), (3, 10), (300, 33), (2, 256), (2, 257)])
def test_deal_meets_the_quotas_however_the_log_is_cut(classes, parts, monkeypatch):
    labels = np.random.default_rng(1).integers(classes, size=30_000).astype(np.uint8 if classes < 256 else np.int32)
    table = quotas(count_codes(labels, classes, 2), [1 / parts] * parts, 5)
    whole = deal(labels, np.zeros(classes, int), table, 5, 1)
    assert whole.dtype == (np.uint8 if parts <= 256 else np.int32)
    assert np.array_equal(table_of(labels.astype(int), whole), table)
    monkeypatch.setattr(dealing, "TASK_ROWS", 777)
    pieces = [
        deal(labels[start:stop], np.bincount(labels[:start], minlength=classes), table, 5, 3)
        for start, stop in pairwise([0, 0, 1, 513, 9000, 30_000])
    ]
    assert np.array_equal(np.concatenate(pieces), whole)
    assert not np.array_equal(deal(labels, np.zeros(classes, int), table, 6, 1), whole)


def test_deal_reaches_the_end_of_a_class_of_billions():
    table = np.array([[5 * 10**9, 15 * 10**9]])
    parts = deal(np.zeros(40_000, np.uint8), np.array([20 * 10**9 - 40_000]), table, 0, 1)
    assert parts.mean() == pytest.approx(0.75, abs=0.01)


def test_rows_beyond_the_quotas_are_refused():
    with pytest.raises(InputError, match="more rows"):
        deal(np.zeros(3, np.uint8), np.array([2]), np.array([[2, 2]]), 0, 1)


@pytest.mark.parametrize(("rows", "orders"), [(2, 2), (3, 6), (4, 24), (5, 120), (6, 720)])
def test_every_order_of_a_tiny_class_is_as_likely(rows, orders):
    counts = Counter(map(tuple, deal_alike_classes(20_000, [1] * rows).tolist()))
    assert len(counts) == orders and looks_uniform(list(counts.values()))


@pytest.mark.parametrize("rows", [9, 16, 17, 30])
def test_every_pair_of_places_is_as_likely(rows):
    parts = deal_alike_classes(12_000, [1] * rows)
    for other in (1, 2, 4, rows - 1):
        assert looks_uniform(table_of(parts[:, 0], parts[:, other])[~np.eye(rows, dtype=bool)])


@pytest.mark.parametrize("rows", [4_000, 300_000])
def test_neighbours_and_seeds_are_independent(rows):
    parts, others = (deal_alike_classes(1, [rows // 10] * 10, seed)[0] for seed in (1, 2))
    for lag in (1, 2, 3, 32, 256, 512, 1024):
        pairs = table_of(parts[:-lag], parts[lag:])
        assert 1e-4 < chdtrc(81, ((pairs - pairs.mean()) ** 2).sum() / pairs.mean()) < 1 - 1e-4
    assert (parts == others).mean() == pytest.approx(0.1, abs=1.2 / rows**0.5)


def test_held_out_lists_each_part_and_the_rest(monkeypatch):
    monkeypatch.setattr(dealing, "TASK_ROWS", 300)
    parts = np.concatenate([np.random.default_rng(2).integers(3, size=2000), np.repeat([0, 2], 700)]).astype(np.uint8)
    for part, (train, test) in enumerate(held_out(parts, 4, range(4), 2)):
        assert np.array_equal(train, np.flatnonzero(parts != part))
        assert np.array_equal(test, np.flatnonzero(parts == part))


@pytest.mark.parametrize("shares", SHARES)
def test_groups_are_balanced_in_size_and_classes(shares):
    rng = np.random.default_rng(3)
    table = rng.poisson(rng.lognormal(1, 1, (3000, 1)) * rng.dirichlet([2, 0.5, 0.05], 3000)) + np.array([1, 0, 0])
    parts = deal_groups(sparse(table), shares, 0)
    dealt = np.array([table[parts == part].sum(axis=0) for part in range(len(shares))])
    assert dealt.sum(axis=1) == pytest.approx(table.sum() * np.array(shares), abs=4)
    assert dealt == pytest.approx(np.outer(shares, table.sum(axis=0)), rel=0.02, abs=3)
    assert np.bincount(parts) / 3000 == pytest.approx(shares, abs=0.03)  # so no part has only the small groups
    assert np.array_equal(deal_groups([column[::-1] for column in sparse(table)], shares, 0), parts)


def test_a_rare_class_reaches_every_fold():
    table = np.array([[0, 10]] * 5 + [[10, 0]] * 20)
    for seed in range(20):
        parts = deal_groups(sparse(table), [0.2] * 5, seed)
        assert sorted(parts[:5]) == [0, 1, 2, 3, 4] and list(np.bincount(parts)) == [5] * 5


def test_classes_of_one_group_do_not_upset_the_sizes():
    parts = deal_groups((np.arange(300), np.arange(300), np.full(300, 4)), (2 / 3, 1 / 3), 0)
    assert list(np.bincount(parts)) == [200, 100]


def test_seeds_differ_where_no_two_groups_are_alike():
    table = sparse(np.arange(10, 40)[:, None])
    assert len({tuple(deal_groups(table, (2 / 3, 1 / 3), seed)) for seed in range(20)}) == 20


def test_no_part_is_left_without_a_group():
    table = sparse(np.array([[1000], [900], [800]]))
    assert sorted(deal_groups(table, (0.98, 0.01, 0.01), 0)) == [0, 1, 2]
    with pytest.raises(InputError, match="4 parts of 3 groups"):
        deal_groups(table, [0.25] * 4, 0)
