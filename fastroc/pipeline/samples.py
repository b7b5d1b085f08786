"""`compare`: each sample of the rows becomes a model of the report, and samples are compared with each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from fastroc.engine import dropped
from fastroc.engine.log import Log
from fastroc.engine.profile import Profile
from fastroc.engine.tally import LABEL, ROWS, TallySpec
from fastroc.errors import InputError, listing, quoted, unknown
from fastroc.estimators.stability import Stability
from fastroc.inference import intervals
from fastroc.inference.intervals import texts
from fastroc.inputs.batch import Batch
from fastroc.inputs.categorical import recode
from fastroc.pipeline import assembly, stability
from fastroc.pipeline.parts import Part, Parts, View
from fastroc.pipeline.rounds import sliced_by
from fastroc.pipeline.rows import LogReader
from fastroc.pipeline.sample_differences import Comparable, Tested, differences
from fastroc.pipeline.slice_keys import key_texts
from fastroc.query import ALL_PAIRS, Query, Setting, Task, compared_pairs
from fastroc.results import Deferred, Estimates, Results, Scope
from fastroc.stats.cutoffs import Rule
from fastroc.study import Study

MOST_SAMPLES = 1000
ABSENT = "undefined: the sample has no rows here"


@dataclass
class _InView:
    """The samples' results in one view, as they come in."""

    scopes: dict[str, Scope] = field(default_factory=dict)
    comparable: dict[str, Comparable] = field(default_factory=dict)  # of the samples that are still to be compared
    differences: dict[tuple[str, str], dict[str, Tested]] = field(default_factory=dict)
    reference: stability.Reference | None = None  # the baseline's bins


