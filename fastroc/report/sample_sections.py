"""The sections of a report on many samples, such as days. Each sample gets a row, where a model would get a column."""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fastroc.report import emphasis, extremes, groups, metric_text, samples, sizes, tables, wording
from fastroc.report.extremes import GroupSizes
from fastroc.report.groups import Comparison, Groups, Series
from fastroc.report.layout import Cell, Section
from fastroc.report.selection import challengers, metric_names, scopes_by_model
from fastroc.report.slicings import SlicingView, slicings_of
from fastroc.results import Results, Scope
from fastroc.stats import significance

_WATCHED = ("prevalence",)  # a change in it often explains the changes in other metrics
_AT_A_CHOSEN_CUTOFF = ("sensitivity", "precision", "fpr")


def overall(results: Results, max_columns: int) -> Iterator[Section]:
    """Each sample's leading and named metrics, and then their differences from the baseline's."""
    names = emphasis.leading(results, metric_names(results.overall.estimates))
    offered = [
        Series(metric_text.title(results, name), name, samples.estimates(results, name))
        for name in names
        if not emphasis.is_default_point(results, name)
    ]
    wanted: tuple[str, ...] = _WATCHED if results.default_cutoff else (*_WATCHED, *_AT_A_CHOSEN_CUTOFF)
    cutoffs = set(map(wording.exact, samples.estimates(results, "cutoff").value.tolist()))
    if len(cutoffs) > 1:
        wanted = (*wanted, "cutoff")
    # The metrics that must be shown take so many tables. Other metrics fill the last one up.
    full_tables = math.ceil(len(groups.choose_series(results, offered, max_columns, wanted)) / max_columns)
    series = groups.choose_series(results, offered, full_tables * max_columns, wanted)
    essential = [metric.name for metric in series if metric is series[0] or emphasis.is_essential(results, metric.name)]
    listed, caption = samples.listed(results, essential)
    counts = sizes.counts(results, samples.as_groups(results.overall, results.models))
    sample_groups = Groups(
        noun="sample",
        plural="samples",
        key_headings=[wording.label(samples.column(results))],
        keys=lambda place: [Cell(wording.label(results.models[place]))],
        counts=counts,
        sizes=samples.group_sizes(results),
        listed=listed,
        chosen_as="",
    )
    if len(cutoffs) == 1 and (results.baseline, "cutoff") in results.overall.estimates:
        caption = f"{caption} The cut-off is {cutoffs.pop()} in every sample.".strip()
    for start in range(0, len(series), max_columns):
        title = "By sample, continued" if start else metric_text.with_level(results, "By sample")
        columns = groups.estimate_columns(series[start : start + max_columns], listed, metric_text.DECIMALS)
        yield sample_groups.section(title, listed, columns, "" if start else caption)

    p_holm = tables.holm_over_models(results)
    paired = {name for _, name in p_holm}
    compared = [metric for metric in series if metric.name in paired and emphasis.is_compared(results, metric.name)]
    for start in range(0, len(compared), max_columns):
        title = f"Each sample minus {wording.label(results.baseline)}"
        title = f"{title}, continued" if start else metric_text.with_level(results, title)
        yield _differences(results, title, compared[start : start + max_columns], listed, p_holm)


def _differences(
    results: Results, title: str, series: list[Series], listed: list[int], p_holm: Mapping[tuple[str, str], float]
) -> Section:
    """A row for each listed sample but the baseline. Its last cell names the differences that are significant."""
    models = results.models
    differences = [samples.differences(results, metric.name) for metric in series]
    verdicts = [
        [_verdict(results, model, metric.name, value, p_holm) for model, value in zip(models, diffs.value, strict=True)]
        for metric, diffs in zip(series, differences, strict=True)
    ]
    rows = []
    for place in (place for place in listed if models[place] != results.baseline):
        row, words = [Cell(wording.label(models[place]))], []
        for metric, diffs, of_metric in zip(series, differences, verdicts, strict=True):
            verdict = of_metric[place]
            row.append(metric_text.difference_cell(metric.name, diffs, verdict.tone, place))
            if verdict.text:
                words.append(f"{metric.heading} {verdict.text}")
        rows.append([*row, Cell(", ".join(words))] if results.ci else row)
    header = [wording.label(samples.column(results)), *(metric.heading for metric in series)]
    if not results.ci:
        return Section(title, header, rows)
    caption = [f"Verdicts allow for all {len(models) - 1:,} comparisons (Holm); the intervals do not."]
    for metric, of_metric in zip(series, verdicts, strict=True):
        tally = Counter(verdict.text for verdict in of_metric if verdict.text)
        if tally and len(listed) < len(models):
            caption.append(
                f"{metric.heading} is {wording.and_list([f'{word} in {n:,}' for word, n in tally.items()])}."
            )
    if any(emphasis.at_unchosen_cutoff(results, metric.name, *models) for metric in series):
        caption.append(emphasis.NO_VERDICT)
    return Section(title, [*header, "verdict"], rows, caption=" ".join(caption), remark_columns=1)


