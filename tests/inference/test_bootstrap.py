"""The bootstrap's shortcuts, against resampling row by row."""

import numpy as np
import pytest

import fastroc as fr
from fastroc.pipeline import resamples
from tests import naive
from tests.estimators.test_cutoffs import search

NAMES = ["auc", "average_precision", "pauc@0.2", "f1", "calibration_ratio"]
BINARY = {**naive.SMOOTH, **naive.ROUGH}


def assert_like(estimate, values, name=""):
    assert "bootstrap" in estimate.method, name
    assert estimate.se == pytest.approx(np.nanstd(values), rel=0.12), name
    ends = np.nanquantile(values, [0.025, 0.975])
    assert (estimate.low, estimate.high) == pytest.approx(ends, abs=0.45 * np.nanstd(values)), name


@pytest.mark.parametrize(("rows", "rate"), [(200, 0.3), (12_000, 0.02), (12_000, 0.5)])
@pytest.mark.parametrize("name", ["auc", "average_precision", "pauc@0.2", "mcc"])
def test_blocks(name, rows, rate):
    y, s = naive.log(rows, rate=rate, gap=1.5)
    assert_like(fr.evaluate(label=y, score=s, metrics=name, ci="bootstrap")[name], naive.resampled(BINARY[name], y, s))


@pytest.mark.parametrize("rule", ["youden", "f2", "specificity>=0.8", "precision>=0.6", "top=25%", "cost(fp=2,fn=3)"])
def test_a_rule_is_applied_anew_in_each_resample(rule):
    y, s = naive.log(20_000, gap=1.5)
    found = naive.resampled(lambda y, s, w: [*search(rule, y, s, w), w @ y], y, s, times=400)
    cutoff, values = fr.evaluate(label=y, score=s, cutoff=rule)["cutoff"], found[:, 0]
    # A few cut-offs win most resamples, so the ends are compared by the shares that lie beyond them.
    assert cutoff.se == pytest.approx(values.std(), rel=0.15)
    assert np.mean(values < cutoff.low) < 0.055 and np.mean(values <= cutoff.low) > 0.005
    assert np.mean(values > cutoff.high) < 0.055 and np.mean(values >= cutoff.high) > 0.005
    against_fixed = fr.evaluate(label=y, score={"a": s * 0, "b": s}, cutoff={"b": rule}, metrics="sensitivity")
    assert against_fixed.diff("sensitivity", "b").se == pytest.approx(np.std(found[:, 1] / found[:, 3]), rel=0.15)


@pytest.mark.parametrize("ci", ["auto", "bootstrap"])
def test_rates_at_a_chosen_cutoff_get_the_intervals_of_that_cutoff(ci):
    y, s = naive.log(2_000)
    chosen = fr.evaluate(label=y, score=s, cutoff="youden", also=["youden"], ci=ci)
    given = fr.evaluate(label=y, score=s, cutoff=chosen["cutoff"].value, also=["youden"])
    assert (chosen["recall"].low, chosen["recall"].high) == (given["recall"].low, given["recall"].high)
    assert chosen["youden"].low < given["youden"].low and chosen["youden"].high == given["youden"].high


