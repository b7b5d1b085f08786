"""Aggregated rows give what their rows would give, written out."""

import numpy as np
import pandas as pd
import pytest

import fastroc as fr

SUMS = {"label": "clicks", "trials": "views"}


@pytest.fixture(scope="module")
def sums():
    rng, rows = np.random.default_rng(0), 400
    p, views = rng.uniform(0.1, 0.9, rows).round(2), rng.integers(12, size=rows)
    return pd.DataFrame({
        "clicks": rng.binomial(views, p), "views": views, "p": p, "q": np.where(rng.random(rows) < 0.1, np.nan, p**2),
        "w": rng.integers(4, size=rows) / 2, "user": rng.integers(60, size=rows), "site": rng.choice(["a", "b"], rows),
        "fold": rng.integers(3, size=rows), "flag": (p > 0.6).astype(int),
    })  # fmt: skip


def written_out(sums):
    rows = sums.loc[sums.index.repeat(sums.views)]
    return rows.assign(y=(rows.groupby(level=0).cumcount() < rows.clicks).astype(int)).reset_index(drop=True)


@pytest.mark.parametrize(
    "options",
    [
        {"by": "site", "pred": "flag"},
        {"weight": "w", "cluster": "user", "by_each": ["site", "fold"], "also": ["gauc"]},
        {"weight": {0: 5}, "folds": "fold", "filter": "site=a"},
        {"score": ["p", "q"], "missing": "drop", "by": "site", "cutoff": "youden", "ci": None},
        {"metrics": ["log_loss", "f1"], "by": "site"},
    ],
)
def test_as_if_written_out(sums, options, tmp_path):
    options = {"score": "p", **options}
    expected = fr.evaluate(written_out(sums), label="y", **options)
    sums.to_csv(tmp_path / "sums.csv", index=False)
    for data in (sums, tmp_path / "sums.csv"):
        report = fr.evaluate(data, **SUMS, **options)
        assert (report.rows, report.dropped, report.classes) == (expected.rows, expected.dropped, [0, 1])
        for kind in ("metrics", "folds" if "folds" in options else "slices"):
            for column in ("value", "low", "high", "se"):
                np.testing.assert_allclose(report.table(kind)[column], expected.table(kind)[column], rtol=1e-8)


def test_missing_positives_drop_all_their_trials():
    report = fr.evaluate(label=[1, None, 2, None], trials=[3, 10, None, 0], score=[0.5] * 4, missing="drop")
    assert (report.rows, report.dropped) == (3, 11)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": [1, 6]}, "6 positives, but there are only 5 trials, at row 2"),
        ({"label": [1, 1], "trials": [2, 0]}, "only 0 trials, at row 2"),
        ({"label": [1, 0.4]}, "not whole, at row 2.* not a rate"),
        ({"label": [1, -1]}, "out of range, at row 2"),
        ({"label": ["a", "b"]}, "column label holds 'a', which is not a number"),
        ({"trials": [2, 2.5]}, "column trials holds 2.5"),
        ({"trials": [2, -5]}, "column trials holds -5"),
        ({"weight": [1, -1]}, "out of range, at row 2"),
        ({"label": [0, 0], "trials": [0, 0]}, "no rows"),
        ({"count": [1, 1]}, "trials and count cannot"),
        ({"folds": 2}, "trials and a number of folds"),
        ({"label": [0, 3], "trials": None, "count": [2, 5]}, "as trials"),
        ({"label": [0, 2, 3], "trials": None, "count": [2, 5, 5], "score": [1, 2, 3]}, "as trials"),
    ],
)
def test_what_is_refused(options, message):
    with pytest.raises(fr.InputError, match=message):
        fr.evaluate(**{"label": [1, 2], "trials": [2, 5], "score": [0.4, 0.1], **options})
