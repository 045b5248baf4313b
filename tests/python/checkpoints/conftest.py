"""Daemons that have one data folder and one address, one after another."""

import pytest

import recmeter


@pytest.fixture
def start(start_daemon, tmp_path):
    return lambda *flags: start_daemon("--data-dir", tmp_path / "data", *flags)


@pytest.fixture
def open_run(open_run, start_daemon):
    return lambda **options: open_run(server=start_daemon.address, **options)


@pytest.fixture
def client(start_daemon):
    with recmeter.Client(start_daemon.address) as client:
        yield client
