"""Times fastroc beside its peers, checks that their answers agree, and prints the ratios. No time is asserted."""

import math
import time
from pathlib import Path
from typing import NamedTuple

import pytest

SECONDS = 0.4  # spent on each contender, or one call if that takes longer
LEAST_ROUNDS = 20  # of fastroc: after a peer, fresh memory is slow to come by for some calls on a virtual machine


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


def best_time(call, rounds=2, seconds=SECONDS):
    """The least time of some calls, and the answer."""
    best, spent, calls = math.inf, 0.0, 0
    while calls < (rounds if spent < 2 else 1) or spent < seconds:
        start = time.perf_counter()
        answer = call()
        took = time.perf_counter() - start
        best, spent, calls = min(best, took), spent + took, calls + 1
    return best, answer


@pytest.fixture
def timed(benchmark):
    """The least time of fastroc's call, once compiled, and its answer."""

    def run(call, rounds=None):
        if rounds is None:
            call()
            rounds = min(max(int(SECONDS / best_time(call, 1, 0)[0]), LEAST_ROUNDS), 2000)
        answer = benchmark.pedantic(call, rounds=rounds)
        return benchmark.stats.stats.min, answer

    return run


@pytest.fixture
def race(timed):
    """Time `ours` beside the fastest of `peers`, whose time is multiplied by `scale`."""

    def run(job, ours, peers, target=None, *, scale=1, agree=None):
        seconds, answer = timed(ours)
        times = {}
        for name, call in peers.items():
            times[name], theirs = best_time(call)
            assert agree(answer, theirs) if agree else answer == pytest.approx(theirs, rel=1e-6), name
        fastest = min(times, key=times.get)
        ROWS.append(Row(job, seconds, fastest, times[fastest] * scale, target))
        return ROWS[-1]

    return run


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
