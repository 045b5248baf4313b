"""The page that `recmeter report` writes, as headless Chromium shows it."""

import http.server
import re
import threading

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import recmeter
from support.browser import PROGRAM, Browser
from support.cli import HEADER, ROWS, Cli

HOSTILE = '</script><img src=x onerror="window.ran=1"><!--{{script}}&amp;\''
SECTIONS = "[...document.querySelectorAll('section')].map((one) => one.id)"


def rows(rng, count, noise):
    """In DE the predictions are the labels' opposites if `noise` is None."""
    country, logit = rng.integers(0, 3, count), rng.normal(-1, 1.2, count)
    labels = rng.random(count) < 1 / (1 + np.exp(-logit))
    seen = np.where(country == 0, -2 * logit, logit) if noise is None else logit + noise * rng.normal(size=count)
    return 1 / (1 + np.exp(-seen)), labels, {"country": country}


@pytest.fixture(scope="module")
def aucs(daemon):
    """Two jobs, of which the second is better but has a fault. Gives the AUC of each one's last evaluation."""
    found = {}
    for name, noise in (("old", 0.9), ("new", 0.3)):
        options = {"segment_by": "country", "segment_names": {0: "DE", 1: "FR", 2: "US"}, "window": 20_000}
        with recmeter.Run(name, ["click"], server=daemon.address, tags={"noise": noise}, **options) as run:
            rng = np.random.default_rng(1)
            for step in range(1, 201):
                predictions, labels, inputs = rows(rng, 600, None if name == "new" and 120 < step <= 130 else noise)
                run.update(predictions, labels, inputs=inputs, step=step)
                if step % 100 == 0:
                    predictions, labels, inputs = rows(np.random.default_rng(2), 5000, noise * 200 / step)
                    with run.evaluation("valid") as evaluation:
                        evaluation.update(predictions, labels, inputs=inputs, example_ids=np.arange(5000))
            found[name] = roc_auc_score(labels, predictions)
    return found


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if PROGRAM is None:
        pytest.skip("Chromium is not installed")
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def show(daemon, browser, tmp_path):
    """Opens the report on some runs. It must then neither fail nor ask for anything."""
    page = tmp_path / "report.html"

    def show(*arguments, **size):
        Cli(daemon.address).run("report", *arguments, "--output", page)
        browser.open(page, **size)

    yield show
    assert browser.errors == []
    assert [url for url in browser.requests if not url.startswith("data:")] == [page.as_uri()]


def cells(browser, section):
    script = f"[...document.querySelectorAll('#{section} tr')].map((row) => [...row.cells].map((c) => c.textContent))"
    return browser.evaluate(script)


def text(browser, section):
    return browser.evaluate(f"document.getElementById('{section}').innerText")


def test_the_page_has_the_values_the_fault_and_the_comparison(aucs, show, browser):
    show("old", "new")
    assert browser.evaluate(SECTIONS) == [
        "runs", "training", "spikes", "evaluations", "comparison", "curves", "slices",
    ]  # fmt: skip
    heading, *runs = cells(browser, "runs")
    picked = [[row[heading.index(name)] for name in ("run", "noise", "valid auc", "step")] for row in runs]
    assert picked == [["old", "0.9", f"{aucs['old']:.4f}", "200"], ["new", "0.3", f"{aucs['new']:.4f}", "200"]]
    assert "new, steps 121 to 130" in text(browser, "spikes")
    assert cells(browser, "spikes")[1][0] == "DE"
    assert cells(browser, "evaluations")[2][:4] == ["new", "200", "5,000", f"{aucs['new']:.4f}"]
    overall, *slices = cells(browser, "comparison")[1:]
    assert (overall[0], overall[1].split()[0]) == ("all rows", f"+{aucs['new'] - aucs['old']:.4f}")
    assert browser.evaluate("document.querySelectorAll('#comparison tbody tr:first-child .meter.better').length") == 2
    assert {row[0] for row in slices} == {row[0] for row in cells(browser, "slices")[1:]} == {"DE", "FR", "US"}
    assert "Permission is hereby granted" in browser.evaluate("document.querySelector('footer').textContent")

    # Each chart has pixels in the colour of each run.
    colours = browser.evaluate("""[...document.querySelectorAll('.chart canvas:first-of-type')].map((canvas) => {
        const image = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
        const pixels = new Uint32Array(image.data.buffer);
        return [0xffe07335, 0xff1a80e8].every((colour) => pixels.includes(colour));
    })""")
    assert colours == [True] * 8