class Samples(Parts):
    def __init__(self, query: Query, profile: Profile) -> None:
        """The last `by` column, and the last slicing, hold the samples."""
        layout, options = query.layout, query.options
        self._names = key_texts(layout, profile.slicings[-1])
        _check_samples(self._names, query, profile)
        self._baseline = self._names[0] if options.baseline is None else _find(options.baseline, self._names)
        self._order = sorted(self._names, key=lambda name: name != self._baseline)
        self._pairs = compared_pairs(self._names, self._baseline)
        self._direction = _by_sample(options.direction, self._names)
        self._cutoff = _by_sample(options.cutoff, self._names)
        losses = profile.dropped._replace(slicings=profile.dropped.slicings[:-1])
        profile = replace(profile, slicings=profile.slicings[:-1], dropped=losses)
        (model,) = query.tasks
        as_baseline = Task.of(model._replace(name=self._baseline), self._direction, self._cutoff)._replace(model=model)
        self.study = Study(replace(query, layout=layout.without_samples, tasks={model: as_baseline}), profile)
        self.units_at_once = min(len(self._names), ALL_PAIRS)
        self._parts: dict[str, Part] = {}
        self._overall: dict[str, Results] = {}
        self._weights = np.zeros(len(self.study.classes.names))

    def prepared(self, log: Log) -> Log:
        return log.transformed(_with_samples)

    def scopes(self, log: Log, views: Sequence[View], threads: int) -> list[Scope]:
        places = np.array([self._order.index(name) for name in self._names])
        in_views = [_InView() for _ in views]
        for name, rows in zip(self._order, log.split(partial(_part_of, places), len(places)), strict=True):
            for view, held in zip(views, in_views, strict=True):
                held.scopes[name], held.comparable[name] = self._evaluate(name, rows, view, held, threads)
                for left, right in self._pairs:
                    if name in (left, right) and left in held.comparable and right in held.comparable:
                        study = self._parts[left].study
                        held.differences[left, right] = differences(
                            study, held.comparable[left], held.comparable[right]
                        )
                if len(self._names) > ALL_PAIRS and name != self._baseline:
                    del held.comparable[name]
        return list(map(self._joined, in_views))

    def results(self, overall: Scope) -> Results:
        parts = [self._overall[name] for name in self._names]
        return replace(
            self._overall[self._baseline],
            rows=self.study.profile.rows,
            models=tuple(self._names),
            class_shares=self._weights / self._weights.sum(),
            default_cutoff=tuple(name for part in parts for name in part.default_cutoff),
            overall=overall,
            confusion={name: cells for part in parts for name, cells in part.confusion.items()},
            curves=Deferred.joined([part.curves for part in parts]),
            bins=Deferred.joined([part.bins for part in parts]),
            decisions=Deferred.joined([part.decisions for part in parts]),
            calibration_curves=Deferred.joined([part.calibration_curves for part in parts]),
            notes=[*dict.fromkeys(note for part in parts for note in part.notes), *self._cutoff_notes()],
            compared=True,
            baseline_named=self.study.options.baseline is not None,
        )

    def _cutoff_notes(self) -> list[str]:
        if not isinstance(rule := self._cutoff, Rule):
            return []
        return [f"The cut-off was chosen on {self._baseline}, by {rule.text}, and the other samples take it as given."]

    def _part(self, name: str, log: Log) -> Part:
        """A sample's part, from all of its rows."""
        study, (model,) = self.study, self.study.query.tasks
        task = Task.of(model._replace(name=name), self._direction, self._cutoff)
        if task.rule and name != self._baseline and not isinstance(self._cutoff, Mapping):
            (chosen,) = self._parts[self._baseline].cutoffs.values()
            task = task.taking(chosen)
        rows = stored = sum(log.sizes)
        if study.design.counts:
            rows = int(LogReader.of(study).count("Counting", log, [TallySpec((LABEL,), (ROWS,))])[0].sums[ROWS].sum())
        query = replace(study.query, tasks={task.model: task}, baseline=task.model)
        of_sample = Study(query, replace(study.profile, rows=rows, stored_rows=stored))
        if name != self._baseline:
            of_sample.add_points(self._parts[self._baseline].study.added_points)
        return Part(of_sample, adds_points=name == self._baseline)

    def _evaluate(self, name: str, log: Log, view: View, held: _InView, threads: int) -> tuple[Scope, Comparable]:
        if not sum(log.sizes):
            return self._blank(name, view.slices), Comparable()
        if view.slicing is None:
            self._parts[name] = self._part(name, log)
        study, estimates = self._parts[name].study, self._parts[name].estimates(log, view, threads)
        for estimand in estimates.estimates:
            if isinstance(estimand.estimator, Stability) and name == self._baseline:
                held.reference = stability.Reference.of(estimand, estimates.observed)
            elif isinstance(estimand.estimator, Stability):
                rows = log if view.slicing is None else log.transformed(partial(sliced_by, view.slicing))
                index = stability.index(held.reference, study, estimand, estimates.observed.grouping, rows)
                estimates.estimates[estimand] = intervals.bare(estimand.scale, intervals.Measure(index))
        if view.slicing is None:
            self._overall[name] = assembly.assemble(study, {estimates.observed.grouping: estimates}, [])
            self._weights += estimates.class_weights[0]
        scope = estimates.scope({})
        if (absent := scope.rows == 0).any():
            for result in (*scope.estimates.values(), *scope.per_class.values()):
                result.value[absent] = result.low[absent] = result.high[absent] = result.se[absent] = np.nan
                result.method[absent], result.note[absent] = "", ABSENT
        return scope, Comparable.of(study, estimates, scope)

    def _blank(self, name: str, groups: int) -> Scope:
        """The results of a sample that has no rows in a round of slices."""
        study = self._parts[name].study
        scope = Scope({}, np.zeros((groups, len(study.classes.names)), np.int64))
        for estimand in study.estimands_in(study.groupings[-1]):
            shape = (groups, len(study.classes.names)) if estimand.per_class else (groups,)
            held = scope.per_class if estimand.per_class else scope.estimates
            held[name, estimand.name] = Estimates._make(
                [*np.full((4, *shape), np.nan), texts(shape), texts(shape, ABSENT)]
            )
        return scope

    def _joined(self, held: _InView) -> Scope:
        scopes = {name: held.scopes[name] for name in self._names}
        joined = Scope({}, np.sum([scope.class_rows for scope in scopes.values()], axis=0))
        joined.sample_rows = {name: scope.class_rows for name, scope in scopes.items()}
        for scope in scopes.values():
            joined.add(scope)
        for left, right in self._pairs:
            for metric in (one.name for one in self._parts[left].study.estimands if one.is_compared):
                if tested := held.differences[left, right].get(metric):
                    joined.diffs[left, right, metric] = tested.differences
                    if tested.degrees is not None:
                        joined.degrees[left, right, metric] = tested.degrees
                elif (right, metric) in joined.estimates:  # one of them has no rows in these groups
                    joined.diffs[left, right, metric] = intervals.difference(np.full(len(joined.rows), np.nan))
        return joined


def _check_samples(names: Sequence[str], query: Query, profile: Profile) -> None:
    column = quoted(query.layout.by[-1])
    _, lost = dropped.by_slice(profile.dropped, len(profile.slicings) - 1, profile.slicings[-1])
    if emptied := [name for name in key_texts(query.layout, lost.slices) if name is not None]:
        raise InputError(
            f"Every row of the sample {listing(emptied)} has a missing value, so it cannot be compared. "
            "Fill them in, or leave it out with filter."
        )
    if len(names) < 2:
        raise InputError(f"compare needs two samples or more, but {column} has only one: {listing(names)}.")
    if len(names) > MOST_SAMPLES:
        raise InputError(
            f"compare takes at most {MOST_SAMPLES:,} samples, but {column} has {len(names):,}. Is it an id? "
            "For many groups, use by."
        )


def _find(given: object, names: Sequence[str]) -> str:
    if str(given) not in names:
        raise unknown("sample", str(given), names)
    return str(given)


def _by_sample(option: Setting | Mapping[str, Setting], names: Sequence[str]) -> Setting | Mapping[str, Setting]:
    """An option for all samples, or one by sample once those are known to exist."""
    return {_find(name, names): value for name, value in option.items()} if isinstance(option, Mapping) else option


def _with_samples(partition: list[Batch], threads: int) -> list[Batch]:
    return [batch._replace(by=batch.by[:-1], sample=batch.by[-1]) for batch in partition]


def _part_of(places: np.ndarray, batch: Batch) -> np.ndarray:
    assert batch.sample is not None
    return recode(batch.sample.codes, places, len(places))
