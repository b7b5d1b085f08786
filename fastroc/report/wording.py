"""How numbers and users' values are spelled for people."""

import math
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np

LABEL_LENGTH = 40  # characters of a class, model or slice key; a longer one would push a table off the screen
# Outside these sizes, a number is easier to read with an exponent.
_LEAST_FIXED_POINT, _MOST_FIXED_POINT = 1e-6, 1e15
_MOST_DECIMALS = 9
_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling of Persian, Indic scripts and emoji


def printable(text: str) -> str:
    """The text with its control codes and line breaks spelled out."""
    if text.isprintable():
        return text
    return "".join(
        letter
        if letter.isprintable() or letter in _JOINERS or unicodedata.category(letter) == "Zs"
        else ascii(letter)[1:-1]
        for letter in text
    )


def label(value: object, length: int = LABEL_LENGTH) -> str:
    """A class, model or slice key on one line. A long one loses its middle, since names tend to differ at the end."""
    text = "(missing)" if value is None else (printable(str(value)) or "(empty)")
    kept = (length - 3) // 2
    return text if len(text) <= length else f"{text[:kept]}...{text[-kept:]}"


def slice_label(key: Mapping[str, object]) -> str:
    """A slice's columns and keys."""
    return ", ".join(f"{label(column)}={label(value)}" for column, value in key.items())


def plural(number: int, one: str, many: str = "") -> str:
    """A number of things."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def and_list(items: Sequence[str]) -> str:
    """Items as in a sentence: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def first_few(items: Sequence[str], most: int, separator: str = ", ") -> str:
    """Up to `most` items, or fewer and the number of the others."""
    if len(items) <= most:
        return separator.join(items)
    return f"{separator.join(items[: most - 1])} and {len(items) - most + 1:,} more"


def percent(share: float) -> str:
    """A level such as 95%."""
    return f"{100 * share:.6g}%"


def share(part: float) -> str:
    """A share of the rows in percent, to two digits where it is under 10%."""
    return f"{100 * part:.{decimals(100 * part, least=1)}f}%"


def count(value: float) -> str:
    """A number of rows, or a sum of weights."""
    if value % 1 == 0 and value < _MOST_FIXED_POINT:
        return f"{int(value):,}"
    return number(value, 1 if value >= 10 else decimals(value, least=2))


def exact(value: float) -> str:
    """The shortest digits that give a score back, so that a cut-off can be copied."""
    if math.isnan(value):
        return "undefined"
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return str(single if float(single) == value else value).removesuffix(".0")


def decimals(value: float, low: float = math.nan, high: float = math.nan, least: int = 4) -> int:
    """Enough decimals to show two digits of a small value, and to tell its bounds apart."""
    sizes = [size for size in (abs(value) / 10, high - low) if 0 < size < 1]
    return min(max([least, *(-math.floor(math.log10(size)) for size in sizes)]), _MOST_DECIMALS)


def number(value: float, places: int = 4, sign: str = "", scale: float = 0) -> str:
    """A metric's value. `sign="+"` shows a difference's sign, and `scale` is the size of the numbers beside it."""
    if math.isnan(value):
        return "undefined"
    size = max(abs(value), scale)
    if value and (size < _LEAST_FIXED_POINT or abs(value) >= _MOST_FIXED_POINT):
        return f"{value:{sign}.3g}"
    return f"{value:{sign if value else 'z'},.{places}f}"


def with_interval(value: float, low: float, high: float, *, least: int = 4, sign: str = "") -> tuple[str, str]:
    """A value, and its interval to the same decimals (empty where it has none)."""
    if math.isnan(low) and math.isnan(high):
        return number(value, decimals(value, least=least), sign), ""
    # The bounds set the scale: a difference that happens to fall near zero needs no more digits than they do.
    scale = max(abs(value), abs(low), abs(high))
    places = decimals(scale, low, high, least)
    middle, start, end = (number(figure, places, sign, scale) for figure in (value, low, high))
    return middle, f"[{start}, {end}]"


def with_interval_text(value: float, low: float, high: float, *, least: int = 4, sign: str = "") -> str:
    """`with_interval` as one text: "0.8000 [0.7112, 0.8666]"."""
    return " ".join(with_interval(value, low, high, least=least, sign=sign)).strip()


def p_value(value: float) -> str:
    """A p-value, or nothing where there is none."""
    if math.isnan(value):
        return ""
    if value < 1e-300:
        return "<1e-300"
    return f"{value:.1e}" if value < 0.001 else f"{value:.3f}"
