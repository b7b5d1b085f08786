import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate

from fastroc import Holdout, InputError, KFold, split

RNG = np.random.default_rng(0)
Y = RNG.choice(["north", "east", "south"], 203, p=[0.6, 0.3, 0.1])
X = RNG.normal(size=(203, 2)) + (Y == "east")[:, None]
GROUPS = RNG.integers(40, size=203)


@pytest.mark.parametrize("shares", [(2 / 3, 1 / 3), (0.5, 0.25, 0.25), (0.9, 0.1), np.float32([0.1, 0.2, 0.3, 0.4])])
def test_split_gives_each_part_its_share_of_each_class(shares):
    parts = split(Y, shares, seed=3)
    assert np.array_equal(np.sort(np.concatenate(parts)), np.arange(203))
    for part, share in zip(parts, shares, strict=True):
        assert np.array_equal(part, np.sort(part)) and abs(len(part) - 203 * share) < 1
        assert all(abs((Y[part] == name).sum() - (name == Y).sum() * share) < 1 for name in set(Y))
    assert not np.array_equal(parts[0], split(Y, shares, seed=4)[0])


@pytest.mark.parametrize(
    "form",
    [
        list,
        pd.Series,
        pl.Series,
        pa.array,
        lambda y: y[:, None],
        lambda y: pd.Categorical(y, sorted(set(y), reverse=True)),
        lambda y: pa.chunked_array([y[:9], y[9:]]),
        lambda y: np.unique(y, return_inverse=True)[1] * 7.0,
    ],
)
def test_the_form_of_the_columns_does_not_matter(form):
    assert np.array_equal(KFold(4).assign(form(Y)), KFold(4).assign(Y))
    assert np.array_equal(KFold(4).assign(form(Y), form(GROUPS)), KFold(4).assign(Y, GROUPS))


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_each_repeat_tests_each_row_once(groups):
    splitter = KFold(5, repeats=2)
    pairs, fold = list(splitter.split(X, Y, groups)), splitter.assign(Y, groups)
    assert len(pairs) == splitter.get_n_splits() == 10 and len({tuple(test) for _, test in pairs}) == 10
    assert all(np.array_equal(pairs[at][1], np.flatnonzero(fold == at)) for at in range(5))
    assert np.array_equal(np.sort(np.concatenate([test for _, test in pairs[5:]])), np.arange(203))
    for train, test in pairs:
        assert np.array_equal(train, np.setdiff1d(np.arange(203), test))
        assert len(test) in (40, 41) if groups is None else not set(groups[train]) & set(groups[test])


def test_leave_one_out_and_repeated_holdouts():
    assert sorted(KFold(300).assign(np.arange(300) % 2)) == list(range(300))
    tests = [tuple(test) for _, test in Holdout(0.2, repeats=4).split(X, Y)]
    assert len(set(tests)) == 4 and set(map(len, tests)) == {41}


def test_without_stratification_classes_vary():
    y = np.arange(200) % 2
    assert len({y[split(y, stratify=False, seed=seed)[1]].sum() for seed in range(10)}) > 3


def test_a_regression_target_is_stratified_by_tenths():
    y = np.random.default_rng(1).lognormal(size=200)
    assert (KFold(4).assign(y)[np.argsort(y)].reshape(10, 20, 1) == np.arange(4)).sum(axis=1).tolist() == [[5] * 4] * 10
    assert cross_val_score(LinearRegression(), X, X[:, 0], cv=KFold(3)) == pytest.approx(1)


@pytest.mark.parametrize("y", [None, X, sparse.csr_array(X)])
def test_no_labels_or_several_columns_give_plain_folds(y):
    assert [len(test) for _, test in KFold(7).split(sparse.csr_array(X), y)] == [29] * 7


@pytest.mark.parametrize("splitter", [KFold(3, seed=2), Holdout(0.3, repeats=3)])
def test_splitters_work_in_scikit_learn(splitter):
    assert pickle.loads(pickle.dumps(splitter)) == eval(repr(splitter)) == splitter
    search = clone(GridSearchCV(LogisticRegression(), {"C": [1]}, cv=splitter)).fit(X, Y, groups=GROUPS)
    pairs = list(splitter.split(X, Y, GROUPS))
    assert search.best_score_ == pytest.approx(cross_val_score(LogisticRegression(), X, Y, cv=pairs).mean())
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_validate(LogisticRegression(), X, Y, cv=splitter, params={"groups": GROUPS})
    assert routed["test_score"].mean() == pytest.approx(search.best_score_)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: split(Y, (0.5, 0.25)), "sum to 0.75"),
        (lambda: split(Y, 0.3), "two or more positive"),
        (lambda: split(Y, (1.2, -0.2)), "two or more positive"),
        (lambda: split([0, 1], (0.5, 0.25, 0.25)), "3 parts of 2 rows"),
        (lambda: split([]), "no rows"),
        (lambda: split(100), "must be an array"),
        (lambda: split(Y, seed=-1), "seed"),
        (lambda: split(["a", None, "b"]), "y has a missing value at index 1"),
        (lambda: split([0, 1, 0], groups=[1.0, 2.0, np.nan]), "groups has a missing value at index 2"),
        (lambda: split(Y, groups=GROUPS[1:]), "y has 203, groups has 202"),
        (lambda: KFold(1), "at least 2"),
        (lambda: KFold(2.5), "whole number"),
        (lambda: KFold(10**12).assign(Y), "folds of 203 rows"),
        (lambda: KFold(50).assign(Y, GROUPS % 4), "50 parts of 4 groups"),
        (lambda: Holdout(30), "between 0 and 1"),
        (lambda: Holdout(repeats=0), "repeats"),
    ],
)
def test_impossible_splits_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
