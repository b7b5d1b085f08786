"""Which classes a log has, in what order, and which is positive."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain, pairwise
from typing import Any

import numpy as np

from fastroc.errors import InputError, listing, quoted, unknown
from fastroc.inputs.batch import ClassOrder, Layout
from fastroc.inputs.categorical import Values, as_list

MOST_CLASSES = 32_768

# An exponent needs a point or a sign, so that a code such as 2E1 stays text.
_NUMBER = re.compile(r"[+-]?(\d{1,40}(e[+-]\d\d?)?|(\d{1,40}\.\d*|\.\d+)(e[+-]?\d{1,3})?)", re.ASCII | re.IGNORECASE)
_NUMBERED = re.compile(r"(?P<before>|.*\D)(?P<number>\d{1,18})(?P<after>\D*)", re.ASCII)
_TRUTHS = {"true": True, "false": False}


class ClassError(InputError):
    """A refusal of some labels or predictions, which takes the whole log to see. Their rows are found afterwards."""

    def __init__(self, message: str, values: Sequence[object] = ()) -> None:
        super().__init__(message)
        self.values = list(values)


def too_many_classes(what: str) -> InputError:
    """The error for more classes than the limit."""
    return InputError(
        f"{what} has more than {MOST_CLASSES:,} classes, which is the limit. Is it an id or a score, and not a class?"
    )


def meaning(value: Any) -> Any:
    """What a typed value stands for: a bool, an int, a Decimal that is not whole, or else the trimmed text."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if not _NUMBER.fullmatch(text):
        return _TRUTHS.get(text.lower(), text)
    number = Decimal(text)
    return int(number) if number == int(number) else number


def _key(value: Any) -> Any:
    """What the spellings of one class share."""
    value = meaning(value)
    return value.casefold() if isinstance(value, str) else value


def _plain(value: Any, argument: str) -> Any:
    if hasattr(value, "as_py"):
        value = value.as_py()
    elif isinstance(value, np.generic) or getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float | Decimal) and float(value).is_integer():
        return int(value)
    if not isinstance(value, str | int):
        raise InputError(f"{argument} holds {quoted(value)}, but a class is a bool, a whole number or text.")
    return value


def class_list(values: Iterable[Any], argument: str) -> tuple[Any, ...]:
    """Classes that a user listed, as distinct plain values."""
    if isinstance(values, str | bytes | set | frozenset) or not isinstance(values, Iterable):
        raise InputError(f"{argument} must list the classes in order, but it is {quoted(values)}.")
    names = tuple(_plain(value, argument) for value in values)
    if len(names) > MOST_CLASSES:
        raise too_many_classes(argument)
    if not names or len(set(names)) < len(names):
        raise InputError(f"{argument} must list each class once, but it lists {listing(names) or 'none'}.")
    return names


def classes_from_names(columns: Sequence[str], listed: Sequence[Any] | None) -> tuple[str | int, ...] | None:
    """The class of each column of probabilities, by its name: `cat`, `7`, or `p_7` among `p_0`, `p_1` and so on.

    None if classes are `listed`, since that list gives the order. The labels must bear the result out later.
    """
    if listed is not None:
        texts = list(map(str, listed))
        if sorted(texts) == sorted(columns) and texts != list(columns):
            raise InputError(
                f"The columns of proba are {listing(columns)}, but classes lists them as {listing(listed)}. "
                "Put both in one order, or give {class: column}."
            )
        return None
    matches = [match for name in columns if (match := _NUMBERED.fullmatch(name))]
    affixes = {(match["before"], match["after"]) for match in matches}
    if len(matches) == len(columns) and len(affixes) == 1:
        numbers = [int(match["number"]) for match in matches]
        if affixes == {("", "")} or sorted(numbers) == list(range(len(columns))):
            return class_list(numbers, "proba")
    return class_list(columns, "proba")


