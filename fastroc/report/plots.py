"""Which plots a report has, and the figures that hold them: a user's axes, a sheet of all, or the page's images."""

import io
import math
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.text import Text

from fastroc.errors import InputError, quoted, unknown
from fastroc.report import emphasis, groups, samples, tables
from fastroc.report.drawing import ranking
from fastroc.report.drawing.calibration import calibration
from fastroc.report.drawing.confusion import confusion
from fastroc.report.drawing.decision import decision
from fastroc.report.drawing.groups import by_sample, folds, slices
from fastroc.report.drawing.subject import Subject
from fastroc.report.group_keys import spans_of
from fastroc.report.selection import find_model, model_noun, scopes_by_model
from fastroc.results import Results, Scope

_PANEL_WIDTH, _PANEL_HEIGHT = _PANEL_SIZE = (4.8, 4.2)  # inches
_SHEET_COLUMNS = 3
_DPI = 130
# Matplotlib's own font has no Chinese, Japanese or Korean. Those of these that are installed stand in.
_FALLBACK_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK KR", "Noto Sans CJK SC", "NanumGothic", "WenQuanYi Zen Hei"),
    *("Arial Unicode MS", "Apple SD Gothic Neo", "Hiragino Sans", "Malgun Gothic", "Microsoft YaHei", "Yu Gothic"),
)


class PlotKind(NamedTuple):
    """A kind of plot: the models that have it, what it takes to get it, and how it is drawn."""

    models: Callable[[Results], Collection[str]]
    needs: str
    draw: Callable[[Axes, Subject], None]


def _models_with_curves(results: Results) -> set[str]:
    return {model for model, _ in results.curves}


def _models_with_groups(results: Results, scope: Scope | None) -> set[str]:
    parts = scopes_by_model(results, scope) if scope else {}
    return {model for model, part in parts.items() if groups.group_series(results, part, model)}


def _samples(results: Results) -> Collection[str]:
    return results.models if results.compared and results.overall.estimates else ()


_NEEDS = {name: kind.needs for name, kind in tables.TABLES.items()}
PLOTS = {
    "samples": PlotKind(_samples, "compare=", by_sample),
    "roc": PlotKind(_models_with_curves, _NEEDS["roc"], ranking.roc),
    "pr": PlotKind(_models_with_curves, _NEEDS["pr"], ranking.precision_recall),
    "confusion": PlotKind(lambda results: results.confusion, _NEEDS["confusion"], confusion),
    "slices": PlotKind(lambda results: _models_with_groups(results, results.slices), _NEEDS["slices"], slices),
    "folds": PlotKind(lambda results: _models_with_groups(results, results.folds), _NEEDS["folds"], folds),
    "calibration": PlotKind(
        lambda results: {model for model, _ in tables.probability_bins(results)}, _NEEDS["calibration"], calibration
    ),
    "decision": PlotKind(lambda results: {model for model, _ in results.decisions}, _NEEDS["decision"], decision),
    "cutoffs": PlotKind(_models_with_curves, _NEEDS["roc"], ranking.cutoffs),
    "gains": PlotKind(lambda results: {model for model, _ in results.bins}, _NEEDS["gains"], ranking.gains),
}


def kinds(results: Results) -> list[str]:
    """The plots that the results allow."""
    return [name for name, kind in PLOTS.items() if kind.models(results)]


def plot(
    results: Results, kind: str, ax: Axes | None, metric: str | None, model: str | None, slicing: str | None
) -> Axes:
    """Draw one plot. Without axes it opens a pyplot figure, so that `plt.show()` and notebooks display it."""
    if not isinstance(kind, str) or kind not in PLOTS:
        raise unknown("plot", kind, kinds(results))
    if metric is not None and kind not in ("slices", "folds", "samples"):
        raise InputError(f"metric= is for the slices, folds and samples plots, not for {kind}.")
    if model is not None and kind == "samples":
        raise InputError("The samples plot shows every sample: leave out model=.")
    if slicing is not None and kind != "slices":
        raise InputError(f"slicing= is for the slices plot, not for {kind}.")
    subject = _subject(results, kind, model, metric)._replace(slicing=slicing)
    if ax is not None:
        return _draw(ax, kind, subject)
    from matplotlib import pyplot

    figure, ax = pyplot.subplots(figsize=_PANEL_SIZE, layout="constrained")
    try:
        return _draw(ax, kind, subject)
    except InputError:
        pyplot.close(figure)
        raise


