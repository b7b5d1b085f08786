"""Decides the decimal mark of each column of a text file, in the same way however the file is cut into blocks.

Most cells, such as `0,5`, can be read in only one way. One such as `1,250` may be thousands or decimals, and then the
rest of its column decides, at the cost of reading the file once more.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from fastroc.inputs import arrow
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.files.cells import number_clues
from fastroc.inputs.files.number_text import DOUBTS, MARKS, Clue

Clues = dict[str, Clue]  # by column

# The clues that plain numbers can give. Those are the ones that PyArrow parses by itself, such as 0.5 and 1.250.
PLAIN = Clue.POINT | Clue.DOUBTFUL_POINT | Clue.NO_PERCENT
_UNPLAIN_CELL = re.compile(r"[,%]|\..*\.")


class Notation(NamedTuple):
    """How the columns of numbers in one file are written."""

    separator: str
    first: Clues  # the clues in the first rows
    whole: Callable[[], Clues] | None  # reads the clues in all rows; None for a pipe, which cannot be read again
    plain: bool  # whether the first rows are plain, so that blocks without commas are read with decimal points

    @staticmethod
    def of_first_rows(columns: dict[str, list[str]], separator: str, whole: Callable[[], Clues] | None) -> "Notation":
        """The notation of a file whose columns of numbers start with these cells."""
        if whole and separator != ";" and not any(_UNPLAIN_CELL.search("\n".join(cells)) for cells in columns.values()):
            return Notation(separator, dict.fromkeys(columns, PLAIN), whole, plain=True)
        first = {name: number_clues(arrow.from_texts(cells)) for name, cells in columns.items()}
        # Semicolons hint at decimal commas, so that a point which may separate thousands is not taken as plain.
        doubted = separator == ";" and any(clues & (MARKS | DOUBTS) == Clue.DOUBTFUL_POINT for clues in first.values())
        return Notation(separator, first, whole, not doubted and all(clues in PLAIN for clues in first.values()))

    def settle(self, column: str, block: Clue) -> Clue:
        """The clues by which to read a block of a column, given those in the `block` itself.

        The whole file is read only if the block is ambiguous, or shows something that the first rows do not.
        """
        if self.plain and block in PLAIN:
            return block | Clue.POINT
        if self.whole is None:
            return self._settle_in_pipe(column, block)
        if block in self.first[column] and not block & DOUBTS:
            return self.first[column]
        whole = self._with_defaults(self.whole())
        if self.plain and any(Clue.DOUBTFUL_POINT in clues and clues & MARKS != Clue.POINT for clues in whole.values()):
            raise ColumnFault(
                "changes its notation below the first rows, so that the file's numbers such as 1.250 may be thousands "
                "or decimals",
                "Save the file without thousands separators, and with one decimal mark.",
            )
        return whole[column]

    def _settle_in_pipe(self, column: str, block: Clue) -> Clue:
        """A pipe's first rows decide, and a block that contradicts them is refused."""
        first = self._with_defaults(self.first)[column]
        assumed = Clue.POINT if self.plain else first & MARKS
        if assumed and block & MARKS not in assumed:
            raise ColumnFault("has a decimal mark that its first rows lack", "Save the rows as a file, and name that.")
        return first | (block & (Clue.PERCENT | Clue.NO_PERCENT))

    def _with_defaults(self, columns: Clues) -> Clues:
        """The clues, with a decimal mark for each column of only ambiguous numbers, if the file suggests one.

        1.250 has decimals unless another column has decimal commas, and 1,250 has decimals between semicolons.
        """
        commas = any(
            Clue.COMMA in clues or (Clue.DOUBTFUL_COMMA in clues and Clue.POINT not in clues)
            for clues in columns.values()
        )
        defaults = {}
        if not commas:
            defaults[Clue.DOUBTFUL_POINT] = Clue.POINT
        if self.separator == ";":
            defaults[Clue.DOUBTFUL_COMMA] = Clue.COMMA
        return {name: clues | defaults.get(clues & (MARKS | DOUBTS), clues) for name, clues in columns.items()}
