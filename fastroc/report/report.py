"""The object that an evaluation returns. Each view loads on first use, so reading one figure imports nothing."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from fastroc.errors import InputError, RequirementFailed
from fastroc.estimators.catalog import lookup
from fastroc.report import selection
from fastroc.report.estimate import Difference, Estimate
from fastroc.report.group_keys import SliceIndex
from fastroc.results import ClassName, Results, Scope

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.axes import Axes


class Report:
    """The results of an evaluation, as `evaluate` returns them.

    Print it to read it; a notebook shows it as HTML. `report["auc"]` is short for `report.get("auc")`, and
    `"auc" in report` tests for a metric. It holds no rows, so it is small and can be pickled. See docs/reports.md.

    Examples
    --------
    >>> report = fr.evaluate(label=[1, 0, 1, 0], score=[0.9, 0.6, 0.4, 0.1])
    >>> report.rows, report["auc"].value, "kappa" in report
    (4, 0.75, True)
    """

    def __init__(self, results: Results) -> None:
        self._results = results
        self._slice_index: SliceIndex | None = None

    def __reduce__(self) -> tuple[type, tuple[Results]]:
        return type(self), (self._results,)

    @property
    def rows(self) -> int:
        """How many rows were evaluated. A row that a cross-validation tests several times counts once."""
        return self._results.rows

    @property
    def predictions(self) -> int:
        """How many predictions of each model were evaluated: more than `rows` after a repeated cross-validation."""
        return self._results.predictions or self._results.rows

    @property
    def dropped(self) -> int:
        """How many rows `missing="drop"` left out."""
        return self._results.dropped

    @property
    def classes(self) -> list[ClassName]:
        """The classes, in order."""
        return list(self._results.classes)

    @property
    def positive(self) -> ClassName | None:
        """The positive class, or None."""
        return self._results.positive

    @property
    def models(self) -> list[str]:
        """The names of the models, or with `compare` of the samples, in order."""
        return list(self._results.models)

    @property
    def baseline(self) -> str:
        """The model that the others are compared with."""
        return self._results.baseline

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics that any model has, overall or per class."""
        return selection.metric_names(self._results.overall.estimates | self._results.overall.per_class)

    def __getitem__(self, metric: str) -> Estimate:
        return self.get(metric)

    def __contains__(self, metric: str) -> bool:
        try:
            return lookup(metric).name in self.metrics
        except InputError:
            return False

    def get(
        self,
        metric: str,
        *,
        model: str | None = None,
        cls: ClassName | None = None,
        where: Mapping[str, object] | None = None,
        pooled: bool = False,
    ) -> Estimate:
        """Get one metric with its interval.

        Parameters
        ----------
        metric : str
            A metric's name or alias, such as `"auc"` or `"recall"`. With three or more classes and no positive one,
            a plain name such as `"f1"` is the macro average.
        model : str, optional
            The model or sample. It is needed if the report has several.
        cls : bool, int or str, optional
            A class or label, to get the metric for that one alone.
        where : dict of column to key, optional
            A slice, as in `{"country": "KR"}`. Give a key, or its text, for each `by` column. `None` finds the rows
            whose key is missing. With `by_each`, the columns pick the slicing.
        pooled : bool, default False
            Where values are means over folds, whether to give the value over all rows instead.

        Returns
        -------
        Estimate
            The value and its interval. An undefined value is NaN, and its `note` says why.

        Raises
        ------
        InputError
            If the report lacks the metric, model, class or slice. The message lists what it has.

        Examples
        --------
        >>> scores = {"old": [0.9, 0.6, 0.4, 0.1], "new": [0.9, 0.4, 0.6, 0.1]}
        >>> report = fr.evaluate(label=[1, 0, 1, 0], score=scores)
        >>> report.get("auc", model="new").value
        1.0
        """
        results = self._results
        model = selection.find_model(results, model)
        scope, group = self._locate(where, pooled)
        if cls is None:
            name = selection.find_metric(results, scope, model, metric)
            estimates = scope.estimates[model, name]
        else:
            name, estimates = selection.find_per_class(results, scope, model, metric, cls)
        value, low, high, se, method, note = (field.item(group) for field in estimates)
        if math.isnan(value):
            return Estimate(value, low, high, se, method, note, None)
        value = round(value) if selection.is_whole(results, name) else value
        return Estimate(value, low, high, se, method, note, lookup(name).grade(value))

    def diff(
        self, metric: str, model: str, baseline: str | None = None, *, where: Mapping[str, object] | None = None
    ) -> Difference:
        """Get the difference between two models in a metric, with its interval and test.

        Parameters
        ----------
        metric : str
            A metric's name or alias.
        model : str
            The model or sample to subtract from.
        baseline : str, optional
            The one that is subtracted, by default the report's baseline.
        where : dict of column to key, optional
            A slice, as in `Report.get`.

        Returns
        -------
        Difference
            `model` minus `baseline`. Models are compared on the same rows, so their test is a paired one.

        Raises
        ------
        InputError
            If the report has only one model, or lacks the metric, model or slice.

        Examples
        --------
        >>> scores = {"old": [0.9, 0.6, 0.4, 0.1], "new": [0.9, 0.4, 0.6, 0.1]}
        >>> report = fr.evaluate(label=[1, 0, 1, 0], score=scores)
        >>> report.diff("auc", "new").value
        0.25
        """
        results = self._results
        if len(results.models) == 1:
            raise InputError("A difference needs several models, as in score=['old', 'new']. This report has one.")
        model = selection.find_model(results, model)
        other = results.baseline if baseline is None else selection.find_model(results, baseline)
        scope, group = self._locate(where, pooled=False)
        differences = selection.find_differences(results, scope, metric, model, other)
        return Difference(*(field.item(group) for field in differences))

    def best(self, *metrics: str) -> str:
        """Name the model with the best value. `Report.diff` tells whether its lead is more than chance.

        Parameters
        ----------
        *metrics : str
            The metric to choose by, and then any that break ties. The models' order breaks the last tie. Less is better
            for errors and losses, and an undefined value is worst.

        Returns
        -------
        str
            The model's name.

        Raises
        ------
        InputError
            If no metric is named, the report lacks one, one has no better direction, or all values are undefined.

        Examples
        --------
        >>> scores = {"old": [0.9, 0.6, 0.4, 0.1], "new": [0.9, 0.4, 0.6, 0.1]}
        >>> report = fr.evaluate(label=[1, 0, 1, 0], score=scores)
        >>> report.best("auc", "log_loss")
        'new'
        """
        if not metrics:
            raise InputError("Name a metric to choose by, as in best('auc').")
        # For each model and metric: whether the value is defined, and the value on a scale where more is better.
        merits: dict[str, list[tuple[bool, float]]] = {model: [] for model in self.models}
        for metric in metrics:
            values = {model: self.get(metric, model=model).value for model in merits}
            if (better := lookup(metric).better) is None:
                raise InputError(f"Neither more nor less of {metric} is better, so it cannot choose a model.")
            for model, value in values.items():
                if math.isnan(value):
                    merits[model].append((False, 0))
                else:
                    merits[model].append((True, value if better == "higher" else -value))
        winner = max(merits, key=merits.__getitem__)
        if not any(defined for defined, _ in merits[winner]):
            raise InputError(f"No model has a defined {' or '.join(metrics)}, so none is best.")
        return winner

    def table(self, kind: str = "metrics") -> pa.Table:
        """Get one of the report's tables.

        Parameters
        ----------
        kind : str, default "metrics"
            One of `"metrics"`, `"confusion"`, `"tests"`, `"diffs"`, `"slices"`, `"slice_diffs"`, `"folds"`, `"roc"`,
            `"pr"`, `"gains"`, `"calibration"`, `"calibration_curve"` and `"decision"`. See docs/reports.md#tables for
            their columns.

        Returns
        -------
        pyarrow.Table
            A table with a `model` column. Its `to_pandas()` gives a data frame.

        Raises
        ------
        InputError
            If the report lacks the table. The message says what it takes to get it.

        Examples
        --------
        >>> report = fr.evaluate(label=[1, 0, 1, 0], score=[0.9, 0.6, 0.4, 0.1])
        >>> report.table("roc")["tpr"].to_pylist()
        [0.0, 0.5, 0.5, 1.0, 1.0]
        """
        from fastroc.report import columns, tables

        return columns.to_arrow(tables.build(self._results, kind))

    def plot(
        self,
        kind: str = "roc",
        ax: Axes | None = None,
        *,
        metric: str | None = None,
        model: str | None = None,
        slicing: str | None = None,
    ) -> Axes:
        """Draw one of the report's plots with Matplotlib.

        Parameters
        ----------
        kind : str, default "roc"
            One of `"roc"`, `"pr"`, `"confusion"`, `"cutoffs"`, `"gains"`, `"calibration"`, `"decision"`, `"slices"`,
            `"folds"` and `"samples"`. See docs/reports.md#plots for what each shows.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. Without them, a new pyplot figure is opened.
        metric : str, optional
            The metric that the plots of slices, folds and samples show, by default the report's leading one.
        model : str, optional
            One model or sample to draw alone. By default all share the axes. The plot of samples does not take it.
        slicing : str, optional
            With `by_each`, the slicing whose slices are drawn, such as `"country,device"`. The default is the first.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Raises
        ------
        InputError
            If the report lacks the plot, metric, model or slicing, or an argument does not apply to this plot.

        Examples
        --------
        >>> report = fr.evaluate(label=[1, 0, 1, 0], score=[0.9, 0.6, 0.4, 0.1])
        >>> report.plot("roc").figure.savefig("roc.png")
        """
        from fastroc.report import plots

        return plots.plot(self._results, kind, ax, metric, model, slicing)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report to a file, whole or not at all.

        Parameters
        ----------
        path : str or path
            The file, which is replaced if it exists. Its extension chooses the format: `.html` for a page with plots,
            `.md` for Markdown, `.json` for programs, `.csv` or `.parquet` for the table of metrics, and `.png`, `.svg`
            or `.pdf` for the plots. See docs/reports.md#files.

        Raises
        ------
        InputError
            If the extension is none of these, the path is a folder, or an image is asked of a report without plots.
        OSError
            If the file cannot be written. An earlier file of that name is then unchanged.

        Examples
        --------
        >>> report = fr.evaluate(label=[1, 0, 1, 0], score=[0.9, 0.6, 0.4, 0.1])
        >>> report.save("report.json")
        """
        from fastroc.report import saving

        saving.save(self._results, path)

    def to_text(self, paint: Callable[[str, str], str] | None = None) -> str:
        """Give the report as `print` shows it.

        Parameters
        ----------
        paint : callable, optional
            Styles the text, as with a terminal's colours. `paint(text, role)` returns a piece of text in the style of
            its role: `"title"`, `"quiet"`, `"better"` or `"worse"`.

        Returns
        -------
        str
            The summary, the tables and the notes.

        Examples
        --------
        >>> report = fr.evaluate(label=[1, 0, 1, 0], score=[0.9, 0.6, 0.4, 0.1])
        >>> report.to_text().splitlines()[0]
        '4 rows; 2 classes: 0, 1 (positive: 1)'
        """
        from fastroc.report import text

        return text.plain(self._results, paint or text.unpainted)

    def to_dict(self) -> dict[str, float]:
        """Give the overall figures as one flat dict, as experiment trackers take it.

        Returns
        -------
        dict of str to float
            Keys are such as `auc` and `auc/low`, or with several models `new/auc` and `new/auc/diff`. They hold only
            letters, digits and `_ - . /`. Undefined values, slices and folds are left out. See docs/integrations.md.

        Examples
        --------
        >>> scores = {"old": [0.9, 0.6, 0.4, 0.1], "new": [0.9, 0.4, 0.6, 0.1]}
        >>> report = fr.evaluate(label=[1, 0, 1, 0], score=scores)
        >>> report.to_dict()["new/auc/diff"]
        0.25
        """
        from fastroc.report import flat

        return flat.flat_values(self._results)

    def to_json(self) -> str:
        """Give the report as a JSON document.

        Returns
        -------
        str
            What was evaluated, and every table but the curves. See docs/command.md#json for the keys.

        Examples
        --------
        >>> import json
        >>> report = fr.evaluate(label=[1, 0, 1, 0], score=[0.9, 0.6, 0.4, 0.1])
        >>> json.loads(report.to_json())["rows"]
        4
        """
        return "".join(self.json_pieces())

    def json_pieces(self) -> Iterator[str]:
        """Give the JSON document in pieces, so that one with very many slices need not be held in memory.

        Returns
        -------
        iterator of str
            Pieces that add up to `to_json()`.

        Examples
        --------
        >>> report = fr.evaluate(label=[1, 0, 1, 0], score=[0.9, 0.6, 0.4, 0.1])
        >>> with open("report.json", "w") as file:
        ...     file.writelines(report.json_pieces())
        """
        from fastroc.report import json_document

        return json_document.json_pieces(self._results)

    def require(self, *rules: str, slices: bool = False, on_skip: Callable[[str], object] | None = None) -> None:
        """Check the report against rules, as a gate before a model ships. What cannot be shown to hold is a miss.

        A rule must hold for the only model, or for each but the baseline. See docs/reports.md#gates.

        Parameters
        ----------
        *rules : str
            Bounds with `>`, `>=`, `<` or `<=`: on a value (`"auc>=0.9"`), an end of its interval (`"auc.low>=0.9"`),
            the difference from the baseline (`"auc.diff.low>0"`), or the log's size (`"rows>=1000"`, `"dropped<=0"`).
        slices : bool, default False
            Whether the rules must also hold in every slice. Small slices that cannot be judged are skipped.
        on_skip : callable, optional
            It is called with a line of text that counts the skipped slices, if there are any.

        Raises
        ------
        RequirementFailed
            If a rule is missed. The message lists the misses.
        InputError
            If a rule cannot be read, or asks for something that the report lacks.

        Examples
        --------
        >>> report = fr.evaluate(label=[1, 0, 1, 0], score=[0.9, 0.6, 0.4, 0.1])
        >>> report.require("auc>=0.7", "dropped<=0")
        >>> report.require("auc>=0.9")
        Traceback (most recent call last):
        fastroc.errors.RequirementFailed: Requirements that are not met:
          auc>=0.9: score has 0.75
        """
        from fastroc.report import gates

        outcome = gates.check(self._results, rules, slices)
        if outcome.skipped and on_skip is not None:
            on_skip(outcome.skipped)
        if outcome.misses:
            raise RequirementFailed("\n  ".join(["Requirements that are not met:", *outcome.misses]))

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        from fastroc.report import page

        return page.fragment(self._results)

    def _locate(self, where: Mapping[str, object] | None, pooled: bool) -> tuple[Scope, int]:
        """The scope that holds the results for `where`, and the position of their group in it."""
        results = self._results
        if where is None:
            return (results.pooled if pooled else None) or results.overall, 0
        if results.slices is None:
            raise InputError("The report has no slices for where= to pick from. Evaluate with by= or by_each=.")
        if self._slice_index is None:
            self._slice_index = SliceIndex(results.slices)
        return (results.pooled_slices if pooled else None) or results.slices, self._slice_index.find(where)
