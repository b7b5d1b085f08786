"""100 million and a billion rows, run only with `--large`. Each file has its own rows."""

import json
import shutil
import subprocess
import sys

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastroc as fr
from benchmarks import logs
from benchmarks.conftest import FIGURES, best_time, race

FILE_ROWS = 10**7
TRUE_AUC = 0.76025  # Phi(1 / sqrt 2)
OPTIONS = {"label": "y", "score": "p", "metrics": ["auc"]}
PROGRAM = f"""
import json, sys, time, fastroc as fr
def run(files, limit):
    start = time.perf_counter()
    auc = fr.evaluate(files, **{OPTIONS}, ci="bootstrap", memory_limit=limit)["auc"]
    return time.perf_counter() - start, auc.value, auc.se
run(sys.argv[1], "50MB")
found = min(run(sys.argv[1:], "1.5GB") for _ in range(5 if len(sys.argv) < 20 else 2))
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([*found, int(peak.split()[1]) * 1024]))
"""
REAL_JOB = """
import json, sys, time, fastroc as fr
def run(files, limit):
    start = time.perf_counter()
    options = {"cluster": "user", "by": "country", "weight": {0: 10}}
    report = fr.evaluate(files, label="y", score=["old", "new"], **options, memory_limit=limit)
    return time.perf_counter() - start, report.get("auc", model="new").value, json.loads(report.to_json())["clusters"]
run(sys.argv[1], "100MB")
best = min(run(sys.argv[1:], "1GB" if len(sys.argv) > 2 else None) for _ in range(2))
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([*best, int(peak.split()[1]) * 1024]))
"""
SQL = """
with steps as (select p, sum(y) as pos, count(*) - sum(y) as neg from read_parquet($files) group by p),
ranked as (select pos, neg, sum(neg) over (order by p rows unbounded preceding) as below from steps)
select sum(pos * (below - neg / 2)) / (sum(pos) * sum(neg)) from ranked
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")

    def first(count):
        paths = [folder / f"{index}.parquet" for index in range(count)]
        for index, path in enumerate(paths):
            if not path.exists():
                rng = np.random.default_rng(index)
                y = (rng.random(FILE_ROWS) < 0.3).astype(np.int8)
                pq.write_table(pa.table({"y": y, "p": 1 / (1 + np.exp(0.6 - y - rng.normal(size=FILE_ROWS)))}), path)
        return list(map(str, paths))

    yield first
    shutil.rmtree(folder)


def test_duckdb(files, tmp_path):
    paths, database = files(10), duckdb.connect(config={"memory_limit": "1.5GB", "temp_directory": str(tmp_path)})
    rival = {"DuckDB": lambda: database.execute(SQL, {"files": paths}).fetchone()[0]}
    race("AUC, 100M in 1.5 GB", lambda: fr.evaluate(paths, **OPTIONS, memory_limit="1.5GB")["auc"].value, rival, 10)


def test_dask(files):
    from distributed import Client, LocalCluster

    paths = files(10)
    local, expected = best_time(lambda: fr.evaluate(paths, **OPTIONS)["auc"].value, rounds=3)
    workers = {"host": "127.0.0.1", "n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(**workers) as cluster, Client(cluster) as client:
        fr.evaluate(paths[:1], **OPTIONS, client=client)
        seconds, answer = best_time(lambda: fr.evaluate(paths, **OPTIONS, client=client)["auc"].value, rounds=3)
    assert answer == pytest.approx(expected, rel=1e-12)
    FIGURES.append(
        ("two one-thread Dask workers, 100M", f"{seconds:.2f} s, {seconds / local:.1f} times the local time", "3 times")
    )


def test_growth(files):
    costs = []
    for count in (1, 10, 100):
        done = subprocess.run([sys.executable, "-c", PROGRAM, *files(count)], capture_output=True, check=True)
        seconds, value, se, peak = json.loads(done.stdout)
        assert value == pytest.approx(TRUE_AUC, abs=4 * se + 1e-6)
        costs.append(seconds / (count * FILE_ROWS))
        per_row = f"{costs[-1] * 1e9:.1f} ns a row ({costs[-1] / costs[0]:.1f} times)"
        measured = f"{seconds:.2f} s, {per_row}, {peak / 1e9:.2f} GB resident"
        FIGURES.append(
            (f"AUC with a bootstrap interval, {count * FILE_ROWS:,} Parquet rows in 1.5 GB", measured, "3 times, 2 GB")
        )


def test_growth_of_a_real_job(tmp_path):
    """Two models, users, countries and class weights, with a user for every ten rows. One file has no limit."""
    costs = []
    for count in (1, 20):
        paths, users = [tmp_path / f"{index}.parquet" for index in range(count)], count * FILE_ROWS // 10
        for seed, path in enumerate(paths):
            pq.write_table(logs.clicks(FILE_ROWS, users, seed), path)
        done = subprocess.run([sys.executable, "-c", REAL_JOB, *paths], capture_output=True, check=True)
        seconds, value, clusters, peak = json.loads(done.stdout)
        assert value == pytest.approx(TRUE_AUC, abs=0.002) and clusters == pytest.approx(users, rel=0.05)
        costs.append(seconds / (count * FILE_ROWS))
        per_row = f"{costs[-1] * 1e9:.0f} ns a row ({costs[-1] / costs[0]:.1f} times)"
        measured = f"{seconds:.2f} s, {per_row}, {peak / 1e9:.2f} GB resident"
        FIGURES.append((f"a real job on {count * FILE_ROWS:,} rows", measured, "3 times, 1.5 GB"))
    shutil.rmtree(tmp_path)
