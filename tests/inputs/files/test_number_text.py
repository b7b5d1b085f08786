"""Decimal commas, thousands separators, percentages and vectors in text."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest

from fastroc import InputError
from tests.inputs.loading import load


def column(cells, separator="\t"):
    return f"y{separator}s\n" + "".join(f'1{separator}"{cell}"\n' for cell in cells)


@pytest.mark.parametrize(
    "numbers",
    [
        {"1,250.5": 1250.5, "1,250": 1250, "-900": -900, "0.125": 0.125, "1.125": 1.125},
        {"1.250,5": 1250.5, "1.250": 1250, "0,125": 0.125, "1,125": 1.125},
        {"1,250,000": 1250000, "2,500": 2500, "12,50,000": 1250000},
        {"1.250.000": 1250000, "2.500": 2500},
        {"1 250,5": 1250.5, "1\u202f250": 1250, "1'250": 1250},
        {"0,5": 0.5, "1,250": 1.25},
        {"0,5": 0.5, "0.25": 0.25},
        {"1.250": 1.25, "900": 900},
        {"57.7%": 0.577, "100 %": 1, "0": 0, "-1.1%": -0.011},
        {"57,7\u00a0%": 0.577, "1,125%": 0.01125},
        {"[0.75]": 0.75, "[[1e-3]]": 0.001, "tensor(0.5)": 0.5},
        {"9,007,199,254,740,993": 2**53 + 1},
    ],
)
@pytest.mark.parametrize("separator", ",;\t ")
def test_numbers(read, numbers, separator):
    assert read(column(numbers, separator)).scores == [list(numbers.values())]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["900", "1,250"], "thousands or decimals, at line 3"),
        (["0.5", "1,250"], "thousands or decimals, at line 3"),
        (["0,5", "1.250"], "thousands or decimals, at line 3"),
        (["1.250", "1,250"], "thousands or decimals"),
        (["1,250.5", "1.250,5", "1,250"], "thousands or decimals, at line 4"),
        (["1", "1,2,3"], "not a number, at line 3"),
        (["1", "12,5.3"], "not a number, at line 3"),
        (["1", "1 25"], "not a number, at line 3"),
        (["1", "(0.5)"], "not a number, at line 3"),
        (["5%", "see note 1"], "not a number, at line 3"),
        (["0,5", "1,250", "n.a."], "not a number, at line 4"),
        (["5%", "%"], "not a number, at line 3"),
        (["5%", "50"], "percent sign"),
        (["1", "[0.1, 0.9]"], "not a number, at line 3"),
    ],
)
def test_refusals(read, cells, cause):
    with pytest.raises(InputError, match=cause):
        read(column(cells))


MANY = 3000


@pytest.mark.parametrize("batch_rows", [1, 2**16])
@pytest.mark.parametrize(
    ("separator", "many", "one", "values"),
    [
        (",", "1,250", "0,5", (1.25, 0.5)),
        (",", "1,250", "2,500.5", (1250, 2500.5)),
        (";", "1,250", "2,500.5", (1250, 2500.5)),
        (";", "1.250", "2.500,5", (1250, 2500.5)),
        (",", "0.5", "2,500.5", (0.5, 2500.5)),
        (",", "7", "0,5", (7, 0.5)),
        (",", "0", "5%", (0, 0.05)),
        (";", "1.250", "0,5", None),
        (",", "1.250", "0,5", None),
        (",", "1,250", "0.5", None),
        (",", "5%", "50", None),
    ],
)
def test_the_mark_does_not_depend_on_the_blocks(read, batch_rows, separator, many, one, values):
    for order in (1, -1):
        text = column(([many] * MANY + [one])[::order], separator)
        if values is None:
            with pytest.raises(InputError, match=r"thousands|percent"):
                read(text, batch_rows=batch_rows)
        else:
            assert read(text, batch_rows=batch_rows).scores == [([values[0]] * MANY + [values[1]])[::order]]


def test_byte_ranges_know_the_whole_column(read):
    (whole,) = read(column(["1,250"] * MANY + ["2,500.5"])).source.fragments
    first = pickle.loads(pickle.dumps(whole.divided(1)[0]))
    assert set(first().scores[0].tolist()) == {1250}


def test_points_beside_a_column_with_decimal_commas(read):
    with pytest.raises(InputError, match=r"'w' holds '1\.250', which may be thousands"):
        read("y;s;w\n1;0,5;1.250\n0;0,2;900\n", weight="w")


@pytest.mark.parametrize("batch_rows", [1, 2**16])
def test_a_pipe_is_held_to_its_first_rows(monkeypatch, batch_rows):
    monkeypatch.setattr("fastroc.inputs.files.delimited.ID_ROWS", 200)

    def piped(cells):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(column(cells).encode())))
        return load("-", label="y", score="s", batch_rows=batch_rows).scores[0]

    assert piped(["2.500,5"] + ["1.250"] * MANY) == [2500.5] + [1250] * MANY
    with pytest.raises(InputError, match="first rows"):
        piped(["1.250"] * MANY + ["2.500,5"])


@pytest.mark.parametrize(
    "spell",
    [list, np.array, np.ndarray.tolist, repr, lambda row: tuple(row.tolist()), lambda row: " ".join(map(str, row))],
)
def test_vectors(read, spell):
    rows = np.eye(40)[:3] / 2 + 0.0125  # so long that NumPy breaks the lines
    text = pd.DataFrame({"y": [0, 1, 2, 0], "p": [*map(spell, rows), None]}).to_csv()
    log = read(text, score=None, proba="p", missing="drop")
    assert (log.probas, log.dropped) == ([rows.tolist()], 1)


def test_vectors_of_several_models_and_bad_ones(read):
    text = 'y,a,b\n1,"[0.5, 0.5]",[1. 0.]\n'
    assert read(text, score=None, proba={"old": "a", "new": "b"}).probas == [[[0.5, 0.5]], [[1, 0]]]
    for cell, cause in {"[0.5 ... 0.5]": "not a number", "[0.5 0.25 0.25]": "list of 3", "[]": "at line 3"}.items():
        with pytest.raises(InputError, match=cause):
            read(f"{text}0,{cell},\n", score=None, proba="a")
    with pytest.raises(InputError, match="every class"):
        read("y,p\n1,0.5\n", score=None, proba="p")
