"""Every feature through every interface, at three sizes, beside the fastest thing that a user could write.

A peer's time is that of its computation on ready arrays, plus, timed apart, that of reading the same columns with
Polars and, for the command, of starting Python and importing what it needs. Peers give no intervals unless the
feature is an interval.
"""

import functools
import subprocess
import sys
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastroc as fr
from benchmarks import logs, peers
from benchmarks.conftest import ROWS, Row, best_time

PROBA = {k: f"p{k}" for k in range(3)}


class Feature(NamedTuple):
    options: dict  # of `evaluate`. The peer computes the first metric
    peer: str
    compute: Any
    resampled: Any = None  # one resample of the peer's, if it needs 2,000


def auc(c, score="new", weights=None):
    y = c["y"].view(bool)
    return peers.numpy_auc(y, c[score]) if weights is None else peers.numpy_weighted_auc(y, c[score], weights)


def standard(c):
    y, s = c["y"].view(bool), c["new"]
    np.log(np.where(y, s, 1 - s)).mean(), np.square(s - y).mean(), peers.kappa(y, s >= 0.5, 2)
    peers.numpy_average_precision(y, s)
    return auc(c)


def with_interval(c, users=False):
    influence, value = peers.placements(c["y"], c["new"])
    np.linalg.norm(np.bincount(c["user"], influence) if users else influence)
    return value


def paired(c):
    (old, value), (new, _) = (peers.placements(c["y"], c[name]) for name in ("old", "new"))
    np.linalg.norm(new - old)
    return value


def sliced(c, grouped=peers.grouped_auc, weights=None):
    grouped(pl.DataFrame(c), "new", "site")
    return auc(c, weights=weights)


def within_users(c):
    each = peers.grouped_auc(pl.DataFrame(c), "new", "user").drop_nans()
    return np.average(each["auc"], weights=each["rows"])


def one_against_the_rest(c):
    return np.mean([peers.numpy_auc(c["grade"] == k, c[name]) for k, name in PROBA.items()])


def best_j(c):
    y = c["y"][np.argsort(-c["new"])]
    return (np.cumsum(y) / y.sum() - np.cumsum(1 - y) / (1 - y).sum()).max()


def resample(c, users=None):
    return peers.bootstrap(c["y"], c["new"], 1, users)


def resample_classes(c):
    each = [peers.bootstrap(c["grade"] == k, c[name], 1) for k, name in PROBA.items()]
    return lambda: [call() for call in each]


def of(metric="auc", **options):
    return {"label": "y", "score": "new", "metrics": [metric], **options}


FEATURES = {
    "AUC": Feature(of(ci=None), "NumPy", auc),
    "AUC with its interval": Feature(of(), "Polars ranks", with_interval),
    "average precision": Feature(
        of("average_precision", ci=None), "NumPy", lambda c: peers.numpy_average_precision(c["y"].view(bool), c["new"])
    ),
    "standard report": Feature({"label": "y", "score": "new"}, "NumPy", standard),
    "kappa": Feature(
        {"label": "y", "pred": "flagged", "metrics": ["kappa"]},
        "np.bincount",
        lambda c: peers.kappa(c["y"], c["flagged"], 2),
    ),
    "kappa, up to 1,000 classes": Feature(
        {"label": "item", "pred": "guess", "metrics": ["kappa"]},
        "np.bincount",
        lambda c: peers.kappa(c["item"], c["guess"], c["item"].max() + 1),
    ),
    "bootstrap": Feature(of(ci="bootstrap"), "NumPy", auc, resample),
    "Youden's cut-off with its interval": Feature(of("youden", cutoff="youden"), "NumPy", best_j, resample),
    "weights": Feature(of(weight="w", ci=None), "NumPy", lambda c: auc(c, weights=c["w"])),
    "two models, paired": Feature(of(score=["old", "new"]), "Polars ranks", paired),
    "50 slices": Feature(of(by="site", ci=None), "Polars ranks + NumPy", sliced),
    "weights with slices": Feature(
        of(by="site", weight="w", ci=None), "Polars + NumPy", lambda c: sliced(c, peers.grouped_weighted_auc, c["w"])
    ),
    "logged folds": Feature(
        of(folds="fold", ci=None),
        "Polars ranks",
        lambda c: peers.grouped_auc(pl.DataFrame(c), "new", "fold")["auc"].mean(),
    ),
    "a cluster for ten rows": Feature(of(cluster="user"), "Polars ranks", lambda c: with_interval(c, True)),
    "AUC within clusters": Feature(of("gauc", cluster="user", ci=None), "Polars ranks", within_users),
    "cluster bootstrap": Feature(of(cluster="user", ci="bootstrap"), "NumPy", auc, lambda c: resample(c, c["user"])),
    "three classes": Feature(
        {"label": "grade", "proba": PROBA, "metrics": ["auc"], "ci": None}, "NumPy", one_against_the_rest
    ),
    "three classes, bootstrap": Feature(
        {"label": "grade", "proba": PROBA, "metrics": ["auc"], "ci": "bootstrap"},
        "NumPy",
        one_against_the_rest,
        resample_classes,
    ),
}


