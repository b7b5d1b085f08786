"""The object that an evaluation returns. Each view loads on first use, so reading one figure imports nothing."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from fastroc.errors import InputError, RequirementFailed
from fastroc.estimators.catalog import lookup
from fastroc.report import selection
from fastroc.report.estimate import Difference, Estimate
from fastroc.results import Results, Scope

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.axes import Axes


class Report:
    """The results of an evaluation. It holds no rows, so it is small and can be pickled."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._slice_index: selection.SliceIndex | None = None

    def __reduce__(self) -> tuple[type, tuple[Results]]:
        return type(self), (self._results,)

    @property
    def rows(self) -> int:
        """How many rows were evaluated."""
        return self._results.rows

    @property
    def predictions(self) -> int:
        """How many predictions of each model were evaluated: more than `rows` after a repeated cross-validation."""
        return self._results.predictions or self._results.rows

    @property
    def dropped(self) -> int:
        """How many rows were left out for a missing value."""
        return self._results.dropped

    @property
    def classes(self) -> list[Any]:
        """The classes, in order."""
        return list(self._results.classes)

    @property
    def positive(self) -> Any:
        """The positive class, or None."""
        return self._results.positive

    @property
    def models(self) -> list[str]:
        """The models' names, in order."""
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
        cls: Any = None,
        where: Mapping[str, Any] | None = None,
        pooled: bool = False,
    ) -> Estimate:
        """A metric of one model, for one class (`cls`) or slice (`where={"country": "KR"}`) if given.

        Where values are means over folds, `pooled=True` gives the one over all rows.
        """
        results = self._results
        model = selection.find_model(results, model)
        scope, group = self._locate(where, pooled)
        if cls is None:
            name = selection.find_metric(results, scope, model, metric)
            held = scope.estimates[model, name]
        else:
            name, held = selection.find_per_class(results, scope, model, metric, cls)
        value, low, high, se, method, note = (field.item(group) for field in held)
        if math.isnan(value):
            return Estimate(value, low, high, se, method, note, None)
        value = round(value) if selection.is_whole(results, name) else value
        return Estimate(value, low, high, se, method, note, lookup(name).grade(value))

    def diff(
        self, metric: str, model: str, baseline: str | None = None, *, where: Mapping[str, Any] | None = None
    ) -> Difference:
        """The paired difference in a metric: `model` minus `baseline`, by default the report's."""
        results = self._results
        if len(results.models) == 1:
            raise InputError("A difference needs several models, as in score=['old', 'new']. This report has one.")
        model = selection.find_model(results, model)
        other = results.baseline if baseline is None else selection.find_model(results, baseline)
        scope, group = self._locate(where, pooled=False)
        held = selection.find_differences(results, scope, metric, model, other)
        return Difference(*(field.item(group) for field in held))

    def best(self, *metrics: str) -> str:
        """The name of the best model. Later metrics break ties, then the models' order; undefined is worst."""
        if not metrics:
            raise InputError("Name a metric to choose by, as in best('auc').")
        merits: dict[str, list[tuple[bool, float]]] = {model: [] for model in self.models}
        for metric in metrics:
            values = {model: self.get(metric, model=model).value for model in merits}
            if (better := lookup(metric).better) is None:
                raise InputError(f"Neither more nor less of {metric} is better, so it cannot choose a model.")
            for model, value in values.items():
                merits[model].append(
                    (False, 0) if math.isnan(value) else (True, value if better == "higher" else -value)
                )
        winner = max(merits, key=merits.__getitem__)
        if not any(defined for defined, _ in merits[winner]):
            raise InputError(f"No model has a defined {' or '.join(metrics)}, so none is best.")
        return winner

    def table(self, kind: str = "metrics") -> "pa.Table":
        """One of the report's tables, in Arrow.

        They are metrics, confusion, tests, diffs, slices, slice_diffs, folds, roc, pr, gains, calibration and decision.
        """
        from fastroc.report import columns, tables

        return columns.to_arrow(tables.build(self._results, kind))

    def plot(
        self,
        kind: str = "roc",
        ax: "Axes | None" = None,
        *,
        metric: str | None = None,
        model: str | None = None,
        slicing: str | None = None,
    ) -> "Axes":
        """Draw roc, pr, confusion, cutoffs, gains, calibration, decision, slices or folds on `ax`, or on a new figure.

        `metric` chooses what the slices and folds plots show, and `model` draws one model alone. With `by_each`,
        `slicing` names the one whose slices are drawn, by default the first.
        """
        from fastroc.report import plots

        return plots.plot(self._results, kind, ax, metric, model, slicing)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write, whole or not at all: .json, .html, .md; .csv, .parquet (metrics); .png, .svg, .pdf (plots)."""
        from fastroc.report import saving

        saving.save(self._results, path)

    def to_text(self, paint: Callable[[str, str], str] = lambda text, role: text) -> str:
        """The printed form. `paint(text, role)` may style a "title", or what is "quiet", "better" or "worse"."""
        from fastroc.report import text

        return text.plain(self._results, paint)

    def to_dict(self) -> dict[str, float]:
        """The overall figures, flat, for experiment trackers: `auc`, `auc/low`, or with several models `new/auc/diff`.

        Keys hold only letters, digits and `_ - . /`. What is undefined is left out, and so are slices and folds.
        """
        from fastroc.report import flat

        return flat.flat_values(self._results)

    def to_json(self) -> str:
        """The JSON document: what was evaluated, and every table but the curves."""
        return "".join(self.json_pieces())

    def json_pieces(self) -> Iterator[str]:
        """The JSON document in pieces, for writing one with very many slices to a stream."""
        from fastroc.report import records

        return records.json_pieces(self._results)

    def require(self, *rules: str, slices: bool = False, on_skip: Callable[[str], object] | None = None) -> None:
        """Raise `RequirementFailed` unless rules such as `"auc>=0.9"`, `"auc.diff.low>0"` or `"dropped<=0"` hold.

        With `slices=True` they must also hold in every slice. Small slices that cannot be judged are skipped, and
        `on_skip` is then called with a line that counts them.
        """
        from fastroc.report import gates

        verdict = gates.check(self._results, rules, slices)
        if verdict.skipped and on_skip is not None:
            on_skip(verdict.skipped)
        if verdict.misses:
            raise RequirementFailed("\n  ".join(["Requirements that are not met:", *verdict.misses]))

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        from fastroc.report import page

        return page.fragment(self._results)

    def _locate(self, where: Mapping[str, Any] | None, pooled: bool) -> tuple[Scope, int]:
        results = self._results
        if where is None:
            return (results.pooled if pooled else None) or results.overall, 0
        if results.slices is None:
            raise InputError("The report has no slices for where= to pick from. Evaluate with by= or by_each=.")
        if self._slice_index is None:
            self._slice_index = selection.SliceIndex(results.slices)
        return (results.pooled_slices if pooled else None) or results.slices, self._slice_index.find(where)
