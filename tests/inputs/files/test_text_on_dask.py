import gzip

import numpy as np
import pytest

import fastroc as fr


@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz"])
def test_workers_read_text_as_this_process_does(tmp_path, name):
    from distributed import Client, LocalCluster

    rng = np.random.default_rng(0)
    rows = [f'{at % 2},{rng.random() + at % 2 / 4:.6f},"site\n{at % 3}"\n' for at in range(60_000)]
    text = ("y,p,site\n" + "".join(rows)).encode()
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    options = {"label": "y", "score": "p", "by": "site", "metrics": ["auc"]}
    cluster = LocalCluster(host="127.0.0.1", n_workers=1, threads_per_worker=1, dashboard_address=None)
    with cluster, Client(cluster) as client:
        report = fr.evaluate(tmp_path / name, **options, client=client, memory_limit="2MB")
    expected = fr.evaluate(tmp_path / name, **options)
    assert report.rows == 60_000
    for where in (None, {"site": "site\n2"}):
        assert report.get("auc", where=where).value == pytest.approx(expected.get("auc", where=where).value, rel=1e-12)
