"""The jobs that have a speed target, through `fr.evaluate` and the splitters."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import metrics as sk
from sklearn.model_selection import StratifiedKFold

import fastroc as fr
from benchmarks import logs, peers
from benchmarks.conftest import FIGURES, add_geometric_mean, race

M = 10**6


def auc(data=None, ci=None, **options):
    return fr.evaluate(data, metrics=["auc"], ci=ci, **options)["auc"]


def race_libraries(shape):
    y, s = logs.binary(10 * M, shape)
    target = 5 if shape in logs.PARTLY_SORTED else 8
    return race(f"AUC, 10M, {shape}", lambda: auc(label=y, score=s).value, peers.aucs(y, s), target)


def race_numpy(job, y, s, target=None):
    return race(job, lambda: auc(label=y, score=s).value, {"NumPy": lambda: peers.numpy_auc(y, s)}, target)


def test_auc_beside_libraries():
    add_geometric_mean("AUC, 10M, geometric mean over shapes", list(map(race_libraries, logs.SHAPES)), 15)


def test_auc_beside_numpy():
    rows = [race_numpy(f"AUC, 10M, {shape}", *logs.binary(10 * M, shape)) for shape in logs.SHAPES]
    add_geometric_mean("AUC, 10M, geometric mean over shapes, beside NumPy", rows)


@pytest.mark.parametrize(("rows", "least", "mean"), [(10 * M, 3, 4), (M, 2, 3)])
def test_auc_by_share_of_positives(rows, least, mean):
    races = [
        race_numpy(f"AUC, {rows // M}M, {100 * rate:g}% positives, {dtype}", *logs.binary(rows, dtype, rate), least)
        for rate, dtype in logs.TYPICAL
    ]
    add_geometric_mean(f"AUC, {rows // M}M, geometric mean over those", races, mean)


@pytest.mark.parametrize("rate", [0.2, 0.02])
def test_typical_log_beside_each_kind_of_peer(rate):
    y, s = logs.binary(10 * M, "float32", rate)
    for rivals in ({"scikit-learn": lambda: sk.roc_auc_score(y, s)}, peers.aucs(y, s)):
        race(f"AUC, 10M, {100 * rate:g}% positives, float32", lambda: auc(label=y, score=s).value, rivals)


@pytest.mark.parametrize("rate", [0.2, 0.02])
def test_average_precision(rate):
    y, s = logs.binary(10 * M, "float32", rate)
    race(
        f"average precision, 10M, {100 * rate:g}% positives, float32",
        lambda: fr.evaluate(label=y, score=s, metrics=["average_precision"], ci=None)["average_precision"].value,
        {"NumPy": lambda: peers.numpy_average_precision(y, s)},
    )


@pytest.mark.parametrize(
    ("job", "rows", "options", "target"),
    [
        ("AUC, 10M, the goal", 10 * M, {}, 25),
        ("AUC with DeLong's interval, 10M", 10 * M, {"ci": "delong"}, 12),
        ("AUC with a bootstrap interval, 10M", 10 * M, {"ci": "bootstrap"}, 6),
        ("AUC, overall and in ten folds, 10M", 10 * M, {"folds": 10}, 3),
        ("AUC, 1M", M, {}, 6),
    ],
)
def test_against_one_bare_auc(job, rows, options, target):
    y, s = logs.binary(rows)
    race(job, lambda: auc(label=y, score=s, **options).value, peers.aucs(y, s), target)


def test_standard_report():
    y, s = logs.binary(5 * M)
    race(
        "standard report with intervals, 5M, beside a bare AUC",
        lambda: fr.evaluate(label=y, score=s)["auc"].value,
        peers.aucs(y, s),
        3,
    )


@pytest.mark.parametrize(("classes", "target"), [(2, 3), (100, 1.5)])
def test_confusion_table(classes, target):
    y, pred = logs.classes(10 * M, classes)
    rival = {"np.bincount": lambda: np.bincount(classes * y + pred)[:: classes + 1].sum() / len(y)}
    race(
        f"standard metrics, 10M, {classes} classes",
        lambda: fr.evaluate(label=y, pred=pred)["accuracy"].value,
        rival,
        target,
    )


@pytest.mark.parametrize(("suffix", "rows", "target"), [("parquet", 10 * M, 8), ("csv", 5 * M, 2)])
def test_file_to_auc(tmp_path, suffix, rows, target):
    y, s = logs.binary(rows)
    path, table = tmp_path / f"log.{suffix}", pa.table({"y": y.astype(np.int64), "s": s})
    pq.write_table(table, path) if suffix == "parquet" else pl.from_arrow(table).write_csv(path)

    def theirs():
        frame = getattr(pl, f"read_{suffix}")(path)
        return peers.numpy_auc(frame["y"].to_numpy().astype(bool), frame["s"].to_numpy())

    race(
        f"{suffix} file to AUC, {rows // M}M",
        lambda: auc(path, label="y", score="s").value,
        {"Polars + NumPy": theirs},
        target,
    )


@pytest.mark.parametrize("form", ["Arrow", "pandas", "Polars"])
def test_text_labels(form):
    y, s = logs.binary(5 * M)
    columns = {"y": np.array(["ham", "spam"])[y.astype(int)], "s": s}
    data = {"Arrow": pa.table, "pandas": pd.DataFrame, "Polars": pl.DataFrame}[form](columns)
    race(
        f"AUC with text labels from {form}, 5M",
        lambda: auc(data, label="y", score="s", positive="spam").value,
        peers.aucs(y, s),
        5,
    )


@pytest.mark.parametrize(("rows", "users", "target"), [(M, None, 300), (1000, None, 2), (M, 50_000, 10)])
def test_bootstrap(rows, users, target):
    (y, s), timed = logs.binary(rows), 2000 if rows < M else peers.TIMED_RESAMPLES
    user = users and np.random.default_rng(0).integers(users, size=rows)
    job = f"bootstrap, 2,000 resamples, {rows:,} rows" + (f", {users:,} users" if users else "")
    rival = {"NumPy, presorted": peers.bootstrap(y, s, timed, user)}
    influence = peers.placements(y, s)[0]
    se = np.linalg.norm(influence if user is None else np.bincount(user, influence))

    def agree(ours, theirs):
        """A few resamples do not tell a spread, so ours is held to DeLong's, within four Monte Carlo errors."""
        centred = np.mean(theirs) == pytest.approx(ours.value, abs=4 * se / np.sqrt(timed))
        return centred and ours.se == pytest.approx(se, rel=0.08)

    race(job, lambda: fr.bootstrap_auc(y, s, cluster=user), rival, target, scale=2000 / timed, agree=agree)


