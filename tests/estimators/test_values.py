"""Every metric's value and standard error, against its definition and that definition's numerical derivative."""

import math

import numpy as np
import pytest

import fastroc as fr
from fastroc.estimators.catalog import METRICS
from tests import naive

BINARY = {**naive.SMOOTH, **naive.ROUGH}


def close(value, rel=1e-9):
    return pytest.approx(value, rel=rel, abs=1e-12)


def weights(rows, seed=5):
    return np.random.default_rng(seed).lognormal(size=rows)


@pytest.mark.parametrize("decimals", [2, 12])
@pytest.mark.parametrize("rows", [150, 300_000])
@pytest.mark.parametrize("kind", ["plain", "weight", "count", "both", "classes"])
def test_binary_values(kind, rows, decimals):
    y, s = naive.log(rows)
    s, w, count = s.round(decimals).clip(0.01, 0.99), weights(rows), np.arange(rows) % 4
    options, mass = {
        "plain": ({}, np.ones(rows)),
        "weight": ({"weight": w}, w),
        "count": ({"count": count}, count * 1.0),
        "both": ({"weight": w * 1e200, "count": count}, w * count),
        "classes": ({"weight": {0: 2.5}}, np.where(y, 1, 2.5)),
    }[kind]
    report = fr.evaluate(label=y, score=s, metrics=list(BINARY), ci=None, **options)
    assert {name: report[name].value for name in BINARY} == close({n: f(y, s, mass) for n, f in BINARY.items()})


def test_the_curve_gives_what_the_pairs_give():
    y, s = naive.log(300)
    assert naive.auc(y, s.round(1), weights(300)) == close(naive.auc_by_pairs(y, s.round(1), weights(300)))


@pytest.mark.parametrize("weighted", [False, True])
def test_standard_errors_are_those_of_the_influences(weighted):
    y, s = naive.log(120)
    other, w = (
        np.clip(s + np.random.default_rng(1).normal(0, 0.1, 120), 0.01, 0.99).round(1).clip(0.01, 0.99),
        weights(120) ** weighted,
    )
    options = {"weight": w} if weighted else {}
    report = fr.evaluate(label=y, score={"a": s, "b": other}, metrics=list(naive.SMOOTH), **options)
    sizes = np.array([w[y == side].sum() ** 2 / (w[y == side] ** 2).sum() for side in (0, 1)])
    for name, metric in naive.SMOOTH.items():
        factor = np.sqrt(sizes / (sizes - 1))[y] if name in ("auc", "gini") else 1  # DeLong's n - 1
        a, b = (factor * naive.influences(metric, y, score, w) for score in (s, other))
        assert report.get(name, model="b").se == close(np.linalg.norm(b), 1e-6), name
        assert report.diff(name, "b").se == close(np.linalg.norm(b - a), 1e-6), name
        assert report.diff(name, "a", "b").value == close(metric(y, s, w) - metric(y, other, w)), name


def test_delong_on_tied_scores():
    y, s = naive.log(500)
    estimate = fr.evaluate(label=y, score=s.round(1), ci="delong")["auc"]
    se = math.sqrt(sum(side.var(ddof=1) / len(side) for side in naive.placements(y, s.round(1))))
    assert (estimate.se, estimate.high) == close((se, estimate.value + 1.959963984540054 * se))


def test_influences_on_what_is_not_smooth():
    (y, s), w = naive.log(150), weights(150)
    other = np.clip(s + np.random.default_rng(1).normal(0, 0.1, 150), 0.01, 0.99).round(1).clip(0.01, 0.99)
    report = fr.evaluate(label=y, score={"a": s, "b": other}, weight=w, metrics=list(naive.ROUGH))
    for name, metric in naive.ROUGH.items():
        a, b = (naive.influences(metric, y, score, w) for score in (s, other))
        # Alone, the calibration error takes each score at the mean of its bin.
        assert report.get(name, model="b").se == close(np.linalg.norm(b), 0.03 if name == "ece" else 1e-6), name
        assert report.diff(name, "b").se == close(np.linalg.norm(b - a), 1e-6), name


def jackknifed(name, metric, y, s, w, user):
    """Each user's influence, over one less its share of the metric's denominator, or of each class."""
    rate = np.average(y, weights=w)
    members = dict.fromkeys(["accuracy", "log_loss", "brier"], 1) | {"npv": s < 0.5, "sensitivity": y}
    members |= {"calibration_ratio": y, "normalized_entropy": -np.log(np.where(y, rate, 1 - rate))}
    if name in members:
        share = (np.bincount(user, w * members[name]) / np.sum(w * members[name]))[user]
    else:
        share = np.bincount(2 * user + y, w)[2 * user + y] / np.bincount(y, w)[y]
    return np.bincount(user, naive.influences(metric, y, s, w) / (1 - share)) * math.sqrt(1 - 1 / (user.max() + 1))


