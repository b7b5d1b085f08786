"""Two arms, periods, slicings and a filter on 10 million rows from Parquet, each beside the nearest job without it.

A figure is the feature's speed as a share of that job's, so more is better.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import fastroc as fr
from benchmarks import logs, peers
from benchmarks.conftest import share_of

ROWS, DAYS = 10**7, 50  # as many days as countries
JOB = {"label": "y", "score": "new"}
START = np.datetime64("2026-11-02", "us")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """A click log in time order. A tenth of its rows, spread evenly, are from each device."""
    rng, path = np.random.default_rng(1), tmp_path_factory.mktemp("clicks") / "log.parquet"
    times = START + np.sort(rng.integers(DAYS * 86_400 * 10**6, size=ROWS)).astype("m8[us]")
    devices = pa.array([f"D{number}" for number in range(10)]).take(rng.integers(10, size=ROWS))
    arms = pa.array(["control", "treatment"]).take(rng.integers(2, size=ROWS))
    log = logs.clicks(ROWS, 10**6).append_column("ts", [times]).append_column("device", devices)
    pq.write_table(log.append_column("arm", arms), path)
    yield path
    path.unlink()


def auc_where(path, condition):
    rows = pq.read_table(path, columns=["y", "new"], filters=condition)
    return pytest.approx(peers.numpy_auc(rows["y"].to_numpy(), rows["new"].to_numpy()), rel=1e-9)


def test_by_day(path):
    by_day, by_country = (lambda by=by: fr.evaluate(path, **JOB, by=by) for by in ("ts:day", "country"))
    report, _ = share_of("by day", by_day, by_country, "by country", 0.8)
    first_day = pc.field("ts") < pa.scalar(START + np.timedelta64(1, "D"))
    assert report.get("auc", where={"ts": "2026-11-02"}).value == auc_where(path, first_day)


def test_three_slicings(path):
    slicings = ["country", "device", ("country", "device")]
    report, runs = share_of(
        "three slicings",
        lambda: fr.evaluate(path, **JOB, by_each=slicings),
        lambda: [fr.evaluate(path, **JOB, by=by) for by in slicings],
        "three runs",
        1.2,
    )
    expected = np.concatenate([run.table("slices")["value"] for run in runs])
    np.testing.assert_allclose(report.table("slices")["value"], expected, rtol=1e-9)


def test_a_filter_that_keeps_a_tenth(path):
    report, _ = share_of(
        "a filter that keeps a tenth",
        lambda: fr.evaluate(path, **JOB, filter="device=D3"),
        lambda: fr.evaluate(path, **JOB),
        "the plain report",
        1,
    )
    assert report["auc"].value == auc_where(path, pc.field("device") == "D3")


def test_two_arms(path):
    report, _ = share_of(
        "two arms",
        lambda: fr.evaluate(path, **JOB, compare="arm"),
        lambda: fr.evaluate(path, **JOB),
        "the plain report",
        0.6,
    )
    assert report.get("auc", model="treatment").value == auc_where(path, pc.field("arm") == "treatment")
