"""The passes that a job takes, and slices that are worked on in rounds."""

import numpy as np
import pytest

import fastroc as fr
from fastroc.pipeline import passes, run
from tests import naive


@pytest.fixture(scope="module")
def log():
    (y, a, user), rng = naive.user_log(6_000, 6), np.random.default_rng(1)
    site = np.where(rng.random(len(y)) < 0.2, 17, rng.integers(40, size=len(y)))
    others = {"b": (0.7 * a + 0.3 * rng.random(len(y))).round(2), "c": a**2, "w": rng.exponential(size=len(y))}
    return {"y": y, "a": a, "user": user, "site": site, "app": user % 2, "day": user % 3, **others}


@pytest.fixture
def plans(monkeypatch):
    """The plans that have been run."""
    seen, run_plan = [], passes.run_plan
    for module in (run, passes):
        monkeypatch.setattr(
            module, "run_plan", lambda study, plan, *rest: seen.append(plan) or run_plan(study, plan, *rest)
        )
    return seen


@pytest.mark.parametrize(
    "job",
    [
        {"score": "a", "by": "site"},
        {"score": ["a", "b", "c"], "by": ["site", "app"], "weight": "w", "metrics": "auc,gauc,f1,log_loss"},
        {"score": ["a", "b"], "by": "site", "cutoff": "youden", "resamples": 20, "metrics": "recall,tp,cutoff"},
        {"score": "a", "by": "site", "folds": "day", "metrics": "auc,kappa"},
    ],
    ids=["standard", "models", "rule", "folds"],
)
def test_slices_in_rounds_are_those_of_one_pass(job, log, plans):
    expected = fr.evaluate(log, label="y", cluster="user", **job, memory_limit="4GB")
    assert len(plans) == 1
    report = fr.evaluate(log, label="y", cluster="user", **job, memory_limit="2MB")
    assert len(plans) >= 4  # the one above, one for all rows, and at least two rounds
    naive.assert_same_reports(report, expected, 1e-7)


def test_a_slice_of_the_last_round_is_as_if_evaluated_alone(log, plans):
    job = {"label": "y", "score": "a", "cluster": "user", "metrics": "auc,brier"}
    report = fr.evaluate(log, **job, by="site", memory_limit="2MB")
    assert len(plans) >= 3
    alone = fr.evaluate({name: column[log["site"] == 39] for name, column in log.items()}, **job)
    for name in ("auc", "brier"):
        ours, theirs = report.get(name, where={"site": 39}), alone[name]
        assert (ours.value, ours.low, ours.high) == pytest.approx((theirs.value, theirs.low, theirs.high))


@pytest.mark.parametrize(
    ("job", "starts"),
    [
        ({"metrics": "f1,log_loss"}, []),
        ({"metrics": "auc,average_precision,ks,f1", "ci": None}, ["rank a"]),
        ({"metrics": "auc", "score": ["a", "b"]}, ["rank a", "rank b", "tally"]),
        ({"metrics": "auc", "by": "site"}, ["tally", "rank a", "rank a"]),
        ({"metrics": "tp", "cutoff": "youden", "ci": None}, ["rank a", "tally"]),
        ({"metrics": "calibration_slope"}, ["fit a", "tally"]),
        ({"metrics": "f1@top=5,recall@fpr=0.1"}, ["rank a"]),
        ({"metrics": "gauc", "cluster": "user"}, ["tally", "rank within clusters"]),
        ({"metrics": "f1", "weight": "w", "ci": "bootstrap", "resamples": 20}, ["tally groups to resample 1 "]),
    ],
    ids=str,
)
def test_a_plan_names_the_passes_after_the_first(job, starts, log, plans):
    fr.evaluate(log, **{"label": "y", "score": "a", **job})
    (plan,) = plans
    lines = str(plan).splitlines()
    assert len(lines) == len(starts) and all(map(str.startswith, lines, starts)), lines
