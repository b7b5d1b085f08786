"""What a plot draws: which models, and which of their classes."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from fastroc.estimators.catalog import RARE
from fastroc.report.drawing.style import COLOURS, REFERENCE, short_name
from fastroc.report.selection import class_nouns
from fastroc.results import ClassName, Estimates, Results

BANDED = 3  # up to this many curves get their bands. More would hide each other

RankingKeys = Collection[tuple[str, ClassName]]  # each a model and the class that it ranks


class Ranking(NamedTuple):
    """One model's ranking of one class, as a curve of a plot."""

    model: str
    cls: ClassName
    name: str
    colour: str

    @property
    def key(self) -> tuple[str, ClassName]:
        return self.model, self.cls


class Subject(NamedTuple):
    """What is drawn: the results of these models, and a metric and a slicing if the user chose them."""

    results: Results
    models: tuple[str, ...]
    metric: str | None = None
    slicing: str | None = None

    def colour(self, model: str) -> str:
        """A model keeps its colour from plot to plot, unless there are more models than colours."""
        among = self.results.models if len(self.results.models) <= len(COLOURS) else self.models
        return COLOURS[among.index(model) % len(COLOURS)]

    def rankings(self, available: RankingKeys) -> list[Ranking]:
        """The curves to draw. There are no more than colours, unless there are more models than that."""
        classes = self._drawn_classes(available)
        keys = [(model, cls) for model in self.models for cls in classes if (model, cls) in available]
        if len(classes) == 1 and self.results.positive is not None:
            return [Ranking(model, cls, short_name(model), self.colour(model)) for model, cls in keys]
        rankings = []
        for place, (model, cls) in enumerate(keys):
            name = f"{short_name(model)}, {short_name(cls)}" if len(self.models) > 1 else short_name(cls)
            rankings.append(Ranking(model, cls, name, COLOURS[place % len(COLOURS)]))
        return rankings

    def titled(self, title: str, available: RankingKeys = ()) -> str:
        """A title that says so if only some of the classes or of the samples are drawn."""
        results, parts = self.results, []
        drawn, total = len(self._drawn_classes(available)), len({cls for _, cls in available})
        if drawn < total:
            parts.append(f"{drawn} of {total:,} {class_nouns(results)[1]}")
        if results.compared and 1 < len(self.models) < len(results.models):
            parts.append(f"{len(self.models)} of {len(results.models):,} samples")
        return f"{title} ({', '.join(parts)})" if parts else title

    def rare_share(self, rankings: Sequence[Ranking]) -> float | None:
        """The least share of positives, if all rankings are of rare ones, whose rates need logarithmic axes."""
        results = self.results
        if not (results.multilabel or all(ranking.cls == results.positive for ranking in rankings)):
            return None
        shares = [results.class_shares.item(results.classes.index(ranking.cls)) for ranking in rankings]
        return min(filter(None, shares)) if 0 < max(shares) < RARE else None

    def estimate(self, ranking: Ranking, metric: str) -> Estimates | None:
        """A metric of a ranking's model and class, as one group: over all rows, as the curve is."""
        results, key = self.results, (ranking.model, metric)
        scope = results.pooled or results.overall
        if key in scope.per_class:
            return scope.per_class[key].of_class(results.classes.index(ranking.cls))
        return scope.estimates.get(key) if results.positive is not None else None

    def _drawn_classes(self, available: RankingKeys) -> list[ClassName]:
        """The ranked classes, or the largest of them, in order."""
        shares = dict(zip(self.results.classes, self.results.class_shares.tolist(), strict=True))
        ranked = list(dict.fromkeys(cls for _, cls in available))
        largest = set(sorted(ranked, key=shares.__getitem__, reverse=True)[: max(len(COLOURS) // len(self.models), 1)])
        return [cls for cls in ranked if cls in largest]


def references(
    ax: Axes, subject: Subject, rankings: Sequence[Ranking], lines: Sequence[tuple[np.ndarray, np.ndarray]], name: str
) -> None:
    """Draw each ranking's reference line, such as "chance": one in grey if they share it, else each in its colour."""
    if len(rankings) == 1 or (len({ranking.cls for ranking in rankings}) == 1 and not subject.results.compared):
        ax.plot(*lines[0], label=name, **REFERENCE)
        return
    for ranking, line in zip(rankings, lines, strict=True):
        ax.plot(*line, color=ranking.colour, linestyle="--", linewidth=1, alpha=0.6)
    ax.plot([], [], label=name, **REFERENCE)
