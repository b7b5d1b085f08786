"""The conditions of a filter, such as `country=KR,US` or `amount>=10`, read from their text."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

from fastroc.errors import InputError, quoted

NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?|(?i:inf))"

_CONDITION = re.compile(r'\s*(?:"(?P<quoted>[^"]*)"\s*|(?P<column>.*?))(?P<operator>[<>!=]=|[<>=])(?P<values>.*)', re.S)
_VALUE = re.compile(r"""\s*(?:"(?P<double>(?:[^"]|"")*)"\s*|'(?P<single>[^']*)'\s*|(?P<bare>[^,]*))(?P<comma>,|\Z)""")
# A mistyped operator, an open quote or a second condition would pass for a value that no row has.
_SUSPECT = re.compile(r"""^[<>="']|(\s(and|or)\s|[&|;]).*[<>=]|[<>]|!=""", re.I)
_SYNTAX_ADVICE = 'Write it as in "country=KR,US" or "amount>=10", with one of =, !=, <, <=, > and >=.'


class NoRowsPass(InputError):
    """A filter leaves nothing to evaluate."""


class Condition(NamedTuple):
    """A test of one column. Its values stay text until they are compared with the column, and then take its type."""

    text: str  # as the user wrote it
    column: str
    operator: str  # one of =, !=, <, <=, > and >=
    values: tuple[str, ...]  # several only with = and !=

    @property
    def is_bound(self) -> bool:
        """Whether it is an inequality, such as `amount>=10`."""
        return self.operator not in ("=", "!=")


def parse_filter(given: str | Iterable[str] | None) -> tuple[Condition, ...]:
    """The conditions of the argument `filter`, which must all hold."""
    if given is None:
        return ()
    is_list = isinstance(given, Iterable) and not isinstance(given, str | bytes | dict)
    texts: list = list(given) if is_list else [given]
    if not all(isinstance(text, str) for text in texts):
        raise InputError(f"filter is text or a list of texts, but it is {quoted(given)}. {_SYNTAX_ADVICE}")
    return tuple(map(_parse_condition, texts))


def as_number(text: str) -> Decimal | None:
    """The number that a text spells, if it spells one."""
    return Decimal(text) if re.fullmatch(NUMBER, text) else None


def no_rows_pass(filters: Iterable[str], why: str = "") -> NoRowsPass:
    """The error for a filter that excludes everything."""
    return NoRowsPass(
        f"There are no rows to evaluate: the filter {' and '.join(map(quoted, filters))} leaves none{why}. "
        "Check its values against the data."
    )


def _parse_condition(text: str) -> Condition:
    match = _CONDITION.fullmatch(text)
    if match is None or not (column := match["quoted"] or (match["column"] or "").strip()):
        raise _unreadable(text, _SYNTAX_ADVICE)
    operator = "=" if match["operator"] == "==" else match["operator"]
    condition = Condition(text.strip(), column, operator, _parse_values(text, match["values"]))
    if condition.is_bound and len(condition.values) > 1:
        raise _unreadable(text, f"{operator} takes one value. Give a range as two filters, and no thousands separator.")
    return condition


def _parse_values(text: str, listed: str) -> tuple[str, ...]:
    """The comma-separated values that are `listed` after the operator of the condition `text`, without their quotes."""
    values = []
    for match in _VALUE.finditer(listed):
        if match["double"] is not None:
            values.append(match["double"].replace('""', '"'))
        elif match["single"] is not None:
            values.append(match["single"])
        elif not (bare := match["bare"].strip()):
            raise _unreadable(text, f"A value is missing. {_SYNTAX_ADVICE}")
        elif _SUSPECT.search(bare):
            raise _unreadable(
                text, f"Give each condition as a filter of its own. If {quoted(bare)} is a value, put it in quotes."
            )
        else:
            values.append(bare)
        if not match["comma"]:
            break
    return tuple(values)


def _unreadable(text: str, remedy: str) -> InputError:
    return InputError(f"Cannot read the filter {quoted(text)}. {remedy}")