def used(rows, name):
    """The columns that a feature reads."""
    named = [
        own
        for value in FEATURES[name].options.values()
        for own in (value.values() if isinstance(value, dict) else np.ravel(value))
    ]
    return {column: values for column, values in logs.production(rows).items() if column in named}


def rounds(rows, interface):
    """How often fastroc and each part of its peer are called. The smaller sizes, which come first, compile."""
    return 3 if rows > 10**6 or interface == "command" else 20


@functools.cache
def computing(rows, name, rounds):
    """The peer's time on ready arrays, and its answer."""
    feature, columns = FEATURES[name], used(rows, name)
    seconds, answer = best_time(lambda: feature.compute(columns), rounds)
    return seconds + (2000 * best_time(feature.resampled(columns), rounds)[0] if feature.resampled else 0), answer


@functools.cache
def starting(rounds):
    return best_time(lambda: subprocess.run([sys.executable, "-c", "import numpy, polars"], check=True), rounds)[0]


def command(path, options):
    flags = []
    for name, value in options.items():
        each = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else np.ravel(value or "none")
        flags += [word for own in each for word in (f"--{name}", own)]
    out = path.with_name("metrics.csv")
    subprocess.run(
        [sys.executable, "-m", "fastroc", "eval", path, "--out", out, *flags], capture_output=True, check=True
    )
    return pl.read_csv(out)["value"][0]


@pytest.mark.parametrize("interface", ["arrays", "pandas", "Polars", "Parquet", "CSV", "command"])
@pytest.mark.parametrize("name", FEATURES)
@pytest.mark.parametrize("rows", [1000, 10**5, 10**7])
def test_feature(tmp_path, rows, name, interface):
    feature, data = FEATURES[name], used(rows, name)
    calls = rounds(rows, interface)
    theirs, expected = computing(rows, name, calls)
    if interface in ("pandas", "Polars"):
        data = (pd if interface == "pandas" else pl).DataFrame(data)
        theirs += best_time(lambda: [data[column].to_numpy() for column in data.columns], calls)[0]
    elif interface != "arrays":
        kind = "csv" if interface == "CSV" else "parquet"
        getattr(pl.DataFrame(data), f"write_{kind}")(data := tmp_path / f"log.{kind}")
        theirs += best_time(lambda: [own.to_numpy() for own in getattr(pl, f"read_{kind}")(data)], calls)[0]

    def ours():
        if interface == "command":
            return command(data, feature.options)
        report = fr.evaluate(data, **feature.options)
        return report.get(feature.options.get("metrics", ["auc"])[0], model=report.models[0]).value

    seconds, answer = best_time(ours, calls)
    assert answer == pytest.approx(expected, rel=1e-5)
    theirs += starting(calls) if interface == "command" else 0
    ROWS.append(
        Row(
            f"{name}, {interface}, {rows:,}",
            seconds,
            feature.peer,
            theirs,
            3 if rows > 10**6 and "kappa" not in name else 1,
        )
    )
    for path in tmp_path.iterdir():
        path.unlink()
