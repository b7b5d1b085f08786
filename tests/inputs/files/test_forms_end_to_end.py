"""Each form gives the same report here and on Dask, and its columns can be previewed."""

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import fastroc as fr
from fastroc.cli.preview import preview
from tests import naive

WRITERS = {
    "a.txt": lambda frame, path: frame.to_csv(path, sep=" ", index_label=False),
    "a.csv": lambda frame, path: frame.to_csv(path, float_format="{:,}".format),
    "a.json": lambda frame, path: frame.to_json(path, orient="records"),
    "a.xlsx": lambda frame, path: frame.to_excel(path, startrow=2),
    "a.npz": lambda frame, path: np.savez(path, **frame),
}


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(host="127.0.0.1", n_workers=1, threads_per_worker=1, dashboard_address=None)
    with cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("name", WRITERS)
def test_a_form(tmp_path, client, name):
    y, s = naive.log(2000)
    frame = pd.DataFrame({"y": y, "s": (2000 * s).round(3)})
    WRITERS[name](frame, path := tmp_path / name)
    options = {"label": "y", "score": "s", "metrics": "auc", "ci": None}
    expected = fr.evaluate(frame, **options)["auc"].value
    for where in ({}, {"client": client}):
        assert fr.evaluate(path, **options, **where)["auc"].value == expected
    shown = {column.name: column for column in preview([str(path)], header=True, encoding="utf-8")}["s"]
    assert shown.kind == "number" and float(str(shown.values[0]).replace(",", "")) == frame.s[0]
