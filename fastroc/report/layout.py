"""The parts that a report for people is made of. Text, Markdown and HTML each render these, and escape their text."""

from typing import Literal, NamedTuple

Tone = Literal["", "better", "worse"]


class Cell(NamedTuple):
    """An entry of a table. `aside` is a quieter second part, such as an interval; it never holds users' text."""

    text: str
    aside: str = ""
    tone: Tone = ""


class Section(NamedTuple):
    """A titled table. Its first `labels` columns name the rows, its last `remarks` hold words, the rest figures."""

    title: str
    header: list[str]
    rows: list[list[Cell]]
    labels: int = 1
    caption: str = ""
    remarks: int = 0

    def holds_words(self, column: int) -> bool:
        return not self.labels <= column < len(self.header) - self.remarks

    def has_asides(self, column: int) -> bool:
        return any(row[column].aside for row in self.rows)


class Headline(NamedTuple):
    """A metric that leads the page, with each model's figure and its difference from the baseline."""

    title: str
    entries: list[tuple[str, Cell, Cell | None]]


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
