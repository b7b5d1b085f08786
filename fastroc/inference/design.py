"""How the rows of a log were sampled: their weights, counts, clusters and strata."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fastroc.engine import batches
from fastroc.engine.batches import Weights
from fastroc.engine.grouping import GroupedTallies
from fastroc.engine.numbering import KeyTable, hashed
from fastroc.engine.profile import Profile
from fastroc.engine.tally import LABEL, ROWS, SQUARED_WEIGHT, UNIT, WEIGHT, Key, Tally, Term
from fastroc.errors import InputError
from fastroc.inference.clusters import Clusters
from fastroc.inference.resampling import GROUPS, ResamplingGroups
from fastroc.inference.variance import IndependentRows, StratifiedRows
from fastroc.inputs.batch import Batch
from fastroc.inputs.categorical import Categorical
from fastroc.inputs.classes import Classes
from fastroc.kernels.compiler import frozen
from fastroc.stats.sweeps import ClassWeights


@dataclass(frozen=True, eq=False)
class Design:
    """Everything that follows from how the rows were sampled. It is complete once it is `settled`.

    Groups of independent clusters are independent too. So where clusters are too many to list, each is hashed into
    one of `GROUPS` groups, and those stand for them in every variance and resample. No value depends on that.
    """

    row_weights: bool
    counts: bool
    clustered: bool
    stratified: bool  # whether the classes' sizes were fixed
    named_weights: Mapping[object, float]  # by class, as the user named them
    class_weights: np.ndarray | None = None  # by class, in units of `2 ** exponent`
    exponent: int = 0
    cluster_numbers: KeyTable | None = None  # None if the clusters are hashed
    row_groups: int = 0  # if so many groups of rows stand in for clusters

    def settled(self, profile: Profile, classes: Classes) -> "Design":
        """The design of a log that has been profiled."""
        if not (self.clustered or self.may_weigh_nothing):
            return self
        listed = profile.clusters is not None and profile.clusters.complete
        numbers = KeyTable.of(profile.clusters.ids) if profile.clusters and listed else None
        if not any(self.named_weights.values()):  # the rows of a class of weight 0 are left out as they are read
            return replace(self, exponent=profile.exponent, cluster_numbers=numbers)
        weights = np.ones(len(classes.names))
        for name, weight in self.named_weights.items():
            try:
                if weight:
                    weights[classes.find(name)] = weight
            except InputError as error:
                raise InputError(f"weight names no class. {error}") from None
        exponent = batches.exponent_of(weights.max())
        return replace(self, class_weights=np.ldexp(weights, -exponent), exponent=exponent, cluster_numbers=numbers)

    # Weights

    @property
    def weighted(self) -> bool:
        """Whether sums of rows are sums of weights."""
        return self.row_weights or any(self.named_weights.values())

    @property
    def may_weigh_nothing(self) -> bool:
        return self.row_weights or self.counts or bool(self.named_weights)

    @property
    def weight_columns(self) -> int:
        """The columns of weights that a row may carry through a ranking."""
        return self.may_weigh_nothing + self.counts

    @property
    def row_exponent(self) -> int:
        return self.exponent if self.row_weights else 0

    def weights(self, batch: Batch, label: np.ndarray | None = None) -> Weights:
        """The rows' weights. Those of their classes are included if each row's class is given as `label`."""
        if label is not None and self.class_weights is not None:
            return batches.weights(self.class_weights[label], batch.counts)
        return batches.weights(batch.weight, batch.counts, self.row_exponent)

    def with_class_weights(self, tally: Tally) -> Tally:
        """A tally that was counted without the classes' weights, as if it had been counted with them."""
        if self.class_weights is None:
            return tally
        return tally.weighted(self.class_weights[tally.keys[LABEL].codes], self.exponent)

    def against_rest(self, cls: int) -> ClassWeights | None:
        """The weights of the other classes and of this one, if classes have weights and the others share theirs."""
        if self.class_weights is None or len(set(np.delete(self.class_weights, cls))) != 1:
            return None
        return ClassWeights(float(self.class_weights[cls - 1]), float(self.class_weights[cls]))

    # Units

    @property
    def unit_keys(self) -> tuple[Key, ...]:
        """The keys that a tally needs for variances, besides those of its metrics."""
        return (UNIT,) if self.clustered else ()

    @property
    def lists_clusters(self) -> bool:
        """Whether each cluster has a number of its own."""
        return self.cluster_numbers is not None

    @property
    def clusters(self) -> int:
        """How many clusters, or groups of them, are told apart."""
        return (self.row_groups or GROUPS) if self.cluster_numbers is None else len(self.cluster_numbers.keys)

    def clusters_of(self, ids: np.ndarray) -> Categorical:
        """The number of each id's cluster, or of its group of clusters."""
        numbers = hashed(ids, GROUPS) if self.cluster_numbers is None else self.cluster_numbers.numbers(ids)
        return Categorical(frozen(numbers), range(self.clusters))

    def terms(
        self, intervals: bool, columns: Iterable[Hashable] = (), pairs: Iterable[tuple[Hashable, Hashable]] = ()
    ) -> tuple[Term, ...]:
        """What a tally must sum for means of these columns, and for their variances and those of their pairs' gaps."""
        columns = list(columns)
        terms = [ROWS, WEIGHT, *(Term(1, column) for column in columns)]
        if intervals:
            terms.append(SQUARED_WEIGHT)
        if intervals and not self.clustered:
            terms += [Term(2, column, other) for column in columns for other in (None, column)]
            terms += [Term(2, *pair) for pair in pairs]
        return tuple(terms)

    def units(self, tallies: GroupedTallies) -> IndependentRows:
        """What turns influences into variances, in the groups of these tallies."""
        if self.clustered:
            return Clusters(tallies, "" if self.row_groups else ", by cluster")
        # How many rows of each class fall into a slice is left to chance, even where their total is fixed.
        fixed_classes = self.stratified and tallies.grouping.whole
        return (StratifiedRows if fixed_classes else IndependentRows)(tallies, self.row_weights)

    # Resamples

    def rows_are_alike(self, merges_classes: bool) -> bool:
        """Whether the rows in one cell of a table, or in one block of a ranking, can stand in for each other.

        A resample is then one multinomial draw over the cells. `merges_classes` says that a cell has several classes.
        """
        if self.row_weights or self.clustered:
            return False
        return not (merges_classes and (self.weighted or self.stratified))

    def resampling_groups(self, rows: int, classes: int) -> ResamplingGroups:
        """The groups that are drawn where rows are not alike."""
        if self.clustered:
            return ResamplingGroups.of_clusters(self.clusters)
        return ResamplingGroups.of_rows(rows, classes if self.stratified else 0)
