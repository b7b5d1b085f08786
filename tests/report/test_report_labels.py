"""How a report reads whose rows may each have several labels, or none."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

import fastroc as fr

HEADS = ["hate", "spam", "$\\oops{$"]


def draw(rows, shares, center=-1):
    rng = np.random.default_rng(0)
    y = rng.random((rows, len(shares))) < shares
    return {"label": y, "proba": expit(rng.normal(center, 1, y.shape) + 2 * y)}


@pytest.fixture(scope="module")
def heads():
    return draw(4000, [0.05, 0.9, 0.4])


def block(report, title):
    return next(block for block in str(report).split("\n\n") if block.startswith(title))


def drawn(report, kind):
    return report.plot(kind, Figure().add_subplot())


def test_labels_are_called_so_and_listed_with_their_positives(heads, tmp_path):
    report = fr.evaluate(**heads, classes=HEADS, also=["auc_micro"], cutoff="f1", by=np.arange(4000) % 2)
    assert str(report).startswith("4,000 rows; 3 labels: hate, spam") and "class" not in str(report)
    header, *rows = (line.split() for line in block(report, "By label").splitlines()[1:])
    assert header[:3] == ["label", "positives", "AUC"]
    assert [row[1] for row in rows] == [f"{count:,}" for count in heads["label"].sum(axis=0)]
    assert all(words in block(report, "Metrics") for words in ("AUC, macro", "AUC, micro", "mean over the labels"))
    assert repr(report.get("cutoff", cls="spam").value) in str(report)
    assert block(report, "By slice").splitlines()[2].split()[1] == "2,000"
    report.save(tmp_path / "r.pdf")
    assert (tmp_path / "r.pdf").read_bytes().startswith(b"%PDF")


def test_each_label_has_its_curve_and_its_cutoff(heads):
    report = fr.evaluate(**heads, classes=HEADS, cutoff="f1")
    ax = drawn(report, "roc")
    assert [text.get_text().split(":")[0] for text in ax.get_legend().texts[:3]] == HEADS
    marks = [line.get_xydata()[0].tolist() for line in ax.lines if len(line.get_xdata()) == 1]
    np.testing.assert_allclose(marks, [[report.get(name, cls=head).value for name in ("fpr", "tpr")] for head in HEADS])


def test_many_rare_labels():
    report = fr.evaluate(**draw(3000, np.linspace(0.01, 0.05, 30), center=-5))
    assert "The 8 worst of 30 labels" in str(report)
    assert "Accuracy" not in str(report) and "Left out: the confusion table" in str(report)
    ax = drawn(report, "roc")
    assert "10 of 30 labels" in ax.get_title("left") and ax.get_xscale() == "log"


def test_a_miss_says_that_it_is_of_the_mean(heads):
    report = fr.evaluate(**heads, also=["auc_micro"])
    with pytest.raises(fr.RequirementFailed) as failure:
        report.require("auc>0.99", "auc_micro>0.99")
    assert ["mean over the labels" in line for line in str(failure.value).splitlines()[1:]] == [True, False]
    with pytest.raises(fr.InputError, match=r"only per label\. Pass cls= as one of: 0, 1, 2\.$"):
        report["tp"]


def test_a_slice_is_small_if_it_would_lack_a_labels_negatives():
    log, site = draw(5000, [0.995, 0.995]), np.arange(5000) < 100
    log["label"][site] = True
    skipped = []
    fr.evaluate(**log, by=site, metrics=["auc"]).require("auc>0.6", slices=True, on_skip=skipped.append)
    assert "Skipped 1 small slice" in skipped[0]


@pytest.mark.parametrize("metric", ["auc", "auc_macro", "auc_weighted"])
def test_an_average_does_not_hide_a_label_that_is_broken_in_a_slice(metric):
    log, site = draw(6000, [0.2, 0.2, 0.002]), np.arange(6000) % 2
    log["label"][site == 1, 2] = False  # too rare to be missed there
    fr.evaluate(**log, by=site, classes=HEADS, metrics=[metric]).require(f"{metric}>0.7", slices=True)
    log["label"][site == 1, 1] = False
    with pytest.raises(fr.RequirementFailed, match=r"no value for spam where by=1 \(3,000 rows\)"):
        fr.evaluate(**log, by=site, classes=HEADS, metrics=[metric]).require(f"{metric}>0.7", slices=True)