def _verdict(results: Results, model: str, name: str, value: float, p_holm: Mapping[tuple[str, str], float]) -> Cell:
    """A word for a significant difference: better or worse, or for a metric that has no direction higher or lower."""
    adjusted = p_holm.get((model, name), np.nan)
    if not emphasis.is_significant(results, model, name, adjusted):
        return Cell("")
    tone = emphasis.verdict(results, model, name, value, adjusted)
    return Cell(tone or ("higher" if value > 0 else "lower"), tone=tone)


def in_slices(results: Results, scope: Scope, max_columns: int) -> Iterator[Section]:
    """Tables with a row for each slice of each sample but the baseline. Of many such rows, they show the worst."""
    others, baseline = challengers(results), results.baseline

    @functools.cache
    def p_holm(name: str) -> np.ndarray:
        """(sample, slice): adjusted over all of them, or some sample would always seem worse somewhere."""
        p_values = np.array([scope.diffs[model, baseline, name].p_value for model in others])
        return significance.holm(p_values.ravel()).reshape(p_values.shape)

    for slicing in slicings_of(results, scope):
        part, span = slicing.scope, slicing.span
        slice_groups, series = _slices_of_samples(results, slicing, others), _stacked_series(results, part, others)
        paired = [metric for metric in series if all((model, baseline, metric.name) in part.diffs for model in others)]
        for heading, name, estimates in groups.choose_series(results, paired, 1):
            comparison = Comparison(
                heading=heading,
                name=name,
                models=[model for model in others for _ in span.groups],
                model_heading="each sample",
                baseline=samples.stacked([part.estimates[baseline, name]] * len(others)),
                estimates=estimates,
                differences=samples.stacked([part.diffs[model, baseline, name] for model in others]),
                p_holm=p_holm(name)[:, span.part].ravel(),
                remark="Here p is adjusted over the samples as well as the slices.",
            )
            yield from groups.paired_sections(results, slice_groups, comparison)
        if paired:
            series = [
                metric
                for metric in series
                if metric.name in results.named and all(metric is not other for other in paired)
            ]
        yield from groups.estimate_sections(
            results, slice_groups, "", groups.choose_series(results, series, max_columns), max_columns
        )


def _stacked_series(results: Results, scope: Scope, models: Sequence[str]) -> list[Series]:
    """The series that all these samples have, with the groups of one sample after those of the other."""
    parts = scopes_by_model(results, scope)
    offered = [
        {metric.heading: metric for metric in groups.group_series(results, parts[model], model)} for model in models
    ]
    return [
        metric._replace(estimates=samples.stacked([of_model[heading].estimates for of_model in offered]))
        for heading, metric in offered[0].items()
        if all(heading in of_model for of_model in offered)
    ]


def _slices_of_samples(results: Results, slicing: SlicingView, models: Sequence[str]) -> Groups:
    """One group for each slice of each of these samples."""
    slices, count = groups.groups_of(results, slicing, "slice"), len(slicing.span.groups)
    scope = samples.as_groups(slicing.scope, models)
    small = np.concatenate([sizes.is_small_for(results, slicing.scope, [model, results.baseline]) for model in models])
    of_groups = GroupSizes(scope.rows, sizes.minority_rows(results, scope), small)
    listed, chosen_as = extremes.largest(of_groups), "largest"
    if len(listed) == len(scope.rows):
        chosen_as = ""
    elif samples.times(results):
        listed, chosen_as = [len(scope.rows) - count + group for group in slices.listed], "latest"
    return Groups(
        noun="sample and slice",
        plural="samples' slices",
        key_headings=[wording.label(samples.column(results)), *slices.key_headings],
        keys=lambda group: [Cell(wording.label(models[group // count])), *slices.keys(group % count)],
        counts=sizes.counts(results, scope),
        sizes=of_groups,
        listed=listed,
        chosen_as=chosen_as,
        slicing=slices.slicing,
    )
