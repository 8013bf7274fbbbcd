import pytest

from tests.integration.kafka_broker import Broker
from tests.integration.servers import Servers


def _running(folder):
    servers = Servers(folder)
    yield servers
    servers.close()
    for server in servers.started:
        print(f"--- {server.folder.name}\n{server.log[-3000:]}")


@pytest.fixture
def servers(tmp_path):
    yield from _running(tmp_path)


@pytest.fixture(scope="module")
def module_servers(tmp_path_factory):
    """For servers that the tests of one file share."""
    yield from _running(tmp_path_factory.mktemp("servers"))


@pytest.fixture(scope="session")
def _shared_broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def broker(_shared_broker):
    """A running Kafka broker. Tests share it, since it is slow to start, so each needs its own topics and groups."""
    _shared_broker.start()
    yield _shared_broker
    print(f"--- kafka\n{_shared_broker.log[-3000:]}")
