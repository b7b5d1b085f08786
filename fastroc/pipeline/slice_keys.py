"""The keys of all slicings' slices, as one column for each key."""

from collections.abc import Sequence

import numpy as np

from fastroc.engine.dropped import Slices
from fastroc.inputs.batch import Layout
from fastroc.inputs.categorical import Values, as_list
from fastroc.inputs.derivations import Edges
from fastroc.results import SlicingSpan


def joined_keys(layout: Layout, slicings: Sequence[Slices]) -> tuple[dict[str, Values], tuple[SlicingSpan, ...]]:
    """Each key column over the slices of one slicing after the other, and where each slicing lies.

    A column is null in the slices of the slicings that lack it.
    """
    parts: list[dict[int, Values]] = []  # for each slicing, its slices' keys by the column's place
    spans: list[SlicingSpan] = []
    for slicing, slices in zip(layout.slicings, slicings, strict=True):
        keys = {column: key.values.take(key.codes) for column, key in zip(slicing, slices, strict=True)}
        start = spans[-1].groups.stop if spans else 0
        parts.append(keys)
        spans.append(
            SlicingSpan(
                columns=tuple(layout.by[column] for column in slicing),
                groups=range(start, start + len(slices[0].codes)),
                timed=tuple(layout.by[column] for column in slicing if _holds_times(keys[column])),
                binned=tuple(layout.by[c] for c in slicing if isinstance(layout.by_derivations[c], Edges)),
            )
        )
    columns = {}
    for column, (name, derivation) in enumerate(zip(layout.by, layout.by_derivations, strict=True)):
        columns[name] = parts[0][column] if len(parts) == 1 else _with_nulls([p.get(column) for p in parts], spans)
        if derivation is not None:
            from fastroc.inputs.derived_keys import shown

            columns[name] = shown(columns[name], derivation)
    return columns, tuple(spans)


def key_texts(layout: Layout, samples: Slices) -> list:
    """The text of each value of the last `by` column, or None for a missing one."""
    ((key,), derivation) = samples, layout.by_derivations[-1]
    keys = key.values.take(key.codes)
    if derivation is not None and len(keys):
        from fastroc.inputs.derived_keys import shown

        keys = shown(keys, derivation)
    return [None if value is None or value != value else str(value) for value in as_list(keys)]


def _holds_times(keys: Values) -> bool:
    if isinstance(keys, np.ndarray):
        return False
    from fastroc.inputs import times

    return times.is_time(keys.type)


def _with_nulls(parts: Sequence[Values | None], spans: Sequence[SlicingSpan]) -> Values:
    import pyarrow as pa

    from fastroc.inputs import arrow

    filled = [pa.nulls(len(span.groups)) if keys is None else keys for keys, span in zip(parts, spans, strict=True)]
    return arrow.joined(arrow.widened([keys for keys in filled if len(keys)]))
