"""Runs the kernels over batches: on threads, past the memory limit, and on Dask."""
