"""`evaluate`, and its shortcut `bootstrap_auc`."""

import contextlib
import inspect
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

from fastroc.engine import dask, dask_scan, memory, scan
from fastroc.engine.progress import showing
from fastroc.errors import InputError
from fastroc.estimators.catalog import Metric
from fastroc.inputs.classes import ClassRules
from fastroc.inputs.fragments import Source
from fastroc.inputs.source import locating_classes, open_source
from fastroc.options import FoldDesign, check_options
from fastroc.pipeline.first_pass import QueryScanner
from fastroc.pipeline.run import evaluate_scanned
from fastroc.provenance import provenance_of
from fastroc.query import Query
from fastroc.report import Estimate, Report
from fastroc.results import Results
from fastroc.threads import usable_cores

if TYPE_CHECKING:
    from fastroc.inputs.join_sides import JoinSides

_COLUMNS = (
    "label",
    "score",
    "pred",
    "proba",
    "weight",
    "count",
    "trials",
    "cluster",
    "by",
    "by_each",
    "compare",
    "folds",
)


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
    trials: Any = None,
    cluster: Any = None,
    by: Any = None,
    by_each: Any = None,
    compare: Any = None,
    folds: Any = None,
    filter: str | Iterable[str] | None = None,
    join: Any = None,
    on: str | Iterable[str] | None = None,
    baseline: str | None = None,
    metrics: Iterable[str] | str | None = None,
    cutoff: float | str | Estimate | Mapping[str, float | str | Estimate] | None = None,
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
) -> Report:
    """Evaluate one or several classifiers on a prediction log. `docs/api.md` describes every argument.

    `data` is a path, folder, glob or list of paths, an Arrow table or reader, a data frame or a dict of arrays, and
    the column arguments are names in it. Without `data` they are the arrays themselves.

    >>> evaluate(label=[1, 0, 1, 0], score=[0.9, 0.6, 0.4, 0.1])["auc"].value
    0.75

    Raises `InputError` for data or options that cannot be used, and `FileNotFoundError` for a missing file.
    """
    return evaluate_arguments(dict(locals()))


DEFAULTS = {name: given.default for name, given in inspect.signature(evaluate).parameters.items() if name != "data"}


def evaluate_arguments(arguments: Mapping[str, object], *, loose: bool = False) -> Report:
    """`evaluate(**arguments)`. With `loose`, text may name classes that are numbers, as it must on a command line."""
    return Report(compute_results(arguments, loose=loose))


def compute_results(
    arguments: Mapping[str, Any], *, loose: bool = False, fold_design: FoldDesign | None = None
) -> Results:
    """Read the log and evaluate it. `fold_design` tells how the folds were made, where `cross_validate` made them."""
    given = {"data": None, **DEFAULTS, **arguments}
    sides = join_sides(given)
    query, source = prepare(given["data"], given, sides, loose, fold_design)
    scanner, options, client = QueryScanner(query), query.options, given["client"]
    threads, limit = options.threads or usable_cores(), options.memory_limit or memory.default_limit()
    with showing(given["progress"]), locating_classes(source), contextlib.ExitStack() as cleanup:
        scanned, why_here = None, None
        if client is not None:
            dask.check_client(client)
            why_here = "Dask's workers can only read files" + (", and join them by id" if sides else "")
            if all(piece.portable for piece in source.fragments):
                scanned = dask_scan.scan(scanner, source.fragments, options.memory_limit, dask.DaskBackend(client))
                why_here = (
                    None if scanned else "a large file can only be read from its start, so workers cannot share it"
                )
        scanned = scanned or scan.scan(scanner, source.fragments, limit, threads, cleanup)
        results = evaluate_scanned(
            scanner, scanned.with_unpaired(scanner, sides.join if sides else None), limit, threads
        )
    results.provenance = provenance_of(given["data"], source, given["join"])
    if why_here:
        results.notes.append(f"The rows were evaluated in this process: {why_here}.")
    return results


def join_sides(given: Mapping[str, Any]) -> "JoinSides | None":
    """What the arguments `join` and `on` say, if they were given."""
    if given["join"] is None:
        if given["on"] is not None:
            raise InputError("on names the ids that pair the rows with those of join, but join is missing.")
        return None
    from fastroc.inputs.join_sides import JoinSides

    return JoinSides(given["join"], given["on"])


def prepare(
    data: object,
    given: Mapping[str, Any],
    join: "JoinSides | None",
    loose: bool = False,
    fold_design: FoldDesign | None = None,
) -> tuple[Query, Source]:
    """The checked query and the source for all of `evaluate`'s arguments."""
    columns = {name: given[name] for name in _COLUMNS}
    options = check_options(given, fold_design)
    if options.class_weights is not None:
        columns["weight"] = None
    if isinstance(columns["folds"], Real):
        columns["folds"] = None
    rules = ClassRules(given["classes"], given["positive"], loose)
    reading = {name: given[name] for name in ("filter", "missing", "header", "encoding")}
    margins = options.metrics is not None and not any(map(_needs_probabilities, (*options.metrics, *options.also)))
    source = open_source(
        data, rules=rules, open_joined=join.open if join else None, margins=margins, **columns, **reading
    )
    return Query.of(options, source.layout, rules), source


def _needs_probabilities(metric: Metric) -> bool:
    """Whether a metric plainly does. Any other that does is refused once the log shows that it has none."""
    return bool(metric.estimator.needs.row_values)


def bootstrap_auc(y_true: Any, y_score: Any, **options: Any) -> Estimate:
    """The AUC with a bootstrap interval: the percentile one, unless `ci="bca"`. `options` are `evaluate`'s."""
    if options.setdefault("ci", "bootstrap") not in ("bootstrap", "bca"):
        raise InputError('bootstrap_auc takes ci="bootstrap" or ci="bca". For other intervals, use evaluate.')
    return evaluate(label=y_true, score=y_score, **{**options, "metrics": ["auc"]})["auc"]
