"""`evaluate`, in pieces."""

import contextlib
import copy
from collections.abc import Iterator, KeysView
from dataclasses import replace
from typing import Any

from fastroc.analysis.job import Job
from fastroc.analysis.run import analyse
from fastroc.engine import batches, memory, survey
from fastroc.engine.dropped import Dropped
from fastroc.engine.progress import showing
from fastroc.engine.scan import Budget, Keeper
from fastroc.engine.survey import Survey, Surveys
from fastroc.errors import InputError, unknown
from fastroc.evaluation import DEFAULTS, prepare
from fastroc.inputs.batch import Batch
from fastroc.options import check_options
from fastroc.report import Report
from fastroc.threads import each, usable_cores


class Accumulator:
    """Takes a log a batch at a time, and reports on all of it. The options are `evaluate`'s, with columns by name.

    It keeps counts where they give the exact answer, and otherwise its own copy of the columns in use.

    >>> total = Accumulator(label="y", score="p")
    >>> total.update({"y": [1, 0], "p": [0.9, 0.6]})
    >>> total.update({"y": [1, 0], "p": [0.4, 0.1]})
    >>> total.report()["auc"].value
    0.75
    """

    def __init__(self, *, label: str, **options: Any) -> None:
        for name in options.keys() - DEFAULTS.keys():
            raise unknown("option", name, DEFAULTS)
        if options.get("client") is not None:
            raise InputError("An Accumulator works in this process. Make one on each worker, and merge them.")
        listed = {name: list(own) for name, own in options.items() if isinstance(own, Iterator | KeysView)}
        self._given = copy.deepcopy({**DEFAULTS, "label": label, **options, **listed})
        check_options(self._given, self._given)
        self._job: Job | None = None
        self._surveys = Surveys()
        self._outline: Survey | None = None  # enough of the surveys to tell whether a batch goes with them
        self._rows: list[Batch] = []

    def update(self, data: Any) -> None:
        """Add rows, in any form that `evaluate` takes as `data`. If they are refused, nothing is added."""
        job, source = prepare(data, self._given)

        def read(loader: Any) -> tuple[Survey | Dropped, list[Batch]]:
            batch = job.load(loader)
            return copy.deepcopy(job.survey(batch)), [batches.copied(batch)] if job.keeps_rows else []

        size, surveys = Budget.of(job, memory.default_limit(), source.pieces).batch_rows, Surveys()
        found = each(read, (loader for piece in source.pieces for loader in piece.loaders(size)), self._threads)
        for own, _ in found:
            surveys.add(own)
        self._add(job, surveys, [batch for _, own in found for batch in own if batches.size(batch)])

    def merge(self, other: "Accumulator") -> None:
        """Add the rows of another accumulator with the same options, which is left as it is."""
        mine, theirs = ({k: repr(v) for k, v in own._given.items() if k not in _LOCAL} for own in (self, other))
        if differing := [name for name in mine if mine[name] != theirs[name]]:
            raise InputError(f"Accumulators must have the same options to be merged, but differ in {differing[0]}.")
        if other._job is not None:
            self._add(other._job, other._surveys, list(other._rows))

    def report(self) -> Report:
        """The report of all rows so far."""
        if self._job is None:
            raise InputError("There are no rows to evaluate: call update first.")
        budget = Budget(self._job.options.memory_limit or memory.default_limit(), sum(map(batches.size, self._rows)))
        with showing(self._given["progress"]), contextlib.ExitStack() as cleanup:
            keeper = Keeper(self._job, budget, self._threads, cleanup)
            for batch in self._rows:
                keeper.add(batch, batch._replace)
            return Report(analyse(self._job, self._surveys, keeper.log, self._threads))

    @property
    def _threads(self) -> int:
        return self._given["threads"] or usable_cores()

    def _add(self, job: Job, surveys: Surveys, rows: list[Batch]) -> None:
        if self._job is not None and self._job.layout != job.layout:
            raise InputError("These rows are laid out unlike the earlier ones. Do not mix text files with other data.")
        outlines = [*filter(None, [self._outline]), *map(_outline, surveys.parts)]
        if outlines:
            outline = survey.merge(outlines)
            # A named positive class may still come, unless that would be a third class for a score.
            scored = any(model.score is not None for model in job.models)
            rules = job.rules if scored else replace(job.rules, positive=None)
            rules.settle(outline.label, outline.preds, job.layout, outline.width)
            self._outline = _outline(outline)
        self._job = job
        self._surveys.extend(surveys)
        self._rows += rows


_LOCAL = ("threads", "memory_limit", "progress")


def _outline(whole: Survey) -> Survey:
    """The classes, and one of each key to show its type."""
    slices = tuple(key.take(slice(1)) for key in whole.slices)  # type: ignore[arg-type]
    cluster, fold = (None if values is None else values[:1] for values in (whole.cluster, whole.fold))
    return replace(whole, cluster=cluster, fold=fold, slices=slices, dropped=Dropped(), tally=None)
