"""The forms that a column takes on its way into a batch.

The aliases are strings, so that PyArrow is imported only by a job that has Arrow data.
"""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

    from fastroc.inputs.categorical import Categorical

# A NumPy array of one or two dimensions, which may be masked, or an Arrow column.
ArrayColumn: TypeAlias = "np.ndarray | pa.Array | pa.ChunkedArray"

# A column as a loader has read it, before any check. The cells of text files and the names of folders come coded.
RawColumn: TypeAlias = "np.ndarray | pa.Array | pa.ChunkedArray | Categorical"
