"""The one place that decides which passes run over a log. It adds up what the estimators declare that they need."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fastroc.engine.grouping import Grouping, prediction
from fastroc.engine.tally import FOLD, LABEL, Key, TallySpec, Term
from fastroc.estimators.base import Estimand, Estimator, FitColumn, Needs, Ranked, RowColumn, Trace
from fastroc.estimators.catalog import split_average
from fastroc.inputs.batch import Model
from fastroc.query import Query
from fastroc.stats import losses
from fastroc.stats.blocks import Resolution
from fastroc.stats.cutoffs import Rule
from fastroc.stats.decisions import AT_THRESHOLDS
from fastroc.stats.influences import ON_AUC, RankInfluence
from fastroc.stats.logistic import is_certain
from fastroc.study import Study

GUESSED_HEADS = 10  # of labels that are not named

Tallies = Mapping[tuple[Model, ...], TallySpec]  # by the models whose predictions are among their keys


class FirstPass(NamedTuple):
    """What is done with the rows as they are read, before the classes and the scores' spans are known."""

    keeps_rows: bool
    tallies: Tallies  # all that need no ranking, or none


class RankingPass(NamedTuple):
    """One sort of a model's scores within each group, for all of its metrics."""

    grouping: Grouping
    ranked: Ranked
    resolution: Resolution = Resolution()
    curve: bool = False  # whether the report keeps its curve and its bins
    rule: Rule | None = None  # that chooses the model's cut-off from it
    per_row: tuple[RankInfluence, ...] = ()  # influences that are handed back to the rows
    per_unit: tuple[RankInfluence, ...] = ()  # and those that are summed by cluster as they arise


class Resampling(NamedTuple):
    """Results that share their resamples."""

    estimands: tuple[Estimand, ...]
    by_groups: bool  # whether groups of rows are drawn, which takes a pass, or the cells of tables and rankings
    blocks: Mapping[Ranked, Resolution]  # the rankings whose blocks are resampled


@dataclass(frozen=True)
class Plan:
    """The passes that follow the first, in the order of these fields."""

    groupings: tuple[Grouping, ...]
    tallies: Tallies
    rankings: tuple[RankingPass, ...]
    fits: tuple[tuple[FitColumn, ...], ...]  # by model and grouping
    tallies_at_rules: Tallies  # those that need a cut-off that a ranking chooses
    trace_tallies: Mapping[Grouping, TallySpec]  # of influences that were handed back to the rows
    within_clusters: tuple[tuple[Grouping, Model], ...]
    resamplings: tuple[Resampling, ...]

    def passes(self) -> list[str]:
        """A line for each time that the rows are read."""

        def by(keys: Iterable[Key]) -> str:
            return ", ".join(key.of.name if isinstance(key.of, Model) else key.role for key in keys) or "nothing"

        def counting(specs: Iterable[TallySpec]) -> list[str]:
            tallies = [f"{len(spec.terms)} sums by {by(spec.keys)}" for spec in specs]
            return [f"tally {'; '.join(tallies)}"] if tallies else []

        lines = counting(self.tallies.values())
        for ranking in self.rankings:
            model, scheme, cls = ranking.ranked
            traced = f"{len(ranking.per_row)} influences by row, {len(ranking.per_unit)} by cluster"
            lines.append(f"rank {model.name} ({scheme} {cls}) by {by(ranking.grouping.keys)}: {traced}")
        lines += [
            f"fit {columns[0].model.name} by {by(columns[0].grouping.keys)}, a few times" for columns in self.fits
        ]
        lines += counting([*self.tallies_at_rules.values(), *self.trace_tallies.values()])
        if self.within_clusters:
            lines.append("rank within clusters")
        return lines + [
            f"tally groups to resample {len(resampling.estimands)} results"
            for resampling in self.resamplings
            if resampling.by_groups
        ]

    def __str__(self) -> str:
        return "\n".join(self.passes())


