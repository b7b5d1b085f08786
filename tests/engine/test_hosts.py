"""The engine where users run it: on threads, after a fork, and with a cache that cannot be trusted."""

import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest

import fastroc as fr
from fastroc.engine import progress
from tests import naive

# One small kernel stands for them all.
PROGRAM = """
import numpy as np
from fastroc.engine.progress import compile_notice
from fastroc.inputs.categorical import code_integers
with compile_notice():
    print(code_integers(np.array([7, 8, 7])).codes)
"""


def auc(seed):
    y, s = naive.log(200_000, seed=seed)
    return fr.evaluate(label=y, score=s, metrics="auc")["auc"].value


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_forks_and_joblib():
    expected = [auc(seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(auc, range(3))) == expected
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(auc, range(3)).get(timeout=120) == expected
    y, s = naive.log(200_000)
    reports = joblib.Parallel(2)(joblib.delayed(fr.evaluate)(label=y, score=s, metrics="auc") for _ in range(2))
    assert [report["auc"].value for report in reports] == expected[:1] * 2


def start(cache, prelude=""):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(cache)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", prelude + PROGRAM], env=environment, **pipes)


def compiled(child):
    out, errors = child.communicate(timeout=120)
    assert out == "[0 1 0]\n", errors
    return "compiling" in errors


def test_two_first_runs_at_once_and_a_damaged_cache(tmp_path):
    assert any([compiled(child) for child in [start(tmp_path), start(tmp_path)]])  # noqa: C419 (both must end)
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert compiled(start(tmp_path))
    assert not compiled(start(tmp_path))


@pytest.mark.parametrize("named", [True, False])
def test_no_folder_is_writable(tmp_path, named):
    refuse = (
        "import pathlib, tempfile\n"
        "def refuse(*_, **__): raise PermissionError\n"
        "tempfile.TemporaryFile = pathlib.Path.mkdir = refuse\n"
    )
    assert compiled(start(tmp_path if named else "", refuse)) and not list(tmp_path.rglob("*.nbc"))


def test_progress_shows_rows_once_a_job_is_slow(capsys, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 0.01)
    with progress.showing(True):
        progress.stage("Reading", 5_000)
        time.sleep(0.3)
        progress.advance(1_234)
    shown = capsys.readouterr()
    assert "1,234 rows" in shown.err and not shown.out
