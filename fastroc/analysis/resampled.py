"""The bootstrap of the overall result: what is resampled, how, and the intervals that follow."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastroc.analysis import draws
from fastroc.analysis.draws import ByUnit, Drawn, Featurer, Residual
from fastroc.analysis.rankings import Rankings, Target, column_name, combined, targets
from fastroc.analysis.scopes import Findings
from fastroc.analysis.study import Study, Want
from fastroc.engine import batches
from fastroc.engine.log import Log
from fastroc.stats import blocks as ranked
from fastroc.stats import bootstrap, formulas, intervals
from fastroc.stats.blocks import Blocks
from fastroc.stats.catalog import Metric
from fastroc.stats.cutoffs import SIDES, Rule
from fastroc.stats.influence import UNITS
from fastroc.stats.tables import Tables, arguments, defined, mean_over_classes
from fastroc.threads import each, joined

MOST_ROWS_BY_DEFAULT = 1_000_000  # that are resampled one by one without being asked
TOO_SLOW = 'no interval: it takes resampling row by row, so ask for ci="bootstrap"'
COMPLEMENTS = {"specificity": "fpr", "sensitivity": "fnr"}


class Plan:
    """Which results are resampled, and whether that is done unit by unit."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self.own = {
            want for want, metric in study.wants.items() if study.groupings[0].intervals and self._needs(want, metric)
        }
        names = {
            want[1:] for want in self.own
        }  # a difference needs both models' resamples, even if only one has a rule
        needed = [
            want for want in study.wants if want in self.own or (want[1:] in names and study.wants[want].interval)
        ]
        # Results of a ranking are paired only by drawing the same rows; a tally's entries pair the others.
        self.unpaired = [want for want in needed if study.wants[want].family == "ranking" or self.rule(want)]
        by_unit = any(map(self._needs_units, needed)) or bool(study.job.pairs and self.unpaired)
        self.by_unit = by_unit and (study.options.resampled or study.survey.rows <= MOST_ROWS_BY_DEFAULT)
        self.skipped = [] if self.by_unit else [want for want in needed if self._needs_units(want)]
        self.wants = [want for want in needed if want not in self.skipped]

    def rule(self, want: Want) -> Rule | None:
        """The rule that the result depends on."""
        return self._study.job.cutoff_rules.get(want.model) if self._study.wants[want].needs == "prediction" else None

    def _needs(self, want: Want, metric: Metric) -> bool:
        if rule := self.rule(want):
            # What a rule holds to a bound would meet it in every resample, so it keeps its interval at the cut-off.
            bound = want.name in (rule.held, COMPLEMENTS.get(rule.held or ""))
            return not (metric.is_count or bound or self._study.cutoffs[want.model] is None)
        if self._study.options.resampled:
            return metric.interval is not None and want.name not in self._study.job.not_resampled
        return metric.interval in ("percentile", "basic", "maximum")

    def _needs_units(self, want: Want) -> bool:
        study, metric = self._study, self._study.wants[want]
        if study.layout.weighted or study.layout.clustered or metric.family == "losses":
            return True
        several = study.count > 2 and (study.weighted or study.options.stratify)  # the negatives are not all alike
        return bool((metric.family == "ranking" and metric.average) or (several and want in self.unpaired))


