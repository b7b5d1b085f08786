import datetime
import subprocess
import sys
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastroc import InputError
from fastroc.inputs.batch import Model
from fastroc.inputs.classes import ClassRules
from fastroc.inputs.source import column_names, open_source
from tests.inputs.loading import load

Y, S, WORDS = [1, 0, 0, 1, 1], [0.5, -2.0, 0.125, 8.0, 0.25], ["b", "", "é", "b", "a long label, of many bytes"]


class Tensor:
    def detach(self):
        return np.array(S)


LABELS = {
    **{dtype: np.array(Y, dtype) for dtype in ("?", "i1", "u2", ">i4", "u8", "f2", ">f8", "O", "g")},
    "matrix": np.array(Y)[:, None],
    "nullable": pd.Series(Y, dtype="Int8"),
    "sparse": pd.Series(pd.arrays.SparseArray(Y)),
    "frame": pd.DataFrame({"y": Y}),
    "categorical": pd.Categorical(Y, categories=[7, 1, 0]),
    "arrow-backed": pd.Series(Y, dtype="double[pyarrow]"),
    "polars": pl.Series(Y) > 0,
    "bits": pa.array([True] * 11 + [*map(bool, Y)])[11:],
    "decimal": pa.array(map(Decimal, Y), getattr(pa, "decimal32", pa.decimal128)(4, 2)),
    "runs": pa.RunEndEncodedArray.from_arrays([1, 3, 5], [1, 0, 1]),
}
SCORES = {
    **{dtype: np.array(S, dtype) for dtype in ("f2", "f4", ">f8", "O", "g")},
    "strided": np.repeat(S, 2)[::2],
    "unaligned": np.frombuffer(b"\0" + np.array(S).tobytes(), offset=1),
    "unmasked": np.ma.array(S, mask=False),
    "tensor": Tensor(),
    "half": pa.array(np.float16(S)),
    "chunks": pa.chunked_array([[9, *S[:2]], [], S[2:]], pa.float64())[1:],
    "dictionary": pa.array(S).dictionary_encode(),
    "decimals": [Decimal(value) for value in S],
    "nullable": pd.Series(S, dtype="Float32"),
    "objects": pl.Series(S, dtype=pl.Object),
}
TEXTS = {
    "list": list,
    "unicode": np.array,
    "swapped": lambda words: np.array(words, ">U60"),
    "bytes": lambda words: np.array([word.encode() for word in words]),
    "variable": lambda words: np.array(words, np.dtypes.StringDType()),
    "separate objects": lambda words: np.array(words).astype(object),
    "pandas": pd.Series,
    "categorical": pd.Categorical,
    "polars": pl.Series,
    "polars categorical": lambda words: pl.Series(words, dtype=pl.Categorical),
    "sliced": lambda words: pa.array(["other", *words])[1:],
    "sliced views": lambda words: pa.array(["other", *words], pa.string_view())[1:],
    "dictionaries": lambda words: pa.chunked_array([pa.array(p).dictionary_encode() for p in (words[:2], words[2:])]),
}


@pytest.mark.parametrize("form", LABELS)
def test_labels(form):
    log = load(label=LABELS[form], score=S)
    assert log.label == Y and log.batches[0].label.values.dtype in (bool, np.int64)


@pytest.mark.parametrize("form", SCORES)
@pytest.mark.parametrize("batch_rows", [2, 100])
def test_scores(form, batch_rows):
    assert load(label=Y, score=SCORES[form], batch_rows=batch_rows).scores == [S]


@pytest.mark.parametrize("form", TEXTS)
@pytest.mark.parametrize("distinct", [0, 200, 300])
def test_text(form, distinct):
    rng = np.random.default_rng(distinct)
    # Of all lengths, and alike but for one byte at any place.
    alike = {"x" * rng.integers(25) + "y" + "x" * rng.integers(25) for _ in range(distinct)}
    pool = [*WORDS, *sorted(alike)]
    words = [*(pool[at] for at in rng.integers(len(pool), size=4200)), "b", ""]
    assert load(label=TEXTS[form](words), score=np.zeros(len(words))).label == words


