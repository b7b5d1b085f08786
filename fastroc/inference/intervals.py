"""Intervals and tests in closed form, from a value and its variance."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from fastroc.inference.confidence import Floats, critical_value, p_value
from fastroc.inference.shapes import NEGLIGIBLE, Shape, SideBySide
from fastroc.inference.variance import Influence, Widening
from fastroc.results import Differences, Estimates, Inferred

FEW_CLUSTERS = 30
NO_SPREAD = "no interval: the rows show no variation to take it from"

Notes = str | np.ndarray  # one text for all groups, or an object array with one for each
# Where a metric's own interval comes from. One that is "biased" keeps its closed form even if resamples are asked for,
# since they would add their own bias to it.
Method = Literal["closed form", "biased", "bootstrap"]


class Scale(NamedTuple):
    """What an interval must know of its metric."""

    method: Method | None
    bounds: tuple[float, float]
    undefined: str  # why the value can be


class Measure(NamedTuple):
    """A metric's value in each group, or in each group and class, and what its interval needs."""

    value: np.ndarray
    variance: np.ndarray | None = None
    influences: tuple[Influence, ...] = ()  # one, or one for each class
    shape: Shape | None = None
    widening: Widening = Widening()
    note: Notes = ""
    unsupported: tuple[np.ndarray, str] | None = None  # where the data cannot carry an interval, and why


def side_by_side(measures: Sequence[Measure]) -> Measure:
    """The measures of the classes as one, with the classes as its second axis."""

    def stacked(columns: Iterable[Floats | None], default: float = np.nan) -> np.ndarray:
        shape = measures[0].value.shape
        return np.stack([np.broadcast_to(default if column is None else column, shape) for column in columns], axis=1)

    factors, degrees = zip(*(measure.widening for measure in measures), strict=True)
    unsupported = measures[0].unsupported
    if unsupported is not None:
        unsupported = stacked(measure.unsupported[0] for measure in measures if measure.unsupported), unsupported[1]
    return Measure(
        stacked(measure.value for measure in measures),
        stacked(measure.variance for measure in measures),
        tuple(measure.influences[0] for measure in measures),
        SideBySide([measure.shape for measure in measures if measure.shape]),
        Widening(stacked(factors), stacked(degrees, np.inf)),
        unsupported=unsupported,
    )


def texts(shape: tuple[int, ...], text: Notes = "") -> np.ndarray:
    """An object array of this text, or a copy of these texts."""
    out = np.empty(shape, object)
    out[...] = text
    return out


def add_note(notes: np.ndarray, where: np.ndarray | bool, text: Notes) -> None:
    """Append `text` to the notes that `where` picks."""
    if np.any(where):
        where = np.broadcast_to(where, notes.shape)
        added = text if isinstance(text, str) else np.broadcast_to(text, notes.shape)[where]
        before = notes[where]
        notes[where] = added
        if (earlier := before != "").any():
            notes[where] = np.where(earlier, before + "; " + added, notes[where])


def bare(scale: Scale, measure: Measure) -> Estimates:
    """The values without intervals, each undefined one with its reason."""
    return closed_form(scale, measure._replace(shape=None), level=0)


def closed_form(scale: Scale, measure: Measure, level: float) -> Estimates:
    """The interval of the measure's shape, if it has one."""
    return closed_forms([scale], [measure], level)[0]


def closed_forms(
    scales: Sequence[Scale], measures: Sequence[Measure], level: float, suffix: str = ""
) -> list[Estimates]:
    """`closed_form` for measures whose values have one shape. `suffix` is added to the names of their methods.

    They are worked out together, since for few groups each call to NumPy counts.
    """
    size = (len(measures), *measures[0].value.shape)
    value, low, high, se = numbers = np.empty((4, *size))
    method, note = texts((2, *size))
    numbers[1:] = np.nan
    shaped = {}
    for place, measure in enumerate(measures):
        value[place] = measure.value
        if isinstance(measure.note, np.ndarray) or measure.note:
            note[place] = measure.note
        if measure.shape is not None and measure.variance is not None:
            shaped[place], se[place], method[place] = measure.shape, measure.variance, measure.shape.name + suffix
    if shaped:
        np.sqrt(se, out=se)
        se[se <= NEGLIGIBLE * np.maximum(np.abs(value), 1)] = 0
        reaches = _reaches([measures[place].widening for place in shaped], level)
        for (place, shape), reach in zip(shaped.items(), reaches, strict=True):
            low[place], high[place] = shape.ends(value[place], se[place], reach)
    if not (finite := np.isfinite(value)).all():
        se[~finite], low[np.isnan(value)] = np.nan, np.nan
        for place, scale in enumerate(scales):
            _explain(value[place], note[place], scale)
    together = Estimates(value, low, high, se, method, note)
    if shaped:
        missing = ~(high - low > NEGLIGIBLE * np.abs(low))
        if len(shaped) < len(measures):
            missing[[place for place in range(len(measures)) if place not in shaped]] = False
        _finished(together, missing)
    return list(map(Estimates, *together))


