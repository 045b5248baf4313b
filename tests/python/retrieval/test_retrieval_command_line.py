"""The kinds retrieval and rank from files."""

import numpy as np
from retrieval_support import EXPECTED, RELEVANCE, SCORES, SELECTIONS, close_to, flattened

from support.cli import Cli


def test_command_line(backend_daemon, run_name):
    cli, rows = Cli(backend_daemon.address), np.column_stack(flattened(SCORES, RELEVANCE))
    np.random.default_rng(0).shuffle(rows)
    text = "prediction,label,session_id\n" + "".join(f"{p},{y},q{query:.0f}\n" for p, y, query in rows)
    flags = ("--kind", "retrieval", "--metrics", ",".join(SELECTIONS))
    assert cli.json("eval", "-", *flags, stdin=text)["tasks"]["default"]["window"] == close_to(EXPECTED)
    cli.run("send", "-", "--run", run_name, *flags, stdin=text)
    assert cli.json("get", run_name)["tasks"]["default"]["lifetime"] == close_to(EXPECTED)
    cli.run("check", run_name, f"default.window.ndcg@10 > {EXPECTED['ndcg@10'] - 1e-6}")
    cli.run("check", run_name, f"default.window.ndcg@10 > {EXPECTED['ndcg@10'] + 1e-6}", code=5)
    assert f"{EXPECTED['recall@3']:.6f}" in cli.run("history", run_name, "--metrics", "window.recall@3").stdout
    flags = ("--kind", "rank", "--prediction-column", "rank", "--metrics", "mrr,ndcg@3")
    values = cli.json("eval", "-", *flags, stdin="rank\n1\n3\ninf\n")["tasks"]["default"]["window"]
    assert values == close_to({"mrr": 4 / 9, "ndcg@3": 0.5, "queries": 3, "empty_queries": 0})
    assert "has the rank inf" in cli.run("eval", "-", *flags, stdin="user,rank\na,1\nb,\n", code=6).stdout


def test_command_line_refuses_swapped_columns(backend_daemon):
    cli, rows = Cli(backend_daemon.address), np.column_stack(flattened(SCORES, RELEVANCE))
    text = "label,prediction,session_id\n" + "".join(f"{p},{y},q{query:.0f}\n" for p, y, query in rows)
    flags = ("--kind", "retrieval", "--metrics", ",".join(SELECTIONS))
    assert "look swapped" in cli.run("eval", "-", *flags, stdin=text, code=1).stderr
    flags += ("--prediction-column", "label", "--label-column", "prediction")
    assert cli.json("eval", "-", *flags, stdin=text)["tasks"]["default"]["window"] == close_to(EXPECTED)


def test_command_line_does_not_skip_a_missing_rank_in_a_file_of_one_column(backend_daemon):
    cli, flags = Cli(backend_daemon.address), ("--kind", "rank", "--prediction-column", "rank", "--metrics", "mrr")
    assert "line 3: it is empty" in cli.run("eval", "-", *flags, stdin="rank\n1\n\n2\n", code=1).stderr
    assert "has the rank inf" in cli.run("eval", "-", *flags, stdin='rank\n1\n""\n2\n', code=6).stdout
    assert cli.json("eval", "-", *flags, stdin="rank\n1\n2\n\n\n")["tasks"]["default"]["window"]["mrr"] == 0.75
