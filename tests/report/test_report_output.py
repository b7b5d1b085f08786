import csv
import errno
import json
import math
import os
import re

import matplotlib
import numpy as np
import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

import fastroc as fr
from fastroc.report import wording


def lines_of(report):
    return [" ".join(line.split()) for line in str(report).splitlines()]


def drawn(report, kind, **options):
    return report.plot(kind, Figure().add_subplot(), **options)


def test_the_printed_report(spam):
    lines = lines_of(spam)
    assert lines[0] == "1,390 rows; 2 classes: ham, spam (positive: spam)"
    assert {"ham 1,203 4", "spam 31 152", "Kappa 0.8825 [0.8372, 0.9151] very good"} <= set(lines)


def test_models_are_printed_side_by_side(compared):
    lines = lines_of(compared)
    assert f"AUC {compared.get('auc', model='old')} {compared.get('auc', model='new')}" in lines
    assert any(line.startswith(f"AUC {compared.diff('auc', 'new').value:+.4f}") and "better" in line for line in lines)


def test_many_slices_show_the_largest_and_the_surely_worst():
    shop = np.repeat(np.arange(300), [400, 2, *[40] * 298])
    y = np.arange(len(shop)) % 2
    score = np.random.default_rng(0).standard_normal(len(y)) + np.where((shop == 1) | (shop == 77), -9, 2) * y
    lines = lines_of(fr.evaluate(label=y, score=score, by=shop))
    assert lines[lines.index("The 8 largest of 300 slices") + 2].startswith("0 400 ")
    assert lines[lines.index("The 8 worst of 300 slices") + 2].startswith("77 40 20 0.000")
    assert len(lines) < 50


def test_a_chosen_cutoff_can_be_copied(click_log):
    report = fr.evaluate(click_log, label="y", score="old", cutoff="youden", ci=None)
    assert repr(report["cutoff"].value) in str(report)


@pytest.mark.parametrize(
    ("figures", "shown"),
    [
        ((0.5, math.nan, math.nan), ("0.5000", "")),
        ((0.000123, 0.0001, 0.00015), ("0.00012", "[0.00010, 0.00015]")),
        ((0.76001, 0.75999, 0.76003), ("0.76001", "[0.75999, 0.76003]")),
        ((math.nan, math.nan, math.nan), ("undefined", "")),
        ((1e300, 0, math.inf), ("1e+300", "[0.0000, inf]")),
    ],
)
def test_numbers_keep_the_digits_that_matter(figures, shown):
    assert wording.with_interval(*figures) == shown


def test_json_is_strict(tmp_path):
    fr.evaluate(label=[0, 0, 0], score=[0.2, 0.5, 0.6]).save(tmp_path / "r.JSON")
    document = json.loads((tmp_path / "r.JSON").read_text(), parse_constant=pytest.fail)
    values = {row["metric"]: row["value"] for row in document["metrics"]}
    assert (document["schema"], document["rows"], values["auc"], repr(values["fp"])) == (1, 3, None, "2")
    assert "roc" not in document and "gains" in document


def test_users_text_stays_text(marked_up, tmp_path):
    for suffix in ("html", "md", "csv", "parquet", "pdf"):
        marked_up.save(tmp_path / f"r.{suffix}")
    assert "\x1b" not in str(marked_up) and "[/bold]" in str(marked_up)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "data:image/svg" in page and "How the intervals were made" in page
    markdown = MarkdownIt().enable("table").render((tmp_path / "r.md").read_text(encoding="utf-8"))
    for html in (page, markdown, marked_up._repr_html_()):
        assert "<script" not in html and all(
            text in html for text in (">&lt;script&gt;", ">_a|b\\x1b[31m<", "$\\oops{$<")
        )
    with open(tmp_path / "r.csv", encoding="utf-8-sig", newline="") as file:
        assert {"'=1+1", "-1"} <= {row["class"] for row in csv.DictReader(file)}
    assert "=1+1" in pq.read_table(tmp_path / "r.parquet")["class"].to_pylist()
    legend = [text.get_text() for text in drawn(marked_up, "roc").get_legend().texts]
    assert any(entry.startswith("_a|b\\x1b[31m: AUC 1.000 [") for entry in legend)


def test_plots_show_the_reports_figures(tiny, compared):
    curve, *_, cutoff = (line for line in drawn(tiny, "roc").lines if len(line.get_xdata()) in (1, 5))
    assert curve.get_xydata().tolist() == [[0, 0], [0, 0.5], [0.5, 0.5], [0.5, 1], [1, 1]]
    assert cutoff.get_xydata().tolist() == [[0.5, 1]]
    assert [text.get_text() for text in drawn(tiny, "confusion").texts] == ["1", "1", "0", "2"]
    axes = drawn(compared, "slices", metric="recall", model="new")
    keys = [label.get_text() for label in axes.get_yticklabels()]
    assert list(axes.lines[0].get_xdata()) == [
        compared.get("tpr", model="new", where={"country": k}).value for k in keys
    ]
    with pytest.raises(fr.InputError, match=r"no folds plot, which needs folds=.*roc, pr"):
        tiny.plot("folds")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options",
    [
        {"label": [0, 0, 0], "score": [0.0, 0.0, 0.0], "by": ["a", "a", "b"]},
        {"label": [1, 0, 1, 0], "score": [math.inf, 1.7e308, -1.7e308, -math.inf], "folds": [0, 0, 1, 1]},
        {"label": list("abab"), "pred": {"x": list("abab"), "y": list("aaab")}, "by": [1, 1, 2, 2], "metrics": ["f1"]},
    ],
)
def test_degenerate_reports_are_drawn_and_settings_stay(options, tmp_path):
    before = matplotlib.rcParams.copy()
    fr.evaluate(**options).save(tmp_path / "r.png")
    assert (tmp_path / "r.png").read_bytes().startswith(b"\x89PNG")
    assert dict.items(matplotlib.rcParams) == dict.items(before)


def test_a_full_disk_leaves_the_old_file(spam, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "r.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"the disk is full.*r\.json"):
        spam.save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_bad_destinations(spam, tmp_path):
    with pytest.raises(fr.InputError, match=r"\.json, \.html"):
        spam.save(tmp_path / "r.docx")
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        spam.save(tmp_path / "no" / "r.md")
    (tmp_path / "r.md").mkdir()
    with pytest.raises(fr.InputError, match="a folder"):
        spam.save(tmp_path / "r.md")


@pytest.mark.parametrize("kinds", [["pred"], ["score"], ["pred", "score"]])
def test_two_predicted_classes_show_kappas_z_and_p(kinds):
    label, pred = ([*[0] * 1207, *[1] * 183], [*[0] * 1203, *[1] * 4, *[0] * 31, *[1] * 152])
    columns = {"pred": pred, "score": [0.1 + 0.8 * flagged for flagged in pred]}
    log = {"label": label, **{kind: columns[kind] for kind in kinds}}
    report = fr.evaluate(**log)
    for shown in (str(report), re.sub("<[^>]*>", " ", report._repr_html_())):
        assert re.search(r"Kappa against chance \(z\)\s+33\.0387\s+2\.3e-239", shown)
    assert "against chance" not in str(fr.evaluate(**log, cluster=[row // 2 for row in range(1390)]))
