import csv
import json
import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import special

import fastroc as fr
from fastroc.estimators.catalog import lookup
from fastroc.stats import significance

PAIR = {"label": "y", "score": ["old", "new"]}


def calibrated(rate, rows=60_000, sites=3):
    """Two calibrated models, of which the new one is better."""
    rng = np.random.default_rng(0)
    y, noise = rng.random(rows) < rate, rng.standard_normal(rows)
    old, new = (special.expit(special.logit(rate) + gap * (gap * y + noise - gap / 2)) for gap in (0.8, 1.1))
    return {"y": y, "old": old, "new": new, "site": np.char.add("s", (np.arange(rows) % sites).astype(str))}


def section(report, title):
    """The words in each line of the printed section whose title starts so, after the title."""
    block = next(block for block in str(report).split("\n\n") if block.startswith(title))
    return [line.split() for line in block.splitlines()[1:]]


def verdicts(report):
    return {line[0]: line[-1] for line in section(report, "new minus old") if line[-1] in ("better", "worse")}


def drawn(report, kind, **options):
    return report.plot(kind, Figure().add_subplot(), **options)


def test_a_click_model_is_not_shown_at_one_half(tmp_path):
    report = fr.evaluate(calibrated(0.01), **PAIR, by="site")
    report.save(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    for shown in (str(report), page):
        assert not re.search("Kappa|Accuracy|Confusion|Sensitivity(?! in the top)", shown) and "with a cutoff" in shown
    leading = ["AUC", "Average precision", "Normalized entropy", "Calibration ratio"]
    assert re.findall("<strong>(.*?)<", page) == leading
    assert report.get("accuracy", model="new").value > 0.98 and json.loads(report.to_json())["confusion"]
    assert drawn(report, "confusion").texts and drawn(report, "slices", metric="accuracy").lines


def test_a_cutoff_or_a_name_brings_its_metrics_back():
    log = calibrated(0.01)
    assert "Kappa" in str(fr.evaluate(log, **PAIR, cutoff=0.5))
    named = str(fr.evaluate(log, **PAIR, also=["f1"]))
    assert "F1" in named and "Kappa" not in named
    assert "Left out for new" in str(fr.evaluate(log, **PAIR, cutoff={"old": 0.02}))


def test_two_columns_of_probabilities_are_cut_at_one_half_too():
    log = calibrated(0.01)
    assert "Kappa" not in str(fr.evaluate(label=log["y"], proba=np.column_stack([1 - log["new"], log["new"]])))


@pytest.mark.parametrize(("flagged", "shown"), [(1, False), (2, True)])
def test_the_limit_is_a_fifth_of_the_positives(flagged, shown):
    score = np.where(np.arange(100) < flagged, 0.9, 0.1)
    assert ("Kappa" in str(fr.evaluate(label=np.arange(100) < 10, score=score))) == shown


def test_no_verdict_at_a_cutoff_that_nobody_chose():
    log = calibrated(0.4)
    assert set(verdicts(fr.evaluate(log, **PAIR))) == {"AUC", "Average", "Log", "Brier", "Normalized"}
    named = verdicts(fr.evaluate(log, **PAIR, also=["f1"]))
    assert named["F1"] == "better" and "Kappa" not in named
    assert "Kappa" in verdicts(fr.evaluate(log, **PAIR, cutoff=0.5))


def test_a_verdict_allows_for_the_number_of_models():
    y = np.ones(200, int)
    old, new = np.arange(200) >= 14, (np.arange(200) < 195)
    preds = {"old": 1 * old, "new": 1 * new}
    assert verdicts(fr.evaluate(label=y, pred=preds, metrics=["accuracy"])) == {"Accuracy": "better"}
    report = fr.evaluate(label=y, pred=preds | {"copy": 1 * old}, metrics=["accuracy"])
    table = report.table("diffs")
    assert not verdicts(report)
    assert table["p_holm"].to_pylist() == significance.holm(table["p_value"].to_numpy()).tolist()


@pytest.mark.parametrize("sites", [3, 30])
@pytest.mark.parametrize("score", ["new", ["old", "new"]])
def test_every_named_metric_is_in_every_table(score, sites):
    names = ["auc", "ks", "brier", "calibration_ratio", "f2", "tp", "prevalence", "cutoff"]
    report = fr.evaluate(calibrated(0.3, 3000, sites), label="y", score=score, by="site", metrics=names, resamples=20)
    slices = "".join(block for block in str(report).split("\n\n") if "positives  " in block and "site" in block)
    for name in names:
        title = lookup(name).title
        assert title in slices and title in " ".join(map(" ".join, section(report, "Metrics")))
        if score != "new" and name != "cutoff":
            assert title in " ".join(map(" ".join, section(report, "new minus old")))


def test_named_metrics_are_shown_for_each_class():
    report = fr.evaluate(label=list("aabbcc"), pred=list("abbbca"), by=[0, 1] * 3, also=["f2", "lr_minus", "fn"])
    assert all(re.search(f"class  rows.*{title}", str(report)) for title in ("F2", "ratio -", "False negatives"))
    assert "False negatives of c" in str(report)


@pytest.mark.parametrize("score", ["new", ["old", "new"]])
def test_over_prediction_in_one_of_many_slices_is_shown(score):
    log = calibrated(0.02, sites=30)
    log["new"] = np.where(log["site"] == "s29", np.minimum(3 * log["new"], 1), log["new"])
    report = fr.evaluate(log, label="y", score=score, by="site")
    title = "The 8 worst of 30 slices" + (" by Calibration ratio" if score == "new" else ": Calibration ratio")
    assert section(report, title)[1][:3] == ["s29", "2,000", str(log["y"][29::30].sum())]


def test_a_dead_slice_is_the_worst_and_tiny_ones_are_not():
    log = calibrated(0.4, sites=30)
    log["site"][:80] = np.arange(80).astype(str)
    log["new"][(log["site"] == "s29") | (np.arange(60_000) < 80)] = 0.01
    worst = section(fr.evaluate(log, label="y", score="new", by="site", metrics=["f1"]), "The 8 worst")
    assert worst[1][0] == "s29" and all(line[0].startswith("s") for line in worst[1:9])


@pytest.mark.parametrize("score", ["new", ["old", "new"], ["new", "old"]])
def test_the_text_and_the_plot_show_the_same_slices(score):
    log = calibrated(0.3, sites=40)
    log["y"][log["site"] == "s33"] = False
    report = fr.evaluate(log, label="y", score=score, by="site")
    largest, worst = ([line[0] for line in section(report, f"The 8 {kind}")[1:9]] for kind in ("largest", "worst"))
    assert worst[0] == "s33"
    assert {label.get_text() for label in drawn(report, "slices").get_yticklabels()} == {*largest, *worst}


def test_positives_are_unweighted_rows():
    options = {"label": [1, 1, 0, 0], "pred": [1, 0, 0, 1], "by": list("aaab"), "metrics": ["accuracy"]}
    table = fr.evaluate(**options, weight=[5, 5, 1, 1], count=[3, 1, 1, 1]).table("slices")
    assert table.select(["rows", "positives"]).to_pydict() == {"rows": [5, 1], "positives": [4, 0]}
    unnamed = fr.evaluate(label=list("xy"), pred=list("xy"), by=[0, 0], metrics=["accuracy"])
    assert unnamed.table("slices")["positives"].to_pylist() == [None]


def test_a_grade_spans_its_interval():
    assert "moderate-very good" in str(fr.from_table([[18, 2], [3, 17]]))
    assert section(fr.evaluate(label=[1, 0, 1, 0], score=[4, 3, 2, 1], metrics=["auc"]), "Metrics")[1][-1] == "fail-A"


@pytest.mark.filterwarnings("error")
def test_rare_positives_get_logarithmic_axes():
    rare, common = (fr.evaluate(calibrated(rate), **PAIR) for rate in (0.002, 0.3))
    for kind in ("pr", "calibration", "cutoffs"):
        assert (drawn(rare, kind).get_yscale(), drawn(common, kind).get_yscale()) == ("log", "linear")
    assert drawn(rare, "cutoffs").get_xlim()[1] < 0.5 and drawn(rare, "pr").get_ylim()[0] < 0.002


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("score", [np.zeros(50), np.ones(50), np.arange(50.0) - 9, np.geomspace(1e-300, 1, 50)])
def test_degenerate_rare_positives_are_drawn(score, tmp_path):
    fr.evaluate(label=np.arange(50) == 3, score=score).save(tmp_path / "r.png")
    assert (tmp_path / "r.png").read_bytes().startswith(b"\x89PNG")


def test_a_csv_spells_out_control_codes(tmp_path):
    fr.evaluate(label=[1, 0], pred={"a\x1b[2J\r\n\x00": [1, 0]}, metrics=["accuracy"]).save(tmp_path / "r.csv")
    with open(tmp_path / "r.csv", newline="") as file:
        assert [row["model"] for row in csv.DictReader(file)] == [r"a\x1b[2J\r\n\x00"]
