"""The AUC within clusters, such as each user's own."""

from dataclasses import dataclass

import numpy as np

from fastroc.engine.tally import WEIGHT
from fastroc.estimators.base import Classifier, Estimand, Estimator, Needs, Observed, Sums
from fastroc.estimators.ranking import REVERSED
from fastroc.inference.intervals import Measure
from fastroc.inference.shapes import InRange
from fastroc.inference.variance import Influence


@dataclass(frozen=True)
class WithinClusters(Estimator):
    """The mean AUC of the clusters that have both classes, weighted by their rows."""

    needs = Needs(within_clusters=True)

    def obstacle(self, classifier: Classifier) -> str | None:
        unclustered = None if classifier.clustered else "it needs cluster"
        return classifier.lacks_scores() or unclustered or classifier.lacks_positive()

    def value(self, estimand: Estimand, sums: Sums) -> np.ndarray:
        group, weight, weighted_auc = sums.within_clusters(estimand.model)
        return np.bincount(group, weighted_auc, sums.groups) / np.bincount(group, weight, sums.groups)

    def measure(self, estimand: Estimand, observed: Observed) -> Measure:
        value = self.value(estimand, observed)
        if not observed.grouping.intervals:
            return Measure(value)
        group, weight, weighted_auc = observed.within_clusters(estimand.model)
        by_unit = (weighted_auc - value[group] * weight) / np.bincount(group, weight, observed.groups)[group]
        influence, units = Influence({}, by_unit=by_unit[:, None], unit_members=weight), observed.units
        shape = InRange(estimand.scale.bounds, units.effective_units(influence))
        return Measure(value, units.variance(influence), (influence,), shape, units.widening(influence))

    def remark(self, estimand: Estimand, observed: Observed) -> str | None:
        used, weight = observed.clusters_with_both_classes(estimand.model), observed.within_clusters(estimand.model)[1]
        if not used:
            return None
        share, clusters = weight.sum() / observed.entries().sums[WEIGHT].sum(), "cluster" if used == 1 else "clusters"
        remark = f"from the {used:,} {clusters} with both classes, which hold {share:.0%} of the rows"
        reversed_ = estimand.model.score is not None and self.value(estimand, observed)[0] < 0.5
        return f"{REVERSED}; {remark}" if reversed_ else remark
