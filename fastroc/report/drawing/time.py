"""A metric over time, as a line with its band."""

import datetime
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from fastroc.estimators.catalog import lookup
from fastroc.report import groups
from fastroc.report.drawing.style import (
    COLOURS,
    LEGEND_COLUMNS,
    REFERENCE,
    date_axis,
    finish,
    legend_lines,
    short_name,
    value_axis_name,
)
from fastroc.report.drawing.subject import Subject
from fastroc.report.group_keys import plain_values
from fastroc.report.slicings import SlicingView
from fastroc.results import Estimates, Results

_DRAWN_TIMES = 2500  # slices on a time axis: a quarter by hour. More would be a smear, and swell the page
_MARKED_TIMES = 62  # up to this many on a line, each gets a dot
_LINE_STYLES = ("-", "--", ":", "-.")


def time_lines(slicing: SlicingView, models: int) -> dict[tuple[object, ...], list[int]]:
    """The slices that make up each line over time, by their keys in the other columns.

    It is empty unless the slicing has one column of times, and few enough lines and times to be read.
    """
    span, keys = slicing.span, slicing.scope.keys
    if len(span.timed) != 1 or len(span.groups) > _DRAWN_TIMES * len(COLOURS):
        return {}
    ranks = slicing.time_ranks()
    if len(np.unique(ranks[ranks > 0])) < 2:
        return {}
    others = [plain_values(keys[column]) for column in span.columns if column not in span.timed]
    lines: dict[tuple[object, ...], list[int]] = {}
    for group in np.flatnonzero(ranks).tolist():
        lines.setdefault(tuple(column[group] for column in others), []).append(group)
    fits = len(lines) <= len(COLOURS) and (not others or models <= len(_LINE_STYLES))
    return lines if fits and all(len(line) <= _DRAWN_TIMES for line in lines.values()) else {}


def over_time(
    ax: Axes,
    subject: Subject,
    slicing: SlicingView,
    series: dict[str, groups.Series],
    lines: dict[tuple[object, ...], list[int]],
) -> None:
    """A line with its band for each model, and for each key of the columns that time is crossed with."""
    results, (column,) = subject.results, slicing.span.timed
    times = plain_values(slicing.scope.keys[column])
    crossed = len(slicing.span.columns) > 1
    for position, (model, metric) in enumerate(series.items()):
        for place, (key, line) in enumerate(lines.items()):
            colour = COLOURS[place % len(COLOURS)] if crossed else subject.colour(model)
            names = [*key, model] if len(series) > 1 or not crossed else key
            part, style = metric.estimates.of_groups(line), _LINE_STYLES[position if crossed else 0]
            line_with_band(ax, [times[group] for group in line], part, ", ".join(map(short_name, names)), colour, style)
        if (overall := overall_value(results, model, metric.name)) is not None and not crossed:
            ax.axhline(overall, color=colour, linestyle="--", linewidth=1, alpha=0.6)
    if not crossed:
        ax.plot([], [], label="overall", **REFERENCE)
    heading = next(iter(series.values())).heading
    finish_over_time(ax, subject, subject.titled(f"{heading} over time"), column, times, heading)


def line_with_band(
    ax: Axes, times: Sequence[datetime.date], estimates: Estimates, name: str, colour: str, style: str = "-"
) -> None:
    """A metric at each of these times, with its intervals."""
    when = np.array(times, object)
    # A value between two undefined ones has no line and no band, so it needs a dot and a bar.
    defined = np.pad(np.isfinite(estimates.value), 1)
    alone = np.flatnonzero(defined[1:-1] & ~defined[:-2] & ~defined[2:]).tolist()
    marked = None if len(when) <= _MARKED_TIMES else alone
    ax.plot(
        when,
        estimates.value,
        color=colour,
        linestyle=style,
        linewidth=1.4,
        marker="o",
        markersize=3,
        markevery=marked,
        label=name,
    )
    ax.fill_between(when, estimates.low, estimates.high, color=colour, alpha=0.18, linewidth=0)
    if alone:
        ax.vlines(when[alone], estimates.low[alone], estimates.high[alone], color=colour, linewidth=1, alpha=0.6)


def finish_over_time(
    ax: Axes, subject: Subject, title: str, column: str, times: Sequence[datetime.date | None], heading: str
) -> None:
    """Date the x axis, and put the legend above the lines."""
    dates = date_axis(ax, [time for time in times if time is not None])
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top + 0.1 * legend_lines(ax) * (top - bottom))
    x_name, y_name = f"{short_name(column)}, {dates}", value_axis_name(subject.results, heading)
    finish(ax, title, x_name, y_name, "upper center", LEGEND_COLUMNS)


def overall_value(results: Results, model: str, name: str) -> float | None:
    """The value that groups are set against. Counts have none."""
    overall = results.overall.estimates.get((model, name))
    if overall is None or lookup(name).estimator.is_count or not math.isfinite(overall.value.item(0)):
        return None
    return overall.value.item(0)
