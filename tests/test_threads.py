"""The thread pool. Events and barriers force each order of work, so nothing depends on speed."""

import itertools
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest

from fastroc.threads import each, imap

PATIENCE = 30  # seconds, which only a failing test waits


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("count", [0, 1, 2, 500])
def test_each_item_is_worked_on_once(threads, count):
    seen = []
    assert each(lambda item: seen.append(item) or -item, iter(range(count)), threads) == [-i for i in range(count)]
    assert sorted(seen) == list(range(count))


def test_results_are_in_order_though_they_finish_in_reverse():
    done, finished = [threading.Event() for _ in range(4)], []

    def after_the_next(item):
        assert item == 3 or done[item + 1].wait(PATIENCE)
        finished.append(item)
        done[item].set()
        return item

    assert each(after_the_next, range(4), 4) == [0, 1, 2, 3]
    assert finished == [3, 2, 1, 0]


@pytest.mark.parametrize(("threads", "ahead"), [(1, 3), (2, 1), (4, 3)])
def test_only_the_caller_draws_items_and_only_a_few_ahead(threads, ahead):
    drawers = []
    items = (drawers.append(threading.get_ident()) for _ in range(200))
    in_flight = [len(drawers) - taken for taken, _ in enumerate(imap(str, items, threads, ahead))]
    assert len(in_flight) == 200 and max(in_flight) <= ahead * threads + 1
    assert set(drawers) == {threading.get_ident()}


def test_the_error_of_the_earliest_item_is_raised_after_the_results_before_it():
    together, later_failed, started, results = threading.Barrier(3, timeout=PATIENCE), threading.Event(), [], []

    def work(item):
        started.append(item)
        if item < 3:
            together.wait()
        if item == 1:
            assert later_failed.wait(PATIENCE)
            raise KeyError(item)
        if item == 2:
            later_failed.set()
            raise ValueError(item)
        return item

    with pytest.raises(KeyError):
        for result in imap(work, range(1000), 3, ahead=1):
            results.append(result)
    assert results == [0] and max(started) <= 4


def test_an_error_of_the_items_themselves_is_raised():
    with pytest.raises(ZeroDivisionError):
        each(str, (1 / item for item in range(50, -1, -1)), 3)


@pytest.mark.parametrize("ending", ["interrupt", "close"])
def test_a_long_item_is_stopped_and_waited_for(ending):
    caller, running, outcomes, started = threading.get_ident(), threading.Event(), [], []
    together = threading.Barrier(2, timeout=PATIENCE)

    def work(item):
        started.append(item)
        if item < 2:
            together.wait()
        if threading.get_ident() == caller:
            assert running.wait(PATIENCE)
            if ending == "interrupt":
                raise KeyboardInterrupt
        elif item > 0:
            running.set()
            try:
                each(threading.Event().wait, itertools.repeat(0.001, 1000 * PATIENCE), 1)
            except CancelledError:
                outcomes.append("stopped")

    results = imap(work, range(1000), 2)
    if ending == "interrupt":
        with pytest.raises(KeyboardInterrupt):
            list(results)
    else:
        next(results)
        assert running.wait(PATIENCE)
        results.close()
    assert outcomes == ["stopped"] and max(started) <= 7


def test_a_nested_call_runs_in_place():
    together = threading.Barrier(3, timeout=PATIENCE)

    def outer(_):
        together.wait()
        return threading.get_ident(), set(each(inner, range(8), 4))

    def inner(_):
        threading.Event().wait(0.001)  # lets another thread take the next item, if there were one
        return threading.get_ident()

    results = each(outer, range(3), 3)
    assert len({own for own, _ in results}) == 3
    assert all(inners == {own} for own, inners in results)


@pytest.mark.parametrize("mode", ["raise", "ignore"])
def test_every_thread_treats_floating_point_errors_as_the_caller_does(mode):
    together = threading.Barrier(3, timeout=PATIENCE)

    def state(_):
        together.wait()
        return np.geterr()["divide"]

    with np.errstate(divide=mode):
        assert each(state, range(3), 3) == [mode] * 3


def test_callers_share_the_pool_but_not_their_results_or_errors():
    together = threading.Barrier(6, timeout=PATIENCE)

    def call(caller):
        def work(item):
            threading.Event().wait(0.0001)
            return caller, 100 // (caller + abs(item - 50))  # the first caller fails midway

        together.wait()
        return each(work, range(200), 3)

    with ThreadPoolExecutor(6) as callers:
        failed, *others = (callers.submit(call, caller) for caller in range(6))
    assert isinstance(failed.exception(), ZeroDivisionError)
    for caller, future in enumerate(others, 1):
        assert future.result() == [(caller, 100 // (caller + abs(item - 50))) for item in range(200)]
