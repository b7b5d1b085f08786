"""Values that are costly to read and too large to pickle, kept once in each process that needs them."""

import functools
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class ProcessCache(Generic[Value]):
    """The values of the latest `size` keys. Threads that ask for one key wait for the first of them to compute it.

    A Dask worker gets a new copy of a fragment with each task. The copies carry one key, and so share one value.
    """

    def __init__(self, size: int) -> None:
        self._entry = functools.lru_cache(maxsize=size)(self._new_entry)

    def _new_entry(self, key: int) -> tuple[threading.Lock, list[Value]]:
        return threading.Lock(), []

    def get(self, key: int, compute: Callable[[], Value]) -> Value:
        lock, values = self._entry(key)
        with lock:
            if not values:
                values.append(compute())
        return values[0]
