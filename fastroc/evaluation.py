"""`evaluate`, and its shortcut `bootstrap_auc`."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterable, Mapping, Sequence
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
    from distributed import Client

    from fastroc.argument_types import Array, ClassWeights, Column, Columns, CutoffArgument, Data
    from fastroc.inputs.join_sides import JoinSides
    from fastroc.results import ClassName

_COLUMN_ARGUMENTS = (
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
    data: Data | None = None,
    *,
    label: Columns,
    score: Columns | None = None,
    pred: Columns | None = None,
    proba: Columns | Mapping[str, Columns] | None = None,
    positive: ClassName | None = None,
    classes: Iterable[ClassName] | None = None,
    direction: str | Mapping[str, str] = "higher",
    weight: Column | ClassWeights | None = None,
    count: Column | None = None,
    trials: Column | None = None,
    cluster: Column | None = None,
    by: Columns | None = None,
    by_each: Columns | Sequence[Columns] | None = None,
    compare: Column | None = None,
    folds: Column | int | None = None,
    filter: str | Iterable[str] | None = None,
    join: Data | None = None,
    on: str | Iterable[str] | None = None,
    baseline: str | None = None,
    metrics: Iterable[str] | str | None = None,
    cutoff: CutoffArgument | Mapping[str, CutoffArgument] | None = None,
    ci: str | None = "auto",
    level: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
    stratify: bool = False,
    missing: str = "error",
    threads: int | None = None,
    memory_limit: int | str | None = None,
    client: Client | None = None,
    header: bool = True,
    encoding: str = "utf-8",
    progress: bool | None = None,
    also: Iterable[str] = (),
) -> Report:
    """Evaluate one or several classifiers on a log of labels and predictions.

    Give `label`, and at least one of `score`, `pred` and `proba`. A *column* below is the name of a column of `data`.
    Without `data`, it is the array itself. A model is named after its key in a dict, or else after its column, or else
    after its argument.

    Parameters
    ----------
    data : path, list of paths, or table, optional
        The log: a file, folder or glob, or a list of them; a pandas or Polars frame; an Arrow table or reader; or a
        dict of arrays. See docs/inputs.md for every form.
    label : column, or dict of name to column
        The true class: bools, whole numbers or text. For several labels on each row, give `{name: column}`, or a 2-D
        array or list column of 0 and 1. See docs/metrics.md#several-labels.
    score : column, list of names, or dict of model to column, optional
        A binary model's scores: numbers, or an ordered categorical. A list or a dict compares several models.
    pred : column, list of names, or dict of model to column, optional
        Predicted classes. Beside `score` or `proba`, they decide the confusion table. Models are then paired by name,
        or else by position.
    proba : dict of class to column, or 2-D column, optional
        A multiclass model's probabilities: `{class: column}`, or a list column or 2-D array in the order of `classes`.
        For several models, give `{model: list column}`. Without `pred`, the class with the largest probability is
        predicted, and on a tie the first.
    positive : bool, int or str, optional
        The positive class. It is inferred only for bools, 0/1 and -1/+1. Without one, sensitivity and the like exist
        for each class, and with three or more classes also as macro averages.
    classes : list, optional
        All classes, in order. By default they are those that occur, sorted, or in the order of an ordered categorical.
        With `score`, more than two classes must be listed here, and `positive` is then set against the rest.
    direction : {"higher", "lower"}, or dict of model to those, default "higher"
        Which scores mean positive. It is never guessed.
    weight : column, or dict of class to number, optional
        Sampling weights. A class that the dict does not name weighs 1. See docs/real-logs.md for which of `weight`,
        `count`, `cluster`, `by` and `folds` fits which data.
    count : column, optional
        How often each row occurred. Every result is as if the row were written that many times.
    trials : column, optional
        For aggregated rows: how many cases each row sums up. `label` is then the number of positives among them. See
        docs/slices.md#aggregated-rows.
    cluster : column, optional
        What dependent rows share, such as a user, or a period such as `"ts:day"`. Intervals then allow for that.
    by : column, list of columns, or dict of name to column, optional
        Also evaluate each slice of the rows with one value in these columns. Several columns are crossed. `"ts:week"`
        slices by a period, and `"amount:10:100"` by bins. See docs/slices.md#periods-and-bins.
    by_each : list of columns or of tuples of columns, optional
        Several slicings from one read of the log, as in `["country", ("country", "device")]`. See
        docs/slices.md#several-slicings.
    compare : column, optional
        A column or period whose values divide the rows into samples, such as the arms of an A/B test. Each sample
        stands in the report where a model would. See docs/monitoring.md.
    folds : column or int, optional
        With a column of fold ids, values are means over the folds and counts are sums, unless the folds are too small
        to hold every class (docs/resampling.md#folds-that-lack-a-class). A number draws that many stratified random
        folds, of whole clusters with `cluster`, and only adds the table `folds`.
    filter : str or list of str, optional
        Conditions that a row must meet, such as `"country=KR,US"`. See docs/slices.md#filters.
    join : path, list of paths, or table, optional
        Where the labels are, if they are not in `data`. See docs/inputs.md#labels-in-another-file.
    on : str or list of str, optional
        The columns of ids that pair the rows of `data` with those of `join`. Without it, rows pair by position.
    baseline : str, optional
        The model or sample that the others are compared with, by default the first. Of up to ten models, `Report.diff`
        can test any two.
    metrics : str or list of str, optional
        The metrics to compute, such as `["auc", "recall@fpr=0.01"]`, in place of the standard set. See docs/metrics.md.
        If none of them needs a ranking, nothing is sorted and the report has no curves. If none needs the confusion
        table, the report lacks that.
    cutoff : float, str or Estimate, or dict of model to those, optional
        The score from which a row is predicted positive. The default is 0.5 for probabilities, and none for other
        scores. A rule chooses one from the data: `"youden"`, `"f1"`, `"cost(fn=5,fp=1)"`, `"specificity>=0.99"`,
        `"sensitivity>=0.95"`, `"precision>=0.9"` or `"top=10%"`. See docs/api.md#cut-offs.
    ci : {"auto", "delong", "bootstrap", "bca", None}, default "auto"
        How confidence intervals are made. `"auto"` uses a formula where a metric has one. `"delong"` gives the AUC
        DeLong's classic interval. `"bootstrap"` and `"bca"` give percentile and bias-corrected bootstrap intervals.
        `None` gives no intervals. See docs/intervals.md.
    level : float, default 0.95
        The confidence level of the intervals.
    resamples : int, default 2000
        How many resamples the bootstrap draws.
    seed : int, default 0
        The seed of the bootstrap and of random folds.
    stratify : bool, default False
        Whether the bootstrap resamples each class on its own.
    missing : {"error", "drop"}, default "error"
        What to do about a null or NaN in a column in use. `"drop"` leaves the row out for all models alike, and counts
        it in `Report.dropped`. A missing value in `by` drops nothing: it makes a slice of its own.
    threads : int, optional
        How many threads to use. The default is the cores that the process may use, within a container's CPU quota. No
        result depends on it.
    memory_limit : int or str, optional
        Bytes, or a size such as `"2GB"`, past which rows are not kept in memory. The default is half of the memory, or
        of a container's limit. See docs/large-logs.md.
    client : distributed.Client, optional
        A Dask client, whose workers then read and evaluate the files.
    header : bool, default True
        Whether a CSV or other delimited file starts with the names of its columns.
    encoding : str, default "utf-8"
        The encoding of text files.
    progress : bool, optional
        Whether to show a bar once a job passes a second, and a notice while kernels compile. By default they are shown
        on a terminal and in a notebook.
    also : list of str, optional
        Metrics to add to `metrics`, or to the standard set.

    Returns
    -------
    Report
        The metrics with their intervals, and any differences, slices and curves.

    Raises
    ------
    InputError
        If the data or an option cannot be used, or two options exclude each other (docs/api.md#options). The message
        names the cause and the way out.
    FileNotFoundError
        If a file does not exist.

    Examples
    --------
    >>> fr.evaluate(label=[1, 0, 1, 0], score=[0.9, 0.6, 0.4, 0.1])["auc"].value
    0.75
    >>> log = {"spam": [1, 0, 1, 0], "p": [0.9, 0.6, 0.4, 0.1], "site": ["a", "a", "b", "b"]}
    >>> report = fr.evaluate(log, label="spam", score="p", by="site", cutoff=0.3)
    >>> report.get("precision", where={"site": "a"}).value
    0.5
    """
    return evaluate_arguments(dict(locals()))


DEFAULTS = {name: option.default for name, option in inspect.signature(evaluate).parameters.items() if name != "data"}


def evaluate_arguments(arguments: Mapping[str, object], *, loose: bool = False) -> Report:
    """`evaluate(**arguments)`. With `loose`, text may name classes that are numbers, as it must on a command line."""
    return Report(compute_results(arguments, loose=loose))


def compute_results(
    arguments: Mapping[str, Any], *, loose: bool = False, fold_design: FoldDesign | None = None
) -> Results:
    """Read the log and evaluate it. `fold_design` tells how the folds were made, where `cross_validate` made them."""
    arguments = {"data": None, **DEFAULTS, **arguments}
    sides = join_sides(arguments)
    query, source = prepare(arguments["data"], arguments, sides, loose, fold_design)
    scanner, options, client = QueryScanner(query), query.options, arguments["client"]
    threads, limit = options.threads or usable_cores(), options.memory_limit or memory.default_limit()
    with showing(arguments["progress"]), locating_classes(source), contextlib.ExitStack() as cleanup:
        scanned, why_not_on_workers = None, None
        if client is not None:
            dask.check_client(client)
            if all(fragment.portable for fragment in source.fragments):
                scanned = dask_scan.scan(scanner, source.fragments, options.memory_limit, dask.DaskBackend(client))
                if scanned is None:
                    why_not_on_workers = "a large file can only be read from its start, so workers cannot share it"
            else:
                why_not_on_workers = "Dask's workers can only read files" + (", and join them by id" if sides else "")
        if scanned is None:
            scanned = scan.scan(scanner, source.fragments, limit, threads, cleanup)
        scanned = scanned.with_unpaired(scanner, sides.join if sides else None)
        results = evaluate_scanned(scanner, scanned, limit, threads)
    results.provenance = provenance_of(arguments["data"], source, arguments["join"])
    if why_not_on_workers:
        results.notes.append(f"The rows were evaluated in this process: {why_not_on_workers}.")
    return results


def join_sides(arguments: Mapping[str, Any]) -> JoinSides | None:
    """The table of `join` and the ids of `on`, or None without `join`."""
    if arguments["join"] is None:
        if arguments["on"] is not None:
            raise InputError("on names the ids that pair the rows with those of join, but join is missing.")
        return None
    from fastroc.inputs.join_sides import JoinSides

    return JoinSides(arguments["join"], arguments["on"])


def prepare(
    data: object,
    arguments: Mapping[str, Any],
    join: JoinSides | None,
    loose: bool = False,
    fold_design: FoldDesign | None = None,
) -> tuple[Query, Source]:
    """Check all of `evaluate`'s arguments, and open the data without reading its rows."""
    columns = {name: arguments[name] for name in _COLUMN_ARGUMENTS}
    options = check_options(arguments, fold_design)
    if options.class_weights is not None:
        columns["weight"] = None
    if isinstance(columns["folds"], Real):
        columns["folds"] = None
    rules = ClassRules(arguments["classes"], arguments["positive"], loose)
    reading = {name: arguments[name] for name in ("filter", "missing", "header", "encoding")}
    # `proba` may hold margins or logits if the metrics are named, and none of them needs probabilities.
    margins = options.metrics is not None and not any(map(_needs_probabilities, (*options.metrics, *options.also)))
    source = open_source(
        data, rules=rules, open_joined=join.open if join else None, margins=margins, **columns, **reading
    )
    return Query.of(options, source.layout, rules), source


def _needs_probabilities(metric: Metric) -> bool:
    """Whether a metric is a loss on probabilities. Others that need them are refused after the log is read."""
    return bool(metric.estimator.needs.row_values)


def bootstrap_auc(y_true: Array, y_score: Array, **options: Any) -> Estimate:
    """The area under the ROC curve, with a bootstrap confidence interval.

    Parameters
    ----------
    y_true : array
        Each row's true class.
    y_score : array
        Each row's score.
    **options
        Options of `evaluate`, such as `positive`, `weight`, `cluster`, `level`, `resamples` and `seed`. Here `ci` is
        `"bootstrap"` for the percentile interval, which is the default, or `"bca"` for the bias-corrected one.

    Returns
    -------
    Estimate
        The AUC as `value`, and its interval as `low` and `high`.

    Raises
    ------
    InputError
        If the arrays or an option cannot be used.

    Examples
    --------
    >>> auc = fr.bootstrap_auc([1, 0, 1, 0] * 50, [0.9, 0.6, 0.4, 0.1] * 50, ci="bca", seed=1)
    >>> auc.value, auc.low < auc.value < auc.high
    (0.75, True)
    """
    if options.setdefault("ci", "bootstrap") not in ("bootstrap", "bca"):
        raise InputError('bootstrap_auc takes ci="bootstrap" or ci="bca". For other intervals, use evaluate.')
    return evaluate(label=y_true, score=y_score, **{**options, "metrics": ["auc"]})["auc"]
