"""The first pass on a Dask cluster, whose workers read the files now and in each later pass."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from fastroc.engine import batches, progress
from fastroc.engine.backend import Result
from fastroc.engine.dask import DaskBackend
from fastroc.engine.log import Kept, Log, StoredLog
from fastroc.engine.profile import Profiles
from fastroc.engine.scan import LEAST_TASK_ROWS, UNKNOWN_ROWS, Budget, Scanned, Scanner, cost, task_rows
from fastroc.inputs.batch import Batch, Fragment
from fastroc.threads import runs_of

TASK_ROWS = 14_000_000  # each part that passes between tasks costs the scheduler a millisecond
SCAN_TASKS = 4  # for each thread of the cluster
TOLERATED_REREADS = 2  # for each thread of the cluster: how often a pass may go over rows to reach later ones


class _Scanned(NamedTuple):
    profiles: Profiles
    kept: list[Kept]
    skipped_rows: int  # that a pass reads only to reach later ones


def scan(
    scanner: Scanner, fragments: Sequence[Fragment], memory_limit: int | None, backend: DaskBackend
) -> Scanned | None:
    """As `scan.scan`. None if the workers would read so much twice that one process is quicker.

    That is so for a file that can only be read from its start, such as a compressed one, and that fills many tasks.
    """
    task_bytes = backend.task_bytes(memory_limit)
    if any(fragment.rows is None for fragment in fragments):
        # Text is cut into byte ranges first, so that no later task has to read a file from its top.
        budget = Budget.of(scanner, 2 * task_bytes, fragments)
        fragments = list(itertools.chain(*_on_workers("Finding rows", _divide, scanner, budget, fragments, backend)))
    profiles, kept, skipped_rows = Profiles(), [], 0
    for part in _on_workers(
        "Reading", _scan, scanner, Budget.of(scanner, 2 * task_bytes, fragments), fragments, backend
    ):
        profiles.extend(part.profiles)
        kept += part.kept
        skipped_rows += part.skipped_rows
    rows = sum(part.rows for part in kept)
    if skipped_rows > TOLERATED_REREADS * backend.threads * rows:
        return None

    def log() -> Log:
        shared = max(rows // (2 * backend.threads), LEAST_TASK_ROWS)
        return StoredLog.of(kept, backend, min(task_rows(kept, task_bytes, TASK_ROWS), shared), 1)

    return Scanned(profiles, log)


def _on_workers(
    stage: str,
    task: Callable[[Sequence[Fragment], Scanner, Budget], Result],
    scanner: Scanner,
    budget: Budget,
    fragments: Sequence[Fragment],
    backend: DaskBackend,
) -> Iterator[Result]:
    """What `task` makes of each run of consecutive fragments, in order."""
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


def _scan(fragments: Sequence[Fragment], scanner: Scanner, budget: Budget) -> _Scanned:
    profiles, kept, skipped_rows = Profiles(), [], 0
    for fragment in fragments:
        parts: dict[int, Kept] = {}
        for index, loader in enumerate(fragment.loaders(budget.batch_rows)):
            batch = scanner.load(loader)
            profiles.add(scanner.profile(batch))
            profiles.add_partners(batch.partners)
            if scanner.keeps_rows and batches.size(batch):
                parts[index] = Kept(list, batches.size(batch), cost(scanner, batch), [budget.sample(batch)])
        # A fragment may be readable only from its start, so as many of its batches as fit are read together.
        earlier_rows = 0
        for run in runs_of(list(parts), [part.cost for part in parts.values()], max(budget.limit // 4, 1)):
            _, rows, costs, samples = zip(*(parts[index] for index in run), strict=True)
            reread = partial(_reread, scanner, fragment, budget.batch_rows, run[0], run[-1] + 1)
            kept.append(Kept(reread, sum(rows), sum(costs), list(itertools.chain(*samples))))
            skipped_rows, earlier_rows = skipped_rows + earlier_rows, earlier_rows + sum(rows)
    return _Scanned(profiles, kept, skipped_rows)


def _reread(scanner: Scanner, fragment: Fragment, batch_rows: int, start: int, stop: int) -> list[Batch]:
    loaded = map(scanner.load, itertools.islice(fragment.loaders(batch_rows), start, stop))
    return [batch._replace(partners=None) for batch in loaded if batches.size(batch)]
