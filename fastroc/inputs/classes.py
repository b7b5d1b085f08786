"""Which classes a log has, in what order, and which is positive."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain, pairwise

import numpy as np

from fastroc.errors import InputError, listing, quoted, unknown
from fastroc.inputs.batch import ClassName, ClassOrder, Layout
from fastroc.inputs.categorical import Values, as_list

MOST_CLASSES = 32_768

# An exponent needs a point or a sign, so that a code such as 2E1 stays text.
_NUMBER = re.compile(r"[+-]?(\d{1,40}(e[+-]\d\d?)?|(\d{1,40}\.\d*|\.\d+)(e[+-]?\d{1,3})?)", re.ASCII | re.IGNORECASE)
_NUMBERED = re.compile(r"(?P<before>|.*\D)(?P<number>\d{1,18})(?P<after>\D*)", re.ASCII)
_BOOLS = {"true": True, "false": False}

CellValue = bool | int | Decimal | str  # what a cell of text stands for. A Decimal is never whole


class ClassError(InputError):
    """A refusal of some classes, raised once the whole log is seen. `source.locating_classes` then finds their rows."""

    def __init__(self, message: str, values: Sequence[object] = ()) -> None:
        super().__init__(message)
        self.values = list(values)


def too_many_classes(what: str) -> InputError:
    """The error for more classes than the limit."""
    return InputError(
        f"{what} has more than {MOST_CLASSES:,} classes, which is the limit. Is it an id or a score, and not a class?"
    )


def parse_cell(value: ClassName) -> CellValue:
    """What a cell of text stands for: `"TRUE"` is True, `"1.0"` is 1, `"0.5"` is a Decimal, and a word is trimmed.

    A value that is not text is returned as it is.
    """
    if not isinstance(value, str):
        return value
    text = value.strip()
    if not _NUMBER.fullmatch(text):
        return _BOOLS.get(text.lower(), text)
    number = Decimal(text)
    return int(number) if number == int(number) else number


def _spelling_key(value: ClassName) -> CellValue:
    """What all spellings of one class share: `"Yes"` and `"YES "` have one key, and so have `"1"` and `"1.0"`."""
    parsed = parse_cell(value)
    return parsed.casefold() if isinstance(parsed, str) else parsed


def _as_class_name(value: object, argument: str) -> ClassName:
    """A class that a user gave in `argument`, as a plain Python value."""
    if hasattr(value, "as_py"):
        value = value.as_py()
    elif getattr(value, "ndim", None) == 0 and hasattr(value, "item"):  # a scalar of NumPy or a tensor
        value = value.item()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float | Decimal) and float(value).is_integer():
        return int(value)
    if not isinstance(value, str | int):
        raise InputError(f"{argument} holds {quoted(value)}, but a class is a bool, a whole number or text.")
    return value


def class_list(values: Iterable[object], argument: str) -> tuple[ClassName, ...]:
    """Classes that a user listed, as distinct plain values."""
    if isinstance(values, str | bytes | set | frozenset) or not isinstance(values, Iterable):
        raise InputError(f"{argument} must list the classes in order, but it is {quoted(values)}.")
    names = tuple(_as_class_name(value, argument) for value in values)
    if len(names) > MOST_CLASSES:
        raise too_many_classes(argument)
    if not names or len(set(names)) < len(names):
        raise InputError(f"{argument} must list each class once, but it lists {listing(names) or 'none'}.")
    return names


def classes_from_names(columns: Sequence[str], listed: Sequence[ClassName] | None) -> tuple[ClassName, ...] | None:
    """The class of each column of probabilities, by its name: `cat`, `7`, or `p_7` among `p_0`, `p_1` and so on.

    None if the user has `listed` the classes, since that list gives the order. The labels are checked against the
    result once they are read.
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