@pytest.mark.parametrize(
    "score",
    [[2**64 - 1, 2**64 - 2, 5], [2**62 + 1, 2**62, -3], pa.array([2**62 + 1, 2**62, 1], pa.decimal128(38))],
)
def test_large_integers_stay_exact(score):
    assert load(label=[1, 0, 1], score=score).scores == [score if isinstance(score, list) else score.to_pylist()]


def test_decimals_are_correctly_rounded():
    texts = [f"0.{digits:018}" for digits in np.random.default_rng(0).integers(10**18, size=300)]
    assert load(label=[1] * 300, score=pa.array(map(Decimal, texts))).scores == [list(map(float, texts))]


def test_grades_are_ranks():
    order = ["AAA", "A", "B"]
    for grades in (
        pd.Categorical(["B", "AAA", None, "A"], order, True),
        pl.Series(["B", "AAA", None, "A"], dtype=pl.Enum(order)),
    ):
        log = load(label=Y[:4], score=grades, missing="drop")
        assert log.scores == [[2, 0, 1]] and log.batches[0].spans == ((-np.inf, np.inf),)
    chunks = [pa.DictionaryArray.from_arrays([0, 1], names, ordered=True) for names in (["A", "B"], ["B", "A"])]
    with pytest.raises(InputError, match="ordered categories"):
        load(label=Y[:4], score=pa.chunked_array(chunks), batch_rows=4)
    apart = load(label=Y[:4], score=pa.chunked_array(chunks), batch_rows=2)  # the engine compares batches
    assert [batch.grades for batch in apart.batches] == [(["A", "B"],), (["B", "A"],)]


def test_clean_scores_are_not_copied():
    scores = np.array(S)
    for column in (scores, pa.array(scores), pd.Series(scores, copy=False)):
        assert np.shares_memory(load(label=Y, score=column).batches[0].scores[0], scores)
    assert scores.flags.writeable


GAPS = {
    "masked": np.ma.array(Y, mask=[0, 1, 0, 0, 0]),
    "nan": [1, np.nan, 0, 1, 1],
    "negative nan": np.float32([1, -np.nan, 0, 1, 1]),
    "none": [1, None, 0, 1, 1],
    "na": np.array([1, pd.NA, 0, 1, 1]),
    "nullable": pd.Series([True, None, False, True, True], dtype="boolean"),
    "sliced": pa.array([None] * 9 + [1, None, 0, 1, 1])[9:],
    "in dictionary": pa.DictionaryArray.from_arrays([2, 0, 1, 2, 2], [None, 0, 1]),
    "in indices": pa.DictionaryArray.from_arrays(pa.array([1, None, 0, 1, 1], pa.uint8()), [0.0, 1.0]),
}


@pytest.mark.parametrize("form", GAPS)
@pytest.mark.parametrize("role", ["label", "score", "pred", "cluster", "folds"])
def test_missing_values(form, role):
    arguments = {"label": Y, "score": {"kept": S}, role: GAPS[form]}
    with pytest.raises(InputError, match=rf"{role} has a missing value.*row 2 \(index 1\)"):
        load(**arguments)
    for batch_rows in (1, 5):
        log = load(**arguments, missing="drop", batch_rows=batch_rows)
        assert (log.dropped, log.label, log.scores) == (
            1,
            [1, 0, 1, 1],
            [[1, 0, 1, 1] if role == "score" else S[:1] + S[2:]],
        )


@pytest.mark.parametrize("form", GAPS)
def test_a_missing_slice_key_is_a_slice(form):
    assert load(label=Y, score=S, by=GAPS[form]).by == [[1, None, 0, 1, 1]]


def test_keys_of_any_type():
    day = datetime.date(2026, 1, 2)
    by = {
        "day": np.array([day, "NaT", day], "M8[D]"),
        "float": [0.0, -0.0, 0.5],
        "id": np.uint64([2**63, 1, 2**63]),
        "bin": pd.cut([1, 5, 1], [0, 2, 9]),
        "text": ["a", np.nan, None],
        "masked": np.ma.array(["a", "b", "c"], mask=[0, 1, 0]),
        "none": [None] * 3,
    }
    assert load(label=Y[:3], score=S[:3], by=by).by == [
        [day, None, day], [0, 0, 0.5], [2**63, 1, 2**63], ["(0, 2]", "(2, 9]", "(0, 2]"], ["a", None, None],
        ["a", None, "c"], [None] * 3,
    ]  # fmt: skip
    assert load(label=[1], score=[1], by=np.array([day], "M8[M]")).by == [[day.replace(day=1)]]
    assert load(label=Y, score=S, by=[Y, WORDS]).layout.by == ("by1", "by2")


