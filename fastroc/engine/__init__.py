"""Tallies and ranks the rows of a log: on threads, past the memory limit, and on Dask. It knows no metric.

To read it, follow the rows:

- The first pass is `scan`, or `dask_scan`. It builds a `profile`, and keeps the rows in a `log` for later passes.
- A tally pass is `counting`, which fills a `tally`. `grouping` reads that by slice and fold.
- A ranking is defined in `steps`, which also explains its terms. `ranking` chooses how to make one in memory: by
  counting, `lookup` or `sorting`. Past the memory limit, `buckets` first cuts it into parts that fit.
- What does not fit in memory is kept by a `backend`: `spill` or `dask`.
"""
