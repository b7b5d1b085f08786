"""How metrics at operating points, and those of the calibration line, are shown."""

import numpy as np
import pytest
from scipy.special import expit

import fastroc as fr

ONE = {"label": "y", "score": "p"}


@pytest.fixture(scope="module")
def clicks():
    rng = np.random.default_rng(0)
    p = expit(rng.normal(-5, 1.2, 50_000))
    return {"y": rng.random(len(p)) < p, "p": p, "tied": p.round(2), "site": np.arange(len(p)) % 2}


def block(report, title):
    return next(block for block in str(report).split("\n\n") if block.startswith(title))


def test_rare_positives_get_a_table_of_the_top_scores(clicks, tmp_path):
    report = fr.evaluate(clicks, **ONE)
    lines = [" ".join(line.split()) for line in block(report, "The top scores").splitlines()]
    assert lines[2:5] == [
        f"top {share} {report[f'recall@top={share}']} {report[f'precision@top={share}']}"
        for share in ("0.1%", "1%", "5%")
    ]
    assert "recall@top=1%" in lines[5] and "top" not in block(report, "Metrics")
    for suffix in ("html", "md"):
        report.save(tmp_path / f"r.{suffix}")
        assert "The top scores" in (tmp_path / f"r.{suffix}").read_text()
    assert "The top scores" not in str(fr.evaluate(clicks, **ONE, cutoff="top=1%"))


def test_a_named_point_is_in_every_table_and_stays_among_the_top_scores(clicks):
    report = fr.evaluate(clicks, label="y", score=["tied", "p"], by="site", also=["recall@top=1%", "precision@top=1%"])
    for title in ("Metrics", "p minus tied", "By slice: Sensitivity in the top 1%"):
        assert "Sensitivity in the top 1%" in block(report, title)
    assert "top 1% " in block(report, "The top scores") and "top 5%" not in block(report, "Metrics")


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("recall@fpr=0.01", "Sensitivity at FPR 0.01"),
        ("precision@top=500", "Precision in the top 500"),
        ("f1@cutoff=0.03", "F1 at cut-off 0.03"),
        ("recall@specificity=0.9", "Sensitivity at specificity 0.9"),
        ("cutoff@top=1%", "Cut-off for the top 1%"),
    ],
)
def test_points_are_put_in_words(clicks, name, title):
    assert f"  {title}  " in str(fr.evaluate(clicks, **ONE, metrics=[name]))


def test_the_cutoff_of_a_point_can_be_copied(clicks):
    report = fr.evaluate(clicks, **ONE, metrics=["cutoff@fpr=0.01"], by="site")
    assert f"The cut-off at FPR 0.01 is exactly {report['cutoff@fpr=0.01'].value!r}" in str(report)
    assert repr(report.get("cutoff@fpr=0.01", where={"site": 1}).value) in block(report, "By slice")
    tied = fr.evaluate(clicks, label="y", score="tied", metrics=["cutoff@fpr=0.01"])
    assert block(tied, "Metrics").split()[-1] == repr(tied["cutoff@fpr=0.01"].value)


def test_notes_on_ties_do_not_flood_the_report(clicks):
    standard = fr.evaluate(clicks, label="y", score="tied")
    assert "tied" in standard["recall@top=1%"].note and "scores tied at" not in str(standard)
    assert "interpolated among tied scores" in block(standard, "The top scores")
    names = [f"recall@fpr={rate}" for rate in (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.3)]
    notes = block(fr.evaluate(clicks, label="y", score="tied", metrics=names), "Notes")
    assert notes.count("scores tied at") == 3 and "4 more notes like the last" in notes


@pytest.mark.parametrize(
    ("name", "slopes", "shifts"),
    [
        ("calibration_slope", (-0.5, 3), (0, 0)),
        ("calibration_intercept", (1, 1), (-2, 1)),
        ("oe_ratio", (1, 1), (-2, 1)),
    ],
)
def test_the_worst_slices_are_those_furthest_from_the_ideal_on_either_side(name, slopes, shifts):
    rng, site = np.random.default_rng(1), np.arange(60_000) % 30
    x = rng.normal(-1, 1, len(site))
    slope, shift = np.ones(30), np.zeros(30)
    slope[[17, 23]], shift[[17, 23]] = slopes, shifts
    y = rng.random(len(x)) < expit(slope[site] * x + shift[site])
    worst = block(fr.evaluate(label=y, score=expit(x), by=site, metrics=[name]), "The 8 worst")
    assert [line.split()[0] for line in worst.splitlines()[2:4]] == ["17", "23"]


def test_a_default_point_must_be_named_to_be_checked_in_slices(clicks):
    with pytest.raises(fr.InputError, match=r"only for all rows\. For slices, name it"):
        fr.evaluate(clicks, **ONE, by="site").require("recall@top=1%>0.01", slices=True)
