"""Text as segments, grouping keys and sessions, and several columns to slice by."""

import os
import signal

import numpy as np
import pytest

import recmeter
from support.cli import Cli

PATIENCE = 120
# Alone, the first two rows are in order and the last two are not.
P, Y = np.array([0.875, 0.625, 0.375, 0.125]), np.array([1, 0, 0, 1])
TEXTS = ["DE", "DE", "España", "España"]


def containers():
    def of(library, make):
        return lambda texts: make(pytest.importorskip(library), texts)

    return {
        "list": list,
        "tuple": tuple,
        "numpy objects": lambda texts: np.array(texts, object),
        "pandas": of("pandas", lambda pd, texts: pd.Series(texts, dtype="string")),
        "pandas categories": of("pandas", lambda pd, texts: pd.Series(texts, dtype="category")),
        "polars": of("polars", lambda pl, texts: pl.Series(texts, dtype=pl.String)),
        "polars categories": of("polars", lambda pl, texts: pl.Series(texts, dtype=pl.Categorical)),
        "arrow": of("pyarrow", lambda pa, texts: pa.array(texts, pa.string())),
        "arrow dictionary": of(
            "pyarrow", lambda pa, texts: pa.chunked_array([pa.array(texts, pa.string()).dictionary_encode()])
        ),
    }


def slices_of(snapshot):
    return {part.name or part.value: (part.rows, part.window["auc"]) for part in snapshot.tasks["default"].slices}


@pytest.mark.parametrize("make", containers().values(), ids=containers())
def test_text_names_slices_and_groups_rows(open_run, make):
    run = open_run(segment_by="country")
    run.update(P, Y, grouping_keys=make(TEXTS), inputs={"country": make(TEXTS)})
    snapshot = run.compute(PATIENCE)
    assert slices_of(snapshot) == {"DE": (2, 1), "España": (2, 0)}
    assert snapshot.tasks["default"].window["grouped_auc"] == 0.5
    for texts in ([None, "", "DE", "7"], [None] * 4, []):
        rows = len(texts)
        run.update(P[:rows], Y[:rows], grouping_keys=make(TEXTS[:rows]), inputs={"country": make(texts)})
    rows = {name: rows for name, (rows, _) in slices_of(run.compute(PATIENCE)).items()}
    assert rows == {"DE": 3, "España": 2, "(empty)": 6, 7: 1}


@pytest.mark.parametrize("array", [np.array(TEXTS), np.char.encode(TEXTS), np.array(TEXTS)[:, None]])
def test_numpy_text_of_fixed_width(open_run, array):
    run = open_run(segment_by=["country"])
    run.update(P, Y, inputs={"country": array})
    assert slices_of(run.compute(PATIENCE)) == {"DE": (2, 1), "España": (2, 0)}


def test_several_columns_and_a_cross(open_run, client):
    columns = ["country", "device", "country*device"]
    run = open_run(segment_by=columns, segment_names={"device": {0: "ios"}})
    inputs = {"country": TEXTS, "device": [0, 0, 0, 5]}
    expected = {"country=DE": 2, "country=España": 2, "device=ios": 3, "device=5": 1}
    expected |= {"country=DE*device=ios": 2, "country=España*device=ios": 1, "country=España*device=5": 1}
    with run.evaluation("valid") as evaluation:
        evaluation.update(P, Y, inputs=inputs)
    run.update(P, Y, inputs=inputs)
    for snapshot in (evaluation.result, run.compute(PATIENCE)):
        slices = snapshot.tasks["default"].slices
        assert {part.name: part.rows for part in slices} == expected
        assert list(dict.fromkeys(part.column for part in slices)) == columns
    assert client.describe(run.name).segment_by == tuple(columns)


def test_each_snapshot_has_the_names_of_the_rows_before_it(open_run):
    run = open_run(segment_by="country")
    for count in range(1, 60):
        run.update(P, Y, inputs={"country": [f"country {count}"] * 4})
        assert set(slices_of(run.compute(PATIENCE))) == {f"country {number + 1}" for number in range(count)}


def test_names_outlast_the_sender(open_run):
    run = open_run(segment_by="country")
    sender = run._start._supervisor._process.pid
    os.kill(sender, signal.SIGSTOP)
    run.update(P, Y, inputs={"country": TEXTS})
    os.kill(sender, signal.SIGKILL)
    assert set(slices_of(run.compute(PATIENCE))) == set(TEXTS)


def test_text_is_hashed_as_in_a_file(open_run, daemon, client):
    """Each user and each slice has its positive from the file and its negative from Python."""
    texts = ["DE", " FR ", "007", "7", "-3", "4.0", "é" * 300]
    run = open_run(segment_by=["place", "place*kind"], grouping_keys=True)
    run.update([0.25] * 7, [0] * 7, grouping_keys=texts, inputs={"place": texts, "kind": ["a"] * 7})
    run.compute(PATIENCE)
    table = "prediction,label,user,place,kind\n" + "".join(f"0.75,1,{text},{text},a\n" for text in texts)
    Cli(daemon.address).run("send", "-", "--run", run.name, "--group-by", "user", stdin=table)
    snapshot = client.snapshot(run.name)
    assert snapshot.tasks["default"].window["grouped_auc"] == 1
    names = [f"place={text}" for text in ("DE", "FR", "007", "7", "-3", "4", "é" * 100 + "...")]
    assert slices_of(snapshot) == dict.fromkeys([*names, *(f"{name}*kind=a" for name in names)], (2, 1))


def test_sessions_may_be_text(open_run):
    run = open_run(metrics=["gauc"])
    run.update(P, Y, inputs={"session_id": TEXTS})
    assert run.compute(PATIENCE).tasks["default"].window["gauc"] == 0.5


def test_masked_text_leaves_its_rows_out(open_run):
    run = open_run(segment_by="country")
    run.update(P, Y, inputs={"country": np.ma.array(TEXTS, mask=[0, 0, 1, 1])})
    assert slices_of(run.compute(PATIENCE)) == {"DE": (2, 1)}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["a", None, "b", "b"], "grouping_keys has a text that is missing"),
        (["a", "6.55E+18", "b", "b"], "grouping_keys: .* rounded to a float"),
        (["a", "\ud800", "b", "b"], "grouping_keys has .* not valid Unicode"),
        (["a", "b"], "grouping_keys has 2 rows"),
    ],
)
def test_bad_text_raises_and_changes_nothing(open_run, keys, message):
    run = open_run()
    with pytest.raises(ValueError, match=message):
        run.update(P, Y, grouping_keys=keys)
    assert run.stats().rows.submitted == 0


def test_numbered_segments_take_no_text(open_run):
    run = open_run(metrics=[recmeter.metric("segmented_ne", input="group", num_groups=2)])
    with pytest.raises(TypeError, match="has text; it must hold integers"):
        run.update(P, Y, inputs={"group": TEXTS})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"segment_by": ["a", 1]}, "segment_by must be a string"),
        ({"segment_by": "a*"}, "a cross joins inputs"),
        ({"segment_by": ["a", "b"], "segment_names": {0: "x"}}, "a dict for each input"),
        ({"segment_by": ["a", "b"], "segment_names": {"c": {0: "x"}}}, r"segment_names has \['c'\]"),
    ],
)
def test_bad_columns_raise(open_run, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        open_run(**options)