def plan_first_pass(query: Query) -> FirstPass:
    options, design, layout = query.options, query.design, query.layout
    if query.in_parts:
        return FirstPass(True, {})
    estimators = [metric.estimator for metric in query.metrics]
    scored = any(model.score is not None or model.proba is not None for model in query.tasks)
    ranks = any(task.rule for task in query.tasks.values()) or (scored and _any_later_pass(estimators))
    draws_groups = options.ci is not None and any(
        metric.estimator.is_resampled(options.resampled, metric.name in query.named)
        and _needs_groups(query, metric.estimator, per_class=False, merges_classes=False)
        for metric in query.metrics
    )
    # Clusters and random folds get their numbers only once the whole log is known. So do several slicings, since a
    # tally by all of their columns at once could have a cell for every row.
    numbered_later = design.clustered or options.random_folds is not None or len(layout.slicings) > 1
    keeps_rows = ranks or draws_groups or numbered_later
    if numbered_later or (keeps_rows and (layout.by or layout.folded)):  # many keys are cheaper to tally once numbered
        return FirstPass(keeps_rows, {})
    needs = {model: [estimator.needs for estimator in estimators] for model in query.tasks}
    keys = [Key("by", column) for column in range(len(layout.by))]
    if layout.folded:
        keys.append(FOLD)
    predicts = options.cutoff is not None or any(estimator.needs.predictions for estimator in estimators)
    predicting = list(query.tasks) if predicts else []
    return FirstPass(keeps_rows, _tallies(query, keys, needs if scored else {}, predicting, needs)[0])


def working_bytes(query: Query, first: FirstPass, width: int) -> int:
    """A generous estimate of the memory that the passes take for each row, besides its columns.

    `width` is the number of probabilities that a model gives a row, or 1.
    """
    layout, design = query.layout, query.design
    tallying = (12 if design.clustered or layout.by else 2) * len(query.tasks) + 4  # predictions, and cells
    if not first.keeps_rows:
        return tallying
    groupings = 1 + bool(layout.by) + bool(layout.folded or query.options.random_folds)
    ranking = 12 + 8 * (groupings > 1) + 8 * (width > 1) + 24 * design.weight_columns + 20 * design.clustered
    influences = {metric.estimator.influence for metric in query.metrics} - {None}
    paired = len(query.tasks) > 1 and not design.clustered
    if query.options.ci and influences and (paired or width > 1 or design.row_weights):
        # Past the limit, a partition's values are held twice while their parts are joined.
        ranking += 4 + (4 + 16 * len(influences)) * groupings * len(query.tasks) * width
    if any(metric.estimator.needs.within_clusters for metric in query.metrics):
        ranking += 300  # nearly every row may be a cluster, which has its own range, block and place in a hash table
    if layout.compared:
        ranking += 40  # the rows are copied, sample by sample
    if layout.multilabel:
        pooled = any(split_average(metric)[1] == "micro" for metric in query.metrics)
        ranking = (ranking + 24) * (len(layout.heads or range(GUESSED_HEADS)) if pooled else 2)
    return tallying + ranking


