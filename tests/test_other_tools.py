"""Results as other tools take them, and the surroundings that the command runs in."""

import errno
import json
import re
import sys
import time
from types import SimpleNamespace
from unittest import mock

import click
import numpy as np
import pytest
from click.testing import CliRunner

import fastroc as fr
from fastroc import cli
from fastroc.engine import progress

Y = np.arange(60) % 2
P = np.random.default_rng(0).random(60) * 0.7 + 0.3 * Y


def test_flat_keys_are_plain_and_distinct():
    models = ["a b", "a_b", "a/b", "..", "모델", "x" * 300, "x" * 301, "rows"]
    metrics = ["auc", "recall@fpr=0.01", "precision@top=1%", "precision@top=1", "pauc@0.1"]
    report = fr.evaluate(label=Y, score={name: np.roll(P, 2 * at) for at, name in enumerate(models)}, metrics=metrics)
    flat = report.to_dict()
    assert all(re.fullmatch(r"[A-Za-z0-9_./-]{1,250}", key) and type(value) is float for key, value in flat.items())
    assert sum(key.count("/") == 1 for key in flat) == len(models) * len(metrics)
    assert flat["a_b/precision_at_top_1pct"] == report.get("precision@top=1%", model="a_b").value
    assert flat["a_b/pauc_at_0.1/diff"] == report.diff("pauc@0.1", "a_b").value
    assert flat["a_b/auc/diff/p_value"] == report.diff("auc", "a_b").p_value


def test_a_class_is_not_taken_for_a_bound():
    report = fr.evaluate(label=["low", "high", "mid"] * 4, pred=["low", "high", "low"] * 4, metrics=["f1"])
    flat = report.to_dict()
    assert (flat["f1/low"], flat["f1/class/low"]) == (report["f1"].low, report.get("f1", cls="low").value)


def test_figures_act_as_numbers():
    report = fr.evaluate(label=Y, score={"old": P.round(1), "new": P}, cutoff="youden")
    old, new, gain = report.get("auc", model="old"), report.get("auc", model="new"), report.diff("auc", "new")
    assert 0.5 < new <= 1 and np.float32(0.5) < new and max(old, new).value == max(old.value, new.value)
    assert (1 - new, 100 * new, new / 2, round(new, 2)) == (
        1 - new.value,
        100 * new.value,
        new.value / 2,
        round(new.value, 2),
    )
    assert new - old == pytest.approx(gain.value) and abs(gain) == abs(gain.value) and -gain == -gain.value
    assert new == new.value and new != old and {new: 1}[report.get("auc", model="new")] == 1
    with pytest.raises(TypeError):
        new + "1"
    cutoff = report.get("cutoff", model="new")
    assert fr.evaluate(label=Y, score=P, cutoff=cutoff)["tp"].value == int(report.get("tp", model="new"))


def test_reset():
    total = fr.Accumulator(label="y", score="p")
    total.update({"y": Y, "p": 1 - P})
    total.reset()
    with pytest.raises(fr.InputError, match="no rows"):
        total.report()
    total.update({"y": Y, "p": P})
    assert total.report().to_dict() == fr.evaluate(label=Y, score=P).to_dict()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("calibration_slop", "calibration_slope"),
        ("f1_score", "f1"),
        ("kapa", "kappa"),
        ("precison", "precision"),
        ("auc_pr", "pr_auc"),
        ("roc-auc-score", "roc_auc"),
        *((typed, None) for typed in ("fdr", "mse", "mce", "map", "aurc", "auprg", "calibration_error", "f2_score_x")),
    ],
)
def test_only_a_misspelled_metric_gets_a_suggestion(typed, meant):
    with pytest.raises(fr.InputError) as refusal:
        fr.evaluate(label=Y, score=P, metrics=[typed])
    assert re.findall(r"Did you mean '(.*?)'", str(refusal.value)) == ([meant] if meant else [])


def test_also_adds_to_the_metrics_and_to_those_of_rules():
    flags = ["table", "5,1", "2,7", "--also", "f2,youden", "--require", "lr_plus>0", "--json"]
    names = {row["metric"] for row in json.loads(CliRunner().invoke(cli.main, flags).stdout)["metrics"]}
    assert {"accuracy", "f2", "youden", "lr_plus"} <= names


def test_a_closed_pipe_on_windows_skips_neither_files_nor_rules(tmp_path, monkeypatch):
    monkeypatch.setattr(click, "echo", mock.Mock(side_effect=OSError(errno.EINVAL, "Invalid argument")))
    flags = ["table", "5,1", "2,7", "--out", str(tmp_path / "report.json"), "--require", "accuracy>0.99"]
    assert CliRunner().invoke(cli.main, flags).exit_code == 1
    assert json.loads((tmp_path / "report.json").read_text())["rows"] == 15


def test_the_bar_in_a_notebook_is_cleared(monkeypatch):
    display = mock.Mock()
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=object())))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    monkeypatch.setattr(progress, "PATIENCE", 0)
    with progress.showing(None):
        progress.stage("Reading", 10)
        deadline = time.monotonic() + 30
        while not display.called and time.monotonic() < deadline:
            time.sleep(0.01)
    *_, shown, cleared = (call.args[0] for call in display.return_value.update.call_args_list)
    assert '<progress value="0" max="10">' in shown["text/html"] and cleared == {"text/plain": ""}
