"""How every kernel is compiled and cached."""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import caching, cgutils, event
from numba.core.runtime import rtsys
from numba.extending import intrinsic


@functools.cache
def _sources_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class _Cache(caching.FunctionCache):
    """Numba's cache, except that damage costs a compilation and an edit to any kernel file is noticed."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return (sig, codegen.magic_tuple(), _sources_digest())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Numba's own method first imports all that compiling needs, which takes a third of a short command.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file may raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):  # the compiled kernel works whether or not it is saved
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, to run without the GIL. Python calls these."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable
        compiled._cache = _Cache(function)
    return compiled


def part(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a piece of a kernel. Only kernels may call it: it has no wrapper for Python, which compiles faster."""
    return numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)(function)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """In a kernel, start to fetch `array[index]` into the cache. The index may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, word = context.make_array(array)(context, builder, arguments[0]).data, ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [address, word(0), word(3), word(1)])  # to read, into every level, as data

    return numba.void(array, numba.uint64), generate


def frozen(array: np.ndarray) -> np.ndarray:
    """A contiguous, read-only view. Numba compiles anew for each layout and flag, so inputs all take this form."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


@contextlib.contextmanager
def on_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` whenever a kernel starts to compile, as opposed to loading from the cache."""

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            notify()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
