"""A report as text for a terminal, and as Markdown."""

import re
from collections.abc import Callable, Iterator

from rich.cells import cell_len

from fastroc.report.document import describe
from fastroc.report.layout import Cell, Section
from fastroc.results import Results

# Styles a piece of text by its role: "title", "quiet", "better" or "worse".
Painter = Callable[[str, str], str]

_GAP = "  "
_MARKUP = re.compile(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LIST_MARKER = re.compile(r"^(\s*[0-9]*)([-+.)])(?=\s)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def unpainted(text: str, role: str) -> str:
    """The painter that leaves all text as it is."""
    return text


def plain(results: Results, paint: Painter) -> str:
    """The printed report."""
    document = describe(results, wide=False)
    blocks = [document.summary]
    for section in document.sections:
        lines = [*_aligned(section, paint), *([paint(section.caption, "quiet")] if section.caption else [])]
        blocks.append([paint(section.title, "title"), *(_GAP + line for line in lines)])
    if document.notes:
        blocks.append([paint("Notes", "title"), *(f"{_GAP}- {note}" for note in document.notes)])
    if document.origin:
        blocks.append([paint(" | ".join(text for _, text in document.origin), "quiet")])
    return "\n\n".join("\n".join(block) for block in blocks)


def _aligned(section: Section, paint: Painter) -> Iterator[str]:
    columns = [
        _column(heading, [row[position] for row in section.rows], section.holds_words(position), paint)
        for position, heading in enumerate(section.header)
    ]
    return (_GAP.join(line).rstrip() for line in zip(*columns, strict=True))


def _column(heading: str, cells: list[Cell], words: bool, paint: Painter) -> list[str]:
    """A column's lines, all of one width. Bare numbers are aligned right; words and intervals are aligned left."""

    def padded(text: str, role: str, width: int, left: bool) -> str:
        shown, fill = paint(text, role) if text and role else text, " " * (width - cell_len(text))
        return shown + fill if left else fill + shown

    aside_width = max(cell_len(cell.aside) for cell in cells)
    after_text = aside_width + 1 if aside_width else 0
    text_width = max(cell_len(heading) - after_text, *(cell_len(cell.text) for cell in cells))
    left = words or aside_width > 0
    lines = [padded(heading, "quiet", text_width + after_text, left)]
    for cell in cells:
        aside = " " + padded(cell.aside, "quiet", aside_width, left=True) if aside_width else ""
        lines.append(padded(cell.text, cell.tone, text_width, left) + aside)
    return lines


def markdown(results: Results) -> str:
    """The report in GitHub's Markdown."""
    document = describe(results, wide=True)
    blocks = ["# Classifier evaluation", *map(_escaped, document.summary)]
    for section in document.sections:
        rule = ["---" if section.holds_words(position) else "---:" for position in range(len(section.header))]
        rows = [[f"{_escaped(cell.text)} {cell.aside}".strip() for cell in row] for row in section.rows]
        table = "\n".join(f"| {' | '.join(row)} |" for row in ([*map(_escaped, section.header)], rule, *rows))
        blocks += [f"## {_escaped(section.title)}", table, _escaped(section.caption)]
    for title, items in document.lists:
        if items:
            blocks += [f"## {title}", "\n".join(f"- {_escaped(item)}" for item in items)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _escaped(text: str) -> str:
    return _LIST_MARKER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", text)).translate(_ENTITIES)
