"""What all plots share: colours, bands, logarithmic and time axes, titles and legends."""

import datetime
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator

from fastroc.report import wording
from fastroc.results import Results

# Okabe and Ito's colours, which colour-blind readers can tell apart, and three more.
COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#222222",
    "#7b52ab",
    "#8c6d31",
    "#999999",
)
# Keyword arguments for Matplotlib: of a reference line, and of text that must not be read as mathematics.
REFERENCE: dict[str, Any] = {"color": "#888888", "linestyle": "--", "linewidth": 1}
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
NAME_LENGTH = 24  # characters in a legend or beside an axis
KEY_COLOUR = "#555555"  # of a legend's entry that explains a symbol
LEGEND_COLUMNS = 3
UNIT = (-0.02, 1.02)  # the limits of an axis from 0 to 1
_LOG_MARGIN = 1.5  # a logarithmic axis reaches this factor past what it shows
_BAND_POINTS = 400  # more would swell an SVG, and could not be seen

Corner = Literal["best", "upper center", "upper right", "lower right"]


def short_name(value: object) -> str:
    """A user's name for a model, class or slice, as it fits a legend."""
    return wording.label(value, NAME_LENGTH)


def band(ax: Axes, x: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str) -> None:
    """Shade a curve's pointwise interval, where it has one."""
    bounded = np.flatnonzero(np.isfinite(low + high))
    if len(bounded) > _BAND_POINTS:
        bounded = bounded[np.linspace(0, len(bounded) - 1, _BAND_POINTS).round().astype(int)]
    if len(bounded):
        ax.fill_between(x[bounded], low[bounded], high[bounded], color=colour, alpha=0.16, linewidth=0)


def band_key(ax: Axes, results: Results) -> None:
    """Explain the bands in the legend, if any were drawn."""
    if ax.collections:
        name = f"{wording.percent(results.level)} band, pointwise"
        ax.plot([], [], color=KEY_COLOUR, alpha=0.22, linewidth=7, solid_capstyle="butt", label=name)


def value_axis_name(results: Results, heading: str) -> str:
    """The name of an axis on which values are drawn with their intervals."""
    return f"{heading}, with its {wording.percent(results.level)} interval" if results.ci else heading


def legend_lines(ax: Axes) -> int:
    """The lines that the legend takes if it lies above what is drawn."""
    return math.ceil(len(_labelled(ax)) / LEGEND_COLUMNS)


def _labelled(ax: Axes) -> list[Line2D]:
    """The lines that belong in the legend. Matplotlib's own choice would hide a user's name that starts with "_"."""
    return [line for line in ax.lines if not str(line.get_label()).startswith("_child")]


def without_zeros(rates: np.ndarray) -> np.ndarray:
    """On a logarithmic axis a rate of 0 would draw a line down through the whole plot."""
    return np.where(rates > 0, rates, np.nan)


def logarithmic(ax: Axes, which: Literal["x", "y"], least: float, most: float) -> None:
    """Make an axis logarithmic around these values, with plain numbers at its ticks."""
    ax.set(**{f"{which}lim": (least / _LOG_MARGIN, most * _LOG_MARGIN)})
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    axis.set_major_locator(LogLocator(subs=(1, 3) if most < 300 * least else (1,)))
    axis.set_major_formatter(lambda tick, _: f"{tick:.5f}".rstrip("0").rstrip(".") if tick > 9e-6 else f"{tick:g}")
    axis.set_minor_locator(NullLocator())


def date_axis(ax: Axes, times: Sequence[datetime.date]) -> str:
    """Put short dates in the times' own zone on the x axis, and return their span in full, for its title."""
    zone = getattr(times[0], "tzinfo", None) or datetime.UTC
    locator = AutoDateLocator(zone, minticks=2, maxticks=6)
    formats = ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%S.%f"]  # for ticks that are years apart, months, days, ...
    at_starts = ["", "%Y", "%b %d", "%b %d", "%H:%M", "%H:%M"]  # and for one that starts the next larger unit
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone, formats, None, at_starts, show_offset=False))
    return " to ".join(dict.fromkeys(f"{time:%Y-%m-%d}" for time in (min(times), max(times))))


def finish(ax: Axes, title: str, x_name: str, y_name: str, corner: Corner = "best", columns: int = 1) -> None:
    """Add the title, the names of the axes, the grid, and a legend of the lines that have a label."""
    ax.set_title(title, loc="left", fontsize=11, fontweight="bold", **LITERAL)
    ax.set_xlabel(x_name, **LITERAL)
    ax.set_ylabel(y_name, **LITERAL)
    ax.tick_params(labelsize=9)
    ax.grid(color="#e8e8e8", linewidth=0.8)
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    lines = _labelled(ax)
    lines.sort(key=lambda line: len(np.atleast_1d(line.get_xdata())) == 0)  # keys to symbols go last
    legend = ax.legend(
        lines, [" "] * len(lines), loc=corner, ncols=columns, fontsize=8, framealpha=0.9, edgecolor="#dddddd"
    )
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), **LITERAL)
