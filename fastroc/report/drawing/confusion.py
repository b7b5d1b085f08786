"""The plot of the confusion table."""

import numpy as np
from matplotlib.axes import Axes

from fastroc.report import wording
from fastroc.report.drawing.style import LITERAL, short_name
from fastroc.report.drawing.subject import Subject
from fastroc.stats import significance

_DRAWN_CLASSES = 30  # past that, the largest
_NUMBERED_CLASSES = 10  # whose cells have room for their counts


def confusion(ax: Axes, subject: Subject) -> None:
    """The table of each model, side by side, shaded by the share of the actual class."""
    tables = {model: cells for model, cells in subject.results.confusion.items() if model in subject.models}
    first = next(iter(tables.values()))
    tables = {model: cells for model, cells in tables.items() if cells.classes == first.classes}
    totals = significance.margins(first)[0]
    drawn = np.sort(np.argsort(-totals, kind="stable")[:_DRAWN_CLASSES])
    size, place = len(drawn), np.full(len(totals), -1)
    place[drawn] = np.arange(size)
    stride = size + 0.25
    for position, (model, cells) in enumerate(tables.items()):
        inside = (place[cells.actual] >= 0) & (place[cells.predicted] >= 0)
        counts = np.zeros((size, size))
        counts[place[cells.actual[inside]], place[cells.predicted[inside]]] = cells.counts[inside]
        actual = significance.margins(cells)[0][drawn]  # samples differ in these
        shares = counts / np.where(actual > 0, actual, 1)[:, None]
        edges, left = np.arange(size + 1) - 0.5, position * stride
        mesh = ax.pcolormesh(
            edges + left, edges, shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.3
        )
        for row, column in np.ndindex(size, size) if size * len(tables) <= _NUMBERED_CLASSES else ():
            colour = "white" if shares[row, column] > 0.55 else "#222222"
            text, font_size = wording.count(counts.item(row, column)), 10 if size * len(tables) <= 4 else 7
            ax.text(left + column, row, text, ha="center", va="center", color=colour, fontsize=font_size)
        if len(subject.results.models) > 1:
            ax.text(
                left + (size - 1) / 2,
                -0.52,
                short_name(model),
                ha="center",
                va="bottom",
                fontsize=9 if len(tables) <= 3 else 7,
                **LITERAL,
            )
    if size * len(tables) > _NUMBERED_CLASSES:
        ax.figure.colorbar(mesh, ax=ax, label="Share of the actual class")
    names = [short_name(first.classes[cls]) for cls in drawn]
    ticks = (np.arange(len(tables))[:, None] * stride + np.arange(size)).ravel()
    crowded = len(ticks) * (max(map(len, names)) + 1) > 45
    font_size = 9 if len(ticks) <= 20 else 6
    ax.set_xticks(ticks, names * len(tables), rotation=90 if crowded else 0, fontsize=font_size, **LITERAL)
    ax.set_yticks(range(size), names, fontsize=font_size, **LITERAL)
    ax.set_ylim(size - 0.5, -0.5)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    title = "Confusion table" + (f" ({size} of {len(totals):,} classes)" if size < len(totals) else "")
    title = subject.titled(title)
    ax.set_title(title, loc="left", fontsize=11, fontweight="bold", pad=18 if len(subject.results.models) > 1 else 6)
    ax.set(xlabel="Predicted", ylabel="Actual")
