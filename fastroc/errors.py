"""The errors that users catch, and the phrases that their messages share."""

import difflib
from collections.abc import Iterable
from itertools import islice

LISTED = 20  # more names than this in one message are not read
QUOTED = 80  # characters of one value


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause and the way out."""


class RequirementFailed(AssertionError):
    """A report misses at least one rule of `Report.require`."""


def quoted(value: object) -> str:
    """A user's value as a message shows it: short, and with control codes spelled out."""
    text = repr(value)
    return text if len(text) <= QUOTED else text[:QUOTED] + "..."


def listing(values: Iterable[object]) -> str:
    """The first few values, quoted."""
    first = [quoted(value) for value in islice(values, LISTED + 1)]
    return ", ".join(first[:LISTED]) + (", ..." if len(first) > LISTED else "")


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among the known ones, with the nearest of them."""
    known = list(known)
    spellings = {str(value).casefold()[:QUOTED]: value for value in known[:10_000]}
    nearest = difflib.get_close_matches(str(name).casefold()[:QUOTED], spellings, n=1, cutoff=0.5)
    hint = f" Did you mean {quoted(spellings[nearest[0]])}?" if nearest else ""
    return InputError(f"There is no {kind} {quoted(name)}.{hint} Choose from: {listing(known) or 'none'}.")
