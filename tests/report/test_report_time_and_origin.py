"""Slices by time are shown in order and drawn as lines, and a report says what was evaluated."""

import json
import pickle
import re
from importlib import metadata

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import fastroc as fr
from fastroc.provenance import without_credentials

JOB = {"label": "y", "score": ["old", "new"], "metrics": "auc"}


@pytest.fixture(scope="module")
def log():
    rng, rows = np.random.default_rng(0), 8000
    y = rng.random(rows) < 0.4
    return pd.DataFrame({
        "y": y, "old": y + rng.normal(size=rows), "new": y + rng.normal(size=rows),
        "site": rng.choice(["a", "b"], rows),
        "ts": pd.Timestamp("2026-11-02") + pd.to_timedelta(rng.integers(40 * 24, size=rows), unit="h"),
    })  # fmt: skip


def drawn(report, **options):
    return report.plot("slices", Figure().add_subplot(), **options)


def test_periods_are_printed_in_order(log):
    days = re.findall(r"2026-\d\d-\d\d", fr.evaluate(log, **JOB, by="ts:day").to_text())
    assert days[:40] == [str(day) for day in sorted(set(log.ts.dt.date))] and len(days) == 40 + 8
    text = fr.evaluate(log, **JOB, by="ts:hour").to_text()
    assert "The 24 latest of 960 slices" in text
    assert re.findall(r"2026-\S+ \S+", text)[:24] == [f"2026-12-11 {hour:02}:00:00" for hour in range(24)]


def test_many_bins_are_printed_in_order(log):
    edges = [f"{edge / 10:g}" for edge in range(-12, 20)]
    text = fr.evaluate(log, **JOB, by=":".join(["old", *edges])).to_text()
    assert re.findall(r"^  \[(\S+),", text, re.MULTILINE)[: len(edges)] == edges


def test_time_is_drawn_as_a_line_with_its_band(log):
    report = fr.evaluate(log, **JOB, by_each=["site", "ts:day", ("site", "ts:day")])
    ax, table = drawn(report, slicing="ts"), report.table("slices").to_pandas().query("slicing == 'ts'")
    lines = {line.get_label(): line for line in ax.lines}
    for band, (model, rows) in zip(ax.collections, table.groupby("model", sort=False), strict=True):
        assert list(lines[model].get_xdata()) == list(rows.ts)
        assert list(lines[model].get_ydata()) == list(rows.value)
        assert set(band.get_paths()[0].vertices[:, 1]) == {*rows.low, *rows.high}
    crossed = drawn(report, slicing="site,ts")
    assert [line.get_label() for line in crossed.lines] == ["a, old", "b, old", "a, new", "b, new"]
    assert [label.get_text() for label in drawn(report).get_yticklabels()] == ["a", "b"]
    with pytest.raises(fr.InputError, match="no slicing 'day'"):
        drawn(report, slicing="day")


def test_the_page_has_every_slicing_and_its_origin(log, tmp_path):
    path = tmp_path / "<i>log.parquet"
    log.to_parquet(path)
    report = fr.evaluate(path, **JOB, by_each=["site", "ts:week"], filter='site!="<b>"')
    report.save(tmp_path / "report.html")
    page, version = (tmp_path / "report.html").read_text(), metadata.version("fastroc-engine")
    for part in (
        'alt="AUC by site"',
        'alt="AUC over time"',
        "By ts",
        "&lt;i&gt;log",
        "&lt;b&gt;",
        f"fastroc {version}",
    ):
        assert part in page
    assert "<i>" not in page and "site!=&#34;<b>" not in page
    assert 'Filter: site!="<b>"' in report.to_text() and str(path) in report.to_text()
    document = json.loads(report.to_json())
    assert {key: document[key] for key in ("source", "columns", "filter", "version")} == {
        "source": [str(path)],
        "columns": {"label": ["y"], "score": ["old", "new"], "by_each": ["site", "ts:week"]},
        "filter": ['site!="<b>"'],
        "version": version,
    }


def test_a_pickle_without_origin_or_slicings_still_opens(log):
    report = fr.evaluate(log, **JOB, by="site")
    expected = report.get("auc", model="new", where={"site": "b"})
    results = report._results
    del results.provenance, results.by_each, results.slices.slicings
    old = pickle.loads(pickle.dumps(report))
    assert old.get("auc", model="new", where={"site": "b"}).value == expected.value
    assert "By slice" in old.to_text() and json.loads(old.to_json())["version"] is None


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("s3://key:secret@bucket/logs?token=secret", "s3://bucket/logs"),
        ("s3://key:sec/r@t@bucket/logs", "s3://bucket/logs"),
        ("s3://secret@bucket/user=a@b", "s3://bucket/user=a@b"),
        ("s3://bucket/logs?user=a@b&token=secret", "s3://..."),
        ("gs://bucket/user=a@b/x.csv", "gs://bucket/user=a@b/x.csv"),
        ("logs/a@b?.csv", "logs/a@b?.csv"),
    ],
)
def test_credentials_are_left_out(given, shown):
    assert without_credentials(given) == shown
