import pickle

import numpy as np
import pandas as pd
import pytest

import fastroc as fr
from fastroc import InputError
from fastroc.inputs.classes import ClassRules
from tests.inputs.loading import load


def log_of(tmp_path, label, *, text=False, pred=None, **options):
    column = {"score": [0.5] * len(label)} if pred is None else {"pred": pred}
    if not text:
        return load(label=label, **column, **options)
    ((role, values),) = column.items()
    (path := tmp_path / "log.csv").write_text(
        "y;x\n" + "".join(f"{y};{x}\n" for y, x in zip(label, values, strict=True))
    )
    return load(path, label="y", **{role: "x"}, **options)


@pytest.mark.parametrize(
    ("label", "options", "names", "positive"),
    [
        ([1, 0], {}, (0, 1), 1),
        ([0], {}, (0, 1), 1),
        ([1.0], {}, (0, 1), 1),
        ([-1], {}, (-1, 1), 1),
        ([False], {}, (False, True), True),
        ([True, False], {"positive": 0}, (False, True), False),
        ([1], {"positive": 2}, (1, 2), 2),
        (["ok"], {"positive": "bad"}, ("bad", "ok"), "bad"),
        (["bad"], {"positive": np.str_("bad")}, ("bad",), "bad"),
        ([1, 0], {"classes": np.array([1.0, 0.0])}, (1, 0), 1),
        ([3, 1, 2], {"classes": [3, 2, 1], "positive": 2}, (3, 2, 1), 2),
        (["b", "a"], {"pred": ["c", "a"]}, ("a", "b", "c"), None),
        (["b", "a"], {"pred": ["c", "a"], "positive": "c"}, ("a", "b", "c"), "c"),
        ([True, False], {"pred": [1, 2]}, (0, 1, 2), None),
        (["a", "A"], {"positive": "A"}, ("A", "a"), "A"),
        ([2, 1], {"positive": "2", "loose": True}, (1, 2), 2),
        ([1], {"positive": "2", "loose": True}, (1, 2), 2),
        ([True, False], {"positive": "false", "loose": True}, (False, True), False),
        (["1", "01"], {"positive": "01", "loose": True}, ("01", "1"), "01"),
        ([0, 1], {"classes": ["1", "0"], "loose": True}, (1, 0), 1),
        (["1.0", " 0", "1", "1,0", "0.0e+00"], {"text": True}, (0, 1), 1),
        (["TRUE", "false", "True"], {"text": True}, (False, True), True),
        (["TRUE", "false"], {"text": True, "pred": [1, 0]}, (0, 1), 1),
        (["10", "9"], {"text": True, "positive": "10"}, (9, 10), 10),
        (["Yes", "NO", "YES ", "No"], {"text": True, "positive": "Yes"}, ("No", "Yes"), "Yes"),
        (["Yes", "No"], {"text": True, "positive": " yes"}, ("No", "Yes"), "Yes"),
        (["YES", "no"], {"text": True, "classes": ["yes", "no"], "positive": "yes"}, ("yes", "no"), "yes"),
        (["a", "A", "b"], {"text": True, "classes": list("aAb"), "positive": "A"}, ("a", "A", "b"), "A"),
        (["NA", "EU"], {"text": True, "classes": ["EU", "NA"], "positive": "NA"}, ("EU", "NA"), "NA"),
        (["1", "1.0", "2E1"], {"text": True, "pred": ["20", "x", "1"]}, ("1", "20", "2E1", "x"), None),
    ],
)
def test_classes_and_the_positive(tmp_path, label, options, names, positive):
    log = log_of(tmp_path, label, **options)
    classes = pickle.loads(pickle.dumps(log.settle()))
    assert repr(classes.names) == repr(names)
    assert classes.positive == (None if positive is None else names.index(positive))
    if positive is not None:
        values = log.batches[0].label.values
        assert np.array_equal(log.rules.is_positive(values, log.layout), classes.index(values) == classes.positive)


@pytest.mark.parametrize(
    ("label", "options", "message"),
    [
        ([1, 2], {}, "positive: one of 1, 2"),
        (["0", "1"], {}, "positive"),
        (["ham", "spam"], {"positive": "Spam"}, "Did you mean 'spam'.*'ham'"),
        ([0, 1], {"positive": "1"}, "Text does not match numbers"),
        ([0], {"positive": "1"}, "Text does not match numbers"),
        ([0, 1, 2], {"positive": 1}, "list them all in classes"),
        ([0, 1, 2], {"classes": [0, 1]}, "2 is not among the classes"),
        ([0, 1], {"classes": [0, 1, 1.0]}, "each class once"),
        ([0, 1], {"classes": "01"}, "must list"),
        ([0, 1], {"positive": [1]}, "a class is"),
        ([0, 1], {"pred": ["0", "1"]}, "text"),
        (["no", "yes"], {"text": True, "pred": [0, 1]}, "text"),
        ([0.25, 1], {"text": True}, "swapped"),
        (["a", "A", "b"], {"text": True, "pred": list("abc")}, "'A', 'a' differ only in case"),
        (["A"], {"text": True, "pred": ["a"], "classes": list("abc")}, "'A' is not among"),
        (range(20_000), {"pred": range(20_000, 40_000)}, "32,768"),
    ],
)
def test_refusals(tmp_path, label, options, message):
    with pytest.raises(InputError, match=message):
        log_of(tmp_path, label, **options).settle()


