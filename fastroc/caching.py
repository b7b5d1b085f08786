"""A `cached_property` without a lock.

Python 3.11's takes one lock for all instances of a class. Threads that work on different objects then wait for each
other, and a small report spends a twentieth of its time on it. From Python 3.12 on, the standard one is like this.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property:
        """A method that is read as an attribute, and called only the first time."""

        def __init__(self, method: Callable[[object], object]) -> None:
            self._method, self.__doc__ = method, method.__doc__

        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return self
            value = vars(instance)[self._method.__name__] = self._method(instance)
            return value


__all__ = ["cached_property"]
