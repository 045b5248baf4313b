"""One daemon for each backend, which the tests share."""

import grpc
import pytest

from e2e.raw_calls import Raw
from support.backends import backend, gpu  # noqa: F401 (fixtures)
from support.daemon import IN_ORDER_OF_ARRIVAL, Daemon


@pytest.fixture(scope="session")
def shared_daemon(backend):  # noqa: F811
    """Holds the current daemon, so that one crash fails one test."""
    started = [Daemon("--history-interval-ms", "0", IN_ORDER_OF_ARRIVAL, backend=backend)]
    yield started
    started[0].stop()


@pytest.fixture
def raw(shared_daemon):
    (daemon,) = shared_daemon
    with Raw(daemon.address) as calls:
        yield calls
        try:
            calls.call("ListRuns")
        except grpc.RpcError:
            status = daemon.stop()
            shared_daemon[0] = Daemon("--history-interval-ms", "0", IN_ORDER_OF_ARRIVAL, backend=daemon.backend)
            pytest.fail(f"the daemon ended with status {status}:\n{daemon.log()[-2000:]}")
