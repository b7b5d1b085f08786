"""NumPy's `.npz` and `.npy`."""

import contextlib
import io
import random

import numpy as np
import pytest

from fastroc import InputError
from fastroc.inputs.source import column_names

Y, S = np.array([1, 0]), np.array([0.5, 0.25], ">f4")
P = np.asfortranarray([[0.25, 0.75], [1, 0]])


def saved(save, *arrays, **named):
    save(content := io.BytesIO(), *arrays, **named)
    return content.getvalue()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive(read, tmp_path, save):
    content = saved(save, y=Y, s=S[:, None], p=P, k=["a", "b"], epoch=3, notes=np.array([{}]), names=["x"] * 3)
    log = read(content, "a.npz", score=["s", "p.1"], by="k", batch_rows=1)
    assert (log.label, log.scores, log.by) == ([1, 0], [[0.5, 0.25], [0.75, 0]], [["a", "b"]])
    assert read(content, "a.npz", score=None, proba="p").probas == [P.tolist()]
    assert " ".join(column_names(tmp_path / "a.npz").values()) == "integer number list text other other text"
    for options, cause in [({"by": "names"}, "differ in length"), ({"score": "z"}, "no column 'z'")]:
        with pytest.raises(InputError, match=cause):
            read(content, "a.npz", **options)


def test_one_array(read):
    assert read(saved(np.save, np.rec.fromarrays([Y, S], names="y,s")), "a.npy").scores == [[0.5, 0.25]]
    plain = saved(np.save, np.c_[Y, P])
    assert read(plain, "a.npy", label="1", score="3").scores == [[0.75, 0]]
    with pytest.raises(InputError, match="which class"):
        read(plain, "a.npy", label="1", score=None, proba=["2", "3"])


class Trap:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


def test_nothing_is_unpickled(read):
    traps = np.array([Trap(), Trap()])
    for name, content in {"a.npz": saved(np.savez, y=Y, s=traps), "a.npy": saved(np.save, traps)}.items():
        with pytest.raises(InputError, match="never unpickled"):
            read(content, name)
    with pytest.raises(InputError, match="corrupt"):
        read(traps.dumps(), "a.npy")


def test_an_oversized_header_is_not_taken_for_pickles(read):
    wide = np.zeros(2, [(f"column_{place}", "f8") for place in range(1000)])
    with pytest.raises(InputError, match="Header info length"):
        read(saved(np.save, wide), "a.npy")


def test_the_limit_counts_the_arrays_in_use(read, monkeypatch):
    monkeypatch.setattr("fastroc.inputs.files.numpy_files.MOST_BYTES", 2**20)
    large = np.zeros((2, 2**17))
    content = saved(np.savez_compressed, y=Y, s=S, large=large)
    assert read(content, "a.npz").label == [1, 0]
    for name, refused in {"a.npz": content, "a.npy": saved(np.save, large)}.items():
        with pytest.raises(InputError, match="limit of 1 MiB"):
            read(refused, name, score="large")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damage_gives_the_result_or_an_input_error(read, save):
    content, rng = saved(save, y=Y, s=S), random.Random(0)
    for place in range(0, len(content), 2):
        with pytest.raises(InputError):
            read(content[:place], "a.npz")
        with contextlib.suppress(InputError):
            damaged = content[:place] + bytes([rng.randrange(256)]) + content[place + 1 :]
            assert read(damaged, "a.npz").scores == [[0.5, 0.25]]
