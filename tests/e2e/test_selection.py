"""The catalogue from the command line: metrics, kinds, inputs and slices, against scikit-learn."""

import csv as csv_module
import io
import shlex

import numpy as np
import pytest
from scored_rows import csv, ne, scored_rows
from sklearn import metrics
from stepped_job import RECORDING

from support.cli import HEADER, ROWS, Cli
from support.daemon import Daemon
from support.waiting import wait_for

R = scored_rows()
P, Y, W, USER = R["new"], R["label"], R["weight"], R["user"]


@pytest.fixture(scope="module")
def cli(backend):
    with Daemon(*RECORDING, backend=backend) as daemon:
        yield Cli(daemon.address)


@pytest.fixture(params=["eval", "send"])
def tasks_of(request, cli, backend):
    """The tasks' values by each way of reading a file."""

    def read(text, *flags):
        if request.param == "eval":
            return cli.json("eval", "-", "--backend", backend, *flags, stdin=text)["tasks"]
        cli.run("send", "-", "--run", request.node.name, "--window", 300_000, *flags, stdin=text)
        return cli.json("get", request.node.name)["tasks"]

    return read


def test_metrics_lists_the_daemons_catalogue(cli, offline_cli):
    listed = offline_cli.json("metrics")
    assert listed == offline_cli.json("metrics", "--server", cli.environment["RECMETER_SERVER"])
    by_name = {metric["name"]: metric for metric in listed["metrics"]}
    assert by_name["precision"]["arguments"] == {"threshold": "0.5"}
    assert by_name["output"]["arguments"] == {"input": None}
    assert by_name["auc"]["default_kinds"] == ["probability", "logit", "score"]
    assert (by_name["grouped_rauc"]["scopes"], by_name["grouped_rauc"]["needs_grouping_keys"]) == (["window"], True)

    table = offline_cli.run("metrics").stdout
    rows = {line.split()[0]: line.split()[1:3] for line in table.splitlines() if line[:1].isalpha()}
    assert by_name.keys() <= rows.keys()
    assert (rows["auc"], rows["rauc"]) == (["PLS-----", "both"], ["plsr----", "window"])
    assert ":threshold=0.5" in table
    offline_cli.run("metrics", "--server", offline_cli.environment["RECMETER_SERVER"], code=3)


def test_each_task_has_its_own_kind_and_metrics(tasks_of):
    random = np.random.default_rng(1)
    scores = random.normal(size=(len(Y), 4)).astype(np.float32)
    classes, seconds = random.integers(0, 4, len(Y)), 8 * R["old"] - 2
    called, present = random.integers(0, 8, (2, len(Y)))
    text = csv(
        click_prediction=P,
        click_label=Y,
        click_weight=W,
        time_prediction=8 * P,
        time_label=seconds,
        **{f"topic_prediction_{k}": scores[:, k] for k in (3, 0, 2, 1)},
        topic_label=classes,
        tags_prediction=called,
        tags_label=present,
    )
    flags = """--kind Time=regression --kind topic=multiclass --kind tags=multilabel --classes 4 --classes tags=3
               --metrics click=precision:threshold=0.75:name=strict,auprc --metrics click=recall --batch-rows 250"""
    tasks = tasks_of(text, *flags.split())
    expected = {
        "click": {
            "strict": metrics.precision_score(Y, P >= 0.75, sample_weight=W),
            "recall": metrics.recall_score(Y, P >= 0.5, sample_weight=W),
            "auprc": metrics.average_precision_score(Y, P, sample_weight=W),
        },
        "time": {
            "mae": metrics.mean_absolute_error(seconds, 8 * P),
            "mse": metrics.mean_squared_error(seconds, 8 * P),
            "rmse": metrics.mean_squared_error(seconds, 8 * P) ** 0.5,
            "r_squared": metrics.r2_score(seconds, 8 * P),
        },
        "topic": {f"multiclass_recall_{k}": metrics.top_k_accuracy_score(classes, scores, k=k + 1) for k in range(3)}
        | {"multiclass_recall_3": 1},
        "tags": {
            f"multi_label_precision_{k}": metrics.precision_score(present >> k & 1, called >> k & 1) for k in range(3)
        },
    }
    for task, values in expected.items():
        assert tasks[task]["window"] == pytest.approx(values, abs=1e-9), task