def test_clusters_add_their_influences_before_squaring():
    y, s, user = naive.user_log(25, 4)
    w = weights(len(y))
    report = fr.evaluate(
        label=y, score={"a": s, "b": s.round(1).clip(0.1, 0.9)}, weight=w, cluster=user, metrics=list(BINARY)
    )
    for name, metric in BINARY.items():
        a, b = (jackknifed(name, metric, y, score, w, user) for score in (s, s.round(1).clip(0.1, 0.9)))
        assert report.get(name, model="a").se == close(np.linalg.norm(a), 1e-6), name
        assert report.diff(name, "b").se == pytest.approx(np.linalg.norm(b - a), rel=1e-5, abs=1e-9), name
    assert "30 clusters" in report.get("auc", model="a").note


@pytest.mark.parametrize("clustered", [False, True])
def test_multiclass(clustered):
    (y, p), w, user = naive.class_log(90, 4), weights(90), np.arange(90) // 3
    options = {"cluster": user} if clustered else {}
    report = fr.evaluate(label=y, proba=p, weight=w, metrics=list(naive.OF_CLASSES), **options)

    def se(metric, members=1):
        each, share = naive.influences(metric, y, p, w), np.bincount(user, w * members) / np.sum(w * members)
        return np.linalg.norm(np.bincount(user, each) / (1 - share) * math.sqrt(29 / 30) if clustered else each)

    for name, metric in naive.OF_CLASSES.items():
        assert report[name].value == close(metric(y, p, w)), name
        if clustered and name in ("auc", "auc_weighted", "auc_ovo"):  # their leverage is taken class by class
            assert 0.95 * se(metric) < report[name].se < 1.5 * se(metric), name
        else:
            assert report[name].se == close(se(metric), 1e-6), name
    f1 = report.get("f1", cls=2)
    involved = (y == 2) | (p.argmax(axis=1) == 2)
    assert f1.se == close(se(lambda y, p, w: naive.f1s(naive.table(y, p.argmax(axis=1), w, 4))[2], involved), 1e-6)
    alone = fr.evaluate(label=y == 1, score=p[:, 1], weight=w, **options)["auc"]
    assert (report.get("auc", cls=1).value, report.get("auc", cls=1).low) == close((alone.value, alone.low))


@pytest.mark.parametrize("extra", ["nothing", "weight", "cluster", "classes"])
def test_a_slice_is_what_its_rows_give_alone(extra):
    y, s, user = naive.user_log(30_000, 5)
    site = np.random.default_rng(1).choice(["a", "b", "c"], len(y), p=[0.9, 0.099, 0.001])
    columns = {"y": y, "old": s, "new": s.round(2).clip(0.01, 0.99), "w": weights(len(y)), "user": user, "site": site}
    options = {"weight": {"weight": "w"}, "cluster": {"cluster": "user"}, "classes": {"weight": {1: 0.1}}}.get(
        extra, {}
    )
    names = [*BINARY, *["gauc"] * (extra == "cluster")]
    options |= {"label": "y", "score": ["old", "new"], "metrics": names, "resamples": 2}
    report = fr.evaluate(columns, by="site", **options)
    for key in "ac":
        alone = fr.evaluate({name: column[site == key] for name, column in columns.items()}, **options)
        for name in names:
            pairs = [(report.get(name, model="new", where={"site": key}), alone.get(name, model="new"))]
            pairs += [(report.diff(name, "new", where={"site": key}), alone.diff(name, "new"))]
            for mine, theirs in pairs:
                assert mine.value == pytest.approx(theirs.value, 1e-9, 1e-12, nan_ok=True), name
                if name not in naive.ROUGH:
                    assert (mine.low, mine.high) == pytest.approx((theirs.low, theirs.high), 1e-6, 1e-9, nan_ok=True), (
                        name
                    )


def test_counts_are_repeated_rows_in_every_table():
    (y, s), count = naive.log(400), np.arange(400) % 5
    options = {"metrics": list(naive.SMOOTH)}
    counted = fr.evaluate(label=y, score={"a": s, "b": s**2}, by=s > 0.4, count=count, **options)
    y, s = y.repeat(count), s.repeat(count)
    naive.assert_same_reports(counted, fr.evaluate(label=y, score={"a": s, "b": s**2}, by=s > 0.4, **options))


def test_auc_within_clusters():
    y, s, user = naive.user_log(200, 4)
    own = [user == u for u in range(200) if 0 < y[user == u].mean() < 1]
    expected = np.average([naive.auc(y[rows], s[rows]) for rows in own], weights=[rows.sum() for rows in own])
    closed, drawn = (
        fr.evaluate(label=y, score=s, cluster=user, metrics="gauc", ci=ci)["gauc"] for ci in ("auto", "bootstrap")
    )
    assert closed.value == close(expected) and drawn.se == pytest.approx(closed.se, rel=0.08)


