"""deploy/prometheus and deploy/grafana, with a real Prometheus that scrapes three daemons."""

import base64
import contextlib
import json
import math
import re
import shutil
import struct
import subprocess
import time
import urllib.parse

import pytest

from e2e.raw_calls import Raw, RawWriter, batch
from support.daemon import ROOT, Daemon
from support.scrape import METRICS_LISTEN, fetch, metrics_address, program
from support.waiting import wait_for

CONFIG_DIR = ROOT / "deploy" / "prometheus"
DASHBOARD = json.loads((ROOT / "deploy" / "grafana" / "dashboards" / "recmeter.json").read_text())
VARIABLES = {variable["name"]: variable for variable in DASHBOARD["templating"]["list"]}
QUERIES = {
    f"{panel['title']} {target['refId']}": target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
}
AWKWARD = 'a "run"\\\nof é'
RUNS = ["same", "same", AWKWARD]


def replace(text, replacements):
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    return text


def expand(query, **chosen):
    """The query as Grafana sends it, with the variables as the dashboard opens."""

    def value(name):
        if name == "__rate_interval":
            return "10m"
        current = VARIABLES[name]["current"]["value"]
        return chosen.get(name, VARIABLES[name]["allValue"] if current == "$__all" else current)

    return re.sub(r"\$(\w+)", lambda found: value(found[1]), query)


