"""Several labels: each head is evaluated as a binary log, and the heads become the report's classes.

The heads share their rows, so the variance of an average is not the sum of theirs. How much larger it is shows in the
influences of the same units on every head. Without clusters, rows are hashed into groups for that purpose alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np

from fastroc.engine import batches
from fastroc.engine.log import Log, MemoryLog
from fastroc.engine.numbering import hashed
from fastroc.engine.profile import Profile
from fastroc.errors import InputError, quoted, unknown
from fastroc.estimators.catalog import Metric, lookup, split_average
from fastroc.inference.intervals import withhold
from fastroc.inference.resampling import GROUPS
from fastroc.inputs.batch import Batch, Model
from fastroc.inputs.categorical import Categorical, recode
from fastroc.kernels.compiler import frozen
from fastroc.options import Cutoff
from fastroc.pipeline import assembly
from fastroc.pipeline.estimates import GroupEstimates
from fastroc.pipeline.head_averages import HeadAverages
from fastroc.pipeline.parts import Part, Parts, View
from fastroc.pipeline.rows import Cutoffs, flagged
from fastroc.query import Query, Task
from fastroc.results import Deferred, Results, Scope
from fastroc.study import Study
from fastroc.threads import imap

_REPEATED_ROWS = "no interval: a micro average over labels cannot tell repeated rows apart. Give cluster"


class Heads(Parts):
    def __init__(self, query: Query, profile: Profile) -> None:
        self._query, self._profile, self._count = query, profile, len(profile.preds)
        self._names = query.layout.heads or tuple(range(self._count))
        asked = [(metric, *split_average(metric)) for metric in query.metrics]
        self._micro = {metric.name: plain for metric, plain, average in asked if average == "micro"}
        self._averaged = [(metric, plain, average) for metric, plain, average in asked if average != "micro"]
        self._parts = [Part(self._head_study(head)) for head in range(self._count)]
        self._grouped = not query.design.clustered and query.options.ci is not None
        self._in_groups = [self._grouped_part(part) for part in self._parts] if self._grouped else self._parts
        self.study, self._first = self._in_groups[0].study, self._parts[0].study
        self._overall: list[Results] = []

    def prepared(self, log: Log) -> Log:
        if not self._grouped:
            return log
        return log.transformed(partial(_in_groups, self._profile.stored_rows), [0, *accumulate(log.sizes)])

    def scopes(self, log: Log, views: Sequence[View], threads: int) -> list[Scope]:
        totals = [HeadAverages(self._averaged, self._first) for _ in views]
        # A head spends much of its time on one thread, so in memory they go side by side.
        at_once = threads if isinstance(log, MemoryLog) and self._count >= 2 * threads else 1
        for of_head in imap(partial(self._evaluate, log, views, threads), range(self._count), at_once, ahead=1):
            for view, total, (estimates, by_unit) in zip(views, totals, of_head, strict=True):
                total.add(estimates, by_unit)
                if view.slicing is None:
                    study = self._parts[len(self._overall)].study
                    self._overall.append(assembly.assemble(study, {estimates.observed.grouping: estimates}, []))
        scopes = [total.scope() for total in totals]
        for scope, micro in zip(scopes, self._micro_scopes(log, views, threads), strict=False):
            scope.add(micro)
        return scopes

    def results(self, overall: Scope) -> Results:
        def by_head(field: str) -> Deferred:
            parts = zip(self._names, self._overall, strict=True)
            return Deferred.joined([Deferred.of_class(getattr(part, field), name) for name, part in parts])

        return replace(
            self._overall[0],
            classes=self._names,
            positive=None,
            class_shares=np.array([part.class_shares[part.classes.index(part.positive)] for part in self._overall]),
            named=self._query.named,
            overall=overall,
            confusion={},
            curves=by_head("curves"),
            bins=by_head("bins"),
            decisions=by_head("decisions"),
            calibration_curves=by_head("calibration_curves"),
            multilabel=True,
        )

    def _head_study(self, head: int) -> Study:
        """Its scores' spans are those of all heads, so that every head has the same metrics."""
        query, profile, options, count = self._query, self._profile, self._query.options, self._count
        models = range(len(query.tasks))
        profile = replace(
            profile,
            label=profile.preds[head],
            preds=(),
            spans=batches.widest([profile.spans[other::count] for other in range(count)]),
            types=tuple(profile.types[model * count + head] for model in models),
        )
        plain = tuple(split_average(metric)[0] for metric in (*(options.metrics or ()), *options.also))
        tasks = {model: Task.of(model, options.direction, self._cutoff(head)) for model in query.tasks}
        if isinstance(options.cutoff, Mapping):  # if one head reports its cut-off, all do
            plain += (lookup("cutoff"),)
        options = replace(options, metrics=options.metrics and plain, also=() if options.metrics else plain)
        layout = query.layout._replace(label=str(self._names[head]))
        try:
            return Study(replace(query, options=options, layout=layout, tasks=tasks), profile)
        except InputError as error:
            raise InputError(f"For the label {quoted(self._names[head])}: {error}") from error

    def _cutoff(self, head: int) -> Cutoff | Mapping[str, Cutoff]:
        """The cut-off option for one head: for all models, or by model."""
        cutoff, models = self._query.options.cutoff, [model.name for model in self._query.tasks]
        if not isinstance(cutoff, Mapping) or set(cutoff) <= set(models):
            return cutoff
        for name in set(cutoff) - set(map(str, self._names)):
            raise unknown("label", name, self._names)
        return cutoff.get(str(self._names[head]))

    def _grouped_part(self, part: Part) -> Part:
        """The same head, with groups of rows for clusters."""
        query = part.study.query
        query = replace(
            query, options=replace(query.options, ci="auto"), row_groups=min(self._profile.stored_rows, GROUPS)
        )
        return Part(Study(query, part.study.profile))

    def _evaluate(
        self, log: Log, views: Sequence[View], threads: int, head: int
    ) -> list[tuple[GroupEstimates, GroupEstimates | None]]:
        """For each view, the head's results; and those that have its units' influences, if averages get intervals."""
        part, log = self._parts[head], log.transformed(partial(_of_head, head))
        if not self._grouped:
            return [
                (estimates := part.estimates(log, view, threads), estimates if part.study.options.ci else None)
                for view in views
            ]
        alone = [part.estimates(log.transformed(_without_units), view, threads) for view in views]
        grouped = self._in_groups[head]
        if views[0].slicing is None:  # its cut-offs are not chosen a second time
            tasks = {model: task.taking(part.cutoffs[model]) for model, task in grouped.study.query.tasks.items()}
            grouped = self._in_groups[head] = Part(
                Study(replace(grouped.study.query, tasks=tasks), grouped.study.profile)
            )
        return [(exact, grouped.estimates(log, view, threads)) for exact, view in zip(alone, views, strict=True)]

    def _micro_scopes(self, log: Log, views: Sequence[View], threads: int) -> Iterator[Scope]:
        """The metrics of all pairs of a row and a head, each pair predicted at its head's cut-off."""
        if not self._micro:
            return
        part, count = Part(self._micro_study()), self._count
        heads = [(head.study.query, head.cutoffs) for head in self._parts]
        log = log.transformed(partial(_all_heads, heads), repeats=count)
        names = {plain.name: name for name, plain in self._micro.items()}
        for view in views:
            scope = part.estimates(log, view, threads).scope({}).renamed(names)
            if self._grouped and self._query.design.counts:
                for estimates in scope.estimates.values():
                    withhold(estimates, True, _REPEATED_ROWS)
                for differences in scope.diffs.values():
                    withhold(differences, True, _REPEATED_ROWS)
            yield scope

    def _micro_study(self) -> Study:
        query, profile, count = self.study.query, self.study.profile, self._count
        metrics: tuple[Metric, ...] = tuple(self._micro.values())
        models = {model: model._replace(pred=model.score) for model in query.tasks}
        tasks: dict[Model, Task] = {
            models[model]: Task(models[model], task.higher, None) for model, task in query.tasks.items()
        }
        flags = np.array([False, True])
        profile = replace(
            profile,
            rows=profile.rows * count,
            stored_rows=profile.stored_rows * count,
            label=flags,
            preds=(flags,) * len(tasks),
            types=tuple(np.result_type(*self._profile.types[m * count : (m + 1) * count]) for m in range(len(tasks))),
        )
        options = replace(query.options, metrics=metrics, also=(), cutoff=None)
        layout, rules = query.layout._replace(from_text=False), replace(query.rules, positive=None)
        return Study(Query(options, layout, rules, tasks, models[query.baseline], query.row_groups), profile)


