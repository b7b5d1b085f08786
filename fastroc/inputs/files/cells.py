"""Reads the cells of a text file, and the values in `key=value` folders, as labels, keys and numbers."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastroc.inputs import arrow, arrow_keys
from fastroc.inputs.categorical import Categorical
from fastroc.inputs.classes import parse_cell
from fastroc.inputs.files import number_text
from fastroc.inputs.files.number_text import Clue
from fastroc.inputs.request import Request
from fastroc.inputs.roles import CLASS_ROLES, ID_ROLES, NUMBER_ROLES, ColumnUse

MISSING = ("", "na", "n/a", "nan", "null")  # in lower case
MISSING_IDS = (*MISSING, "none", "<na>", "#n/a", "\\n", ".", "?", "-")  # among numbers, these can be nothing else
_SPACES = " \t\u00a0"  # which pad a key, and are no part of it
_MARKED_NUMBER = r"[+-]?(\d[\d.,]*\s?%|\d{1,3}([.,]\d{3})+[.,]\d+)"  # a percentage, or with thousands separators
_ID_NUMBER = r"^[+-]?\d+([.,]\d*)?([eE][+-]?\d+)?$"


def read_cells(
    request: Request,
    use: ColumnUse,
    cells: pa.Array | Categorical,
    separator: str = ",",
    settle: Callable[[Clue], Clue] | None = None,
) -> pa.Array | Categorical:
    """A column of cells as its role needs it: an Arrow array of numbers or lists, or coded labels or keys.

    Labels and keys may be coded already. `settle` is `Notation.settle` for this column, and decides its decimal mark.
    Without it, numbers must be written plainly.
    """
    if holds_vectors(request, use):
        return number_text.read_vectors(_trimmed_with_nulls(cells))
    if use.role in NUMBER_ROLES:
        return number_text.read_numbers(_trimmed_with_nulls(cells), settle, exact=use.role == "score")
    coded = cells if isinstance(cells, Categorical) else arrow_keys.code_any(cells)
    if use.role in ID_ROLES and arrow.holds(pc.ascii_is_decimal(coded.values)).all():
        return coded  # plain digits, with nothing to trim
    if use.role in CLASS_ROLES:
        texts = _trimmed(coded.values)
        listed = [*(request.rules.classes or ()), *(request.layout.proba_classes or ())]
        kept = arrow.from_texts([name for name in listed if isinstance(name, str)])
        missing = _is_missing(texts) & (arrow.index_in(texts, kept) < 0)
        if separator != ",":
            # The label 1 may be written as 1,0.
            texts = pc.replace_substring_regex(texts, r"^([+-]?\d+),(0+(?:[eE][+-]?\d+)?)$", r"\1.\2")
    else:
        texts = pc.utf8_trim(_unquoted(coded.values), _SPACES)
        missing = arrow.to_numpy(pc.binary_length(texts)) == 0
        if use.role in ID_ROLES and request.ids_are_numbers.get(use, True):
            missing = _is_missing(texts, MISSING_IDS)
        if not missing.any() and texts.equals(coded.values):
            return coded
    return coded.map_values(arrow_keys.code_any(arrow.with_nulls(texts, missing)))


def holds_vectors(request: Request, use: ColumnUse) -> bool:
    """Whether each cell of a column has the probabilities of all classes."""
    return use.role == "proba" and not request.proba_per_class


def number_clues(cells: pa.Array) -> Clue:
    """The clues to their column's decimal mark that some cells give."""
    return number_text.clues_in(_trimmed_with_nulls(cells))


def learn_ids(request: Request, use: ColumnUse, cells: pa.Array) -> None:
    """Note in the request whether most of a column's ids are numbers, unless that is known or these cells have none.

    Among numbers, `NA` is a missing id. Among words it is a word, such as the code of Namibia.
    """
    texts = _trimmed(cells)
    present = ~_is_missing(texts, MISSING_IDS)
    if use not in request.ids_are_numbers and present.any():
        numbers = arrow.matches(texts, _ID_NUMBER)
        request.ids_are_numbers[use] = bool(2 * np.count_nonzero(numbers) > np.count_nonzero(present))


def has_blank(coded: Categorical) -> bool:
    """Whether some cell is empty, or only spaces."""
    return not arrow.to_numpy(pc.binary_length(pc.utf8_trim_whitespace(coded.values))).all()


def type_kind(cells: list[str]) -> str:
    """`arrow.type_kind` for some cells of text: the kind of value that they all spell."""
    present = [cell.strip() for cell in cells if cell.strip().lower() not in MISSING]
    if present and all(map(number_text.is_vector, present)):
        return "list"
    kinds = set(map(_type_of_cell, present))
    if not kinds or str in kinds:
        return "text"
    if kinds == {bool}:
        return "bool"
    return "integer" if kinds <= {bool, int} else "number"


def _type_of_cell(cell: str) -> type:
    """bool, int, Decimal or str."""
    return Decimal if re.fullmatch(_MARKED_NUMBER, cell) else type(parse_cell(cell.replace(",", ".")))


def _trimmed(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(_unquoted(cells))


def _unquoted(cells: pa.Array) -> pa.Array:
    if arrow.holds(pc.ends_with(pc.utf8_rtrim_whitespace(cells), '"')).any():
        cells = pc.replace_substring_regex(cells, r'^\s+"(.*)"\s*$', r"\1")  # the parser keeps quotes after a space
    return cells


def _is_missing(texts: pa.Array, spellings: Sequence[str] = MISSING) -> np.ndarray:
    return arrow.index_in(pc.ascii_lower(texts), arrow.from_texts(spellings).cast(texts.type)) >= 0


def _trimmed_with_nulls(cells: pa.Array) -> pa.Array:
    """The cells trimmed, and null where they spell a missing value."""
    texts = _trimmed(cells)
    return arrow.with_nulls(texts, _is_missing(texts))