def test_inputs_come_from_the_columns_of_their_names(tasks_of):
    text = csv(prediction=P, label=Y, weight=W, **{"a:b": R["old"], "Age Label": USER % 2})
    selections = "tensor_weighted_avg:input=a%3Ab,segmented_ne:input=age_label:num_groups=2,output:input=weight"
    assert tasks_of(text, "--metrics", selections)["default"]["window"] == pytest.approx(
        {"tensor_weighted_avg": np.average(R["old"], weights=W), "output": W.mean()}
        | {f"segmented_ne_{g}": ne(*(column[g == USER % 2] for column in (Y, P, W))) for g in (0, 1)},
        abs=1e-9,
    )


@pytest.mark.parametrize("batch_rows", [1, 50, 1000])
def test_no_session_is_cut(tasks_of, batch_rows):
    sessions = [rows for user in set(USER) if len(set(Y[rows := user == USER])) == 2 and len(set(P[rows])) > 1]
    text = csv(prediction=P, label=Y, session_id=[f"user {user}" for user in USER])
    window = tasks_of(text, "--metrics", "gauc,gauc_num_samples", "--batch-rows", batch_rows)["default"]["window"]
    gauc = np.mean([metrics.roc_auc_score(Y[rows], P[rows]) for rows in sessions])
    assert window == pytest.approx({"gauc": gauc, "gauc_num_samples": len(sessions)}, abs=1e-9)


def test_batches_keep_to_the_runs_limit(cli):
    # Three rows to a session, so that the limit of 262,144 falls inside one.
    text = "prediction,label,s\n" + "".join(f"1,1,{s}\n0,0,{s}\n1,0,{s}\n" for s in range(90_000))
    arguments = ":session=s:session_ids=per_batch"
    flags = ["--metrics", f"gauc{arguments},gauc_num_samples{arguments}", "--batch-rows", 10**6]
    window = cli.json("eval", "-", *flags, stdin=text)["tasks"]["default"]["window"]
    assert window == {"gauc": 0.75, "gauc_num_samples": 90_000}
    errors = cli.run("eval", "-", *flags[:2], stdin="prediction,label,s\n" + "1,1,1\n" * 262_145, code=1).stderr
    assert "line 2: the session that starts here has more than the 262,144 rows" in errors


def test_slices_by_text_and_by_number(tasks_of):
    names = np.array(["de", "Zürich \x1b", "-7", ""])[np.minimum(USER % 7, 3)]
    text = csv(prediction=P, label=Y, weight=W, place=names)
    task = tasks_of(text, "--segment-by", "place", "--batch-rows", 9)["default"]
    slices = {one["name"] or one["value"]: one for one in task["slices"]}
    assert (len(slices), task["omitted_slices"]) == (4, 0)
    for key, name in (("de", "de"), ("Zürich \x1b", "Zürich \x1b"), (-7, "-7"), ("(empty)", "")):
        y, p, w = (column[names == name] for column in (Y, P, W))
        auc = metrics.roc_auc_score(y, p, sample_weight=w)
        assert slices[key]["rows"] == len(y)
        assert slices[key]["window"] == pytest.approx(
            {"auc": auc, "ne": ne(y, p, w), "calibration": (w @ p) / (w @ y)}, abs=1e-9
        )


def test_table_of_slices(cli):
    text = "prediction,label,c\n" + ROWS.replace("\n", ",a\x1b\n") + "".join(f"0.5,1,{c}\n" for c in range(300))
    cli.run("send", "-", "--run", "sliced", "--segment-by", "c", "--window", 1000, stdin=text)
    table = cli.run("get", "sliced", "--metrics", "slices").stdout
    assert table.splitlines()[3].split() == ["default", "a\\x1b", "4", "0.750000", "0.803841", "1.000000"]
    assert 'not shown: 45 further segments of task "default"' in table
    assert "undefined (one class)" in table
    assert "segment" not in cli.run("get", "sliced", "--metrics", "auc").stdout