@pytest.mark.usefixtures("aucs")
def test_dragging_zooms_every_curve_and_a_double_click_goes_back(show, browser):
    def steps_shown():
        script = """[...document.querySelectorAll('#training .chart')].map((chart) =>
            [...chart.querySelectorAll('.dygraph-axis-label-x')].map((label) => Number(label.textContent)))"""
        return {(min(labels), max(labels)) for labels in browser.evaluate(script)}

    show("old", "new")
    (whole,) = steps_shown()
    box = browser.evaluate("document.querySelector('.chart').getBoundingClientRect().toJSON()")
    y = box["y"] + box["height"] / 2
    for kind, place in (("Pressed", 0.5), ("Moved", 0.6), ("Moved", 0.75), ("Released", 0.75)):
        browser.mouse(kind, box["x"] + place * box["width"], y)
    ((first, last),) = steps_shown()
    assert whole[0] < 80 <= first < last <= 155 < whole[1]
    browser.mouse("Moved", box["x"] + box["width"] / 2, y)
    assert re.search(r"new \d\.\d{4}", browser.evaluate("document.querySelector('.legend').innerText"))

    for kind in ("Pressed", "Released"):
        browser.mouse(kind, box["x"] + box["width"] / 2, y, clicks=2)
    assert steps_shown() == {whole}
    browser.evaluate("document.querySelector('#spikes button').click()")
    ((first, last),) = steps_shown()
    assert 90 <= first <= 121 and 130 <= last <= 160


@pytest.mark.usefixtures("aucs")
def test_it_fits_a_phone(show, browser):
    show("old", "new", width=360)
    assert browser.evaluate("document.documentElement.scrollWidth") <= 360
    assert browser.evaluate("Math.min(...[...document.querySelectorAll('canvas')].map((c) => c.clientWidth))") > 280


def test_names_stay_text(daemon, show, browser):
    tasks = [HOSTILE, "__proto__"]
    options = {"segment_by": HOSTILE, "segment_names": {0: HOSTILE}, "tags": {HOSTILE: HOSTILE, "seed": 2**62 + 1}}
    for name in (HOSTILE, HOSTILE + "2"):
        with recmeter.Run(name, tasks, server=daemon.address, window=100, **options) as run:
            batch = np.array([[0.2, 0.8, 0.3, 0.6]] * 2), np.array([[0, 1, 0, 1]] * 2)
            inputs = {HOSTILE: np.array([0, 0, 2**62 + 3, 2**62 + 3])}
            run.update(*batch, inputs=inputs)
            with run.evaluation(HOSTILE) as evaluation:
                evaluation.update(*batch, inputs=inputs, example_ids=np.arange(4))
    show(HOSTILE, HOSTILE + "2")
    for section in browser.evaluate(SECTIONS):
        assert HOSTILE in text(browser, section) or section == "spikes"
    assert str(2**62 + 1) in text(browser, "runs") and str(2**62 + 3) in text(browser, "slices")
    browser.evaluate("""for (const select of document.querySelectorAll('#tasks select')) {
        select.selectedIndex = 1;
        select.dispatchEvent(new Event('change'));
    }""")
    assert "1.0000" in text(browser, "runs")
    assert browser.evaluate("[document.images.length, document.scripts.length, 'ran' in window]") == [0, 1, False]


def test_parts_that_runs_lack_are_left_out_or_explained(daemon, show, browser):
    with recmeter.Run("regression", server=daemon.address, kind="regression", window=100) as run:
        run.update(np.array([1.0, 2.0]), np.array([1.5, 4.0]))
    show("regression")
    assert browser.evaluate(SECTIONS) == ["runs", "training"]

    with recmeter.Run("empty", server=daemon.address, window=100) as run:
        run.compute()
    show("empty")
    assert browser.evaluate(SECTIONS) == ["runs"]

    for name in ("no-ids-1", "no-ids-2"):
        with recmeter.Run(name, server=daemon.address, window=100) as run, run.evaluation("test") as evaluation:
            evaluation.update(np.array([0.2, 0.7]), np.array([0, name == "no-ids-1"]))
    Cli(daemon.address).run("send", "-", "--run", "sent", stdin=HEADER + ROWS)
    show("no-ids-*", "sent", "empty", "regression")
    assert re.search("No paired comparison: .*ids", text(browser, "comparison"))
    assert [row[0] for row in cells(browser, "runs")[1:]] == ["no-ids-1", "no-ids-2", "sent", "empty", "regression"]


