import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastroc import InputError, evaluate, from_table

RNG = np.random.default_rng(0)
CODES = RNG.integers(3, size=300)
GUESSES = np.where(RNG.random(300) < 0.6, CODES, RNG.integers(3, size=300))
NAMES = np.array(["low", "mid", "high"])
CANCER = pd.DataFrame([[30, 20], [5, 95]], index=["cancer", "healthy"], columns=["cancer", "healthy"])


def cells(report):
    return report.table("confusion").select(["actual", "predicted", "count"]).to_pylist()


@pytest.mark.parametrize("margins", [None, "All", "Gesamt"])
@pytest.mark.parametrize(
    ("actual", "predicted"),
    [
        (NAMES[CODES], NAMES[GUESSES]),
        (NAMES[CODES], NAMES[GUESSES % 2]),
        (NAMES[CODES % 2], NAMES[1 + GUESSES % 2]),
        (CODES + 1, GUESSES + 1),
        (CODES == 0, GUESSES == 0),
    ],
)
def test_a_crosstab_gives_the_report_of_its_rows(actual, predicted, margins):
    table = pd.crosstab(actual, predicted, margins=bool(margins), margins_name=margins or "All")
    expected = cells(evaluate(label=actual, pred=predicted))
    for seed in range(3):
        shuffled = table.sample(frac=1, random_state=seed).sample(frac=1, axis="columns", random_state=seed + 5)
        assert cells(from_table(shuffled)) == expected


def test_a_model_that_predicts_one_class():
    table = pd.crosstab(CODES == 0, np.ones(300, bool), margins=True)
    assert from_table(table)["precision"].value == np.mean(CODES == 0)


def test_totals_on_one_side_or_under_two_names():
    with_column = CANCER.assign(n=CANCER.sum(axis="columns"))
    with_both = pd.concat([with_column, with_column.sum().to_frame("Total").T])
    for table in (CANCER.iloc[::-1], with_column, with_both):
        report = from_table(table, positive="cancer")
        assert (report.rows, report["sensitivity"].value) == (150, 0.6)


def test_classes_order_the_labels_or_name_their_numbers():
    options = {"classes": list(NAMES), "metrics": ["kappa_quadratic", "accuracy"]}
    expected = evaluate(label=NAMES[CODES], pred=NAMES[GUESSES], **options)
    for table in (pd.crosstab(NAMES[CODES], NAMES[GUESSES], margins=True), pd.crosstab(CODES, GUESSES).iloc[::-1]):
        assert cells(from_table(table, **options)) == cells(expected)
    grades = [pd.Categorical(NAMES[codes], NAMES, ordered=True) for codes in (CODES, GUESSES)]
    report = from_table(pd.crosstab(*grades).iloc[::-1], metrics=["kappa_quadratic"])
    assert report["kappa_quadratic"].value == pytest.approx(expected["kappa_quadratic"].value)
    assert from_table(pd.crosstab(CODES % 2, GUESSES % 2), classes=[1, 0])["tp"].value == sum(CODES % 2 & GUESSES % 2)


def test_a_frame_without_labels_is_read_by_position():
    assert from_table(pd.DataFrame(CANCER.to_numpy()), classes=[1, 0])["tp"].value == 30
    assert from_table(CANCER.reset_index(drop=True), classes=list(CANCER), positive="cancer")["tp"].value == 30


def test_a_class_that_happens_to_be_a_sum():
    assert from_table(pd.DataFrame(50, ["a", "b"], ["a", "b"])).rows == 200
    tiny = pd.DataFrame([[1, 1, 2], [1, 1, 2], [2, 2, 4]], list("abc"), list("abc"))
    with pytest.raises(InputError, match="'c' in the table is a total or a class"):
        from_table(tiny)
    assert [from_table(tiny, classes=list(names)).rows for names in ("abc", "ab")] == [16, 4]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (CANCER.add_prefix("predicted "), {}, "share no class"),
        (CANCER, {"classes": ["sick", "well"]}, "not among the classes"),
        (CANCER.reset_index(drop=True), {}, "Only one side"),
        (pd.DataFrame(CANCER.to_numpy()).iloc[::-1], {"classes": [1, 0]}, "Only one side"),
        (CANCER.rename_axis(index="Predicted", columns="Actual"), {}, "Transpose"),
        (CANCER.replace(5, np.nan), {}, "0 in an empty cell"),
        (pd.crosstab(CODES, GUESSES, margins=True).drop(1), {}, "not the sum"),
        (pd.crosstab(CODES, GUESSES, margins=True).to_numpy(), {}, "sums of the others"),
        (pd.crosstab([CODES, CODES], GUESSES), {}, "a class is"),
        (pl.DataFrame(CANCER.to_dict("list")), {}, "actual class of each row"),
        (pa.table(CANCER.to_dict("list")), {}, "actual class of each row"),
        (CANCER.to_dict(), {}, "actual class of each row"),
        ([CANCER.iloc[0], CANCER.iloc[1, ::-1]], {}, "actual class of each row"),
    ],
)
def test_a_table_whose_meaning_is_in_doubt_is_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        from_table(table, **options)
