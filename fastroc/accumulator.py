"""`Accumulator`: `evaluate` for a log that arrives a batch at a time."""

from __future__ import annotations

import contextlib
import copy
import os
import weakref
from collections.abc import Hashable, Iterable, Iterator, KeysView, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fastroc.engine import batches, memory, profile, scan
from fastroc.engine.dropped import Dropped
from fastroc.engine.profile import Profile, ProfileMerger
from fastroc.engine.progress import showing
from fastroc.engine.scan import BatchStore, Budget, FirstPassResult
from fastroc.errors import InputError, unknown
from fastroc.evaluation import DEFAULTS, join_sides, prepare
from fastroc.inputs.batch import Batch, Layout, Slicing
from fastroc.inputs.classes import ClassRules
from fastroc.inputs.conditions import NoRowsPass, parse_filter
from fastroc.inputs.slicings import split_by_each
from fastroc.inputs.source import locating_classes
from fastroc.options import check_options
from fastroc.pipeline.first_pass import QueryScanner
from fastroc.pipeline.run import evaluate_scanned
from fastroc.provenance import merged, provenance_of, sources_of
from fastroc.report import Report
from fastroc.results import Provenance
from fastroc.threads import usable_cores

if TYPE_CHECKING:
    from fastroc.argument_types import Data
    from fastroc.inputs.join import Join

_RESOURCE_OPTIONS = ("threads", "memory_limit", "progress")  # options that change no result


