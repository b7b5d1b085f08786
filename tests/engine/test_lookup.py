"""Looking rows up in the rare class gives the report that sorting them gives."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastroc as fr
from fastroc import metrics
from fastroc.engine import lookup
from tests import naive
from tests.kernels.test_ranking_kernels import SHAPES

ROWS = 150_000
ALL = "auc,average_precision,ks,pauc@0.05,log_loss,f1@fpr=0.01,recall@top=5%,f1@cutoff=0.4"
JOBS = {
    "standard": {"score": "a"},
    "points": {"score": "a", "metrics": f"{ALL},ece", "resamples": 50},
    "bootstrap": {"score": "a", "ci": "bootstrap", "resamples": 50},
    "class weights": {"score": ["a", "b"], "weight": {0: 7}, "metrics": ALL, "resamples": 50},
    "weights and counts": {"score": ["a", "b"], "weight": "w", "count": "count", "by": "site"},
    "clusters": {"score": ["a", "b"], "cluster": "user", "by": "site", "weight": {0: 3}},
    "weighted clusters": {"score": "b", "cluster": "user", "weight": "w", "metrics": ALL, "resamples": 50},
    "many slices": {"score": ["a", "b"], "by": "user", "metrics": "auc,average_precision"},
    "KS in slices": {"score": "a", "by": "site", "metrics": "ks", "ci": None},
    "reversed": {"score": "b", "direction": "lower", "metrics": "auc,ks,average_precision", "resamples": 50},
    "rare negatives": {
        "score": ["a", "b"],
        "positive": 0,
        "direction": "lower",
        "metrics": "auc,ks,pauc@0.2",
        "ci": None,
    },
    "rare negatives by user": {"score": "a", "positive": 0, "metrics": "auc", "cluster": "user", "by": "site"},
    **{
        rule: {"score": "a", "cutoff": rule, "resamples": 50, "metrics": "tp,fp,sensitivity"}
        for rule in ("youden", "f1", "cost(fn=30,fp=1)", "specificity>=0.99999", "precision>=0.1", "sensitivity>=0")
    },
}


def columns(rate):
    rng, (y, a) = np.random.default_rng(1), naive.log(ROWS, rate=rate)
    a[np.flatnonzero(y == 0)[:3]] = 0.99999, 0.99998, 0.99998  # so that the strictest cut-offs find no positive
    b = (0.8 * a + 0.2 * rng.random(ROWS)).round(5).astype(np.float32)  # with many ties
    keys = {"site": (5 * rng.random(ROWS) ** 4).astype(int), "user": rng.integers(9_000, size=ROWS)}
    return {"y": y, "a": a, "b": b, "w": rng.lognormal(size=ROWS), "count": rng.integers(1, 4, ROWS), **keys}


@pytest.fixture
def looked_up(monkeypatch):
    """Has an item for each ranking that is made by lookup. Their stretches are short, so that there are several."""
    made, create = [], lookup.LookupRanking.__init__
    monkeypatch.setattr(lookup.LookupRanking, "__init__", lambda *given: made.append(1) or create(*given))
    monkeypatch.setattr(lookup, "STRETCH_SPLITTERS", 1000)
    monkeypatch.setattr(lookup, "BARE_SHARE", lookup.RARE_SHARE)
    return made


def by_sorting(monkeypatch, call):
    with monkeypatch.context() as patch:
        patch.setattr(lookup, "is_quicker", lambda *sizes: False)
        return call()


@pytest.mark.parametrize("rate", [0.0001, 0.04])
@pytest.mark.parametrize("job", JOBS)
def test_every_table_is_that_of_the_sort(job, rate, looked_up, monkeypatch):
    log = columns(rate)
    expected = by_sorting(monkeypatch, lambda: fr.evaluate(log, label="y", **JOBS[job]))
    assert not looked_up
    # A resample's cut-off may be the end of a merged run, which is known only to lie before the next score.
    rtol = 1e-4 if "cutoff" in JOBS[job] else 1e-7
    naive.assert_same_reports(fr.evaluate(log, label="y", **JOBS[job]), expected, rtol)
    assert looked_up


@pytest.mark.parametrize("rate", [0.002, 0.08])  # a class that fits the limit, and one that is looked up in each bucket
@pytest.mark.parametrize("job", ["points", "weights and counts", "clusters", "weighted clusters", "youden"])
def test_past_the_memory_limit(job, rate, looked_up, monkeypatch, tmp_path):
    pq.write_table(pa.table(columns(rate)), path := tmp_path / "log.parquet", row_group_size=40_000)
    expected = by_sorting(monkeypatch, lambda: fr.evaluate(path, label="y", **JOBS[job]))
    naive.assert_same_reports(fr.evaluate(path, label="y", memory_limit="1MB", **JOBS[job]), expected, 1e-7)
    assert looked_up


@pytest.mark.parametrize("rate", [0, 0.003, 0.997])
@pytest.mark.parametrize("shape", SHAPES)
def test_any_scores(shape, rate):
    y, s = naive.log(60_000, rate=0.003)
    y, s = y * (rate > 0) ^ (rate > 0.5), SHAPES[shape](s, np.random.default_rng(2))
    report = fr.evaluate(label=y, score=s, metrics="auc", classes=[0, 1])
    ranked = np.sort(s)[::-1]
    ends = [np.count_nonzero(s >= ranked[len(s) * decile // 10 - 1]) for decile in range(1, 11)]
    if rate:
        assert report["auc"].value == pytest.approx(naive.auc(y, s), rel=1e-12) == metrics.roc_auc_score(y, s)
        assert np.cumsum(report.table("gains")["rows"]).tolist() == sorted(set(ends))
    else:
        assert np.isnan(report["auc"].value)


@pytest.mark.parametrize("direction", ["higher", "lower"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_curve_has_exact_points_and_the_area(dtype, direction):
    y, s = naive.log(ROWS, rate=0.002)
    sign = 1 if direction == "higher" else -1
    s = (sign * np.log(s / (1 - s))).astype(dtype)
    report = fr.evaluate(label=y, score=s, direction=direction, metrics="auc")
    curve = report.table("roc").to_pydict()
    for threshold, tpr, fpr in list(zip(curve["threshold"], curve["tpr"], curve["fpr"], strict=True))[1::7]:
        flagged = sign * s.astype(float) >= sign * threshold
        assert (flagged[y == 1].mean(), flagged[y == 0].mean()) == pytest.approx((tpr, fpr), abs=1e-12)
    assert np.trapezoid(curve["tpr"], curve["fpr"]) == pytest.approx(report["auc"].value, abs=1e-4)
    assert sign * curve["threshold"][-1] == (sign * s).min()


def test_many_classes_are_each_rare(looked_up, monkeypatch):
    y, p = naive.class_log(40_000, 14)
    options = {"label": y, "proba": p, "metrics": "auc,auc_ovo,auc_micro,average_precision_weighted", "by": y % 2}
    naive.assert_same_reports(fr.evaluate(**options), by_sorting(monkeypatch, lambda: fr.evaluate(**options)), 1e-7)
    assert looked_up
