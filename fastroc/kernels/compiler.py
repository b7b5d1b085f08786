"""How every kernel is compiled."""

import contextlib
import gc
import math
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic

AHEAD = np.uint64(32)  # rows. A loop that reads at random fetches what the row so far ahead will need


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Compiling makes many objects that live on, and looking among them for garbage takes a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, to run without the GIL. Python calls these.

    A kernel cannot allocate, except through `scratch`. It then needs no reference counts, which are slow to compile.
    """
    return _compiled(function, allocates=False)


def allocating_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `kernel`, for one that needs `np.empty`."""
    return _compiled(function, allocates=True)


def _compiled(function: Callable[..., Any], allocates: bool) -> Callable[..., Any]:
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=allocates)(function)
    if hasattr(compiled, "compile"):  # it is a plain function under NUMBA_DISABLE_JIT
        compiled.compile = _without_garbage_collection()(compiled.compile)
    # The cache builds on private parts of Numba. Should they change, kernels are compiled anew in each process.
    with contextlib.suppress(Exception):
        from fastroc.kernels.cache import attach_cache

        attach_cache(compiled)
    return compiled


def part(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a piece of a kernel. Only kernels may call it: it has no wrapper for Python, which compiles faster."""
    return numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)(function)


def reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `part`, for a loop that only sums. Its terms may be added in any order, so that it can be vectorised.

    The order is fixed when it is compiled, so it depends on the processor, but not on the threads.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(error_model="numpy", fastmath={"reassoc"}, **options)(function)


@intrinsic(prefer_literal=True)
def scratch(_: Any, shape: Any, dtype: Any) -> Any:
    """In a kernel, `np.empty` on the stack. The shape is made of constants, and the array must not be returned."""
    sizes = [size.literal_value for size in (shape if isinstance(shape, numba.types.BaseTuple) else [shape])]
    kind = numba.types.Array(dtype.dtype, len(sizes), "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item, array = context.get_data_type(kind.dtype), context.make_array(kind)(context, builder)
        data, item_bytes = cgutils.alloca_once(builder, item, math.prod(sizes)), context.get_abi_sizeof(item)
        data.align = 64
        strides = [item_bytes * math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
        lengths, steps = ([cgutils.intp_t(number) for number in numbers] for numbers in (sizes, strides))
        context.populate_array(array, data=data, shape=lengths, strides=steps, itemsize=item_bytes, meminfo=None)
        return array._getvalue()

    return kind(shape, dtype), generate


@intrinsic
def as_words(_: Any, array: Any) -> Any:
    """In a kernel, a contiguous array's whole 64-bit words. It compiles much faster than `array.view(np.uint64)`."""
    kind = numba.types.Array(numba.uint64, 1, "C", readonly=not array.mutable, aligned=False)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        items, words = (
            context.make_array(array)(context, builder, arguments[0]),
            context.make_array(kind)(context, builder),
        )
        data, word_bytes = builder.bitcast(items.data, ir.IntType(64).as_pointer()), cgutils.intp_t(8)
        size = builder.udiv(builder.mul(items.nitems, items.itemsize), word_bytes)
        context.populate_array(words, data=data, shape=[size], strides=[word_bytes], itemsize=word_bytes, meminfo=None)
        return words._getvalue()

    return kind(array), generate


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


@intrinsic
def add_vector(_: Any, array: Any, index: Any, values: Any) -> Any:
    """In a kernel, add a tuple of float64 `values` to as many items of `array` from `index` on, in one instruction."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, kind = (
            context.make_array(array)(context, builder, arguments[0]).data,
            ir.VectorType(ir.DoubleType(), len(values)),
        )
        address, added = builder.bitcast(builder.gep(data, [arguments[1]]), kind.as_pointer()), ir.Constant(kind, None)
        for lane in range(len(values)):
            added = builder.insert_element(added, builder.extract_value(arguments[2], lane), ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(address, align=8), added), address, align=8)

    return numba.void(array, numba.uint64, values), generate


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
