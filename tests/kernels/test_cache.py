"""The kernel cache, tried on a copy of its modules with a kernel that compiles quickly."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fastroc import kernels
from fastroc.kernels.cache import KEPT_BUILDS

CALLEE = """
from fastroc.kernels.compiler import part
@part
def factor():
    return {}
"""
KERNEL = """
from fastroc.kernels.callee import factor
from fastroc.kernels.compiler import kernel
@kernel
def scale(number):
    return factor() * number
"""
IMPORT = "from fastroc.kernels.example import scale\n"
PRINT = "print(scale(1), scale(0.25), 'compiled', len(scale.stats.cache_misses))\n"
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\n"
UPGRADE = f"open('fastroc/kernels/callee.py', 'w').write({CALLEE.format(3)!r})\n"


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = Path("fastroc/kernels")
    folder.mkdir(parents=True)
    Path("fastroc/__init__.py").touch()
    for name in ("__init__.py", "cache.py", "compiler.py"):
        shutil.copy(Path(kernels.__file__).with_name(name), folder)
    (folder / "callee.py").write_text(CALLEE.format(2))
    (folder / "example.py").write_text(KERNEL)


def run(program=IMPORT + PRINT, **settings):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").resolve()), "NUMBA_BOUNDSCHECK": "0"} | settings
    done = subprocess.run([sys.executable, "-B", "-c", program], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def entries():
    return sorted(path for path in Path("cache").rglob("*") if path.is_file())


def test_an_entry_is_loaded_only_if_it_is_whole_and_was_saved_for_that_key():
    assert run() == "2 0.5 compiled 2"
    first, second = entries()
    swapped = second.read_bytes(), first.read_bytes()
    first.write_bytes(swapped[0])
    second.write_bytes(swapped[1])
    assert run() == "2 0.5 compiled 2"
    damaged = bytearray(first.read_bytes())
    damaged[len(damaged) // 4] ^= 1
    first.write_bytes(damaged)
    assert run() == "2 0.5 compiled 1"
    assert run(NUMBA_BOUNDSCHECK="1") == "2 0.5 compiled 2"


def test_an_upgrade_of_a_callee_and_a_failed_write():
    assert run() == "2 0.5 compiled 2"
    before = entries()
    assert run(UPGRADE + FULL_DISK + IMPORT + PRINT) == "3 0.75 compiled 2"
    assert entries() == before
    assert run() == "3 0.75 compiled 2"


def test_an_upgrade_under_a_running_program():
    assert run(IMPORT + UPGRADE + PRINT) == "2 0.5 compiled 2"
    assert run() == "3 0.75 compiled 2"
    Path("fastroc/kernels/callee.py").write_text(CALLEE.format(2))
    assert run("import fastroc.kernels.cache\n" + UPGRADE + IMPORT + PRINT) == "3 0.75 compiled 2"


def test_a_named_cache_serves_another_installation_without_being_written_to(monkeypatch):
    cache = str(Path("cache").resolve())
    assert run() == "2 0.5 compiled 2"
    shutil.copytree("fastroc", "elsewhere/fastroc")
    monkeypatch.chdir("elsewhere")
    read_only = "import os, tempfile\nfrom numba.core import caching\nos.makedirs = tempfile.TemporaryFile = None\n"
    assert run(read_only + IMPORT + PRINT, NUMBA_CACHE_DIR=cache) == "2 0.5 compiled 0"


def test_stale_builds_are_removed():
    run()
    folder = entries()[0].parent.parent
    for age in range(KEPT_BUILDS + 3):
        (folder / f"build-{age}").mkdir()
        (folder / f"build-{age}" / "scale.nbc").touch()
        os.utime(folder / f"build-{age}", (1000 - age, 1000 - age))
    (folder / "example.scale-4.py311.nbi").touch()
    run(UPGRADE + IMPORT + PRINT)
    kept = {path.name for path in folder.iterdir()}
    assert len(kept) == KEPT_BUILDS and {f"build-{age}" for age in range(KEPT_BUILDS - 2)} < kept


@pytest.mark.parametrize(
    "change",
    [
        "caching.NullCache.save_overload = lambda self, sig, data, more=None: None",
        "from numba.core.compiler import CompileResult; del CompileResult._reduce",
        "caching.NullCache.load_overload = lambda self, sig, context, flags=None: None",
    ],
)
def test_kernels_run_without_a_cache_if_numba_changes(change):
    assert run(f"from numba.core import caching, registry\n{change}\n" + IMPORT + PRINT) == "2 0.5 compiled 2"
    assert not entries()
