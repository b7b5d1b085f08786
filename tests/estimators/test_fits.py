"""The calibration slope and intercept, against a plain maximisation of the likelihood."""

import numpy as np
import pytest
from scipy import optimize, special

import fastroc as fr
from tests import naive

NAMES = ["calibration_slope", "calibration_intercept", "oe_ratio"]


def logits(s):
    return special.logit(np.clip(s.astype(float), 2**-52, 1 - 2**-52))


def intercept(y, s, w, slope=1):
    reach = 40 * abs(slope) + 40
    return optimize.brentq(lambda a: w @ (y - special.expit(a + slope * logits(s))), -reach, reach, xtol=1e-14)


def slope(y, s, w):
    def derivative(b):
        return (w * logits(s)) @ (y - special.expit(intercept(y, s, w, b) + b * logits(s)))

    return optimize.brentq(derivative, -500, 500, xtol=1e-14)


DEFINITIONS = dict(zip(NAMES, (slope, intercept, lambda y, s, w: (w @ y) / (w @ s)), strict=True))


@pytest.mark.parametrize("seed", range(40))
def test_any_miscalibration(seed):
    rng = np.random.default_rng(seed)
    y, s = naive.log(int(rng.choice([40, 2000])), seed=seed, rate=rng.choice([0.15, 0.5]), gap=rng.choice([0, 1, 2]))
    s = special.expit(rng.choice([-12, 0, 4]) + rng.choice([-1, 0.03, 1, 6, 40]) * special.logit(s))
    w = rng.lognormal(0, seed % 3, len(y))
    report = fr.evaluate(label=y, score=s, weight=w, metrics=NAMES)
    for name, definition in DEFINITIONS.items():
        assert report[name].value == pytest.approx(definition(y, s, w), rel=1e-7, abs=1e-8), name


@pytest.mark.parametrize("clustered", [False, True])
def test_standard_errors_are_those_of_the_influences(clustered):
    (y, s), w = naive.log(60), np.random.default_rng(0).lognormal(size=60)
    user, other = np.arange(60) // 2, s.round(1).clip(0.1, 0.9)
    report = fr.evaluate(
        label=y, score={"a": s, "b": other}, weight=w, cluster=user if clustered else None, metrics=NAMES[:2]
    )
    share = np.bincount(2 * user + y, w)[2 * user + y] / np.bincount(y, w)[y]
    for name in NAMES[:2]:
        a, b = (naive.influences(DEFINITIONS[name], y, score, w) for score in (s, other))
        if clustered:
            a, b = (np.bincount(user, influence / (1 - share)) * (29 / 30) ** 0.5 for influence in (a, b))
        assert report.get(name, model="a").se == pytest.approx(np.linalg.norm(a), rel=1e-4)
        assert report.diff(name, "b").se == pytest.approx(np.linalg.norm(b - a), rel=1e-3)


@pytest.mark.parametrize("limit", [None, "1MB"])
def test_each_slice_has_its_own_fit_or_its_reason(limit):
    y, s = naive.log(90_000)
    site = np.minimum(np.arange(len(y)) // 20, 4)
    s = np.select([site == 0, site == 1, site == 2], [0.2 + 0.5 * y, 0.3, s**9], s)
    y = y * (site != 3)
    report = fr.evaluate(label=y, score=s, by=site, metrics=NAMES, memory_limit=limit)
    slopes = [report.get("calibration_slope", where={"by": key}) for key in range(5)]
    assert [np.isnan(one.value) and "parts perfectly" in one.note for one in slopes] == [True, True, False, True, False]
    for key in (2, 4):
        assert slopes[key].value == pytest.approx(
            slope(y[site == key], s[site == key], np.ones(np.sum(site == key))), rel=1e-8
        )
    nobody = report.get("oe_ratio", where={"by": 3})
    assert (nobody.value, nobody.low) == (0, 0) and nobody.high == pytest.approx(3.7 / s[site == 3].sum(), rel=0.1)


def test_certain_scores_are_clipped_and_counted():
    y, s = naive.log(300)
    s[:3] = 0, 1, 1
    estimate = fr.evaluate(label=y, score=s, metrics="calibration_slope")["calibration_slope"]
    assert estimate.value == pytest.approx(slope(y, s, np.ones(300)), rel=1e-8) and estimate.note.startswith("3 rows")
