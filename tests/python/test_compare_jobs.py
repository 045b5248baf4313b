"""Example ids, kept rows, and the comparison of two jobs."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from trainer_support import P, Y, assert_equals_sklearn, assert_known_values, random_rows

import recmeter
from support.cli import Cli
from support.daemon import TRANSPORTS, Daemon
from support.waiting import PATIENCE, wait_for

IDS = np.arange(4)


def evaluate(run, *batches, name="valid", **options):
    """Each batch is the keyword arguments of an update."""
    with run.evaluation(name, timeout=PATIENCE, **options) as evaluation:
        for batch in batches:
            evaluation.update(**batch)
    return evaluation.result


def rows(predictions=P, labels=Y, example_ids=IDS, **more):
    return {"predictions": predictions, "labels": labels, "example_ids": example_ids, **more}


def job(server, name, *evaluations, **options):
    with recmeter.Run(name, server=server, window=10, close_timeout=PATIENCE, **options) as run:
        return [evaluate(run, batch) for batch in evaluations][-1]


def pick(batch, index):
    return {key: pick(value, index) if isinstance(value, dict) else value[index] for key, value in batch.items()}


def two_models(seed, count):
    random = np.random.default_rng(seed)
    users = random.integers(0, count // 8, count)
    signal = random.standard_normal(count) + random.standard_normal(count // 8)[users]
    shared = {
        "labels": (signal + random.standard_normal(count) > 0.5).astype(np.float32),
        "weights": random.choice(np.float32([0, 1, 2.5]), count),
        "grouping_keys": users,
        "inputs": {"country": users % 3},
        "example_ids": random.integers(-(2**63), 2**63, count),
    }
    scores = (signal + noise * random.standard_normal(count) for noise in (1.0, 0.5))
    return [shared | {"predictions": (1 / (1 + np.exp(-z))).astype(np.float32)} for z in scores]


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_repeated_id_counts_once_within_and_across_batches_and_ranks(device, transport):
    columns = random_rows(1, 3000)
    whole = rows(*columns[:2], np.arange(3000) * 7 - 9, weights=columns[2])
    random = np.random.default_rng(2)
    sent = random.permutation(np.r_[np.arange(3000), random.integers(0, 3000, 600)])
    with Daemon(*TRANSPORTS[transport], backend="gpu" if device == "cuda" else "cpu") as daemon:

        def rank(number):
            with recmeter.Run("r", server=daemon.address, window=10, rank=number, world_size=3) as run:
                return evaluate(run, *(pick(whole, part) for part in np.split(sent[number::3], 4)))

        with ThreadPoolExecutor(3) as pool:
            results = list(pool.map(rank, range(3)))
    for result in results:
        assert (result.rows, result.repeated_rows, result.conflicting_rows, result.incomplete) == (3000, 600, 0, False)
        assert_equals_sklearn(result.tasks["default"].window, *columns)


def test_ids_may_be_text_or_tensors(open_run, device):
    torch = pytest.importorskip("torch")
    run = open_run()
    assert_known_values(evaluate(run, rows(example_ids=list("abcd")), rows(P[:2], Y[:2], ["a", "b"])))
    on_device = {key: torch.as_tensor(value, device=device) for key, value in rows().items()}
    assert_known_values(evaluate(run, on_device, on_device, on_device))


def test_masked_padding_does_not_use_up_its_id(open_run):
    padding = rows([0.5, 0.5], [0, 0], [0, 0], weights=[0, 0])
    result = evaluate(open_run(), padding, rows(), padding)
    assert_known_values(result, rows=5)
    assert (result.repeated_rows, result.conflicting_rows) == (3, 0)


def test_ids_that_do_not_tell_examples_apart_are_reported(open_run, logged):
    result = evaluate(open_run(), rows(), rows(labels=1 - Y))
    assert (result.rows, result.conflicting_rows, result.incomplete, logged("another label")) == (4, 4, True, 1)


def test_check_does_not_pass_an_evaluation_whose_ids_clash(daemon):
    with recmeter.Run("clash", server=daemon.address, window=10) as run:
        evaluate(run, rows(example_ids=range(4)), rows(labels=1 - Y))
    check = ("check", "clash", "--evaluation", "valid", "window.auc > 0.5")
    assert "incomplete: 4 rows that repeated an id with another label" in Cli(daemon.address).run(*check, code=6).stdout
    Cli(daemon.address).run(*check, "--allow-incomplete")


def test_run_cannot_be_its_own_baseline(daemon, open_run, run_name):
    evaluate(open_run(), rows())
    gate = ("check", run_name, "--baseline", run_name, "--evaluation", "valid", "auc.low > -0.001")
    assert "itself" in Cli(daemon.address).run(*gate, code=2).stderr


@pytest.mark.parametrize("order", [1, -1])
def test_every_batch_has_ids_or_none_does(open_run, logged, order):
    result = evaluate(open_run(), *[rows(), rows(example_ids=None)][::order])
    assert (result.rows, result.refused_rows, result.incomplete) == (4, 4, True)
    wait_for(lambda: logged("example ids"))


def test_join_equals_the_comparison_of_two_tasks_overall_and_by_slice(backend_daemon, run_name):
    server, (a, b) = backend_daemon.address, two_models(3, 6000)
    job(server, f"{run_name}-a", a, segment_by="country")
    job(server, f"{run_name}-b", pick(b, np.random.default_rng(4).permutation(6000)), segment_by="country")
    with recmeter.Client(server) as client, recmeter.Run(run_name, ["a", "b"], server=server, window=6000) as both:
        joined = client.compare(f"{run_name}-a", f"{run_name}-b", evaluation="valid")
        task = joined.tasks["default"]
        assert (joined.shared_ids, joined.only_a.count, joined.only_b.count, joined.clustered) == (6000, 0, 0, True)
        assert [one.rows for one in task.slices] == sorted((one.rows for one in task.slices), reverse=True)
        assert {one.value for one in task.slices} == {0, 1, 2}
        for part in (task, *task.slices):
            weights = a["weights"] * (1 if part is task else a["inputs"]["country"] == part.value)
            columns = (np.stack([a[key], b[key]]) for key in ("predictions", "labels"))
            both.update(*columns, np.stack([weights] * 2), grouping_keys=a["grouping_keys"])
            both.compute(PATIENCE)
            expected = client.compare(run_name, "a", "b")
            assert (part.rows, part.units) == (np.count_nonzero(weights), expected.units)
            for metric in ("auc", "ne"):
                for field in ("a", "b", "difference", "standard_error", "low", "high"):
                    values = (getattr(one.differences[metric], field) for one in (part, expected))
                    assert math.isclose(*values, rel_tol=1e-9), (metric, field)
            exact = roc_auc_score(b["labels"], b["predictions"], sample_weight=weights)
            assert part.differences["auc"].b == pytest.approx(exact, abs=1e-12)


def test_ids_of_one_side_and_differing_labels_are_reported_and_left_out(daemon, client, run_name):
    job(daemon.address, f"{run_name}-a", rows([*P, 0.1, 0.2, 0.3], [*Y, 1, 1, 1], [0, 1, 2, 3, 10, 11, 20]))
    job(daemon.address, f"{run_name}-b", rows([0.9, 0.9, *(1 - P)], [0, 0, *Y], [30, 20, 0, 1, 2, 3]))
    joined = client.compare(f"{run_name}-a", f"{run_name}-b", evaluation="valid")
    task = joined.tasks["default"]
    assert (joined.shared_ids, joined.only_a.examples, joined.only_b.examples) == (5, (10, 11), (30,))
    assert (task.rows, task.differing) == (4, recmeter.ExampleIds(count=1, examples=(20,)))
    assert (task.differences["auc"].a, task.differences["auc"].b) == (0.75, 0.25)


def test_join_ranks_float64_as_the_evaluation_does(daemon, client, run_name):
    close = 0.3 + 1e-12 * P.astype(np.float64)
    for name, predictions in (("a", close), ("b", close[::-1])):
        job(daemon.address, f"{run_name}-{name}", rows(predictions))
    auc = client.compare(f"{run_name}-a", f"{run_name}-b", evaluation="valid").tasks["default"].differences["auc"]
    assert (auc.a, auc.b) == (0.75, 0.25)


def test_comparisons_that_cannot_be_made_say_why(daemon, client, run_name):
    def compare(name, batch, *tasks):
        with recmeter.Run(f"{run_name}-{name}", *tasks, server=daemon.address, window=10) as run:
            evaluate(run, batch)
        return client.compare(run_name, f"{run_name}-{name}", evaluation="valid").tasks["default"].differences["auc"]

    job(daemon.address, run_name, rows())
    with pytest.raises(recmeter.RecmeterError, match="has no example ids"):
        compare("plain", rows(example_ids=None))
    with pytest.raises(recmeter.RecmeterError, match="no task"):
        compare("other", rows(), ["click"])
    assert compare("apart", rows(example_ids=IDS + 4)).undefined["difference"] == "no weight"
    assert 'kind="logit"' in compare("logits", rows(P * 4)).undefined["difference"]


def test_curves_and_two_tasks_of_an_evaluation_need_no_ids(open_run, client):
    run = open_run(["a", "b"])
    columns = random_rows(5, 2, 500)
    columns[1][1], columns[2][1] = columns[1][0], columns[2][0]
    run.update(*columns)
    run.compute(PATIENCE)
    expected = client.curves(run.name, "b", buckets=7), client.compare(run.name, "a", "b")
    evaluate(run, rows(*columns[:2], None, weights=columns[2]))
    run.update(*random_rows(6, 2, 500))
    run.compute(PATIENCE)
    curves = client.curves(run.name, "b", buckets=7, evaluation="valid")
    assert (curves.window_rows, curves.sampled_rows, len(curves.buckets)) == (500, 0, 7)
    for found, bucket in zip(curves.buckets, expected[0].buckets, strict=True):
        assert vars(found) == pytest.approx(vars(bucket))
    found = client.compare(run.name, "a", "b", evaluation="valid").differences["auc"]
    assert found.low == pytest.approx(expected[1].differences["auc"].low)


def test_large_evaluation_without_ids_has_the_curves_of_an_even_sample(open_run, client):
    count = 3_000_000
    # Sorted, and with a period that is a power of two: neither a prefix nor a fixed stride would do.
    scores, labels = np.linspace(0, 1, count, dtype=np.float32), np.arange(count) % 256 == 0
    run = open_run(["a", "b"], metrics=["ne"])
    parts = np.array_split(np.arange(count), 7)
    evaluate(run, *(rows(np.stack([scores[part]] * 2), np.stack([labels[part]] * 2), None) for part in parts))
    curves = client.curves(run.name, "a", buckets=10, evaluation="valid")
    assert (curves.window_rows, curves.sampled_rows) == (count, pytest.approx(count / 16, abs=16))
    assert [one.threshold for one in curves.buckets] == pytest.approx(np.linspace(0.9, 0, 10), abs=1e-3)
    # About 730 positives, so 15% is four standard deviations.
    assert curves.buckets[-1].precision == pytest.approx(1 / 256, rel=0.15)
    with pytest.raises(recmeter.RecmeterError, match="only a sample"):
        client.compare(run.name, "a", "b", evaluation="valid")


def kept_files(folder):
    return sorted(folder.glob("runs/*/*.kept"))


def test_rows_survive_a_crash_and_go_with_their_run(start_daemon, tmp_path):
    daemon = start_daemon("--data-dir", str(tmp_path), "--max-kept-evaluations=2")
    job(daemon.address, "a", rows())
    job(daemon.address, "b", rows(), rows(), rows(1 - P))
    job(daemon.address, "b", rows(P / 2))  # Beside the first start, whose latest few it shares.
    assert len(kept_files(tmp_path)) == 3
    with recmeter.Run("c", server=daemon.address, window=10) as run, run.evaluation("valid", step=7) as evaluation:
        evaluation.update(**rows())
        evaluation.update(**rows())
        run.update(P, Y)
        run.compute(PATIENCE)
        daemon.kill()
        (kept_files(tmp_path)[0].parent / "1.kept").write_text("left by a crash")
        daemon = start_daemon("--data-dir", str(tmp_path))
        evaluation.update(**rows())
    assert (evaluation.result.rows, evaluation.result.repeated_rows, len(kept_files(tmp_path))) == (4, 8, 4)
    daemon.kill()
    daemon = start_daemon("--data-dir", str(tmp_path))
    with recmeter.Client(daemon.address) as client:
        assert client.compare("a", "b", evaluation="valid").tasks["default"].differences["auc"].b == 0.75
        again = client.compare("a", "c", evaluation="valid").b
        assert (again.step, again.repeated_rows) == (7, 8)
        Cli(daemon.address).run("delete", "b")
        assert len(kept_files(tmp_path)) == 2
        for path in kept_files(tmp_path):
            path.write_bytes(path.read_bytes()[:-1] + b"\x01")
        with pytest.raises(recmeter.RecmeterError, match="damaged"):
            client.compare("a", "c", evaluation="valid")


@pytest.mark.parametrize("stored", [False, True])
def test_earlier_evaluations_make_room_before_a_baseline_does(start_daemon, tmp_path, stored):
    # A row takes 20 bytes, so there is room for two evaluations of 1,000.
    daemon = start_daemon("--max-kept-bytes=50000", *(["--data-dir", str(tmp_path)] if stored else []))
    batch = rows(*random_rows(7, 1000)[:2], np.arange(1000))
    job(daemon.address, "baseline", batch)
    job(daemon.address, "b", batch, batch, batch)
    with recmeter.Client(daemon.address) as client:
        assert client.compare("baseline", "b", evaluation="valid").shared_ids == 1000
        too_large = job(daemon.address, "large", rows(*random_rows(8, 3000)[:2], np.arange(3000)))
        assert (too_large.rows, client.compare("baseline", "b", evaluation="valid").shared_ids) == (3000, 1000)
        job(daemon.address, "c", batch)
        for name in ("baseline", "large"):
            with pytest.raises(recmeter.RecmeterError, match=f'"{name}" are not kept.*--max-kept-bytes'):
                client.compare(name, "c", evaluation="valid")
    assert len(kept_files(tmp_path)) == 2 * stored


def test_rows_that_the_disk_limit_refuses_displace_no_others(start_daemon, tmp_path):
    daemon = start_daemon("--data-dir", str(tmp_path), "--max-kept-evaluations=1", "--max-disk-bytes=40000000")
    with recmeter.Run("a", server=daemon.address, window=1_500_000) as run:
        run.update(*random_rows(6, 1_500_000)[:2])
        evaluate(run, rows())
        before = kept_files(tmp_path)
        assert evaluate(run, rows(*random_rows(7, 850_000)[:2], np.arange(850_000))).rows == 850_000
    assert "--max-disk-bytes" in daemon.log()
    assert kept_files(tmp_path) == before != []


def test_jobs_that_are_spread_over_daemons_are_compared_as_a_whole():
    tasks = [f"t{i}" for i in range(6)]
    with Daemon() as first, Daemon() as second, recmeter.Client([first.address, second.address]) as client:
        for name, predictions in (("a", P), ("b", 1 - P)):
            batch = rows(np.stack([predictions] * 6), np.stack([Y] * 6))
            with recmeter.Run(name, tasks, server=[first.address, second.address], window=10) as run:
                assert evaluate(run, batch, batch, step=3).repeated_rows == 4
        joined = client.compare("a", "b", evaluation="valid")
        assert {name: task.differences["auc"].difference for name, task in joined.tasks.items()} == dict.fromkeys(
            tasks, -0.5
        )
        assert [(one.step, list(one.tasks)) for one in client.evaluations("a")] == [(3, tasks)]
        second.kill()
        with pytest.raises(recmeter.RecmeterError, match=second.address):
            client.compare("a", "b", evaluation="valid")


def test_join_that_would_pass_the_memory_limit_is_refused_and_harms_nothing(start_daemon, tmp_path):
    daemon = start_daemon("--data-dir", str(tmp_path), f"--max-host-memory-bytes={64 << 20}")
    batch = rows(*random_rows(9, 800_000)[:2], np.arange(800_000))
    with recmeter.Run("a", server=daemon.address, window=10, metrics=["ne"]) as run:
        assert evaluate(run, *(pick(batch, part) for part in np.split(np.arange(800_000), 8))).rows == 800_000
        with recmeter.Client(daemon.address) as client:
            with pytest.raises(recmeter.RecmeterError, match="--max-host-memory-bytes"):
                client.compare("a", "a", evaluation="valid")
            evaluate(run, rows())
            assert client.compare("a", "a", evaluation="valid").shared_ids == 4
