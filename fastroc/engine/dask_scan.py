"""The first pass on a Dask cluster, whose workers read the files now and in each later pass."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from fastroc.engine import batches, progress
from fastroc.engine.backend import Result
from fastroc.engine.dask import DaskBackend
from fastroc.engine.log import Log, SampledRows, StoredBatches, StoredLog
from fastroc.engine.profile import ProfileMerger
from fastroc.engine.scan import LEAST_TASK_ROWS, UNKNOWN_ROWS, Budget, FirstPassResult, Scanner, cost, task_rows
from fastroc.inputs.batch import Batch, Fragment
from fastroc.threads import runs_of

TASK_ROWS = 14_000_000  # larger than on disk, since each part that passes between tasks costs the scheduler 1 ms
SCAN_TASKS = 4  # for each thread of the cluster
TOLERATED_REREADS = 2  # times the cluster's threads: how often a pass may skip over the log before Dask is given up


class _BatchSummary(NamedTuple):
    rows: int
    cost: int  # the bytes that working on it takes
    sample: SampledRows


class _TaskResult(NamedTuple):
    """What one worker's task learned from its fragments."""

    profiles: ProfileMerger
    kept: list[StoredBatches]
    skipped_rows: int  # the rows that each later pass would read only to reach the rows after them


def scan(
    scanner: Scanner, fragments: Sequence[Fragment], memory_limit: int | None, backend: DaskBackend
) -> FirstPassResult | None:
    """Run the first pass on the workers. `memory_limit` is for each worker.

    Returns None if one process would be quicker. That is so for a long file that can only be read from its start, such
    as a compressed one, since each task would have to read all that precedes its rows.
    """
    task_bytes = backend.task_bytes(memory_limit)
    # Fragments are cut small first, so that no later task has to read a file from its top. For text that takes a pass.
    budget = Budget.of(scanner, 2 * task_bytes, fragments)
    if any(fragment.rows is None for fragment in fragments):
        fragments = list(itertools.chain(*_on_workers("Finding rows", _divide, scanner, budget, fragments, backend)))
    else:
        fragments = _divide(fragments, scanner, budget)
    profiles, kept, skipped_rows = ProfileMerger(), [], 0
    budget = Budget.of(scanner, 2 * task_bytes, fragments)
    for part in _on_workers("Reading", _scan, scanner, budget, fragments, backend):
        profiles.extend(part.profiles)
        kept += part.kept
        skipped_rows += part.skipped_rows
    rows = sum(part.rows for part in kept)
    if skipped_rows > TOLERATED_REREADS * backend.threads * rows:
        return None

    def log() -> Log:
        even_rows = max(rows // (2 * backend.threads), LEAST_TASK_ROWS)
        return StoredLog.of(kept, backend, min(task_rows(kept, task_bytes, TASK_ROWS), even_rows), 1)

    return FirstPassResult(profiles, log)


def _on_workers(
    stage: str,
    task: Callable[[Sequence[Fragment], Scanner, Budget], Result],
    scanner: Scanner,
    budget: Budget,
    fragments: Sequence[Fragment],
    backend: DaskBackend,
) -> Iterator[Result]:
    """Cut the fragments into runs, and yield `task(run, scanner, budget)` for each, in order, from the workers."""
    sizes = [UNKNOWN_ROWS if fragment.rows is None else fragment.rows for fragment in fragments]
    runs = runs_of(range(len(fragments)), sizes, max(budget.rows // (SCAN_TASKS * backend.threads), 1))
    progress.stage(stage, budget.rows)
    calls = [(partial(task, [fragments[index] for index in run]),) for run in runs]
    rows = [sum(sizes[index] for index in run) for run in runs]
    return backend.gather(partial(_call_with, scanner, budget), calls, rows)


def _call_with(scanner: Scanner, budget: Budget, task: Callable[[Scanner, Budget], Result]) -> Result:
    return task(scanner, budget)


def _divide(fragments: Sequence[Fragment], scanner: Scanner, budget: Budget) -> list[Fragment]:
    return [part for fragment in fragments for part in fragment.divided(budget.batch_rows)]


def _scan(fragments: Sequence[Fragment], scanner: Scanner, budget: Budget) -> _TaskResult:
    """Profile the fragments on a worker. No row is kept, only samples and functions that read the rows again."""
    profiles, kept, skipped_rows = ProfileMerger(), [], 0
    for fragment in fragments:
        parts: dict[int, _BatchSummary] = {}  # by the batch's index in the fragment, unless it is empty
        for index, loader in enumerate(fragment.loaders(budget.batch_rows)):
            batch = scanner.load(loader)
            profiles.add(scanner.profile(batch))
            profiles.add_partners(batch.partners)
            if scanner.keeps_rows and batches.size(batch):
                parts[index] = _BatchSummary(batches.size(batch), cost(scanner, batch), budget.sample(batch))
        # A fragment may be readable only from its start, so as many of its batches as fit are read together.
        earlier_rows = 0
        for run in runs_of(list(parts), [part.cost for part in parts.values()], max(budget.limit // 4, 1)):
            members = [parts[index] for index in run]
            rows, samples = sum(part.rows for part in members), [part.sample for part in members]
            reread = partial(_reread, scanner, fragment, budget.batch_rows, run[0], run[-1] + 1)
            kept.append(StoredBatches(reread, rows, sum(part.cost for part in members), samples))
            skipped_rows += earlier_rows
            earlier_rows += rows
    return _TaskResult(profiles, kept, skipped_rows)


def _reread(scanner: Scanner, fragment: Fragment, batch_rows: int, start: int, stop: int) -> list[Batch]:
    """Read a fragment's batches from index `start` to `stop` again, leaving out the empty ones."""
    loaded = map(scanner.load, itertools.islice(fragment.loaders(batch_rows), start, stop))
    return [batch._replace(partners=None) for batch in loaded if batches.size(batch)]