def test_rows_of_no_weight_are_absent_and_counts_repeat():
    label, score = [1, 0.5, 0, 1, None, 0], [0.5, np.nan, 0.25, np.nan, 0.1, 9]
    log = load(label=label, score=score, weight=[2, 0, 3, 1, 1, 1], count=[1, 5, 2, 7, None, 0], missing="drop")
    assert (log.label, log.field("weight"), log.field("counts"), log.dropped) == ([1, 0], [2, 3], [1, 2], 8)


def test_tables():
    table = pa.table({"other": Y, "y": WORDS, 'odd "s"': S})
    frame = table.to_pandas().assign(junk=[object(), 1, "a", None, 2])
    forms = [table, table.to_batches()[0], table.to_reader(2), table.to_pydict(), frame, frame.to_records()]
    for data in (*forms, pl.from_arrow(table), pl.from_arrow(table).lazy(), duckdb.from_arrow(table)):
        log = load(data, label="y", score='odd "s"', by="y", batch_rows=3)
        assert (log.label, log.scores, log.by) == (WORDS, [S], [WORDS])
    assert column_names(table) == {"other": "integer", "y": "text", 'odd "s"': "number"}
    assert load(pd.DataFrame({0: Y, 1: S}), label=0, score=1).scores == [S]


def test_tiny_chunks_are_joined():
    table = pa.Table.from_batches(pa.table({"y": Y * 200, "s": S * 200}).to_batches(3))
    for data in (table, table.to_reader()):
        log = load(data, label="y", score="s")
        assert len(log.batches) == 1 and log.scores == [S * 200]


def test_models_are_paired():
    data = dict.fromkeys("yabcd", Y)
    by_name = load(data, label="y", score={"old": "a", "new": "b"}, pred={"new": "c", "old": "d"})
    assert by_name.layout.models == (Model("old", 0, 1), Model("new", 1, 0))
    assert load(data, label="y", score=["a", "b"], pred=["c", "d"]).layout.models == (
        Model("a", 0, 0),
        Model("b", 1, 1),
    )
    assert load(label=Y, pred=Y).layout.models == (Model("pred", pred=0),)


P = [[0.25, 0.75, 0], [0, 0, 1], [0.5, 0.25, 0.25]]
SPARK = [
    {"type": 1, "size": None, "indices": None, "values": P[0]},
    {"type": 0, "size": 3, "indices": [2], "values": [1.0]},
    {"type": 1, "size": None, "indices": None, "values": P[2]},
]
PROBAS = {
    "lists": P,
    "fortran": np.asfortranarray(P, np.float32),
    "frame": pd.DataFrame(P),
    "series": pd.Series(map(np.array, P)),
    "arrow": pa.array([[1.0], *P])[1:],
    "fixed": pa.array([P[1], *P], pa.list_(pa.float32(), 3))[1:],
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.array(P)),
    "polars": pl.Series(P, dtype=pl.List(pl.Float64)),
    "spark": pa.array([None, *SPARK])[1:],
    "classes": dict(enumerate(np.array(P).T)),
}


@pytest.mark.parametrize("form", PROBAS)
@pytest.mark.parametrize("batch_rows", [1, 3])
def test_probabilities(form, batch_rows):
    assert load(label=[0, 1, 2], proba=PROBAS[form], batch_rows=batch_rows).probas == [P]


