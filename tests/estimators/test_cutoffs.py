"""Cut-off rules, against a search over every score."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastroc as fr
from tests import naive

RULES = {
    "youden": lambda tp, fp, p, n: tp * n - fp * p,
    "f2": lambda tp, fp, p, n: 5 * tp / (4 * p + tp + fp),
    "cost(fp=2,fn=3)": lambda tp, fp, p, n: 3 * tp - 2 * fp,
    "specificity>=0.8": lambda tp, fp, p, n: np.where(5 * fp <= n, tp, -np.inf),
    "recall>=75%": lambda tp, fp, p, n: np.where(4 * tp >= 3 * p, -fp, -np.inf),
    "precision>=0.6": lambda tp, fp, p, n: np.where(2 * tp >= 3 * fp, tp, -np.inf),
    "top=25%": lambda tp, fp, p, n: np.where(4 * (tp + fp) <= p + n, tp + fp, -np.inf),
}


def search(rule, y, s, w=None):
    """The best cut-off, with its tp and fp."""
    scores, tp, fp = naive.curve(y, s, w)
    if rule.startswith("cost"):
        scores, tp, fp = np.r_[np.inf, scores], np.r_[0, tp], np.r_[0, fp]
    worth = RULES[rule](tp, fp, tp[-1], fp[-1])
    if worth.max() == -np.inf:
        return [math.nan] * 3
    best = np.flatnonzero(worth == worth.max())
    best = best[fp[best] == fp[best[0]]][-1]
    return [scores[best], tp[best], fp[best]]


def chosen(rule, y, s, **options):
    report = fr.evaluate(label=y, score=s, cutoff=rule, ci=None, **options)
    return pytest.approx([report[name].value for name in ("cutoff", "tp", "fp")], rel=1e-12, nan_ok=True)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.sampled_from(list(RULES)),
    st.lists(st.tuples(st.integers(0, 1), st.integers(0, 9), st.integers(1, 3)), max_size=25),
)
def test_small_logs_full_of_ties(rule, rows):
    y, s, count = np.array([(0, 4, 1), (1, 5, 1), *rows]).T
    assert search(rule, y, s, count) == chosen(rule, y, s, count=count)


@pytest.mark.parametrize("options", [{}, {"weight": {0: 4}}, {"memory_limit": "2MB"}], ids=str)
@pytest.mark.parametrize("rule", RULES)
def test_large_logs(rule, options):
    y, s = naive.log(300_000, gap=1.5)
    assert search(rule, y, s, np.where(y, 1, options.get("weight", [1])[0])) == chosen(rule, y, s, **options)


def test_slices_take_the_cutoff_as_given():
    y, s = naive.log(2_000)
    ruled = fr.evaluate(label=y, score=s, cutoff="youden", by=np.arange(2_000) % 2)
    given = fr.evaluate(label=y, score=s, cutoff=ruled["cutoff"].value, by=np.arange(2_000) % 2)
    mine, theirs = (report.get("precision", where={"by": 1}) for report in (ruled, given))
    assert (mine.value, mine.low) == (theirs.value, theirs.low) and "optimistic" in mine.note


def test_a_rule_that_no_score_meets_leaves_the_ranking():
    report = fr.evaluate(label=[0, 1, 0], score=[3, 2, 1], cutoff="precision>=0.9")
    assert math.isnan(report["accuracy"].value) and "no score meets" in report["accuracy"].note
    assert (report["auc"].value, report["prevalence"].value) == (0.5, 1 / 3)


def test_flagging_nobody_spares_an_infinite_score():
    report = fr.evaluate(label=[0, 1, 0], score=[math.inf, 2, 1], cutoff="cost(fn=1,fp=9)")
    assert [report[name].value for name in ("cutoff", "fp", "cost")] == [math.inf, 0, 1 / 3]


@pytest.mark.parametrize(("cutoff", "flagged"), [(2**60 + 1, 2), (1.5, 3), ("-inf", 4), (1e300, 0)])
def test_integer_scores_meet_a_cutoff_exactly(cutoff, flagged):
    assert fr.evaluate(label=[1] * 4, score=[2**60 + 2, 2**60 + 1, 2**60, 1], cutoff=cutoff)["tp"].value == flagged


def test_a_difference_from_a_given_cutoff_counts_the_rules_luck():
    y, s = naive.log(3_000)
    best = fr.evaluate(label=y, score=s, cutoff="youden", metrics="recall")
    report = fr.evaluate(label=y, score={"a": s, "b": s}, cutoff={"a": best["cutoff"].value, "b": "youden"})
    assert report.diff("recall", "b").value == 0 and report.diff("recall", "b").se > 0.5 * best["recall"].se
    assert report.get("recall", model="a").method == "Wilson"
