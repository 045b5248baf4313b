"""Several slice columns and crosses against the oracle, through the bare protocol."""

import contextlib
import itertools

import grpc
import numpy as np
import pytest
from judged_run import JudgedRun, columns, config, result
from metric_oracle import Oracle, Task, difference
from random_batches import Source

from e2e.raw_calls import Raw
from support.daemon import Daemon

TASKS = [Task("p"), Task("z", "logit")]
COLUMNS = ["device", "country*device", "country", "device*hour*country"]
COUNTRIES = {-7: "DE", 2**62: "FR"}
NAMES = [{"input": "country", "value": value, "name": name} for value, name in COUNTRIES.items()]


def sliced_batch(source, rows):
    """Each input has its own dtype, and the hour is only in a cross."""
    draw = source.random
    return source.batch(TASKS, rows) | {
        "country": draw.choice(np.array([*COUNTRIES, 1]), rows),
        "device": draw.integers(0, 3, rows).astype(np.uint8),
        "hour": draw.integers(-1, 1, rows).astype(np.int32),
    }


def expected_slices(batches, window, task, column):
    """By name. The oracle gets the column as one input that numbers the names."""

    def name_of(batch, row):
        values = ((name, int(batch[name][row])) for name in column.split("*"))
        return "*".join(f"{name}={COUNTRIES.get(v, v) if name == 'country' else v}" for name, v in values)

    oracle, numbers = Oracle(TASKS, window), {}
    for batch in batches:
        names = (name_of(batch, row) for row in range(len(batch["country"])))
        oracle.add(batch | {"slice": np.array([numbers.setdefault(name, len(numbers)) for name in names])})
    return {list(numbers)[number]: values for number, values in oracle.slices(task, "slice").items()}


def judge(snapshot, batches, window):
    for task, found in zip(TASKS, snapshot.tasks, strict=True):
        by_column = {name: list(own) for name, own in itertools.groupby(found.slices, lambda each: each.column)}
        assert list(by_column) == COLUMNS
        for column, slices in by_column.items():
            expected = expected_slices(batches, window, task, column)
            assert sorted(each.name for each in slices) == sorted(expected)
            for each in slices:
                values = {"rows": each.rows} | {value.name: result(value) for value in each.window}
                assert not any(difference(values[name], value) for name, value in expected[each.name].items())


def test_window_and_evaluation_have_the_slices_of_each_column(raw):
    source = Source(seed=70)
    with JudgedRun(raw, TASKS, 2500, source, segment_columns=COLUMNS) as run:
        assert [(each.name, each.segment) for each in run.info.inputs] == [
            ("country", True),
            ("device", True),
            ("hour", True),
        ]
        run.writer.send({"progress": {"segment_names": NAMES}})
        held_out = [sliced_batch(source, 1100)]
        judge(run.evaluate(held_out)[0], held_out, 1100)
        batches = [sliced_batch(source, rows) for rows in (2100, 1025)]
        for batch in batches:
            run.send(batch, cuts=(500,))
        judge(run.read(), batches, 2500)


def test_columns_and_names_outlast_a_crash(backend, tmp_path):
    source = Source(seed=71)
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(Daemon("--data-dir", str(tmp_path), backend=backend))
        raw = stack.enter_context(Raw(first.address))
        with JudgedRun(raw, TASKS, 500, source, segment_columns=COLUMNS) as run:
            run.writer.send({"progress": {"segment_names": NAMES}})
            run.send(batch := sliced_batch(source, 400))
            first.kill()
            second = stack.enter_context(Daemon("--data-dir", str(tmp_path), backend=backend))
            run.connect(stack.enter_context(Raw(second.address)))
            assert run.call("DescribeRun").run.config.segment_columns == COLUMNS
            judge(run.read(), [batch], 500)


def test_one_column_is_segment_by(raw):
    with JudgedRun(raw, [Task("t")], segment_columns=["country"]) as run:
        assert (run.info.config.segment_by, run.info.config.segment_columns) == ("country", [])
        run.writer.send({"progress": {"segment_names": NAMES}})
        run.send(columns(p=[0.9, 0.1, 0.4], y=[1, 0, 1], country=[-7, -7, 3]))
        assert [(each.column, each.name) for each in run.read().tasks[0].slices] == [("country", "DE"), ("country", "")]


def test_a_column_of_many_values_leaves_the_others_their_names_and_places(raw):
    with JudgedRun(raw, [Task("t")], 5000, segment_columns=["user", "country"]) as run:
        users = [{"input": "user", "value": value, "name": f"u{value}"} for value in range(5000)]
        run.writer.send({"progress": {"segment_names": users + NAMES}})
        run.send(columns(p=[0.5] * 300, y=[1] * 300, user=range(300), country=[-7] * 300))
        (task,) = run.read().tasks
        assert (len(task.slices), task.omitted_slices, task.slices[-1].name) == (257, 44, "country=DE")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"segment_columns": ["a*b", "b*a"]}, r'"b\*a" twice'),
        ({"segment_columns": ["a*"]}, "a cross joins 2 to 4 different inputs"),
        ({"segment_columns": ["a*a"]}, "a cross joins 2 to 4 different inputs"),
        ({"segment_columns": ["a*b*c*d*e"]}, "a cross joins 2 to 4 different inputs"),
        ({"segment_columns": ["a", ""]}, "empty"),
        ({"segment_columns": [f"c{number}" for number in range(17)]}, "17 columns"),
        ({"segment_columns": [f"a{number}*b{number}" for number in range(9)]}, "18 inputs"),
        ({"segment_columns": ["a"], "segment_by": "b"}, "both set"),
    ],
)
def test_bad_columns_are_refused(raw, fields, cause):
    with pytest.raises(grpc.RpcError, match=cause.replace('"', r'\\?"')):
        raw.call("OpenRun", run="bad", config=config(TASKS, **fields))
