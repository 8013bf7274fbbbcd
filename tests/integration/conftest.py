import pytest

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
