"""Populations with known truths, from which many logs are drawn at once. Each log is one slice of a single table."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, softmax

import fastroc as fr

ROLES = ("label", "pred", "proba", "weight", "cluster", "by", "compare")


@dataclass(frozen=True)
class Binary:
    """Normal scores, whose positives lie `gap` higher. They are calibrated unless `boldness` or `shift` moves them."""

    rows: int
    rate: float = 0.3
    gap: float = 1.2
    boldness: float = 1
    shift: float = 0
    kept: float = 1  # the share of the negatives that is logged, and weighted back
    weight_spread: float = 0  # of lognormal weights
    users: int = 0  # who share the rows, in lognormal numbers, and much of their noise
    user_spread: float = 0
    stratified: bool = False  # whether every log has the same number of positives

    def draw(self, rng, logs, models=("score",)):
        """The columns of so many logs. The models are equally good, and a tenth of their noise is their own."""
        size, by = logs * self.rows, np.arange(logs).repeat(self.rows)
        rate, shared, columns = self.rate / (self.rate + (1 - self.rate) * self.kept), 0, {"by": by}
        own = rng.normal(size=(len(models), size))
        if self.users:
            activity = rng.lognormal(0, self.user_spread, (logs, self.users))
            rows = rng.multinomial(self.rows, activity / activity.sum(axis=1, keepdims=True)).ravel()
            user = np.arange(len(rows)).repeat(rows)
            rate, columns["cluster"] = rng.beta(8 * rate, 8 - 8 * rate, len(rows))[user], user % self.users
            shared = rng.normal(size=len(rows))[user]
            own = 0.8 * own + 0.6 * rng.normal(size=(len(models), len(rows)))[:, user]
        y = np.arange(size) % self.rows < round(rate * self.rows) if self.stratified else rng.random(size) < rate
        noise = 0.6 * shared + 0.8 * rng.normal(size=size) if self.users else rng.normal(size=size)
        if self.weight_spread:
            columns["weight"] = rng.lognormal(0, self.weight_spread, size)
        scores = self.score(self.gap * y + 0.9**0.5 * noise + 0.1**0.5 * own)
        return columns | {"label": y} | dict(zip(models, scores, strict=True))

    def score(self, x):
        return expit(self.shift + self.boldness * (logit(self.rate) + self.gap * (x - self.gap / 2)))

    @property
    def options(self):
        return {"weight": {0: 1 / self.kept}} if self.kept < 1 else {"stratify": True} if self.stratified else {}

    def population(self):
        """A grid of scores, weighted by their density."""
        x, y = np.tile(np.linspace(-6, 6, 40_000), 2), np.repeat([False, True], 40_000)
        weight = np.exp(-x * x / 2) * np.where(y, self.rate, 1 - self.rate)
        return {"label": y, "score": self.score(x + self.gap * y), "weight": weight}


@dataclass(frozen=True)
class Classes:
    """Classes whose shares fall as a power of their rank."""

    rows: int
    classes: int
    power: float = 1
    gap: float = 2.2
    users: int = 0  # of unequal size, each of whom is harder or easier to classify
    options = {}  # noqa: RUF012

    def draw(self, rng, logs, models=("proba",)):
        size, shares = logs * self.rows, 1 / np.arange(1, self.classes + 1) ** self.power
        y, gap = rng.choice(self.classes, size, p=shares / shares.sum()), self.gap
        columns = {"label": y, "by": np.arange(logs).repeat(self.rows)}
        if self.users:
            user = columns["cluster"] = (self.users * rng.random(size) ** 3).astype(int)
            gap = gap + 0.7 * rng.normal(size=(logs, self.users))[columns["by"], user]
        logits = rng.standard_normal((size, self.classes), np.float32)
        logits[np.arange(size), y] += gap
        return columns | {"proba": softmax(self.gap * logits + np.log(shares, dtype=np.float32), axis=1)}

    def population(self):
        columns = self.draw(np.random.default_rng(1), 12_000_000 // (self.rows * self.classes))
        return {role: columns[role] for role in ("label", "proba")}


def evaluate(columns, **options):
    roles = {role: role for role in (*ROLES, "score") if role in columns}
    return fr.evaluate(columns, **(roles | options))


@functools.cache
def truths(world, metrics, cutoff=None):
    return evaluate(world.population(), metrics=metrics, cutoff=cutoff, ci=None)


def column(table, metric, name, cls=None):
    """One figure of a metric in each log."""
    rows = table.to_pandas().query("metric == @metric")
    if "class" in rows:
        rows = rows[rows["class"].isna() if cls is None else rows["class"] == cls]
    return rows[name].to_numpy()
