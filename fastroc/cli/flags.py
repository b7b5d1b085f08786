"""Turns the text of the command's flags into the library's arguments."""

import csv
import functools
import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from fastroc.errors import InputError, quoted

Value = TypeVar("Value")

# Reads the names of the data's columns. It is called only if a flag is ambiguous: "a=b" or "a,b" may be one name.
ColumnNames = Callable[[], Collection[str]]

# Matches NAME=..., but not the equals sign of a cut-off rule: top=10%, cost(fn=5,fp=1) or specificity>=0.99.
_STARTS_WITH_NAME = r"(?!top=|cost\()[^=]*[^=>]="


class _NamedColumn(NamedTuple):
    name: str | None
    column: str


def split_list(texts: Iterable[str]) -> list[str]:
    """The entries of comma-separated lists. One that holds a comma goes in double quotes."""
    try:
        return [item.strip() for text in texts for row in csv.reader([text], skipinitialspace=True) for item in row]
    except csv.Error:
        raise InputError("A list is given on one line, with commas between its entries.") from None


def numbers(text: str, what: str) -> list[int | float]:
    """A comma-separated list of numbers. Whole ones stay integers. `what` names the list in an error."""
    return [_number(item, what) for item in split_list([text])]


def shares(text: str) -> list[float]:
    """The value of `--shares`, in percentages or fractions, as fractions that sum to 1."""
    given = numbers(text.replace("%", ""), "--shares")
    if not any(math.isclose(sum(given), whole, rel_tol=1e-6) for whole in (1, 100)):
        raise InputError(f"--shares {text} sums to {sum(given):g}. The shares must sum to 100, or to 1.")
    return [share / sum(given) for share in given]


def common_arguments(flags: dict[str, Any]) -> dict[str, Any]:
    """The arguments of the flags that `eval` and `table` share, with all other flags as they were given.

    `flags` is what Click parsed. Those that were not given are left out, so that the library's defaults apply.
    """
    given = {name: value for name, value in flags.items() if value is not None and value != ()}
    for name in given.keys() & {"classes", "metrics", "also"}:
        given[name] = split_list(given[name])
    if given.get("ci") == "none":
        given["ci"] = None
    return given


def evaluation_arguments(flags: dict[str, Any], columns: ColumnNames) -> dict[str, Any]:
    """The arguments of `evaluate`, from the flags of `eval` as Click parsed them."""
    given, columns = common_arguments(flags), functools.cache(columns)
    for name in given.keys() & {"score", "pred"}:
        given[name] = _named_columns(_column_flags(given[name], columns), f"--{name}", columns)
    labels = _column_flags(given.get("label", ()), columns)
    heads = None  # the labels' names, if there are several
    if len(labels) > 1:
        given["label"] = _named_columns(labels, "--label", columns)
        heads = list(given["label"])
    elif labels:
        given["label"] = labels[0]
    if "proba" in given:
        given["proba"] = _proba(_column_flags(given["proba"], columns), given.get("classes", heads), columns)
    for name in given.keys() & {"by", "on"}:
        given[name] = _column_flags(given[name], columns)
    if "by_each" in given:
        given["by_each"] = [tuple(_column_flags([text], columns)) for text in given["by_each"]]
    if "weight" in given:
        given["weight"] = _weight(given["weight"], columns)
    if "folds" in given and given["folds"].isdecimal() and given["folds"] not in columns():
        given["folds"] = _number(given["folds"], "--folds")
    for name in given.keys() & {"cutoff", "direction"}:
        texts, flag = given[name], f"--{name}"
        if "compare" in given:
            names = _sample_names(texts, flag)
        elif "proba" in given and len(texts) > 1 and not all("=" in text for text in texts):
            raise InputError(f"With several labels, give {flag} once, or as HEAD=VALUE for each.")
        else:
            names = [*model_names(given), *(heads or given.get("classes", ()))]
        given[name] = _values_by_name(texts, flag, names)
    return given


def model_count(arguments: dict[str, Any]) -> int:
    """How many models the arguments have, for checking rules before the data is read.

    Where the data decides that, it gives 2, so that rules which compare models are allowed.
    """
    return 2 if "compare" in arguments or isinstance(arguments.get("proba"), dict) else len(model_names(arguments))


def model_names(arguments: dict[str, Any]) -> list[str]:
    """The names of the models in the result of `evaluation_arguments`."""
    return max((list(arguments.get(name, ())) for name in ("score", "pred")), key=len)


def _number(text: str, what: str) -> int | float:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    raise InputError(f"{what} needs numbers, and {quoted(text)} is not one.")


