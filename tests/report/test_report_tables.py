import math

import numpy as np
import pytest
from scipy import stats

import fastroc as fr
from fastroc.results import Cells
from fastroc.stats import significance


def cells_of(table):
    table = np.asarray(table)
    return Cells(tuple(range(len(table))), *np.nonzero(table), table[np.nonzero(table)])


def test_the_tests_match_r(spam):
    tests = {row["test"]: row for row in spam.table("tests").to_pylist()}
    assert tests["kappa"]["statistic"] == pytest.approx(33.038699872892)
    assert tests["chi2"]["statistic"] == pytest.approx(1091.55568929103)
    assert tests["mcnemar"]["p_value"] == pytest.approx(1.10873702097377e-05)
    assert tests["no_information_rate"]["p_value"] == pytest.approx(9.83812667884694e-45, abs=0, rel=1e-6)


@pytest.mark.parametrize("size", [3, 120])
def test_dense_and_sparse_tables_match_the_definitions(size):
    table = np.random.default_rng(size).poisson(0.4, (size, size)) + np.eye(size, dtype=int)
    outcomes, theirs = significance.table_tests(cells_of(table)), stats.chi2_contingency(table, correction=False)
    assert outcomes["chi2"] == pytest.approx((theirs.statistic, theirs.pvalue))
    total = table.sum()
    rows, columns = table.sum(1) / total, table.sum(0) / total
    chance = rows @ columns
    variance = (chance + chance**2 - (rows * columns) @ (rows + columns)) / total
    assert outcomes["kappa"].statistic == pytest.approx((table.trace() / total - chance) / math.sqrt(variance))
    assert len(significance.cross_table(cells_of(table)).counts) == (9 if size == 3 else np.count_nonzero(table))


def test_a_table_without_variety_has_no_tests():
    outcomes = significance.table_tests(cells_of([[5, 0], [0, 0]]))
    assert all(math.isnan(outcomes[test].p_value) for test in ("kappa", "chi2", "mcnemar"))
    assert significance.table_tests(cells_of([[5, 3], [3, 5]]))["mcnemar"] == (0, 1)


def test_weighted_rows_have_no_tests():
    assert fr.evaluate(label=[1, 0, 1], pred=[1, 0, 0], weight=[1, 2, 3]).table("tests").num_rows == 0


def test_holm():
    adjusted = significance.holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    assert adjusted == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.9], nan_ok=True)


def test_the_cross_table():
    cell = fr.from_table([[64, 11], [16, 9]], classes=["no", "yes"]).table("confusion").to_pylist()[2]
    assert [cell.pop(name) for name in ("model", "actual", "predicted")][1:] == ["yes", "no"]
    assert cell == pytest.approx(
        {"count": 16, "chi2": 0.8, "row_share": 0.64, "column_share": 0.2, "total_share": 0.16}
    )


def test_one_class_against_the_rest():
    report = fr.evaluate(label=[1, 2, 3], score=[0.1, 0.6, 0.9], classes=[1, 2, 3], positive=3)
    assert report.table("confusion")["count"].to_pylist() == [1, 1, 0, 1]


def test_curves(tiny):
    roc, pr = tiny.table("roc").to_pydict(), tiny.table("pr").to_pydict()
    assert roc["threshold"] == [math.inf, 0.75, 0.625, 0.5, 0.25]
    assert (roc["fpr"], roc["tpr"]) == ([0, 0, 0.5, 0.5, 1], [0, 0.5, 0.5, 1, 1])
    assert (pr["precision"], pr["recall"]) == ([1, 0.5, 2 / 3, 0.5], [0.5, 0.5, 1, 1])
    lower = fr.evaluate(label=[1, 0], score=[1, 2], direction="lower")
    assert lower.table("roc")["threshold"].to_pylist() == [-math.inf, 1, 2]


def test_bins(tiny):
    gains, calibration = tiny.table("gains").to_pydict(), tiny.table("calibration").to_pydict()
    assert (gains["lift"], gains["cumulative_share"]) == ([2, 0, 2, 0], [0.5, 0.5, 1, 1])
    assert (calibration["mean_score"], calibration["observed_rate"]) == ([0.75, 0.625, 0.5, 0.25], [1, 0, 1, 0])


def test_slice_tables_agree_with_single_figures(compared):
    rows = compared.table("slices").to_pylist()
    assert [row["country"] for row in rows] == sorted(row["country"] for row in rows)
    for row in rows:
        found = compared.get(row["metric"], model=row["model"], cls=row["class"], where={"country": row["country"]})
        assert (row["value"], row["low"]) == pytest.approx((found.value, found.low), nan_ok=True)
    diffs = [row for row in compared.table("slice_diffs").to_pylist() if row["metric"] == "auc"]
    p_values = [compared.diff("auc", "new", where={"country": row["country"]}).p_value for row in diffs]
    assert [row["p_holm"] for row in diffs] == significance.holm(np.array(p_values)).tolist()


def test_classes_within_slices():
    report = fr.evaluate(label=list("abcabc"), pred=list("abcbbc"), by=list("xxxyyy"), metrics=["recall"])
    table = report.table("slices").to_pydict()
    assert table["class"] == [None, "a", "b", "c"] * 2
    assert table["value"] == pytest.approx([1, 1, 1, 1, 2 / 3, 0, 1, 1])


def test_a_slice_column_named_like_a_column_of_the_table():
    data = {"y": [1, 0], "p": [1, 1], "value": ["a", "b"], "by_value": [7, 8]}
    table = fr.evaluate(data, label="y", pred="p", by=["value", "by_value"], metrics=["accuracy"]).table("slices")
    assert [table[name].to_pylist() for name in ("by_by_value", "by_value", "value")] == [["a", "b"], [7, 8], [1, 0]]


def test_a_missing_table_says_what_it_needs(spam):
    with pytest.raises(fr.InputError, match=r"needs by=\. It has: metrics, confusion, tests"):
        spam.table("slices")
    with pytest.raises(fr.InputError, match="Did you mean 'confusion'"):
        spam.table("confusoin")
