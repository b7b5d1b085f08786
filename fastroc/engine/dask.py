"""The backend that runs tasks on a Dask cluster. Rows pass only between workers, and sums reach the client."""

import contextlib
import types
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Generic

from fastroc.engine import memory, progress
from fastroc.engine.backend import Reference, Result
from fastroc.errors import InputError, quoted

if TYPE_CHECKING:
    from distributed import Client, Future

INSTALL = 'Running on Dask needs the extra "dask". In the folder that you installed fastroc from: pip install ".[dask]"'
WORKER_PATIENCE = 600  # seconds to wait for a first worker, which a batch system or an adaptive cluster may start late


def _distributed() -> types.ModuleType:
    try:
        import distributed
    except ImportError as error:
        raise InputError(INSTALL) from error
    return distributed


@contextlib.contextmanager
def connect(address: str) -> Iterator["Client"]:
    """A client of the scheduler at this address."""
    try:
        client = _distributed().Client(address, timeout=10)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {quoted(address)}. Start one with `dask scheduler`.") from error
    with client:
        yield client


def check_client(client: object) -> None:
    if not isinstance(client, _distributed().Client):
        raise InputError(f"client must be a dask.distributed.Client, but is {quoted(client)}.")


class _Opaque(Generic[Result]):
    """Hides a value from Dask, which would otherwise search it for futures and take it apart.

    Calling it returns itself, so submitting it as a task puts it on the cluster.
    """

    def __init__(self, value: Result) -> None:
        self.value = value

    def __call__(self) -> "_Opaque[Result]":
        return self


class DaskBackend:
    """A `Backend` whose references are Dask futures. Creating it waits for a first worker.

    Every stored value is the result of a task, so Dask can compute again whatever a lost worker held.
    """

    def __init__(self, client: "Client") -> None:
        self._client = client
        progress.stage("Waiting for a Dask worker")
        try:
            # A task, unlike waiting, makes an adaptive cluster start a worker.
            process_limit = client.submit(memory.default_limit, pure=False).result(timeout=WORKER_PATIENCE)
        except TimeoutError:
            raise InputError(
                f"No worker joined the Dask cluster in {WORKER_PATIENCE} seconds. Start one with `dask worker`."
            ) from None
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        self.threads = max(sum(worker["nthreads"] for worker in workers), 1)
        self._threads_per_worker = max((worker["nthreads"] for worker in workers), default=1)
        limits = [worker["memory_limit"] // 2 for worker in workers if worker["memory_limit"]]
        self._default_limit = min(limits, default=process_limit)

    def task_bytes(self, memory_limit: int | None) -> int:
        """The bytes that one task may use, where `memory_limit` is for each worker."""
        return (memory_limit or self._default_limit) // (2 * self._threads_per_worker)

    def gather(self, function: Callable[..., Result], calls: Sequence[tuple], rows: Sequence[int]) -> Iterator[Result]:
        return self._results(self._submit(function, calls), rows)

    def store_parts(
        self, function: Callable[..., tuple[Result, Sequence]], calls: Sequence[tuple], rows: Sequence[int], parts: int
    ) -> Iterator[tuple[Result, list[Reference]]]:
        wholes = self._submit(function, calls)
        small = self._client.map(_small_result, wholes, pure=False)
        large = self._client.map(
            _part, [whole for whole in wholes for _ in range(parts)], [*range(parts)] * len(wholes), pure=False
        )
        references = [large[start : start + parts] for start in range(0, len(large), parts)]
        return zip(self._results(small, rows), references, strict=True)

    def _submit(self, function: Callable[..., object], calls: Sequence[tuple]) -> list["Future"]:
        shared = self._client.submit(_Opaque(function), pure=False)  # sent once, however many tasks use it
        return self._client.map(_task, [shared] * len(calls), *zip(*calls, strict=True), pure=False) if calls else []

    def _results(self, futures: list["Future"], rows: Sequence[int]) -> Iterator:
        """Yield the futures' results in order, releasing each future. If the caller stops early, cancel the rest."""
        try:
            for index, done in enumerate(rows):
                result, futures[index] = futures[index].result(), None
                progress.advance(done)
                yield result
        finally:
            if waiting := [future for future in futures if future is not None]:
                self._client.cancel(waiting)


def _task(function: _Opaque[Callable[..., Result]], *arguments: object) -> Result:
    return function.value(*arguments)


def _small_result(whole: tuple[Result, Sequence]) -> Result:
    return whole[0]


def _part(whole: tuple[object, Sequence[Result]], index: int) -> Result:
    return whole[1][index]