def _column_flags(texts: Sequence[str], columns: ColumnNames) -> list[str]:
    """The entries of a repeated flag. Each text is split at its commas, unless they are part of a column's name."""
    entries = []
    for text in texts:
        if "," in text and _split_name(text, columns).column not in columns():
            entries += split_list([text])
        else:
            entries.append(text)
    return entries


def _split_name(text: str, columns: ColumnNames) -> _NamedColumn:
    """Parse `[NAME=]COLUMN`. Either may hold an equals sign, so the longest end that is a real column is taken."""
    if "=" not in text or text in columns():
        return _NamedColumn(None, text)
    signs = [position for position, letter in enumerate(text) if letter == "="]
    cut = next((sign for sign in signs if text[sign + 1 :] in columns()), signs[-1])
    return _NamedColumn(text[:cut], text[cut + 1 :])


def _unique_names(pairs: Iterable[tuple[str, Value]], flag: str) -> dict[str, Value]:
    """The pairs as a dict. A name that occurs twice is refused."""
    by_name: dict[str, Value] = {}
    for name, value in pairs:
        if name in by_name:
            raise InputError(f"{flag} names {quoted(name)} twice.")
        by_name[name] = value
    return by_name


def _named_columns(texts: Sequence[str], flag: str, columns: ColumnNames) -> dict[str, str]:
    """Each `[NAME=]COLUMN` by its name, which by default is that of the column."""
    named = (_split_name(text, columns) for text in texts)
    return _unique_names(((name or column, column) for name, column in named), flag)


def _proba(
    texts: Sequence[str], classes: list[str] | None, columns: ColumnNames
) -> str | dict[str, str] | dict[str, dict[str, str]]:
    """The argument `proba`, from any form of `--proba`. `classes` are those of `--classes`, or the labels' names."""
    named = [_split_name(text, columns) for text in texts]
    prefixes = [str(name).partition(":") for name, _ in named]
    if classes and all(head in classes for _, _, head in prefixes):  # MODEL:HEAD=COLUMN
        by_model: dict[str, list[tuple[str, str]]] = {}
        for (model, _, head), (_, column) in zip(prefixes, named, strict=True):
            by_model.setdefault(model, []).append((head, column))
        return {model: _unique_names(pairs, "--proba") for model, pairs in by_model.items()}
    if all(name is not None for name, _ in named):  # CLASS=COLUMN
        return _unique_names(((str(name), column) for name, column in named), "--proba")
    if len(named) == 1:  # a column of lists
        return texts[0]
    if classes and len(classes) == len(named) and all(name is None for name, _ in named):  # in the classes' order
        return _unique_names(zip(classes, texts, strict=True), "--classes")
    raise InputError("Give --proba as CLASS=COLUMN for each class, or once with a column of lists.")


def _weight(texts: Sequence[str], columns: ColumnNames) -> str | dict[str, float]:
    """The argument `weight`: a column, or each class's weight from `CLASS=WEIGHT`."""
    if len(texts) == 1 and _split_name(texts[0], columns).name is None:
        return texts[0]
    entries = [entry for text in texts for entry in (split_list([text]) if text.count("=") > 1 else [text])]
    if not all("=" in entry for entry in entries):
        raise InputError("Give --weight once with a column, or as CLASS=WEIGHT for each class that does not weigh 1.")
    pairs = (entry.rpartition("=") for entry in entries)
    return _unique_names(((cls, _number(weight, "--weight")) for cls, _, weight in pairs), "--weight")


def _sample_names(texts: Sequence[str], flag: str) -> list[str]:
    """The samples in texts of the form `SAMPLE=VALUE`. Which samples exist is not known until the data is read."""
    names = [text.partition("=")[0] for text in texts if re.match(_STARTS_WITH_NAME, text)]
    if names and len(names) < len(texts):
        raise InputError(f"With --compare, give {flag} once, or as SAMPLE=VALUE for each sample.")
    return names


def _values_by_name(texts: Sequence[str], flag: str, names: list[str]) -> str | dict[str, str]:
    """One value for all `names`, or a dict from `NAME=VALUE`. A value without a name then serves the other names."""
    unnamed, named = [], []
    for text in texts:
        name = max((name for name in names if text.startswith(f"{name}=")), key=len, default=None)
        if name is None:
            unnamed.append(text)
        else:
            named.append((name, text.removeprefix(f"{name}=")))
    if len(unnamed) > 1:
        raise InputError(f"Give {flag} once, or as MODEL=VALUE with a model out of: {', '.join(map(quoted, names))}.")
    if not named:
        return unnamed[0]
    defaults = dict.fromkeys(names, unnamed[0]) if unnamed else {}
    return defaults | _unique_names(named, flag)
