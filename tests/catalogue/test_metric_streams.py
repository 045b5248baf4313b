"""Seeded streams, with every value compared with the oracle's after each batch."""

import numpy as np
import pytest
from judged_run import JudgedRun, columns, numbers
from metric_oracle import Oracle, Task, every_selection, parse_argument
from metric_table import ALIASES, METRICS
from random_batches import CLASSES, Source, task_with_everything

from e2e.raw_calls import Raw
from support.daemon import Daemon

WINDOW = 1300
# Either side of a block of 1,024 rows, batches that fill the window exactly, and one that overfills it.
SIZES = (0, 1, 2, 33, 1023, 1025, 275, 1, WINDOW + 200, 0, 7, 600, 694)
FLAVOURS = {
    "smooth": {"soft": True},
    "tied": {"ties": True, "soft": True, "keys": 40},
    "plain": {"weights": False, "dirty": False, "keys": 40},
}


def stream(run, source, sizes):
    for number, rows in enumerate(sizes):
        run.send(source.batch(run.tasks, rows), cuts=(1, 1, 300) if rows == 600 else ())
        run.judge(f"after batch {number} of {rows} rows")


def every_kind(keys=True):
    return [task_with_everything(kind, keys) for kind in CLASSES]


def test_oracle_judges_every_listed_metric(raw):
    def kinds(numbers):
        return {list(CLASSES)[number - 1] for number in numbers}

    # tests/python/retrieval/ judges the metrics of the other kinds.
    listed = {info.name: info for info in raw.call("ListMetrics").metrics if min(info.kinds) <= len(CLASSES)}
    assert set(listed) == set(METRICS), "each metric needs a definition; see metric_table.py"
    found, expected = {}, {}
    for name, info in listed.items():
        metric = METRICS[name]
        arguments = {
            each.name: parse_argument(each.name, each.default_value) if each.HasField("default_value") else None
            for each in info.arguments
            if each.name != "name"
        }
        scopes = tuple(scope for scope in ("window", "lifetime") if getattr(info, scope))
        found[name] = (kinds(info.kinds), kinds(info.default_kinds), scopes, info.needs_grouping_keys, arguments)
        expected[name] = (metric.kinds, metric.default_kinds, metric.scopes, metric.grouped, metric.arguments)
        assert set(info.selected_by) - {"auc"} == {alias for alias, members in ALIASES.items() if name in members}
        assert (info.family == "per batch") == (metric.per_batch is not None), name
        tried = {pair.split("=")[0] for example in metric.examples for pair in example.split(":")}
        assert tried >= set(arguments), f"{name} needs an example of each argument"
    assert {name: (found[name], expected[name]) for name in listed if found[name] != expected[name]} == {}


@pytest.mark.parametrize("flavour", FLAVOURS)
@pytest.mark.parametrize("kind", CLASSES)
def test_every_metric_of_a_kind(raw, kind, flavour):
    source = Source(seed=100 + 10 * list(CLASSES).index(kind) + list(FLAVOURS).index(flavour), **FLAVOURS[flavour])
    with JudgedRun(raw, [task_with_everything(kind, source.keys)], WINDOW, source) as run:
        stream(run, source, SIZES)


@pytest.mark.parametrize("ties", [False, True])
def test_tiny_window_meets_the_undefined_values(raw, ties):
    source = Source(seed=2 + ties, ties=ties, keys=3, session_rows=2)
    with JudgedRun(raw, every_kind(), 3, source, segment_by="country") as run:
        stream(run, source, source.random.integers(1, 5, 25))


def test_each_metric_alone(raw):
    """A metric must not lean on state that only another one asks for."""
    source = Source(seed=4, soft=True, keys=10)
    failures = []
    for kind in ("logit", "regression"):
        for selection in {each.split(":")[0]: each for each in every_selection(kind)}.values():
            try:
                with JudgedRun(raw, [Task(kind, kind, [selection])], 150, source) as run:
                    stream(run, source, (100, 90))
            except AssertionError as failure:
                failures.append(str(failure))
    assert not failures, "\n".join(failures)


