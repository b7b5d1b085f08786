"""Each kind of interval covers a known truth about as often as it says.

With 200 logs, an honest 95% interval covers fewer than 89% of them less than once in 5,000 tries.
"""

import functools
from statistics import NormalDist

import numpy as np
import pytest

import fastroc as fr
from tests import naive

LOGS = 200
TRUE_AUC = NormalDist().cdf(0.5**0.5)


@functools.cache
def population():
    return naive.log(1_500_000, seed=10**6)


def assert_covers(estimates, truth, name="", least=0.89):
    covered = np.mean([own.low <= truth <= own.high for own in estimates])
    assert least <= covered < 1, (name, covered)


def downsampled(seed):
    """Rows kept with a chance that depends on their score, and weighted back."""
    y, s = naive.log(1_500, seed=seed)
    chance = 0.15 + 0.6 * s
    kept = np.random.default_rng([seed, 1]).random(len(y)) < chance
    return {"label": y[kept], "score": s[kept], "weight": 1 / chance[kept]}


def plain(seed):
    return dict(zip(("label", "score"), naive.log(400, seed=seed), strict=True))


@pytest.mark.parametrize(
    ("make", "ci", "names"),
    [
        (plain, "auto", [*naive.SMOOTH, *naive.ROUGH]),
        (plain, "delong", ["auc"]),
        (plain, "bootstrap", ["auc", "average_precision", "kappa"]),
        (plain, "bca", ["auc", "average_precision", "f1"]),
        (downsampled, "auto", ["auc", "average_precision", "precision", "kappa", "log_loss"]),
        (downsampled, "bootstrap", ["auc", "ks", "f1"]),
    ],
)
def test_independent_rows(make, ci, names):
    reports = [fr.evaluate(**make(seed), metrics=names, ci=ci, resamples=256) for seed in range(LOGS)]
    truth = fr.evaluate(label=population()[0], score=population()[1], metrics=names, ci=None)
    for name in names:
        assert_covers([report[name] for report in reports], truth[name].value, name)


@pytest.mark.parametrize(("users", "ci"), [(25, "auto"), (80, "bootstrap")])
def test_clusters(users, ci):
    logs = (naive.user_log(users, 15, seed=seed) for seed in range(LOGS))
    reports = [
        fr.evaluate(label=y, score=s, cluster=u, metrics="auc,recall,gauc", ci=ci, resamples=256) for y, s, u in logs
    ]
    assert_covers([report["auc"] for report in reports], TRUE_AUC)
    assert_covers([report["recall"] for report in reports], NormalDist().cdf(0.4))
    assert_covers([report["gauc"] for report in reports], NormalDist().cdf(1 / (0.6 * 2**0.5)))


@pytest.mark.parametrize(
    "options", [{}, {"ci": "bootstrap", "resamples": 256}, {"cluster": np.arange(400) // 8}], ids=list
)
def test_paired_differences(options):
    def difference(seed):
        y, s = naive.log(400, seed=seed)
        noisier = np.log(s / (1 - s)) + np.random.default_rng([seed, 2]).normal(0, 0.75, 400)
        return fr.evaluate(label=y, score={"a": s, "b": noisier}, metrics="auc", **options).diff("auc", "b")

    assert_covers(list(map(difference, range(LOGS))), NormalDist().cdf(0.5**0.5 / 1.25) - TRUE_AUC)


def test_what_a_rule_chooses():
    options = {"metrics": "sensitivity,youden", "resamples": 256}
    held = [fr.evaluate(**plain(seed), cutoff="specificity>=0.9", **options) for seed in range(LOGS)]
    assert_covers([report["sensitivity"] for report in held], NormalDist().cdf(1 - NormalDist().inv_cdf(0.9)))
    best = [fr.evaluate(**plain(seed), cutoff="youden", **options)["youden"] for seed in range(LOGS)]
    assert_covers(best, 2 * NormalDist().cdf(0.5) - 1)
    truth = fr.evaluate(label=population()[0], score=population()[1], cutoff="f1", metrics="f1", ci=None)["f1"].value
    assert_covers(
        [fr.evaluate(**plain(seed), cutoff="f1", metrics="f1", resamples=256)["f1"] for seed in range(LOGS)], truth
    )


def test_averages_over_classes():
    names, (y, p) = ["auc", "auc_ovo", "f1", "kappa_quadratic"], naive.class_log(400_000, 3, seed=10**6)
    truth = fr.evaluate(label=y, proba=p, metrics=names, ci=None)
    logs = (naive.class_log(300, 3, seed=seed) for seed in range(LOGS))
    reports = [fr.evaluate(label=y, proba=p, metrics=names) for y, p in logs]
    for name in names:
        assert_covers([report[name] for report in reports], truth[name].value, name)


def test_means_over_folds_err_on_the_wide_side():
    means = [fr.evaluate(**plain(seed), folds=np.arange(400) % 5, metrics="auc")["auc"] for seed in range(LOGS)]
    assert np.mean([own.low <= TRUE_AUC <= own.high for own in means]) >= 0.95
    assert np.mean([own.high - own.low for own in means]) < 0.3