def test_resamples_of_few_unequal_clusters_hold_the_closed_form():
    y, s = naive.log(600)
    user = np.maximum(np.arange(600) // 10, 25)
    closed, drawn = (fr.evaluate(label=y, score=s, cluster=user, ci=ci)["accuracy"] for ci in ("auto", "bootstrap"))
    assert drawn.low <= closed.low and closed.high <= drawn.high and "widened" in drawn.method


def test_the_auc_of_few_plain_rows_keeps_its_percentile_interval_and_warns():
    y, s = [1, 1, 1] + [0] * 40, [50, 45, 36.5, *range(40)]
    report = fr.evaluate(label=y, score=s, ci="bootstrap")
    assert report["auc"].method == "bootstrap, percentile" and "under 20 rows" in report["auc"].note
    assert fr.evaluate(label=y, score=s)["auc"].low < 0.8 < report["auc"].low
    assert "widened" in fr.evaluate(label=y, score=s, weight={0: 2}, ci="bootstrap")["auc"].method


@pytest.mark.parametrize("rows", [1_500, 11_000])
def test_weights(rows):
    (y, s), w = naive.log(rows), np.random.default_rng(3).lognormal(sigma=0.7, size=rows)
    report = fr.evaluate(label=y, score=s, weight=w, metrics=NAMES, ci="bootstrap", resamples=1_000)
    for name in NAMES:
        assert_like(report[name], naive.resampled(BINARY[name], y, s, w, times=400), name)


@pytest.mark.parametrize("users", [200, 10_500])
def test_clusters(users):
    y, s, user = naive.user_log(users, 10 if users < 1_000 else 2)
    report = fr.evaluate(label=y, score=s, cluster=user, metrics=NAMES, ci="bootstrap", resamples=1_000)
    for name in NAMES[::3]:
        assert_like(report[name], naive.resampled(BINARY[name], y, s, units=user, times=400), name)


@pytest.mark.parametrize("options", [{}, {"count": np.arange(15_000) % 40}, {"stratify": True}], ids=list)
def test_a_small_paired_difference_is_not_blurred_by_the_blocks(options):
    y, s = naive.log(15_000)
    arguments = {"label": y, "score": {"a": s, "b": s + np.random.default_rng(9).normal(0, 5e-4, len(s))}, **options}
    closed, drawn = (fr.evaluate(**arguments, metrics="auc", ci=ci) for ci in ("auto", "bootstrap"))
    assert drawn.diff("auc", "b").se == pytest.approx(closed.diff("auc", "b").se, rel=0.1)
    assert drawn.get("auc", model="a").se == pytest.approx(closed.get("auc", model="a").se, rel=0.06)


def test_multiclass():
    y, p = naive.class_log(900, 3)
    names = ["auc", "auc_weighted", "auc_micro", "auc_ovo", "average_precision", "kappa_linear", "f1"]
    report = fr.evaluate(label=y, proba=p, metrics=names, ci="bootstrap")
    for name in names:
        assert_like(report[name], naive.resampled(naive.OF_CLASSES[name], y, p, times=400), name)
    assert_like(report.get("auc", cls=0), naive.resampled(naive.auc, y == 0, p[:, 0]))


@pytest.mark.parametrize("extra", [{}, {"weight": np.ones(12_000)}], ids=list)
def test_stratified_resamples_keep_the_prevalence(extra):
    y, s = naive.log(12_000)
    plain, stratified = (fr.evaluate(label=y, score=s, ci="bootstrap", stratify=on, **extra) for on in (False, True))
    assert stratified["precision"].se < 0.9 * plain["precision"].se
    assert np.isnan(stratified["prevalence"].low) and "no variation" in stratified["prevalence"].note
    closed = fr.evaluate(label=y, score=s, stratify=True, **extra)
    for name in ("precision", "average_precision", "f1", "accuracy"):
        assert closed[name].se == pytest.approx(stratified[name].se, rel=0.06), name


def test_bca_leans_away_from_the_ceiling():
    y, s = naive.log(80, gap=2.5)
    percentile, bca = (fr.bootstrap_auc(y, s, ci=ci, resamples=20_000) for ci in ("bootstrap", "bca"))
    assert "BCa" in bca.method and bca.low < percentile.low and bca.high < percentile.high


@pytest.mark.parametrize("extra", [{}, {"weight": np.arange(200_000) % 7}, {"cutoff": "youden"}], ids=list)
def test_the_seed_decides_and_the_threads_do_not(extra):
    y, s = naive.log(200_000)
    runs = [
        fr.evaluate(label=y, score=s, ci="bootstrap", resamples=600, threads=t, seed=k, **extra)
        for t, k in [(1, 1), (3, 1), (3, 2)]
    ]
    naive.assert_same_reports(runs[0], runs[1], rtol=0)
    assert runs[2]["auc"].low != runs[1]["auc"].low


def test_no_interval_is_withheld_for_its_cost():
    y, s = naive.log(1_000_001)
    plain, weighted = (fr.evaluate(label=y, score=s, weight=w, metrics="ks")["ks"] for w in (None, np.full(len(y), 3)))
    assert weighted.high - weighted.low == pytest.approx(plain.high - plain.low, rel=0.1)
    gap = fr.evaluate(label=y, score={"a": s, "b": s.round(1)}, metrics="ks").diff("ks", "b")
    assert gap.low < gap.value < gap.high < 0 and gap.se < plain.se


@pytest.mark.parametrize(("rate", "gap", "decimals"), [(0.5, 0, 15), (0.3, 1, 2), (0.001, 2, 15), (0.4, 6, 15)])
def test_blocks_hide_at_most_a_thousandth_of_the_variance(rate, gap, decimals, monkeypatch):
    def spy(blocks, mass):
        seen.append(blocks)
        return resampled(blocks, mass)

    seen, resampled = [], resamples.reweighted
    monkeypatch.setattr(resamples, "reweighted", spy)
    y, s = naive.log(400_000, rate=rate, gap=gap)
    fr.bootstrap_auc(y, s.round(decimals), resamples=10)
    (q, p), se = seen[0].weight, fr.evaluate(label=y, score=s.round(decimals), metrics="auc")["auc"].se
    assert np.sum(p * q * (p + q + 1) / 4 * ~seen[0].single) <= 1e-3 * (se * p.sum() * q.sum()) ** 2 and len(p) < 400