def test_tasks_with_different_selections(raw):
    source = Source(seed=5, soft=True, keys=20)
    tasks = [Task(f"default {kind}", kind, (), classes) for kind, classes in CLASSES.items()]
    for kind in ("probability", "logit", "score", "regression") * 2:
        choice = source.random.choice(every_selection(kind), 6, replace=False)
        tasks.append(Task(f"{kind} {len(tasks)}", kind, list(map(str, choice))))
    tasks += [
        Task("more", metrics=["auprc", "default", "precision:threshold=0.75", "precision:name=a%3Ab%25=c"]),
        Task("aliases", metrics=["average", "serving_ne", "weighted_avg:name=mean"]),
        Task("shared alias", metrics=["serving_ne", "serving_calibration"]),
        Task("most classes", "multiclass", classes=256),
        Task("fewest classes", "multiclass", classes=2),
        Task("most labels", "multilabel", classes=24),
        Task("one label", "multilabel", classes=1),
    ]
    with JudgedRun(raw, tasks, 700, source) as run:
        stream(run, source, (5, 600, 1025, 90))


def test_batches_that_are_not_read_one_by_one(raw):
    """The daemon may join batches that wait, and must keep their borders. The window holds over 1,000 of them."""
    source = Source(seed=6, ties=True, session_rows=2)
    tasks = [Task("t", metrics=["gauc", "precision_session_level:k=1", "xauc", "scalar", "sum_weights", "auprc"])]
    batches = [source.batch(tasks, rows) for rows in source.random.integers(1, 5, 1500)]
    with JudgedRun(raw, tasks, 3000, source) as run:
        messages = [{"batch": run.message(batch, sequence=i + 1)} for i, batch in enumerate(batches)]
        response = run.writer.send(*messages)
        while response.acknowledgement.accepted_through < len(batches):
            response = run.writer.send()
        for batch in batches:
            run.oracle.add(batch)
        run.judge("at the end")


def test_columns_of_other_dtypes(raw):
    source = Source(seed=7, ties=True, dirty=False, keys=5)
    tasks = [task_with_everything(kind) for kind in ("probability", "multiclass", "multilabel")]
    with JudgedRun(raw, tasks, 250, source) as run:
        for real, whole in ((np.float16, np.uint8), (np.float64, np.int64), (np.float32, np.int32)):
            batch = source.batch(tasks, 101)
            for name in batch:
                if name[-1] == "y" or name in ("page", "segment", "zero", ("multilabel", "p")):
                    batch[name] = batch[name].astype(whole)
                elif batch[name].dtype == np.float32:
                    batch[name] = batch[name].astype(np.float16).astype(real)
            run.send(batch)
            run.judge(f"after {real.__name__} and {whole.__name__}")


def test_reset_leaves_nothing(raw):
    source = Source(seed=8, keys=10)
    with JudgedRun(raw, every_kind(), 300, source, segment_by="country") as run:
        stream(run, source, (400,))
        run.call("ResetRun")
        run.oracle.keep(0)
        run.judge("after the reset")
        stream(run, source, (20, 290))


def test_heavy_rows_leave_no_residue(raw):
    source = Source(seed=9, keys=10, soft=True)
    tasks = [task_with_everything(kind) for kind in ("probability", "regression", "multiclass", "multilabel")]
    with JudgedRun(raw, tasks, 300, source, segment_by="country") as run:
        heavy = source.batch(tasks, 100)
        for task in tasks:
            heavy[task.name, "w"][::10] = 1e20
        heavy["price"][::7] = 1e30
        heavy["regression", "y"][::9] = 1e15
        run.send(heavy)
        run.read()
        for rows in (150, 150, 40):
            run.send(source.batch(tasks, rows))
            snapshot = run.read()
        with np.errstate(all="ignore"):  # The lifetime's exponential gains overflow.
            sides = numbers(snapshot), run.oracle.values()
        run.compare("", *({key: value for key, value in side.items() if "window" in key} for side in sides))


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_weights_of_any_scale(raw, scale):
    source = Source(seed=10, soft=True, keys=10)
    chosen = [each for each in every_selection("probability") if "scale_by_weights=true:exp" not in each]
    with JudgedRun(raw, [Task("t", metrics=chosen)], 300, source) as run:
        for _ in range(2):
            batch = source.batch(run.tasks, 200)
            batch["t", "w"] *= np.float32(scale)
            run.send(batch)
        run.judge("at the end")


