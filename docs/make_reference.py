"""Writes docs/reference.md from the docstrings of the public names. Run it after changing one of them."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import fastroc

PAGE = Path(__file__).with_name("reference.md")
FIRST = ("evaluate", "Report", "Estimate", "Difference")  # the other names follow in alphabetical order
INTRODUCTION = """\
<!-- Made from the docstrings by `python docs/make_reference.py`. Edit those, not this page. -->

# Reference

Every public name, with the text that `help()` shows for it. The examples assume `import fastroc as fr`. The functions
of `fastroc.metrics` have [a page of their own](scikit-learn.md)."""
TABLE_HEADINGS = {"Parameters": "parameter", "Attributes": "attribute"}


class Entry(NamedTuple):
    """A parameter, attribute, returned type or error in a NumPy-style docstring."""

    name: str
    kind: str  # the text after the colon
    description: str


def public_objects() -> Iterator[tuple[str, object]]:
    """Each public function and class by name, with a class's own methods after it."""
    for name in [*FIRST, *sorted(set(fastroc.__all__) - set(FIRST), key=str.casefold)]:
        value = getattr(fastroc, name)
        yield name, value
        if inspect.isclass(value):
            for member, method in vars(value).items():
                if inspect.isfunction(method) and not member.startswith("_"):
                    yield f"{name}.{member}", method


def sections(value: object) -> dict[str, str]:
    """A docstring's sections by heading. The text before the first has the heading ""."""
    summary, *rest = re.split(r"^(\w+)\n-{3,}\n", inspect.getdoc(value), flags=re.MULTILINE)
    return {heading: text.strip() for heading, text in zip(["", *rest[::2]], [summary, *rest[1::2]], strict=True)}


def entries(section: str) -> list[Entry]:
    """A section's entries. Each is a line such as `name : type`, with an indented description under it."""
    parsed = []
    for first_line, description in re.findall(r"^(\S.*)((?:\n +.*)*)", section, re.MULTILINE):
        name, _, kind = first_line.partition(" : ")
        parsed.append(Entry(name, kind, " ".join(description.split())))
    return parsed


def parameters(value: object) -> list[inspect.Parameter] | None:
    """What a caller passes. None for a class that only fastroc makes, whose docstring has no parameters."""
    if inspect.isclass(value) and "Parameters" not in sections(value):
        return None
    return [parameter for parameter in inspect.signature(value).parameters.values() if parameter.name != "self"]


def _call(name: str, passed: list[inspect.Parameter]) -> str:
    """The signature without types and defaults, which the table of parameters gives."""
    bare = [inspect.Parameter(parameter.name, parameter.kind) for parameter in passed]
    return f"`{name}{inspect.Signature(bare)}`"


def _table(heading: str, rows: list[Entry]) -> str:
    lines = [f"| {heading} | type | meaning |", "|---|---|---|"]
    return "\n".join(lines + [f"| `{row.name}` | {row.kind} | {row.description} |" for row in rows])


def _properties(value: object) -> list[Entry]:
    return [
        Entry(name, f"`{member.fget.__annotations__['return']}`".replace("|", r"\|"), inspect.getdoc(member))
        for name, member in vars(value).items()
        if isinstance(member, property)
    ]


def _blocks(name: str, value: object) -> Iterator[str]:
    """The Markdown blocks for one function, class or method."""
    yield f"### {name}" if "." in name else f"## {name}"
    if (passed := parameters(value)) is not None:
        yield _call(name, passed)
    for heading, text in sections(value).items():
        if not heading:
            yield text
            if properties := _properties(value):
                yield _table("attribute", properties)
        elif heading in TABLE_HEADINGS:
            yield _table(TABLE_HEADINGS[heading], entries(text))
        elif heading == "Examples":
            yield f"```pycon\n{text}\n```"
        else:
            yield from (f"**{heading}** `{entry.name}`: {entry.description}" for entry in entries(text))


def reference() -> str:
    """The whole page. A docstring's mention of docs/page.md#heading becomes a link."""
    names = [name for name, _ in public_objects() if "." not in name]
    contents = ", ".join(f"[{name}](#{name.lower()})" for name in names)
    body = "\n\n".join(block for name, value in public_objects() for block in _blocks(name, value))
    linked = re.sub(r"docs/([\w-]+\.md(?:#[\w-]+)?)", r"[\1](\1)", body)
    return f"{INTRODUCTION}\n\n{contents}\n\n{linked}\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