class Accumulator:
    """Takes a log a batch at a time, and reports on all of it, as `evaluate` would.

    It keeps only counts where those give the exact answer, and otherwise its own copy of the columns in use. Past
    `memory_limit` that copy goes to temporary files, which are removed with the accumulator. It can be pickled, with
    all its rows, to pass between processes.

    Parameters
    ----------
    label : str, or dict of name to str
        The name of the column of true classes, or for several labels a column for each.
    **options
        Options of `evaluate`, other than `data` and `client`. Columns are given by name, as in `score="p"`.

    Raises
    ------
    InputError
        If an option is unknown or cannot be used.

    Examples
    --------
    >>> total = fr.Accumulator(label="y", score="p")
    >>> total.update({"y": [1, 0], "p": [0.9, 0.6]})
    >>> total.update({"y": [1, 0], "p": [0.4, 0.1]})
    >>> total.report()["auc"].value
    0.75
    """

    def __init__(self, *, label: str | Mapping[str, str], **options: object) -> None:
        for name in options:
            if name not in DEFAULTS:
                raise unknown("option", name, DEFAULTS)
        if options.get("client") is not None:
            raise InputError("An Accumulator works in this process. Make one on each worker, and merge them.")
        # Every update reads the options again, so iterators become lists.
        listed = {
            name: list(value)
            for name, value in options.items()
            if isinstance(value, Iterator | KeysView) and name != "join"
        }
        arguments = {**DEFAULTS, "label": label, **options, **listed}
        self._join_sides = join_sides(arguments)
        self._arguments = copy.deepcopy({**arguments, "join": None})
        self._options = check_options(self._arguments)
        self._conditions = parse_filter(self._arguments["filter"])
        self._join_sources = sources_of(arguments["join"])
        self.reset()

    def reset(self) -> None:
        """Forget all rows, as between epochs, and remove their temporary files. The options stay.

        Examples
        --------
        >>> total = fr.Accumulator(label="y", score="p")
        >>> for epoch in range(3):
        ...     total.reset()
        ...     total.update({"y": [1, 0], "p": [0.9, 0.6]})
        >>> total.report().rows
        2
        """
        self._provenance = Provenance()
        self._join: Join | None = None
        self._scanner: QueryScanner | None = None
        self._profiles = ProfileMerger()
        self._outline: Profile | None = None  # enough of the profiles to tell whether a batch goes with them
        self._keeper: BatchStore | None = None

    def update(self, data: Data) -> None:
        """Add a batch of rows.

        Parameters
        ----------
        data : path, list of paths, or table
            The rows, in any form that `evaluate` takes as `data`. The caller may reuse its arrays afterwards.

        Raises
        ------
        InputError
            If the rows cannot be used, or do not go with the earlier ones. Nothing is added then.
        FileNotFoundError
            If a file does not exist.

        Examples
        --------
        >>> total = fr.Accumulator(label="y", pred="guess")
        >>> total.update({"y": [1, 0, 1], "guess": [1, 0, 0]})
        >>> total.report().rows
        3
        """
        if self._join_sides:
            self._join_sides.first_row = self._profiles.paired_rows
        try:
            query, source = prepare(data, self._arguments, self._join_sides)
        except NoRowsPass:  # the filter may still pass rows of a later batch
            return
        join = self._join_sides.join if self._join_sides else None
        if join and self._join and not join.table.equals(self._join.table):
            raise InputError("The rows that were merged into this accumulator were joined with another table.")
        scanner, profiles = QueryScanner(query), ProfileMerger()

        def rows() -> Iterator[Batch]:
            budget = Budget.of(scanner, self._memory_limit, source.fragments)
            for read in scan.read(scanner, source.fragments, budget, self._threads):
                profiles.add(copy.deepcopy(read.profile))
                profiles.add_partners(read.partners)
                if read.batch is not None:
                    yield batches.copied(read.batch)

        with locating_classes(source):
            self._add(scanner, rows(), profiles)
        self._join = join
        self._provenance = merged(self._provenance, provenance_of(data, source))

    def merge(self, other: Accumulator) -> None:
        """Add the rows of another accumulator, such as one from another process.

        Parameters
        ----------
        other : Accumulator
            One with the same options, apart from `threads`, `memory_limit` and `progress`. It is left as it is.

        Raises
        ------
        InputError
            If the options differ, or the rows do not go together. With `join`, both must join the same table by id.

        Examples
        --------
        >>> left, right = (fr.Accumulator(label="y", score="p") for _ in range(2))
        >>> left.update({"y": [1, 0], "p": [0.9, 0.6]})
        >>> right.update({"y": [1, 0], "p": [0.4, 0.1]})
        >>> left.merge(right)
        >>> left.report()["auc"].value
        0.75
        """
        mine, theirs = self._comparable_options(), other._comparable_options()
        if differing := [name for name in mine if mine[name] != theirs[name]]:
            raise InputError(f"Accumulators must have the same options to be merged, but differ in {differing[0]}.")
        if self._join and other._join and not (self._join.table.by_id and self._join.table.equals(other._join.table)):
            raise InputError("Accumulators with join can be merged only if they join the same table, by id (on).")
        if other._scanner is not None:
            self._add(other._scanner, other._batches(), other._profiles)
            self._join = self._join or other._join
            self._provenance = merged(self._provenance, other._provenance)

    def report(self) -> Report:
        """Evaluate all rows so far. More can be added afterwards.

        Returns
        -------
        Report
            The same results as `evaluate` gives for these rows.

        Raises
        ------
        InputError
            If there are no rows yet, or they do not allow what the options ask for.

        Examples
        --------
        >>> total = fr.Accumulator(label="y", pred="guess")
        >>> total.update({"y": [1, 0, 1, 0], "guess": [1, 0, 0, 0]})
        >>> total.report()["accuracy"].value
        0.75
        """
        if self._scanner is None or self._keeper is None:
            passing = ", with rows that pass the filter" if self._conditions else ""
            raise InputError(f"There are no rows to evaluate: call update first{passing}.")
        with showing(self._arguments["progress"]):
            scanned = FirstPassResult(self._profiles, self._keeper.log).with_unpaired(self._scanner, self._join)
            try:
                results = evaluate_scanned(self._scanner, scanned, self._memory_limit, self._threads)
            finally:
                self._keeper.tidy()
        sources = (*self._provenance.sources, *self._join_sources)
        return Report(replace(results, provenance=self._provenance._replace(sources=sources)))

    def __getstate__(self) -> dict[str, object]:
        """A pickle carries all the rows, also those on disk."""
        joined = self._join and self._join.table.contents
        return {**vars(self), "_keeper": None, "rows": list(self._batches()), "joined": joined}

    def __setstate__(self, state: dict) -> None:
        rows, joined = state.pop("rows"), state.pop("joined")
        vars(self).update(state)
        if self._join:
            self._join.table.held = joined
        if self._scanner is not None:
            self._keeper = self._new_keeper(self._scanner)
            for batch in rows:
                self._keeper.add(batch)

    @property
    def _threads(self) -> int:
        return self._options.threads or usable_cores()

    @property
    def _memory_limit(self) -> int:
        return self._options.memory_limit or memory.default_limit()

    def _batches(self) -> Iterator[Batch]:
        return self._keeper.batches() if self._keeper else iter(())

    def _new_keeper(self, scanner: QueryScanner) -> BatchStore:
        cleanup = contextlib.ExitStack()
        keeper = BatchStore(scanner, Budget(self._memory_limit), self._threads, cleanup)
        weakref.finalize(keeper, _close_unless_forked, os.getpid(), cleanup)
        return keeper

    def _add(self, scanner: QueryScanner, rows: Iterable[Batch], profiles: ProfileMerger) -> None:
        """Keep the rows, unless reading them fails or their profiles, which are complete by then, do not fit."""
        if self._scanner is not None and _unfiltered(self._scanner.query.layout) != _unfiltered(scanner.query.layout):
            raise InputError("These rows are laid out unlike the earlier ones. Do not mix text files with other data.")
        keeper = self._keeper or self._new_keeper(scanner)
        with keeper.all_or_nothing():
            for batch in rows:
                keeper.add(batch)
            outline = self._checked_outline(scanner, profiles)
        self._scanner, self._keeper, self._outline = self._scanner or scanner, keeper, outline
        self._profiles.extend(profiles)

    def _checked_outline(self, scanner: QueryScanner, profiles: ProfileMerger) -> Profile | None:
        """The outline of the earlier rows and these together. Raises if their classes or keys do not go together."""
        outlines = [_outline(part) for part in profiles.parts]
        if self._outline is not None:
            outlines.insert(0, self._outline)
        if not outlines:
            return None
        outline, query = profile.merge(outlines), scanner.query
        # A named positive class may still come, unless that would be a third class for a score.
        scored = any(model.score is not None for model in query.tasks)
        rules = query.rules if scored else replace(query.rules, positive=None)
        if not query.layout.multilabel:
            rules.settle(outline.label, outline.preds, query.layout, outline.width)
        return _outline(outline)

    def _comparable_options(self) -> dict[str, object]:
        """The options that shape a result, in a form that is equal wherever they mean the same."""
        arguments, options, rules = (
            self._arguments,
            self._options,
            ClassRules(self._arguments["classes"], self._arguments["positive"]),
        )
        comparable = {name: _as_list(value) for name, value in arguments.items() if name not in _RESOURCE_OPTIONS}
        comparable |= {name: value for name, value in vars(options).items() if name in comparable}
        return comparable | {
            "metrics": options.metrics and [metric.name for metric in options.metrics],
            "also": [metric.name for metric in options.also],
            "join": self._join_sides is not None,
            "classes": rules.classes,
            "positive": rules.positive,
            "filter": {
                (condition.column, condition.operator, frozenset(condition.values)) for condition in self._conditions
            },
            "by_each": arguments["by_each"]
            and _comparable_slicings(*split_by_each(arguments["by_each"], arrays=False)),
            "weight": arguments["weight"] if options.class_weights is None else options.class_weights,
        }


def _unfiltered(layout: Layout) -> Layout:
    """A layout without its filter, which two accumulators may spell differently."""
    return layout._replace(filters=())


def _as_list(value: object) -> object:
    """Names of columns as a list, in whatever sequence they were given. The order of a mapping counts too."""
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, str):
        return [value]
    return list(value) if isinstance(value, Iterable) else value


def _comparable_slicings(columns: Mapping[Hashable, object], slicings: tuple[Slicing, ...]) -> object:
    return list(columns.items()), slicings


def _close_unless_forked(process: int, cleanup: contextlib.ExitStack) -> None:
    """Remove the temporary files, but not from a fork, whose parent still needs them."""
    if os.getpid() == process:
        cleanup.close()


def _outline(whole: Profile) -> Profile:
    """A profile cut down to what later rows must agree with: the classes, and one of each key for its type."""
    slicings = tuple(tuple(key.take(np.arange(1)) for key in slices) for slices in whole.slicings)
    clusters = whole.clusters and whole.clusters._replace(ids=whole.clusters.ids[:1], complete=True)
    fold = None if whole.fold is None else whole.fold[:1]
    return replace(whole, clusters=clusters, fold=fold, slicings=slicings, dropped=Dropped(), tallies=())
