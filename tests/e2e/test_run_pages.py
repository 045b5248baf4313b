"""The list of runs comes in pages, which the clients put together."""

import grpc
import pytest
from raw_calls import Raw

import recmeter
from support.cli import Cli
from support.daemon import Daemon

NAMES = [f"run-{number:03}" for number in range(260)]
LARGE = 3  # The first runs have over 600 KB of tags each.


@pytest.fixture(scope="module")
def raw():
    with Daemon() as daemon, Raw(daemon.address) as raw:
        for number, name in enumerate(NAMES):
            tags = [{"name": "n", "integer": number}]
            tags += [{"name": f"t{index}", "text": "x" * 1000} for index in range(600 if number < LARGE else 0)]
            raw.call(
                "OpenRun",
                run=name,
                config={"tasks": [{"name": "t", "metrics": [{"name": "ne"}]}], "window_rows": 1, "tags": tags},
            )
        raw.address = daemon.address
        yield raw


def test_a_page_ends_at_its_count_or_its_size(raw):
    pages, token = [], ""
    while token or not pages:
        page = raw.call("ListRuns", page_size=200, page_token=token)
        pages.append([run.name for run in page.runs])
        token = page.next_page_token
    assert pages == [NAMES[:2], NAMES[2:202], NAMES[202:]]


def test_a_client_that_knows_no_pages_gets_every_run(raw):
    assert [run.name for run in raw.call("ListRuns").runs] == NAMES


def test_the_clients_sort_across_pages(raw):
    listed = Cli(raw.address).json("list", "--sort", "n", "--descending")["runs"]
    assert [run["run"] for run in listed] == NAMES[::-1]
    with recmeter.Client(raw.address) as client:
        assert [run.name for run in client.list_runs(sort="n", descending=True)] == NAMES[::-1]


@pytest.mark.parametrize(
    ("tags", "message"),
    [([{"text": "x"}], "a tag's name is empty"), ([{"name": "lr", "number": "NaN"}], 'tag "lr" is not finite')],
)
def test_bad_tags_open_no_run(raw, tags, message):
    error = raw.error("OpenRun", {"run": "bad", "config": {"tasks": [{"name": "t"}], "tags": tags}})
    assert error.code() == grpc.StatusCode.INVALID_ARGUMENT and message in error.details()
    assert not raw.call("ListRuns", pattern="bad").runs
