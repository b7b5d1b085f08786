import json
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import metrics as sk
from sklearn.ensemble import StackingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from fastroc import Holdout, InputError, KFold, RequirementFailed, cross_validate, evaluate

RNG = np.random.default_rng(0)
CODES = RNG.integers(3, size=150)
X = RNG.normal(size=(150, 3)) + np.eye(3)[CODES]
Y3, Y = np.array(["b", "c", "a"])[CODES], np.where(CODES == 0, "yes", "no")
CV = KFold(3)


class Threshold:
    """An estimator that owes nothing to scikit-learn, and has no scores."""

    def fit(self, X, y):
        self.cut = np.mean(X, axis=0)[0]

    def predict(self, X):
        return np.where(np.asarray(X)[:, 0] > self.cut, "yes", "no")


class NeverFitted:
    def fit(self, X, y):
        raise AssertionError("The options were not checked first.")


@pytest.mark.parametrize("positive", ["yes", "no"])
@pytest.mark.parametrize("model", [LogisticRegression(), RidgeClassifier()])
def test_means_match_scikit_learn_for_either_positive_class(model, positive):
    report = cross_validate(model, X, Y, cv=3, positive=positive)
    kappas = cross_val_score(model, X, Y, cv=CV, scoring=sk.make_scorer(sk.cohen_kappa_score))
    assert report["kappa"].value == pytest.approx(kappas.mean())
    assert report["kappa"].se == pytest.approx(kappas.std(ddof=1) * math.sqrt(1 / 3 + 1 / 2))
    assert report["auc"].value == pytest.approx(cross_val_score(model, X, Y, cv=CV, scoring="roc_auc").mean())
    assert report["tp"].value + report["fn"].value == (positive == Y).sum() and not hasattr(model, "coef_")


@pytest.mark.parametrize(
    ("features", "labels"),
    [(sparse.coo_matrix, list), (pd.DataFrame, pd.Series), (pl.DataFrame, pl.Series), (np.ndarray.tolist, np.float32)],
)
def test_the_form_of_the_data_does_not_matter(features, labels):
    y = (Y == "yes").astype(int)
    expected = cross_val_score(LogisticRegression(), X, y, cv=CV, scoring="roc_auc").mean()
    assert cross_validate(LogisticRegression(), features(X), labels(y), cv=CV)["auc"].value == pytest.approx(expected)


def test_a_precomputed_kernel_loses_its_test_columns():
    reports = [
        cross_validate(SVC(kernel=kernel), features, Y, cv=CV, positive="yes")
        for kernel, features in (("precomputed", X @ X.T), ("linear", X))
    ]
    assert reports[0]["auc"].value == pytest.approx(reports[1]["auc"].value)


def test_probabilities_follow_their_classes():
    report = cross_validate(GaussianNB(), X, Y3, cv=CV, classes=["c", "a", "b"])
    assert report["auc"].value == pytest.approx(
        cross_val_score(GaussianNB(), X, Y3, cv=CV, scoring="roc_auc_ovr").mean()
    )
    train, test = np.flatnonzero(Y3[:100] != "a"), np.arange(100, 150)
    report = cross_validate(GaussianNB(), X, Y3, cv=[(train, test)])
    proba = GaussianNB().fit(X[train], Y3[train]).predict_proba(X[test])
    assert report.get("auc", cls="a").value == 0.5
    assert report.get("auc", cls="c").value == pytest.approx(sk.roc_auc_score(Y3[test] == "c", proba[:, 1]))


def test_models_of_different_kinds_share_what_all_have():
    both = cross_validate({"bayes": GaussianNB(), "ridge": RidgeClassifier()}, X, Y3, cv=CV, positive="c")
    alone = cross_validate(GaussianNB(), X, Y3, cv=CV)
    assert both.get("auc", model="bayes").value == pytest.approx(alone.get("auc", cls="c").value)
    plain = Threshold()
    report = cross_validate({"plain": plain, "bayes": GaussianNB()}, X, Y, cv=CV, positive="yes")
    assert report.get("kappa", model="plain").value > 0.2 and not hasattr(plain, "cut")


