"""A synthetic click log, for `fastroc demo`."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastroc.threads import stretches

LABEL, SCORE = "clicked", "p"
_ROW_GROUP = 500_000
_SCHEMA = pa.schema({LABEL: pa.int8(), SCORE: pa.float32()})


def write_log(path: Path, rows: int, seed: int = 0) -> None:
    """Write a calibrated model's probabilities and the clicks that followed: about one row in five, AUC near 0.86."""
    rng = np.random.default_rng(seed)
    with pq.ParquetWriter(path, _SCHEMA, compression="none", use_dictionary=[LABEL], write_statistics=False) as writer:
        for part in stretches(rows, _ROW_GROUP):
            size = part.stop - part.start
            score = 1 / (1 + np.exp(2 - 1.9 * rng.standard_normal(size, np.float32)))
            clicked = rng.random(size, np.float32) < score
            # From buffers, since `pa.array` would spend longer on importing pandas than this takes.
            columns = [
                pa.Array.from_buffers(field.type, size, [None, pa.py_buffer(values)])
                for field, values in zip(_SCHEMA, (clicked.view(np.int8), score), strict=True)
            ]
            writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=_SCHEMA))
