import contextlib

import pytest
from jobs import Service

from support.backends import backend, gpu  # noqa: F401 (fixtures)
from support.daemon import TRANSPORTS
from support.environment import leave_any_job


@pytest.fixture
def service(request, backend, tmp_path_factory, monkeypatch):  # noqa: F811
    leave_any_job(monkeypatch)
    flags = TRANSPORTS[getattr(request, "param", "ring")]
    with contextlib.closing(Service(tmp_path_factory.mktemp("d"), backend, flags)) as service:
        yield service
