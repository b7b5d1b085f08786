"""What `fastroc eval FILE` prints without `--label`: the file's columns, and a command to fill in.

No column's role is guessed. Neither its name nor its values tell whether a column is the positive class's score, the
other class's, or the confidence of a prediction.
"""

import shlex
from collections.abc import Sequence

from fastroc.cli.preview import Column
from fastroc.report.wording import label, printable

_LISTED_COLUMNS = 200
_LISTED_VALUES = 4
_VALUE_LENGTH = 24
# No real column may match a placeholder, and a text file's header is matched without regard to case.
_PLACEHOLDERS = ["--label", "YOUR_LABEL_COLUMN", "--positive", "YOUR_POSITIVE_CLASS", "--score", "YOUR_SCORE_COLUMN"]
_ADVICE = """\
Fill in the column of true classes, the positive class, and the column that is higher where that class is likelier.
For predicted classes use --pred in place of --score, and for several classes --proba CLASS=COLUMN for each."""


def overview(columns: Sequence[Column], arguments: Sequence[str]) -> str:
    """Each column with its type and a few values, and a command that adds placeholders to `arguments`."""
    listed = columns[:_LISTED_COLUMNS]
    names = [label(column.name, 80) for column in listed]
    width = max(map(len, names), default=0)
    lines = [
        f"  {name:{width}}  {column.kind:7}  {_examples(column.values)}".rstrip()
        for name, column in zip(names, listed, strict=True)
    ]
    if len(columns) > len(listed):
        lines.append(f"  and {len(columns) - len(listed):,} more")
    command = printable(shlex.join(["fastroc", "eval", *arguments, *_PLACEHOLDERS]))
    return "\n".join(["Columns, with values from the first rows:", *lines, "", _ADVICE, f"  {command}", ""])


def _examples(values: Sequence[object]) -> str:
    distinct = list(dict.fromkeys(map(_shown, values)))
    if len(distinct) > _LISTED_VALUES:
        distinct[_LISTED_VALUES:] = ["..."]
    return ", ".join(distinct)


def _shown(value: object) -> str:
    if isinstance(value, float) and not value.is_integer():
        return f"{value:.6g}"
    return label(value, _VALUE_LENGTH)
