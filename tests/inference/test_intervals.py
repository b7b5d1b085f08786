"""Intervals and tests in closed form, against published values and SciPy."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import fastroc as fr
from fastroc.inference import intervals, shapes
from fastroc.inference.confidence import critical_value, p_value
from fastroc.inference.variance import Widening
from tests import naive

Z = stats.norm.ppf(0.975)


def close(value, rel=1e-9):
    return pytest.approx(value, rel=rel, nan_ok=True)


def ends(estimate):
    return estimate.low, estimate.high


def of_counts(tp, fp, fn, tn, **options):
    columns = {"label": [1, 0, 1, 0], "pred": [1, 1, 0, 0], "count": [tp, fp, fn, tn], "classes": [0, 1]}
    return fr.evaluate(**columns, also=["youden", "lr_plus", "lr_minus"], **options)


def scipy_wilson(successes, trials, level=0.95):
    return tuple(stats.binomtest(successes, trials).proportion_ci(level, "wilson"))


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_critical_values_are_students(level):
    degrees = np.array([1, 2.5, 29.9, 30, 41.3, 1e4, np.inf])
    assert critical_value(level, degrees) == close(stats.t.ppf((1 + level) / 2, degrees.clip(max=1e15)), 1e-5)


def test_p_values_are_students():
    statistic, degrees = (
        grid.ravel() for grid in np.meshgrid([0, -1, 2, 7.9, 8.1, 30], [1, 7.9, 8, 40.5, 1e5, np.inf])
    )
    expected = 2 * stats.t.sf(np.abs(statistic), degrees.clip(max=1e15))
    np.testing.assert_allclose(p_value(statistic, degrees), expected, rtol=2e-5)


@pytest.mark.parametrize(
    ("successes", "trials", "published"),
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))],
)
def test_wilson_as_in_newcombe_1998(successes, trials, published):
    assert shapes.wilson(successes / trials, trials, Z) == pytest.approx(published, abs=5e-5)


@pytest.mark.parametrize("weight", [None, [3, 3, 3, 3], {0: 100}], ids=str)
@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
@pytest.mark.parametrize("successes", [0, 1, 17, 40])
def test_a_proportion_of_rows_that_weigh_alike_gets_wilsons_interval(successes, level, weight):
    recall = of_counts(successes, 5, 40 - successes, 5, level=level, weight=weight)["recall"]
    assert ends(recall) == close(scipy_wilson(successes, 40, level))
    assert (recall.low == 0, recall.high == 1, recall.method) == (successes == 0, successes == 40, "Wilson")


@pytest.mark.parametrize("false_positives", [0, 3])
def test_precision_of_downsampled_negatives_is_wilsons_with_its_odds_reweighted(false_positives):
    kept = np.array(scipy_wilson(200, 200 + false_positives))
    precision = of_counts(200, false_positives, 50, 300, weight={0: 100})["precision"]
    assert ends(precision) == close(kept / (kept + 100 * (1 - kept)))


@pytest.mark.parametrize(
    ("counts", "published"),
    [((56, 48, 14, 32), (0.0524, 0.3339)), ((5, 0, 51, 29), (-0.0381, 0.1926)), ((0, 0, 10, 20), (-0.1611, 0.2775))],
)
def test_a_difference_of_rates_is_near_newcombes_of_1998(counts, published):
    assert ends(of_counts(*counts)["youden"]) == pytest.approx(published, abs=0.012)


@pytest.mark.parametrize("weight", [None, {0: 30}], ids=str)
@pytest.mark.parametrize("counts", [(20, 0, 0, 30), (0, 0, 20, 30), (0, 30, 20, 0), (20, 30, 0, 0)])
def test_empty_cells_leave_every_defined_value_an_interval(counts, weight):
    rows = of_counts(*counts, weight=weight).table("metrics").to_pandas()
    rows = rows[rows.value.notna() & ~rows.metric.isin(["tp", "fp", "fn", "tn"])]
    assert len(rows) >= 12 and ((rows.low <= rows.value) & (rows.value <= rows.high) & (rows.low < rows.high)).all()


def test_a_likelihood_ratio_with_an_empty_cell_has_one_bound():
    report = of_counts(20, 0, 0, 100)
    plus, minus = report["lr_plus"], report["lr_minus"]
    assert (plus.value, plus.low, plus.high) == close((np.inf, 1 / scipy_wilson(0, 100)[1], np.inf))
    assert (minus.value, minus.low, minus.high) == close((0, 0, scipy_wilson(0, 20)[1]))
    assert "infinite" in plus.note


@pytest.mark.parametrize(("auc", "negatives", "positives"), [(0.8, 30, 12), (0.5, 5, 5), (1, 20, 8), (0.97, 900, 40)])
def test_newcombes_auc_interval_solves_its_equation(auc, negatives, positives):
    def excess(end):
        shared = ((negatives + positives) / 2 - 1) * ((1 - end) / (2 - end) + end / (1 + end))
        return abs(auc - end) - Z * np.sqrt(end * (1 - end) * (1 + shared) / (negatives * positives))

    low, high = optimize.brentq(excess, 0, auc - 1e-9), 1 if auc == 1 else optimize.brentq(excess, auc, 1)
    assert shapes.newcombe_auc(auc, negatives, positives, Z) == pytest.approx((low, high), abs=(high - low) / 50)


@pytest.mark.parametrize("ci", ["auto", "delong"])
def test_a_perfect_auc_gets_newcombes_interval(ci):
    auc = fr.evaluate(label=np.arange(28) >= 20, score=np.arange(28), ci=ci)["auc"]
    assert ends(auc) == close((shapes.newcombe_auc(1, 20, 8, Z)[0], 1))


@pytest.mark.parametrize("design", ["rows", "weights", "downsampled", "clusters"])
def test_in_a_large_log_every_interval_is_about_two_standard_errors_to_each_side(design):
    y, s = naive.log(1_000_000)
    options = {
        "weights": {"weight": s + 0.2},
        "downsampled": {"weight": {0: 10}},
        "clusters": {"cluster": np.arange(len(y)) // 50},
    }
    names = [*naive.SMOOTH, *naive.ROUGH]
    report = fr.evaluate(
        label=y, score={"a": s, "b": s.round(1).clip(0.05, 0.95)}, metrics=names, **options.get(design, {})
    )
    for name in names:
        for figure in (report.get(name, model="a"), report.diff(name, "b")):
            assert (figure.high - figure.low) / (2 * Z * figure.se) == pytest.approx(1, abs=0.06), name


def test_few_discordant_rows_prove_nothing():
    y = np.arange(200) % 2
    report = fr.evaluate(label=y, pred={"old": y ^ (np.arange(200) < 4), "new": y, "same": y}, metrics="accuracy")
    gain, none = report.diff("accuracy", "new"), report.diff("accuracy", "same", "new")
    assert gain.p_value == pytest.approx(stats.binomtest(4, 4).pvalue, abs=0.03) and gain.low < 0 < Z < gain.z
    assert (none.value, none.p_value) == (0, 1) and none.high == -none.low == pytest.approx(Z * 2**0.5 / 200, rel=0.01)


def test_a_paired_auc_of_two_positives_has_one_degree_of_freedom_unless_it_is_procs():
    score = np.linspace(0, 1, 2000)
    columns = {"label": np.isin(np.arange(2000), [1500, 1501]), "score": {"a": score, "b": np.roll(score, 700)}}
    usual, proc = (fr.evaluate(**columns, metrics="auc", ci=ci).diff("auc", "b") for ci in ("auto", "delong"))
    assert usual.z == proc.z and usual.p_value == close(2 * stats.t.sf(abs(usual.z), 1)) and proc.p_value < 1e-100


def test_the_note_on_few_clusters_counts_effective_ones():
    y, s = naive.log(1000)
    equal, unequal = (
        fr.evaluate(label=y, score=s, cluster=user)["auc"]
        for user in (np.arange(1000) // 20, np.maximum(np.arange(1000) // 10, 24))
    )
    assert not equal.note and "fewer than 30 clusters in effect (14)" in unequal.note


def test_a_partial_auc_without_negatives_within_its_limit_has_no_interval():
    y, s = naive.log(300)
    estimate = fr.evaluate(label=y, score=s, metrics="pauc@0.005")["pauc@0.005"]
    assert np.isnan(estimate.low) and "within the limit" in estimate.note


def test_a_difference_of_means_is_the_paired_t_test():
    y, s = naive.log(12)
    test = stats.ttest_rel((s**2 - y) ** 2, (s - y) ** 2)
    for options in ({}, {"cluster": np.arange(12)}):
        gap = fr.evaluate(label=y, score={"a": s, "b": s**2}, level=0.9, **options).diff("brier", "b")
        assert (*ends(gap), gap.p_value) == close((*test.confidence_interval(0.9), test.pvalue), 1e-6)


def test_differences_that_are_plain_absent_constant_and_undefined():
    with np.errstate(all="ignore"):
        result = intervals.difference(
            np.array([-Z, 1e-16, 0.2, np.nan]), np.array([1.0, 0, 0, 1]), 0.95, "z", Widening()
        )
    assert result.p_value == close([0.05, 1, np.nan, np.nan])
    assert result.low == close([-2 * Z, 0, np.nan, np.nan])
    assert result.note.tolist() == ["", "", intervals.NO_SPREAD, "undefined for one of the two"]


def test_the_logit_scale_where_rows_are_many():
    y, s = naive.log(20_000)
    auc = fr.evaluate(label=y, score=s)["auc"]
    reach = Z * auc.se / (auc.value * (1 - auc.value))
    assert ends(auc) == pytest.approx(special.expit(special.logit(auc.value) + np.array([-reach, reach])), abs=1e-5)