class _Finder:
    """Finds a value among class names: as it is, or else by what it means, where text may stand for a number."""

    def __init__(self, names: Sequence[Any], *, spelled: bool, loose: bool) -> None:
        self.names, self.spelled, self.loose = names, spelled, loose
        self.exact = {name: place for place, name in enumerate(names)}
        self.keyed: dict[Any, int | None] = {}
        for place, name in enumerate(names if spelled or loose else ()):
            key = _key(name)
            self.keyed[key] = None if key in self.keyed else place

    def find(self, value: Any) -> int | None:
        if value in self.exact or not self.keyed:
            return self.exact.get(value)
        place = self.keyed.get(_key(value))
        if place is None or self.spelled or isinstance(value, str) != isinstance(self.names[place], str):
            return place
        return None

    def index(self, values: Values, remedy: str) -> np.ndarray:
        """The places of a log's values, which must all be there."""
        places = []
        for value in as_list(values):
            place = self.find(value)
            if place is None or (len(self.names) > 2 and meaning(value) != meaning(self.names[place])):
                kinds = {isinstance(name, str) for name in self.names}
                if isinstance(value, str) not in kinds and not (self.spelled or self.loose):
                    remedy = "Text does not match numbers. " + remedy
                message = f"The value {quoted(value)} is not among the classes {listing(self.names)}. {remedy}"
                raise ClassError(message, [value])
            places.append(place)
        return np.array(places, np.intp)


_LIST_THEM = "List all classes in classes, spelled as in the data."
ORDER_THEM = (
    "proba needs a column for every class: list them in classes, in the columns' order, or give {class: column}."
)


@dataclass(frozen=True)
class Classes:
    """The classes of a whole log."""

    names: tuple[Any, ...]
    positive: int | None
    _finder: _Finder = field(repr=False, compare=False)
    # The columns of `proba` were taken for classes 0, 1, ..., but 0 has not occurred. More rows may still bring it.
    unconfirmed: bool = False
    positions: tuple[int, ...] | None = None  # of the classes on a line, if they have an order

    def index(self, values: Values) -> np.ndarray:
        """The place in `names` of each of a batch's label or pred values, or of each class in `proba_order`."""
        if self.unconfirmed:
            raise InputError(
                f"The class 0 does not occur, so the {len(self.names):,} columns of proba may stand for classes that "
                f"start at 0 or later. {ORDER_THEM}"
            )
        return self._finder.index(values, _LIST_THEM)

    def find(self, value: Any) -> int:
        """The place in `names` of a class that a user named, matched as `positive` is."""
        place = self._finder.find(_plain(value, "A class's name"))
        if place is None:
            raise unknown("class", value, self.names)
        return place