def _reaches(widenings: Sequence[Widening], level: float) -> list[Floats]:
    """How many standard errors each interval reaches."""
    normal, degrees = critical_value(level), [degrees for _, degrees in widenings if degrees is not None]
    students = iter(np.asarray(critical_value(level, np.array(degrees))) if degrees else ())
    return [factor * (normal if degrees is None else next(students)) for factor, degrees in widenings]


def _explain(value: np.ndarray, note: np.ndarray, scale: Scale) -> None:
    """Note why each value that is no finite number is so."""
    note[np.isnan(value)] = f"undefined: {scale.undefined}"
    if scale.bounds[0] == 0:
        note[value == np.inf] = "infinite: it divides by a cell that is empty"


def difference(
    value: np.ndarray,
    variance: np.ndarray | None = None,
    level: float = 0,
    method: Notes = "",
    widening: Widening = Widening(),  # noqa: B008 (it is immutable)
    step: Floats = 0.0,
) -> Differences:
    """A difference on the plain scale, with the test that agrees with its interval.

    Where two models differ on few rows, the variance is understated. So one more row that differs by `step` is added
    in each direction, as Bonett and Price (2012) do for proportions. Without that, equal models get [0, 0].
    """
    undefined = ~np.isfinite(value)
    value, note = np.where(undefined, np.nan, value), texts(value.shape)
    note[undefined] = "undefined for one of the two"
    if variance is None:
        low, high, se, z, chance = np.full((5, *value.shape), np.nan)
        return Differences(value, low, high, se, z, chance, texts(value.shape), note)
    se, (factor, degrees) = np.where(undefined, np.nan, np.sqrt(variance)), widening
    flat = se <= NEGLIGIBLE
    same = flat & (np.abs(value) <= NEGLIGIBLE)
    value[same], se[flat] = 0, 0
    spread = np.sqrt((factor * se) ** 2 + 2 * step * step)
    spread[~same & (spread == 0)] = se[flat & ~same] = np.nan
    z, statistic = np.where(same, 0, value / se), np.where(same, 0, value / spread)
    half = critical_value(level, degrees) * spread
    result = Differences(
        value, value - half, value + half, se, z, p_value(statistic, degrees), texts(value.shape, method), note
    )
    return _finished(result, np.isnan(half))


def _finished(result: Inferred, missing: np.ndarray) -> Inferred:
    """Where an interval is `missing`, take away what there is of it, and say why."""
    if missing.any():
        result.low[missing] = result.high[missing] = np.nan
        result.method[missing] = ""
        add_note(result.note, missing & ~np.isnan(result.value), NO_SPREAD)
    return result


def withhold(result: Inferred, where: np.ndarray | bool, why: str) -> None:
    """Take away the intervals of these estimates or differences."""
    where = where & ~np.isnan(result.value)
    for column in result[1:-2]:
        column[where] = np.nan
    result.method[where], result.note[where] = "", why


_FEW_CLUSTERS_NOTES = np.array(
    [
        f"fewer than {FEW_CLUSTERS} clusters in effect ({worth}), so the interval may be too narrow"
        for worth in range(FEW_CLUSTERS)
    ],
    object,
)


def note_clusters(result: Inferred, clusters: np.ndarray, effective: np.ndarray, lone: np.ndarray | bool) -> None:
    """Say where the clusters are worth few of equal size, and take the interval away where one holds a class `lone`."""
    clusters, worth = (sizes.reshape(-1, *[1] * (result.value.ndim - 1)) for sizes in (clusters, effective.round()))
    withhold(result, lone | (clusters < 2), "no interval: one cluster holds all the rows of a class")
    if (few := (worth < FEW_CLUSTERS) & ~np.isnan(result.low)).any():
        add_note(result.note, few, _FEW_CLUSTERS_NOTES[np.fmin(worth, FEW_CLUSTERS - 1).astype(int)])
