"""A new ranking metric, the best F1 over all cut-offs, takes one entry in the catalog and is exact everywhere."""

import numpy as np
import pytest

import fastroc as fr
from fastroc.engine.spill import Spill
from fastroc.estimators import catalog
from fastroc.estimators.catalog import Metric
from fastroc.estimators.ranking import OfRanking
from fastroc.stats import formulas
from fastroc.stats.blocks import Resolution, UndeclaredResolution
from fastroc.stats.cutoffs import Rule
from tests import naive

RULE = Rule("f1", formulas.FBeta(1))


@pytest.fixture(autouse=True)
def added_metrics():
    before = list(catalog.METRICS)
    catalog.METRICS.append(Metric("best_f1", "Best F1", OfRanking(RULE.best, Resolution(rules=frozenset([RULE])))))
    catalog.METRICS.append(Metric("undeclared_f1", "Best F1", OfRanking(RULE.best)))
    catalog._find.cache_clear()
    yield
    catalog.METRICS[:] = before
    catalog._find.cache_clear()


def best_f1(y, s, w=None):
    _, tp, fp = naive.curve(y, s, w)
    return (2 * tp / (tp + fp + tp[-1])).max()


def exactly(value):
    return pytest.approx(value, rel=1e-11)


@pytest.mark.parametrize("digits", [1, 12])
@pytest.mark.parametrize("weighted", [False, True])
def test_it_is_the_best_of_trying_every_cutoff(digits, weighted):
    y, s = naive.log(700)
    s, w = s.round(digits), np.random.default_rng(1).exponential(size=700) if weighted else np.ones(700)
    best = max(2 * (w @ (y * (s >= cutoff))) / (w @ y + w @ (s >= cutoff)) for cutoff in s)
    report = fr.evaluate(label=y, score=s, weight=w if weighted else None, metrics="best_f1", ci=None)
    assert report["best_f1"].value == exactly(best)


@pytest.mark.parametrize("memory_limit", [None, "1MB"])
@pytest.mark.parametrize("weighted", [False, True])
def test_in_slices_and_past_the_limit(memory_limit, weighted, monkeypatch):
    stored, store = [], Spill.store
    monkeypatch.setattr(Spill, "store", lambda spill, values: stored.append(1) or store(spill, values))
    (y, s), rng = naive.log(300_000), np.random.default_rng(1)
    site = rng.choice(3, len(y), p=[0.8, 0.199, 0.001])
    s, w = s ** (1 + site), rng.exponential(size=len(y)) if weighted else None  # each site has its own best cut-off
    report = fr.evaluate(
        label=y, score=s, weight=w, by={"site": site}, metrics="best_f1", ci=None, memory_limit=memory_limit
    )
    assert bool(stored) == bool(memory_limit)
    assert report["best_f1"].value == exactly(best_f1(y, s, w))
    for key in range(3):
        rows = site == key
        expected = best_f1(y[rows], s[rows], w[rows] if weighted else None)
        assert report.get("best_f1", where={"site": key}).value == exactly(expected)


def test_it_gets_an_average_over_classes():
    y, p = naive.class_log(900, 3)
    report = fr.evaluate(label=y, proba=p, metrics="best_f1_macro", ci=None)
    assert report["best_f1_macro"].value == exactly(np.mean([best_f1(y == k, p[:, k]) for k in range(3)]))


@pytest.mark.parametrize("clustered", [False, True])
def test_its_interval_is_that_of_resampling_the_log(clustered):
    y, s, user = naive.user_log(400, 8)
    units = user if clustered else None
    estimate = fr.evaluate(label=y, score=s, cluster=units, metrics="best_f1")["best_f1"]
    draws = naive.resampled(best_f1, y, s, units=units, times=1500)
    assert estimate.value == exactly(best_f1(y, s))
    assert estimate.se == pytest.approx(draws.std(), rel=0.1)
    assert [estimate.low, estimate.high] == pytest.approx(np.quantile(draws, [0.025, 0.975]), abs=0.3 * draws.std())


def test_its_interval_is_the_same_past_the_limit():
    y, s = naive.log(200_000)
    held, spilled = (
        fr.evaluate(label=y, score=s, metrics="best_f1", resamples=200, memory_limit=limit)["best_f1"]
        for limit in (None, "1MB")
    )
    assert held.low < best_f1(y, s) < held.high
    assert (spilled.low, spilled.high) == exactly((held.low, held.high))


@pytest.mark.parametrize("memory_limit", [None, "1MB"])
@pytest.mark.parametrize("metrics", ["undeclared_f1", "undeclared_f1,ks"])
def test_without_its_resolution_it_is_refused(metrics, memory_limit):
    y, s = naive.log(100_000)
    with pytest.raises(UndeclaredResolution, match="the rule 'f1'"):
        fr.evaluate(label=y, score=s, metrics=metrics, ci=None, memory_limit=memory_limit)
