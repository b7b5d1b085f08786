"""Each kind of plot, drawn on given axes. No text is read as mathematics, since any may be a user's."""

import datetime
import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import LogLocator, NullLocator

from fastroc.errors import InputError
from fastroc.estimators.catalog import lookup
from fastroc.report import emphasis, extremes, figures, groups, tables, wording
from fastroc.report.selection import find_metric, group_key, plain_values
from fastroc.report.slicings import SlicingView, find_slicing
from fastroc.results import Curve, Results
from fastroc.stats import significance

# Okabe and Ito's colours, which colour-blind readers can tell apart, and three more.
_COLOURS = (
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
_REFERENCE: dict[str, Any] = {"color": "#888888", "linestyle": "--", "linewidth": 1}
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_NAME_LENGTH = 24  # characters in a legend or beside an axis
_DRAWN_CLASSES = 30  # in a confusion plot; past that, the largest
_NUMBERED_CLASSES = 10  # whose cells have room for their counts
_LEGEND_COLUMNS = 3
_DRAWABLE = 1e300  # past this, the span of an axis overflows
_UNIT = (-0.02, 1.02)
_LOG_MARGIN = 1.5  # a logarithmic axis reaches this factor past what it shows
_LOG_DEPTH = 1000  # the calibration plot shows rates down to this many times below the positives' share
_DRAWN_SHARE = 0.99  # of the rows, on a logarithmic axis of scores. The lowest scores can be ever so near 0
_DRAWN_TIMES = 2500  # slices on a time axis: a quarter by hour. More would be a smear, and swell the page
_MARKED_TIMES = 62  # up to this many on a line, each gets a dot
_LINE_STYLES = ("-", "--", ":", "-.")


class Subject(NamedTuple):
    """What is drawn: the results of these models, and a metric and a slicing if the user chose them."""

    results: Results
    models: tuple[str, ...]
    metric: str | None = None
    slicing: str | None = None


class _Ranking(NamedTuple):
    model: str
    cls: Any
    name: str
    colour: str
    points: Any


def roc(ax: Axes, subject: Subject) -> None:
    for ranking in _rankings(subject, subject.results.curves):
        points = tables.roc_points(ranking.points)
        ax.plot(points["fpr"], points["tpr"], color=ranking.colour, label=_scored(subject, ranking, "auc", "AUC"))
        if (counts := _operating_point(subject, ranking)) is not None:
            _mark(ax, subject, ranking, counts[1], ranking.points.fp[-1], counts[0], ranking.points.tp[-1])
    ax.plot([0, 1], [0, 1], label="chance", **_REFERENCE)
    ax.set(xlim=_UNIT, ylim=_UNIT)
    _finish(
        ax, _titled("ROC curve", subject, subject.results.curves), "False-positive rate", "Sensitivity", "lower right"
    )


def precision_recall(ax: Axes, subject: Subject) -> None:
    rankings = list(_rankings(subject, subject.results.curves))
    for ranking in rankings:
        points = tables.pr_points(ranking.points)
        recall, precision = np.append(0, points["recall"]), np.append(points["precision"][0], points["precision"])
        if _is_rare(subject, rankings):
            precision = _without_zeros(precision)
        name = _scored(subject, ranking, "average_precision", "AP")
        ax.plot(recall, precision, drawstyle="steps-pre", color=ranking.colour, label=name)
        if (counts := _operating_point(subject, ranking)) is not None:
            _mark(ax, subject, ranking, counts[0], ranking.points.tp[-1], counts[0], sum(counts))
    if len({ranking.cls for ranking in rankings}) == 1:
        ax.axhline(precision[-1], label="chance", **_REFERENCE)
    ax.set(xlim=_UNIT, ylim=_UNIT)
    if _is_rare(subject, rankings):
        _logarithmic(ax, "y", emphasis.positive_share(subject.results), ax.dataLim.y1)
    _finish(ax, _titled("Precision and recall", subject, subject.results.curves), "Recall", "Precision")


def cutoffs(ax: Axes, subject: Subject) -> None:
    rankings = list(_rankings(subject, subject.results.curves))
    alone, rare = len(rankings) == 1, _is_rare(subject, rankings)
    # On a logarithmic axis every useful specificity would lie at the top, so its complement is drawn.
    styles = {"sensitivity": "-", "false-positive rate" if rare else "specificity": "--", "precision": ":"}
    marked = []
    for ranking in rankings:
        points = tables.pr_points(ranking.points)
        threshold = np.where(np.abs(points["threshold"]) < _DRAWABLE, points["threshold"], np.nan)
        fpr = tables.roc_points(ranking.points)["fpr"][1:]
        rates = [points["recall"], 1 - fpr, points["precision"]]
        if rare:
            rates = list(map(_without_zeros, (points["recall"], fpr, points["precision"])))
        for (name, style), rate, colour in zip(styles.items(), rates, _COLOURS, strict=False):
            look: dict[str, Any] = (
                {"color": colour, "label": name}
                if alone
                else {"color": ranking.colour, "linestyle": style, "label": ranking.name if style == "-" else None}
            )
            ax.plot(threshold, rate, drawstyle="steps-post", marker="." if len(rate) == 1 else "", **look)
        held = subject.results.overall.estimates.get((ranking.model, "cutoff"))
        if held is not None and abs(cutoff := held.value.item(0)) < _DRAWABLE:
            colour, name = ("#888888", f"cut-off {cutoff:.4g}") if alone else (ranking.colour, "")
            ax.axvline(cutoff, color=colour, linewidth=0.8, label=name or None)
            marked.append(cutoff)
    for name, style in () if alone else styles.items():
        ax.plot([], [], color="#555555", linestyle=style, label=name)
    ax.set(ylim=_UNIT)
    if rare:
        _logarithmic(ax, "y", emphasis.positive_share(subject.results) / 10, 1)
        if (span := _probability_span([ranking.points for ranking in rankings], marked)) is not None:
            _logarithmic(ax, "x", *span)
    _finish(ax, _titled("Rates at each cut-off", subject, subject.results.curves), "Cut-off", "Rate")


def _probability_span(curves: list[Curve], marked: list[float]) -> tuple[float, float] | None:
    """The span of the marked cut-offs and of most scores, above 0. None unless the scores can be probabilities."""
    if not all(0 <= curve.threshold[-1] <= curve.threshold[0] <= 1 for curve in curves):
        return None
    ends = list(marked)
    for curve in curves:
        flagged = curve.tp + curve.fp
        scores = curve.threshold[: np.searchsorted(flagged, _DRAWN_SHARE * flagged[-1]) + 1]
        ends += scores.tolist()
    ends = [end for end in ends if end > 0]
    return (min(ends), max(ends)) if ends else None


def gains(ax: Axes, subject: Subject) -> None:
    for ranking in _rankings(subject, subject.results.bins):
        points = tables.gains_points(ranking.points)
        shares = (np.append(0, points[name]) for name in ("cumulative_row_share", "cumulative_share"))
        ax.plot(*shares, marker="o", markersize=3.5, color=ranking.colour, label=ranking.name)
    ax.plot([0, 1], [0, 1], label="chance", **_REFERENCE)
    ax.set(xlim=_UNIT, ylim=_UNIT)
    title = _titled("Cumulative gains", subject, subject.results.bins)
    _finish(ax, title, "Share of rows, likeliest first", "Share of positives", "lower right")


def calibration(ax: Axes, subject: Subject) -> None:
    held = tables.probability_bins(subject.results)
    rankings, drawn = list(_rankings(subject, held)), []
    for ranking in rankings:
        points = tables.calibration_points(ranking.points)
        score, rate = points["mean_score"], points["observed_rate"]
        ax.plot(score, rate, marker="o", markersize=3.5, color=ranking.colour, label=ranking.name)
        ax.vlines(score, points["low"], points["high"], color=ranking.colour, linewidth=1, alpha=0.6)
        drawn += [score, rate]
    top = min(1.05 * max(ax.dataLim.x1, ax.dataLim.y1), 1) or 1
    ax.set(xlim=np.multiply(_UNIT, top), ylim=np.multiply(_UNIT, top))
    if _is_rare(subject, rankings):
        rates = np.concatenate(drawn)
        least = max(rates[rates > 0].min(), emphasis.positive_share(subject.results) / _LOG_DEPTH)
        _logarithmic(ax, "x", least, top)
        _logarithmic(ax, "y", least, top)
    ax.plot(ax.get_xlim(), ax.get_xlim(), label="calibrated", **_REFERENCE)
    _finish(ax, _titled("Calibration", subject, held), "Mean probability", "Observed rate", "upper left")


def confusion(ax: Axes, subject: Subject) -> None:
    """The table of each model, side by side, shaded by the share of the actual class."""
    held = {model: cells for model, cells in subject.results.confusion.items() if model in subject.models}
    first = next(iter(held.values()))
    held = {model: cells for model, cells in held.items() if cells.classes == first.classes}
    totals = significance.margins(first)[0]
    drawn = np.sort(np.argsort(-totals, kind="stable")[:_DRAWN_CLASSES])
    size, place = len(drawn), np.full(len(totals), -1)
    place[drawn] = np.arange(size)
    stride = size + 0.25
    for position, (model, cells) in enumerate(held.items()):
        inside = (place[cells.actual] >= 0) & (place[cells.predicted] >= 0)
        counts = np.zeros((size, size))
        counts[place[cells.actual[inside]], place[cells.predicted[inside]]] = cells.counts[inside]
        shares = counts / np.where(totals[drawn] > 0, totals[drawn], 1)[:, None]
        edges, left = np.arange(size + 1) - 0.5, position * stride
        mesh = ax.pcolormesh(
            edges + left, edges, shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.3
        )
        for row, column in np.ndindex(size, size) if size * len(held) <= _NUMBERED_CLASSES else ():
            colour = "white" if shares[row, column] > 0.55 else "#222222"
            text, points = wording.count(counts.item(row, column)), 10 if size * len(held) <= 4 else 7
            ax.text(left + column, row, text, ha="center", va="center", color=colour, fontsize=points)
        if len(subject.results.models) > 1:
            ax.text(left + (size - 1) / 2, -0.52, _name(model), ha="center", va="bottom", fontsize=9, **_LITERAL)
    if size * len(held) > _NUMBERED_CLASSES:
        ax.figure.colorbar(mesh, ax=ax, label="Share of the actual class")
    names = [_name(first.classes[cls]) for cls in drawn]
    ticks = (np.arange(len(held))[:, None] * stride + np.arange(size)).ravel()
    crowded = len(ticks) * (max(map(len, names)) + 1) > 45
    points = 9 if len(ticks) <= 20 else 6
    ax.set_xticks(ticks, names * len(held), rotation=90 if crowded else 0, fontsize=points, **_LITERAL)
    ax.set_yticks(range(size), names, fontsize=points, **_LITERAL)
    ax.set_ylim(size - 0.5, -0.5)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    title = "Confusion table" + (f" ({size} of {len(totals):,} classes)" if size < len(totals) else "")
    ax.set_title(title, loc="left", fontsize=11, fontweight="bold", pad=18 if len(subject.results.models) > 1 else 6)
    ax.set(xlabel="Predicted", ylabel="Actual")


def slices(ax: Axes, subject: Subject) -> None:
    assert subject.results.slices is not None
    slicing = find_slicing(subject.results, subject.results.slices, subject.slicing)
    series = _series(subject, slicing, "slice")
    if lines := _time_lines(slicing, len(series)):
        _over_time(ax, subject, slicing, series, lines)
    else:
        _by_group(ax, subject, slicing, series, "slice")


def folds(ax: Axes, subject: Subject) -> None:
    assert subject.results.folds is not None
    slicing = find_slicing(subject.results, subject.results.folds, None)
    _by_group(ax, subject, slicing, _series(subject, slicing, "fold"), "fold")


def _series(subject: Subject, slicing: SlicingView, noun: str) -> dict[str, groups.Series]:
    """The metric that is drawn, for each model that has it."""
    results, scope, last = subject.results, slicing.scope, subject.models[-1]
    offered = {model: groups.group_series(results, scope, model) for model in subject.models}
    if subject.metric is not None:
        heading = figures.title(results, find_metric(results, scope, last, subject.metric))
    elif offered[last]:
        heading = offered[last][0].heading
    else:
        raise InputError(f"The {noun}s have metrics only per class, which cannot be plotted.")
    return {model: one for model in subject.models for one in offered[model] if one.heading == heading}


def _time_lines(slicing: SlicingView, models: int) -> dict[tuple[object, ...], list[int]]:
    """The slices of each line over time, by their other keys. Empty where lines would not serve."""
    span, keys = slicing.span, slicing.scope.keys
    if len(span.timed) != 1 or len(span.groups) > _DRAWN_TIMES * len(_COLOURS):
        return {}
    ranks = slicing.time_ranks()
    if len(np.unique(ranks[ranks > 0])) < 2:
        return {}
    others = [plain_values(keys[column]) for column in span.columns if column not in span.timed]
    lines: dict[tuple[object, ...], list[int]] = {}
    for group in np.flatnonzero(ranks).tolist():
        lines.setdefault(tuple(column[group] for column in others), []).append(group)
    fits = len(lines) <= len(_COLOURS) and (not others or models <= len(_LINE_STYLES))
    return lines if fits and all(len(line) <= _DRAWN_TIMES for line in lines.values()) else {}


def _over_time(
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
    for position, (model, (_, name, held)) in enumerate(series.items()):
        for place, (key, line) in enumerate(lines.items()):
            colour = _COLOURS[(place if crossed else results.models.index(model)) % len(_COLOURS)]
            when, value = [times[group] for group in line], held.value[line]
            names = [*key, model] if len(series) > 1 or not crossed else key
            # A value between two undefined ones has no line and no band, so it needs a dot and a bar.
            defined = np.pad(np.isfinite(value), 1)
            alone = np.flatnonzero(defined[1:-1] & ~defined[:-2] & ~defined[2:]).tolist()
            ax.plot(
                when,
                value,
                color=colour,
                linestyle=_LINE_STYLES[position] if crossed else "-",
                linewidth=1.4,
                marker="o",
                markersize=3,
                markevery=None if len(line) <= _MARKED_TIMES else alone,
                label=", ".join(map(_name, names)),
            )
            low, high = held.low[line], held.high[line]
            ax.fill_between(when, low, high, color=colour, alpha=0.18, linewidth=0)
            if alone:
                ax.vlines([when[at] for at in alone], low[alone], high[alone], color=colour, linewidth=1, alpha=0.6)
        if (overall := _overall(results, model, name)) is not None and not crossed:
            ax.axhline(overall, color=colour, linestyle="--", linewidth=1, alpha=0.6)
    if not crossed:
        ax.plot([], [], label="overall", **_REFERENCE)
    dates = _date_axis(ax, [time for time in times if time is not None])
    bottom, top = ax.get_ylim()
    legend_rows = math.ceil((len(series) * len(lines) + (not crossed)) / _LEGEND_COLUMNS)
    ax.set_ylim(bottom, top + 0.1 * legend_rows * (top - bottom))  # room above the lines for the legend
    heading = next(iter(series.values())).heading
    _finish(
        ax,
        f"{heading} over time",
        f"{_name(column)}, {dates}",
        _with_interval(results, heading),
        "upper center",
        _LEGEND_COLUMNS,
    )


def _date_axis(ax: Axes, times: list[datetime.date]) -> str:
    """Put short dates in the times' own zone on the x axis, and return their span in full, for its title."""
    zone = getattr(times[0], "tzinfo", None) or datetime.UTC
    locator = AutoDateLocator(zone, minticks=2, maxticks=6)
    formats = ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%S.%f"]  # for ticks that are years apart, months, days, ...
    at_starts = ["", "%Y", "%b %d", "%b %d", "%H:%M", "%H:%M"]  # and for one that starts the next larger unit
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone, formats, None, at_starts, show_offset=False))
    return " to ".join(dict.fromkeys(f"{time:%Y-%m-%d}" for time in (min(times), max(times))))


