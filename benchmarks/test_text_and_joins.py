"""Ten million rows with text in them, and labels in another table, beside the same job in Polars and NumPy."""

import functools

import numpy as np
import polars as pl
import pytest

import fastroc as fr
from benchmarks import logs, peers
from benchmarks.conftest import race

ROWS = 10**7


@functools.cache
def log():
    frame = pl.from_arrow(logs.with_names_and_weights(logs.clicks(ROWS, ROWS // 10)))
    return frame.with_columns(verdict=pl.when("y").then(pl.lit("fraud")).otherwise(pl.lit("ok")))


def auc(frame):
    return peers.numpy_auc(frame["y"].to_numpy(), frame["new"].to_numpy())


def by_cluster(frame):
    influence, value = peers.placements(frame["y"].to_numpy().view(np.int8), frame["new"].to_numpy())
    frame.select("name", influence=influence).group_by("name").sum()["influence"].pow(2).sum()
    return value


def by_slice(frame):
    peers.grouped_auc(frame, "new", "name")
    return auc(frame)


def accuracy_by_country(frame):
    right = (pl.col("new") >= 0.05) == pl.col("y")
    each = frame.group_by("country").agg(right=right.sum(), rows=pl.len())
    return each["right"].sum() / each["rows"].sum()


# Each with its columns besides the score, its options, and its peer.
JOBS = {
    "a million text ids as clusters": (["y", "name"], {"cluster": "name", "ci": "auto"}, by_cluster),
    "a million text ids as slices": (["y", "name"], {"by": "name"}, by_slice),
    "AUC with text labels": (
        ["verdict"],
        {"label": "verdict", "positive": "fraud"},
        lambda frame: auc(frame.with_columns(y=pl.col("verdict") == "fraud")),
    ),
    "accuracy by country": (
        ["y", "country"],
        {"by": "country", "cutoff": 0.05, "metrics": "accuracy"},
        accuracy_by_country,
    ),
}
DEFAULTS = {"label": "y", "score": "new", "metrics": "auc", "ci": None}


@pytest.mark.parametrize("interface", ["Polars", "Parquet", "CSV"])
@pytest.mark.parametrize("job", JOBS)
def test_text(tmp_path, job, interface):
    columns, options, peer = JOBS[job]
    data, options, read = log().select("new", *columns), DEFAULTS | options, lambda frame: frame
    if interface != "Polars":
        kind = interface.lower()
        getattr(data, f"write_{kind}")(path := tmp_path / f"log.{kind}")
        data, read = path, getattr(pl, f"read_{kind}")
    race(
        f"{job}, {interface}, {ROWS:,}",
        lambda: fr.evaluate(data, **options)[options["metrics"]].value,
        {"Polars + NumPy": lambda: peer(read(data))},
        1,
    )
    for path in tmp_path.iterdir():
        path.unlink()


@pytest.mark.parametrize("kind", ["integer", "text"])
def test_join(kind):
    ids = pl.int_range(ROWS) if kind == "integer" else "row-" + pl.int_range(ROWS).cast(pl.String)
    scores, labels = log().select("new", id=ids), log().select("y", id=ids).sample(fraction=1, shuffle=True, seed=0)
    race(
        f"labels joined by {kind} ids, Polars, {ROWS:,}",
        lambda: fr.evaluate(scores, join=labels, on="id", **DEFAULTS)["auc"].value,
        {"Polars + NumPy": lambda: auc(scores.join(labels, on="id"))},
        1,
    )
