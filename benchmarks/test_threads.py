"""`threads.each`, in which the caller works too, beside a plain `ThreadPoolExecutor`, as the engine's only change."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import fastroc as fr
from benchmarks import logs
from benchmarks.conftest import race
from fastroc import threads


@pytest.mark.parametrize("rows", [10**5, 10**6, 10**7])
def test_beside_the_executor(monkeypatch, rows):
    (y, s), own_imap, plain = logs.binary(rows), threads.imap, []

    def imap(function, items, count, *ahead):
        if not plain:
            return own_imap(function, items, count, *ahead)
        items = list(items)
        return (result for result in (pool.map if count > 1 and len(items) > 1 else map)(function, items))

    def auc(with_executor):
        plain[:] = [True] if with_executor else []
        return fr.evaluate(label=y, score=s, metrics=["auc"])["auc"].value

    auc(False)
    for name, module in list(sys.modules.items()):
        if name.startswith("fastroc") and getattr(module, "imap", None) is own_imap:
            monkeypatch.setattr(module, "imap", imap)
    with ThreadPoolExecutor(threads.usable_cores()) as pool:
        race(f"AUC with its interval, {rows:,}", lambda: auc(False), {"ThreadPoolExecutor": lambda: auc(True)}, 1)
