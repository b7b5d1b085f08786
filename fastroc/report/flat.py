"""A report as one flat dict of floats, as experiment trackers take it."""

import hashlib
import math
import re
from collections.abc import Iterator

from fastroc.report import selection
from fastroc.results import Differences, Estimates, Results

LONGEST_NAME = 70  # so that a key of a model, a metric and a class stays within MLflow's 250 characters
_SPELLED = str.maketrans({"@": "_at_", "=": "_", "%": "pct", "+": ""})
_PLAIN = re.compile(r"[A-Za-z0-9_-][A-Za-z0-9_.-]*")  # a path's "." or ".." would be refused


def flat_values(results: Results) -> dict[str, float]:
    """The overall values by `[model/]metric[/class/NAME][/diff][/low|/high|/p_value]`, without undefined ones."""
    values = {"rows": results.rows, "dropped": results.dropped}
    if results.predictions is not None:
        values["predictions"] = results.predictions
    for path, result, place in _keyed_results(results):
        for field in ("value", "low", "high", "p_value"):
            if hasattr(result, field):
                values[path if field == "value" else f"{path}/{field}"] = getattr(result, field)[place]
    return {key: float(value) for key, value in values.items() if not math.isnan(value)}


def _keyed_results(results: Results) -> Iterator[tuple[str, Estimates | Differences, tuple[int, ...]]]:
    """Each result's key, the arrays that hold it, and its place in them."""
    scope, classes = results.overall, [_key_part(str(name)) for name in results.classes]

    def path(model: str, metric: str) -> str:
        name = _key_part(metric.translate(_SPELLED))
        return f"{_key_part(model)}/{name}" if len(results.models) > 1 else name

    for (model, metric), estimates in scope.estimates.items():
        yield path(model, metric), estimates, (0,)
        if model != results.baseline and (results.baseline, metric) in scope.estimates:
            difference = selection.find_differences(results, scope, metric, model, results.baseline)
            yield f"{path(model, metric)}/diff", difference, (0,)
    for (model, metric), estimates in scope.per_class.items():
        for column, name in enumerate(classes):
            yield f"{path(model, metric)}/class/{name}", estimates, (0, column)


def _key_part(name: str) -> str:
    """A name as a part of a key. One that is too long or has other characters is respelled, and ends in its hash."""
    if _PLAIN.fullmatch(name) and len(name) <= LONGEST_NAME:
        return name
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:10]
    return f"{re.sub(r'[^A-Za-z0-9-]+', '_', name)[: LONGEST_NAME - len(digest) - 1]}-{digest}"
