"""The table of recall and precision among the top scores, which a report has where positives are rare."""

import re
from collections.abc import Sequence

from fastroc.estimators.points import AMONG_TIES
from fastroc.report import emphasis, metric_text, wording
from fastroc.report.layout import Cell, Section
from fastroc.report.selection import metric_names, model_noun
from fastroc.results import Results

_COLUMNS = {"sensitivity": "recall", "precision": "precision"}


def sections(results: Results, models: Sequence[str]) -> list[Section]:
    """A row for each share of the rows and each of these models. Nothing, unless the standard set has such points."""
    estimates = results.overall.estimates
    names = metric_names(estimates)
    if not any(emphasis.is_default_point(results, name) for name in names):
        return []
    shares = [match[1] for name in names if (match := re.fullmatch(r"precision@top=(.+%)", name))]
    shares = [share for share in shares if f"sensitivity@top={share}" in names]
    shares.sort(key=lambda share: float(share.removesuffix("%")))
    several, rows, tied = len(results.models) > 1, [], False
    for share in shares:
        at_point = [f"{metric}@top={share}" for metric in _COLUMNS]
        for position, model in enumerate(model for model in models if (model, at_point[0]) in estimates):
            labels = [Cell("" if position else f"top {share}"), *([Cell(wording.label(model))] if several else [])]
            rows.append([*labels, *(metric_text.estimate_cell(name, estimates[model, name]) for name in at_point)])
            tied = tied or AMONG_TIES in estimates[model, at_point[0]].note.item(0)
    header = ["rows flagged", *([model_noun(results)] if several else []), *_COLUMNS.values()]
    caption = "Name one, such as recall@top=1%, to get it in slices and differences too."
    if tied:
        caption += " Values are interpolated among tied scores."
    return [Section(metric_text.with_level(results, "The top scores"), header, rows, 2 if several else 1, caption)]
