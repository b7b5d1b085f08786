import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import metrics as sk

import fastroc as fr

Y = np.array([1, 0, 1, 0, 1, 0, 1, 0])
P = np.array([1.0001, 1.00005, 0.9, 0.3, -0.00002, -0.0001, 0.6, -0.00005])
CLASSES = np.arange(90) % 3
MARGINS = np.random.default_rng(0).normal(size=(90, 3)) + 2 * np.eye(3)[CLASSES]
GRADES = ["low", "medium", "high"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("role", ["score", "proba"])
def test_a_hair_outside_is_ranked_as_given_and_clipped_for_losses(role, dtype):
    def evaluate(p):
        column = p if role == "score" else np.column_stack([1 - p, p])
        return fr.evaluate(label=Y, **{role: column.astype(dtype)}, also=["ece", "calibration_slope"])

    report, clipped = evaluate(P), evaluate(P.clip(0, 1))
    assert report["auc"].value == sk.roc_auc_score(Y, P) != clipped["auc"].value
    for name in ("log_loss", "brier", "normalized_entropy", "calibration_ratio", "calibration_slope"):
        assert report[name] == clipped[name]
    assert report["ece"].low <= report["ece"].value <= report["ece"].high


def test_further_outside_is_no_probability():
    assert "log_loss" not in fr.evaluate(label=Y, score=P * 1.0001)
    with pytest.raises(fr.InputError, match="not a probability"):
        fr.evaluate(label=Y, proba=np.column_stack([1 - P, P * 1.0001]))


@pytest.mark.parametrize("margins", [MARGINS, MARGINS - 50, (100 * MARGINS).astype(int), 1 / (1 + np.exp(-MARGINS))])
@pytest.mark.parametrize("stacked", [False, True])
def test_margins(margins, stacked):
    proba = dict(enumerate(margins.T)) if stacked else margins
    report = fr.evaluate(label=CLASSES, proba=proba, metrics=["auc", "accuracy", "auc_micro"])
    assert report["auc"].value == pytest.approx(sk.roc_auc_score(np.eye(3)[CLASSES], margins))
    assert report["auc_micro"].value == pytest.approx(sk.roc_auc_score(np.eye(3)[CLASSES], margins, average="micro"))
    assert report["accuracy"].value == np.mean(margins.argmax(axis=1) == CLASSES)
    assert '"calibration"' not in report.to_json()
    for metrics in (None, ["auc", "brier"], ["ece"]):
        with pytest.raises(fr.InputError, match="probabilit"):
            fr.evaluate(label=CLASSES, proba=proba, metrics=metrics)


def graded(codes, grades=GRADES):
    return pd.Categorical.from_codes(codes, grades, ordered=True)


def test_an_ordered_categorical_orders_its_classes(tmp_path):
    predicted = MARGINS.argmax(axis=1)
    frame = pd.DataFrame({"y": graded(CLASSES), "pred": np.array(GRADES)[predicted]})
    frame.to_parquet(tmp_path / "log.parquet")
    options = {"label": "y", "pred": "pred", "metrics": ["kappa_quadratic"]}
    for data, join in ((frame, None), (tmp_path / "log.parquet", None), (frame[["pred"]], frame[["y"]])):
        report = fr.evaluate(data, join=join, **options)
        assert report.classes == GRADES
        assert report["kappa_quadratic"].value == pytest.approx(
            sk.cohen_kappa_score(CLASSES, predicted, weights="quadratic")
        )


def test_an_unused_category_keeps_its_place():
    grades, a, b = [*GRADES, "extreme"], [0, 0, 1, 3, 3, 1], [0, 1, 1, 3, 1, 3]
    report = fr.evaluate(label=graded(a, grades), pred=graded(b, grades), metrics=["kappa_quadratic"])
    expected = sk.cohen_kappa_score(a, b, labels=range(4), weights="quadratic")
    assert report["kappa_quadratic"].value == pytest.approx(expected)


def test_orders_that_contradict_each_other_give_none():
    with pytest.raises(fr.InputError, match="kappa_quadratic cannot be computed"):
        fr.evaluate(label=graded(CLASSES), pred=graded(CLASSES, GRADES[::-1]), metrics=["kappa_quadratic"])


def test_the_order_does_not_move_the_columns_of_proba():
    report = fr.evaluate(label=graded(2 - CLASSES, [2, 1, 0]), proba=MARGINS, metrics=["accuracy", "auc"])
    plain = fr.evaluate(label=CLASSES, proba=MARGINS, metrics=["accuracy", "auc"])
    assert report.classes == [2, 1, 0] and report.to_dict() == pytest.approx(plain.to_dict())


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (["1,1,1", "0,0,1", "0.5,1,1"], {}),
        (["1,1,1", "0,0,1", "2,1,1"], {}),
        (["yes,1,1", "no,0,1", "maybe,1,1"], {"positive": "yes"}),
        (["a,1,1", "b,0,1", "c,1,1"], {"positive": "a", "classes": ["a", "b"]}),
        (["1,1,1", "0,0,1", "1,1,-1"], {"weight": "w"}),
        (["1,1,1", "0,0,1", "1,1,0.5"], {"count": "w"}),
        (["1,1,1", "0,0,1", "1,1,0.5"], {"pred": "w"}),
        (["1,1,1", "0,0,1", "1,x,1"], {}),
        (["1,1,1", "0,0,1", "3,1,1"], {"trials": "w"}),
        (["1,1,0", "0,0,1", "2,1,0"], {"score": None, "proba": {0: "w", 1: "p"}}),
        (["1,1,0", "0,0,1", "1,2,-1"], {"score": None, "proba": {0: "w", 1: "p"}}),
        (["1,1,0", "0,0,1", "1,1,2"], {"label": {"a": "y", "b": "w"}, "score": None, "proba": {"a": "p", "b": "p"}}),
    ],
)
def test_a_bad_cell_is_named_by_file_and_line(tmp_path, rows, options):
    (tmp_path / "log.csv").write_text("\n".join(["y,p,w", *rows]))
    with pytest.raises(fr.InputError, match=r"line 4 of .*log\.csv"):
        fr.evaluate(tmp_path / "log.csv", **{"label": "y", "score": "p", **options})


def test_a_stray_class_in_an_accumulator_and_in_a_stream():
    rows = {"y": [0, 1, 7], "p": [0.1, 0.2, 0.3]}
    with pytest.raises(fr.InputError, match="7 first occurs at row 3"):
        fr.Accumulator(label="y", score="p").update(rows)
    with pytest.raises(fr.InputError, match="but the log has 3"):
        fr.evaluate(pa.table(rows).to_reader(), label="y", score="p")
