"""One metric with its interval in each slice, fold or sample."""

import numpy as np
from matplotlib.axes import Axes

from fastroc.errors import InputError
from fastroc.report import emphasis, extremes, groups, metric_text, samples, wording
from fastroc.report.drawing.style import (
    COLOURS,
    LEGEND_COLUMNS,
    LITERAL,
    NAME_LENGTH,
    REFERENCE,
    finish,
    legend_lines,
    short_name,
    value_axis_name,
)
from fastroc.report.drawing.subject import Subject
from fastroc.report.drawing.time import finish_over_time, line_with_band, over_time, overall_value, time_lines
from fastroc.report.group_keys import group_key
from fastroc.report.selection import find_metric, metric_names
from fastroc.report.slicings import SlicingView, find_slicing
from fastroc.results import Estimates


def slices(ax: Axes, subject: Subject) -> None:
    """One metric in each slice of one slicing."""
    assert subject.results.slices is not None
    slicing = find_slicing(subject.results, subject.results.slices, subject.slicing)
    series = _series(subject, slicing, "slice")
    if lines := time_lines(slicing, len(series)):
        over_time(ax, subject, slicing, series, lines)
    else:
        _by_group(ax, subject, slicing, series, "slice")


def folds(ax: Axes, subject: Subject) -> None:
    """One metric in each fold."""
    assert subject.results.folds is not None
    slicing = find_slicing(subject.results, subject.results.folds, None)
    _by_group(ax, subject, slicing, _series(subject, slicing, "fold"), "fold")


def by_sample(ax: Axes, subject: Subject) -> None:
    """One metric in each sample, against the baseline's value: over time if the samples are times."""
    results = subject.results
    name = emphasis.leading(results, metric_names(results.overall.estimates))[0]
    if subject.metric is not None:
        name = find_metric(results, results.overall, results.baseline, subject.metric)
    heading, estimates, column = (
        metric_text.title(results, name),
        samples.estimates(results, name),
        samples.column(results),
    )
    of_baseline, key = overall_value(results, results.baseline, name), f"baseline, {short_name(results.baseline)}"
    title = f"{heading} by sample"
    if times := samples.times(results):
        line_with_band(ax, times, estimates, "each sample", COLOURS[0])
        if of_baseline is not None:
            ax.axhline(of_baseline, label=key, **REFERENCE)
        finish_over_time(ax, subject, title, column, times, heading)
        return
    shown, _ = samples.listed(results, [name])
    _dots(ax, np.arange(len(shown)), estimates.of_groups(shown), "each sample", COLOURS[0])
    if of_baseline is not None:
        ax.axvline(of_baseline, label=key, **REFERENCE)
    _name_lines(ax, [results.models[place] for place in shown])
    if len(shown) < len(results.models):
        title += f" ({len(shown)} of {len(results.models):,})"
    finish(ax, title, value_axis_name(results, heading), short_name(column), "upper center", LEGEND_COLUMNS)


def _dots(ax: Axes, heights: np.ndarray, estimates: Estimates, name: str, colour: str) -> None:
    ax.hlines(heights, estimates.low, estimates.high, color=colour, linewidth=1.3)
    ax.plot(estimates.value, heights, "o", markersize=4, color=colour, label=name)


def _name_lines(ax: Axes, names: list[str]) -> None:
    """Name the lines of a plot from the top down, and leave room above the first for the legend."""
    ax.set_yticks(range(len(names)), [wording.label(name, 2 * NAME_LENGTH) for name in names], **LITERAL)
    ax.set_ylim(len(names) - 0.4, -0.6 - 0.09 * legend_lines(ax) * len(names))


def _series(subject: Subject, slicing: SlicingView, noun: str) -> dict[str, groups.Series]:
    """The metric that is drawn, for each model that has it."""
    results, scope, last = subject.results, slicing.scope, subject.models[-1]
    offered = {model: groups.group_series(results, scope, model) for model in subject.models}
    if subject.metric is not None:
        heading = metric_text.title(results, find_metric(results, scope, last, subject.metric))
    elif offered[last]:
        heading = offered[last][0].heading
    else:
        raise InputError(f"The {noun}s have metrics only per class, which cannot be plotted.")
    return {model: metric for model in subject.models for metric in offered[model] if metric.heading == heading}


def _by_group(ax: Axes, subject: Subject, slicing: SlicingView, series: dict[str, groups.Series], noun: str) -> None:
    """One line of the plot per group: each model's value and interval, against its overall value."""
    results, scope, sizes, last = subject.results, slicing.scope, slicing.sizes, subject.models[-1]
    # The worst groups are those of the last model that has a difference from the baseline, as in its table.
    judged = next((model for model in reversed(series) if model != results.baseline), last)
    heading, name, estimates = series[judged]
    largest = extremes.largest(sizes)
    if slicing.span.timed or slicing.span.binned:
        largest.sort()
    worst = extremes.worst(
        sizes, extremes.ranked_by(name, estimates, scope.diffs.get((judged, results.baseline, name))), name
    )
    shown = list(dict.fromkeys([*largest, *reversed(worst)]))
    for position, (model, metric) in enumerate(series.items()):
        colour = subject.colour(model)
        height = np.arange(len(shown)) + 0.6 * ((position + 0.5) / len(series) - 0.5)
        _dots(ax, height, metric.estimates.of_groups(shown), short_name(model), colour)
        if (overall := overall_value(results, model, name)) is not None:
            ax.axvline(overall, color=colour, linestyle="--", linewidth=1, alpha=0.6)
    if len(shown) > len(largest):
        ax.axhline(len(largest) - 0.5, color="#bbbbbb", linewidth=0.8)
    ax.plot([], [], label="overall", **REFERENCE)
    _name_lines(ax, [", ".join(map(short_name, group_key(scope, group).values())) for group in shown])
    columns = ", ".join(map(short_name, scope.keys))
    title = f"{heading} by {columns if results.by_each and noun == 'slice' else noun}"
    if len(shown) < len(scope.rows):
        title = f"Largest{' and worst' if worst else ''} of {len(scope.rows):,} {noun}s"
    finish(ax, subject.titled(title), value_axis_name(results, heading), columns, "upper center", LEGEND_COLUMNS)
