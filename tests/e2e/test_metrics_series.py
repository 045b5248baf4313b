"""What the Prometheus endpoint says."""

import contextlib
import re
import sqlite3
import subprocess
import time

import pytest
from raw_calls import Raw, RawWriter, batch

from support.cli import HEADER, ROWS, Cli
from support.daemon import IN_ORDER_OF_ARRIVAL, ROOT, Daemon
from support.scrape import METRICS_LISTEN, Scrape, program, scrape_when
from support.waiting import wait_for


@pytest.fixture
def stored(tmp_path):
    return (*METRICS_LISTEN, IN_ORDER_OF_ARRIVAL, "--data-dir", str(tmp_path / "data"))


@pytest.fixture
def daemon(backend, stored):
    with Daemon(*stored, backend=backend) as started:
        yield started


@pytest.fixture
def raw(daemon):
    with Raw(daemon.address) as connected:
        yield connected


def send(cli, run, text):
    cli.run("send", "-", "--run", run, "--window", 4, stdin=text)


def rank(raw, number, world_size=2):
    return RawWriter(raw, writer=f"w{number}", membership={"rank": number, "world_size": world_size})


def evaluate(raw, writer, sequence, ordinal, message):
    target = {"name": "valid", "ordinal": ordinal}
    writer.settle({"batch": {**message["batch"], "sequence": sequence, "evaluation": target}})
    raw.call("FinishEvaluation", run="r", evaluation={**target, "attempt": 1}, submitted_rows=4, timeout="60s")


def lint(scrape):
    result = subprocess.run([program("promtool"), "check", "metrics"], input=scrape.text.encode(), capture_output=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, b"")


def test_values_are_those_of_a_fresh_read(daemon, cli):
    rows = "0.0625,1,1\n0.9375,0,1\nnan,1,1\n" + ROWS.replace("\n", ",2\n")
    cli.run("send", "-", "--run", "r", "--window", 4, "--group-by", "user", stdin="prediction,label,user\n" + rows)
    scrape = scrape_when(daemon, "recmeter_run_invalid_rows", 1, reason="prediction")
    task = cli.json("get", "r")["tasks"]["default"]
    for scope in ("window", "lifetime"):
        values = scrape.by("metric", "recmeter_run_value", run="r", task="default", scope=scope)
        assert values == pytest.approx(task[scope], rel=1e-14)
    assert scrape.by("scope", "recmeter_run_value", metric="auc") == pytest.approx({"window": 0.75, "lifetime": 1 / 3})
    assert scrape.value("recmeter_run_value", metric="groups") == 1
    assert scrape.by("reason", "recmeter_run_invalid_rows") == {"weight": 0, "prediction": 1, "label": 0}
    assert (scrape.value("recmeter_run_rows"), scrape.value("recmeter_run_window_rows")) == (7, 4)
    assert scrape.value("recmeter_run_info", run="r", backend=daemon.backend) == 1


def test_a_run_whose_metrics_need_no_sorting_has_values_too(backend):
    with Daemon(*METRICS_LISTEN, "--history-interval-ms", "0", backend=backend) as daemon:
        cli = Cli(daemon.address)
        cli.run("send", "-", "--run", "r", "--metrics", "ne", stdin=HEADER + ROWS)
        values = scrape_when(daemon, "recmeter_run_window_rows", 4).by("metric", "recmeter_run_value", scope="window")
        assert values == pytest.approx(cli.json("get", "r")["tasks"]["default"]["window"], rel=1e-14)


def test_undefined_values_and_deleted_runs_are_absent(daemon, cli):
    send(cli, "r", HEADER + "0.25,0\n0.5,0\n")
    values = scrape_when(daemon, "recmeter_run_window_rows", 2).by("metric", "recmeter_run_value", scope="window")
    assert values == pytest.approx({"log_loss": 0.4904146, "ctr": 0})
    cli.run("reset", "r")
    assert "recmeter_run_value" not in scrape_when(daemon, "recmeter_run_window_rows", 0).text
    cli.run("delete", "r")
    scrape = scrape_when(daemon, "recmeter_runs", 0)
    assert [name for name, labels, _ in scrape.samples if "run" in labels] == []


def test_ranks_and_their_losses(daemon, raw):
    raw.open()
    began = time.monotonic()
    slow, fast = rank(raw, 0), rank(raw, 1)
    slow.settle(batch(1, step=3))
    fast.settle(batch(1, step=9))
    fast.send({"progress": {"dropped_rows": 64, "dropped_batches": 1, "closed": True}})
    fast.close()
    scrape = scrape_when(daemon, "recmeter_streams", 1)
    assert scrape.by("rank", "recmeter_rank_step") == {"0": 3, "1": 9}
    assert scrape.by("rank", "recmeter_rank_connected") == {"0": 1, "1": 0}
    assert scrape.value("recmeter_run_dropped_rows_total") == 64
    assert (scrape.value("recmeter_run_attempt"), scrape.value("recmeter_run_world_size")) == (1, 2)
    silence = scrape.by("rank", "recmeter_rank_silence_seconds")
    assert list(silence) == ["0"]
    assert 0 < silence["0"] < time.monotonic() - began


def test_only_the_latest_evaluation_of_a_name_is_shown(daemon, raw):
    raw.open()
    writer = rank(raw, 0, world_size=1)
    evaluate(raw, writer, 1, 1, batch(0))
    scrape_when(daemon, "recmeter_evaluation_value", 0.75, evaluation="valid", task="t", metric="auc")
    perfect = batch(0)
    perfect["batch"]["tasks"][0]["predictions"] = perfect["batch"]["tasks"][0]["labels"]
    evaluate(raw, writer, 2, 2, perfect)
    scrape_when(daemon, "recmeter_evaluation_value", 1, metric="auc")


