"""Text separated by spaces, R's row names, and columns without a name of their own."""

import random

import pandas as pd
import pytest

from fastroc import InputError
from fastroc.inputs.source import column_names
from fastroc.split_files import split_file
from tests.inputs.loading import load

FRAME = pd.DataFrame({"y": [1, 0], "s": [0.5, -0.25]})


@pytest.mark.parametrize(
    "text",
    [
        "y s\n1 0.5\n0 -0.25\n",
        "  y      s \r\n\r\n  1    0.5 \r\n   \r\n  0 \t-0.25",
        "Scores s of y in March\n\ny s\n1 0,5\n0 -0,25\n",
        "Scores s of y\ny,s,note\n1,0.5,a b c d\n0,-0.25,a b c d\n",
        "# y s\n1.000000000000000000e+00 5.0e-01\n0.000000000000000000e+00 -2.5e-01\n",
        "# y,s\n1,0.5\n0,-0.25\n",
        "# y,s\ny,s\n1,0.5\n0,-0.25\n",
        'note y s\n"a  ""b""\n c"  1 0.5\n5"disk 0 -0.25\n',
        '"y" "s"\n"1" 1 0.5\n"2" 0 -0.25\n',
        '"y"\t"s"\n"a"\t1\t0.5\n"b"\t0\t-0.25\n',
        "y;s\n1;1;0,5\n2;0;-0,25\n",
        "y,s\n1,1,0.5\n2,0,-0.25\n",
        FRAME.to_string(),
        FRAME.to_string(index=False),
    ],
)
def test_forms(read, text):
    log = read(text)
    assert (log.named(), log.scores) == ([1, 0], [[0.5, -0.25]])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lined_up_rows_survive_any_cut_into_blocks(read, end):
    rng = random.Random(0)
    rows = [[rng.choice(["a", "b  c", f"d{end} e"]), rng.choice("01"), rng.random()] for _ in range(900)]
    text = f"k y s{end}" + "".join(f'{" " * rng.randrange(3)}"{k}" {y:>4} {s:<25}{end}' for k, y, s in rows)
    log = read(text, by="k", batch_rows=1)
    assert len(log.batches) > 3 and list(map(list, zip(*log.by, log.label, *log.scores, strict=True))) == rows
    with pytest.raises(InputError, match=f"line {len(text.splitlines()) + 1} .* 2 fields"):
        read(f"{text}a     0.5", batch_rows=1)


def test_spaces_without_a_header(read):
    assert read(" 1  0.5\n 0 -0.25\n", label="1", score="2", header=False).scores == [[0.5, -0.25]]


def test_a_split_keeps_the_spaces(tmp_path):
    lines = [f'"{row}"   {row % 2}  0.{row}\n' for row in range(12)]
    (tmp_path / "a.txt").write_text("y s\n" + "".join(lines))
    parts = [path.read_text().splitlines(True) for path in split_file(tmp_path / "a.txt", label="y", out=tmp_path)]
    assert {part[0] for part in parts} == {"y s\n"} and sorted(parts[0][1:] + parts[1][1:]) == sorted(lines)


@pytest.mark.parametrize(
    "text",
    [
        "s,y\n0,75,1\n0,25,0\n",  # the first fields repeat
        "id,s,y\n1,0,75,1\n2,0,25,0\n",  # they do not, but the comma may be a decimal mark
        "id,y,amount,s\n1,0,1,250,0.5\n2,1,2,100,0.25\n",
        "id,y,s\n1,1,0.5,\n2,0,0.25,\n",
        "y s\n1 1 0.5\n1 0 0.25\n",
        "id y s n ts\n1 1 0 5 2026-01-02 10:00\n2 0 1 7 2026-01-02 11:00\n",
    ],
)
def test_a_stray_separator_is_no_row_name(read, text):
    with pytest.raises(InputError, match=r"line 2 .* fields"):
        read(text)


def test_row_names_beside_whole_numbers(read):
    log = read('"y","p"\n"1",1,0\n"2",0,0\n', score=None, pred="p", by="1")
    assert (log.label, log.preds, log.by) == (["1", "0"], [["0", "0"]], [["1", "2"]])


def test_positions_reach_empty_and_repeated_names_only(read):
    text = "Title,,,,\n,s,y,s,\na,0.5,1,0.1,1\nb,0.25,0,0.2,1\n"
    log = read(text, score=["2", "4"], by="1")
    assert (log.scores, log.by) == ([[0.5, 0.25], [0.1, 0.2]], [["a", "b"]])
    assert read(text, label="5", score="4").label == ["1", "1"]
    with pytest.raises(InputError, match=r"more than once.*position: 2 or 4"):
        read(text)
    with pytest.raises(InputError, match="no column '3'"):
        read(text, label="3", score="2")
    assert read(",y,1\n7,1,0.5\n", score="1").scores == [[0.5]]


@pytest.mark.parametrize("text", ["2,0,0\n3,1,0.5\n", "7,1,1\n8,0,0\n", "a,spam,spam\nb,spam,ham\nc,ham,ham\n"])
def test_a_row_with_equal_cells_is_no_header(read, text):
    with pytest.raises(InputError):
        read(text, label="2", score=None, pred="3")


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("y   s\n1 0.5\n0 0.2\n", {"y": "integer", "s": "number"}),
        ("# y s\n1 0.5\n0 0.2\n", {"y": "integer", "s": "number"}),
        ('"y" "s"\n"a" 1 0.5\n"b" 0 0.2\n', {"1": "text", "y": "integer", "s": "number"}),
        ("y\ts\na\t1\t0.5\nb\t0\t0.2\n", {"1": "text", "y": "integer", "s": "number"}),
        ('"","s",""\na,5%,1\nb,7%,0\n', {"1": "text", "s": "number", "3": "integer"}),
        ("My run\ny, p\n1, 2\n", {"y": "integer", "p": "integer"}),
        ("Run 3,March\nid,y,s\n1,1,0.5\n2,0,0.2\n", {"id": "integer", "y": "integer", "s": "number"}),
        (",0,1\na,0.5,0.5\nb,0.2,0.8\n", {"": "text", "0": "number", "1": "number"}),
        ("y,0,1\na,0.5,0.5\nb,NA,NA\n", {"y": "text", "0": "number", "1": "number"}),
        ("true label\nspam\nham\n", {"true label": "text"}),
        ('y,p\n1,"[0.1, 0.9]"\n', {"y": "integer", "p": "list"}),
    ],
)
def test_columns_are_listed(tmp_path, text, columns):
    (tmp_path / "a.txt").write_text(text)
    assert column_names(tmp_path / "a.txt") == columns


def test_a_long_file_with_row_names(tmp_path):
    (tmp_path / "a.txt").write_text('"y" "k" "s"\n' + "".join(f'"{at}" 1 "a\nb" {at}\n' for at in range(999)))
    assert load(tmp_path / "a.txt", label="y", score="s").scores == [list(range(999))]
