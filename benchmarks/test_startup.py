"""What a user waits for before any row is read: imports, and the first compilation."""

import os
import subprocess
import sys

import polars as pl
import pytest

from benchmarks import logs
from benchmarks.conftest import FIGURES, LEAST_ROUNDS, best_time, race

FIRST_USES = {
    "demo": None,
    "standard report": "--label y --score new",
    "weights and slices": "--label y --score old --weight w --by site",
    "two models, clusters, bootstrap": "--label y --score old --score new --cluster user --ci bootstrap",
    "cut-off rule": "--label y --score new --cutoff youden",
    "three classes": "--label grade --proba 0=p0 --proba 1=p1 --proba 2=p2",
    "random folds": "--label y --score new --folds 10",
    "rare positives, two models, users, slices": "--label rare --score old --score new --cluster user --by site",
    "points and calibration": "--label y --score new --also recall@fpr=0.01 --also calibration_slope",
    "two samples": "--label y --score new --compare flagged --also psi",
    "past the memory limit": "--label y --score new --memory-limit 1MB",
}


def python(*arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(
        [sys.executable, *arguments], env=inherited | environment, capture_output=True, text=True, check=True
    )
    return done.stdout


def test_small_file(tmp_path):
    pl.DataFrame(logs.production(1000)).write_csv(path := tmp_path / "log.csv")
    script = (
        f"import pandas, sklearn.metrics as m; t = pandas.read_csv({str(path)!r}); print(m.roc_auc_score(t.y, t.new))"
    )
    race(
        "the whole command on a small CSV file",
        lambda: python("-m", "fastroc", "eval", path, "--label", "y", "--score", "new"),
        {"pandas + scikit-learn": lambda: python("-c", script)},
        1,
        agree=lambda ours, theirs: f"{float(theirs):.4f}" in ours,
    )


def test_help():
    seconds, text = best_time(lambda: python("-m", "fastroc", "--help"), rounds=5)
    assert "eval" in text
    FIGURES.append(("`fastroc --help`", f"{seconds:.2f} s", "0.2 s"))


@pytest.mark.parametrize("job", FIRST_USES)
def test_first_use(tmp_path, job):
    log = pl.DataFrame(logs.production(10**5))
    log.with_columns(rare=pl.col("y") * (pl.col("fold") == 0)).write_parquet(path := tmp_path / "log.parquet")
    arguments = ["eval", path, *FIRST_USES[job].split()] if FIRST_USES[job] else ["demo"]
    caches = [tmp_path / f"cache-{number}" for number in range(LEAST_ROUNDS)]
    empty = iter(caches)
    seconds, text = best_time(
        lambda: python("-m", "fastroc", *arguments, NUMBA_CACHE_DIR=str(next(empty))), len(caches)
    )
    assert "AUC" in text
    kernels = len(list(caches[0].rglob("*.nbc")))
    FIGURES.append((f"first use with nothing compiled: {job}", f"{seconds:.1f} s, {kernels} specialisations", "10 s"))
