"""Seeded, random combinations of options on small, awkward logs: each is refused with a reason, or is sound."""

import json
import pickle

import numpy as np
import pytest

import fastroc as fr
from fastroc.estimators.catalog import METRICS

NAMES = [metric.name for metric in METRICS if metric.name != "cost"]
NAMES += ["f2", "pauc@0.3", "f1_micro", "auc_macro", "auc_micro", "gini_weighted", "ks_macro", "npv_weighted"]
NAMES += ["mcc@top=2", "recall@fpr=0.4", "fp@recall=0.5", "f1@precision=0.5", "cutoff@top=50%", "f1_macro@cutoff=0.4"]
RULES = [0.4, "youden", "f1", "cost(fn=2,fp=1)", "precision>=0.9", "sensitivity>=1", "top=30%"]


def arguments(seed):
    rng = np.random.default_rng(seed)
    rows, classes, models = rng.choice([1, 3, 12, 90]), rng.choice([2, 2, 3, 5]), rng.choice([1, 1, 2])

    def maybe(chance, **options):
        return options if rng.random() < chance else {}

    def each(make):
        return {f"m{index}": make() for index in range(models)}

    found = {"label": rng.integers(rng.integers(1, classes + 1), size=rows), "classes": list(range(classes))}
    kind = rng.choice(["score", "score", "proba", "pred"])
    if kind == "score":
        found |= {
            "score": each(lambda: rng.random(rows).round(rng.choice([0, 1, 9]))),
            "positive": rng.integers(classes),
        }
        found |= maybe(0.5, cutoff=RULES[rng.integers(len(RULES))]) | maybe(0.15, direction="lower")
    elif kind == "proba":
        found["proba"] = each(lambda: rng.dirichlet(np.ones(classes), rows))
    if kind == "pred" or ("cutoff" not in found and rng.random() < 0.2):
        found["pred"] = each(lambda: rng.integers(classes, size=rows))
    found = maybe(0.3, positive=0) | found | maybe(0.2, count=rng.integers(1, 40, rows))
    found |= maybe(0.2, weight=rng.exponential(size=rows)) | maybe(0.15, weight={0: 7.5})
    found |= maybe(0.3, cluster=rng.integers(rng.choice([1, 3, 40]), size=rows)) or maybe(0.2, stratify=True)
    found |= (
        maybe(0.3, by=rng.integers(4, size=rows)) | maybe(0.15, folds=rng.integers(3, size=rows)) | maybe(0.05, folds=2)
    )
    found |= maybe(0.6, also=list(rng.choice(NAMES, 2))) | maybe(0.3, metrics=list(rng.choice(NAMES, 2)))
    if "folds" not in found and models == 1:
        found |= maybe(0.5, compare=rng.integers(3, size=rows))
    if kind == "proba" and rng.random() < 0.5:
        found = {name: found[name] for name in found.keys() - {"pred", "positive", "compare", "folds", "stratify"}}
        found |= {"label": rng.random((rows, classes)) < 0.3} | maybe(0.5, cutoff=RULES[rng.integers(len(RULES))])
    return (
        found
        | {"ci": rng.choice(["auto", "bootstrap", "bca", "delong", None]), "resamples": 40}
        | maybe(0.2, memory_limit=1)
    )


def check(seed):
    """Whether the combination gave a report."""
    try:
        report = pickle.loads(pickle.dumps(fr.evaluate(**arguments(seed))))
    except fr.InputError:
        return False
    document = json.loads(report.to_json())
    assert str(report).startswith(f"{report.rows:,} "), seed
    for row in document["metrics"] + document.get("slices", []) + document.get("folds", []):
        assert row["value"] is not None or row["note"] or row["metric"] == "cutoff", (seed, row)
        if row["low"] is not None and row["high"] is not None:
            assert row["low"] < row["high"] and row["method"], (seed, row)
            assert row["value"] is not None or row["metric"] == "cutoff", (seed, row)
    for row in document.get("diffs", []) + document.get("slice_diffs", []):
        if None not in (row["low"], row["high"], row["p_value"]) and "bootstrap" not in row["method"]:
            assert (row["p_value"] < 0.05) == (row["low"] > 0 or row["high"] < 0), (seed, row)
    return True


@pytest.mark.filterwarnings("error")
def test_combinations():
    assert sum(map(check, range(800))) > 300
