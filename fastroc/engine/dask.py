"""The backend that runs tasks on a Dask cluster. Parts pass between workers, and only sums reach the client."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fastroc.engine import progress
from fastroc.errors import InputError, quoted

INSTALL = 'Running on Dask needs the extra "dask". In the folder that you installed fastroc from: pip install ".[dask]"'


def _distributed() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise InputError(INSTALL) from error
    return distributed


@contextlib.contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of the scheduler at this address."""
    try:
        client = _distributed().Client(address, timeout=10)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {quoted(address)}. Start one with `dask scheduler`.") from error
    with client:
        yield client


def check_client(client: Any) -> None:
    if not isinstance(client, _distributed().Client):
        raise InputError(f"client must be a dask.distributed.Client, but is {quoted(client)}.")


class _Opaque:
    """Hides a value from Dask, which would otherwise search it for futures and take it apart."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> "_Opaque":
        return self


class Cluster:
    """Every value is the result of a task, so Dask can compute again whatever a lost worker held."""

    def __init__(self, client: Any) -> None:
        self._client = client
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        self.threads = max(sum(worker["nthreads"] for worker in workers), 1)
        self._per_worker = max((worker["nthreads"] for worker in workers), default=1)
        self._memory = min((worker["memory_limit"] for worker in workers if worker["memory_limit"]), default=None)

    def room(self, memory_limit: int | None, fallback: int) -> int:
        """The bytes that one task may use, where `memory_limit` is for each worker."""
        return (memory_limit or (self._memory // 2 if self._memory else fallback)) // (2 * self._per_worker)

    def gather(self, function: Callable[..., Any], calls: Sequence[tuple], rows: Sequence[int]) -> Iterator[Any]:
        return self._results(self._submit(function, calls), rows)

    def deal(
        self, function: Callable[..., tuple[Any, list[Any]]], calls: Sequence[tuple], rows: Sequence[int], hands: int
    ) -> tuple[list[Any], list[list[Any]]]:
        wholes = self._submit(function, calls)
        small = self._client.map(_result, wholes, pure=False)
        parts = self._client.map(
            _part, [whole for whole in wholes for _ in range(hands)], [*range(hands)] * len(wholes), pure=False
        )
        del wholes
        return list(self._results(small, rows)), [parts[at : at + hands] for at in range(0, len(parts), hands)]

    def _submit(self, function: Callable[..., Any], calls: Sequence[tuple]) -> list[Any]:
        shared = self._client.submit(_Opaque(function), pure=False)  # sent once, however many tasks use it
        return self._client.map(_task, [shared] * len(calls), *zip(*calls, strict=True), pure=False) if calls else []

    def _results(self, futures: list[Any], rows: Sequence[int]) -> Iterator[Any]:
        try:
            for index, done in enumerate(rows):
                result, futures[index] = futures[index].result(), None
                progress.advance(done)
                yield result
        finally:
            if waiting := [future for future in futures if future is not None]:
                self._client.cancel(waiting)


def _task(function: _Opaque, *arguments: Any) -> Any:
    return function.value(*arguments)


def _result(whole: tuple[Any, list[Any]]) -> Any:
    return whole[0]


def _part(whole: tuple[Any, list[Any]], hand: int) -> Any:
    return whole[1][hand]