def sheet(results: Results, image_format: str) -> bytes:
    """The page's plots in one image."""
    names = _panels(emphasis.for_people(results)) or _panels(results)
    if not names:
        raise InputError("This report has nothing to plot. Save it as .html, .md, .json, .csv or .parquet.")
    columns = 2 if len(names) == 4 else min(len(names), _SHEET_COLUMNS)
    rows = math.ceil(len(names) / columns)
    figure = Figure((_PANEL_WIDTH * columns, _PANEL_HEIGHT * rows), layout="constrained")
    # Each panel is laid out on its own, or one plot's long names would squeeze the others in its column.
    panels = figure.subfigures(rows, columns, squeeze=False).flat
    for (name, slicing), panel in zip(names, panels, strict=False):
        _draw_panel(panel, results, name, slicing)
    return _rendered(figure, image_format)


def vector_images(results: Results) -> Iterator[tuple[str, bytes]]:
    """Each plot's title and SVG, for the page."""
    for name, slicing in _panels(emphasis.for_people(results)):
        figure = Figure(_PANEL_SIZE, layout="constrained")
        yield _draw_panel(figure, results, name, slicing).get_title(loc="left"), _rendered(figure, "svg")


def _panels(results: Results) -> list[tuple[str, str | None]]:
    """The kind and the slicing of each plot on the page. Each slicing gets a plot; samples get one only if many."""
    slicings = [span.name for span in spans_of(results.slices)] if results.slices else []
    shown = [kind for kind in kinds(results) if kind != "samples" or samples.are_many(results)]
    return [(kind, slicing) for kind in shown for slicing in (slicings if kind == "slices" else [None])]


def _subject(results: Results, kind: str, model: str | None = None, metric: str | None = None) -> Subject:
    """What a plot draws: the model that was asked for, or else the featured ones that have this plot."""
    wanted = samples.featured(results)[0] if model is None else (find_model(results, model),)
    able = PLOTS[kind].models(results)
    if not (models := tuple(name for name in wanted if name in able)):
        owner = "This report" if model is None else f"The {model_noun(results)} {quoted(model)}"
        raise InputError(
            f"{owner} has no {kind} plot, which needs {PLOTS[kind].needs}. "
            f"The report's plots are: {', '.join(kinds(results)) or 'none'}."
        )
    # What the user asks for by name is drawn even at a default cut-off that a printed report would leave out.
    asked_for_cutoff = kind == "confusion" or metric is not None
    return Subject(results if asked_for_cutoff else emphasis.for_people(results), models, metric)


def _draw_panel(figure: Figure | SubFigure, results: Results, kind: str, slicing: str | None) -> Axes:
    return _draw(figure.add_subplot(), kind, _subject(results, kind)._replace(slicing=slicing))


def _draw(ax: Axes, kind: str, subject: Subject) -> Axes:
    """Draw the plot, and give any text that is not ASCII the fallback fonts."""
    PLOTS[kind].draw(ax, subject)
    if foreign := [text for text in ax.findobj(Text) if not text.get_text().isascii()]:
        installed = set(font_manager.get_font_names())
        for text in foreign:
            text.set_fontfamily([*text.get_fontfamily(), *(font for font in _FALLBACK_FONTS if font in installed)])
    return ax


def _rendered(figure: Figure, image_format: str) -> bytes:
    buffer = io.BytesIO()
    # SVG keeps its text as text, for the viewer's fonts to draw in any script. No argument can ask for that.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fastroc"}), warnings.catch_warnings():
        if image_format == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        metadata = {"Date": None} if image_format == "svg" else None
        figure.savefig(buffer, format=image_format, dpi=_DPI, facecolor="white", metadata=metadata)
    return buffer.getvalue()
