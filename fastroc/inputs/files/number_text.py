"""Numbers as people and spreadsheets write them: with decimal commas, thousands separators or %, and in vectors.

All functions take trimmed text, in which a missing value is null.
"""

import enum
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastroc.errors import quoted
from fastroc.inputs import arrow
from fastroc.inputs.arrow_numbers import as_integers_if_whole
from fastroc.inputs.faults import ColumnFault


class Clue(enum.Flag):
    """Evidence of how a column's numbers are written. The clues of several cells are combined with `|`."""

    POINT = enum.auto()  # the decimal mark is a point, as in 0.5 or 1,250,000
    COMMA = enum.auto()  # it is a comma, as in 0,5 or 1.250.000
    DOUBTFUL_POINT = enum.auto()  # 1.250 may be thousands or decimals
    DOUBTFUL_COMMA = enum.auto()  # and so may 1,250
    THOUSANDS = enum.auto()  # they are separated beyond doubt, as in 1,250.5 or 1,250,000
    PERCENT = enum.auto()  # a number with a percent sign
    NO_PERCENT = enum.auto()  # a number other than zero without a percent sign


MARKS = Clue.POINT | Clue.COMMA
DOUBTS = Clue.DOUBTFUL_POINT | Clue.DOUBTFUL_COMMA
_BY_MARK = {".": (Clue.POINT, Clue.DOUBTFUL_POINT), ",": (Clue.COMMA, Clue.DOUBTFUL_COMMA)}
_OTHER = {".": ",", ",": "."}
_NO_NUMBER = r"[^\d.,eE+-]"
_GAPS = "[ '\u2019\u00a0\u202f]"  # thousands separators that are never a decimal mark
_VECTOR = r"(?s)^(?:array|tensor)?[\[({]+\s*(.*?)\s*[\])}]+$"
_VECTOR_OF_ONE = r"^(?:array\(|tensor\(|\[)\[*\s*([^\s,]+?)\s*[\])]+$"  # not (0.5), which accountants write for -0.5
_BETWEEN_ITEMS = r"\s*[,;|]\s*|\s+"


def _grouped_number_pattern(separator: str, marks: str) -> str:
    """The pattern of a number whose thousands are separated, also in India's groups of two."""
    groups = rf"[1-9]\d{{0,2}}({separator}\d{{3}})*|[1-9]\d?({separator}\d\d)+"
    return rf"^[+-]?({groups}){separator}\d{{3}}([{marks}]\d*)?$"


def _replaced(texts: pa.Array, rows: np.ndarray, pattern: str, replacement: str) -> pa.Array:
    """The texts with a pattern replaced, but only in the mask `rows`."""
    if not rows.any():
        return texts
    return pc.if_else(arrow.from_numpy(rows), pc.replace_substring_regex(texts, pattern, replacement), texts)


