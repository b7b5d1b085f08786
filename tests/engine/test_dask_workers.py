"""A Dask cluster whose first worker has yet to come."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from dask import config
from distributed import Client, LocalCluster

import fastroc as fr
from fastroc.engine import dask


@pytest.fixture
def client():
    options = {"host": "127.0.0.1", "protocol": "tcp", "processes": False, "dashboard_address": None}
    with (
        config.set({"distributed.worker.memory.pause": False}),  # the worker counts this whole process as its own
        LocalCluster(n_workers=0, threads_per_worker=2, memory_limit=10**9, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_tasks_are_sized_for_the_worker_that_joins_later(client):
    with ThreadPoolExecutor(1) as caller:
        pending = caller.submit(dask.DaskBackend, client)
        while not (client.cluster.scheduler.tasks or pending.done()):
            time.sleep(0.005)
        assert not pending.done()
        client.cluster.scale(1)
        backend = pending.result()
    assert (backend.threads, backend.task_bytes(None)) == (2, 10**9 // 2 // 4)


def test_if_no_worker_joins_the_error_says_how_to_start_one(client, monkeypatch, tmp_path):
    monkeypatch.setattr(dask, "WORKER_PATIENCE", 0.05)
    (path := tmp_path / "log.csv").write_text("y,s\n0,0.2\n1,0.7\n")
    with pytest.raises(fr.InputError, match=r"No worker joined.*dask worker"):
        fr.evaluate(path, label="y", score="s", client=client)
