"""The population stability index, which only samples that are compared have."""

from dataclasses import dataclass

import numpy as np

from fastroc.estimators.base import Classifier, Estimand, Observed
from fastroc.estimators.ranking import OfRanking
from fastroc.inference.intervals import Method
from fastroc.stats.blocks import Blocks, Resolution


def _against_itself(blocks: Blocks) -> np.ndarray:
    return np.where(blocks.totals.sum(axis=0) > 0, 0.0, np.nan)


@dataclass(frozen=True)
class Stability(OfRanking):
    """It asks for a sample's bins, and is 0. `pipeline/stability.py` then sets other samples against the baseline's."""

    interval: Method | None = None
    averages: bool = False

    def obstacle(self, classifier: Classifier) -> str | None:
        return super().obstacle(classifier) or (None if classifier.is_sample else "it compares samples: give compare")

    def remark(self, estimand: Estimand, observed: Observed) -> str | None:
        return None


STABILITY = Stability(_against_itself, Resolution(bins=True))
