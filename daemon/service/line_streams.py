"""Ingest lines from a source that has nobody to reply to: it waits when the daemon is busy, and logs what is wrong."""

from collections.abc import Callable

from tidegauge.errors import InputError
from tidegauge.service.decoding import Decoding, summary
from tidegauge.service.door import Door
from tidegauge.sources.decoded import Decoded
from tidegauge.sources.lines import MAX_LINE_BYTES, Whole


class LineStream:
    def __init__(self, door: Door, protocol: str, decode: Callable[[Whole], Decoded]) -> None:
        self._door, self._protocol, self._decode = door, protocol, decode
        self._decoding = Decoding(protocol)

    async def ingest(self, lines: Whole, origin: str) -> None:
        door = self._door
        if lines.follow_long_line:
            door.dropped["malformed"] += 1
            self._warn(origin, f"line {lines.number - 1} is longer than the limit of {MAX_LINE_BYTES} bytes")
        if not lines.text:
            return
        try:
            decoded = await self._decoding.run(len(lines.text), lambda: self._decode(lines))
        except InputError as error:
            door.dropped["malformed"] += lines.text.count(b"\n")
            self._warn(origin, str(error))
        else:
            if problems := await door.ingest(decoded, wait=True):
                self._warn(origin, summary(decoded, problems))

    def _warn(self, origin: str, message: str) -> None:
        self._door.failures.warn(self._protocol, f"Refused samples from {origin}: {message}")
