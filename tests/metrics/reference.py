"""The comparison of a call with the same call in scikit-learn."""

import warnings

import numpy as np
from sklearn import metrics as sk

from fastroc import metrics as ours


def outcome(module, name, args, options):
    """The result or the refusal, and the categories of the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = getattr(module, name)(*args, **options)
        except ValueError as error:
            result = error
    return result, {warning.category for warning in caught}


def assert_same(mine, theirs, rtol=1e-9):
    assert type(mine) is type(theirs) or (type(theirs) is int and mine == theirs), (mine, theirs)
    if isinstance(theirs, dict):
        assert list(mine) == list(theirs)
        assert_same(tuple(mine.values()), tuple(theirs.values()), rtol)
    elif isinstance(theirs, tuple):
        for one, other in zip(mine, theirs, strict=True):
            assert_same(one, other, rtol)
    elif isinstance(theirs, str) or theirs is None:
        assert mine == theirs
    else:
        if isinstance(theirs, np.ndarray):
            assert (mine.shape, mine.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(np.asarray(mine, float), np.asarray(theirs, float), rtol=rtol, atol=rtol / 100)


def assert_agrees(name, *args, rtol=1e-9, **options):
    """Both refuse the call, or both give the same result with the same kinds of warning."""
    (mine, my_warnings), (theirs, their_warnings) = (outcome(module, name, args, options) for module in (ours, sk))
    if isinstance(theirs, ValueError):
        assert isinstance(mine, ValueError), (mine, theirs)
    else:
        assert_same(mine, theirs, rtol)
        assert my_warnings == their_warnings
