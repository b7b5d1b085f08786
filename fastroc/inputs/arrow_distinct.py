"""The distinct values of an Arrow array, of which there may be millions, and hashes of texts.

Arrow's hash table waits for memory at every row once it outgrows the cache. So long columns of text are coded by
kernels, which fetch ahead.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastroc.inputs import arrow
from fastroc.kernels import hashing as kernels
from fastroc.kernels.columns import overlapping_words
from fastroc.kernels.compiler import frozen

MANY_TEXTS = 2**15  # from here on, the kernels are the faster
FIRST_CAPACITY, GROWTH = 2**17, 8  # of the hash table. If it fills up, that mostly happens within the first rows


def distinct(array: pa.Array, *, sort: bool) -> tuple[np.ndarray, np.ndarray | pa.Array]:
    """Each row's code, and the distinct values that the codes index, of which one may be null.

    The values are sorted if `sort` is set or they are exact numbers, and are otherwise in the order of first
    occurrence.
    """
    if pa.types.is_null(array.type):
        return np.zeros(len(array), np.int32), array.dictionary_encode(null_encoding="encode").dictionary
    codes, values = _coded(array)
    if sort or arrow.type_kind(array.type) in ("bool", "integer") or pa.types.is_decimal(array.type):
        order = arrow.to_numpy(pc.array_sort_indices(values))
        rank = np.empty(len(order), np.int32)
        rank[order] = np.arange(len(order))
        codes, values = rank[codes], arrow.take(values, order)
    return codes, arrow.as_values(values)


def _coded(array: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each row's code, and the distinct values in the order in which they first occur."""
    suits_kernels = len(array) >= MANY_TEXTS and array.type in (pa.string(), arrow.TEXT) and not array.null_count
    if suits_kernels and (coded := code_texts(array)):
        return coded
    hashed = array.dictionary_encode(null_encoding="encode")
    return arrow.to_numpy(hashed.indices), hashed.dictionary


def hash_texts(texts: pa.Array) -> np.ndarray:
    """Each text's hash, as int64. A null gets any number."""
    hashes = np.empty(len(texts), np.uint64)
    if len(texts):
        kernels.hash_texts(*_words_and_offsets(arrow.without_views(texts)), hashes)
    return hashes.view(np.int64)


def code_texts(texts: pa.Array) -> tuple[np.ndarray, pa.Array] | None:
    """Each row's code, and the distinct texts in the order in which they first occur. None if two share a hash.

    The array has offsets, and no nulls.
    """
    hashes, codes, capacity, count = frozen(hash_texts(texts)), np.empty(len(texts), np.int32), FIRST_CAPACITY, -1
    while count < 0:
        room = min(capacity, len(texts))
        count = kernels.number_keys(hashes, kernels.empty_slots(room), np.empty(room, np.int64), 0, codes)
        capacity *= GROWTH
    firsts = np.empty(count + 1, np.int64)
    kernels.find_firsts(codes, firsts)
    values = arrow.take(texts, firsts[:count])
    return (codes, values) if texts_equal(texts, values, codes).all() else None


def texts_equal(texts: pa.Array, values: pa.Array, indexes: np.ndarray) -> np.ndarray:
    """Whether each text is the value at its int32 index. Both arrays have offsets. A null gets any answer."""
    equal = np.empty(len(texts), bool)
    if len(texts):
        kernels.match_texts(*_words_and_offsets(texts), frozen(indexes), *_words_and_offsets(values), equal)
    return equal


def _words_and_offsets(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Texts as kernels take them."""
    data = texts.buffers()[2]
    if data is None or len(data) < 8:  # they read 8 bytes at a time
        data = bytes(data or b"").ljust(8)
    return overlapping_words(data), frozen(arrow.text_offsets(texts).astype(np.int64, copy=False))
