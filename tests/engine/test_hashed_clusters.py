"""Clusters that are too many to list are hashed into groups, which changes no value and hardly any error."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastroc as fr
from fastroc.engine import clusters
from tests import naive

USERS = 90_000
JOB = {"label": "y", "score": "s", "cluster": "user", "metrics": "auc,brier,accuracy"}
Y, S, USER = naive.user_log(USERS, 3)
TABLE = pa.table({"y": Y, "s": S, "user": USER})


def with_ids(ids):
    return fr.evaluate({"y": Y, "s": S, "user": ids}, **JOB)


def counted(report):
    document = json.loads(report.to_json())
    return document["clusters"], document["clusters_estimated"]


@pytest.fixture(scope="module")
def expected():
    return with_ids(USER)


@pytest.fixture(scope="module")
def definitions():
    """Each metric's value, and each row's influence on it."""
    negatives, positives = np.sort(S[Y == 0]), np.sort(S[Y == 1])
    auc, errors, right = naive.auc(Y, S), (S - Y) ** 2, (S >= 0.5) == Y
    placement = np.where(Y, negatives.searchsorted(S) / len(negatives), 1 - positives.searchsorted(S) / len(positives))
    return {
        "auc": (auc, (placement - auc) / np.where(Y, len(positives), len(negatives))),
        "brier": (errors.mean(), (errors - errors.mean()) / len(Y)),
        "accuracy": (right.mean(), (right - right.mean()) / len(Y)),
    }


@pytest.mark.parametrize(
    "ids",
    [lambda: USER, lambda: USER << 32, lambda: USER * 4096 - 10**9, lambda: np.char.add("user-", USER.astype(str))],
    ids=["consecutive", "high bits", "multiples", "text"],
)
def test_values_are_exact_and_errors_and_the_count_are_close(ids, definitions):
    report = with_ids(ids())
    for name, (value, influence) in definitions.items():
        by_user = np.linalg.norm(np.bincount(USER, influence))
        assert by_user > 1.1 * np.linalg.norm(influence)  # so ignoring the users would fail
        assert report[name].value == pytest.approx(value, rel=1e-11)
        assert report[name].se == pytest.approx(by_user, rel=0.04)
    assert counted(report) == (pytest.approx(USERS, rel=0.04), True)


def test_the_bootstrap_draws_whole_clusters(definitions):
    report = fr.evaluate(TABLE, **JOB, ci="bootstrap", resamples=1000)
    for name, (_, influence) in definitions.items():
        assert report[name].se == pytest.approx(np.linalg.norm(np.bincount(USER, influence)), rel=0.08)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.uint64, np.float64])
def test_the_type_of_the_ids_does_not_matter(dtype, expected):
    report = with_ids(USER.astype(dtype))
    naive.assert_same_reports(report, expected)
    assert counted(report) == counted(expected)


@pytest.mark.parametrize("memory_limit", [None, "2MB"])
def test_the_order_and_the_sizes_of_the_files_do_not_matter(memory_limit, expected, tmp_path):
    shuffled = np.random.default_rng(0).permutation(len(Y))
    paths = [tmp_path / f"{index}.parquet" for index in range(3)]
    for path, rows, dtype in zip(paths, np.split(shuffled, [10, 40_000]), ["u8", "i4", "i8"], strict=True):
        pq.write_table(pa.table({"y": Y[rows], "s": S[rows], "user": USER[rows].astype(dtype)}), path)
    for order in (paths, paths[::-1]):
        report = fr.evaluate(order, **JOB, memory_limit=memory_limit)
        naive.assert_same_reports(report, expected)
        assert counted(report) == counted(expected)


def test_text_ids_are_the_same_in_every_encoding_and_in_pieces():
    text = pa.array(np.char.add("user-", USER.astype(str)))
    whole, total = with_ids(text), fr.Accumulator(**JOB)
    for start, ids in zip(
        (0, 90_000, 180_000), (text.cast(pa.large_string()), text.dictionary_encode(), text), strict=True
    ):
        total.update(TABLE.set_column(2, "user", ids)[start : start + 90_000 if start < 180_000 else None])
    naive.assert_same_reports(total.report(), whole)
    assert counted(total.report()) == counted(whole)


def test_the_count_is_exact_up_to_the_last_listed_cluster():
    assert counted(with_ids(USER % clusters.MOST_LISTED)) == (65_536, False)
    number, estimated = counted(with_ids(USER % (clusters.MOST_LISTED + 1)))
    assert estimated and 65_536 < number < 68_000
