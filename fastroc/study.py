"""What is settled once the log is profiled: its classes, which results each model gets, and how rows are grouped."""

import numpy as np

from fastroc.caching import cached_property
from fastroc.engine.grouping import Grouping
from fastroc.engine.profile import MOST_SLICES, Profile
from fastroc.errors import InputError, quoted
from fastroc.estimators.base import Classifier, Estimand
from fastroc.estimators.catalog import lookup
from fastroc.inference import folds
from fastroc.inputs.batch import Model
from fastroc.kernels.keys import Order, order_of
from fastroc.query import Query, Task


class Study:
    """A query, applied to the profile of its log."""

    def __init__(self, query: Query, profile: Profile) -> None:
        self.query, self.profile, self.options = query, profile, query.options
        self.classes = query.rules.settle(
            profile.label, profile.preds, query.layout, profile.width, profile.class_orders
        )
        self.design = query.design.settled(profile, self.classes)
        self.column_classes = np.zeros(0, int)  # the class of each column of probabilities
        if profile.width:
            self.column_classes = self.classes.index(query.rules.proba_order(query.layout, profile.width))
        self.notes: list[str] = []
        self.classifiers = {model: self._classifier(task) for model, task in query.tasks.items()}
        self.estimands = [estimand for classifier in self.classifiers.values() for estimand in self._select(classifier)]
        self.added_points: tuple[str, ...] = ()
        self.groupings = self._groupings()

    def estimands_in(self, grouping: Grouping) -> list[Estimand]:
        return [estimand for estimand in self.estimands if grouping.whole or not estimand.overall_only]

    @property
    def may_add_points(self) -> bool:
        """Whether the standard set stands at the default cut-off, where rare positives need other operating points."""
        layout, tasks = self.query.layout, self.query.tasks.values()
        at_default = any(
            task.model.score is not None and task.model.pred is None and not task.has_cutoff for task in tasks
        )
        return self.options.metrics is None and at_default and not (layout.folded or layout.multilabel)

    def add_points(self, points: tuple[str, ...]) -> None:
        """Add recall and precision at these operating points, for all rows together."""
        self.added_points = points
        names = (f"{metric}@{point}" for point in points for metric in ("sensitivity", "precision"))
        metrics = [lookup(name) for name in names if name not in self.query.named]
        self.estimands += [
            Estimand(classifier, metric.name, metric.estimator, metric.scale, overall_only=True)
            for classifier in self.classifiers.values()
            if classifier.model.score is not None
            for metric in metrics
        ]

    @cached_property
    def pairs(self) -> list[tuple[Estimand, Estimand]]:
        """The results that are compared, each with the one that is subtracted."""
        if not self.query.pairs:
            return []
        compared: dict[Model, dict[str, Estimand]] = {model: {} for model in self.classifiers}
        for estimand in self.estimands:
            if estimand.is_compared:
                compared[estimand.model][estimand.name] = estimand
        return [
            (estimand, compared[other][name])
            for model, other in self.query.pairs
            for name, estimand in compared[model].items()
            if name in compared[other]
        ]

    @property
    def has_keys(self) -> bool:
        """Whether rows are told apart by slice, fold or cluster."""
        layout = self.query.layout
        return bool(layout.by or layout.folded or self.design.clustered or self.options.random_folds)

    def sliced_groupings(self, slices: int) -> list[Grouping]:
        """The groupings by slice, for a slicing or a round that has so many."""
        return [grouping._replace(slices=slices) for grouping in self.groupings if grouping.slices]

    def order(self, model: Model) -> Order:
        """The map between a model's scores and the keys that they are ranked by."""
        place = model.score if model.score is not None else len(self.profile.spans) + (model.proba or 0)
        return order_of(self.profile.types[place], self.query.tasks[model].higher)

    def _classifier(self, task: Task) -> Classifier:
        model, names = task.model, self.classes.names
        probabilities = task.has_probabilities(self.profile)
        wanted = self.options.cutoff is not None or any(
            metric.estimator.needs.predictions for metric in self.query.metrics
        )
        given = model.score is None or model.pred is not None or task.has_cutoff
        positions = None if self.classes.positions is None else np.array(self.classes.positions, float)
        return Classifier(
            model=model,
            higher=task.higher,
            rule=task.rule,
            threshold=task.threshold,
            chosen_by=task.rule or task.chosen_by,
            probabilities=probabilities,
            predicts=wanted and (given or probabilities),
            class_names=names,
            positive=self.classes.positive,
            positions=positions,
            clustered=self.query.layout.clustered,
            is_sample=self.query.layout.is_sample,
        )

    def _select(self, classifier: Classifier) -> list[Estimand]:
        """A model's results. A metric of the standard set that it cannot have is noted, and any other is refused."""
        metrics = list(self.query.metrics)
        if classifier.chosen_by:
            metrics += map(lookup, ["cost", "cutoff"] if classifier.chosen_by.costs else ["cutoff"])
        whose = f" model {quoted(classifier.model.name)}" if len(self.classifiers) > 1 else ""
        estimands: list[Estimand] = []
        left_out: dict[str, list[str]] = {}
        for name, metric in {metric.name: metric for metric in metrics}.items():
            why = metric.estimator.obstacle(classifier)
            if why is None:
                forms = metric.estimator.forms(classifier)
                estimands += [Estimand(classifier, name, form, metric.scale, per_class) for form, per_class in forms]
            elif name in self.query.named:
                raise InputError(f"{name}{whose and f' of{whose}'} cannot be computed: {why}.")
            elif name != "cutoff" or not classifier.predicts:
                left_out.setdefault(why, []).append(name)
        for why, names in left_out.items():
            what = "the confusion table's metrics" if "accuracy" in names else ", ".join(names)
            self.notes.append(f"Left out{whose and f' for{whose}'}: {what} ({why}).")
        return estimands

    def _groupings(self) -> list[Grouping]:
        """All rows first. Those by slice are of the first slicing."""
        profile, classes = self.profile, len(self.classes.names)
        slices = sum(profile.slice_counts)
        fold_count = self.options.random_folds or (0 if profile.fold is None else len(profile.fold))
        if max(slices, 1) * max(fold_count, 1) * (classes if classes > 2 else 1) > MOST_SLICES:
            raise InputError(
                f"{max(slices, 1):,} slices, {max(fold_count, 1):,} folds and {classes:,} classes make more than "
                f"{MOST_SLICES:,} groups, which is the limit. Slice by fewer columns."
            )
        if profile.fold is not None and folds.leave_one_out(profile.rows, fold_count):
            self.notes.append(folds.POOLED_NOTE)
            fold_count = 0
        intervals, slices = self.options.ci is not None, profile.slice_counts[0] if slices else 0
        pooled_intervals = intervals and not self.options.repeats_rows
        groupings = [Grouping(intervals=pooled_intervals)]
        if slices:
            groupings.append(Grouping(slices=slices, intervals=pooled_intervals))
        if fold_count:
            groupings.append(Grouping(folds=fold_count, intervals=intervals))
        if slices and fold_count and profile.fold is not None:
            groupings.append(Grouping(slices, fold_count))
        return groupings