class _Cells:
    """Some cells, examined.

    `texts` has them without percent signs, brackets and gaps between thousands. `rows` has a mask for each clue, of the
    cells that give it.
    """

    def __init__(self, texts: pa.Array) -> None:
        percent, words = np.zeros(len(texts), bool), arrow.matches(texts, _NO_NUMBER)
        if words.any():
            texts = pc.replace_substring_regex(texts, _VECTOR_OF_ONE, r"\1")
            percent = arrow.holds(pc.ends_with(texts, "%"))
            texts = _replaced(texts, percent, "[ \u00a0\u202f]?%$", "")
            texts = _replaced(texts, arrow.matches(texts, _grouped_number_pattern(_GAPS, ".,")), _GAPS, "")
            words = arrow.matches(texts, _NO_NUMBER)
        self.texts = texts
        self.rows = {clue: np.zeros(len(texts), bool) for clue in Clue}
        self.rows |= {Clue.PERCENT: percent, Clue.NO_PERCENT: ~percent & arrow.matches(texts, "[1-9]")}
        self.grouped: dict[str, np.ndarray] = {}  # the rows in which a mark may separate thousands
        for mark, (decimal, doubtful) in _BY_MARK.items():
            marked = arrow.holds(pc.match_substring(texts, mark))
            if marked.any():
                grouped = self.grouped[mark] = arrow.matches(texts, _grouped_number_pattern(f"[{mark}]", _OTHER[mark]))
                if grouped.any():
                    self.rows[doubtful] = arrow.matches(texts, rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
                self.rows[decimal] |= marked & ~grouped
                # A mark that certainly separates thousands shows that the other one is the decimal mark.
                other_decimal, _ = _BY_MARK[_OTHER[mark]]
                for clue in (Clue.THOUSANDS, other_decimal):
                    self.rows[clue] |= grouped & ~self.rows[doubtful]
        self.rows = {clue: rows & ~words for clue, rows in self.rows.items()}

    @property
    def clues(self) -> Clue:
        return Clue(sum(clue.value for clue, rows in self.rows.items() if rows.any()))


def clues_in(texts: pa.Array) -> Clue:
    """What these cells show of how their column's numbers are written."""
    return _Cells(texts).clues


def read_numbers(texts: pa.Array, settle: Callable[[Clue], Clue] | None, *, exact: bool) -> pa.Array:
    """The cells as floats or, with `exact`, as integers if all are whole.

    `settle` turns the clues in these cells into those of their whole column. Without it, numbers must be plain.
    """
    plain = texts if settle is None else _written_plainly(texts, settle)
    floats = _floats(plain, texts, np.arange(len(texts)))
    return as_integers_if_whole(floats, plain) if exact else floats


def _written_plainly(texts: pa.Array, settle: Callable[[Clue], Clue]) -> pa.Array:
    """The cells as PyArrow can parse them: with a decimal point, and no thousands separators or percent signs."""
    cells = _Cells(texts)
    column, plain = settle(cells.clues), cells.texts

    def refuse(rows: np.ndarray, problem: str, remedy: str) -> None:
        if rows.any():
            row = int(rows.argmax())
            raise ColumnFault(f"holds {quoted(texts[row].as_py())}, {problem}", remedy, row)

    if Clue.PERCENT | Clue.NO_PERCENT in column:
        odd = cells.rows[Clue.PERCENT if Clue.PERCENT in cells.clues else Clue.NO_PERCENT]
        refuse(odd, "but only some of its numbers have a percent sign", "Give it to all of them, or to none.")
    for mark, grouped in cells.grouped.items():
        decimal, doubtful = _BY_MARK[mark]
        # Among 0,5 and the like, 1.250 may be a slip of the hand, unless others have thousands separators too.
        if column & MARKS != decimal and (decimal in column or Clue.THOUSANDS not in column):
            remedy = "Save the file without thousands separators, and with one decimal mark."
            refuse(cells.rows[doubtful], "which may be thousands or decimals", remedy)
        thousands = grouped & ~cells.rows[doubtful] if decimal in column else grouped
        plain = _replaced(plain, thousands, f"[{mark}]", "")
    plain = pc.replace_substring(plain, ",", ".") if "," in cells.grouped else plain
    # An exponent gives the nearest float, which dividing by 100 does not.
    return _replaced(plain, cells.rows[Clue.PERCENT], r"([\d.])$", r"\1e-2")


def is_vector(cell: str) -> bool:
    """Whether a cell holds several numbers. Without brackets they need decimal points, or 0,5 would be two."""
    bracketed = re.match(_VECTOR, cell.strip())
    items = re.split(_BETWEEN_ITEMS, bracketed[1] if bracketed else cell.strip())
    number = r"(np\.\w+\()?[+-]?\.?\d[\d.eE+-]*\)?" if bracketed else r"\d\.\d+([eE]-?\d+)?"
    return len(items) > 1 and all(re.fullmatch(number, item) for item in items)


def read_vectors(texts: pa.Array) -> pa.Array:
    """Lists of floats, from cells such as `[0.1, 0.9]` and `[0.1 0.9]`, as Python and NumPy print them."""
    inside = pc.replace_substring_regex(texts, r"np\.\w+\(([^)]*)\)", r"\1")
    return read_lists(pc.split_pattern_regex(pc.replace_substring_regex(inside, _VECTOR, r"\1"), _BETWEEN_ITEMS), texts)


def read_lists(lists: pa.Array, as_typed: pa.Array) -> pa.Array:
    """Lists of floats, from lists of plain numbers as text. An error quotes the row of `as_typed`."""
    floats = _floats(lists.flatten(), as_typed, arrow.to_numpy(pc.list_parent_indices(lists)))
    return pa.ListArray.from_arrays(lists.offsets, floats, mask=lists.is_null())


def _floats(plain: pa.Array, as_typed: pa.Array, rows: np.ndarray) -> pa.Array:
    """Plain numbers as floats. `rows` gives the row of `as_typed` that each came from."""
    try:
        return plain.cast(pa.float64())
    except pa.ArrowInvalid:
        row = int(rows[_first_failure(plain)])
        remedy = "Write numbers plainly, as in 0.75 or 1e-3, and leave a missing one empty."
        raise ColumnFault(f"holds {quoted(as_typed[row].as_py())}, which is not a number", remedy, row) from None


def _first_failure(texts: pa.Array) -> int:
    """The first text that is not a number, by bisection: PyArrow's error does not tell it."""
    low, high = 0, len(texts)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            texts[low:middle].cast(pa.float64())
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low
