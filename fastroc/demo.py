"""A synthetic click log, for `fastroc demo`."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastroc.threads import stretches

LABEL, SCORE = "clicked", "p"  # the names of the log's two columns
_SCHEMA = pa.schema({LABEL: pa.int8(), SCORE: pa.float32()})
_ROWS_PER_GROUP = 500_000  # the log is drawn one Parquet row group at a time, so that any size fits in memory
# The scores' logits are normal. With these parameters about one row in five is a click, and the AUC is near 0.86.
_LOGIT_MEAN, _LOGIT_SD = -2, 1.9


def write_log(path: Path, rows: int, seed: int = 0) -> None:
    """Write a Parquet file of a model's probabilities, and of clicks drawn with exactly those probabilities."""
    rng = np.random.default_rng(seed)
    with pq.ParquetWriter(path, _SCHEMA, compression="none", use_dictionary=[LABEL], write_statistics=False) as writer:
        for row_group in stretches(rows, _ROWS_PER_GROUP):
            size = row_group.stop - row_group.start
            logit = _LOGIT_MEAN + _LOGIT_SD * rng.standard_normal(size, np.float32)
            score = 1 / (1 + np.exp(-logit))
            clicked = rng.random(size, np.float32) < score
            columns = [_to_arrow(clicked.view(np.int8)), _to_arrow(score)]
            writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=_SCHEMA))


def _to_arrow(values: np.ndarray) -> pa.Array:
    """Wrap a NumPy array without `pa.array`, which imports pandas. That import takes longer than writing the log."""
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])