def _overall(results: Results, model: str, name: str) -> float | None:
    """The value that groups are set against. Counts have none."""
    overall = results.overall.estimates.get((model, name))
    if overall is None or lookup(name).estimator.is_count or not math.isfinite(overall.value.item(0)):
        return None
    return overall.value.item(0)


def _with_interval(results: Results, heading: str) -> str:
    return f"{heading}, with its {wording.percent(results.level)} interval" if results.ci else heading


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
    for position, (model, (_, _, held)) in enumerate(series.items()):
        colour = _COLOURS[results.models.index(model) % len(_COLOURS)]
        height = np.arange(len(shown)) + 0.6 * ((position + 0.5) / len(series) - 0.5)
        ax.hlines(height, held.low[shown], held.high[shown], color=colour, linewidth=1.3)
        ax.plot(held.value[shown], height, "o", markersize=4, color=colour, label=_name(model))
        if (overall := _overall(results, model, name)) is not None:
            ax.axvline(overall, color=colour, linestyle="--", linewidth=1, alpha=0.6)
    if len(shown) > len(largest):
        ax.axhline(len(largest) - 0.5, color="#bbbbbb", linewidth=0.8)
    ax.plot([], [], label="overall", **_REFERENCE)
    names = [", ".join(map(_name, group_key(scope, group).values())) for group in shown]
    ax.set_yticks(range(len(shown)), [wording.label(name, 2 * _NAME_LENGTH) for name in names], **_LITERAL)
    legend_rows = math.ceil((len(series) + 1) / _LEGEND_COLUMNS)
    ax.set_ylim(len(shown) - 0.4, -0.6 - 0.09 * legend_rows * len(shown))  # room above the first line for the legend
    columns = ", ".join(map(_name, scope.keys))
    title = f"{heading} by {columns if results.by_each and noun == 'slice' else noun}"
    if len(shown) < len(scope.rows):
        title = f"Largest{' and worst' if worst else ''} of {len(scope.rows):,} {noun}s"
    _finish(ax, title, _with_interval(results, heading), columns, "upper center", _LEGEND_COLUMNS)