def make_plan(study: Study, groupings: Sequence[Grouping], tallied: bool = False, cutoffs_chosen: bool = False) -> Plan:
    """The plan for these groupings. Earlier passes may have `tallied` what needs no ranking, or chosen the cut-offs."""
    query, design = study.query, study.design
    needs: dict[Model, list[Needs]] = {model: [] for model in query.tasks}
    for estimand in study.estimands:
        needs[estimand.model].append(estimand.estimator.needs)
    keys = list(dict.fromkeys(key for grouping in groupings for key in grouping.keys))
    predicting = [model for model, classifier in study.classifiers.items() if classifier.predicts]
    may_clip = [model for model in query.tasks if _may_clip(study, model)]
    tallies, at_rules = _tallies(query, [*keys, *design.unit_keys], needs, predicting, may_clip)
    if cutoffs_chosen:
        tallies, at_rules = {**tallies, **at_rules}, {}

    resamplings = _resamplings(study) if groupings[0].whole and groupings[0].intervals else []
    by_row, by_unit = _traces(study, groupings)
    drawn = (
        [] if design.clustered else [estimand for plan in resamplings if plan.by_groups for estimand in plan.estimands]
    )
    guided = [estimand for estimand in drawn if estimand.estimator.guides_resamples]
    for_draws = [trace for estimand in guided for trace in estimand.estimator.traces(estimand, groupings[0])]
    fits = [
        tuple(dict.fromkeys(FitColumn(model, grouping, need.fit) for need in needs[model] if need.fit is not None))
        for grouping in groupings
        for model in query.tasks
    ]
    influences: list[Trace | FitColumn] = [
        *by_row,
        *(fit for of_model in fits for fit in of_model if fit.grouping.intervals),
    ]
    trace_tallies = {}
    for grouping in groupings:
        if columns := [column for column in influences if column.grouping == grouping]:
            terms = design.terms(True, columns, _twins(query, columns))
            trace_tallies[grouping] = TallySpec((*grouping.keys, *design.unit_keys, LABEL), terms)
    within = [model for model in query.tasks if any(need.within_clusters for need in needs[model])]
    return Plan(
        groupings=tuple(groupings),
        tallies={} if tallied else tallies,
        rankings=_rankings(study, groupings, resamplings, [*by_row, *for_draws], by_unit),
        fits=tuple(filter(None, fits)),
        tallies_at_rules=at_rules,
        trace_tallies=trace_tallies,
        within_clusters=tuple((grouping, model) for grouping in groupings for model in within),
        resamplings=tuple(resamplings),
    )


def rankings_of(trace: Trace, classes: int) -> list[Ranked]:
    """The rankings whose influences a trace is made of."""
    if trace.average in ("macro", "weighted"):
        return [Ranked(trace.model, trace.scheme, cls) for cls in range(classes)]
    return [Ranked(trace.model, trace.scheme, trace.cls)]


def _any_later_pass(estimators: Iterable[Estimator]) -> bool:
    return any(
        estimator.needs.ranking is not None or estimator.needs.within_clusters or estimator.needs.fit
        for estimator in estimators
    )


def _may_clip(study: Study, model: Model) -> bool:
    if model.score is None:
        return True
    low, high = study.profile.spans[model.score]
    return min(low, 1 - high) < losses.EPSILON


def _twins(query: Query, columns: Sequence[RowColumn | Trace | FitColumn]) -> list[tuple[tuple, tuple]]:
    """The pairs of columns that differ only in their model, where those models are compared."""
    present = set(columns)
    pairs = [
        (column, column._replace(model=other))
        for model, other in query.pairs
        for column in columns
        if column.model == model
    ]
    return [pair for pair in pairs if pair[1] in present]


def _tallies(
    query: Query,
    keys: Sequence[Key],
    needs: Mapping[Model, Sequence[Needs]],
    predicting: Sequence[Model],
    may_clip: Collection[Model],
) -> tuple[Tallies, Tallies]:
    """The tallies that need no ranking, and those that need a rule's cut-off.

    One is by class, with the sums of all row values. Confusion tables come from the tallies of the compared pairs,
    whose variances need them, or else from one for each model. None has more than two models among its keys.
    """
    design, intervals = query.design, query.options.ci is not None
    values = [RowColumn(model, value) for model in needs for need in needs[model] for value in need.row_values]
    columns = list(dict.fromkeys(values))
    clipped = [
        Term(0, RowColumn(model, losses.is_clipped)) for model in may_clip if (model, losses.log_loss) in columns
    ]
    clipped += [
        Term(0, RowColumn(model, is_certain)) for model in may_clip if any(need.fit for need in needs.get(model, ()))
    ]
    by_class = TallySpec((*keys, LABEL), (*design.terms(intervals, columns, _twins(query, columns)), *clipped))

    tables: list[tuple[Model, ...]] = []
    if intervals and not design.clustered:
        tables = [pair for pair in query.pairs if set(pair) <= set(predicting)]
    tables += [(model,) for model in predicting if not any(model in pair for pair in tables)]
    before: dict[tuple[Model, ...], TallySpec] = {}
    after: dict[tuple[Model, ...], TallySpec] = {}
    for models in tables:
        stage = after if any(query.tasks[model].rule for model in models) else before
        stage[models] = TallySpec((*keys, LABEL, *map(prediction, models)), design.terms(intervals))
    if not any(spec.covers(by_class) for spec in before.values()):
        before[()] = by_class
    return before, after


