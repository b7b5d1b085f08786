"""The thresholds of a decision curve."""

from fastroc.stats.blocks import Resolution

# Every percent, and finer where rare events are acted on. A ranking is cut at each, so its counts there are exact.
THRESHOLDS = (
    *(float(f"{digits}e-{power}") for power in (5, 4, 3) for digits in (1, 1.5, 2, 3, 4, 5, 6, 8)),
    *(percent / 100 for percent in range(1, 100)),
)
AT_THRESHOLDS = Resolution(cutoffs=frozenset(THRESHOLDS))
