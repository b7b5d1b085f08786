import subprocess
import sys
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastroc as fr

LOG = {"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.8]}
UUIDS = [uuid.UUID(int=1), uuid.UUID(int=2**127 + 5)]
PERIODS = [pd.Period("2026-01"), pd.Period("2026-02")]
STORED = pa.ExtensionArray.from_storage(pa.uuid(), pa.array([key.bytes for key in UUIDS * 3], pa.binary(16)))


def evaluate(keys, role):
    return fr.evaluate(LOG | {"k": keys}, label="y", score="p", metrics="auc", **{role: "k"})


@pytest.mark.parametrize(
    ("keys", "distinct"),
    [(UUIDS * 2, UUIDS), (STORED[1:5], UUIDS), (PERIODS * 2, PERIODS), (pa.array(pd.Series(PERIODS * 2)), PERIODS)],
)
def test_keys_are_their_text(keys, distinct):
    texts = list(map(str, distinct))
    assert evaluate(keys, "by").table("slices")["k"].to_pylist() == texts == evaluate(keys, "compare").models
    assert evaluate(keys, "by").get("auc", where={"k": distinct[0]}).value == 1
    assert evaluate(keys, "cluster").to_dict() == evaluate([0, 1, 0, 1], "cluster").to_dict()


def test_periods_in_a_file_that_is_read_before_pandas_is_loaded(tmp_path):
    pd.DataFrame(LOG | {"k": PERIODS * 2}).to_parquet(tmp_path / "log.parquet")
    command = [sys.executable, "-m", "fastroc", "eval", tmp_path / "log.parquet", "--label=y", "--score=p", "--by=k"]
    assert "2026-02" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def in_zones(folder, *zones):
    for part, zone in enumerate(zones):
        times = pa.array([0, 10**7] * 2, pa.timestamp("s", zone))
        pq.write_table(pa.table(LOG | {"k": times}), folder / f"{part}.parquet")
    return fr.evaluate(folder, label="y", score="p", metrics="auc", by="k")


@pytest.mark.parametrize("zones", [("UTC", "+00:00"), ("Etc/UTC", "UTC"), ("Asia/Seoul", "+09:00")])
def test_one_zone_under_two_names(tmp_path, zones):
    assert in_zones(tmp_path, *zones).table("slices")["rows"].to_pylist() == [4, 4]


def test_different_zones(tmp_path):
    with pytest.raises(fr.InputError, match="time zones 'UTC', 'Asia/Seoul'"):
        in_zones(tmp_path, "UTC", "Asia/Seoul")


@pytest.mark.parametrize("role", ["by", "compare"])
@pytest.mark.parametrize(
    "keys",
    [
        pa.array([(1, 0, 0), (2, 0, 0)] * 2, pa.month_day_nano_interval()),
        np.array([10**12, 2] * 2, "M8[s]"),
        pa.array([1, 2] * 2, pa.timestamp("s", "Mars/Olympus")),
        [object(), object()] * 2,
    ],
)
def test_what_cannot_be_a_key(keys, role):
    with pytest.raises(fr.InputError, match="column 'k'"):
        evaluate(keys, role)