def _traces(study: Study, groupings: Sequence[Grouping]) -> tuple[list[Trace], list[Trace]]:
    """The influences that closed forms need handed back to the rows, and those that they need summed by cluster.

    The others are left out: the variance of one ranking of independent rows follows from its blocks.
    """
    paired = {estimand for pair in study.pairs for estimand in pair}
    by_row: dict[Trace, None] = {}
    by_unit: dict[Trace, None] = {}
    for grouping in groupings:
        for estimand in study.estimands_in(grouping):
            for trace in estimand.estimator.traces(estimand, grouping):
                if study.design.clustered and trace.average is None:
                    by_unit[trace] = None
                elif trace.average or estimand in paired:
                    by_row[trace] = None
    return list(by_row), list(by_unit)


def _rankings(
    study: Study,
    groupings: Sequence[Grouping],
    resamplings: Sequence[Resampling],
    by_row: Sequence[Trace],
    by_unit: Sequence[Trace],
) -> tuple[RankingPass, ...]:
    passes: dict[tuple[Grouping, Ranked], RankingPass] = {}
    classes = len(study.classes.names)

    def need(grouping: Grouping, ranked: Ranked, resolution: Resolution) -> RankingPass:
        """The pass of a ranking, refined to this resolution."""
        if (grouping, ranked) not in passes:
            passes[grouping, ranked] = _new_ranking(study, grouping, ranked)
        earlier = passes[grouping, ranked]
        passes[grouping, ranked] = earlier._replace(resolution=earlier.resolution | resolution)
        return passes[grouping, ranked]

    for grouping in groupings:
        for estimand in study.estimands_in(grouping):
            estimator = estimand.estimator
            for ranked in estimator.rankings(estimand):
                need(grouping, ranked, estimator.needs.ranking or Resolution())
            for trace in estimator.traces(estimand, grouping):
                for ranked in rankings_of(trace, classes):
                    need(grouping, ranked, trace.influence.resolution)
        for model, classifier in study.classifiers.items():
            if classifier.rule and grouping.whole:
                ranked = Ranked(model, "class", classifier.positive)
                ranking = need(grouping, ranked, Resolution(rules=frozenset([classifier.rule])))
                passes[grouping, ranked] = ranking._replace(rule=classifier.rule)
    for resampling in resamplings:
        for ranked, resolution in resampling.blocks.items():
            # The AUC's variance tells how coarse the resampled blocks may be.
            need(groupings[0], ranked, ON_AUC.resolution._replace(candidates=bool(resolution.rules)))
    for field, traces in (("per_row", by_row), ("per_unit", by_unit)):
        for trace in traces:
            for ranked in rankings_of(trace, classes):
                ranking = passes[trace.grouping, ranked]
                influences = tuple(dict.fromkeys([*getattr(ranking, field), trace.influence]))
                passes[trace.grouping, ranked] = ranking._replace(**{field: influences})  # type: ignore[arg-type]
    return tuple(passes.values())


