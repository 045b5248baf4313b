"""Daemons that a module's tests share, and daemons that a test may kill."""

import pytest
from spread_support import Fleet


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("f")) as fleet:
        yield fleet


@pytest.fixture
def own_fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("f")) as fleet:
        yield fleet
