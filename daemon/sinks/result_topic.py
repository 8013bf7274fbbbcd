"""Write results to a Kafka topic. A slow Kafka holds the engine back, and one that takes nothing does not."""

import time
from collections import Counter
from collections.abc import Callable

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from tidegauge import kafka_clients
from tidegauge.config.exports import KafkaExport
from tidegauge.engine.engine import Engine
from tidegauge.engine.results import Results
from tidegauge.sinks.result_messages import ResultMessages

PATIENCE_SECONDS = 2  # for room in a full queue
FLUSH_SECONDS = 5
_DEFAULTS = {
    "compression.type": "lz4",
    "linger.ms": 50,
    "partitioner": "murmur2_random",  # as Java's clients do, so that the topic can be joined with theirs
    "queue.buffering.max.messages": 200_000,
}


class ResultTopic:
    """For the engine thread, except `flush`."""

    def __init__(self, export: KafkaExport, tally: Counter[str], report: Callable[[str], None]) -> None:
        """`tally` counts the messages `produced`, and those of them that were `dropped`."""
        self.export = export
        self._tally, self._report = tally, report
        self._producer = self._connect()
        self._messages, self._config = ResultMessages(export), object()
        self._stalled = False

    def write(self, results: Results, engine: Engine) -> None:
        if engine.config is not self._config:  # other series may notify now
            self._messages, self._config = ResultMessages(self.export), engine.config
        for values, keys in self._messages.of(results, engine.registry):
            self._tally["produced"] += len(values)
            self._produce(values, keys)
        self._producer.poll(0)

    def flush(self) -> None:
        if not self._stalled and (waiting := self._producer.flush(FLUSH_SECONDS)):
            self._report(f"{waiting} results have not reached the topic {self.export.topic}")

    def _connect(self) -> Producer:
        reports = {"delivery.report.only.error": True, "on_delivery": self._undelivered}
        return kafka_clients.producer(self.export, _DEFAULTS, reports)

    def _produce(self, values: list[bytes], keys: list[bytes]) -> None:
        topic, produce = self.export.topic, self._producer.produce
        for place, (value, key) in enumerate(zip(values, keys, strict=True)):
            try:
                produce(topic, value, key)
            except (BufferError, KafkaException):
                if cause := self._insist(value, key):
                    self._drop(len(values) - place, cause)
                    return
        self._stalled &= not values

    def _insist(self, value: bytes, key: bytes) -> str | None:
        """Why no more can be written now, if so."""
        deadline = time.monotonic() + PATIENCE_SECONDS * (not self._stalled)
        while True:
            try:
                self._producer.produce(self.export.topic, value, key)
            except BufferError:
                if time.monotonic() >= deadline:
                    self._stalled = True
                    return "too many wait for Kafka"
                self._producer.poll(0.01)
            except KafkaException as error:
                if error.args[0].code() == KafkaError._FATAL:
                    self._producer = self._connect()
                return kafka_clients.describe(self.export, error)
            else:
                return None

    def _undelivered(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self._drop(1, kafka_clients.describe(self.export, error))

    def _drop(self, count: int, cause: str) -> None:
        self._tally["dropped"] += count
        self._report(f"results for the topic {self.export.topic} were dropped: {cause}")