def test_one_against_the_rest():
    y, p = logs.probabilities(M, 10)
    columns = [(y == k, p[:, k].copy()) for k in range(10)]
    rival = {"NumPy, per class": lambda: np.mean([peers.numpy_auc(*column) for column in columns])}
    race("one-vs-rest AUC, 1M, 10 classes", lambda: auc(label=y, proba=p).value, rival, 5)


@pytest.mark.parametrize(("what", "target"), [("index arrays", 5), ("assign", 15)])
def test_stratified_folds(what, target):
    y = logs.binary(10 * M)[0].astype(np.int64)

    def sizes(splitter):
        return [len(test) for _, test in splitter.split(y, y)]

    ours = (lambda: sizes(fr.KFold(10))) if what == "index arrays" else lambda: fr.KFold(10).assign(y)
    rival = {"StratifiedKFold": lambda: sizes(StratifiedKFold(10, shuffle=True, random_state=0))}
    race(
        f"ten stratified folds, 10M, {what}",
        ours,
        rival,
        target,
        agree=lambda a, b: (a if len(a) == 10 else list(np.bincount(a))) == b,
    )


def test_youden():
    y, s = logs.binary(10 * M)
    rival = {"roc_curve": lambda: peers.youden(y, s)}
    race(
        "standard metrics at Youden's cut-off, 10M",
        lambda: fr.evaluate(label=y, score=s, cutoff="youden")["cutoff"].value,
        rival,
        15,
    )


def test_weighted_auc():
    (y, s), w = logs.binary(10 * M), np.random.default_rng(0).exponential(size=10 * M)
    rivals = peers.aucs(y, s, w) | {"NumPy": lambda: peers.numpy_weighted_auc(y, s, w)}
    race("weighted AUC, 10M", lambda: auc(label=y, score=s, weight=w).value, rivals, 8)


def test_paired_test():
    y, s = logs.binary(10 * M)
    scores = {"old": s, "new": s + np.random.default_rng(0).normal(0, 0.05, len(s))}

    def ours():
        return fr.evaluate(label=y, score=scores, metrics=["auc"]).diff("auc", "new").value

    old, new = (peers.aucs(y, own) for own in scores.values())
    rivals = {name: lambda name=name: new[name]() - old[name]() for name in old}
    race("two AUCs with DeLong's paired test, 10M", ours, rivals, 4)


@pytest.mark.parametrize(("slices", "target"), [(50, 6), (100_000, 4)])
def test_slices(slices, target):
    frame = pl.DataFrame({**dict(zip("ys", logs.binary(10 * M), strict=True)), "g": logs.unequal(10 * M, slices)})

    def ours():
        return (
            fr.evaluate(frame, label="y", score="s", by="g", metrics=["auc"], ci=None)
            .table("slices")["value"]
            .to_numpy()
        )

    rival = {"Polars ranks": lambda: peers.grouped_auc(frame, "s", "g")["auc"].to_numpy()}
    race(f"AUC in {slices:,} slices, 10M", ours, rival, target, agree=lambda a, b: np.allclose(a, b, equal_nan=True))


@pytest.mark.parametrize("shape", ["float64", "overconfident"])
def test_memory(shape):
    y, s = logs.binary(10 * M, shape)
    auc(label=y, score=s)
    tracemalloc.start()
    assert 0.5 < auc(label=y, score=s).value < 1
    FIGURES.append(
        (
            f"memory for an AUC beyond the input, {shape}",
            f"{tracemalloc.get_traced_memory()[1] / len(y):.1f} bytes a row",
            "12",
        )
    )
    tracemalloc.stop()
