"""Reads a source to its end, as plain lists."""

from types import SimpleNamespace

import numpy as np

from fastroc.inputs.categorical import as_list, unify
from fastroc.inputs.classes import ClassRules
from fastroc.inputs.ids import read_ids
from fastroc.inputs.source import open_source


def decoded(coded):
    """A `Categorical` as a list of its rows' values, once its invariants are checked."""
    values = as_list(coded.values)
    assert coded.codes.dtype in (np.uint8, np.int32) and not coded.codes.flags.writeable
    assert len(set(values)) == len(values) and set(coded.codes.tolist()) == set(range(len(values)))
    return [values[code] for code in coded.codes]


def as_in_batch(role, texts):
    """These texts as a batch holds them in this role."""
    return read_ids(np.array(texts)).numbers.tolist() if role == "cluster" else texts


def load(data=None, *, batch_rows=2**16, classes=None, positive=None, loose=False, **arguments):
    """Open a source, load all its batches, and give their columns as lists: `label`, `scores`, `preds`, `probas`, `by`.

    `field(name)` gives any other field of the batches, `settle()` the classes, and `named()` each row's class by name.
    """
    rules = ClassRules(classes, positive, loose)
    source = open_source(data, rules=rules, **arguments)
    every = [loader() for fragment in source.fragments for loader in fragment.loaders(batch_rows)]
    batches = [batch for batch in every if len(batch.label.codes)]
    for batch in batches:
        for score, span in zip(batch.scores, batch.spans, strict=True):
            assert score.dtype.str[1:] in ("f4", "f8", "i8", "u8") and score.flags.c_contiguous
            assert span in ((float(score.min()), float(score.max())), (-np.inf, np.inf))

    def column(pick):
        parts = [pick(batch) for batch in batches]
        return [v for part in parts for v in (part.tolist() if isinstance(part, np.ndarray) else decoded(part))]

    def columns(field):
        count = len(getattr(batches[0], field)) if batches else 0
        return [column(lambda batch, at=at: getattr(batch, field)[at]) for at in range(count)]

    def settle():
        labels = unify([batch.label.values for batch in batches], sort=True)[0]
        preds = [unify([b.preds[at].values for b in batches], sort=True)[0] for at in range(len(batches[0].preds))]
        width = batches[0].probas[0].shape[1] if batches[0].probas else None
        return rules.settle(labels, preds, source.layout, width)

    def named():
        settled = settle()
        return [settled.names[at] for b in batches for at in settled.index(b.label.values)[b.label.codes]]

    return SimpleNamespace(
        source=source,
        layout=source.layout,
        rules=rules,
        batches=batches,
        dropped=sum(batch.dropped for batch in every),
        label=column(lambda batch: batch.label),
        **{field: columns(field) for field in ("scores", "preds", "probas", "by")},
        field=lambda name: column(lambda batch: getattr(batch, name)),
        settle=settle,
        named=named,
    )