class Prometheus:
    """The shipped configuration, but for its targets, the place of its token and its pace."""

    def __init__(self, folder, targets, stack):
        (folder / "token").write_text("reader\n")
        shutil.copy(CONFIG_DIR / "alerts.yml", folder)
        changes = {
            '["recmeter:9551"]': json.dumps(targets),
            "/run/secrets/recmeter_read_token": str(folder / "token"),
            "15s": "1s",
        }
        (folder / "prometheus.yml").write_text(replace((CONFIG_DIR / "prometheus.yml").read_text(), changes))
        log = folder / "log"
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address=127.0.0.1:0"]
        with log.open("w") as file:
            process = stack.enter_context(subprocess.Popen([program("prometheus"), *flags], cwd=folder, stderr=file))
        stack.callback(process.kill)
        wait_for(lambda: "ready to receive web requests" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        self.address = wait_for(lambda: re.search(r'"Listening on".* address=(\S+)', log.read_text()))[1]

    def get(self, path, **parameters):
        return json.loads(fetch(f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"))["data"]

    def query(self, expression):
        """The series that have a number."""
        return [series for series in self.get("query", query=expression)["result"] if series["value"][1] != "NaN"]

    def by(self, label, expression):
        return {series["metric"][label]: float(series["value"][1]) for series in self.query(expression)}

    def wait_for(self, expression):
        return wait_for(lambda: self.query(expression), 0.1)


def train_badly(raw, run, writers):
    """A window of useless predictions with an invalid row, an evaluation, a refused batch and a drop."""
    first = writers[0]
    useless = batch(2, 2500)
    predictions = struct.pack("<10000f", *[0.875] * 9999, math.nan)
    useless["batch"]["tasks"][0]["predictions"]["data"] = base64.b64encode(predictions).decode()
    first.settle(useless)
    raw.error("GetSnapshot", {"run": "no such run"})
    target = {"name": "valid", "ordinal": 1}
    finishing = []
    for rank, writer in enumerate(writers):
        writer.settle(batch(3, evaluation=target))
        request = {"run": run, "evaluation": {**target, "attempt": 1}, "rank": rank, "submitted_rows": 4}
        finishing.append(raw.start("FinishEvaluation", [{**request, "timeout": "60s"}]))
    assert not any(next(call).snapshot.incomplete for call in finishing)
    first.send(batch(4, rows=5), {"progress": {"dropped_rows": 64, "dropped_batches": 1}})


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Prometheus, once the first daemon's job has gone wrong and the last daemon has stopped."""
    program("prometheus")
    folder = tmp_path_factory.mktemp("fleet")
    (folder / "tokens").write_text("read-only reader\nread-write writer\n")
    with contextlib.ExitStack() as stack:
        flags = (*METRICS_LISTEN, "--token-file", str(folder / "tokens"), "--data-dir")
        daemons = [stack.enter_context(Daemon(*flags, str(folder / f"data{i}"))) for i in range(3)]
        targets = [metrics_address(daemon) for daemon in daemons]
        prometheus = Prometheus(folder, targets, stack)
        jobs = []
        for daemon, run in zip(daemons, RUNS, strict=True):
            raw = stack.enter_context(Raw(daemon.address, "writer"))
            raw.open(run, window=10_000)
            writers = [RawWriter(raw, run, f"w{i}", membership={"rank": i, "world_size": 2}) for i in range(2)]
            for writer in writers:
                writer.settle(batch(1, 1250))
            jobs.append((raw, run, writers))
        prometheus.wait_for("count(recmeter_run_window_rows offset 2s == 10000) == 3")
        prometheus.runs_at_first = prometheus.by("run", "count by (run) (recmeter_run_info)")
        prometheus.alerts_at_first = prometheus.get("alerts")["alerts"]
        prometheus.last_healthy = time.time()

        train_badly(*jobs[0])
        raw = jobs[0][0]
        raw.open("short", window=10_000)
        prometheus.lone_rank = RawWriter(raw, "short", "w0", membership={"rank": 0, "world_size": 2})
        prometheus.wait_for('recmeter_rank_connected{run="short"}')
        daemons[2].stop()
        for condition in ("recmeter_run_invalid_rows > 0", "recmeter_run_dropped_rows_total > 0", "up == 0"):
            prometheus.wait_for(condition)
        prometheus.targets = targets
        yield prometheus


def test_alerts_fire_and_stay_quiet_as_their_cases_say():
    subprocess.run([program("promtool"), "test", "rules", CONFIG_DIR / "alerts_test.yml"], check=True)
    alerts = set(re.findall(r"- alert: (\w+)", (CONFIG_DIR / "alerts.yml").read_text()))
    cases = (CONFIG_DIR / "alerts_test.yml").read_text()
    assert set(re.findall(r"- alertname: (\w+)", cases)) == set(re.findall(r"{alertname: (\w+)", cases)) == alerts


def test_healthy_fleet_shows_all_runs_and_raises_no_alert(fleet):
    assert fleet.runs_at_first == {"same": 2, AWKWARD: 1}
    assert fleet.alerts_at_first == []


def test_stopped_daemon_leaves_the_others_in_view(fleet):
    wrong, sound, stopped = fleet.targets
    assert fleet.by("instance", "up") == {wrong: 1, sound: 1, stopped: 0}
    assert fleet.by("instance", 'recmeter_run_value{scope="window", metric="auc"}') == {wrong: 0.5, sound: 0.75}
    for title, count in {"Daemons up": "2", "Daemons down": "1", "Runs": "3", "Streams": "5"}.items():
        assert [series["value"][1] for series in fleet.query(expand(QUERIES[f"{title} A"]))] == [count]


def test_every_dashboard_query_returns_data(fleet):
    assert len(QUERIES) == sum(len(panel.get("targets", [])) for panel in DASHBOARD["panels"])
    for scope in VARIABLES["scope"]["query"].split(","):
        assert [title for title, query in QUERIES.items() if not fleet.query(expand(query, scope=scope))] == []


def test_every_dashboard_query_follows_the_choice_of_daemon(fleet):
    assert [title for title, query in QUERIES.items() if fleet.query(expand(query, instance="none"))] == []


def test_every_dashboard_variable_has_choices(fleet):
    choices = {}
    for name, variable in VARIABLES.items():
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            choices[name] = set(fleet.get(f"label/{label}/values", **{"match[]": expand(series)}))
    assert choices.pop("metric") >= {"auc", VARIABLES["metric"]["current"]["value"]}
    assert choices == {"instance": set(fleet.targets), "run": {*RUNS, "short"}, "task": {"t"}}


def test_every_alert_finds_the_daemon_at_fault(fleet):
    wrong, sound, stopped = fleet.targets
    # The two that look back minutes are also run with the time that this test has.
    hurried = {"RecmeterNeJump": {"offset 10m": f"@ {fleet.last_healthy}"}, "RecmeterSilentRank": {"> 300": "> 0"}}
    found = {}
    for rule in fleet.get("rules")["groups"][0]["rules"]:
        assert rule["health"] == "ok", rule
        if rule["name"] in hurried:
            assert fleet.query(rule["query"]) == []
        found[rule["name"]] = set(fleet.by("instance", replace(rule["query"], hurried.get(rule["name"], {}))))
    assert found == {
        "RecmeterNeJump": {wrong},
        "RecmeterNeSpike": set(),  # It takes more steps than these jobs have.
        "RecmeterCalibrationDrift": {wrong},
        "RecmeterSilentRank": {wrong, sound},
        "RecmeterMissingRank": {wrong},
        "RecmeterDroppedRows": {wrong},
        "RecmeterInvalidRows": {wrong},
        "RecmeterDaemonDown": {stopped},
    }
    fleet.wait_for('count(ALERTS{alertname=~"Recmeter(Dropped|Invalid)Rows", alertstate="firing"}) == 2')
