"""Workbooks follow the rules of text files."""

import datetime
import io
import sys

import openpyxl
import pytest

from fastroc import InputError
from fastroc.inputs.source import column_names
from fastroc.split_files import split_file

ROWS = [["y", "s"], [1, 0.5], [0, 1 / 3]]


def book(hidden=(), **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(content := io.BytesIO())
    return content.getvalue()


def test_a_title_a_margin_and_typed_cells(read, tmp_path):
    rows = [
        [],
        [None, "Model check"],
        [None, " Y", "S", "day", None],
        [None, True, 1.125, datetime.date(2026, 1, 2), 'a\t"b"\nc'],
        [],
        [None, "FALSE", "0,5", None, 7],
    ]
    log = read(book(data=rows), "a.xlsx", by=["day", "5"])
    assert (log.named(), log.scores) == ([True, False], [[1.125, 0.5]])
    assert log.by == [["2026-01-02", None], ['a\t"b" c', "7"]]
    assert column_names(tmp_path / "a.xlsx")["S"] == "number"
    with pytest.raises(InputError, match=r"missing value.*line 7 of"):
        read(book(data=[*rows, [None, True, "#DIV/0!"]]), "a.xlsx")


def test_the_sheet_is_the_one_that_has_the_columns(read):
    assert read(book(notes=[["y and s"]], data=ROWS), "a.xlsx").scores == [[0.5, 1 / 3]]
    assert read(book(["old"], old=ROWS[:2], new=ROWS), "a.xlsx").label == ["1", "0"]
    with pytest.raises(InputError, match="sheets 'old', 'new' all have"):
        read(book(old=ROWS, new=ROWS), "a.xlsx")
    with pytest.raises(InputError, match="no column 'z'"):
        read(book(data=ROWS), "a.xlsx", score="z")


def test_a_long_sheet_is_cut_into_blocks_but_not_byte_ranges(read):
    log = read(book(data=[ROWS[0], *([at % 2, at] for at in range(3000))]), "a.xlsx", batch_rows=1)
    assert len(log.batches) > 1 and log.scores == [list(range(3000))]
    assert log.source.fragments[0].divided(1) == log.source.fragments


def test_refusals(read, tmp_path, monkeypatch):
    for content, cause in {book(): "no rows", book(data=ROWS)[:-50]: "as a workbook", b"": "as a workbook"}.items():
        with pytest.raises(InputError, match=cause):
            read(content, "a.xlsx")
    with pytest.raises(InputError, match="Cannot split"):
        split_file(tmp_path / "a.xlsx", label="y", out=tmp_path)
    monkeypatch.setattr("fastroc.inputs.files.workbook.MOST_BYTES", 2**20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read(book(data=[[f"{at}" + "x" * 30_000] for at in range(40)]), "a.xlsx")
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read(book(data=[*ROWS, *[[]] * 200, {300: "far"}]), "a.xlsx")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r"fastroc-engine\[excel\]"):
        read(book(data=ROWS), "a.xlsx")
