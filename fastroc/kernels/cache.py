"""Keeps compiled kernels on disk, in one file for each kernel and combination of argument types.

Numba's own cache is not safe to use. Its index points to numbered files and nothing checks what they hold, so a failed
write or two first runs at once can make it load code for other types. It also misses edits to a callee in another file.

Here a file is named after its whole key, appears by an atomic rename, and starts with a checksum of the key and the
contents. There is no index. Whatever goes wrong costs a compilation, and never gives other code.
"""

import contextlib
import functools
import hashlib
import inspect
import pickle
import shutil
import sys
import uuid
from collections.abc import Callable
from pathlib import Path

import llvmlite
import numba
import numpy as np
from numba.core import caching, serialize
from numba.core.base import BaseContext
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

KEPT_BUILDS = 8  # environments may share a folder, so a build that is not this one may still be in use
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# The settings of Numba that change the machine code.
_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT", "DEBUG_JIT", "DEBUG_NRT")

ArgumentTypes = tuple[numba.types.Type, ...]


def _read_sources() -> list[bytes]:
    return [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]


# Read on import, not on first use: by then an upgrade may have replaced the files of the code that is running.
_SOURCES = _read_sources()
# A build is one version of all the kernels and of all that compiles them. Each has a folder of its own.
_VERSIONS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
_BUILD = hashlib.sha256(b"\0".join([repr(_VERSIONS).encode(), *_SOURCES])).hexdigest()


class KernelCache(caching.NullCache):
    """The compiled versions of one kernel. Numba's dispatcher calls `load_overload` and `save_overload`."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function

    def load_overload(self, sig: ArgumentTypes, target_context: BaseContext) -> CompileResult | None:
        try:
            key = self._key(sig, target_context.codegen())
            contents = self._path(key).read_bytes()
            checksum, pickled = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
            if checksum != _checksum(key, pickled):
                return None
            saved_types, compiled = pickle.loads(pickled)
            if saved_types != sig:  # the key has only the types' names, which two named tuples may share
                return None
            # Numba's own cache first imports all that compiling needs, which takes a third of a short command.
            rtsys.initialize(target_context)
            return CompileResult._rebuild(target_context, *compiled)
        except Exception:  # there is no such file or no writable folder, or Numba's internals have changed
            return None

    def save_overload(self, sig: ArgumentTypes, cres: CompileResult) -> None:
        with contextlib.suppress(Exception):  # the compiled kernel works whether or not it is saved
            if cres.library.has_dynamic_globals:  # addresses in this process
                return
            key = self._key(sig, cres.codegen)
            path, pickled = self._path(key), serialize.dumps((sig, cres._reduce()))
            path.parent.mkdir(parents=True, exist_ok=True)
            _remove_stale_builds(path.parent)
            _write_atomically(path, _checksum(key, pickled) + pickled)

    @functools.cached_property
    def _folder(self) -> str:
        """The folder that the user named, or else a writable one that Numba finds. Raises if there is none.

        A named one may be read-only, and serves wherever fastroc is installed, as an image or a CI cache needs.
        """
        if numba.config.CACHE_DIR:
            return str(Path(numba.config.CACHE_DIR, "fastroc"))
        return caching.CompileResultCacheImpl(self._function).locator.get_cache_path()

    def _key(self, argument_types: ArgumentTypes, codegen: Codegen) -> bytes:
        """Everything that the machine code depends on."""
        kernel = (self._function.__module__, self._function.__qualname__, self._function.__code__.co_firstlineno)
        settings = [getattr(numba.config, name, None) for name in _SETTINGS]
        return repr((_BUILD, kernel, list(map(str, argument_types)), codegen.magic_tuple(), settings)).encode()

    def _path(self, key: bytes) -> Path:
        name = f"{self._function.__name__}-{hashlib.sha256(key).hexdigest()[:32]}.nbc"
        return Path(self._folder, f"build-{_BUILD[:16]}", name)


def attach_cache(dispatcher: Dispatcher) -> None:
    """Make a kernel load from the cache and save to it, unless its key could not tell it from other code."""
    function = dispatcher.py_func
    if function.__closure__ is None and _is_part_of_build(function.__module__) and _has_known_interface():
        dispatcher._cache = KernelCache(function)


@functools.cache
def _is_part_of_build(module: str) -> bool:
    """Whether a module that is being imported comes from the sources that `_BUILD` was computed from."""
    return module.startswith(f"{__package__}.") and bool(_SOURCES) and _read_sources() == _SOURCES


@functools.cache
def _has_known_interface() -> bool:
    """Whether Numba calls a cache with the arguments that `KernelCache` takes."""

    def parameters(cache: type) -> list[list[str]]:
        return [list(inspect.signature(getattr(cache, name)).parameters) for name in ("load_overload", "save_overload")]

    return parameters(caching.NullCache) == parameters(KernelCache)


def _checksum(key: bytes, pickled: bytes) -> bytes:
    return hashlib.sha256(key + pickled).digest()


def _write_atomically(path: Path, contents: bytes) -> None:
    draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(contents)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _remove_stale_builds(current: Path) -> None:
    """Keep only the builds that were written to last. Files in Numba's own format, which nothing reads, go too."""
    with contextlib.suppress(OSError):  # another process may be removing them as well
        others = [folder for folder in current.parent.glob("build-*") if folder != current]
        others.sort(key=lambda folder: folder.stat().st_mtime, reverse=True)
        for folder in others[KEPT_BUILDS - 1 :]:
            shutil.rmtree(folder, ignore_errors=True)
        for path in current.parent.glob("*.nb[ic]"):
            path.unlink()
