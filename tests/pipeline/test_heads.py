"""Several labels: each head is what it gives alone, and the averages are scikit-learn's."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from sklearn import metrics as sk

import fastroc as fr
from fastroc import cli
from tests import naive

HEADS = ["hate", "spam", "scam"]
AVERAGED = [f"{name}{average}" for name in ("auc", "f1", "precision") for average in ("", "_micro", "_weighted")]


def close(value, rel=1e-9):
    return pytest.approx(value, rel=rel, nan_ok=True)


def labels(rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random((rows, 1)) < rng.random((rows, 3)) * [0.2, 0.8, 0.05]
    return y, 1 / (1 + np.exp(1.5 - 1.5 * y - 0.7 * rng.normal(size=(rows, 1)) - 0.7 * rng.normal(size=y.shape)))


def columns(y, p):
    return {f"is_{head}": y[:, k] for k, head in enumerate(HEADS)} | {head: p[:, k] for k, head in enumerate(HEADS)}


BY_NAME = {"label": {head: f"is_{head}" for head in HEADS}, "proba": {head: head for head in reversed(HEADS)}}


@pytest.mark.parametrize("extra", ["nothing", "weight", "count", "cluster"])
def test_each_head_is_what_it_gives_alone(extra):
    (y, p), site = labels(6000), np.arange(6000) % 3
    options = {
        "weight": {"weight": p[:, 0] + 1},
        "count": {"count": site + 1},
        "cluster": {"cluster": np.arange(6000) // 9},
    }
    options = options.get(extra, {}) | {
        "by": site,
        "cutoff": "f1",
        "also": ["recall@fpr=0.1", "calibration_slope"],
        "resamples": 50,
    }
    report, alone = (
        fr.evaluate(label=y, proba=p, classes=HEADS, **options),
        fr.evaluate(label=y[:, 1], score=p[:, 1], **options),
    )
    for name in alone.metrics:
        for where in (None, {"by": 2}):
            ours, theirs = report.get(name, cls="spam", where=where), alone.get(name, where=where)
            assert (ours.value, ours.low, ours.high) == close((theirs.value, theirs.low, theirs.high)), name
    assert report.rows == alone.rows and set(report.table("slices")["rows"].to_pylist()) == set(
        alone.table("slices")["rows"].to_pylist()
    )


@pytest.mark.parametrize("limit", [None, "1MB"])
def test_averages_are_those_of_scikit_learn(limit):
    (y, p), w = labels(40_000), np.random.default_rng(1).lognormal(size=40_000)
    p[:, 2] /= 3  # never predicted
    report = fr.evaluate(label=y, proba=p, weight=w, metrics=AVERAGED, memory_limit=limit)
    for average in ("macro", "micro", "weighted"):
        suffix, options = f"_{average}".replace("_macro", ""), {"average": average, "sample_weight": w}
        assert report[f"auc{suffix}"].value == close(sk.roc_auc_score(y, p, **options))
        assert report[f"f1{suffix}"].value == close(sk.f1_score(y, p >= 0.5, **options))
        assert report[f"precision{suffix}"].value == close(sk.precision_score(y, p >= 0.5, zero_division=0, **options))


def test_standard_errors_of_averages_are_those_of_the_rows_influences():
    (y, p), w = labels(400), np.ones(400)
    other = np.clip(p + np.random.default_rng(2).normal(0, 0.1, p.shape), 0.01, 0.99)
    report = fr.evaluate(label=y, proba={"a": p, "b": other}, metrics="auc,auc_micro,auc_weighted,log_loss")
    definitions = {
        "auc": lambda y, p, w: np.mean([naive.auc(y[:, k], p[:, k], w) for k in range(3)]),
        "auc_weighted": lambda y, p, w: np.average([naive.auc(y[:, k], p[:, k], w) for k in range(3)], weights=w @ y),
        "auc_micro": lambda y, p, w: naive.auc(y.ravel(), p.ravel(), w.repeat(3)),
        "log_loss": lambda y, p, w: np.average(-np.log(np.where(y, p, 1 - p)).mean(axis=1), weights=w),
    }
    for name, definition in definitions.items():
        a, b = (naive.influences(definition, y * 1, scores, w) for scores in (p, other))
        assert report.get(name, model="a").se == pytest.approx(np.linalg.norm(a), rel=0.06), name
        assert report.diff(name, "b").se == pytest.approx(np.linalg.norm(b - a), rel=0.06), name


@pytest.mark.parametrize("options", [{}, {"count": np.arange(50_000) % 9 + 1}], ids=list)
def test_a_label_twice_is_worth_no_more_than_once(options):
    y, p = naive.log(50_000)
    twice, once = fr.evaluate(label=np.c_[y, y], proba=np.c_[p, p], **options), fr.evaluate(label=y, score=p, **options)
    assert [twice[name].se for name in ("auc", "f1", "brier")] == close(
        [once[name].se for name in ("auc", "f1", "brier")]
    )


def test_every_form_of_input(tmp_path):
    y, p = labels(3000)
    options = {"metrics": AVERAGED, "cutoff": {"hate": 0.3, "spam": "youden"}, "resamples": 20}
    expected, frame = fr.evaluate(label=y, proba=p, classes=HEADS, **options), pd.DataFrame(columns(y, p))
    assert [expected.get("cutoff", cls=head).value for head in ("hate", "scam")] == [0.3, 0.5]
    frame.to_csv(tmp_path / "log.csv", index=False)
    lists = pa.table({"y": y.astype(int).tolist(), "proba": p.tolist()})
    pq.write_table(lists.set_column(0, "y", [y.tolist()]), tmp_path / "log.parquet")
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lists.to_pylist())))
    total = fr.Accumulator(**BY_NAME, **options)
    for part in (frame[:1000], frame[1000:]):
        total.update(part)
    frames = {"label": pd.DataFrame(y, columns=HEADS), "proba": pd.DataFrame(p, columns=HEADS)[HEADS[::-1]]}
    for report in (
        *(fr.evaluate(data, **BY_NAME, **options) for data in (frame, tmp_path / "log.csv")),
        *(
            fr.evaluate(data, label="y", proba="proba", classes=HEADS, **options)
            for data in (lists, tmp_path / "log.parquet", tmp_path / "log.jsonl")
        ),
        fr.evaluate(**frames, **options),
        total.report(),
    ):
        naive.assert_same_reports(report, expected)


def test_slices_in_rounds_and_missing_rows():
    y, p = labels(60_000)
    p[::100, 1] = np.nan
    options = {"label": y, "proba": p, "by": np.arange(60_000) % 50, "missing": "drop", "metrics": "auc,auc_micro,f1"}
    whole = fr.evaluate(**options)
    assert whole.dropped == 600
    naive.assert_same_reports(fr.evaluate(**options, memory_limit="2MB"), whole, 1e-7)


def test_the_command_compares_models(tmp_path):
    y, p = labels(2000)
    pd.DataFrame(
        columns(y, p) | {f"new_{head}": p[:, k] + 0.1 * y[:, k] * (1 - p[:, k]) for k, head in enumerate(HEADS)}
    ).to_csv(path := tmp_path / "log.csv")
    flags = [f"--label={head}=is_{head}" for head in HEADS] + [f"--proba=old:{head}={head}" for head in HEADS]
    flags += [f"--proba=new:{head}=new_{head}" for head in HEADS] + ["--cutoff=spam=0.3", "--require=auc.diff.low>0"]
    done = CliRunner().invoke(cli.main, ["eval", str(path), *flags, "--json"])
    assert done.exit_code == 0, done.output
    cutoffs = [row["value"] for row in json.loads(done.stdout)["metrics"] if row["metric"] == "cutoff"]
    assert cutoffs == [0.5, 0.3, 0.5] * 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": np.full((4, 3), 2)}, "0 or 1"),
        ({"proba": np.full((4, 2), 0.5)}, "one entry for each"),
        ({"classes": ["a", "b"]}, "one entry for each"),
        ({"proba": {"a": np.zeros(4), "b": np.zeros(4), "c": np.zeros(4)}}, "takes its names from classes"),
        ({"label": {"a": list("xyxy"), "b": [0, 1, 0, 1], "c": [0, 1, 0, 1]}}, "For the label 'a'"),
        ({"cutoff": {"d": 0.1}}, "no label 'd'"),
        ({"weight": {0: 2}}, "weights by class"),
        ({"compare": [0, 0, 1, 1]}, "compare"),
        ({"pred": [0, 0, 1, 1]}, "neither score nor pred"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(fr.InputError, match=message):
        fr.evaluate(**{"label": np.eye(4, 3), "proba": np.full((4, 3), 0.5)} | change)


def test_margins_with_a_cutoff_for_each_label():
    labels, margins = dict.fromkeys("ab", (1, 1, 0, 0)), np.array([[3, 1, 2, -1]] * 2, float).T
    labels = {head: list(column) for head, column in labels.items()}
    report = fr.evaluate(label=labels, proba=margins, metrics="recall", cutoff={"a": 2.5, "b": 0})
    assert [report.get("recall", cls=head).value for head in "ab"] == [0.5, 1]
