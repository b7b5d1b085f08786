import datetime
import math
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import fastroc as fr


def test_an_estimate_acts_as_its_value(spam):
    recall = spam["recall"]
    assert float(recall) == recall.value == 152 / 183
    assert (f"{recall:.2f}", str(recall)) == ("0.83", "0.8306 [0.7696, 0.8780]")
    assert (spam["kappa"].grade, recall.grade) == ("very good", None)
    assert type(spam["tn"].value) is int and str(spam["tn"]) == "1,203"
    assert "tpr" in spam and "auc" not in spam and "nonsense" not in spam


def test_averages_and_classes():
    report = fr.from_table([[2, 0, 0], [1, 1, 0], [0, 0, 4]], classes=["a", "b", "c"])
    assert report["recall_macro"] == report["recall"]
    assert report["recall"].value == pytest.approx(5 / 6)
    assert (report.get("recall", cls="b").value, report.get("fp", cls="a").value) == (0.5, 1)
    with pytest.raises(fr.InputError, match=r"only per class.*'a', 'b', 'c'"):
        report["tp"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": None}, "several models.*'old', 'new'"),
        ({"model": "neww"}, "Did you mean 'new'"),
        ({"metric": "auk"}, "Did you mean 'auc'"),
        ({"metric": "ks"}, "has no ks.*It has: auc"),
        ({"metric": 3}, "named by text"),
        ({"cls": 2}, "no class 2.*0, 1"),
        ({"cls": 0}, "positive class 1 only"),
        ({"metric": "kappa", "cls": 1}, "no value per class"),
        ({"where": {"land": "KR"}}, "no slice column 'land'"),
        ({"where": {"country": "FR"}}, "'FR'.*'BR', 'KR', 'US'"),
        ({"where": {"country": ["KR"]}}, "'BR', 'KR', 'US'"),
        ({"where": "KR"}, "is a dict"),
    ],
)
def test_what_is_lacking_is_named(compared, arguments, message):
    with pytest.raises(fr.InputError, match=message):
        compared.get(**{"metric": "auc", "model": "new", **arguments})


def test_crossed_slices_are_found_by_key_or_text(click_log):
    report = fr.evaluate(click_log, label="y", score="old", by=["country", "hour"])
    rows = (click_log["country"] == "KR") & (click_log["hour"] == 1)
    for hour in (1, "1", np.int8(1), 1.0):
        found = report.get("prevalence", where={"hour": hour, "country": "KR"})
        assert found.value == pytest.approx(click_log["y"][rows].mean())
    with pytest.raises(fr.InputError, match="a key for each"):
        report.get("auc", where={"hour": 1})


def test_dates_and_missing_keys():
    day = datetime.date(2026, 3, 1)
    report = fr.evaluate(
        pa.table({"y": [1, 0, 0], "p": [1, 1, 0], "day": [day, day, None]}), label="y", pred="p", by="day"
    )
    keys = [day, "2026-03-01", None, math.nan]
    assert [report.get("accuracy", where={"day": key}).value for key in keys] == [0.5, 0.5, 1, 1]
    assert '"day": "2026-03-01"' in report.to_json()


def test_a_difference_turns_round(compared):
    forth, back = compared.diff("auc", "new"), compared.diff("auc", "old", "new")
    assert forth.value == pytest.approx(compared.get("auc", model="new").value - compared.get("auc", model="old").value)
    assert (back.value, back.low, back.z, back.p_value) == (-forth.value, -forth.high, -forth.z, forth.p_value)
    same = compared.diff("auc", "old")
    assert (same.value, same.low, same.high, same.p_value) == (0, 0, 0, 1)


def test_best():
    preds = {"mute": [0] * 6, "timid": [1, 1, 0, 0, 0, 0], "eager": [1, 1, 1, 1, 1, 0], "good": [1, 1, 1, 1, 0, 0]}
    report = fr.evaluate(label=[1, 1, 1, 0, 0, 0], pred=preds)
    choices = [("recall",), ("recall", "tnr"), ("fpr", "recall"), ("precision",)]
    assert [report.best(*metrics) for metrics in choices] == ["eager", "good", "timid", "timid"]
    with pytest.raises(fr.InputError, match="Neither more nor less"):
        report.best("prevalence")


def test_a_pickled_report_is_read_and_printed_without_heavy_imports(compared):
    program = (
        "import pickle, sys; report = pickle.load(sys.stdin.buffer); report.get('auc', model='new'); str(report);"
        "report.to_json(); print(*{'matplotlib', 'jinja2', 'pandas', 'scipy.stats'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], input=pickle.dumps(compared), capture_output=True, check=True
    )
    assert not done.stdout.strip()