def _in_groups(rows: int, partition: list[Batch], threads: int, first_row: int) -> list[Batch]:
    """Each row's group comes from its place in the log. In a small log it is the row's own."""
    sizes = list(map(batches.size, partition))
    places = (
        np.arange(start, start + size) for start, size in zip(accumulate(sizes, initial=first_row), sizes, strict=False)
    )
    groups = (hashed(place, GROUPS) if rows > GROUPS else place.astype(np.int32) % rows for place in places)
    return [
        batch._replace(unit=Categorical(frozen(group), range(min(rows, GROUPS))))
        for batch, group in zip(partition, groups, strict=True)
    ]


def _without_units(partition: list[Batch], threads: int) -> list[Batch]:
    return [batch._replace(unit=None) for batch in partition]


def _of_head(head: int, partition: list[Batch], threads: int) -> list[Batch]:
    def narrowed(batch: Batch) -> Batch:
        columns = slice(head, None, len(batch.preds))
        return batch._replace(
            label=batch.preds[head], preds=(), scores=batch.scores[columns], spans=batch.spans[columns]
        )

    return list(map(narrowed, partition))


def _all_heads(heads: Sequence[tuple[Query, Cutoffs]], partition: list[Batch], threads: int) -> list[Batch]:
    """Each batch once for every head, with bools for labels and predictions."""
    flags, repeated = np.array([False, True]), []
    for batch in partition:
        for head, (query, cutoffs) in enumerate(heads):
            (of_head,) = _of_head(head, [batch], 1)
            label = recode(of_head.label.codes, query.rules.is_positive(of_head.label.values, query.layout), 2)
            predicted = (
                flagged(score, cutoffs[model], task.higher)
                for score, (model, task) in zip(of_head.scores, query.tasks.items(), strict=True)
            )
            preds = tuple(Categorical(frozen(codes.view(np.uint8)), flags) for codes in predicted)
            repeated.append(of_head._replace(label=Categorical(label, flags), preds=preds))
    return repeated