class Wrapper:
    """Passes every call on to an estimator, as a user's own class might."""

    def __init__(self, inner):
        self.inner = inner

    def fit(self, X, y):
        self.inner.fit(X, y)

    def predict(self, X):
        return self.inner.predict(X)

    def decision_function(self, X):
        return self.inner.decision_function(X)


PAIRWISE = SVC(kernel="linear", decision_function_shape="ovo")


@pytest.mark.parametrize(
    "model",
    [
        PAIRWISE,
        make_pipeline(StandardScaler(), PAIRWISE),
        GridSearchCV(make_pipeline(SVC()), {"svc__decision_function_shape": ["ovo"]}, cv=2),
        StackingClassifier([("bayes", GaussianNB())], PAIRWISE, cv=2),
        Wrapper(make_pipeline(PAIRWISE)),
    ],
)
def test_margins_of_pairs_of_classes_are_refused_however_they_are_wrapped(model):
    with pytest.raises(InputError, match="decision_function_shape='ovr'"):
        cross_validate(model, X, Y3, cv=CV, positive="c")


def test_two_classes_make_one_pair():
    expected = cross_val_score(PAIRWISE, X, Y, cv=CV, scoring="roc_auc").mean()
    report = cross_validate(make_pipeline(PAIRWISE), X, Y, cv=CV, positive="yes")
    assert report["auc"].value == pytest.approx(expected)


@pytest.mark.parametrize(
    "model",
    [
        OneVsRestClassifier(PAIRWISE),
        make_pipeline(SelectFromModel(PAIRWISE, threshold=0), RidgeClassifier()),
        GridSearchCV(PAIRWISE, {"decision_function_shape": ["ovr"]}, cv=2),
    ],
)
def test_a_pairwise_svm_that_does_not_give_the_scores_is_no_obstacle(model):
    def auc(fitted, X, y):
        return sk.roc_auc_score(y == "c", fitted.decision_function(X)[:, 2])

    expected = cross_val_score(model, X, Y3, cv=CV, scoring=auc).mean()
    assert cross_validate(model, X, Y3, cv=CV, positive="c")["auc"].value == pytest.approx(expected)


def test_kappa_needs_no_positive_class():
    expected = cross_validate(GaussianNB(), X, Y, cv=CV, positive="no")["kappa"].value
    assert cross_validate(GaussianNB(), X, Y, cv=CV)["kappa"].value == pytest.approx(expected)


def test_a_holdout_is_an_ordinary_evaluation_whose_columns_follow_the_rows():
    frame = pd.DataFrame(X, columns=["p", "q", "r"]).assign(site=np.arange(150) % 2)
    weight, user = np.linspace(1, 3, 150), np.arange(150) // 2
    ((train, test),) = Holdout().split(X, Y, user)
    score = GaussianNB().fit(frame.iloc[train], Y[train]).predict_proba(frame.iloc[test])[:, 1]
    shared = {"positive": "yes", "cutoff": 0.3}
    expected = evaluate(
        label=Y[test], score=score, weight=weight[test], cluster=user[test], by={"site": test % 2}, **shared
    )
    for by in ("site", {"site": frame.site}):
        report = cross_validate(
            GaussianNB(), frame, Y, cv=Holdout(), groups=user, weight=list(weight), cluster=user, by=by, **shared
        )
        for metric, where in (("auc", None), ("sensitivity", {"site": 1})):
            found, wanted = report.get(metric, where=where), expected.get(metric, where=where)
            assert (found.value, found.low) == pytest.approx((wanted.value, wanted.low))


def test_repeated_holdouts_widen_the_interval_and_leave_the_pooled_value_without_one():
    cv = Holdout(0.2, repeats=6)
    report, accuracies = cross_validate(GaussianNB(), X, Y3, cv=cv), cross_val_score(GaussianNB(), X, Y3, cv=cv)
    assert report["accuracy"].se == pytest.approx(accuracies.std(ddof=1) * math.sqrt(1 / 6 + 1 / 4))
    assert math.isnan(report.get("accuracy", pooled=True).low)