@pytest.mark.parametrize(
    ("p", "y", "w"),
    [
        pytest.param(None, 0, None, id="negatives"),
        pytest.param(None, 1, None, id="positives"),
        pytest.param(None, 0.3, None, id="one soft label"),
        pytest.param(0, None, None, id="predictions of 0"),
        pytest.param(1, None, None, id="predictions of 1"),
        pytest.param(None, None, 0, id="masked"),
        pytest.param(None, np.nan, None, id="missing labels"),
        pytest.param(np.nan, None, None, id="missing predictions"),
    ],
)
def test_constant_columns(raw, p, y, w):
    source = Source(seed=11, dirty=False, keys=4)
    with JudgedRun(raw, [task_with_everything("probability")], 150, source) as run:
        for number in range(2):
            batch = source.batch(run.tasks, 100)
            for role, value in zip("pyw", (p, y, w), strict=True):
                if value is not None:
                    batch["probability", role][:] = value
            run.send(batch)
            run.judge(f"after batch {number}")


@pytest.mark.parametrize("keys", [0, 20])
def test_evaluation_has_its_own_rows(raw, keys):
    source = Source(seed=12 + keys, ties=bool(keys), soft=True, keys=keys)
    with JudgedRun(raw, every_kind(keys), 100, source, segment_by="country") as run:
        run.send(source.batch(run.tasks, 60))
        snapshot, oracle = run.evaluate([source.batch(run.tasks, rows) for rows in (1, 1025, 0, 200)])
        run.judge("in the evaluation", snapshot, oracle)
        run.judge("in the evaluation, read again", run.call("GetEvaluation").snapshot, oracle)
        run.judge("in training")


def test_evaluation_without_rows(raw):
    source = Source(seed=13)
    with JudgedRun(raw, every_kind(keys=False), 100, source) as run:
        oracle = Oracle(run.tasks)
        oracle.add(source.batch(run.tasks, 0))
        run.judge("in the evaluation", run.finish(oracle), oracle)


def test_reads_that_name_some_metrics(raw):
    """Each follows a new batch, so no earlier pass has its answer."""
    source = Source(seed=14, keys=10)
    several = ("auc", "segmented_ne", "segmented_log_loss")
    chosen = {each.split(":")[0]: each.split(":name")[0] for each in every_selection("logit", without=several)}
    tasks = [Task("t", "logit", [*chosen.values(), "precision:name=strict"]), Task("u", "regression")]
    with JudgedRun(raw, tasks, 50, source) as run:
        names = list(source.random.permutation([*chosen, "strict"]))
        for first, second in zip(names, [*names[1:], "mae"], strict=True):
            if first < second or first == "strict":
                wanted = [str(first), f"window.{second}"]
            else:
                wanted = [str(first)] if METRICS[first].scopes == ("window",) else [f"lifetime.{first}"]
            run.send(source.batch(tasks, 12))
            found = {key: value for key, value in numbers(run.read(*wanted)).items() if "invalid" not in key}
            expected = {
                key: value
                for key, value in run.oracle.values().items()
                if len(key) == 1 or key[2] in wanted or ".".join(key[1:]) in wanted
            }
            run.compare(f"reading {wanted}", found, expected)


def test_read_names_a_metric_with_several_values(raw):
    batch = columns(p=[0.9, 0.2, 0.6, 0.4], y=[1, 0, 0, 1], segment=[0, 0, 1, 1])
    with JudgedRun(raw, [Task("t", metrics=["ne", "segmented_ne:input=segment:num_groups=2"])]) as run:
        run.send(batch)
        assert [value.name for value in run.read("segmented_ne").tasks[0].window] == [
            "segmented_ne_0",
            "segmented_ne_1",
        ]


@pytest.mark.usefixtures("gpu")
def test_gpu_without_graphs():
    source = Source(seed=15, ties=True, soft=True, keys=20)
    with Daemon("--cuda-graph", "off", backend="gpu") as daemon, Raw(daemon.address) as raw:  # noqa: SIM117
        with JudgedRun(raw, every_kind(), WINDOW, source, segment_by="country") as run:
            stream(run, source, SIZES)
            run.judge("in the evaluation", *run.evaluate([source.batch(run.tasks, 500)]))