def _is_rare(subject: Subject, rankings: list[_Ranking]) -> bool:
    """Whether only a rare positive class is drawn. Its rates would crowd into a corner of plain axes."""
    results = subject.results
    return emphasis.has_rare_positives(results) and all(ranking.cls == results.positive for ranking in rankings)


def _without_zeros(rates: np.ndarray) -> np.ndarray:
    """On a logarithmic axis a rate of 0 would draw a line down through the whole plot."""
    return np.where(rates > 0, rates, np.nan)


def _logarithmic(ax: Axes, which: Literal["x", "y"], least: float, most: float) -> None:
    """Make an axis logarithmic around these values, with plain numbers at its ticks."""
    ax.set(**{f"{which}lim": (least / _LOG_MARGIN, most * _LOG_MARGIN)})
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    axis.set_major_locator(LogLocator(subs=(1, 3) if most < 300 * least else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def _name(value: Any) -> str:
    return wording.label(value, _NAME_LENGTH)


def _rankings(subject: Subject, held: Mapping[tuple[str, Any], Any]) -> Iterator[_Ranking]:
    """The curves or bins to draw. There are no more than colours, unless there are more models than that."""
    results = subject.results
    classes = _drawn_classes(subject, held)
    keys = [(model, cls) for model in subject.models for cls in classes if (model, cls) in held]
    for position, (model, cls) in enumerate(keys):
        parts = [model] if len(classes) == 1 and results.positive is not None else [cls]
        parts = [model, cls] if parts != [model] and len(subject.models) > 1 else parts
        colour = _COLOURS[(results.models.index(model) if len(classes) == 1 else position) % len(_COLOURS)]
        yield _Ranking(model, cls, ", ".join(map(_name, parts)), colour, held[model, cls])


def _drawn_classes(subject: Subject, held: Mapping[tuple[str, Any], Any]) -> list[Any]:
    """The ranked classes, or the largest of them, in order."""
    curves = subject.results.curves
    sizes = {cls: curves[model, cls].tp[-1] if (model, cls) in curves else 0 for model, cls in held}
    largest = set(sorted(sizes, key=sizes.__getitem__, reverse=True)[: max(len(_COLOURS) // len(subject.models), 1)])
    return [cls for cls in sizes if cls in largest]


def _titled(title: str, subject: Subject, held: Mapping[tuple[str, Any], Any]) -> str:
    drawn, total = len(_drawn_classes(subject, held)), len({cls for _, cls in held})
    return title if drawn == total else f"{title} ({drawn} of {total:,} classes)"


def _scored(subject: Subject, ranking: _Ranking, metric: str, short: str) -> str:
    """A curve's name with the metric that sums it up, over all rows as the curve is."""
    results, key = subject.results, (ranking.model, metric)
    scope = results.pooled or results.overall
    if key in scope.per_class:
        value = scope.per_class[key].value.item(0, results.classes.index(ranking.cls))
    elif key in scope.estimates and results.positive is not None:
        value = scope.estimates[key].value.item(0)
    else:
        return ranking.name
    return f"{ranking.name} ({'pooled ' if results.pooled else ''}{short} {wording.number(value)})"


def _operating_point(subject: Subject, ranking: _Ranking) -> tuple[float, float] | None:
    """The true and false positives of the model's predictions for the ranked class."""
    cells = subject.results.confusion.get(ranking.model)
    if cells is None or ranking.cls not in cells.classes:
        return None
    cls = cells.classes.index(ranking.cls)
    flagged, hit = cells.predicted == cls, cells.actual == cls
    return cells.counts[flagged & hit].sum(), cells.counts[flagged & ~hit].sum()


def _mark(ax: Axes, subject: Subject, ranking: _Ranking, x: float, x_total: float, y: float, y_total: float) -> None:
    if x_total and y_total:
        ax.plot(x / x_total, y / y_total, "o", color=ranking.colour, markeredgecolor="white", markersize=8, zorder=3)
        name = "cut-off" if (ranking.model, "cutoff") in subject.results.overall.estimates else "predictions"
        if all(line.get_label() != name for line in ax.lines):
            ax.plot([], [], "o", color="#555555", label=name)


def _finish(ax: Axes, title: str, x_name: str, y_name: str, corner: Any = "best", columns: int = 1) -> None:
    ax.set_title(title, loc="left", fontsize=11, fontweight="bold", **_LITERAL)
    ax.set_xlabel(x_name, **_LITERAL)
    ax.set_ylabel(y_name, **_LITERAL)
    ax.tick_params(labelsize=9)
    ax.grid(color="#e8e8e8", linewidth=0.8)
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    # Matplotlib names unlabelled lines "_child0", and would also hide a user's name that starts with an underscore.
    lines = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
    lines.sort(key=lambda line: len(np.atleast_1d(line.get_xdata())) == 0)  # keys to symbols go last
    legend = ax.legend(
        lines, [" "] * len(lines), loc=corner, ncols=columns, fontsize=8.5, framealpha=0.9, edgecolor="#dddddd"
    )
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), **_LITERAL)