def test_missing_and_rounded_probabilities():
    for proba in ([P[0], None, [0.5, None, 0.5], P[1]], pa.array([SPARK[0], None, None, SPARK[1]])):
        for batch_rows in (1, 4):
            log = load(label=Y[:4], proba=proba, missing="drop", batch_rows=batch_rows)
            assert (log.probas, log.dropped) == ([P[:2]], 2)
    several = load(label=[0], proba={"a": [[0.33] * 3], "b": P[:1]})
    assert several.layout.models == (Model("a", proba=0), Model("b", proba=1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"label": S}, r"holds 0.5, which is not a class, at row 1 .*swapped"),
        ({"label": [1, 0, np.inf, 1, 1]}, "inf"),
        ({"label": [1, "0", 1, 0, 1]}, "text or numbers"),
        ({"label": np.zeros((5, 2))}, "2 values in each row"),
        ({"label": np.zeros(5, "M8[D]")}, "bool, whole numbers or text"),
        ({"label": "y"}, "no data"),
        ({"label": iter(Y)}, "single"),
        ({"score": S[:4]}, "label has 5, score has 4"),
        ({"score": WORDS}, "score holds 'b', which is not a number"),
        ({"score": np.zeros(5, complex)}, "complex"),
        ({"score": np.zeros((5, 2))}, "proba"),
        ({"score": None}, "nothing to evaluate"),
        ({"label": pd.Series(Y), "score": pd.Series(S)[::-1]}, "indexes of label and score"),
        ({"weight": [0, 1, -1, 1, 1]}, r"weight holds -1.*row 3"),
        ({"weight": [1, 1, np.inf, 1, 1]}, "finite"),
        ({"count": [1, 1.5, 1, 1, 1]}, "not whole"),
        ({"missing": "skip"}, "'drop'"),
        ({"score": {"a": S, "b": S}, "pred": {"b": Y, "c": Y}}, "paired"),
        ({"score": None, "proba": S}, "every class"),
        ({"score": None, "proba": [[0.5, 0.4]] * 5}, "sum to 0.9"),
        ({"score": None, "proba": [[1.5, -0.5]] * 5}, "1.5, which is not a probability"),
        ({"score": None, "proba": [[0.5, 0.5]] * 4 + [P[0]]}, "list of 3 after lists of 2, at row 5"),
        ({"label": [0] * 65, "score": None, "proba": [[0.5, 0.5]] * 64 + [P[0]], "batch_rows": 4}, "3 and of 2"),
        ({"label": np.arange(40_000), "score": np.zeros(40_000)}, "32,768"),
        ({"data": {"y": Y, "score": S}, "label": "y", "score": "scor"}, "Did you mean 'score'"),
        ({"data": pa.table([Y, S, S], list("yss")), "label": "y", "score": "s"}, "more than once"),
        ({"data": {"y": Y}, "label": "y"}, "names a column"),
        ({"data": np.zeros(5), "label": "y", "score": "s"}, "without data"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        load(**{"label": Y, "score": S, **arguments})


def test_libraries_are_imported_only_when_needed(tmp_path):
    pl.DataFrame({"y": WORDS, "s": S}).write_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.csv").write_text("y,s\na,1\nNA,NA\n,\n")
    program = """
import sys
from fastroc.inputs.source import ClassRules, open_source
def read(data, label, score):
    for fragment in open_source(data, label=label, score=score, rules=ClassRules(), missing="drop").fragments:
        [loader() for loader in fragment.loaders(100)]
read(None, [0.0, 1.0], [0.5, float("nan")])
assert "pyarrow" not in sys.modules
read(None, ["a", "b"], [1, 2]), read("a.parquet", "y", "s"), read("a.csv", "y", "s")
assert not {"pandas", "pyarrow.dataset"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_a_batch_keeps_the_slice_keys_and_counts_of_dropped_rows():
    columns = {"label": [1, None, 0, None, None], "score": [0.9, 0.1, 0.2, 0.3, 0.4], "by": list("abacd")}
    source = open_source(None, **columns, count=[1, 5, 1, None, 0], rules=ClassRules(), missing="drop")
    (batch,) = [loader() for loader in source.fragments[0].loaders(100)]
    (keys,) = batch.dropped_by
    assert [keys.values[code].as_py() for code in keys.codes] == ["b", "c"]
    assert (batch.dropped, batch.dropped_counts.tolist()) == (6, [5, 1])


def test_a_spark_vector_is_read_by_the_names_of_its_fields():
    fields = pa.array(SPARK)
    names = ["values", "size", "type", "indices"]
    shuffled = pa.StructArray.from_arrays([fields.field(name) for name in names], names)
    assert load(label=[0] * len(SPARK), proba=shuffled).probas == load(label=[0] * len(SPARK), proba=fields).probas
