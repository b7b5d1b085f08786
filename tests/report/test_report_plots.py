"""The ROC, calibration and decision plots draw the figures of their tables, on axes that suit the log."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

import fastroc as fr
from fastroc.report.drawing.calibration import histogram


def risks(rows, center):
    rng = np.random.default_rng(0)
    p = expit(rng.normal(center, 1.2, rows))
    return {"label": rng.random(rows) < p, "score": p}


@pytest.fixture(scope="module")
def common():
    return fr.evaluate(**risks(600, -1), also=["calibration_slope", "calibration_intercept"])


@pytest.fixture(scope="module")
def rare():
    return fr.evaluate(**risks(60_000, -5.5))


def drawn(report, kind, **options):
    return report.plot(kind, Figure().add_subplot(), **options)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().texts]


def line(ax, name):
    return next(line for line in ax.lines if line.get_label().startswith(name)).get_xydata()


def points(table, x, y):
    return np.column_stack([table[x].to_numpy(), table[y].to_numpy()])


def band_lies_on(ax, table, x):
    corners = {*map(tuple, points(table, x, "low")), *map(tuple, points(table, x, "high"))}
    vertices = set(map(tuple, ax.collections[0].get_paths()[0].vertices))
    return len(vertices) > 40 and vertices <= corners


def test_the_roc_curve_has_its_band_and_the_interval_of_its_area(common):
    ax, auc = drawn(common, "roc"), common["auc"]
    assert legend(ax)[0] == f"score: AUC {auc.value:.3f} [{auc.low:.3f}, {auc.high:.3f}]"
    assert band_lies_on(ax, common.table("roc"), "fpr") and "95% band, pointwise" in legend(ax)
    assert ax.get_xscale() == "linear"


def test_rare_positives_get_a_logarithmic_rate_axis_on_which_a_tie_bends(rare):
    ax = drawn(rare, "roc")
    assert ax.get_xscale() == "log" and ax.get_xlim()[0] < 0.001
    np.testing.assert_array_equal(*line(ax, "chance").T)
    constant = fr.evaluate(label=np.arange(1000) < 20, score=np.full(1000, 0.02))
    diagonal = line(drawn(constant, "roc"), "score")
    assert len(diagonal) > 50 and np.allclose(*diagonal.T)


@pytest.mark.parametrize("kind", ["roc", "decision", "calibration"])
def test_no_band_is_announced_where_none_is_drawn(kind):
    report = fr.evaluate(**risks(600, -1), cluster=np.arange(600) // 3)
    assert not any("band" in entry for entry in legend(drawn(report, kind)))


def test_the_decision_curve(common, rare):
    ax, table = drawn(common, "decision"), common.table("decision")
    np.testing.assert_array_equal(line(ax, "score"), points(table, "threshold", "net_benefit"))
    np.testing.assert_array_equal(line(ax, "treat all"), points(table, "threshold", "treat_all"))
    assert not line(ax, "treat none")[:, 1].any() and band_lies_on(ax, table, "threshold")
    assert -0.1 < ax.get_ylim()[0] < 0 < common["prevalence"].value < ax.get_ylim()[1] < 0.5
    ax = drawn(rare, "decision")
    assert ax.get_xscale() == "log" and ax.get_xlim()[0] < rare["prevalence"].value < ax.get_xlim()[1] < 0.3


def test_each_sample_has_its_own_line_for_treating_all():
    log = risks(2000, -1)
    report = fr.evaluate(**log, compare=np.where(log["score"] > 0.3, "high", "low"))
    starts = [
        line.get_ydata()[0]
        for line in drawn(report, "decision").lines
        if line.get_linestyle() == "--" and len(line.get_ydata())
    ]
    assert starts == pytest.approx([report.get("prevalence", model=name).value for name in report.models], abs=1e-4)


def test_scores_that_are_no_probabilities_have_no_decision_curve():
    with pytest.raises(fr.InputError, match="no decision plot, which needs probabilities"):
        drawn(fr.evaluate(label=[0, 1, 1], score=[-2, 3, 1]), "decision")


def test_the_calibration_plot(common):
    ax, table = drawn(common, "calibration"), common.table("calibration_curve")
    np.testing.assert_array_equal(line(ax, "score"), points(table, "score", "observed_rate"))
    assert band_lies_on(ax, table, "score") and [text.get_text() for text in ax.texts] == ["pos.", "neg."]
    slope, intercept = (common[f"calibration_{name}"].value for name in ("slope", "intercept"))
    assert legend(ax)[0] == f"score: slope {slope:.2f}, intercept {intercept:.2f}"
    assert min(ax.get_yticks()) == 0 > ax.get_ylim()[0]


@pytest.mark.parametrize(("center", "log_scale"), [(-1, False), (-5.5, True)])
def test_the_histogram_is_exact(center, log_scale):
    log, weight = risks(60_000, center), np.arange(60_000) % 3 + 0.5
    (decisions,) = fr.evaluate(**log, weight=weight)._results.decisions.values()
    edges, heights = histogram(decisions, 1, log_scale)
    assert len(edges) > 30
    for bars, rows in zip(heights, (log["label"], ~log["label"]), strict=True):
        shares = np.histogram(log["score"][rows], edges, weights=weight[rows])[0] / weight[rows].sum()
        np.testing.assert_allclose(bars * np.diff(np.log10(edges) if log_scale else edges), shares, atol=1e-9)


def test_the_page_and_the_sheet_have_the_same_plots(rare, tmp_path):
    for suffix in ("html", "svg"):
        rare.save(tmp_path / f"r.{suffix}")
        saved = (tmp_path / f"r.{suffix}").read_text()
        assert all(title in saved for title in ("ROC curve", "Calibration", "Decision curve"))
        assert "Confusion" not in saved