def test_daemon_counts_its_work_and_its_refusals(daemon, raw):
    before = Scrape(daemon)
    raw.open(window=100_000)
    writer = RawWriter(raw)
    writer.settle(batch(1, 10))
    writer.send(batch(2, rows=5))
    writer.close()
    raw.error("GetSnapshot", {"run": "other"})
    raw.error("StreamBatches", batch(1))
    scrape_when(daemon, "recmeter_failed_calls_total", 1, reason="invalid_argument")
    scrape = scrape_when(daemon, "recmeter_run_window_rows", 40)

    def errors(series):
        return {reason: count for reason, count in scrape.by("reason", series).items() if count}

    assert errors("recmeter_refused_batches_total") == {"invalid_argument": 1}
    assert errors("recmeter_failed_calls_total") == {"invalid_argument": 1, "not_found": 1}
    assert scrape.value("recmeter_run_refused_rows_total") == 5
    assert (scrape.value("recmeter_received_batches_total"), scrape.value("recmeter_received_rows_total")) == (2, 45)
    assert (scrape.value("recmeter_queued_batches"), scrape.value("recmeter_queued_bytes")) == (0, 0)
    assert scrape.value("recmeter_replay_seconds_count") == 1
    assert 0 < scrape.value("recmeter_replay_seconds_sum") < scrape.value("recmeter_worker_busy_seconds_total")
    held_rows = 100_000 if daemon.backend == "gpu" else 40  # The CPU engine takes memory as rows come.
    assert scrape.value("recmeter_engine_used_bytes") - before.value("recmeter_engine_used_bytes") >= held_rows * 12
    assert scrape.value("recmeter_disk_used_bytes") > 40 * 8


def test_every_series_is_documented_and_passes_promtool(daemon, raw):
    raw.open()
    writer = rank(raw, 0, world_size=1)
    writer.settle(batch(1))
    evaluate(raw, writer, 2, 1, batch(0))
    scrape = scrape_when(daemon, "recmeter_run_window_rows", 4)
    table = [line for line in (ROOT / "docs" / "deployment.md").read_text().splitlines() if line.startswith("| `")]
    documented = {name for line in table for name in re.findall(r"`((?:recmeter|process)_\w+)`", line)}
    assert set(re.findall(r"^# TYPE (\w+)", scrape.text, re.MULTILINE)) == documented
    lint(scrape)


def test_names_stay_text(daemon, raw):
    names = ['a"} 1\nup{b="', "back\\", "\\n", "\n", "nul\0\r\t\x1b", "é漢😀", "# HELP"]
    for name in names:
        raw.open(name, tasks=[name])
    scrape = scrape_when(daemon, "recmeter_runs", len(names))
    shown = {(labels["run"], labels["task"]) for _, labels, _ in scrape.samples if "task" in labels}
    assert shown == {(name, name) for name in names}
    lint(scrape)


def test_damaged_run_whose_name_is_no_longer_utf8(daemon, cli, stored, tmp_path):
    send(cli, "r", HEADER + ROWS)
    daemon.stop()
    with contextlib.closing(sqlite3.connect(tmp_path / "data" / "catalogue.db")) as catalogue, catalogue:
        catalogue.execute("UPDATE runs SET name = ?", [b"\xff\xc3\xa9\xed\xa0\x80\xc0\x80\xe2\x82"])
    with Daemon(*stored) as restarted:
        scrape = Scrape(restarted)
    assert scrape.by("run", "recmeter_run_out_of_service") == {r"\xffé\xed\xa0\x80\xc0\x80\xe2\x82": 1}
    assert scrape.value("recmeter_run_rows") is None
    lint(scrape)


def test_scrapes_share_one_pass(backend):
    with Daemon(*METRICS_LISTEN, "--history-interval-ms", "0", backend=backend) as daemon, Raw(daemon.address) as raw:
        raw.open()
        RawWriter(raw).settle(batch(1))
        first = scrape_when(daemon, "recmeter_run_window_rows", 4)
        age = "recmeter_run_last_batch_age_seconds"
        later = wait_for(lambda: (scrape := Scrape(daemon)).value(age) > first.value(age) + 1 and scrape)
    assert later.value("recmeter_pass_seconds_count") == 1
    assert later.value("recmeter_run_snapshot_age_seconds") == 0


def test_scrapes_neither_keep_a_run_loaded_nor_load_it(backend, stored):
    flags = (*stored, "--idle-seconds", "3", "--history-interval-ms", "0")
    with Daemon(*flags, backend=backend) as daemon, Raw(daemon.address) as raw:
        raw.open()
        RawWriter(raw).settle(batch(1))
        time.sleep(1)
        raw.open("later")
        RawWriter(raw, "later").settle(batch(1))
        raw.call("GetSnapshot", run="later")
        time.sleep(1)
        # The first scrape makes a pass over "r" alone. If that counted as a use, "r" would stay the longer.
        idle = scrape_when(daemon, "recmeter_run_loaded", 0, run="later")
        assert idle.value("recmeter_run_loaded", run="r") == 0
        raw.call("DeleteRun", run="later")
        assert idle.value("recmeter_run_value", run="r", scope="window", metric="auc") == 0.75

    with Daemon(*flags, backend=backend) as daemon:
        scrape = Scrape(daemon)
        assert (scrape.value("recmeter_run_loaded"), scrape.value("recmeter_run_rows")) == (0, 4)
        assert "recmeter_run_value" not in scrape.text
        assert scrape.value("recmeter_recovery_seconds") > 0
        Cli(daemon.address).run("get", "r")
        scrape_when(daemon, "recmeter_run_value", 0.75, scope="window", metric="auc")