class _ClassMatcher:
    """Finds a value among the names of the classes.

    An exact match always counts. With `from_text` the values were typed into a file, so another spelling of a name
    matches too. With `loose` the names were typed on a command line, so text matches the number that it spells.
    """

    def __init__(self, names: Sequence[ClassName], *, from_text: bool, loose: bool) -> None:
        self.names, self.from_text, self.loose = names, from_text, loose
        self._places = {name: place for place, name in enumerate(names)}
        self._places_by_key: dict[CellValue, int | None] = {}  # None for a key that several names share
        if from_text or loose:
            for place, name in enumerate(names):
                key = _spelling_key(name)
                self._places_by_key[key] = None if key in self._places_by_key else place

    def find(self, value: ClassName) -> int | None:
        """The index of the name that a value matches, if there is exactly one."""
        if value in self._places or not self._places_by_key:
            return self._places.get(value)
        place = self._places_by_key.get(_spelling_key(value))
        if place is None or self.from_text:
            return place
        # On a command line text may stand for a number, but not for other text.
        return place if isinstance(value, str) != isinstance(self.names[place], str) else None

    def index(self, values: Values, remedy: str) -> np.ndarray:
        """The index of each of a log's values among the names. One that matches none is refused, with this `remedy`."""
        listed, places = as_list(values), []
        if all(map(self._places.__contains__, listed)):
            return np.array([self._places[value] for value in listed], np.intp)
        for value in listed:
            place = self.find(value)
            # Among more than two classes, a difference in case may be meant.
            if place is None or (len(self.names) > 2 and parse_cell(value) != parse_cell(self.names[place])):
                kinds = {isinstance(name, str) for name in self.names}
                if isinstance(value, str) not in kinds and not (self.from_text or self.loose):
                    remedy = "Text does not match numbers. " + remedy
                message = f"The value {quoted(value)} is not among the classes {listing(self.names)}. {remedy}"
                raise ClassError(message, [value])
            places.append(place)
        return np.array(places, np.intp)


_LIST_CLASSES_ADVICE = "List all classes in classes, spelled as in the data."
PROBA_ORDER_ADVICE = (
    "proba needs a column for every class: list them in classes, in the columns' order, or give {class: column}."
)


@dataclass(frozen=True)
class Classes:
    """The classes of a whole log."""

    names: tuple[ClassName, ...]
    positive: int | None  # the index of the positive class in `names`
    _matcher: _ClassMatcher = field(repr=False, compare=False)
    # The columns of `proba` were taken for classes 0, 1, ..., but 0 has not occurred. More rows may still bring it.
    unconfirmed: bool = False
    positions: tuple[int, ...] | None = None  # each class's position on a scale, if the classes have an order

    def index(self, values: Values) -> np.ndarray:
        """The place in `names` of each of a batch's label or pred values, or of each class in `proba_order`."""
        if self.unconfirmed:
            raise InputError(
                f"The class 0 does not occur, so the {len(self.names):,} columns of proba may stand for classes that "
                f"start at 0 or later. {PROBA_ORDER_ADVICE}"
            )
        return self._matcher.index(values, _LIST_CLASSES_ADVICE)

    def find(self, value: object) -> int:
        """The place in `names` of a class that a user named, matched as `positive` is."""
        place = self._matcher.find(_as_class_name(value, "A class's name"))
        if place is None:
            raise unknown("class", value, self.names)
        return place


