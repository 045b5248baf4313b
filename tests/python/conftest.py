import contextlib
import os
import uuid

import pytest

import recmeter
from support.backends import gpu  # noqa: F401 (a fixture)
from support.daemon import Daemon
from support.environment import leave_any_job


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            if os.environ.get("RECMETER_REQUIRE_GPU"):
                pytest.fail("RECMETER_REQUIRE_GPU is set, but PyTorch sees no CUDA device")
            pytest.skip("no CUDA device")


@pytest.fixture(autouse=True)
def _outside_any_job(monkeypatch):
    leave_any_job(monkeypatch)


@pytest.fixture(autouse=True, scope="module")
def _without_idle_daemons():
    """Other modules count this process's children."""
    yield
    while recmeter._evaluate._idle:
        recmeter._evaluate._idle.pop()[1].close()


@pytest.fixture(scope="module")
def daemon():
    with Daemon() as daemon:
        yield daemon


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def backend_daemon(request, device):
    """Computes where the test's tensors are."""
    if device == "cuda":
        request.getfixturevalue("gpu")
    with Daemon(backend="gpu" if device == "cuda" else "cpu") as daemon:
        yield daemon


@pytest.fixture
def make_module(backend_daemon, device):
    """Makes modules of recmeter.torchrec."""
    from torchrec_support import opened

    with contextlib.ExitStack() as stack:
        yield lambda config, **options: stack.enter_context(opened(config, backend_daemon.address, device, **options))


@pytest.fixture
def open_module(run_name):
    """Makes modules of recmeter.torchrec that have one name. `windows` gives some metrics another window size."""
    from torchrec_support import configure, drop_in, generate

    with contextlib.ExitStack() as stack:

        def open_module(server, metrics=("auc", "ne"), windows=None, throughput=None, **options):
            config = configure(drop_in, dict.fromkeys(metrics), throughput_metric=throughput)
            for metric, rows in (windows or {}).items():
                config.rec_metrics[drop_in.RecMetricEnum(metric)].window_size = rows
            module = generate(config, server, **{"run": run_name} | options)
            stack.callback(lambda: [run.close(timeout=0) for run in module.runs])
            return module

        yield open_module


@pytest.fixture
def start_daemon(tmp_path_factory):
    """Starts daemons that a test may freeze or kill, one after another at `start_daemon.address`."""
    with contextlib.ExitStack() as stack:

        def start(*flags, **options):
            return stack.enter_context(Daemon(*flags, listen=start.address, **options))

        start.address = f"unix:{tmp_path_factory.mktemp('d')}/socket"
        yield start


@pytest.fixture
def client(daemon):
    with recmeter.Client(daemon.address) as client:
        yield client


@pytest.fixture
def run_name():
    return f"run-{uuid.uuid4().hex}"


@pytest.fixture
def open_run(daemon, run_name):
    """Opens ranks of one run that no other test uses."""
    with contextlib.ExitStack() as stack:

        def open_run(*tasks, **options):
            defaults = {"server": daemon.address, "window": 100_000, "close_timeout": 60}
            run = recmeter.Run(run_name, *tasks, **defaults | options)
            stack.callback(run.close, timeout=0)
            return run

        yield open_run


@pytest.fixture
def logged(caplog):
    """Counts recmeter's warnings that contain some text."""
    return lambda text: sum(text in record.getMessage() for record in caplog.records if record.name == "recmeter")
