"""The logs that are timed."""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SHAPES = {
    "float64": lambda p, rng: p,
    "float32": lambda p, rng: p.astype(np.float32),
    "both signs": lambda p, rng: np.log(p / (1 - p)),
    "both signs, float32": lambda p, rng: np.log(p / (1 - p)).astype(np.float32),
    "60% at 0 or 1": lambda p, rng: np.clip(4 * p - 1.3, 0, 1),
    "overconfident": lambda p, rng: 1 / (1 + ((1 - p) / p) ** 12),
    "three decimals": lambda p, rng: p.round(3),
    "five values": lambda p, rng: np.floor(5 * p),
    "narrow with outliers": lambda p, rng: np.where(rng.random(len(p)) < 1e-3, 1e30, 0.5 + p * 1e-6),
    "rare positives": lambda p, rng: p / 100,
    "sorted": lambda p, rng: np.sort(p),
    "sorted in ten runs": lambda p, rng: np.sort(p.reshape(10, -1)).ravel(),
}
TYPICAL = [(rate, dtype) for rate in (0.2, 0.02, 0.002) for dtype in ("float64", "float32")]  # shares of positives
PARTLY_SORTED = ("sorted", "sorted in ten runs")


@functools.lru_cache(maxsize=2)
def binary(rows, shape="float64", rate=0.3):
    """Bool labels, which every peer takes as they are, and scores. `rate` is the share of positives."""
    rng = np.random.default_rng(rows)
    y = rng.random(rows) < (0.001 if shape == "rare positives" else rate)
    return y, SHAPES[shape](1 / (1 + np.exp(0.6 - y - rng.normal(size=rows))), rng)


def classes(rows, count):
    """int64 labels and predictions, of which some 70% are right."""
    rng = np.random.default_rng(count)
    y = rng.integers(count, size=rows)
    return y, np.where(rng.random(rows) < 0.7, y, rng.integers(count, size=rows))


def probabilities(rows, count):
    rng = np.random.default_rng(count)
    y, odds = rng.integers(count, size=rows), rng.exponential(size=(rows, count))
    odds[np.arange(rows), y] *= 3
    return y, odds / odds.sum(axis=1, keepdims=True)


def unequal(rows, count):
    """Group numbers, the first groups much larger than the last."""
    return (count * np.random.default_rng(count).random(rows) ** 2).astype(np.int64)


def clicks(rows, users, seed=0):
    """A click log: 2.5% positives, two models' float32 scores, and users with a country."""
    rng = np.random.default_rng(seed)
    user, y = rng.integers(users, size=rows), rng.random(rows) < 0.025
    shared = y + 0.8 * rng.standard_normal(rows, np.float32)
    old, new = (1 / (1 + np.exp(4.2 - shared - 0.6 * rng.standard_normal(rows, np.float32))) for _ in range(2))
    countries = pa.array([f"C{number:02}" for number in range(50)])
    country = (50 * (user * 0.6180339887 % 1) ** 2).astype(np.int64)
    return pa.table({"y": y, "old": old, "new": new, "user": user, "country": countries.take(country)})


def with_names_and_weights(log):
    """A click log with a text id for each user, and a weight for each row."""
    name = pc.binary_join_element_wise("user-", pc.multiply(log["user"], 7919).cast(pa.string()), "")
    return log.append_column("name", name).append_column("w", [np.random.default_rng(0).lognormal(size=len(log))])


@functools.lru_cache(maxsize=1)
def production(rows):
    """A log with a column for every feature. Its scores are skewed click rates, unlike those of `binary`."""
    rng = np.random.default_rng(7)
    rate = rng.beta(0.7, 6, rows)
    y, (grade, proba) = (rng.random(rows) < rate).astype(np.int8), probabilities(rows, 3)
    old, new = ((rate * rng.lognormal(0, spread, rows)).clip(1e-9, 0.999) for spread in (0.6, 0.4))
    item, guess = classes(rows, min(1000, rows // 10))
    return {
        "y": y, "old": old.astype(np.float32), "new": new, "flagged": (new >= 0.2).astype(np.int8),
        "w": rng.lognormal(size=rows), "site": unequal(rows, 50), "user": rng.integers(rows // 10, size=rows),
        "fold": rng.integers(10, size=rows), "item": item, "guess": guess,
        "grade": grade, **{f"p{k}": proba[:, k].copy() for k in range(3)},
    }  # fmt: skip
