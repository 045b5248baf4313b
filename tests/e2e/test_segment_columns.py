"""Several `--segment-by` columns and their crosses, in files."""

import pytest

TABLE = "prediction,label,country,device\n0.875,1,DE,ios\n0.625,0,DE,ios\n0.375,0,FR,ios\n0.125,1,FR,7\n"
COLUMNS = ["country", "device", "country*device"]
FLAGS = [word for column in COLUMNS for word in ("--segment-by", column)]
SLICES = {
    "country=DE": ("country", 2, 1),
    "country=FR": ("country", 2, 0),
    "device=ios": ("device", 3, 1),
    "device=7": ("device", 1, None),
    "country=DE*device=ios": ("country*device", 2, 1),
    "country=FR*device=ios": ("country*device", 1, None),
    "country=FR*device=7": ("country*device", 1, None),
}


def slices_of(snapshot, times=1):
    slices = snapshot["tasks"]["default"]["slices"]
    return {each["name"]: (each["column"], each["rows"] / times, each["window"]["auc"]) for each in slices}


def test_eval_has_the_slices_of_each_column(offline_cli, backend):
    assert slices_of(offline_cli.json("eval", "-", "--backend", backend, *FLAGS, stdin=TABLE)) == SLICES


def test_send_takes_the_columns_from_the_run(cli):
    for flags in (FLAGS, [], FLAGS):
        cli.run("send", "-", "--run", "k", "--window", 1000, *flags, stdin=TABLE)
    assert slices_of(cli.json("get", "k"), times=3) == SLICES
    assert [run["segment_by"] for run in cli.json("list")["runs"]] == [COLUMNS]
    other = cli.run("send", "-", "--run", "k", "--segment-by", "country", stdin=TABLE, code=1).stderr
    assert 'segment_by is ["country", "device", "country*device"], not "country"' in other


@pytest.mark.parametrize(
    ("column", "cause"), [("country*", "a cross joins"), ("country*os", 'no column "os"'), ("", "segment_by is empty")]
)
def test_bad_column_names_its_cause(cli, column, cause):
    assert cause in cli.run("send", "-", "--run", "k", "--segment-by", column, stdin=TABLE, code=1).stderr
