import os
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

from fastroc import InputError
from fastroc.inputs.classes import ClassRules
from fastroc.inputs.files.file import Version
from fastroc.inputs.source import open_source

ROWS = 20_000


def write(path, score):
    table = pa.table({"y": np.arange(ROWS) % 2, "s": np.full(ROWS, score)})
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=5000)
    elif path.suffix == ".csv":
        csv.write_csv(table, path)
    elif path.suffix == ".jsonl":
        path.write_text(f'{{"y": 1, "s": {score}}}\n' * ROWS)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table)
    os.utime(path, (score, score))  # a clock may tick too slowly to tell two quick writes apart
    return path


def opened(path):
    (fragment,) = open_source(path, label="y", score="s", rules=ClassRules()).fragments
    return fragment


CHANGES = {
    "replaced": lambda path: os.replace(write(path.with_stem("next"), 0.75), path),
    "overwritten": lambda path: write(path, 0.75),
    "truncated": lambda path: os.truncate(path, 100),
    "removed": os.remove,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.csv", "a.jsonl"])
@pytest.mark.parametrize("batch_rows", [500, 5000])
def test_a_change_is_noticed_within_a_pass_and_between_passes(tmp_path, name, change, batch_rows):
    fragment = opened(path := write(tmp_path / name, 0.25))
    on_worker = pickle.loads(pickle.dumps(fragment.divided(batch_rows)))[-1]
    loaders = fragment.loaders(batch_rows)
    assert set(next(loaders)().scores[0]) == {0.25}
    CHANGES[change](path)
    for rest in (loaders, fragment.loaders(batch_rows), on_worker.loaders(batch_rows)):
        with pytest.raises(InputError, match=r"changed|removed"):
            for loader in rest:
                assert set(loader().scores[0]) == {0.25}


def test_a_link_that_is_moved_on_leaves_the_first_version(tmp_path):
    (link := tmp_path / "latest.parquet").symlink_to(write(tmp_path / "a.parquet", 0.25))
    fragment = opened(link)
    link.unlink()
    link.symlink_to(write(tmp_path / "b.parquet", 0.75))
    assert {score for loader in fragment.loaders(5000) for score in loader().scores[0]} == {0.25}


def test_only_another_host_may_hold_a_copy():
    assert Version(9, 1, 2, "a").matches(Version(9, 1, 3, "b"))
    assert not Version(9, 1, 2, "a").matches(Version(9, 1, 3, "a"))
    assert not Version(9, 1, 2, "a").matches(Version(9, 2, 2, "b"))
