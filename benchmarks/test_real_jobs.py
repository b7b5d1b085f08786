"""The jobs that decide a release, from Parquet, with the standard metrics and their intervals.

Their unit is a yardstick: the time for PyArrow to read the label and two scores, and for NumPy to take both AUCs.
"""

import pyarrow.parquet as pq
import pytest

import fastroc as fr
from benchmarks import logs, peers
from benchmarks.conftest import FIGURES, best_time

ROUNDS = 8
TWO_MODELS = {"label": "y", "score": ["old", "new"]}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("clicks") / "log.parquet"
    pq.write_table(logs.with_names_and_weights(logs.clicks(10**7, 10**6)), path)
    yield path
    path.unlink()


def yardstick(path):
    log = pq.read_table(path, columns=["y", "old", "new"])
    y = log["y"].to_numpy()
    return {model: peers.numpy_auc(y, log[model].to_numpy()) for model in ("old", "new")}


@pytest.mark.parametrize(
    ("job", "options", "target"),
    [
        ("two models", {}, 1.4),
        ("with users, countries and class weights", {"cluster": "user", "by": "country", "weight": {0: 10}}, 2.5),
        ("with text ids and row weights", {"cluster": "name", "by": "country", "weight": "w"}, 5),
    ],
)
def test_in_yardsticks(path, job, options, target):
    unit, expected = best_time(lambda: yardstick(path), ROUNDS)
    seconds, report = best_time(lambda: fr.evaluate(path, **TWO_MODELS, **options), ROUNDS)
    if options.get("weight") == "w":
        y, *scores, w = (column.to_numpy() for column in pq.read_table(path, columns=["y", "old", "new", "w"]))
        expected = {model: peers.numpy_weighted_auc(y, s, w) for model, s in zip(expected, scores, strict=True)}
    assert {model: report.get("auc", model=model).value for model in expected} == pytest.approx(expected, rel=1e-9)
    FIGURES.append((job, f"{seconds:.2f} s, {seconds / unit:.2f} yardsticks", f"{target:g}"))


@pytest.mark.parametrize(
    ("job", "options"), [("paired", TWO_MODELS), ("clustered", {"label": "y", "score": "new", "cluster": "user"})]
)
def test_bootstrap_beside_the_closed_form(path, job, options):
    def standard_error(ci):
        report = fr.evaluate(path, **options, metrics=["auc"], ci=ci)
        return (report.diff("auc", "new") if job == "paired" else report["auc"]).se

    unit, expected = best_time(lambda: standard_error("auto"), ROUNDS)
    seconds, se = best_time(lambda: standard_error("bootstrap"), ROUNDS)
    assert se == pytest.approx(expected, rel=0.08)
    FIGURES.append(
        (f"a {job} bootstrap of the AUC", f"{seconds:.2f} s, {seconds / unit:.1f} times its closed form", "3 times")
    )