def test_one_class_against_several():
    y, p = naive.class_log(600, 3)
    report = fr.evaluate(label=y, score=p[:, 1], classes=[0, 1, 2], positive=1, weight={0: 3})
    alone = fr.evaluate(label=y == 1, score=p[:, 1], weight=np.where(y == 0, 3, 1))
    for name in ("auc", "average_precision", "log_loss", "kappa", "precision", "tn"):
        assert (report[name].value, report[name].se) == pytest.approx((alone[name].value, alone[name].se), nan_ok=True)


def test_the_positive_class_may_come_first_and_a_low_score_may_mean_it():
    y, s = naive.log(500)
    names = ["auc", "average_precision", "ks", "sensitivity", "tp", "fp"]
    flipped = fr.evaluate(label=1 - y, score=-s, positive=0, direction="lower", cutoff=-0.5, metrics=names)
    plain = fr.evaluate(label=y, score=s, metrics=names)
    assert [flipped[name].value for name in names] == [plain[name].value for name in names]


def test_a_class_of_weight_zero_is_absent():
    report = fr.evaluate(label=[0, 1, 2, 2, 1], pred=[0, 1, 1, 0, 0], weight={2: 0})
    assert (report.rows, report["accuracy"].value) == (3, close(2 / 3))


def test_means_over_folds():
    (y, s), fold = naive.log(900), np.arange(900) % 3
    y[fold == 2] = 0
    report = fr.evaluate(label=y, score={"a": s, "b": s.round(1)}, folds=fold)
    a, b = ([naive.auc(y[fold == f], own[fold == f]) for f in (0, 1)] for own in (s, s.round(1)))
    estimate = report.get("auc", model="a")
    assert (estimate.value, estimate.se) == close((np.mean(a), np.std(a, ddof=1)))  # 1/2 + 1/(3 - 1) is 1
    assert "1 of the folds" in estimate.note and report.diff("auc", "b").value == close(np.mean(b) - np.mean(a))
    assert report.get("tp", model="a").value == ((s >= 0.5) & (y == 1)).sum()


def test_random_folds_keep_clusters_whole():
    y, s, user = naive.user_log(6, 20)
    folds = fr.evaluate(label=y, score=s, cluster=user, folds=6, metrics="auc").table("folds")
    assert sorted(folds["rows"].to_pylist()) == sorted(np.bincount(user))


@pytest.mark.parametrize("ci", ["auto", "bootstrap", "bca", "delong"])
@pytest.mark.parametrize(
    "extra", [{}, {"weight": [0.1, 0.7, 0.3] * 4}, {"cluster": [0, 1, 2] * 4}, {"count": [3] * 12}]
)
@pytest.mark.parametrize("y", [[0] * 6 + [1] * 6, [1] * 6 + [0] * 6, [0] * 12, [1] * 12, [0] * 11 + [1], [0, 1] * 6])
@pytest.mark.parametrize("s", [np.linspace(0, 1, 12), np.full(12, 0.5)])
def test_degenerate_logs_get_a_real_interval_or_a_reason(s, y, extra, ci):
    names = [m.name for m in METRICS if m.name not in ("cost", "auc_ovo", "gauc", "psi")]
    names += ["pauc@0.5", "f1@top=3", "recall@precision=0.5", "lr_plus@fpr=0.5", "npv@cutoff=0.3"]
    report = fr.evaluate(label=y, score=s, metrics=names, ci=ci, resamples=50, **extra)
    for row in report.table().to_pylist():
        estimate = report[row["metric"]]
        if math.isnan(estimate.low):
            assert estimate.note or row["metric"] in ("tp", "fp", "fn", "tn", "cutoff"), row
        else:
            assert estimate.high - estimate.low > 1e-6 and estimate.method and not math.isnan(estimate.value), row


def test_values_on_a_grades_boundary():
    y, s = [1] * 10 + [0], [2] * 9 + [0, 1]
    assert (
        fr.evaluate(label=y, score=s)["auc"].grade
        == fr.evaluate(label=y, score=s, weight=[0.1] * 11)["auc"].grade
        == "A"
    )


def test_clipped_rows_are_counted():
    estimate = fr.evaluate(label=[1, 1, 0], score=[0, 1, 1], count=[2, 1, 1])["log_loss"]
    assert estimate.value == close(0.75 * 36.04365338911715) and estimate.note.startswith("3 rows")


def test_billions_of_counted_rows():
    report = fr.evaluate(label=[1, 1, 0, 0], score=[0.9, 0.1, 0.9, 0.1], count=np.array([3, 1, 1, 3]) * 10**12)
    assert (report.rows, report["auc"].value, report["mcc"].value) == (8 * 10**12, 0.75, close(0.5))
