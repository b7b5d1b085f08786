"""The subcommands and their flags."""

import contextlib
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from fastroc.cli import flags
from fastroc.cli.process import Program, emit, notify
from fastroc.errors import InputError

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _together(*options: Decorator) -> Decorator:
    """One decorator that adds all these options, for a set of flags that several subcommands share."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _option(name: str, metavar: str | None, description: str, **settings: Any) -> Decorator:
    return click.option(name, metavar=metavar, help=description, **settings)


def _repeated(name: str, metavar: str, description: str) -> Decorator:
    return _option(name, metavar, description, multiple=True)


_CLASSES = _together(
    _option("--positive", "CLASS", "The positive class. Inferred only for true/false, 0/1 and -1/+1."),
    _repeated("--classes", "A,B,...", "All classes, in order."),
)
_STATISTICS = _together(
    _repeated("--metrics", "A,B,...", "The metrics to compute, such as auc,ks,f2. Default: the standard set."),
    _repeated("--also", "A,B,...", "Metrics to add to those, such as gini,recall@fpr=0.01."),
    _option("--ci", None, "How intervals are made. Default: auto, closed forms.",
            type=click.Choice(["auto", "bootstrap", "bca", "delong", "none"], case_sensitive=False)),
    _option("--level", "P", "The intervals' level. Default: 0.95.", type=float),
    _option("--resamples", "N", "Resamples of a bootstrap. Default: 2000.", type=int),
    _option("--seed", "N", "The seed of resamples and random folds. Default: 0.", type=int),
    _option("--stratify", None, "Resample each class on its own.", is_flag=True, default=None),
)  # fmt: skip
_TEXT_FILES = _together(
    _option("--header/--no-header", None, "Without a header, columns are named 1, 2, ...", default=True),
    _option("--encoding", "NAME", "The encoding of text files. Default: utf-8.", default="utf-8"),
)
_OUTPUT = _together(
    click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the report."),
    _repeated("--out", "FILE", "Save as .html, .json, .md, .csv, .parquet, .png, .svg or .pdf. Repeatable."),
    _repeated("--require", "RULE", "Exit with status 1 unless a rule such as 'auc.low>=0.9' holds. Repeatable."),
)


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="fastroc-engine", prog_name="fastroc")
def main() -> None:
    """Exact classifier metrics with honest intervals, on very large prediction logs.

    Exit status: 0; 1 when a --require rule fails; 2 for bad input; 3 for any other failure.
    """


@main.command("eval", short_help="Evaluate the predictions in files.")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@_repeated("--label", "[HEAD=]COL", "The true class; repeated, several labels. Without it, the columns are shown.")
@_repeated("--score", "[MODEL=]COL", "A binary model's scores. Repeat it to compare models.")
@_repeated("--pred", "[MODEL=]COL", "Predicted classes. Repeat it to compare models.")
@_repeated("--proba", "[MODEL:]CLASS=COL", "Probabilities, for each class or label; or [MODEL=]COL of lists.")
@_CLASSES
@_repeated("--direction", "[MODEL=]higher|lower", "Which scores mean positive. Default: higher.")
@_repeated("--cutoff", "[MODEL=]RULE", "A number, youden, f1, 'cost(fn=5,fp=1)', 'specificity>=0.99' or top=10%.")
@_repeated("--weight", "COL|CLASS=W", "Sampling weights: a column, or a class's weight, as in 0=100.")
@_option("--count", "COL", "How often each row occurred.")
@_option("--trials", "COL", "Aggregated rows: the label is then the number of positives among this many.")
@_option("--cluster", "COL", "The unit, such as a user, whose rows are not independent.")
@_repeated("--by", "COL", "Slice by a column, a period (ts:day) or bins (amount:10:100). Several are crossed.")
@_repeated("--by-each", "COL[,COL]", "One more slicing, from the same read. Repeatable; takes what --by takes.")
@_option("--compare", "COL", "Compare the samples of rows that a column or period (ts:week) tells apart.")
@_repeated("--filter", "CONDITION", "Keep the rows where 'country=KR,US' or 'amount>=10' holds. Repeatable.")
@_repeated("--join", "FILE", "Read the label, and any column that the files lack, from this file, folder or glob.")
@_repeated("--on", "COL", "The ids that pair rows with those of --join. Without it, they pair by position.")
@_option("--folds", "COL|N", "A column of fold ids, or a number of random folds.")
@_option("--baseline", "MODEL", "The model or sample that others are compared with. Default: the first.")
@_STATISTICS
@_option("--missing", None, "What a missing value does. Default: error.", type=click.Choice(["error", "drop"]))
@_TEXT_FILES
@_option("--threads", "N", "Default: the cores that this process may use.", type=int)
@_option("--memory-limit", "SIZE", "Past this, such as 2GB, work spills to disk. Default: half of the memory.")
@_option("--scheduler", "ADDRESS", "Run on this Dask scheduler.")
@_option("--progress/--no-progress", None, "Default: a bar on a terminal, after a second.", default=None)
@_OUTPUT
@_option("--in-slices", None, "Rules must also hold in every slice.", is_flag=True)
def evaluate_files(
    files: tuple[str, ...],
    scheduler: str | None,
    as_json: bool,
    out: tuple[str, ...],
    require: tuple[str, ...],
    in_slices: bool,
    **given: Any,
) -> None:
    """Evaluate the predictions in files, folders or globs. - reads delimited text from a pipe.

    The formats are Parquet, Arrow, delimited text such as CSV, JSON Lines, JSON arrays, NumPy's .npz and .npy, and
    workbooks.

    \b
      fastroc eval log.parquet --label y --score p
      fastroc eval logs/ --label y --score old --score new --by country --out report.html
      fastroc eval entry.csv --join answers.csv --on id --label y --score p
    """
    from fastroc.cli.delivery import Delivery
    from fastroc.inputs.source import column_names

    if "-" in files and sys.stdin is None:
        raise InputError("Standard input is closed. Pipe a CSV file into it, or name a file in place of -.")
    data = files[0] if len(files) == 1 else list(files)
    reading = {name: given[name] for name in ("header", "encoding")}
    if not given["label"]:
        text = _overview(files, **reading)
        other_flags = flags.common_arguments(given).keys() - reading.keys()
        if as_json or out or require or other_flags:  # an evaluation was meant, so a gate must not seem to pass
            raise InputError(f"--label is missing.\n\n{text.rstrip()}")
        emit([text])
        return

    def columns() -> list[str]:
        names: list[str] = []
        for paths, conditions in [(files, given["filter"]), (given["join"], None)]:
            if paths and "-" not in paths:  # a pipe cannot be read twice
                names += column_names(paths, **reading, filter=conditions)
        return names

    arguments = flags.evaluation_arguments(given, columns)
    delivery = Delivery(as_json, out, require, in_slices)
    also = delivery.prepare(arguments, models=flags.model_count(arguments), inputs=[*files, *given["join"]])

    from fastroc.engine.progress import compile_notice
    from fastroc.evaluation import evaluate_arguments

    with contextlib.ExitStack() as stack:
        if given["progress"] is not False:
            stack.enter_context(compile_notice())
        if scheduler is not None:
            from fastroc.engine.dask import connect

            arguments["client"] = stack.enter_context(connect(scheduler))
        report = evaluate_arguments({**arguments, "data": data, "also": also}, loose=True)
        delivery.deliver(report)  # a plot may compile too


def _overview(files: tuple[str, ...], *, header: bool, encoding: str) -> str:
    """The files' columns, and a command to fill in that reads them the same way."""
    from fastroc.cli.overview import overview
    from fastroc.cli.preview import preview

    arguments = list(files)
    if not header:
        arguments.append("--no-header")
    if encoding != "utf-8":
        arguments += ["--encoding", encoding]
    return overview(preview(files, header=header, encoding=encoding), arguments)


