"""Compiled loops over plain arrays. This package is the only importer of Numba."""
