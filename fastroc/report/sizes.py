"""How much each slice or fold has to go on: its positives, its rarer class, and whether it is small."""

from collections.abc import Sequence

import numpy as np

from fastroc.results import Results, Scope

SMALL = 20  # expected rows of a class. With this many, a slice lacks the class by chance twice in a billion times


def positives(results: Results, scope: Scope) -> np.ndarray | None:
    """Each group's positive rows, unweighted. None where no class is the positive one."""
    return None if results.positive is None else scope.class_rows[:, results.classes.index(results.positive)]


def counts(results: Results, scope: Scope) -> list[tuple[str, np.ndarray]]:
    """The columns that tell a reader each group's size: its rows, and its positives where there is such a class."""
    of_class = positives(results, scope)
    return [("rows", scope.rows)] if of_class is None else [("rows", scope.rows), ("positives", of_class)]


def minority_rows(results: Results, scope: Scope) -> np.ndarray:
    """The rows on the smaller side of each group: the positive class, or else the largest, against the rest.

    A group of one class has only one side, which is all of its rows. Of several labels, the most one-sided counts.
    """
    if results.multilabel:
        sides = np.minimum(scope.class_rows, scope.rows[:, None] - scope.class_rows)
        return np.where(sides > 0, sides, scope.rows[:, None]).min(axis=1)
    side = positives(results, scope)
    if side is None:
        side = scope.class_rows.max(axis=1)
    smaller = np.minimum(side, scope.rows - side)
    return np.where(smaller > 0, smaller, scope.rows)


def with_dropped(results: Results, scope: Scope) -> np.ndarray:
    """Each group's rows, and for the slices also those that were dropped as missing."""
    if scope is results.slices and results.slice_dropped is not None:
        return scope.rows + results.slice_dropped
    return scope.rows


def is_small_for(results: Results, scope: Scope, models: Sequence[str]) -> np.ndarray:
    """Whether each group is small for judging these models.

    For samples, a group is also small if all of them have rows in it, and the smallest one's expected part is small.
    """
    small = is_small(results, scope)
    if not scope.sample_rows:
        return small
    least = min(rows[rows > 0].min() for rows in (results.overall.sample_rows[model][0] for model in models))
    present = np.logical_and.reduce([scope.of_model(model).rows > 0 for model in models])
    return small | (present & (with_dropped(results, scope) * float(least) < SMALL * results.rows))


def is_small_by_label(results: Results, scope: Scope) -> np.ndarray:
    """(group, label): whether the group would hold under `SMALL` positives, or negatives, of each of several labels."""
    of_label, rows = results.overall.class_rows[0].astype(float), float(results.overall.rows[0])
    return np.outer(with_dropped(results, scope), np.minimum(of_label, rows - of_label)) < SMALL * rows


def is_small(results: Results, scope: Scope) -> np.ndarray:
    """Whether each group, with its dropped rows, would hold under `SMALL` rows of some class at the log's rates."""
    totals = results.overall.class_rows[0].astype(float)
    if results.multilabel:  # each label's negatives are a class too
        totals = np.append(totals, results.overall.rows[0] - totals)
    rarest, all_rows = totals.min(where=totals > 0, initial=np.inf), float(results.overall.rows[0])
    return with_dropped(results, scope) * rarest < SMALL * all_rows