@dataclass(frozen=True, init=False)
class ClassRules:
    """The arguments `classes` and `positive`. With `loose` they come from a command line, where all is text."""

    classes: tuple[ClassName, ...] | None
    positive: ClassName | None
    loose: bool

    def __init__(self, classes: Iterable[object] | None = None, positive: object = None, loose: bool = False) -> None:
        object.__setattr__(self, "classes", None if classes is None else class_list(classes, "classes"))
        object.__setattr__(self, "positive", None if positive is None else _as_class_name(positive, "positive"))
        object.__setattr__(self, "loose", loose)

    def _matcher(self, names: Sequence[ClassName], layout: Layout) -> _ClassMatcher:
        return _ClassMatcher(names, from_text=layout.from_text, loose=self.loose)

    def is_positive(self, values: Values, layout: Layout) -> np.ndarray:
        """Which of a batch's values are the positive class: the given one, or else 1 or True."""
        positive = 1 if self.positive is None else self.positive
        if self.classes is not None:
            matcher = self._matcher(self.classes, layout)
            return matcher.index(values, _LIST_CLASSES_ADVICE) == matcher.find(positive)
        matcher = self._matcher([positive], layout)
        return np.array([matcher.find(value) is not None for value in as_list(values)], bool)

    def proba_order(self, layout: Layout, width: int) -> tuple[ClassName, ...]:
        """The class of each column of a matrix of probabilities."""
        order = layout.proba_classes or self.classes or tuple(range(width))
        if len(order) != width:
            raise InputError(f"proba has {width} columns, but classes lists {len(order)}: {listing(order)}.")
        return order

    def proba_columns(self, values: Values, layout: Layout, width: int) -> np.ndarray:
        """The column of each of a batch's values in a matrix of probabilities."""
        order = self.proba_order(layout, width)
        loose = self.loose and bool(layout.proba_classes or self.classes)
        return _ClassMatcher(order, from_text=layout.from_text, loose=loose).index(values, PROBA_ORDER_ADVICE)

    def settle(
        self,
        label_values: Values,
        pred_values: Sequence[Values],
        layout: Layout,
        width: int | None,
        orders: Collection[ClassOrder] = (),
    ) -> Classes:
        """Decide the classes, their order and the positive one, from the distinct labels and predictions of a log.

        `width` is the number of columns of `proba`, if it is given. `orders` are the categories of those labels and
        predictions that are ordered categoricals.
        """
        columns = [as_list(label_values), *map(as_list, pred_values)]
        seen = list(dict.fromkeys(value for column in columns for value in column))
        if len(seen) > MOST_CLASSES:
            column = f"The label column {quoted(layout.label)}"
            raise too_many_classes(f"{column}, with pred," if pred_values else column)
        listed = self.classes is not None or width is not None
        if not (listed and layout.from_text):
            _check_kinds(columns, layout)
        names = self._listed(seen, layout, width) if listed else self._observed(seen, layout)
        scored = any(model.score is not None for model in layout.models)
        if scored and not listed and len(names) > 2:
            strays = [value for value in seen if parse_cell(value) not in (0, 1)]
            raise ClassError(
                f"score ranks two classes, but the log has {len(names):,}: {listing(names)}. For one class against "
                "the rest, list them all in classes and name it as positive; for all of them, use proba."
                + _trials_hint(names, layout),
                strays,
            )
        positions = {name: place for place, name in enumerate(names)} if self.classes else _positions(names, orders)
        if positions:
            names = sorted(names, key=positions.__getitem__)
        matcher = self._matcher(names, layout)
        positive = self._positive(matcher, layout)
        if positive is None and scored:
            raise InputError(
                f"Say which class a high score stands for, with positive: one of {listing(names)}."
                + _trials_hint(names, layout)
            )
        unconfirmed = width is not None and self._lacks_zero(seen, layout, width)
        on_scale = tuple(positions[name] for name in names) if positions else None
        return Classes(tuple(names), positive, matcher, unconfirmed, on_scale)

    def _lacks_zero(self, seen: list[ClassName], layout: Layout, width: int) -> bool:
        """Whether nobody said that `proba` has a column for the class 0, and the log does not show it either."""
        if self.classes is not None or (layout.proba_classes is not None and not layout.proba_by_name):
            return False
        parsed = list(map(parse_cell, seen))
        return 0 in self.proba_order(layout, width) and not any(value == 0 or value is True for value in parsed)

    def _listed(self, seen: list[ClassName], layout: Layout, width: int | None) -> list[ClassName]:
        """The classes that `classes` or the columns of `proba` give."""
        order = () if width is None else self.proba_order(layout, width)
        names = list(self.classes or order)
        if width is not None:
            self.proba_columns(seen, layout, width)
            if len(set(self._matcher(names, layout).index(order, _LIST_CLASSES_ADVICE))) != len(names):
                raise InputError(f"classes lists {listing(names)}, but proba has columns for {listing(order)}.")
        self._matcher(names, layout).index(seen, _LIST_CLASSES_ADVICE)
        if self.loose and (layout.from_text or not any(isinstance(value, str) for value in seen)):
            # The names were typed as text. They are numbers if each spells a different one.
            numbers = [value for value in map(parse_cell, names) if isinstance(value, int)]
            if len(set(numbers)) == len(names):
                names = [*numbers]
        if self.classes is not None:
            return names
        if names == [0, 1] and seen and isinstance(parse_cell(seen[0]), bool):
            return [False, True]
        return sorted(names, key=lambda name: (isinstance(name, str), name))

    def _observed(self, seen: list[ClassName], layout: Layout) -> list[ClassName]:
        """The classes that occur. If only one does, the class that it implies is added: 1 beside 0, or `positive`."""
        names = self._merge_spellings(seen, layout) if layout.from_text else sorted(seen)
        if not all(isinstance(name, bool) for name in names):
            names = [int(name) if isinstance(name, bool) else name for name in names]
        if len(names) != 1:
            return names
        (only,) = names
        if self.positive is not None and self._matcher(names, layout).find(self.positive) is None:
            return self._beside_positive(only, self.positive, layout)
        if isinstance(only, bool):
            return [False, True]
        if only == -1:
            return [-1, 1]
        return [0, 1] if only in (0, 1) else names

    def _beside_positive(self, only: ClassName, positive: ClassName, layout: Layout) -> list[ClassName]:
        """A log's only class and the positive one, which does not occur. That is left out if it is of another type."""
        other: CellValue = positive
        if layout.from_text or self.loose:
            other = str(positive) if isinstance(only, str) else parse_cell(positive)
        if isinstance(only, str):
            return sorted([only, other]) if isinstance(other, str) else [only]
        if not isinstance(other, int):
            return [only]
        if isinstance(only, bool) and other in (0, 1):
            other = bool(other)
        return sorted([only, other])

    def _merge_spellings(self, seen: list[ClassName], layout: Layout) -> list[ClassName]:
        """The sorted classes of a text file: numbers or bools if all are, and else one spelling for each class.

        That spelling is the one given as `positive`, or else the shortest.
        """
        parsed = list(map(parse_cell, seen))
        if not any(isinstance(value, str) for value in parsed):
            fractions = [text for text, value in zip(seen, parsed, strict=True) if isinstance(value, Decimal)]
            if fractions:
                raise ClassError(
                    f"The label column {quoted(layout.label)}, or pred, holds {fractions[0]}, which is not a class. "
                    "Classes are bool, whole numbers or text. Were label and score swapped?",
                    fractions[:1],
                )
            as_class = bool if all(isinstance(value, bool) for value in parsed) else int
            return sorted({as_class(value) for value in parsed})
        groups: dict[CellValue, list[str]] = {}
        for value in seen:
            groups.setdefault(_spelling_key(value), []).append(str(value))
        case_variants = [group for key, group in groups.items() if isinstance(key, str) and len(group) > 1]
        if case_variants and len(groups) > 2:
            raise ClassError(
                f"The classes {listing(sorted(case_variants[0]))} differ only in case. "
                "Spell them alike, or list all classes in classes if they are distinct.",
                case_variants[0],
            )
        names = []
        for group in groups.values():
            if isinstance(self.positive, str) and self.positive in group:
                names.append(self.positive)
            else:
                names.append(max(group, key=lambda text: (-len(text), text)))
        names.sort(key=str.casefold if case_variants else None)
        return [*names]

    def _positive(self, matcher: _ClassMatcher, layout: Layout) -> int | None:
        """The index of the positive class: the one given, or else 1 if the classes are bools, 0/1 or -1/+1."""
        names = matcher.names
        if self.positive is None:
            parsed = set(map(parse_cell, names) if layout.from_text else names)
            return matcher.find(1) if len(parsed) == len(names) and (parsed <= {0, 1} or parsed <= {-1, 1}) else None
        place = matcher.find(self.positive)
        if place is None:
            mixed = not (matcher.from_text or matcher.loose) and isinstance(self.positive, str) != isinstance(
                names[0], str
            )
            hint = " Text does not match numbers." if mixed else ""
            raise InputError(f"positive names no class. {unknown('class', self.positive, names)}{hint}")
        return place


def _positions(names: Sequence[ClassName], orders: Collection[ClassOrder]) -> dict[object, int]:
    """Each class's position on a scale, as weighted kappa needs. It is empty if the classes have no order.

    The position is the rank in an ordered categorical. Numbers stand for themselves, unless such an order reverses
    some.
    """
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
    """A sentence to add to an error, if the label may hold numbers of clicks beside a `count` of impressions."""
    if layout.counted and all(isinstance(name, int) and name >= 0 for name in names):
        return " If label is the number of positives among that many rows, give the column as trials, and not as count."
    return ""


def _check_kinds(columns: list[list[ClassName]], layout: Layout) -> None:
    """Refuse a column of text beside one of numbers: they would never agree."""
    by_is_text = {}
    for column in columns:
        kinds = {isinstance(parse_cell(value) if layout.from_text else value, str) for value in column}
        if len(kinds) == 1:
            by_is_text[kinds.pop()] = column
    if len(by_is_text) > 1:
        raise InputError(
            f"label and pred must name classes alike, but one holds text ({listing(by_is_text[True])}) "
            f"and the other numbers ({listing(by_is_text[False])}). Convert one of them."
        )