@main.command("table", short_help="Evaluate a ready confusion table.")
@click.argument("rows", metavar="ROW...", nargs=-1, required=True)
@_CLASSES
@_STATISTICS
@_OUTPUT
def evaluate_table(
    rows: tuple[str, ...], as_json: bool, out: tuple[str, ...], require: tuple[str, ...], **given: Any
) -> None:
    """Evaluate a confusion table. Each ROW is an actual class, with its counts by predicted class.

    \b
      fastroc table 1203,4 31,152 --classes ham,spam --positive spam
    """
    from fastroc.cli.delivery import Delivery
    from fastroc.confusion_table import table_log
    from fastroc.evaluation import evaluate_arguments

    counts = [flags.numbers(row, "A row of the table") for row in rows]
    arguments, delivery = flags.common_arguments(given), Delivery(as_json, out, require)
    arguments |= {"also": delivery.prepare(arguments), **table_log(counts, arguments.get("classes"))}
    delivery.deliver(evaluate_arguments(arguments, loose=True))


@main.command(short_help="Split a file into stratified parts or folds.")
@click.argument("file")
@_option("--label", "COL", "The class, whose shares each part keeps.", required=True)
@_option("--shares", "A,B,...", "The parts' sizes in percent, such as 50,25,25.")
@_option("--folds", "K", "A number of equal parts.", type=int)
@_option("--group", "COL", "Keep the rows of each group, such as a user, together.")
@_option("--stratify/--no-stratify", None, "Whether each part keeps the classes' shares.", default=True)
@_option("--seed", "N", "Default: 0.", type=int, default=0)
@_TEXT_FILES
@_option("--out", "DIR", "The folder for the parts.", required=True)
def split(file: str, shares: str | None, folds: int | None, **given: Any) -> None:
    """Write one file per part, in the input's format. No file is overwritten.

    \b
      fastroc split data.csv --label y --shares 50,25,25 --out parts
    """
    if (shares is None) == (folds is None):
        raise InputError("Give either --shares, as in --shares 50,25,25, or --folds, as in --folds 10.")
    from fastroc.report.wording import plural, printable
    from fastroc.split_files import split_file

    written = split_file(file, shares=None if shares is None else flags.shares(shares), folds=folds, **given)
    emit(f"{printable(str(path))}: {plural(rows, 'row')}\n" for path, rows in written.items())


@main.command(short_help="Evaluate a synthetic log of millions of rows.")
@_option("--rows", "N", "Default: 5 million.", type=click.IntRange(min=1), default=5_000_000)
@_OUTPUT
def demo(rows: int, as_json: bool, out: tuple[str, ...], require: tuple[str, ...]) -> None:
    """Write a synthetic Parquet log to a temporary folder, and evaluate it with bootstrap intervals."""
    from fastroc.cli.delivery import Delivery
    from fastroc.demo import LABEL, SCORE, write_log
    from fastroc.engine.progress import compile_notice
    from fastroc.evaluation import evaluate

    delivery = Delivery(as_json, out, require)
    also = delivery.prepare({})
    with tempfile.TemporaryDirectory(prefix="fastroc-demo-") as folder, compile_notice():
        path = Path(folder, "log.parquet")
        write_log(path, rows)
        notify(f"Wrote a log of {rows:,} synthetic rows. Now running:")
        notify(f"  fastroc eval {path.name} --label {LABEL} --score {SCORE} --ci bootstrap")
        start = time.perf_counter()
        report = evaluate(path, label=LABEL, score=SCORE, ci="bootstrap", also=also)
        notify(f"That took {time.perf_counter() - start:.2f} s, with the loading or compiling of kernels.\n")
    delivery.deliver(report)
