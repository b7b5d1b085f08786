"""What was asked of a log, as far as is known before a row is read."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from fastroc.engine import batches
from fastroc.errors import InputError, unknown
from fastroc.estimators.catalog import STANDARD, Metric
from fastroc.inference.design import Design
from fastroc.inputs import numbers
from fastroc.inputs.batch import Batch, Layout, Model
from fastroc.inputs.classes import ClassRules
from fastroc.options import Cutoff, Options
from fastroc.stats.cutoffs import Rule

DEFAULT_CUTOFF = 0.5
ALL_PAIRS = 10  # up to this many models, any may be compared with any; past it, each with the baseline

Setting = TypeVar("Setting")
Transform = Callable[[Batch], Batch]  # a step between reading a batch and evaluating it


class Task(NamedTuple):
    """One model to evaluate, with its own settings."""

    model: Model
    higher: bool  # whether a high score means positive
    cutoff: Cutoff  # as it was given

    @property
    def rule(self) -> Rule | None:
        return self.cutoff if isinstance(self.cutoff, Rule) else None

    @property
    def threshold(self) -> float | None:
        """The number that scores are compared with, unless a rule has yet to choose it."""
        return None if isinstance(self.cutoff, Rule) else DEFAULT_CUTOFF if self.cutoff is None else self.cutoff

    def has_probabilities(self, spans: tuple[tuple[float, float], ...]) -> bool:
        """Whether its scores can be probabilities, given the least and the greatest of each score column."""
        if self.model.score is None:
            return self.model.proba is not None
        low, high = spans[self.model.score]
        return self.higher and 0 <= low <= high <= 1


@dataclass(frozen=True, eq=False)
class Query:
    """Options and columns together. It can be pickled, since Dask's workers read with it."""

    options: Options
    layout: Layout
    rules: ClassRules
    tasks: Mapping[Model, Task]
    baseline: Model

    @staticmethod
    def of(options: Options, layout: Layout, rules: ClassRules) -> "Query":
        """The query, once the models that options name are known to exist."""
        by_name = {model.name: model for model in layout.models}
        named = [
            name for option in (options.direction, options.cutoff) if isinstance(option, Mapping) for name in option
        ]
        for name in named if options.baseline is None else [*named, options.baseline]:
            if name not in by_name:
                raise unknown("model", name, by_name)
        tasks = {
            model: Task(model, _of(options.direction, model, "higher") == "higher", _of(options.cutoff, model, None))
            for model in layout.models
        }
        if any(model.score is None and not task.higher for model, task in tasks.items()):
            raise InputError("direction says which end of a score means positive, but there is no score.")
        baseline = layout.models[0] if options.baseline is None else by_name[options.baseline]
        return Query(options, layout, rules, tasks, baseline)

    @cached_property
    def pairs(self) -> list[tuple[Model, Model]]:
        """The models that are compared, each with the one that is subtracted."""
        others = [model for model in self.tasks if model != self.baseline]
        pairs = [(model, self.baseline) for model in others]
        if len(self.tasks) <= ALL_PAIRS:
            pairs += [(later, earlier) for earlier, later in itertools.combinations(others, 2)]
        return pairs

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return (*(self.options.metrics or STANDARD), *self.options.also)

    @cached_property
    def named(self) -> tuple[str, ...]:
        """The metrics that the user asked for by name."""
        return tuple(dict.fromkeys(metric.name for metric in (*(self.options.metrics or ()), *self.options.also)))

    @cached_property
    def design(self) -> Design:
        layout, options = self.layout, self.options
        return Design(layout.weighted, layout.counted, layout.clustered, options.stratify, options.class_weights or {})

    @cached_property
    def transforms(self) -> list[Transform]:
        absent = [name for name, weight in self.design.named_weights.items() if not weight]
        return [_WithoutClasses(self, absent)] if absent else []


def _of(option: Setting | Mapping[str, Setting], model: Model, default: Setting) -> Setting:
    return option.get(model.name, default) if isinstance(option, Mapping) else option


@dataclass(frozen=True)
class _WithoutClasses:
    """Leaves out the rows of some classes, as if the log did not have them."""

    query: Query
    names: list[object]

    def __call__(self, batch: Batch) -> Batch:
        layout, loose = self.query.layout, self.query.rules.loose
        absent = np.any(
            [ClassRules(None, name, loose).is_positive(batch.label.values, layout) for name in self.names], 0
        )
        if not absent.any():
            return batch
        kept = batches.take(batch, np.flatnonzero(~absent[batch.label.codes]))
        spans = tuple(
            span if grades else numbers.span(score)
            for score, span, grades in zip(kept.scores, kept.spans, kept.grades, strict=True)
        )
        return kept._replace(spans=spans, dropped_by=batch.dropped_by, dropped_counts=batch.dropped_counts)
