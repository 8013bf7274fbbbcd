"""A real one-node Apache Kafka broker in KRaft mode, on loopback."""

import secrets
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, NewTopic

from tests.integration.servers import eventually

JARS = Path(__file__).parent / "broker" / "jars"
JAVA = [
    *("java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"),
    *("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{JARS}/*"),
]
SETTINGS = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@{controller}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://{plain},SASL_SSL://{secure},CONTROLLER://{controller}
advertised.listeners=PLAINTEXT://{plain},SASL_SSL://{secure}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
log.dirs=data
num.partitions=4
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.session.timeout.ms=3000
broker.heartbeat.interval.ms=500
log.cleaner.dedupe.buffer.size=4194304
log.index.size.max.bytes=1048576
ssl.keystore.type=PEM
ssl.keystore.location=keystore.pem
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
"""


class Broker:
    """`address` takes plain connections. `secure_address` needs TLS, trusting `ca_file`, and SCRAM-SHA-512.

    Topics are not made on first use. `stop` or `kill`, and then `start`, keep the data and the ports.
    """

    username = "tidegauge"

    def __init__(self, folder):
        if not JARS.is_dir():
            raise RuntimeError("Kafka's jars are missing: run tests/integration/install-servers")
        self.folder, self.process = Path(folder), None
        self.ca_file, self.password = self.folder / "certificate.pem", secrets.token_hex(12)
        self.address, self.secure_address, controller = _free_addresses(3)
        settings = SETTINGS.format(plain=self.address, secure=self.secure_address, controller=controller)
        (self.folder / "server.properties").write_text(settings)
        self._run(
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key.pem", "-out", self.ca_file),
            *("-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"),
        )
        (self.folder / "keystore.pem").write_text((self.folder / "key.pem").read_text() + self.ca_file.read_text())
        self._run(
            *(*JAVA, "kafka.tools.StorageTool", "format", "-c", "server.properties", "-t", "dGlkZWdhdWdlLXRlc3RzIQ"),
            *("--add-scram", f"SCRAM-SHA-512=[name={self.username},password={self.password}]"),
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def section(self):
        """The `kafka` section of a config that reaches it."""
        return {"brokers": [self.address]}

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def start(self):
        """Returns when it answers. Does nothing if it is running."""
        if self.process and self.process.poll() is None:
            return
        with (self.folder / "log").open("ab") as log:
            command = [*JAVA, "kafka.Kafka", "server.properties"]
            self.process = subprocess.Popen(command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            eventually(self._answers, timeout=300)
        except BaseException:
            self.kill()
            raise

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def create_topic(self, name=None, partitions=4, **settings):
        """Returns its name, by default a new one, once every partition has a leader."""
        name, admin = name or f"topic-{secrets.token_hex(4)}", self._admin()
        admin.create_topics([NewTopic(name, partitions, 1, config=settings)])[name].result(120)

        def is_led():
            topic = admin.list_topics(timeout=120).topics.get(name)
            return topic and [part.leader for part in topic.partitions.values()] == [1] * partitions

        eventually(is_led)
        return name

    def _answers(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"Kafka ended with status {self.process.returncode}:\n{self.log}")
        try:
            return self._admin().list_topics(timeout=2).brokers
        except KafkaException:
            return False

    def _admin(self):
        return AdminClient({"bootstrap.servers": self.address, "log_level": 0})

    def _run(self, *command):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def _free_addresses(count):
    """All are held at once, so that they differ."""
    with ExitStack() as held:
        listeners = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]
