"""All of an engine's state, as JSON and named arrays.

The head, which is everything upstream of the blocks, is captured at one position of the stream. Each block is captured
later, at its own. That works because nothing upstream ever reads a block: recovery replays the stream from the head's
position, and so repeats every allocation, while each block skips the entries that it has already seen.
"""

from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidegauge.config import Config
from tidegauge.engine.block import Block
from tidegauge.engine.codec import decode_series, encode_series, engine_keys
from tidegauge.engine.engine import Engine
from tidegauge.engine.settings import Layout
from tidegauge.engine.vocabulary import Refusal

Arrays = dict[str, NDArray[Any]]

SERIES_PER_LINE = 1000  # encoding one line holds the interpreter's lock


class Interrupted(Exception):
    """A reload moved series between blocks, so the blocks no longer fit the head. Take a new snapshot."""


class Snapshot:
    """Make it, and call `block`, on the engine's thread. `head` does the slow work, and may run on any."""

    def __init__(self, engine: Engine) -> None:
        self._registry = registry = engine.registry
        self._moves, self._blocks = registry.moves, dict(registry.blocks)
        self.position = engine.position
        self.blocks = sorted(self._blocks)
        self._config = engine.config
        meta, self._arrays, self._series = registry.export()
        self._meta = {
            "position": engine.position,
            "clock": engine.clock,
            "judged": engine.judged,
            "refused": engine.refused,
            "blocks": [
                {"number": number, "rows": len(block.ids), "layout": asdict(block.layout)}
                for number, block in self._blocks.items()
            ],
            **meta,
        }

    def head(self) -> tuple[dict[str, Any], Arrays]:
        arrays = dict(self._arrays)
        for name, by_id in self._series.items():
            ids, series = np.fromiter(by_id, np.int32, len(by_id)), list(by_id.values())
            lines = (encode_series(series[at : at + SERIES_PER_LINE]) for at in range(0, len(ids), SERIES_PER_LINE))
            arrays[f"{name}_ids"], arrays[f"{name}_names"] = ids, np.frombuffer(b"\n".join(lines), np.uint8)
        return {**self._meta, "config": engine_keys(self._config)}, arrays

    def block(self, number: int) -> tuple[int, Arrays]:
        """The block's position, and views of its arrays up to the last row in use. They last until the next entry."""
        if self._registry.moves != self._moves:
            raise Interrupted
        block = self._blocks[number]
        used = int(np.flatnonzero(block.ids >= 0).max(initial=-1)) + 1
        position = max(block.position, self._registry.position)
        return position, {name: array[:used] for name, array in block.arrays.items()}


def restore(config: Config, meta: dict[str, Any], arrays: Arrays, *, details: bool = False, threads: int = 1) -> Engine:
    """An engine with the head's state and rules, whose blocks await their `arrays` and their `position`.

    Apply `Reconfigure` once the stream has been replayed.
    """
    saved = Config.model_validate(meta["config"])
    limits = config.limits.model_copy(update={"max_series": saved.limits.max_series})
    sections = {"timezone": saved.timezone, "series": saved.series, "rules": saved.rules, "limits": limits}
    engine = Engine(config.model_copy(update=sections), details=details, threads=threads)
    registry = engine.registry
    registry.position, engine.clock, engine.judged = meta["position"], meta["clock"], meta["judged"]
    engine.refusals[:] = [meta["refused"].get(reason.word, 0) for reason in Refusal]

    series = {}
    for name in (name.removesuffix("_names") for name in arrays if name.endswith("_names")):
        names = [one for line in arrays[f"{name}_names"].tobytes().splitlines() for one in decode_series(line)]
        series[name] = dict(zip(arrays[f"{name}_ids"].tolist(), names, strict=True))
    registry.load(meta, arrays, series)

    registry.blocks = {one["number"]: Block(Layout(**one["layout"]), one["rows"]) for one in meta["blocks"]}
    ids = registry.ids()
    for number, rows, places in registry.locate(ids):
        registry.blocks[number].ids[rows] = ids[places]
    return engine