def test_the_columns_of_probabilities():
    log = load(label=["a", "b"], proba={"c": [0.5, 0], "b": [0, 1], "a": [0.5, 0]})
    order = log.rules.proba_order(log.layout, 3)
    assert order == ("c", "b", "a") and log.settle().index(order).tolist() == [2, 1, 0]
    assert log.rules.proba_columns(log.batches[0].label.values, log.layout, 3).tolist() == [2, 1]
    halves = [[0.5, 0.5]] * 2
    assert repr(load(label=[True, True], proba=halves).settle().names) == "(False, True)"
    for options in ({"label": ["a", "b"]}, {"label": [1, 2]}, {"label": [0, 1], "classes": [0, 1, 2]}):
        with pytest.raises(InputError, match="classes"):
            load(proba=halves, **options).settle()
    with pytest.raises(InputError, match="columns for"):
        load(label=["a"], proba={"a": [1], "b": [0]}, classes=list("abc")).settle()


def test_a_named_class_is_found_as_positive_is():
    classes = load(label=[0, 1], pred=[0, 1], loose=True).settle()
    assert classes.find("0") == 0 and ClassRules(["a"], "a") == ClassRules(("a",), "a")
    with pytest.raises(InputError, match="no class '2'"):
        classes.find("2")


def accuracy(label, columns, *, frame=False, **options):
    """Of a perfect model, whose columns are `{name: class}`."""
    data = {name: [float(value == column) for value in label] for name, column in columns.items()}
    if frame:
        report = fr.evaluate(label=label, proba=pd.DataFrame(data), metrics=["accuracy"], **options)
    else:
        report = fr.evaluate({"y": label, **data}, label="y", proba=list(data), metrics=["accuracy"], **options)
    return report["accuracy"].value


@pytest.mark.parametrize("frame", [False, True])
def test_columns_are_matched_to_classes_by_name_or_not_at_all(frame):
    for label, columns in (
        ([0, 1, 2], {"2": 2, "0": 0, "1": 1}),
        ([1, 2, 3], {"3": 3, "1": 1, "2": 2}),
        (list(range(11)), {f"p({name})": int(name) for name in sorted(map(str, range(11)))}),
        (["cat", "dog"], {"dog": "dog", "cat": "cat"}),
        ([True, False], {"p1": True, "p0": False}),
    ):
        assert accuracy(label, columns, frame=frame) == 1
    for label, columns in (
        ([0, 1, 2], {"c": 2, "a": 0, "b": 1}),
        ([0, 1, 2], {"p1": 0, "p2": 1, "p3": 2}),
        ([1, 2], {"0": 1, "1": 2, "2": 3}),
    ):
        with pytest.raises(InputError, match="in classes"):
            accuracy(label, columns, frame=frame)
        assert accuracy(label, columns, frame=frame, classes=list(columns.values())) == 1
    with pytest.raises(InputError, match="one order"):
        accuracy(["cat", "dog"], {"dog": "dog", "cat": "cat"}, frame=frame, classes=["cat", "dog"])


def test_a_matrix_needs_the_class_zero_to_occur_somewhere():
    rows = np.eye(3)
    with pytest.raises(InputError, match=r"class 0 does not occur.*classes"):
        fr.evaluate(label=[1, 2], proba=rows[:2])
    assert fr.evaluate(label=[1, 2], proba=rows[:2], classes=[1, 2, 3])["accuracy"].value == 1
    total = fr.Accumulator(label="y", proba="p")
    total.update({"y": [1, 2], "p": rows[1:]})
    with pytest.raises(InputError, match="class 0 does not occur"):
        total.report()
    total.update({"y": [0], "p": rows[:1]})
    assert total.report()["accuracy"].value == 1


def test_frames_of_one_column_take_their_classes_from_their_keys():
    frame = pd.DataFrame({"a": [0.0, 1.0], "b": [1.0, 0.0]})
    assert fr.evaluate(label=[0, 1], proba={1: frame[["a"]], 0: frame[["b"]]})["accuracy"].value == 1
