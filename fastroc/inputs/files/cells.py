"""The cells of a text file, and the names of partition folders, as labels, keys and numbers."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastroc.inputs import arrow, hashing
from fastroc.inputs.categorical import Categorical
from fastroc.inputs.classes import meaning
from fastroc.inputs.files import number_text
from fastroc.inputs.files.number_text import Clue
from fastroc.inputs.request import CLASS_ROLES, ID_ROLES, NUMBER_ROLES, Request, Use

MISSING = ("", "na", "n/a", "nan", "null")
MISSING_IDS = (*MISSING, "none", "<na>", "#n/a", "\\n", ".", "?", "-")  # among numbers, these can be nothing else
_SPACES = " \t\u00a0"  # which pad a key, and are no part of it
_MARKED_NUMBER = r"[+-]?(\d[\d.,]*\s?%|\d{1,3}([.,]\d{3})+[.,]\d+)"  # a percentage, or with thousands separators
_ID_NUMBER = r"^[+-]?\d+([.,]\d*)?([eE][+-]?\d+)?$"


def read_cells(
    request: Request, use: Use, cells: Any, separator: str = ",", settle: Callable[[Clue], Clue] | None = None
) -> Any:
    """A column of text, which may be coded already, in the form that its role needs.

    `settle` turns what these cells show of their notation into what the whole column shows. Without it, numbers must
    be written plainly.
    """
    if holds_vectors(request, use):
        return number_text.read_vectors(_present(cells))
    if use.role in NUMBER_ROLES:
        return number_text.read_numbers(_present(cells), settle, exact=use.role == "score")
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


def holds_vectors(request: Request, use: Use) -> bool:
    """Whether each cell of a column has the probabilities of all classes."""
    return use.role == "proba" and not request.stacked


def number_clues(cells: pa.Array) -> Clue:
    """What some cells show of how their column's numbers are written."""
    return number_text.clues_in(_present(cells))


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


def word_for(cells: list[str]) -> str:
    """The type of some cells, in one word."""
    present = [cell.strip() for cell in cells if cell.strip().lower() not in MISSING]
    if present and all(map(number_text.is_vector, present)):
        return "list"
    meant = [0.5 if re.fullmatch(_MARKED_NUMBER, cell) else meaning(cell.replace(",", ".")) for cell in present]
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


def _present(cells: pa.Array) -> pa.Array:
    """The cells trimmed, and null where they spell a missing value."""
    texts = _trimmed(cells)
    return _without(texts, _is_missing(texts))
