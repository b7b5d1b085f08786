"""Times fastroc beside its peers, checks that their answers agree, and prints the ratios. No time is asserted."""

import math
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import pytest

SECONDS = 1.5  # about what the slowest contender is given, within these numbers of rounds
LEAST_ROUNDS, MOST_ROUNDS = 3, 100


class Row(NamedTuple):
    job: str
    ours: float
    peer: str
    theirs: float
    target: float | None

    @property
    def ratio(self):
        return self.theirs / self.ours


ROWS: list[Row] = []
FIGURES: list[tuple[str, str, str]] = []


def pytest_addoption(parser):
    parser.addoption("--large", action="store_true", help="also time 100 million and a billion rows (20 GB of disk)")
    parser.addoption("--ratios", type=Path, help="also write the tables to this Markdown file")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--large"):
        items[:] = [item for item in items if item.path.name != "test_large.py"]


def best_time(call, rounds):
    """The least time of so many calls, and the answer."""
    best = math.inf
    for _ in range(rounds):
        start = time.perf_counter()
        answer = call()
        best = min(best, time.perf_counter() - start)
    return best, answer


def best_times(calls):
    """`best_time` of each call, all with the same number of rounds, after one that compiles and settles that number."""
    slowest = max(best_time(call, 1)[0] for call in calls)
    rounds = min(max(int(SECONDS / slowest), LEAST_ROUNDS), MOST_ROUNDS)
    return [best_time(call, rounds) for call in calls]


def race(job, ours, peers, target=None, *, scale=1, agree=None):
    """Time `ours` beside the fastest of `peers`, whose time is multiplied by `scale`."""
    (seconds, answer), *others = best_times([ours, *peers.values()])
    times = {}
    for name, (their_seconds, theirs) in zip(peers, others, strict=True):
        times[name] = their_seconds
        assert agree(answer, theirs) if agree else answer == pytest.approx(theirs, rel=1e-6), name
    fastest = min(times, key=times.get)
    ROWS.append(Row(job, seconds, fastest, times[fastest] * scale, target))
    return ROWS[-1]


def share_of(job, ours, nearest, unit, target):
    """Time a job beside the nearest one without its feature, note its share of that speed, and return both answers."""
    (seconds, answer), (their_seconds, theirs) = best_times([ours, nearest])
    FIGURES.append((job, f"{seconds:.2f} s, {their_seconds / seconds:.2f} of the speed of {unit}", f"{target:g}"))
    return answer, theirs


def add_geometric_mean(job, rows, target=None):
    ours = statistics.geometric_mean(row.ours for row in rows)
    ROWS.append(Row(job, ours, "each one's", statistics.geometric_mean(row.theirs for row in rows), target))


def _time(seconds):
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def _tables():
    lines = ["| job | fastroc | fastest peer | its time | ratio | target |", "|---|--:|---|--:|--:|--:|"] * bool(ROWS)
    for row in ROWS:
        target = "" if row.target is None else f"{row.target:g}x" + " MISSED" * (row.ratio < row.target)
        ratio = f"{row.ratio:,.{max(0, 2 - int(math.log10(max(row.ratio, 1))))}f}x"
        lines.append(f"| {row.job} | {_time(row.ours)} | {row.peer} | {_time(row.theirs)} | {ratio} | {target} |")
    lines += ["", "| figure | measured | target |", "|---|--:|--:|"] * bool(FIGURES)
    return lines + [f"| {' | '.join(figure)} |" for figure in FIGURES]


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("ratios")
    terminalreporter.write_line("\n".join(_tables()))
    if path := config.getoption("--ratios"):
        path.write_text("\n".join(_tables()) + "\n")
