"""Slow, obvious definitions to compare the engine with, and logs to try it on."""

import numpy as np


def log(rows, *, seed=0, rate=0.3, gap=1.0):
    """Labels, and probabilities whose true AUC is Phi(gap / sqrt 2)."""
    rng = np.random.default_rng(seed)
    label = (rng.random(rows) < rate).astype(np.int64)
    return label, 1 / (1 + np.exp(-(rng.normal(size=rows) + gap * label - 0.6)))
