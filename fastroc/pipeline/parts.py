"""Logs that are evaluated a part at a time, each part like a log of its own: samples, or one label after the other."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from fastroc.engine.log import Log
from fastroc.pipeline import assembly, rounds
from fastroc.pipeline.estimates import GroupEstimates
from fastroc.pipeline.passes import run_plan, run_whole
from fastroc.pipeline.rows import Cutoffs, LogReader
from fastroc.plan import make_plan
from fastroc.results import Results, Scope
from fastroc.study import Study


class View(NamedTuple):
    """The groups that results are wanted for: all rows as one, or so many slices of a slicing."""

    slicing: int | None = None
    slices: int = 0


class Part:
    """A part's study, and the cut-offs that were chosen on all of its rows."""

    def __init__(self, study: Study, adds_points: bool = False) -> None:
        self.study, self._adds_points = study, adds_points
        self.cutoffs: Cutoffs = LogReader.of(study).cutoffs

    def estimates(self, log: Log, view: View, threads: int) -> GroupEstimates:
        """The part's results in a view of its rows. That of all rows must come first."""
        study = self.study
        if view.slicing is None:
            (whole,) = run_whole(study, study.groupings[:1], log, {}, threads, self._adds_points).values()
            self.cutoffs = whole.observed.cutoffs
            return whole
        plan = make_plan(study, study.sliced_groupings(view.slices), cutoffs_chosen=True)
        log = log.transformed(partial(rounds.sliced_by, view.slicing))
        (sliced,) = run_plan(study, plan, log, LogReader.of(study, self.cutoffs), {}, threads).values()
        return sliced


class Parts(ABC):
    """How a log is cut into parts, and how their results are put together."""

    study: Study  # of the whole log, as if it had no parts
    units_at_once: int = 1  # the parts whose sums by slice and cluster are held at the same time

    def prepared(self, log: Log) -> Log:
        """The numbered log, with what `scopes` needs of its rows."""
        return log

    @abstractmethod
    def scopes(self, log: Log, views: Sequence[View], threads: int) -> list[Scope]:
        """The results of all parts together, for each view of these rows."""

    @abstractmethod
    def results(self, overall: Scope) -> Results:
        """All but the slices, once `scopes` has given the overall results."""

    def evaluate(self, log: Log, limit: int, threads: int) -> Results:
        study, log = self.study, self.prepared(log)
        views = [View(slicing, count) for slicing, count in enumerate(study.profile.slice_counts)]
        units = {view: rounds.round_units(study, view.slices, limit, self.units_at_once) for view in views}
        at_once = [view for view in views if units[view] is None]
        overall, *others = self.scopes(log, [View(), *at_once], threads)
        results, finished = self.results(overall), dict(zip(at_once, others, strict=True))

        def of_view(view: View) -> Iterator[Scope]:
            if view.slicing is None or (most := units[view]) is None:
                yield finished.pop(view)
                return
            sliced = log.transformed(partial(rounds.sliced_by, view.slicing))
            for slices, rows in rounds.in_rounds(study, sliced, LogReader.of(study), most):
                yield from self.scopes(rows, [View(0, slices)], threads)

        if views:
            assembly.add_slices(results, study, [scope for view in views for scope in of_view(view)], [])
        return results
