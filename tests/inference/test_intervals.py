"""Intervals in closed form, against published values and SciPy."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from fastroc.inference import intervals
from fastroc.inference.intervals import Confidence, Measure, Scale

Z = stats.norm.ppf(0.975)


def close(value):
    return pytest.approx(value, rel=1e-9, nan_ok=True)


def interval(method, value, se, sizes=(), bounds=(0, 1), confidence=None):
    """The one estimate that `closed_form` makes of these numbers."""
    measure = Measure(np.array([float(value)]), np.array([float(se) ** 2]), sizes=tuple(np.c_[np.array(sizes, float)]))
    with np.errstate(all="ignore"):
        result = intervals.closed_form(Scale(method, bounds, "no rows"), measure, confidence or Confidence(0.95))
    return type(result)(*(column[0] for column in result))


def scipy_wilson(successes, trials, level=0.95):
    return tuple(stats.binomtest(successes, trials).proportion_ci(level, "wilson"))


@pytest.mark.parametrize(
    ("successes", "trials", "ends"),
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))],
)
def test_wilson_as_in_newcombe_1998(successes, trials, ends):
    assert intervals.wilson(successes / trials, trials, Z) == pytest.approx(ends, abs=5e-5)


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
@pytest.mark.parametrize("successes", [0, 1, 17, 40])
def test_a_proportion_gets_wilsons_interval(successes, level):
    share = successes / 40
    result = interval("wilson", share, np.sqrt(share * (1 - share) / 40), [40], confidence=Confidence(level))
    assert (result.low, result.high) == close(scipy_wilson(successes, 40, level))
    assert (result.low == 0, result.high == 1, result.method) == (successes == 0, successes == 40, "Wilson")


def test_four_times_the_variance_counts_as_a_quarter_of_the_trials():
    result = interval("wilson", 0.3, np.sqrt(4 * 0.21 / 200), [200])
    assert (result.low, result.high) == close(scipy_wilson(15, 50))


@pytest.mark.parametrize(
    ("successes", "trials", "ends"),
    [
        ((56, 48), (70, 80), (0.0524, 0.3339)),
        ((9, 3), (10, 10), (0.1705, 0.8090)),
        ((5, 0), (56, 29), (-0.0381, 0.1926)),
        ((0, 0), (10, 20), (-0.1611, 0.2775)),
        ((10, 0), (10, 20), (0.6791, 1)),
    ],
)
def test_a_difference_of_proportions_as_in_newcombe_1998(successes, trials, ends):
    found = intervals.newcombe_difference(np.divide(successes, trials), np.array(trials), Z)
    assert found == pytest.approx(ends, abs=5e-5)


@pytest.mark.parametrize(("auc", "negatives", "positives"), [(0.8, 30, 12), (0.5, 5, 5), (1, 20, 8), (0.97, 900, 40)])
def test_newcombes_auc_interval_solves_its_equation(auc, negatives, positives):
    def excess(end):
        shared = ((negatives + positives) / 2 - 1) * ((1 - end) / (2 - end) + end / (1 + end))
        return abs(auc - end) - Z * np.sqrt(end * (1 - end) * (1 + shared) / (negatives * positives))

    ends = [optimize.brentq(excess, 0, auc - 1e-9), 1 if auc == 1 else optimize.brentq(excess, auc, 1)]
    assert intervals.newcombe_auc(auc, negatives, positives, Z) == pytest.approx(ends, abs=1e-6)


@pytest.mark.parametrize("method", ["delong", "logit"])
def test_the_logit_scale(method):
    result = interval(method, 0.9, 0.04, [500, 500])
    assert [result.low, result.high] == close(special.expit(special.logit(0.9) + np.array([-Z, Z]) * 0.04 / 0.09))


def test_the_log_scale():
    result = interval("log", 4, 1, bounds=(0, np.inf))
    assert [result.low, result.high] == close(stats.lognorm.interval(0.95, 1 / 4, scale=4))


def test_the_plain_scale_stops_at_the_bounds():
    auc = interval("delong", 0.95, 0.04, [50, 50], confidence=Confidence(0.95, plain_auc=True))
    kappa = interval("delta", -0.9, 0.1, bounds=(-1, 1))
    assert (auc.low, auc.high, kappa.low, kappa.high) == close((0.95 - 0.04 * Z, 1, -1, -0.9 + 0.1 * Z))


def test_a_perfect_auc_gets_a_score_interval():
    result = interval("delong", 1, 0, [20, 8])
    assert (result.low, result.high) == close((intervals.newcombe_auc(1, 20, 8, Z)[0], 1))
    assert result.method == "Newcombe's score interval"


def test_few_positives_widen_the_interval_to_wilsons():
    few, enough = (interval("logit", 0.5, 0.01, [1000, positives]) for positives in (98, 100))
    assert (few.low, few.high) == close(scipy_wilson(49, 98))
    assert enough.high == close(special.expit(Z * 0.04))


@pytest.mark.parametrize(
    ("value", "se", "note"),
    [(0.4, 0, intervals.NO_SPREAD), (0.4, 1e-16, intervals.NO_SPREAD), (np.nan, 0.1, "undefined: no rows")],
)
def test_a_missing_interval_has_its_reason(value, se, note):
    result = interval("delta", value, se)
    assert np.isnan([result.low, result.high]).all() and (result.method, result.note) == ("", note)


def test_each_group_of_clusters_has_its_own_t_distribution():
    degrees, value = np.array([40, 3, 40, 9]), np.full((4, 2), 0.5)
    measure = Measure(value, np.full((4, 2), 0.01))
    result = intervals.closed_form(Scale("delta", (0, 1), ""), measure, Confidence(0.9, degrees))
    np.testing.assert_allclose([result.low, result.high], stats.t.interval(0.9, degrees[:, None], value, 0.1))
    assert set(result.method.flat) == {"delta method, by cluster"}


def test_few_clusters_get_a_note_and_one_gets_no_interval():
    measure = Measure(np.full(4, 0.5), np.full(4, 0.01), note="earlier")
    result = intervals.closed_form(Scale("delta", (0, 1), ""), measure, Confidence(0.95))
    intervals.note_clusters(result, np.array([30, 29, 1, 50]), np.array([False, False, False, True]))
    assert np.isnan(result.low).tolist() == np.isnan(result.se).tolist() == [False, False, True, True]
    assert result.note[0] == "earlier" and result.note[1].startswith("earlier; fewer than 30 clusters")
    assert all("one cluster" in note for note in result.note[2:])


def test_a_difference_by_cluster_is_the_paired_t_test():
    gaps = np.random.default_rng(0).normal(0.4, size=12)
    confidence, test = Confidence(0.9, np.array([11])), stats.ttest_1samp(gaps, 0)
    result = intervals.difference(np.array([gaps.mean()]), np.array([gaps.var(ddof=1) / 12]), confidence, "t")
    found = np.r_[result.low, result.high, result.z, result.p_value]
    assert found == close([*test.confidence_interval(0.9), test.statistic, test.pvalue])


def test_differences_that_are_plain_absent_constant_and_undefined():
    with np.errstate(all="ignore"):
        result = intervals.difference(np.array([-Z, 1e-16, 0.2, np.nan]), np.array([1, 0, 0, 1]), Confidence(0.95), "z")
    assert result.p_value == close([0.05, 1, np.nan, np.nan])
    assert result.low == close([-2 * Z, 0, np.nan, np.nan])
    assert result.note.tolist() == ["", "", intervals.NO_SPREAD, "undefined for one of the models"]
