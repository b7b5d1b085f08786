"""Metrics at operating points, against a plain walk along the curve."""

import numpy as np
import pytest

import fastroc as fr
from tests import naive

POINTS = ["fpr=0.02", "specificity=0.9", "sensitivity=0.6", "top=150", "top=5%", "precision=0.5", "cutoff=0.7"]
CELLS = ("tp", "fp", "fn", "tn")


def close(value, rel=1e-9):
    return pytest.approx(value, rel=rel, abs=1e-9, nan_ok=True)


def counts_at(point, y, s, w):
    """The true and false positives at a point, from every step of the curve."""
    scores, step = np.unique(-s, return_inverse=True)
    tp, fp = (np.append(0, np.bincount(step, w * side).cumsum()) for side in (y == 1, y == 0))
    kind, text = point.split("=")
    number = float(text.rstrip("%"))
    if kind == "cutoff":
        return tp[np.sum(-scores >= number)], fp[np.sum(-scores >= number)]
    if kind == "precision":
        meeting = np.flatnonzero(tp[1:] >= number * (tp + fp)[1:] * (1 - 1e-12)) + 1
        return (tp[meeting].max(), fp[meeting][tp[meeting].argmax()]) if len(meeting) else (np.nan, np.nan)
    along, target = {
        "fpr": (fp, number * fp[-1]),
        "specificity": (fp, (1 - number) * fp[-1]),
        "sensitivity": (tp, number * tp[-1]),
        "top": (tp + fp, number / 100 * w.sum() if "%" in text else number),
    }[kind]
    after = (
        along.searchsorted(target * (1 + 1e-12), "right") if along is fp else along.searchsorted(target * (1 - 1e-12))
    )
    share = (target - along[after - 1]) / (along[after] - along[after - 1])
    return [side[after - 1] + share * (side[after] - side[after - 1]) for side in (tp, fp)]


@pytest.mark.parametrize("limit", [None, "1MB"])
@pytest.mark.parametrize("kind", ["plain", "weight", "count", "classes"])
@pytest.mark.parametrize(("rate", "decimals"), [(0.3, 12), (0.3, 1), (0.01, 12), (0.01, 3), (0.98, 12)])
def test_the_counts_at_every_kind_of_point_in_every_slice(rate, decimals, kind, limit):
    y, s = naive.log(60_000, rate=rate, gap=2.5)
    s, site, rng = s.round(decimals), np.arange(len(y)) % 7 // 5, np.random.default_rng(0)
    w = {"plain": 1.0 + 0 * y, "weight": rng.lognormal(size=len(y)), "count": 1.0 + site, "classes": 3.0 - 2 * y}[kind]
    options = {"plain": {}, "weight": {"weight": w}, "count": {"count": w}, "classes": {"weight": {0: 3}}}[kind]
    names = [f"{metric}@{point}" for point in POINTS for metric in ("tp", "fp", "f1")]
    report = fr.evaluate(label=y, score=s, by=site, metrics=names, memory_limit=limit, **options)
    for where, rows in ((None, site >= 0), ({"by": 1}, site == 1)):
        for point in POINTS:
            tp, fp = counts_at(point, y[rows], s[rows], w[rows])
            values = [report.get(f"{metric}@{point}", where=where).value for metric in ("tp", "fp", "f1")]
            assert values == close([tp, fp, 2 * tp / (tp + fp + w[rows] @ y[rows])]), point


