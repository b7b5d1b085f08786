"""What was asked of a log, as far as is known before a row is read."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from fastroc.caching import cached_property
from fastroc.engine import batches
from fastroc.engine.profile import Profile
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
Compared = TypeVar("Compared", Model, str)
Transform = Callable[[Batch], Batch]  # a step between reading a batch and evaluating it


class Task(NamedTuple):
    """One model to evaluate, with its own settings."""

    model: Model
    higher: bool  # whether a high score means positive
    cutoff: Cutoff | np.generic  # as it was given
    chosen_by: Rule | None = None  # the rule that chose that cut-off on other rows. It is then as in `rows.Cutoffs`

    @staticmethod
    def of(model: Model, direction: str | Mapping[str, str], cutoff: Cutoff | Mapping[str, Cutoff]) -> "Task":
        """From options for all models, or by model."""
        return Task(model, _of(direction, model, "higher") == "higher", _of(cutoff, model, None))

    def taking(self, cutoff: float | np.generic | None) -> "Task":
        """The task with this cut-off in the place of its rule, if it has one."""
        return self._replace(cutoff=cutoff, chosen_by=self.rule) if self.rule else self

    @property
    def rule(self) -> Rule | None:
        return self.cutoff if isinstance(self.cutoff, Rule) else None

    @property
    def has_cutoff(self) -> bool:
        """Whether the user gave a number or a rule."""
        return self.cutoff is not None or self.chosen_by is not None

    @property
    def threshold(self) -> float | np.generic | None:
        """The number that scores are compared with, unless a rule has yet to choose it."""
        return None if isinstance(self.cutoff, Rule) else self.cutoff if self.has_cutoff else DEFAULT_CUTOFF

    def has_probabilities(self, rows: Batch | Profile) -> bool:
        """Whether its scores in these rows can be probabilities."""
        if self.model.score is None:
            return self.model.proba is not None and numbers.are_probabilities(rows.proba_spans[self.model.proba])
        return self.higher and numbers.are_probabilities(rows.spans[self.model.score])


@dataclass(frozen=True, eq=False)
class Query:
    """Options and columns together. It can be pickled, since Dask's workers read with it."""

    options: Options
    layout: Layout
    rules: ClassRules
    tasks: Mapping[Model, Task]
    baseline: Model
    row_groups: int = 0  # if so many groups of rows stand in for clusters

    @staticmethod
    def of(options: Options, layout: Layout, rules: ClassRules) -> "Query":
        """The query, once the models that options name are known to exist."""
        by_name = {model.name: model for model in layout.models}
        named = [
            name for option in (options.direction, options.cutoff) if isinstance(option, Mapping) for name in option
        ]
        baseline = None if layout.compared else options.baseline
        if layout.compared or layout.multilabel:  # they may name samples or labels, which are not known yet
            named = []
        for name in named if baseline is None else [*named, baseline]:
            if name not in by_name:
                raise unknown("model", name, by_name)
        if layout.compared and len(by_name) > 1:
            raise InputError("compare takes one model, since each sample becomes one. Evaluate them one at a time.")
        if layout.multilabel:
            refuse_with_several_labels(options, layout)
            rules = replace(rules, classes=None)
        tasks = {model: Task.of(model, options.direction, options.cutoff) for model in layout.models}
        if options.cutoff is not None and any(model.proba is not None for model in tasks):
            raise InputError(
                "proba and cutoff cannot be used together: to apply a cutoff, give that class's column as score."
            )
        if any(model.score is None and not task.higher for model, task in tasks.items()):
            raise InputError("direction says which end of a score means positive, but there is no score.")
        return Query(options, layout, rules, tasks, layout.models[0] if baseline is None else by_name[baseline])

    @cached_property
    def pairs(self) -> list[tuple[Model, Model]]:
        return compared_pairs(list(self.tasks), self.baseline)

    @property
    def in_parts(self) -> bool:
        """Whether its samples, or its labels, are evaluated one at a time."""
        return self.layout.compared or self.layout.multilabel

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
        clustered, weights = layout.clustered or self.row_groups > 0, options.class_weights or {}
        return Design(layout.weighted, layout.counted, clustered, options.stratify, weights, row_groups=self.row_groups)

    @cached_property
    def transforms(self) -> list[Transform]:
        absent = [name for name, weight in self.design.named_weights.items() if not weight]
        return [_WithoutClasses(self, absent)] if absent else []


def compared_pairs(models: Sequence[Compared], baseline: Compared) -> list[tuple[Compared, Compared]]:
    """The models that are compared, each with the one that is subtracted."""
    others = [model for model in models if model != baseline]
    pairs = [(model, baseline) for model in others]
    if len(models) <= ALL_PAIRS:
        pairs += [(later, earlier) for earlier, later in itertools.combinations(others, 2)]
    return pairs


def refuse_with_several_labels(options: Options, layout: Layout) -> None:
    refused = {
        "folds": layout.folded or options.random_folds,
        "compare": layout.compared,
        "stratify": options.stratify,
        "weights by class": options.class_weights,
    }
    for option in (option for option, given in refused.items() if given):
        raise InputError(f"Several labels cannot be used with {option}. Evaluate one label at a time.")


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
