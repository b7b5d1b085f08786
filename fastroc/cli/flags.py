"""Turns the text of flags into the library's arguments."""

import csv
import functools
import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from fastroc.errors import InputError, quoted

# The file's columns, read only if a flag is ambiguous: "a=b" and "a,b" may each be one column's name.
ColumnNames = Callable[[], Collection[str]]


def items(texts: Iterable[str]) -> list[str]:
    """The entries of comma-separated lists. One that holds a comma goes in double quotes."""
    try:
        return [item.strip() for text in texts for row in csv.reader([text], skipinitialspace=True) for item in row]
    except csv.Error:
        raise InputError("A list is given on one line, with commas between its entries.") from None


def numbers(text: str, what: str) -> list[int | float]:
    """A comma-separated list of numbers, whole ones exactly."""
    return [_number(item, what) for item in items([text])]


def shares(text: str) -> list[float]:
    """Percentages or fractions, as fractions."""
    given = numbers(text.replace("%", ""), "--shares")
    if not any(math.isclose(sum(given), whole, rel_tol=1e-6) for whole in (1, 100)):
        raise InputError(f"--shares {text} sums to {sum(given):g}. The shares must sum to 100, or to 1.")
    return [share / sum(given) for share in given]


def common_arguments(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, by the names of the arguments. What was not given keeps the library's default."""
    given = {name: value for name, value in flags.items() if value is not None and value != ()}
    for name in given.keys() & {"classes", "metrics", "also"}:
        given[name] = items(given[name])
    if given.get("ci") == "none":
        given["ci"] = None
    return given


def evaluation_arguments(flags: dict[str, Any], columns: ColumnNames) -> dict[str, Any]:
    """The arguments of `evaluate`."""
    given, columns = common_arguments(flags), functools.cache(columns)
    for name in given.keys() & {"score", "pred"}:
        given[name] = _models(_columns(given[name], columns), f"--{name}", columns)
    labels = _columns(given.get("label", ()), columns)
    if len(labels) > 1:
        given["label"] = _models(labels, "--label", columns)
    elif labels:
        (given["label"],) = labels
    if "proba" in given:
        heads = list(given["label"]) if len(labels) > 1 else None
        given["proba"] = _proba(_columns(given["proba"], columns), given.get("classes", heads), columns)
    for name in given.keys() & {"by", "on"}:
        given[name] = _columns(given[name], columns)
    if "by_each" in given:
        given["by_each"] = [tuple(_columns([text], columns)) for text in given["by_each"]]
    if "weight" in given:
        given["weight"] = _weight(given["weight"], columns)
    if "folds" in given and given["folds"].isdecimal() and given["folds"] not in columns():
        given["folds"] = _number(given["folds"], "--folds")
    for name in given.keys() & {"cutoff", "direction"}:
        owners = [*model_names(given), *(given["label"] if len(labels) > 1 else given.get("classes", ()))]
        if "compare" in given:  # the samples are not known yet
            owners = [text.partition("=")[0] for text in given[name] if re.match(r"(?!top=|cost\()[^=]*[^=>]=", text)]
            if owners and len(owners) < len(given[name]):
                raise InputError(f"With --compare, give --{name} once, or as SAMPLE=VALUE for each sample.")
        elif "proba" in given and len(given[name]) > 1 and not all("=" in text for text in given[name]):
            raise InputError(f"With several labels, give --{name} once, or as HEAD=VALUE for each.")
        given[name] = _per_model(given[name], f"--{name}", owners)
    return given


def model_count(arguments: dict[str, Any]) -> int:
    """How many models `evaluation_arguments` may make, as far as that is known before the data is read."""
    return 2 if "compare" in arguments or isinstance(arguments.get("proba"), dict) else len(model_names(arguments))


def model_names(arguments: dict[str, Any]) -> list[str]:
    """The models that `evaluation_arguments` names."""
    return max((list(arguments.get(name, ())) for name in ("score", "pred")), key=len)


def _number(text: str, what: str) -> int | float:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    raise InputError(f"{what} needs numbers, and {quoted(text)} is not one.")


def _columns(texts: Sequence[str], columns: ColumnNames) -> list[str]:
    """Flags that name a column each, or several with commas between them."""
    several = [text for text in texts if "," in text and _named(text, columns)[1] not in columns()]
    return [entry for text in texts for entry in (items([text]) if text in several else [text])]


def _named(text: str, columns: ColumnNames) -> tuple[str | None, str]:
    """The name and the column in NAME=COLUMN, either of which may hold an equals sign itself."""
    if "=" not in text or text in columns():
        return None, text
    signs = [position for position, letter in enumerate(text) if letter == "="]
    cut = next((sign for sign in signs if text[sign + 1 :] in columns()), signs[-1])
    return text[:cut], text[cut + 1 :]


def _distinct(pairs: Iterable[tuple[str, Any]], flag: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise InputError(f"{flag} names {quoted(name)} twice.")
        found[name] = value
    return found


def _models(texts: Sequence[str], flag: str, columns: ColumnNames) -> dict[str, str]:
    named = (_named(text, columns) for text in texts)
    return _distinct(((model or column, column) for model, column in named), flag)


def _proba(texts: Sequence[str], classes: list[str] | None, columns: ColumnNames) -> str | dict[str, Any]:
    named = [_named(text, columns) for text in texts]
    owners = [str(name).partition(":") for name, _ in named]
    if classes and all(head in classes for _, _, head in owners):
        by_model: dict[str, list[tuple[str, str]]] = {}
        for (model, _, head), (_, column) in zip(owners, named, strict=True):
            by_model.setdefault(model, []).append((head, column))
        return {model: _distinct(pairs, "--proba") for model, pairs in by_model.items()}
    if all(cls is not None for cls, _ in named):
        return _distinct(((str(cls), column) for cls, column in named), "--proba")
    if len(named) == 1:
        return texts[0]
    if classes and len(classes) == len(named) and all(cls is None for cls, _ in named):
        return _distinct(zip(classes, texts, strict=True), "--classes")
    raise InputError("Give --proba as CLASS=COLUMN for each class, or once with a column of lists.")


def _weight(texts: Sequence[str], columns: ColumnNames) -> str | dict[str, float]:
    if len(texts) == 1 and _named(texts[0], columns)[0] is None:
        return texts[0]
    entries = [entry for text in texts for entry in (items([text]) if text.count("=") > 1 else [text])]
    if not all("=" in entry for entry in entries):
        raise InputError("Give --weight once with a column, or as CLASS=WEIGHT for each class that does not weigh 1.")
    pairs = (entry.rpartition("=") for entry in entries)
    return _distinct(((cls, _number(weight, "--weight")) for cls, _, weight in pairs), "--weight")


def _per_model(texts: Sequence[str], flag: str, models: list[str]) -> str | dict[str, str]:
    """One value for all models, or MODEL=VALUE for each. A bare one then serves the models that are not named."""
    owners = [max((m for m in models if text.startswith(f"{m}=")), key=len, default=None) for text in texts]
    bare = [text for text, owner in zip(texts, owners, strict=True) if owner is None]
    if len(bare) > 1:
        raise InputError(f"Give {flag} once, or as MODEL=VALUE with a model out of: {', '.join(map(quoted, models))}.")
    own = _distinct(((m, text[len(m) + 1 :]) for text, m in zip(texts, owners, strict=True) if m is not None), flag)
    return (dict.fromkeys(models, bare[0]) if bare else {}) | own if own else bare[0]
