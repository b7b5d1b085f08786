"""The answer to `fastroc eval FILE` alone: the file's columns, and a command to start from."""

import re
import shlex
from collections.abc import Sequence

from fastroc.report.wording import label, printable

_LISTED = 200
# Words in a column's name that give away its role, the surest first.
_WORDS = {
    "label": ("label", "actual", "true", "truth", "target", "y", "outcome", "clicked", "click", "class"),
    "score": ("score", "prob", "proba", "probability", "p", "pred", "prediction", "logit"),
    "pred": ("pred", "predict", "predicted", "prediction", "yhat", "hat"),
}
_CLASS_TYPES = ("bool", "integer", "text")


def overview(columns: dict[str, str], arguments: Sequence[str]) -> str:
    """The columns with their types, and a command that adds a guess at their roles to `arguments`."""
    names = [label(name, 80) for name in list(columns)[:_LISTED]]
    width = max(map(len, names), default=0)
    lines = [f"  {name:{width}}  {kind}" for name, kind in zip(names, columns.values(), strict=False)]
    if len(columns) > _LISTED:
        lines.append(f"  and {len(columns) - _LISTED:,} more")
    command = printable(shlex.join(["fastroc", "eval", *arguments, *_guess(columns)]))
    return "\n".join(
        ["Columns:", *lines, "", "Name the true class and a model's output. For example:", f"  {command}", ""]
    )


def _guess(columns: dict[str, str]) -> list[str]:
    def of_type(*kinds: str) -> list[str]:
        return [name for kind in kinds for name in columns if columns[name] == kind]

    classes, numbers = of_type(*_CLASS_TYPES), of_type("number", "grade")
    pred = _named_like("pred", classes)
    others = [name for name in classes if name != pred]
    truth = _named_like("label", others) or _named_like("label", numbers) or next(iter(others), "COLUMN")
    numbers = [name for name in numbers if name != truth]
    score = _named_like("score", numbers) or (None if pred else next(iter(numbers), "COLUMN"))
    flags = ["--label", truth, *(["--score", score] if score else []), *(["--pred", pred] if pred else [])]
    return flags + (["--positive", "CLASS"] if score and columns.get(truth) == "text" else [])


def _named_like(role: str, names: list[str]) -> str | None:
    words = {name: re.split(r"[\W_0-9]+", name.casefold()) for name in names}
    return next((name for word in _WORDS[role] for name in names if word in words[name]), None)
