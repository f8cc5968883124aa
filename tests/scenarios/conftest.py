import pytest

from tests.support.servers import in_process


@pytest.fixture
async def twin(database_url):
    """A second server that shares only the database with `node`, and starts in a moment."""
    async with in_process(database_url) as node:
        yield node


@pytest.fixture
async def clients(node, other_node, connect):
    """Both interfaces of two processes. One test covers all four, as a process is slow to start."""
    return [connect(n, interface) for interface in ("rest", "grpc") for n in (node, other_node)]
