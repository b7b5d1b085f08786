"""`evaluate`, and its shortcut `bootstrap_auc`."""

import contextlib
import inspect
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from fastroc.analysis.job import Job
from fastroc.analysis.run import analyse
from fastroc.engine import dask, memory, scan
from fastroc.engine.progress import showing
from fastroc.errors import InputError
from fastroc.inputs.batch import Source
from fastroc.inputs.classes import ClassRules
from fastroc.inputs.source import open_source
from fastroc.options import FoldDesign, check_options
from fastroc.report import Estimate, Report
from fastroc.threads import usable_cores

_COLUMNS = ("label", "score", "pred", "proba", "weight", "count", "cluster", "by", "folds")


def evaluate(
    data: Any = None,
    *,
    label: Any,
    score: Any = None,
    pred: Any = None,
    proba: Any = None,
    positive: Any = None,
    classes: Iterable[Any] | None = None,
    direction: str | Mapping[str, str] = "higher",
    weight: Any = None,
    count: Any = None,
    cluster: Any = None,
    by: Any = None,
    folds: Any = None,
    baseline: str | None = None,
    metrics: Iterable[str] | str | None = None,
    cutoff: float | str | Mapping[str, float | str] | None = None,
    ci: str | None = "auto",
    level: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
    stratify: bool = False,
    missing: str = "error",
    threads: int | None = None,
    memory_limit: int | str | None = None,
    client: Any = None,
    header: bool = True,
    encoding: str = "utf-8",
    progress: bool | None = None,
    also: Iterable[str] = (),
    loose: bool = False,
    fold_design: FoldDesign | None = None,
) -> Report:
    """Evaluate one or several classifiers on a prediction log. `docs/api.md` describes every argument.

    `data` is a path, folder, glob or list of paths, an Arrow table or reader, a data frame or a dict of arrays, and
    the column arguments are names in it. Without `data` they are the arrays themselves.

    >>> evaluate(label=[1, 0, 1, 0], score=[0.9, 0.6, 0.4, 0.1])["auc"].value
    0.75

    `loose` lets text name classes that are numbers, as on a command line. `fold_design` is set by `cross_validate`.

    Raises `InputError` for data or options that cannot be used, and `FileNotFoundError` for a missing file.
    """
    job, source = prepare(data, dict(locals()))
    cores, limit = job.options.threads or usable_cores(), job.options.memory_limit
    with showing(progress), contextlib.ExitStack() as cleanup:
        if client is not None:
            dask.check_client(client)
        if on_cluster := client is not None and all(piece.portable for piece in source.pieces):
            cluster = dask.Cluster(client)
            scanned = scan.scan_on_cluster(job, source.pieces, cluster.room(limit, memory.default_limit()), cluster)
        else:
            scanned = scan.scan(job, source.pieces, limit or memory.default_limit(), cores, cleanup)
        results = analyse(job, *scanned, cores)
    if client is not None and not on_cluster:
        results.notes.append("The rows were evaluated in this process: Dask's workers can only read files.")
    return Report(results)


DEFAULTS = {name: own.default for name, own in inspect.signature(evaluate).parameters.items() if name != "data"}


def prepare(data: Any, given: Mapping[str, Any]) -> tuple[Job, Source]:
    """The checked job and the source for all of `evaluate`'s arguments."""
    columns = {name: given[name] for name in _COLUMNS}
    options = check_options(columns, given)
    if options.class_weights is not None:
        columns["weight"] = None
    if isinstance(columns["folds"], Real):
        columns["folds"] = None
    rules = ClassRules(given["classes"], given["positive"], given["loose"])
    reading = {name: given[name] for name in ("missing", "header", "encoding")}
    source = open_source(data, rules=rules, **columns, **reading)
    return Job(options, source.layout, rules), source


def bootstrap_auc(y_true: Any, y_score: Any, **options: Any) -> Estimate:
    """The AUC with a bootstrap interval: the percentile one, unless `ci="bca"`. `options` are `evaluate`'s."""
    if options.setdefault("ci", "bootstrap") not in ("bootstrap", "bca"):
        raise InputError('bootstrap_auc takes ci="bootstrap" or ci="bca". For other intervals, use evaluate.')
    return evaluate(label=y_true, score=y_score, **{**options, "metrics": ["auc"]})["auc"]
