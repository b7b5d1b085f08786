import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastroc import InputError
from fastroc.inputs.classes import ClassRules
from fastroc.inputs.source import open_source
from tests.inputs.loading import load


def write_ipc(table, path, compression=None):
    new = pa.ipc.new_stream if path.suffix == ".arrows" else pa.ipc.new_file
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table)
    return path


WRITERS = {
    "a.parquet": pq.write_table,
    "small_groups.parquet": lambda table, path: pq.write_table(table, path, row_group_size=150),
    "a.arrow": write_ipc,
    "a.arrows": write_ipc,
    "a.feather": lambda table, path: write_ipc(table, path, "lz4"),
}


def lists(rows, width):
    values = pa.array(np.full(rows * width, 1 / width))
    return pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * width, values)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("width", [1000, 30])
def test_only_about_the_rows_asked_for_are_decoded(tmp_path, name, width):
    rows = 6_000_000 // width
    columns = {"p": lists(rows, width)} if width == 1000 else {f"s{at}": np.ones(rows) for at in range(width)}
    model = {"proba": "p"} if width == 1000 else {"score": list(columns)}
    WRITERS[name](pa.table({"y": np.zeros(rows, int), **columns}), tmp_path / name)
    del columns
    before, most, read = pa.total_allocated_bytes(), 0, 0
    batch_rows = 200 if width == 1000 else 2000
    for fragment in open_source(tmp_path / name, label="y", **model, rules=ClassRules()).fragments:
        assert fragment.proba_width == (1000 if width == 1000 else None) and 8 * width < fragment.row_bytes < 9 * width
        for loader in fragment.loaders(batch_rows):
            batch = loader()
            assert len(batch.label.codes) <= 2 * batch_rows
            most, read = max(most, pa.total_allocated_bytes() - before), read + len(batch.label.codes)
    decompressors = 30 * 2**20 if (name, width) == ("a.feather", 30) else 0
    assert read == rows and most < 12e6 + decompressors  # of 48 MB


def test_many_ids_in_one_row_group_do_not_pile_up(tmp_path):
    ids = [f"user {row}" for row in range(200_000)]
    pq.write_table(
        pa.table({"y": np.zeros(len(ids), bool), "p": np.zeros(len(ids)), "id": ids}), tmp_path / "a.parquet"
    )
    (fragment,) = open_source(tmp_path / "a.parquet", label="y", score="p", cluster="id", rules=ClassRules()).fragments
    assert max(loader.table.get_total_buffer_size() for loader in fragment.loaders(1000)) < 100_000


def test_every_source_tells_the_width_and_loses_no_row_by_it(tmp_path):
    rows = [{"y": 0, "p": None}] * 100 + [{"y": 1, "p": [0.25, 0.25, 0.5]}] * 200
    table = pa.Table.from_pylist(rows)
    pl.from_arrow(table).write_ndjson(tmp_path / "a.jsonl")
    for data in (table, table.to_reader(30), tmp_path / "a.jsonl"):
        (fragment,) = open_source(data, label="y", proba="p", rules=ClassRules(), missing="drop").fragments
        assert fragment.proba_width == 3
        batches = [loader() for loader in fragment.loaders(50)]
        assert (sum(len(batch.label.codes) for batch in batches), sum(batch.dropped for batch in batches)) == (200, 100)


def mixed_table(rows=203):
    rng = np.random.default_rng(0)

    def gaps(values, kind=None):
        return pa.array([None if rng.random() < 0.1 else value for value in values], kind)

    pairs = [[share, 1 - share] for share in rng.random(rows)]
    words = [f"a word that is long, number {at % 7}" for at in range(rows)]
    numbers = pa.array(range(rows))
    vector = pa.struct(
        {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
    )
    return pa.table(
        {
            "nothing": pa.nulls(rows),
            "view": pa.array(words, pa.string_view()),
            "union": pa.UnionArray.from_sparse(pa.array([0] * rows, pa.int8()), [numbers]),
            "runs": pa.RunEndEncodedArray.from_arrays([rows], [1]),
            "map": pa.array([{"a": 1}] * rows, pa.map_(pa.string(), pa.int8())),
            "y": gaps((rng.random(rows) < 0.5).tolist()),
            "coded": pa.array(words).dictionary_encode(),
            "text": gaps(words),
            "day": gaps(range(rows), pa.date32()),
            "list": gaps(pairs),
            "large": gaps(pairs, pa.large_list(pa.float64())),
            "fixed": pa.array(pairs, pa.list_(pa.float64(), 2)),
            "spark": gaps(({"type": 1, "values": pair} for pair in pairs), vector),
        }
    )


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
@pytest.mark.parametrize("name", ["a.arrow", "a.arrows", "polars.arrow"])
@pytest.mark.parametrize("by", [["text", "day"], ["coded", "view"]])
def test_slices_of_a_record_batch_hold_what_the_whole_does(tmp_path, name, compression, by):
    table = pa.concat_tables([mixed_table()[3:], mixed_table()[:0], mixed_table()[:9]])
    if name == "polars.arrow":
        frame = pl.from_arrow(table.drop_columns(["union", "runs"]))
        frame.write_ipc(tmp_path / name, compression=compression or "uncompressed")
    else:
        write_ipc(table, tmp_path / name, compression)
    options = {"label": "y", "proba": {key: key for key in ("list", "large", "fixed", "spark")}, "by": by}
    whole = load(table, **options, missing="drop")
    sliced = load(tmp_path / name, **options, missing="drop", batch_rows=13)
    assert (sliced.label, sliced.probas, sliced.by) == (whole.label, whole.probas, whole.by) and len(whole.label) > 99


def test_damage_to_a_sliced_batch_gives_a_result_or_an_input_error(tmp_path):
    path = write_ipc(pa.table({"y": list("ab") * 10, "p": lists(20, 2)}), tmp_path / "a.arrow")
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), 3):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x81]) + whole[at + 1 :])
        try:
            load(path, label="y", proba="p", batch_rows=4)
        except (InputError, MemoryError):  # an older PyArrow first asks for as much as a damaged size says
            refused += 1
    assert refused > 50