@dataclass(frozen=True)
class ClassRules:
    """What the user said about the classes. `loose` values come from a command line, where all is text."""

    classes: tuple[Any, ...] | None = None
    positive: Any = None
    loose: bool = False

    def __post_init__(self) -> None:
        if self.classes is not None:
            object.__setattr__(self, "classes", class_list(self.classes, "classes"))
        if self.positive is not None:
            object.__setattr__(self, "positive", _plain(self.positive, "positive"))

    def _finder(self, names: Sequence[Any], layout: Layout) -> _Finder:
        return _Finder(names, spelled=layout.from_text, loose=self.loose)

    def is_positive(self, values: Values, layout: Layout) -> np.ndarray:
        """Which of a batch's values are the positive class: the given one, or else 1 or True."""
        positive = 1 if self.positive is None else self.positive
        if self.classes is not None:
            finder = self._finder(self.classes, layout)
            return finder.index(values, _LIST_THEM) == finder.find(positive)
        finder = self._finder([positive], layout)
        return np.array([finder.find(value) is not None for value in as_list(values)], bool)

    def proba_order(self, layout: Layout, width: int) -> tuple[Any, ...]:
        """The class of each column of a matrix of probabilities."""
        order = layout.proba_classes or self.classes or tuple(range(width))
        if len(order) != width:
            raise InputError(f"proba has {width} columns, but classes lists {len(order)}: {listing(order)}.")
        return order

    def proba_columns(self, values: Values, layout: Layout, width: int) -> np.ndarray:
        """The column of each of a batch's values in a matrix of probabilities."""
        order = self.proba_order(layout, width)
        loose = self.loose and bool(layout.proba_classes or self.classes)
        return _Finder(order, spelled=layout.from_text, loose=loose).index(values, ORDER_THEM)

    def settle(
        self,
        label_values: Values,
        pred_values: Sequence[Values],
        layout: Layout,
        width: int | None,
        orders: Collection[ClassOrder] = (),
    ) -> Classes:
        """The classes, from the distinct values of the whole log. `width` is that of `proba`, if there is one.

        `orders` are the categories of the labels and predictions that are ordered categoricals.
        """
        columns = [as_list(label_values), *map(as_list, pred_values)]
        seen = list(dict.fromkeys(value for column in columns for value in column))
        if len(seen) > MOST_CLASSES:
            raise too_many_classes(f"The label column {quoted(layout.label)}" + ", with pred," * bool(pred_values))
        listed = self.classes is not None or width is not None
        if not (listed and layout.from_text):
            _check_kinds(columns, layout)
        names = self._listed(seen, layout, width) if listed else self._found(seen, layout)
        scored = any(model.score is not None for model in layout.models)
        if scored and not listed and len(names) > 2:
            strays = [value for value in seen if meaning(value) not in (0, 1)]
            raise ClassError(
                f"score ranks two classes, but the log has {len(names):,}: {listing(names)}. For one class against "
                "the rest, list them all in classes and name it as positive; for all of them, use proba."
                + _trials_hint(names, layout),
                strays,
            )
        positions = {name: place for place, name in enumerate(names)} if self.classes else _positions(names, orders)
        if positions:
            names = sorted(names, key=positions.__getitem__)
        finder = self._finder(names, layout)
        positive = self._positive(finder, layout)
        if positive is None and scored:
            raise InputError(
                f"Say which class a high score stands for, with positive: one of {listing(names)}."
                + _trials_hint(names, layout)
            )
        unconfirmed = width is not None and self._lacks_zero(seen, layout, width)
        on_line = tuple(positions[name] for name in names) if positions else None
        return Classes(tuple(names), positive, finder, unconfirmed, on_line)

    def _lacks_zero(self, seen: list[Any], layout: Layout, width: int) -> bool:
        """Whether nobody said that `proba` has a column for the class 0, and the log does not show it either."""
        if self.classes is not None or (layout.proba_classes is not None and not layout.proba_by_name):
            return False
        meant = list(map(meaning, seen))
        return 0 in self.proba_order(layout, width) and not any(value == 0 or value is True for value in meant)

    def _listed(self, seen: list[Any], layout: Layout, width: int | None) -> list[Any]:
        """The classes that `classes` or the columns of `proba` give."""
        order = () if width is None else self.proba_order(layout, width)
        names = list(self.classes or order)
        if width is not None:
            self.proba_columns(seen, layout, width)
            if len(set(self._finder(names, layout).index(order, _LIST_THEM))) != len(names):
                raise InputError(f"classes lists {listing(names)}, but proba has columns for {listing(order)}.")
        self._finder(names, layout).index(seen, _LIST_THEM)
        if self.loose and (layout.from_text or not any(isinstance(value, str) for value in seen)):
            meant = list(map(meaning, names))
            if all(isinstance(value, int) for value in meant) and len(set(meant)) == len(names):
                names = meant
        if self.classes is not None:
            return names
        if names == [0, 1] and seen and isinstance(meaning(seen[0]), bool):
            return [False, True]
        return sorted(names, key=lambda name: (isinstance(name, str), name))

    def _found(self, seen: list[Any], layout: Layout) -> list[Any]:
        """The classes that occur, and the one that a log of one class implies."""
        names = self._merge_spellings(seen, layout) if layout.from_text else sorted(seen)
        if not all(isinstance(name, bool) for name in names):
            names = [int(name) if isinstance(name, bool) else name for name in names]
        if len(names) != 1:
            return names
        (only,) = names
        if self.positive is not None and self._finder(names, layout).find(self.positive) is None:
            other = self.positive
            if layout.from_text or self.loose:
                other = str(other) if isinstance(only, str) else meaning(other)
            if isinstance(other, str if isinstance(only, str) else int):
                return sorted([only, bool(other) if isinstance(only, bool) and other in (0, 1) else other])
            return names
        if isinstance(only, bool):
            return [False, True]
        return [-1, 1] if only == -1 else [0, 1] if only in (0, 1) else names

    def _merge_spellings(self, seen: list[Any], layout: Layout) -> list[Any]:
        """The sorted classes of a text file: numbers or bools if all are, and else one spelling of each."""
        meant = list(map(meaning, seen))
        if not any(isinstance(value, str) for value in meant):
            fractions = [text for text, value in zip(seen, meant, strict=True) if isinstance(value, Decimal)]
            if fractions:
                raise ClassError(
                    f"The label column {quoted(layout.label)}, or pred, holds {fractions[0]}, which is not a class. "
                    "Classes are bool, whole numbers or text. Were label and score swapped?",
                    fractions[:1],
                )
            return sorted(set(meant) if all(isinstance(value, bool) for value in meant) else set(map(int, meant)))
        groups: dict[Any, list[str]] = {}
        for value in seen:
            groups.setdefault(_key(value), []).append(str(value))
        cased = [group for key, group in groups.items() if isinstance(key, str) and len(group) > 1]
        if cased and len(groups) > 2:
            raise ClassError(
                f"The classes {listing(sorted(cased[0]))} differ only in case. "
                "Spell them alike, or list all classes in classes if they are distinct.",
                cased[0],
            )
        names = [
            self.positive if self.positive in group else max(group, key=lambda text: (-len(text), text))
            for group in groups.values()
        ]
        return sorted(names, key=str.casefold if cased else str)

    def _positive(self, finder: _Finder, layout: Layout) -> int | None:
        names = finder.names
        if self.positive is None:
            meant = set(map(meaning, names) if layout.from_text else names)
            return finder.find(1) if len(meant) == len(names) and (meant <= {0, 1} or meant <= {-1, 1}) else None
        place = finder.find(self.positive)
        if place is None:
            mixed = not (finder.spelled or finder.loose) and isinstance(self.positive, str) != isinstance(names[0], str)
            hint = " Text does not match numbers." * mixed
            raise InputError(f"positive names no class. {unknown('class', self.positive, names)}{hint}")
        return place


