"""How a report reads whose models are samples of the rows: two of them, five, or one for each of sixty days."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from scipy.special import expit

import fastroc as fr
from fastroc import cli

ONE = {"label": "y", "score": "p"}
BAD_DAY = "2026-11-20"


@pytest.fixture(scope="module")
def log():
    """On one day the scores are noise in Korea."""
    rng, rows = np.random.default_rng(0), 90_000
    p = expit(rng.normal(-1, 1.5, rows))
    y, country = rng.random(rows) < p, rng.choice(["BR", "KR", "US"], rows)
    day = np.datetime64("2026-11-02") + rng.integers(60, size=rows)
    p = np.where((day == np.datetime64(BAD_DAY)) & (country == "KR"), rng.permutation(p), p)
    arm, group = rng.choice(["control", "treatment"], rows, p=[0.8, 0.2]), rng.choice(list("abcde"), rows)
    return {"y": y, "p": p, "country": country, "day": day, "arm": arm, "group": group}


@pytest.fixture(scope="module")
def days(log):
    return fr.evaluate(log, **ONE, compare="day", baseline="2026-11-02", by="country", also=["psi"])


def block(report, title):
    return next(block for block in str(report).split("\n\n") if block.startswith(title))


def row(text, start):
    return next(line.split() for line in text.splitlines() if line.strip().startswith(start))


def drawn(report, kind, **options):
    return report.plot(kind, Figure().add_subplot(), **options)


def test_two_samples_show_their_own_rows(log):
    report = fr.evaluate(log, **ONE, compare="arm", by="country", also=["psi", "selection_rate"])
    control, korea = log["arm"] == "control", log["country"] == "KR"
    assert (
        f"Samples: treatment ({(~control).sum():,} rows) against the baseline control ({control.sum():,} rows)"
        in str(report)
    )
    sizes = [f"{rows.sum():,}" for arm in (control, ~control) for rows in (arm & korea, arm & korea & log["y"])]
    assert row(block(report, "By slice: AUC"), "KR")[1:5] == sizes
    assert row(block(report, "By slice: treatment"), "KR")[1:3] == sizes[2:] and "By slice: control" not in str(report)
    assert all(title in block(report, "treatment minus control") for title in ("Prevalence", "Selection rate"))
    assert "model" not in str(report).lower()


def test_five_samples_get_a_row_each(log):
    changed = log | {"p": np.where(log["group"] == "d", log["p"] ** 3, log["p"])}
    report = fr.evaluate(changed, **ONE, compare="group", cutoff=0.4, also=["selection_rate"])
    assert " ".join(row(block(report, "By sample"), "c ")[3:6]) == str(report.get("auc", model="c"))
    assert "The cut-off is 0.4 in every sample" in str(report)
    tables = [text for text in str(report).split("\n\n") if text.startswith("Each sample minus a")]
    verdicts = [line for text in tables for line in text.splitlines() if re.search("(better|worse|lower|higher)", line)]
    assert {line.split()[0] for line in verdicts} == {"d"}
    assert all(words in " ".join(verdicts) for words in ("Sensitivity worse", "Selection rate lower"))


def test_sixty_days_stay_short_and_point_at_the_bad_one(days):
    assert len(str(days).splitlines()) < 200 and "59 from 2026-11-03 to 2026-12-31" in str(days)
    assert all(row(block(days, "By sample"), day) for day in ("2026-11-02", BAD_DAY, "2026-12-31"))
    differences = block(days, "Each sample minus")
    assert "AUC worse" in " ".join(row(differences, BAD_DAY)) and "AUC is worse in 1." in differences
    worst = block(days, "The 8 worst of 177").splitlines()[2].split()
    assert worst[:2] == [BAD_DAY, "KR"]
    assert float(worst[6]) == pytest.approx(days.diff("auc", BAD_DAY, where={"country": "KR"}).value, abs=5e-4)


def test_slices_of_many_samples_are_adjusted_over_all_of_them(days):
    table = days.table("slice_diffs").to_pandas().query("metric == 'auc'")
    assert float(block(days, "The 8 worst of 177").splitlines()[2].split()[-1]) == pytest.approx(
        177 * table.p_value.min(), rel=0.06
    )


def test_many_days_are_drawn_as_a_line_and_few_of_them_as_curves(days):
    ax = drawn(days, "samples", metric="log_loss")
    assert list(ax.lines[0].get_ydata()) == [days.get("log_loss", model=day).value for day in days.models]
    assert ax.collections and "2026-11-02 to 2026-12-31" in ax.get_xlabel()
    ax = drawn(days, "roc")
    assert [text.get_text()[:10] for text in ax.get_legend().texts[:3]] == ["2026-11-02", BAD_DAY, "2026-12-31"]
    assert "3 of 60 samples" in ax.get_title("left")
    assert drawn(days, "roc", model="2026-12-01").get_legend().texts[0].get_text().startswith("2026-12-01")


def test_a_metric_by_day_is_a_line_for_each_sample(log):
    report = fr.evaluate(log, **ONE, compare="arm", by="day", metrics=["auc"])
    ax = drawn(report, "slices")
    lines = {line.get_label(): line.get_ydata() for line in ax.lines}
    assert len(ax.collections) == 2 and len(lines["control"]) == 60
    assert lines["treatment"][18] == report.get("auc", model="treatment", where={"day": BAD_DAY}).value


def test_each_samples_confusion_table_is_shaded_by_its_own_rows(log):
    for mesh in drawn(fr.evaluate(log, **ONE, compare="arm"), "confusion").collections:
        np.testing.assert_allclose(mesh.get_array().sum(axis=1), 1)


def test_the_default_cutoff_is_left_out_for_all_samples_or_for_none(log):
    timid = log | {"p": np.where(log["group"] == "a", log["p"], log["p"] / 3)}
    assert "Left out" not in str(fr.evaluate(timid, **ONE, compare="group", filter="group=a,b"))
    assert "Left out: the confusion" in str(fr.evaluate(timid, **ONE, compare="group"))


def test_a_miss_gives_the_rows_of_both_samples(days, log):
    rows = [((log["day"] == np.datetime64(day)) & (log["country"] == "KR")).sum() for day in (BAD_DAY, "2026-11-02")]
    with pytest.raises(
        fr.RequirementFailed, match=rf"{BAD_DAY} has .* country=KR \({rows[0]} rows against {rows[1]} of 2026-11-02\)"
    ):
        days.require("auc.diff.high>=0", slices=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [2, 4, 25])
@pytest.mark.parametrize("options", [{}, {"ci": None}, {"metrics": ["psi"]}, {"metrics": ["tp", "cutoff"]}])
def test_tiny_samples_with_marked_up_names(count, options, tmp_path):
    names = np.array([f"<b>$\\x{{{place}$" for place in range(count)])
    rows = np.arange(3 * count)
    report = fr.evaluate(label=rows % 4 == 0, score=(rows % 7) / 7, compare=names[rows // 3], by=rows % 5, **options)
    report.save(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "<b>$" not in page and "&lt;b&gt;$" in page and names[0] in str(report)


def test_the_guides_command_names_the_broken_device(tmp_path, monkeypatch):
    guide = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    (_, makes_log), (_, command), *_ = re.findall(r"^```(python|sh)\n(.*?)^```", guide, re.DOTALL | re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    exec(makes_log, {})
    done = CliRunner().invoke(cli.main, shlex.split(command.replace("\\\n", ""))[1:])
    assert done.exit_code == 1 and "device=tv" in done.output and "device=pc" not in done.output
    assert "Samples: 2026-12-28" in (tmp_path / "report.html").read_text()
