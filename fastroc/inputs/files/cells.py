"""The cells of a text file, and the names of partition folders, as labels, keys and numbers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastroc.errors import quoted
from fastroc.inputs import arrow, hashing
from fastroc.inputs.arrow_numbers import whole_numbers
from fastroc.inputs.categorical import Categorical
from fastroc.inputs.classes import meaning
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.request import CLASS_ROLES, ID_ROLES, NUMBER_ROLES, Request, Use

MISSING = ("", "na", "n/a", "nan", "null")
MISSING_IDS = (*MISSING, "none", "<na>", "#n/a", "\\n", ".", "?", "-")  # among numbers, these can be nothing else
_SPACES = " \t\u00a0"  # which pad a key, and are no part of it
_ID_NUMBER = r"^[+-]?\d+([.,]\d*)?([eE][+-]?\d+)?$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def read_cells(request: Request, use: Use, cells: Any, separator: str = ",", *, commas: bool = False) -> Any:
    """A column of text, which may be coded already, in the form that its role needs.

    `commas` tells that some column of numbers beside it has decimal commas.
    """
    if use.role in NUMBER_ROLES:
        return _numbers(cells, separator, commas=commas, exact=use.role == "score")
    coded = cells if isinstance(cells, Categorical) else hashing.code(cells)
    if use.role in ID_ROLES and arrow.holds(pc.ascii_is_decimal(coded.values)).all():
        return coded
    if use.role in CLASS_ROLES:
        texts = _trimmed(coded.values)
        listed = [*(request.rules.classes or ()), *(request.layout.proba_classes or ())]
        kept = arrow.from_texts([name for name in listed if isinstance(name, str)])
        missing = _is_missing(texts) & (arrow.places(texts, kept) < 0)
        if separator != ",":
            texts = pc.replace_substring_regex(texts, r"^([+-]?\d+),(0+(?:[eE][+-]?\d+)?)$", r"\1.\2")
    else:
        texts = pc.utf8_trim(_unquoted(coded.values), _SPACES)
        missing = arrow.to_numpy(pc.binary_length(texts)) == 0
        if use.role in ID_ROLES and request.numbered.get(use, True):
            missing = _is_missing(texts, MISSING_IDS)
        if not missing.any() and texts.equals(coded.values):
            return coded
    return coded.map_values(hashing.code(_without(texts, missing)))


def learn_ids(request: Request, use: Use, cells: pa.Array) -> None:
    """Note whether a column's ids are numbers, unless that is known already or these cells hold none.

    Among numbers, `NA` is a missing id. Among words it is a word, such as the code of Namibia.
    """
    texts = _trimmed(cells)
    present = ~_is_missing(texts, MISSING_IDS)
    if use not in request.numbered and present.any():
        numbers = arrow.holds(pc.match_substring_regex(texts, _ID_NUMBER))
        request.numbered[use] = bool(2 * np.count_nonzero(numbers) > np.count_nonzero(present))


def has_blank(coded: Categorical) -> bool:
    """Whether some cell is empty, or only spaces."""
    return not arrow.to_numpy(pc.binary_length(pc.utf8_trim_whitespace(coded.values))).all()


def has_comma(cells: pa.Array) -> bool:
    """Whether some cell holds a comma."""
    return bool(arrow.holds(pc.match_substring(cells, ",")).any())


def word_for(cells: list[str]) -> str:
    """The type of some cells, in one word."""
    meant = [meaning(cell.replace(",", ".")) for cell in cells if cell.strip().lower() not in MISSING]
    if not meant or any(isinstance(value, str) for value in meant):
        return "text"
    if all(isinstance(value, bool) for value in meant):
        return "bool"
    return "integer" if all(isinstance(value, int) for value in meant) else "number"


def _trimmed(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(_unquoted(cells))


def _unquoted(cells: pa.Array) -> pa.Array:
    if arrow.holds(pc.ends_with(pc.utf8_rtrim_whitespace(cells), '"')).any():
        cells = pc.replace_substring_regex(cells, r'^\s+"(.*)"\s*$', r"\1")  # the parser keeps quotes after a space
    return cells


def _is_missing(texts: pa.Array, spellings: Sequence[str] = MISSING) -> np.ndarray:
    return arrow.places(pc.ascii_lower(texts), arrow.from_texts(spellings).cast(texts.type)) >= 0


def _without(texts: pa.Array, missing: np.ndarray) -> pa.Array:
    return arrow.take(texts, np.arange(len(texts)), missing) if missing.any() else texts


def _numbers(cells: pa.Array, separator: str, *, commas: bool, exact: bool) -> pa.Array:
    texts = _trimmed(cells)
    texts = _without(texts, _is_missing(texts))
    if commas:
        _check_marks(texts, separator)
        texts = pc.replace_substring(texts, ",", ".")
    try:
        floats = texts.cast(pa.float64())
    except pa.ArrowInvalid:
        row = _first_failure(texts, lambda part: part.cast(pa.float64()))
        remedy = "Write numbers plainly, as in 0.75 or 1e-3, and leave a missing one empty."
        raise ColumnFault(f"holds {quoted(cells[row].as_py())}, which is not a number", remedy, row) from None
    return whole_numbers(floats, texts) if exact else floats


def _check_marks(texts: pa.Array, separator: str) -> None:
    """Refuse a comma or a point that may well separate thousands, in a file with commas in its numbers."""
    comma, point = (arrow.holds(pc.match_substring(texts, mark)) for mark in ",.")
    grouped = arrow.holds(pc.match_substring_regex(texts, _THOUSANDS))
    for marked in (point,) if separator == ";" and not point.any() else (point, comma):
        if marked.any() and grouped[marked].all():
            row = int(marked.argmax())
            remedy = "Save the file without thousands separators, and with one decimal mark."
            raise ColumnFault(f"holds {quoted(texts[row].as_py())}, which may be thousands or decimals", remedy, row)


def _first_failure(array: pa.Array, attempt: Callable[[pa.Array], Any]) -> int:
    """The first row on which `attempt` fails, by bisection: PyArrow's error does not tell it."""
    low, high = 0, len(array)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            attempt(array[low:middle])
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low
