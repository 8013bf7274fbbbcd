"""Render many lines of text at once, with no Python for each."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def respelled(cells: pa.Array, spell: Callable[[str], str]) -> pa.Array:
    """Apply `spell` once to each distinct text."""
    encoded = cells.dictionary_encode()
    used, places = np.unique(encoded.indices.fill_null(-1).to_numpy(), return_inverse=True)
    texts = encoded.dictionary.take(pa.array(used, mask=used < 0)).to_pylist()
    return pa.array([None if text is None else spell(text) for text in texts], pa.string()).take(places)


def lines(*parts: pa.Array | str, missing: str | None = None) -> pa.Buffer:
    """The parts of each row joined. A missing part becomes `missing`; without that, its line is left out."""
    handling = {} if missing is None else {"null_handling": "replace", "null_replacement": missing}
    joined = pc.binary_join_element_wise(*parts, "\n", "", **handling)
    _, ends, text = joined.buffers()
    return (text or pa.py_buffer(b""))[: int(np.frombuffer(ends, np.int32)[len(joined)])]