def _new_ranking(study: Study, grouping: Grouping, ranked: Ranked) -> RankingPass:
    if not grouping.whole or ranked.scheme != "class":
        return RankingPass(grouping, ranked)
    # The calibration table comes with the metrics of probabilities.
    calibrates = study.classifiers[ranked.model].probabilities and any(
        metric.estimator.needs.row_values for metric in study.query.metrics
    )
    resolution = Resolution(bins=True, sums=frozenset(["scores"] if calibrates else []))
    if calibrates or any(metric.name.startswith("net_benefit") for metric in study.query.metrics):
        resolution |= AT_THRESHOLDS
    return RankingPass(grouping, ranked, resolution, curve=True)


def gets_bootstrap_interval(study: Study, estimand: Estimand) -> bool:
    """Whether the bootstrap gives a result its interval over all rows."""
    if estimand.rule:  # the rates get the intervals of a given cut-off, since that is the one deployed
        return estimand.name == "cutoff"
    return estimand.estimator.interval != "biased" and _is_resampled(study, estimand)


def _is_resampled(study: Study, estimand: Estimand) -> bool:
    """Whether the bootstrap gives a result's differences, for which a rule is applied anew in each resample."""
    if estimand.rule:
        return not estimand.estimator.is_count
    return estimand.estimator.is_resampled(study.options.resampled, estimand.name in study.query.named)


def _needs_groups(query: Query, estimator: Estimator, per_class: bool, merges_classes: bool) -> bool:
    """Whether a result cannot be resampled from the cells of one table or ranking."""
    needs = estimator.needs
    mixes_sums = needs.row_values or needs.within_clusters or (needs.ranking is not None and estimator.average)
    paired = query.pairs and not per_class
    return bool(mixes_sums or paired or not query.design.rows_are_alike(merges_classes))


def _resamplings(study: Study) -> list[Resampling]:
    has_rule = any(classifier.rule for classifier in study.classifiers.values())
    needs_resamples = any(estimand.scale.method == "bootstrap" for estimand in study.estimands)
    if not (study.options.resampled or has_rule or needs_resamples):
        return []
    wanted = {estimand for estimand in study.estimands if gets_bootstrap_interval(study, estimand)}
    # A difference needs both models' resamples, even if only one of them has a rule.
    wanted |= {estimand for pair in study.pairs if any(_is_resampled(study, one) for one in pair) for estimand in pair}
    if not wanted:
        return []
    estimands: dict[bool, list[Estimand]] = {False: [], True: []}
    blocks: dict[bool, dict[Ranked, Resolution]] = {False: {}, True: {}}
    in_order, several = [estimand for estimand in study.estimands if estimand in wanted], len(study.classes.names) > 2
    needs_groups = {
        estimand: _needs_groups(study.query, estimand.estimator, estimand.per_class, several and bool(rankings))
        for estimand, rankings in zip(in_order, map(resampled_rankings, in_order), strict=True)
    }
    grouped = {ranked for estimand in in_order if needs_groups[estimand] for ranked in resampled_rankings(estimand)}
    for estimand in in_order:
        rankings, resolution = resampled_rankings(estimand), estimand.estimator.needs.ranking or Resolution()
        if estimand.rule:
            resolution = Resolution(rules=frozenset([estimand.rule]))
        by_groups = needs_groups[estimand] or bool(grouped.intersection(rankings))  # so that blocks are drawn once
        estimands[by_groups].append(estimand)
        for ranked in rankings:
            blocks[by_groups][ranked] = blocks[by_groups].get(ranked, resolution) | resolution
    return [Resampling(tuple(estimands[way]), way, blocks[way]) for way in (False, True) if estimands[way]]


def resampled_rankings(estimand: Estimand) -> list[Ranked]:
    """The rankings whose blocks a result is resampled from. What it takes from others is resampled to first order."""
    if estimand.rule:
        return [Ranked(estimand.model, "class", estimand.classifier.positive)]
    return [ranked for ranked in estimand.estimator.rankings(estimand) if ranked.scheme == "class"]
