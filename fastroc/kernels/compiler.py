"""How every kernel is compiled."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, to run without the GIL. Python calls these."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    # The cache builds on private parts of Numba. Should they change, kernels are compiled anew in each process.
    with contextlib.suppress(Exception):
        from fastroc.kernels.cache import attach_cache

        attach_cache(compiled)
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
