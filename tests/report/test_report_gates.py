import contextlib
import random

import pytest

import fastroc as fr
from fastroc.report.gates import parse_rule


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
    assert (rule.metric, rule.diff, rule.field, rule.comparison, rule.bound) == parts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("auc", "put it in quotes"),
        ("auc=0.9", "looks like auc>=0.9"),
        ("auc>nan", "must end in a number"),
        ("auc.lo>0", r"followed by \.low"),
        ("auc.p_value<0.05", r"by \.diff and then"),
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


def test_undefined_fails_overall_but_not_in_a_slice():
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