@pytest.mark.parametrize("options", [{}, {"cluster": np.arange(80_000) // 8}], ids=list)
def test_intervals_do_not_depend_on_how_the_rows_were_ranked(options):
    y, s = naive.log(80_000, rate=0.02, gap=2.5)
    scores, names = {"a": s, "b": s.round(3)}, [f"f1@{point}" for point in POINTS]
    whole, spilled = (
        fr.evaluate(label=y, score=scores, by=np.arange(len(y)) % 3, metrics=names, memory_limit=limit, **options)
        for limit in (None, "1MB")
    )
    naive.assert_same_reports(whole, spilled, 1e-7)


@pytest.mark.parametrize(
    ("score", "direction"), [("int", "higher"), ("int", "lower"), ("f4", "higher"), ("f8", "lower")]
)
@pytest.mark.parametrize("cutoff", [-1e30, -3, 0.3, 2, 1e30])
def test_a_given_cutoff_is_the_same_as_a_point(cutoff, score, direction):
    y, s = naive.log(40_000, rate=0.01)
    s = (np.log(s / (1 - s)) * 3).round(1).astype(score)
    text = f"{cutoff:g}"
    report = fr.evaluate(
        label=y, score=s, direction=direction, cutoff=cutoff, also=[f"{name}@cutoff={text}" for name in (*CELLS, "f1")]
    )
    assert [report[f"{name}@cutoff={text}"].value for name in CELLS] == [report[name].value for name in CELLS]
    ours, theirs = report[f"f1@cutoff={text}"], report["f1"]
    assert (ours.low, ours.high, ours.se) == close((theirs.low, theirs.high, theirs.se))


@pytest.mark.parametrize(
    ("point", "rule"),
    [
        ("fpr=0.1", "specificity>=0.9"),
        ("recall=0.8", "sensitivity>=0.8"),
        ("precision=0.6", "precision>=0.6"),
        ("top=200", "top=10%"),
    ],
)
def test_the_cutoff_at_a_point_is_the_one_that_its_rule_picks(point, rule):
    y, s = naive.log(2000)
    assert (
        fr.evaluate(label=y, score=s, metrics=f"cutoff@{point}")[f"cutoff@{point}"].value
        == fr.evaluate(label=y, score=s, cutoff=rule)["cutoff"].value
    )


def test_inside_a_tie_the_note_gives_the_values_to_each_side():
    y, s = np.array([1, 1, 1, 0, 0, 1] + [0] * 8), np.array([9, 5, 5, 5, 5, 1] + [1] * 8)
    estimate = fr.evaluate(label=y, score=s, metrics="recall@fpr=0.1", ci=None)["recall@fpr=0.1"]
    assert estimate.value == 0.5 and "tied at 5: it is 0.2500 without them, 0.7500 with them" in estimate.note


def test_a_point_that_cannot_be_reached_has_its_reason():
    names = {
        "precision@top=100": "fewer than 100 rows",
        "recall@precision=0.9": "no cut-off reaches",
        "cutoff@top=100": "fewer than",
    }
    report = fr.evaluate(label=[0, 1, 0, 1], score=[4, 3, 2, 1], metrics=list(names))
    assert all(np.isnan(report[name].value) and why in report[name].note for name, why in names.items())


@pytest.mark.parametrize(
    "name",
    [
        "recall@",
        "recall@fpr",
        "recall@fpr=2",
        "recall@top=0",
        "recall@size=3",
        "auc@fpr=0.1",
        "net_benefit@top=5",
        "f1@fpr=0.1@top=3",
    ],
)
def test_a_point_that_cannot_be_read_is_refused(name):
    with pytest.raises(fr.InputError):
        fr.evaluate(label=[0, 1], score=[0.1, 0.9], metrics=[name])


def test_spellings_of_one_point_are_one_metric():
    names = ["Recall @ FPR = 1%", "tpr@fpr=0.01", "sensitivity@fpr=1e-2"]
    assert fr.evaluate(label=[0, 1], score=[0.1, 0.9], metrics=names).metrics == ["sensitivity@fpr=0.01"]


def test_each_class_has_its_own_point_and_they_have_an_average():
    y, p = naive.class_log(3000, 3)
    report = fr.evaluate(label=y, proba=p, metrics=["recall@fpr=0.1", "recall_weighted@fpr=0.1"])
    alone = [fr.evaluate(label=y == k, score=p[:, k], metrics="recall@fpr=0.1")["recall@fpr=0.1"] for k in range(3)]
    assert report.get("recall@fpr=0.1", cls=1).low == close(alone[1].low)
    average = report["recall@fpr=0.1"]
    assert average.value == close(np.mean([one.value for one in alone])) and average.low < average.value < average.high
    assert report["recall@fpr=0.1_weighted"].value == close(
        np.average([one.value for one in alone], weights=np.bincount(y))
    )


@pytest.mark.parametrize("weight", [None, {0: 4}], ids=str)
def test_the_decision_curve_is_exact_at_every_threshold(weight):
    y, s = naive.log(50_000, rate=0.02)
    s, w = (s**3).astype(np.float32), np.where(y, 1, 4 if weight else 1)
    report = fr.evaluate(label=y, score=s, weight=weight, cutoff=0.2, also=["net_benefit", "net_benefit@cutoff=0.2"])
    curve = report.table("decision").to_pandas().set_index("threshold")
    for threshold, row in curve.iloc[::5].iterrows():
        gain = np.where(y, 1, -threshold / (1 - threshold))
        assert (row.net_benefit, row.treat_all) == close(
            [np.average(gain * flagged, weights=w) for flagged in (s >= np.float32(threshold), 1)]
        )
    for name in ("net_benefit", "net_benefit@cutoff=0.2"):
        assert (report[name].value, report[name].low) == close((curve.net_benefit[0.2], curve.low[0.2]))


def test_rare_positives_get_points_in_the_standard_set_but_not_in_slices():
    y, s = naive.log(20_000, rate=0.02)
    report = fr.evaluate(label=y, score=s, by=y * 0)
    assert report["recall@top=1%"].value == close(counts_at("top=1%", y, s, 1.0 + 0 * y)[0] / y.sum())
    assert "precision@top=0.1%" in report and not any(
        "@" in name for name in report.table("slices")["metric"].to_pylist()
    )
    for options in ({"cutoff": 0.5}, {"metrics": "auc,f1"}, {"weight": {1: 20}}):
        assert "recall@top=1%" not in fr.evaluate(label=y, score=s, **options)