@pytest.mark.parametrize(("cv", "predictions"), [(Holdout(repeats=4), 200), (KFold(3, repeats=4), 600)])
def test_a_row_that_is_tested_again_counts_once(cv, predictions):
    site = np.arange(150) % 2
    tested = np.unique(np.concatenate([test for _, test in cv.split(X, Y)]))
    rows = len(tested)
    report = cross_validate(GaussianNB(), X, Y, cv=cv, positive="yes", by={"site": site})
    assert rows <= 150 and (report.rows, report.predictions) == (rows, predictions)
    for figures in (json.loads(report.to_json()), report.to_dict()):
        assert (figures["rows"], figures["predictions"]) == (rows, predictions)
    for shown in (str(report), report._repr_html_()):
        assert f"{rows} rows, tested in {predictions} predictions" in shown
        assert f"Confusion table, of all {predictions} predictions" in shown
    report.require(f"rows>={rows}")
    with pytest.raises(RequirementFailed, match=f"has {rows} rows"):
        report.require(f"rows>{rows}")
    sizes = {(row["site"], row["rows"], row["positives"]) for row in report.table("slices").to_pylist()}
    in_site = [Y[tested][site[tested] == key] for key in (0, 1)]
    assert sizes == {(key, len(labels), (labels == "yes").sum()) for key, labels in enumerate(in_site)}
    assert {row["rows"] for row in report.table("folds").to_pylist()} == {50}
    assert sum(report[count].value for count in ("tp", "fp", "fn", "tn")) == predictions


def test_rows_that_are_tested_once_have_one_prediction_each():
    report = cross_validate(GaussianNB(), X, Y3, cv=CV)
    assert report.rows == report.predictions == json.loads(report.to_json())["predictions"] == 150
    assert str(report).startswith("150 rows; ")


def test_repeats_count_counted_weightless_and_dropped_rows_once():
    weight = np.r_[np.nan, np.nan, 0, np.ones(147)]
    options = {"count": np.full(150, 2), "weight": weight, "missing": "drop"}
    report = cross_validate(GaussianNB(), X, Y3, cv=KFold(3, repeats=5), **options)
    assert (report.rows, report.predictions, report.dropped) == (294, 5 * 294, 4)


@pytest.mark.parametrize("missing_split", [0, 1])
def test_a_row_whose_prediction_is_missing_once_is_both_evaluated_and_dropped(missing_split):
    class FailsOnLittleData(Threshold):
        def fit(self, X, y):
            super().fit(X, y)
            self.fails = len(X) < 50

        def predict(self, X):
            classes = super().predict(X).astype(object)
            classes[: 3 * self.fails] = None
            return classes

    splits = [(np.arange(40 if split == missing_split else 50), np.arange(50, 150)) for split in (0, 1)]
    report = cross_validate(FailsOnLittleData(), X, Y, cv=splits, missing="drop")
    assert (report.rows, report.predictions, report.dropped) == (100, 197, 3)


def test_groups_reach_any_splitter():
    groups = np.arange(150) % 9
    expected = cross_val_score(GaussianNB(), X, Y3, cv=GroupKFold(3), groups=groups).mean()
    report = cross_validate(GaussianNB(), X, Y3, cv=GroupKFold(3), groups=groups)
    assert report["accuracy"].value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": GaussianNB}, "not an estimator"),
        ({"X": X[1:]}, "X has 149 rows, but y has 150"),
        ({"X": pd.DataFrame(X), "y": pd.Series(Y)[::-1]}, "another order"),
        ({"y": X[:, 0]}, "a class is"),
        ({"weight": [1, 2]}, "weight has 2"),
        ({"cv": 0.2}, "Holdout"),
        ({"cv": iter([])}, "no splits"),
        ({"cv": [([0, 1], [150])]}, "from 0 to 149"),
        ({"cv": [([0, 1], [])]}, "test part 0 is empty"),
        ({"folds": 3}, "Leave out 'folds'"),
        ({"positive": "Yes"}, "Did you mean 'yes'"),
        ({"join": "answers.csv"}, "join"),
        ({"cutoff": 0.3}, "needs the positive class"),
        ({"cutoff": "youden", "positive": "yes"}, "cutoff rule and folds"),
        ({"metrics": ["kapa"]}, "kappa"),
    ],
)
def test_faults_are_refused_before_any_fit(arguments, message):
    with pytest.raises(InputError, match=message):
        cross_validate(**{"model": NeverFitted(), "X": X, "y": Y, **arguments})
