"""Text whose fields are separated by runs of spaces, which PyArrow cannot parse as it is."""

import re

import numpy as np

from fastroc.kernels.columns import CR, LF, TAB

SPACE = " "  # as a separator, it stands for any run of spaces and tabs
_QUOTED = re.compile(rb'("(?<![^ \t\r\n]")[^"]*"(?:"[^"]*")*)')  # a quote opens only at the start of a field


def with_tabs(text: bytes) -> bytes:
    """Whole lines, with one tab between fields and none around them. Quoted fields and line numbers are kept."""
    data = np.frombuffer(text, np.uint8)
    blank = (data == ord(SPACE)) | (data == TAB)
    if b'"' in text:
        parts = _QUOTED.split(text)
        blank &= np.repeat(np.arange(len(parts)) % 2 == 0, list(map(len, parts)))
    run_ends = ~(blank & np.append(blank[1:], False))
    data, blank = np.where(blank, np.uint8(TAB), data)[run_ends], blank[run_ends]
    line_end = np.pad((data == LF) | (data == CR), 1, constant_values=True)
    # A line of only spaces keeps its tab, lest a CR before it and an LF after it become one line end.
    return data[~(blank & (line_end[:-2] != line_end[2:]))].tobytes()
