"""Bad options are refused with their cause, and no text breaks a parser."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastroc as fr
from fastroc.options import parse_size

Y, S = [1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1]
WORDS = ["f", "1", "0", ".", "e", "9", "-", "youden", "cost(", "fn=", "fp=", ",", ")", "top=", "%", ">=", "precision"]
WORDS += ["auc", "pauc@", "_macro", "_micro", "GB", "i", " ", "inf", "nan", "\x00", "\u0663", "\u00b2"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"score": None}, "nothing to evaluate"),
        ({"pred": Y, "cutoff": 0.3}, "pred and cutoff"),
        ({"cluster": Y, "stratify": True}, "stratify and cluster"),
        ({"count": [1] * 4, "folds": 2}, "count and a number of folds"),
        ({"cutoff": "f1", "folds": 2}, "rule and folds"),
        ({"folds": 5}, "5 folds of 4 rows"),
        ({"folds": 1}, "at least 2"),
        ({"level": 95}, "level"),
        ({"resamples": 10**7}, "1,000,000"),
        ({"ci": "boot"}, "Did you mean 'bootstrap'"),
        ({"metrics": ["auk"]}, "Did you mean 'auc'"),
        ({"metrics": ["tp_macro"]}, "no average"),
        ({"metrics": ["gauc"]}, "needs cluster"),
        ({"metrics": ["cost"]}, "needs the costs"),
        ({"metrics": ["auc_ovo"]}, "give proba"),
        ({"metrics": ["brier"], "direction": "lower"}, "not probabilities"),
        ({"metrics": ["f1"], "score": [4, 3, 2, 1]}, "give a cutoff"),
        ({"cutoff": "top=10"}, "percentage"),
        ({"cutoff": "best"}, "youden"),
        ({"cutoff": {"other": 0.3}}, "no model 'other'"),
        ({"baseline": "other"}, "no model 'other'"),
        ({"weight": {0: -1}}, "weight of class 0"),
        ({"weight": {2: 5}}, "weight names no class"),
        ({"weight": [0] * 4}, "weight or count is zero"),
        ({"memory_limit": "lots"}, "2GB"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(fr.InputError, match=cause):
        fr.evaluate(**{"label": Y, "score": S, **options})


@pytest.mark.parametrize(
    ("table", "cause"), [([[1, 2]], "square"), ([[1], [2, 3]], "square"), ([[1, -1], [0, 1.5]], "whole")]
)
def test_bad_tables(table, cause):
    with pytest.raises(fr.InputError, match=cause):
        fr.from_table(table)


def test_sizes():
    assert list(map(parse_size, ["2GB", "1.5 MiB", "300m", 4096, "1e3"])) == [
        2 * 10**9,
        3 * 2**19,
        3 * 10**8,
        4096,
        1000,
    ]


def test_the_standard_set_says_what_it_leaves_out():
    assert "give a cutoff" in str(fr.evaluate(label=Y, score=[4, 3, 2, 1]))


@settings(derandomize=True, database=None, deadline=None, max_examples=600)
@given(
    st.sampled_from(["cutoff", "metrics", "memory_limit"]),
    st.text() | st.lists(st.sampled_from(WORDS), max_size=8).map("".join),
)
def test_any_text_gives_a_result_or_an_input_error(option, text):
    with contextlib.suppress(fr.InputError):
        assert fr.evaluate(label=Y, score=S, resamples=10, **{option: text}).rows == 4
