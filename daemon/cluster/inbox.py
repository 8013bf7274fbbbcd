"""Reads the bulletins of all the partitions from the desk's topic."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from confluent_kafka import KafkaError, TopicPartition

from tidegauge import kafka_clients
from tidegauge.cluster.bulletin import Bulletin, decode
from tidegauge.cluster.node import Node
from tidegauge.cluster.parcels import Unpacker

PARCELS_AT_ONCE = 200
WAIT_SECONDS = 0.25
_TUNING = {
    "fetch.wait.max.ms": 250,
    "fetch.min.bytes": 2**18,
    "queued.max.messages.kbytes": 16_384,
    "reconnect.backoff.max.ms": 1000,
}
_RELIED_ON = {"enable.partition.eof": True, "auto.offset.reset": "earliest"}


class Inbox:
    """Use with `async with`. It joins no group: who may read is decided by who owns partition 0."""

    def __init__(self, node: Node, offset: int) -> None:
        self.caught_up = False
        """Whether it has reached the end of the topic once."""
        self.skipped = False
        """Set when the topic did not have the next message: it has expired, or the topic has been replaced."""
        self._cluster, self._failures, self._unpacker = node.cluster, node.failures, Unpacker(node.key, offset)
        self._consumer = kafka_clients.consumer(node.cluster, node.cluster.topic, _TUNING, _RELIED_ON)
        self._consumer.assign([TopicPartition(node.cluster.events_topic, 0, offset)])
        self._thread = ThreadPoolExecutor(1, "inbox")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._thread.submit(self._consumer.close)
        self._thread.shutdown(wait=False)

    @property
    def bookmark(self) -> int:
        return self._unpacker.bookmark

    async def read(self) -> list[Bulletin]:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._read)

    def _read(self) -> list[Bulletin]:
        bulletins: list[Bulletin] = []
        for message in self._consumer.consume(PARCELS_AT_ONCE, WAIT_SECONDS):
            if (error := message.error()) is None:
                bulletins += self._unpack(message.offset() or 0, message.value() or b"")
            elif error.code() == KafkaError._PARTITION_EOF:
                self.caught_up = True
            else:
                self._failures.warn("inbox", f"Kafka: {kafka_clients.describe(self._cluster, error)}")
        return bulletins

    def _unpack(self, offset: int, parcel: bytes) -> list[Bulletin]:
        self.skipped |= offset != self._unpacker.next_offset
        try:
            return decode(letter) if (letter := self._unpacker.add(offset, parcel)) else []
        except Exception as error:
            self._failures.report("desk", f"message {offset} of {self._cluster.events_topic} is skipped: {error}")
            return []