def _positions(names: Sequence[Any], orders: Collection[ClassOrder]) -> dict[object, int]:
    """Each class's place on a line, unless they have no order. Numbers in their own order stand for themselves."""
    longest: ClassOrder = max(orders, key=len, default=())
    ranks = {name: rank for rank, name in enumerate(longest)}
    # A part of the log may lack some categories, but must not contradict the others.
    agreed = all(name in ranks for name in chain(names, *orders)) and all(
        ranks[lower] < ranks[higher] for order in orders for lower, higher in pairwise(order)
    )
    numeric = not any(isinstance(name, str) for name in names)
    if agreed and not (numeric and sorted(names, key=ranks.__getitem__) == sorted(names)):
        return ranks
    return {name: int(name) for name in names} if numeric else {}


def _trials_hint(names: Sequence[object], layout: Layout) -> str:
    """A further way out, for a label that may hold numbers of clicks beside a `count` of impressions."""
    if layout.counted and all(isinstance(name, int) and name >= 0 for name in names):
        return " If label is the number of positives among that many rows, give the column as trials, and not as count."
    return ""


def _check_kinds(columns: list[list[Any]], layout: Layout) -> None:
    """Refuse a column of text beside one of numbers: they would never agree."""
    samples = {}
    for column in columns:
        kinds = {isinstance(meaning(value) if layout.from_text else value, str) for value in column}
        if len(kinds) == 1:
            samples[kinds.pop()] = column
    if len(samples) > 1:
        raise InputError(
            f"label and pred must name classes alike, but one holds text ({listing(samples[True])}) "
            f"and the other numbers ({listing(samples[False])}). Convert one of them."
        )