def test_send_takes_kinds_and_inputs_from_the_run(cli):
    text = csv(p0=[3, 1], p1=[2, 2], y=[0, 0], depth=[1, 4])
    send = ["send", "-", "--run", "known", "--prediction-column", "p0", "--label-column", "y"]
    first = ["--kind", "multiclass", "--classes", 2, "--metrics", "default,output:input=depth", "--window", 10]
    cli.run(*send, *first, stdin=text)
    assert cli.json(*send, stdin=text)["rows"] == 4
    window = cli.json("get", "known")["tasks"]["default"]["window"]
    assert window == {"multiclass_recall_0": 0.5, "multiclass_recall_1": 1, "output": 2.5}
    (run,) = (run for run in cli.json("list")["runs"] if run["run"] == "known")
    assert (run["inputs"], run["tasks"]["default"]["classes"]) == (["depth"], 2)
    assert 'no column "depth"' in cli.run(*send, stdin=text.replace("depth", "other"), code=1).stderr


CLASSES = "prediction_0,prediction_1,prediction_2,label\n1,2,3,0\n"


@pytest.mark.parametrize(
    ("flags", "text", "cause"),
    [
        ("--metrics gauc", HEADER + ROWS, 'no column "session_id" for the sessions (METRIC:session=COLUMN'),
        ("--metrics ndcg:session=s", "prediction,label,s\n1,1,\n", 'line 2: column "s": the session is missing'),
        ("--metrics segmented_ne:input=s", "prediction,label,s\n1,1,de\n", "use --segment-by"),
        ("--metrics precision:treshold=1", HEADER + ROWS, 'no argument "treshold"'),
        ("--metrics like=auc", HEADER + ROWS, '--metrics names the task "like", but the file\'s tasks are "default"'),
        ("--segment-by country", HEADER + ROWS, 'no column "country" to segment by'),
        ("--kind multilabel", HEADER + ROWS, "--classes COUNT"),
        ("--classes 3", HEADER + ROWS, "add --kind multiclass"),
        ("", CLASSES, "add --kind multiclass and --classes"),
        ("--kind multiclass", CLASSES, "--classes COUNT"),
        ("--kind multiclass --classes 2", CLASSES, '"prediction_2" is one more than 2 classes have'),
        ("--kind multiclass --classes 4", CLASSES, 'no column "prediction_3"'),
        ("--kind multiclass --classes 2", HEADER + ROWS, 'no "prediction_0"'),
    ],
)
def test_a_bad_selection_names_its_cause_and_makes_no_run(cli, flags, text, cause):
    assert cause in cli.run("send", "-", "--run", "bad", *flags.split(), stdin=text, code=1).stderr
    cli.run("get", "bad", code=4)


def test_the_readers_take_any_metric(cli):
    odd = 'a "b", =c'
    text = csv(a_prediction=[1, 4], a_label=[2, 2], b_prediction=[0.75, 0.25], b_label=[1, 0], g=[0, 4095])
    flags = ["--kind", "a=regression", "--metrics", "b=segmented_ne:input=g:num_groups=4096", "--segment-by", "g"]
    flags += ["--metrics", f"b=recall:name={odd.replace(',', '%2C')}", "--window", 10]
    cli.run("send", "-", "--run", "many", *flags, stdin=text)

    cli.run("check", "many", "a.window.mae == 1.5", f"b.lifetime.{odd} == 1")
    cli.run("check", "many", "window.segmented_ne_4095 < 1", code=6)
    assert len(cli.run("check", "many", "window.auc > 0", code=4).stderr) < 5000

    a, b = (shlex.split(line) for line in cli.run("watch", "many", "--once").stdout.splitlines()[1:])
    assert "window.mae=1.500000" in a
    assert f"window.{odd}=1.000000" in b

    table = wait_for(lambda: cli.run("history", "many").stdout)
    assert len(table.splitlines()[0]) < 250
    a, b = csv_module.DictReader(io.StringIO(cli.run("history", "many", "--csv").stdout))
    assert (a["window.mae"], b[f"window.{odd}"]) == ("1.5", "1")
    assert cli.run("history", "many", "--plot").stdout.count("└") <= 4
