"""Many classes are counted in one table that outlives the batches, with the same result as cell by cell."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import cohen_kappa_score

import fastroc as fr
from fastroc.engine import running_count

BATCH = 20_000


def batches(text):
    """Later batches bring new classes, lack earlier ones, and list theirs in another order."""
    rng = np.random.default_rng(0)
    for low, high in [(0, 200), (0, 200), (50, 190), (100, 400), (0, 3), (0, 400)]:
        y = rng.integers(low, high, BATCH)
        guess = np.where(rng.random(BATCH) < 0.6, y, rng.integers(low, high, BATCH))
        yield pa.record_batch({"y": y.astype(str) if text else y, "guess": guess.astype(str) if text else guess})


def assert_exact(report, table):
    y, guess = (table[name].to_pylist() for name in ("y", "guess"))
    cells = {(row["actual"], row["predicted"]): row["count"] for row in report.table("confusion").to_pylist()}
    assert cells == Counter(zip(y, guess, strict=True))
    assert report["kappa"].value == pytest.approx(cohen_kappa_score(y, guess), rel=1e-12)


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("limits", [{}, {"MOST_ROWS": 2 * BATCH}, {"MOST_CELLS": 100_000}], ids=str)
def test_files_whose_classes_change(tmp_path, monkeypatch, text, limits):
    added, add = [], running_count.RunningCount.add
    monkeypatch.setattr(running_count.RunningCount, "add", lambda *arguments: added.append(1) or add(*arguments))
    for name, value in limits.items():
        monkeypatch.setattr(running_count, name, value)
    for number, batch in enumerate(batches(text)):
        pq.write_table(pa.table(batch), tmp_path / f"{number}.parquet")
    assert_exact(fr.evaluate(tmp_path, label="y", pred="guess"), pa.Table.from_batches(batches(text)))
    assert len(added) >= 4


def test_an_accumulator_may_report_between_batches():
    total, seen = fr.Accumulator(label="y", pred="guess", metrics="kappa"), []
    for batch in batches(text=False):
        total.update(batch)
        seen.append(batch)
        assert_exact(total.report(), pa.Table.from_batches(seen))


def test_many_slices():
    rng = np.random.default_rng(1)
    y, guess, key = rng.integers(2, size=200_000), rng.integers(2, size=200_000), rng.integers(20_000, size=200_000)
    slices = fr.evaluate(label=y, pred=guess, by=key, metrics="accuracy", ci=None).table("slices")
    expected = np.bincount(key, y == guess)[np.unique(key)] / np.unique(key, return_counts=True)[1]
    assert slices["value"].to_numpy() == pytest.approx(expected)