class Bootstrap:
    """Resamples what the plan names, and puts the intervals into the overall findings."""

    def __init__(self, study: Study, plan: Plan, findings: Findings, rankings: Any) -> None:
        self._study, self._plan, self._findings, self._rankings = study, plan, findings, rankings
        self._whole, self._wants = findings.grouping, {want: study.wants[want] for want in plan.wants}
        from_tally = any(want not in plan.unpaired for want in plan.wants)
        self._tally = findings.tally if from_tally else None
        metrics: dict[Target, list[Metric]] = {}
        for want, metric in self._wants.items():
            for target in self._targets(want):
                metrics.setdefault(target, []).append(metric)
        self._blocks = {target: self._coarsened(target, own) for target, own in metrics.items()}
        self._maxima = list(self._largest_differences())

    def _largest_differences(self) -> Iterable[tuple[Want, Target, Rule]]:
        """The results that are the largest difference of two rates, each with the rule that finds it."""
        for want, metric in self._wants.items():
            youden = want.name == "youden" and self._plan.rule(want) == SIDES[0]
            for target in self._targets(want) if youden or (metric.formula is ranked.ks and not metric.average) else ():
                gains = {side: side.gain(*side.choose(self._blocks[target])[1])[0] for side in SIDES[: 2 - youden]}
                yield want, target, max(gains, key=gains.__getitem__)

    def _targets(self, want: Want) -> list[Target]:
        """The rankings whose blocks a result is resampled from. The others' change is taken to first order."""
        metric = self._wants[want]
        if self._plan.rule(want):
            return [Target(want.model, "class", self._study.positive)]
        return (
            [own for own in targets(self._study, want, metric) if own.kind == "class"]
            if metric.family == "ranking"
            else []
        )

    def _coarsened(self, target: Target, metrics: list[Metric]) -> Blocks:
        rules = [self._study.job.cutoff_rules[target.model] for metric in metrics if metric.family != "ranking"][:1]
        rules += SIDES * any(metric.formula is ranked.ks for metric in metrics)
        rankings: Rankings = self._rankings
        return bootstrap.coarsened(
            rankings.blocks[self._whole, target], self._study.survey.repeated, rankings.fine, metrics, rules
        )

    def run(self, log: Any) -> None:
        study, findings, how = self._study, self._findings, ", stratified" * self._study.options.stratify
        if self._plan.by_unit:
            units = ByUnit(study, log)
            how += findings.confidence.unit + ", Poisson" * units.poisson
            found = list(map(self._replicates, self._by_unit(units, log)))
        elif self._wants:
            found = each(
                lambda call: self._replicates(call()),
                draws.multinomial(study, self._tally, self._blocks),
                study.threads,
            )
        replicates = {key: joined([part[key] for part in found]) for key in (found[0] if self._wants else ())}
        for want in filter(self._plan.own.__contains__, self._wants):
            self._set_interval(want, replicates, how)
        for want in filter(self._plan.own.__contains__, self._plan.skipped):
            intervals.withhold(findings.estimates[want], True, TOO_SLOW)
        for (want, twin), closed in findings.diffs.items():
            shared = self._plan.by_unit or not {want, twin} & set(self._plan.unpaired)
            if want in replicates and twin in replicates and shared:
                gaps = replicates[want] - replicates[twin]
                findings.diffs[want, twin] = (
                    bootstrap.difference(closed.value, gaps, study.options.level, how) or closed
                )
            elif not shared:
                intervals.withhold(closed, True, TOO_SLOW)

    def _by_unit(self, units: ByUnit, log: Log) -> Iterable[Drawn]:
        study, rankings, tally = self._study, self._rankings, self._tally
        residuals, of_clusters = {}, {}
        for want, metric in self._wants.items():
            if metric.ranks == "cluster":
                of_clusters[want] = self._findings.measures[want].influence[UNITS]
            elif metric.influence:
                for target, name in self._columns(want):
                    residuals[name] = Residual(rankings.columns[name], target)
        keys = list(batches.columns(tally.entries, ("label", "preds"))) if tally else []
        named = {
            (want.model, name)
            for want, m in self._wants.items()
            if m.family == "losses"
            for name in arguments(m.formula)
        }
        losses = [name for name in (tally.sums if tally else ()) if name is None or name in named]
        featurer = Featurer(
            study.weighing,
            study.coder,
            tally and batches.Numbering([key.codes for key in keys], [len(key.values) for key in keys]),
            tuple(losses),
            len(tally.rows) if tally else 0,
            {
                target: (rankings.rankers[self._whole, target], draws.edges_of(own))
                for target, own in self._blocks.items()
            },
            residuals,
            study.options.stratify,
        )
        return units.passes(featurer, rankings.values if rankings else [], of_clusters)

    def _columns(self, want: Want) -> Sequence[tuple[Target | None, Any]]:
        """The columns of influences that correct a result's resamples, each with the target whose blocks it refines."""
        metric = self._wants[want]
        if own := self._targets(want):
            return [(target, column_name(self._whole, want.model, metric, target)) for target in own]
        target = targets(self._study, want, metric)[0] if metric.average == "micro" else None
        return [(None, column_name(self._whole, want.model, metric, target))]

    def _replicates(self, drawn: Drawn) -> dict[Any, np.ndarray]:
        """Each result's value in these resamples, as (resample,) or (class, resample)."""
        blocks = {target: bootstrap.resampled(self._blocks[target], mass) for target, mass in drawn.masses.items()}
        tables: dict[Any, Tables] = {}
        found: dict[Any, np.ndarray] = {}
        for want, metric in self._wants.items():
            own = [blocks[target] for target in self._targets(want)]
            if metric.family == "ranking":
                found[want] = self._of_ranking(want, own, drawn)
                continue
            key = want.model, metric.family == "losses", bool(own)
            if key not in tables:
                tables[key] = self._at_rule(want, own[0], found) if own else self._tables(want, drawn)
            if metric.family != "cutoff":
                found[want] = tables[key].by_class(metric).T if want.per_class else tables[key].value(metric)
        for want, target, side in self._maxima if self._plan.by_unit else ():
            # The spread of J at a fixed cut-off tells how dependent the rows are.
            at, own_blocks = side.choose(self._blocks[target])[0][0], blocks[target]
            found[want, target] = formulas.youden(
                *(c.reshape(own_blocks.groups, -1)[:, at] for c in own_blocks.counts())
            )
        return found

    def _tables(self, want: Want, drawn: Drawn) -> Tables:
        assert self._tally is not None
        resamples, count = drawn.sums[None].shape
        entries = batches.mapped(self._tally.entries, lambda key: key._replace(codes=np.tile(key.codes, resamples)))
        sums, group = {name: values.ravel() for name, values in drawn.sums.items()}, np.arange(resamples).repeat(count)
        return self._study.tables(want.model, self._wants[want].family == "losses", entries, group, resamples, sums)

    def _at_rule(self, want: Want, blocks: Blocks, found: dict[Any, np.ndarray]) -> Tables:
        """The tables at the cut-offs that the rule chooses anew in each resample, which go into `found`."""
        chosen, counts = self._study.job.cutoff_rules[want.model].choose(blocks)
        scores = self._study.order(want.model).scores(blocks.key[chosen]).astype(float)
        scores[chosen < 0] = np.inf if self._study.job.higher[want.model] else -np.inf
        found[Want(want.model, "cutoff", False)] = np.where(np.isnan(counts[0]), np.nan, scores)
        actual, predicted = np.repeat([[1, 0, 1, 0], [1, 1, 0, 0]], blocks.groups, axis=1)
        return Tables((blocks.groups, 2), np.tile(np.arange(blocks.groups), 4), actual, predicted, counts.ravel(), 1)

    def _of_ranking(self, want: Want, blocks: list[Blocks], drawn: Drawn) -> np.ndarray:
        metric, value = self._wants[want], self._findings.measures[want].value
        shifts = [drawn.shifts.get(name, 0) for _, name in self._columns(want)]
        if not blocks:
            return value + drawn.shifts.get(want, shifts[0])
        values = np.array([defined(metric.formula(own)) + shift for own, shift in zip(blocks, shifts, strict=True)])
        if metric.average:
            return mean_over_classes(values.T, combined(metric, blocks, values.T))
        return values if want.per_class else values[0]

    def _set_interval(self, want: Want, replicates: dict[Any, np.ndarray], how: str) -> None:
        metric, rule, options = self._wants[want], self._plan.rule(want), self._study.options
        found, measure = self._findings.estimates[want], self._findings.measures[want]
        skewed = options.ci == "bca" and measure.skew is not None and not rule
        acceleration = measure.skew / (6 * measure.variance[0] ** 1.5) if skewed else None  # type: ignore[index]
        sides = [(target, side) for own, target, side in self._maxima if own == want]
        best = rule.best if rule and rule.held is None else None
        maximised = sides or want.name == best or (want.name, best) == ("balanced_accuracy", "youden")
        for cls, values in enumerate(np.atleast_2d(replicates[want])):
            at = (0, cls) if want.per_class else (0,)
            if sides:
                target, side = sides[cls]
                spread = replicates.get((want, target))
                ends = bootstrap.newcombe_at_best(self._blocks[target], side, spread, self._findings.confidence)
                (found.low[at], found.high[at]), found.method[at] = ends, "Newcombe"
            if maximised:
                bootstrap.remove_bias(found, at, metric, values, how)
            else:
                bootstrap.replace_interval(found, at, metric, values, options.level, how, acceleration)
