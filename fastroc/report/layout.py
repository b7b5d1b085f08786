"""The parts that a report for people is made of. Text, Markdown and HTML each render these, and escape their text."""

from typing import Literal, NamedTuple

Tone = Literal["", "better", "worse"]


class Cell(NamedTuple):
    """An entry of a table. `aside` is a quieter second part, such as an interval; it never holds users' text."""

    text: str
    aside: str = ""
    tone: Tone = ""


class Section(NamedTuple):
    """A titled table. The columns between the labels and the remarks hold numbers."""

    title: str
    header: list[str]
    rows: list[list[Cell]]
    label_columns: int = 1  # how many of the first columns name the row
    caption: str = ""
    remark_columns: int = 0  # how many of the last columns hold words, such as a verdict

    def holds_words(self, column: int) -> bool:
        return not self.label_columns <= column < len(self.header) - self.remark_columns

    def has_asides(self, column: int) -> bool:
        return any(row[column].aside for row in self.rows)


class HeadlineEntry(NamedTuple):
    """One model's part of a headline."""

    model: str  # empty where the report has only one
    estimate: Cell
    difference: Cell | None  # from the baseline


class Headline(NamedTuple):
    """A metric that leads the page."""

    title: str
    entries: list[HeadlineEntry]


class Document(NamedTuple):
    """All that is shown, in order."""

    summary: list[str]
    headlines: list[Headline]
    sections: list[Section]
    notes: list[str]
    methods: list[str]
    origin: list[tuple[str, str]]  # what was evaluated: each heading and its text

    @property
    def lists(self) -> list[tuple[str, list[str]]]:
        """The titled lists that close a page. Any may be empty."""
        origin = [f"{heading}: {text}" for heading, text in self.origin]
        return [("Notes", self.notes), ("How the intervals were made", self.methods), ("What was evaluated", origin)]