def test_a_task_that_only_an_evaluation_has_is_shown(daemon, show, browser):
    with recmeter.Run("beside", ["a"], server=daemon.address, window=100) as run:
        run.update(np.array([0.2, 0.7]), np.array([0, 1]))
    with recmeter.Run("beside", ["b"], server=daemon.address, window=100) as run, run.evaluation("test") as evaluation:
        evaluation.update(np.array([0.875, 0.625, 0.375, 0.125]), np.array([1, 0, 1, 0]))
    show("beside", "--task", "b")
    assert "0.7500" in text(browser, "runs") and "curves" in browser.evaluate(SECTIONS)
    assert "0.75" in Cli(daemon.address).run("history", "beside", "--evaluation", "test", "--task", "b").stdout


def test_curves_are_of_the_ranked_tasks_that_a_window_or_an_evaluation_has(daemon):
    with recmeter.Run("unlike", ["a"], server=daemon.address, window=100) as run:
        run.update([0.2, 0.7], [0, 1])
    tasks = ["b", recmeter.Task("time", "regression")]
    with recmeter.Run("unlike", tasks, server=daemon.address, window=100) as run, run.evaluation("test") as evaluation:
        evaluation.update([[0.2, 0.7]] * 2, [[0, 1]] * 2)
    page = Cli(daemon.address).run("report", "unlike", "-o", "-").stdout
    assert 'tasks:["a","b","time"]' in page
    assert "{error:" not in page


def test_a_run_that_is_spread_over_daemons_is_one_run(daemon, start_daemon, browser, tmp_path):
    servers = f"{daemon.address},{start_daemon().address}"
    with recmeter.Run("spread", ["a", "b"], server=servers, window=100, tags={"lr": 1}) as run:
        run.update(np.array([[0.2, 0.7], [0.7, 0.2]]), np.array([[0, 1], [0, 1]]))
    with recmeter.Client(servers) as client:
        (listed,) = client.list_runs(tags={"lr": 1}, show="auc")
        assert listed.values == {"a.window.auc": 1, "b.window.auc": 0}
        client.write_report("spr*", tmp_path / "report.html", tasks=["b"])
        assert client.delete_runs("spr*", confirm=True) == ["spread"] and not client.list_runs("spr*")
    assert daemon.address not in (tmp_path / "report.html").read_text()
    browser.open(tmp_path / "report.html")
    assert cells(browser, "runs")[1][:3] == ["spread", "1", "0.0000"]
    assert {"training", "curves"} <= set(browser.evaluate(SECTIONS)) and not browser.errors


@pytest.mark.usefixtures("aucs")
def test_the_policy_stops_requests_and_other_scripts(client, browser, tmp_path):
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    client.write_report(["old"], tmp_path / "report.html")
    (tmp_path / "plain.html").write_text("<body>")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for page, allowed in (("report", False), ("plain", True)):
            browser.open(tmp_path / f"{page}.html")
            ran = browser.evaluate(f"""new Promise((done) => {{
                document.body.append(Object.assign(document.createElement('script'), {{text: 'window.ran = true'}}));
                const src = 'http://127.0.0.1:{server.server_port}/{page}';
                Object.assign(new Image(), {{onerror: () => done('ran' in window), src}});
            }})""")
            assert ran == allowed
        server.shutdown()
    assert asked == ["/plain"]


@pytest.mark.usefixtures("aucs")
def test_python_writes_the_same_page(daemon, client, tmp_path):
    client.write_report(["old", "new"], tmp_path / "report.html")
    pages = (tmp_path / "report.html").read_text(), Cli(daemon.address).run("report", "old", "new", "-o", "-").stdout
    assert len({re.sub(r"sha256-\S+|made:\"[^\"]+\"", "", page) for page in pages}) == 1


@pytest.mark.usefixtures("aucs")
def test_a_mistake_leaves_the_old_file_alone(daemon, client, tmp_path):
    cli, page = Cli(daemon.address), tmp_path / "report.html"
    page.write_text("old")
    assert '"missing"' in cli.run("report", "old", "missing", "--output", page, code=4).stderr
    assert '"buy"' in cli.run("report", "old", "--task", "buy", "--output", page, code=4).stderr
    assert "No such file" in cli.run("report", "old", "--output", tmp_path / "no" / "page", code=1).stderr
    with pytest.raises(recmeter.RecmeterError, match='"missing"'):
        client.write_report("missing", page)
    assert page.read_text() == "old"
