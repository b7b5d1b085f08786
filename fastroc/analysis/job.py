"""What is known of an evaluation before a row is read, and how a batch becomes lines to tally."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from fastroc.engine import batches, dropped, survey, tally
from fastroc.engine.dropped import Dropped
from fastroc.engine.survey import Survey
from fastroc.engine.tally import WEIGHT, Lines
from fastroc.errors import InputError, unknown
from fastroc.inputs.batch import Batch, Layout, Model
from fastroc.inputs.classes import ClassRules
from fastroc.inputs.coded import Coded, code_type, translate
from fastroc.kernels.compiler import frozen
from fastroc.options import Cutoff, Options
from fastroc.stats import losses
from fastroc.stats.catalog import STANDARD, Metric
from fastroc.stats.cutoffs import Rule
from fastroc.stats.tables import ROW_VALUES, arguments

DEFAULT_CUTOFF = 0.5
ALL_PAIRS = 10  # up to this many models, any may be compared with any; past it, each with the baseline
FLAGS = np.array([False, True])
PLAIN_MEANS = ("log_loss", "brier")  # their large-sample interval is as good as the bootstrap's


class Job:
    """Options and columns together. It is picklable, since workers survey with it."""

    def __init__(self, options: Options, layout: Layout, rules: ClassRules) -> None:
        self.options, self.layout, self.rules, self.models = options, layout, rules, layout.models
        names = [model.name for model in self.models]
        keyed = [option for option in (options.direction, options.cutoff) if isinstance(option, Mapping)]
        for name in (*itertools.chain(*keyed), *([] if options.baseline is None else [options.baseline])):
            if name not in names:
                raise unknown("model", name, names)
        self.baseline = self.models[0 if options.baseline is None else names.index(options.baseline)]
        others = [model for model in self.models if model != self.baseline]
        self.pairs = [(model, self.baseline) for model in others]
        if len(self.models) <= ALL_PAIRS:
            self.pairs += [(later, earlier) for earlier, later in itertools.combinations(others, 2)]
        self.higher = {model: _own(options.direction, model, "higher") == "higher" for model in self.models}
        self.cutoffs: dict[Model, Cutoff] = {model: _own(options.cutoff, model, None) for model in self.models}
        self.cutoff_rules = {model: rule for model, rule in self.cutoffs.items() if isinstance(rule, Rule)}
        if any(model.score is None and not self.higher[model] for model in self.models):
            raise InputError("direction says which end of a score means positive, but there is no score.")

        self.metrics: tuple[Metric, ...] = (*(options.metrics or STANDARD), *options.also)
        self.named = tuple(dict.fromkeys(metric.name for metric in (*(options.metrics or ()), *options.also)))
        losing = [metric for metric in self.metrics if metric.family == "losses"]
        # Resampling a loss goes row by row, which is too slow to do for a metric that nobody named.
        self.not_resampled = {*PLAIN_MEANS, *(metric.name for metric in losing if metric.name not in self.named)}
        self.row_values = [name for name in ROW_VALUES if any(name in arguments(m.formula) for m in losing)]
        self.predicts = options.cutoff is not None or any(metric.needs == "prediction" for metric in self.metrics)
        scored = any(model.score is not None or model.proba is not None for model in self.models)
        self.ranks = bool(self.cutoff_rules) or (scored and any(m.family == "ranking" for m in self.metrics))
        by_rows = layout.weighted or layout.clustered or any(metric.name not in self.not_resampled for metric in losing)
        self.keeps_rows = self.ranks or options.random_folds is not None or (options.resampled and by_rows)
        grouped = layout.by or layout.folded or layout.clustered or options.random_folds
        # Many keys are cheaper to tally once they are numbered, and a rule's cut-off is not known before the ranking.
        self.tallies_at_once = not (self.keeps_rows and (grouped or self.cutoff_rules))
        self._absent = [
            ClassRules(None, name, rules.loose) for name, w in (options.class_weights or {}).items() if not w
        ]

    def load(self, loader: Callable[[], Batch]) -> Batch:
        """The batch without the classes of weight 0."""
        batch = loader()
        absent = np.any([rules.is_positive(batch.label.values, self.layout) for rules in self._absent], axis=0)
        if not absent.any():
            return batch
        kept = batches.take(batch, np.flatnonzero(~absent[batch.label.codes]))
        return kept._replace(dropped_by=batch.dropped_by, dropped_counts=batch.dropped_counts)

    def survey(self, batch: Batch) -> Survey | Dropped:
        if not batches.size(batch):
            return dropped.of_batch(batch)
        found = survey.survey(batch)
        if self.tallies_at_once:
            cutoffs = {model: DEFAULT_CUTOFF if own is None else own for model, own in self.cutoffs.items()}
            lines = self.lines(batch, cutoffs)
            found.tally = tally.tally([lines], self.products(self.row_values), found.exponent)
        return found

    def cost(self, batch: Batch) -> int:
        width = batch.probas[0].shape[1] if batch.probas else None
        return batches.nbytes(batch) + self.row_cost(width) * batches.size(batch)

    def row_cost(self, width: int | None = None) -> int:
        """A generous estimate of the bytes for each row of one ranking, of all influences, and of the tally."""
        layout, matrix = self.layout, self.models[0].proba is not None
        width = width or (len(layout.proba_classes or self.rules.classes or range(10)) if matrix else 1)
        grouped = bool(layout.by) + bool(layout.folded or self.options.random_folds)
        weights = (layout.weighted or layout.counted or bool(self.options.class_weights)) + layout.counted
        working = 12 + 8 * bool(grouped) + 8 * matrix + 24 * weights
        if self.options.ci and (layout.clustered or layout.weighted or width > 1 or len(self.models) > 1):
            columns = sum(metric.influence is not None for metric in self.metrics)
            working += 8 + 8 * columns * (2 + (1 + grouped) * len(self.models) * width)
        if not self.tallies_at_once:
            working += 16 + 16 * len(self.row_values) * len(self.models)
        return working

    def probable(self, model: Model, spans: tuple[tuple[float, float], ...]) -> bool:
        """Whether a model's scores, which have these spans, can be probabilities."""
        if model.score is None:
            return model.proba is not None
        return self.higher[model] and 0 <= spans[model.score][0] <= spans[model.score][1] <= 1

    def products(self, kinds: list[Any]) -> list[frozenset]:
        """The products that variances need, of columns named `(model, kind)`."""
        if self.options.ci is None or self.layout.clustered:
            return [WEIGHT] if self.options.ci else []
        own = [{(model, kind), other} for model in self.models for kind in kinds for other in (None, (model, kind))]
        return [WEIGHT, *map(frozenset, own + [{(a, kind), (b, kind)} for a, b in self.pairs for kind in kinds])]

    def lines(self, batch: Batch, cutoffs: Mapping[Model, Any]) -> Lines:
        """The batch with one prediction for each model, and its rows' losses."""
        preds = tuple(self._predicted(batch, model, cutoffs[model]) for model in self.models if self.predicts)
        values: dict[Hashable, np.ndarray] = {}
        clipped: Counter = Counter()
        for model in self.models:
            if self.row_values and self.probable(model, batch.spans):
                found, score = self._losses(batch, model)
                own = {"loss": found.loss, "squared_error": found.squared_error, "score": score}
                values |= {(model, name): own[name].astype(float, copy=False) for name in self.row_values}
                clipped[model] = len(found.clipped) if batch.counts is None else int(batch.counts[found.clipped].sum())
        return Lines(batch._replace(preds=preds), values, clipped)

    def _predicted(self, batch: Batch, model: Model, cutoff: Any) -> Coded:
        """Classes, or the columns of the largest probabilities, or whether scores meet the cut-off."""
        if model.pred is not None:
            return batch.preds[model.pred]
        if model.proba is not None:
            width = batch.probas[model.proba].shape[1]
            return Coded(batch.probas[model.proba].argmax(axis=1).astype(code_type(width)), np.arange(width))
        return Coded(flagged(batch.scores[model.score or 0], cutoff, self.higher[model]).view(np.uint8), FLAGS)

    def _losses(self, batch: Batch, model: Model) -> tuple[losses.Losses, np.ndarray]:
        """The rows' losses, and their probability of the positive class."""
        if model.score is not None:
            positive = translate(batch.label.codes, self.rules.is_positive(batch.label.values, self.layout), 2)
            score = batch.scores[model.score]
            return losses.of_scores(score if score.dtype.kind == "f" else frozen(score.astype(float)), positive), score
        proba = batch.probas[model.proba or 0]
        own = self.rules.proba_columns(batch.label.values, self.layout, proba.shape[1])
        found = losses.of_matrix(proba, own[batch.label.codes])
        if proba.shape[1] == 2:
            np.multiply(found.squared_error, 0.5, out=found.squared_error)
        order = self.rules.proba_order(self.layout, proba.shape[1])
        return found, proba[:, self.rules.is_positive(order, self.layout).argmax() if "score" in self.row_values else 0]


def _own(option: Any, model: Model, default: Any) -> Any:
    return option.get(model.name, default) if isinstance(option, Mapping) else option


def flagged(score: np.ndarray, cutoff: Any, higher: bool) -> np.ndarray:
    """Whether each score meets the cut-off. A Python number is first rounded to the scores' type; NaN flags none."""
    if not isinstance(cutoff, np.generic) and abs(cutoff) < math.inf:
        if score.dtype.kind == "f":
            with np.errstate(over="ignore"):
                cutoff = score.dtype.type(cutoff)
        else:
            cutoff = math.ceil(cutoff) if higher else math.floor(cutoff)
    return score >= cutoff if higher else score <= cutoff
