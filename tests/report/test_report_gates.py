import contextlib
import random

import numpy as np
import pytest

import fastroc as fr
from fastroc.report.rules import parse_rule


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (" recall >= .9", ("sensitivity", False, "value", ">=", 0.9)),
        ("f0.5.low>0.2", ("f0.5", False, "low", ">", 0.2)),
        ("pauc@0.1.diff<=-1e-3", ("pauc@0.1", True, "value", "<=", -0.001)),
        ("AUC.diff.p_value<0.05", ("auc", True, "p_value", "<", 0.05)),
    ],
)
def test_rules_are_read(text, parts):
    rule = parse_rule(text)
    assert (rule.subject, rule.diff, rule.field, rule.comparison, rule.bound) == parts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("auc", "put it in quotes"),
        ("auc=0.9", "looks like auc>=0.9"),
        ("auc>nan", "must end in a number"),
        ("auc.lo>0", r"followed by \.low"),
        ("auc.p_value<0.05", r"by \.diff and then"),
        ("auc>90%", "only with .diff"),
        ("auc.diff.p_value<5%", "only with .diff"),
        ("dropped<1%", "only with .diff"),
        ("rows.low>1", "Nothing follows rows"),
        ("auk>0", "Did you mean 'auc'"),
        (["auc>0"], "Cannot read the rule"),
    ],
)
def test_bad_rules(text, message):
    with pytest.raises(fr.InputError, match=message):
        parse_rule(text)


def test_any_text_gives_a_verdict_or_an_input_error(compared):
    rng = random.Random(0)
    pieces = ["auc", "f", "pauc@", "tp", "_macro", ".", ".low", ".diff", ".z", ">", "<=", "=", "0", "0.5", "1e999"]
    pieces += ["%", "rows", ".high"]
    pieces += ["-", " ", "\n", "\x00", "\u0663", "\u00b2", "nan", "9" * 5000, "\ud800"]
    for _ in range(2000):
        left, right = ("".join(rng.choices(pieces, k=rng.randrange(4))) for _ in range(2))
        with contextlib.suppress(fr.InputError, fr.RequirementFailed):
            compared.require(left + rng.choice([">", "<=0.5", ">=0", ""]) + right, slices=True)


def test_the_baseline_is_exempt_and_every_miss_is_listed(compared):
    compared.require("auc>0.8", "auc.diff.low>0", slices=True)
    assert compared.get("auc", model="old").value < 0.8
    with pytest.raises(fr.RequirementFailed) as caught:
        compared.require("auc>0.99", "auc>0.5", "brier<0", slices=True)
    misses = str(caught.value).splitlines()[1:]
    assert len(misses) == 8 and all(": new has 0." in miss for miss in misses)
    assert sum("country=KR" in miss for miss in misses) == 2


def test_undefined_fails_overall_but_not_in_a_small_slice():
    fr.evaluate(label=[1, 0, 0], score=[3, 2, 1], by=["a", "a", "b"]).require("auc>=1", slices=True)
    with pytest.raises(fr.RequirementFailed, match="undefined"):
        fr.evaluate(label=[0, 0], score=[0.1, 0.2]).require("auc<=1")


def test_a_near_miss_is_not_rounded_into_a_pass():
    with pytest.raises(fr.RequirementFailed, match=r"0\.99999999$"):
        fr.from_table([[99_999_998, 1], [0, 1]]).require("accuracy>=1")


def test_rules_that_cannot_be_answered(tiny):
    for rule, message in [("auc.diff>0", "several models"), ("tp.low>0", "not computed"), ("ks>0", "has no ks")]:
        with pytest.raises(fr.InputError, match=message):
            tiny.require(rule)
    with pytest.raises(fr.InputError, match="by="):
        tiny.require("auc>0", slices=True)
    with pytest.raises(fr.InputError, match="ci is none"):
        fr.evaluate(label=[1, 0], score=[2, 1], ci=None).require("auc.low>0")


def test_a_value_without_its_bound_is_a_miss():
    with pytest.raises(fr.RequirementFailed, match=r"the value 1 but no \.low.*one cluster"):
        fr.evaluate(label=[1, 0, 0], score=[3, 2, 1], cluster=["a", "b", "c"]).require("auc.low>=0")


def test_rules_on_the_log():
    report = fr.evaluate(label=[1, 0, 1], score=[0.9, 0.1, np.nan], by=["a"] * 3, missing="drop")
    report.require("rows>=2", "Dropped<=1", slices=True)
    with pytest.raises(fr.RequirementFailed, match=r"rows>2: the log has 2 rows\n.*the log has 1 dropped row"):
        report.require("rows>2", "dropped<=0")


@pytest.mark.parametrize("field", ["value", "low", "high"])
def test_a_percentage_is_of_the_baselines_absolute_value(click_log, field):
    scores = {"old": -click_log["old"], "new": click_log["new"]}
    report = fr.evaluate(label=click_log["y"], score=scores, metrics=["gini"])
    change = 100 * getattr(report.diff("gini", "new"), field) / -report.get("gini", model="old").value
    report.require(f"gini.diff.{field}>{change - 0.01}%")
    with pytest.raises(fr.RequirementFailed, match="against"):
        report.require(f"gini.diff.{field}>{change + 0.01}%")


def test_a_percentage_is_of_each_slices_own_baseline(compared):
    places = [{"country": key} for key in ("BR", "KR", "US")]
    least = min(
        compared.diff("auc", "new", where=at).value / compared.get("auc", model="old", where=at).value for at in places
    )
    compared.require(f"auc.diff>{100 * least - 0.001}%", slices=True)
    with pytest.raises(fr.RequirementFailed, match="country="):
        compared.require(f"auc.diff>{100 * least + 0.001}%", slices=True)
