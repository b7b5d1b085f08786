"""The errors that users catch, and the phrases that their messages share."""

import difflib
import re
from collections.abc import Iterable
from itertools import islice

LISTED = 20  # a message lists at most this many values, since nobody reads more
SHORTEST_WORD = 6  # letters. Shorter names of metrics, such as fpr and fdr, often differ in one letter by design
QUOTED = 80  # a message shows at most this many characters of a value


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause and the way out.

    It is a `ValueError`. A file that does not exist raises `FileNotFoundError` instead.
    """


class UnknownColumnError(InputError):
    """A column's name is not in a table or file. `problem` is the message without the name of that table, `source`."""

    def __init__(self, message: str, source: str = "", problem: str = "") -> None:
        super().__init__(message)
        self.source, self.problem = source, problem


class RequirementFailed(AssertionError):
    """A report misses at least one rule of `Report.require`. The message has a line for each miss.

    It is an `AssertionError`, so in a test it counts as a failure.
    """


def quoted(value: object) -> str:
    """A user's value as a message shows it: short, and with control codes spelled out."""
    text = repr(value)
    return text if len(text) <= QUOTED else text[:QUOTED] + "..."


def listing(values: Iterable[object]) -> str:
    """The first few values for a message: quoted, and separated by commas."""
    first = [quoted(value) for value in islice(values, LISTED + 1)]
    return ", ".join(first[:LISTED]) + (", ..." if len(first) > LISTED else "")


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a `name` that is not among the `known` ones, which suggests the nearest of them.

    `kind` says what was named, such as "column" or "metric".
    """
    known = list(known)
    spellings = {str(value).casefold()[:QUOTED]: value for value in known[:10_000]}
    typed = str(name).casefold()[:QUOTED]
    if kind == "metric":  # a name that is merely near, as fdr is to fpr, is another metric
        nearest = [spelling for spelling in spellings if _is_misspelling(typed, spelling)]
        if len(nearest) > 1:
            nearest = []
    else:
        nearest = difflib.get_close_matches(typed, spellings, n=1, cutoff=0.5)
    hint = f" Did you mean {quoted(spellings[nearest[0]])}?" if nearest else ""
    return InputError(f"There is no {kind} {quoted(name)}.{hint} Choose from: {listing(known) or 'none'}.")


def unknown_column(name: str, known: Iterable[str], source: str) -> UnknownColumnError:
    """The error for a column that is not among the `known` columns of `source`, such as a file's name."""
    problem = str(unknown("column", name, known))
    return UnknownColumnError(f"In {source}: {problem}", source, problem)


def _is_misspelling(typed: str, name: str) -> bool:
    """Whether two names have the same words, or differ by one slip in a name too long to be an abbreviation."""
    # scikit-learn's names end in "score", and k and c sound alike.
    typed_words, words = (
        re.findall(r"[a-z0-9.]+", text.removesuffix("score").replace("k", "c")) for text in (typed, name)
    )
    left, right = "".join(typed_words), "".join(words)
    if left == right or sorted(typed_words) == sorted(words):
        return True
    longest = max(len(left), len(right))
    shared = sum(block.size for block in difflib.SequenceMatcher(None, left, right).get_matching_blocks())
    # A dropped letter is a likelier slip than a wrong one, so it counts in a shorter name too.
    shortest = SHORTEST_WORD if len(left) == len(right) else SHORTEST_WORD - 1
    same_digits = re.sub(r"\D", "", left) == re.sub(r"\D", "", right)
    return longest >= shortest and shared == longest - 1 and same_digits
