"""Render many lines of text at once, with no Python for each."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def lines(*parts: pa.Array | str, missing: str | None = None) -> pa.Buffer:
    """The parts of each row joined. A missing part becomes `missing`; without that, its line is left out."""
    handling = {} if missing is None else {"null_handling": "replace", "null_replacement": missing}
    joined = pc.binary_join_element_wise(*parts, "\n", "", **handling)
    _, ends, text = joined.buffers()
    return (text or pa.py_buffer(b""))[: int(np.frombuffer(ends, np.int32)[len(joined)])]
