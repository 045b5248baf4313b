"""What a job of many ranks asks of the protocol: lists of batches, ranks on request, and a count of late rows."""

import grpc
from raw_calls import Raw, RawWriter, batch

from support.cli import Cli
from support.daemon import Daemon
from support.scrape import Scrape

RANKS = 40


def join(raw, rank, world_size):
    return RawWriter(raw, writer=f"rank{rank}", membership={"rank": rank, "world_size": world_size})


def batch_list(sequences):
    return {"batch_list": {"batches": [batch(sequence)["batch"] for sequence in sequences]}}


def test_batches_of_a_list_have_each_their_own_fate():
    with Daemon() as daemon, Raw(daemon.address) as raw:
        raw.open()
        writer = RawWriter(raw)
        assert writer.joined.takes_batch_lists
        message = batch_list([1, 2, 2, 3])
        message["batch_list"]["batches"][3]["rows"] = 5
        answer = writer.send(message).acknowledgement
        while not answer.refusals:
            answer = writer.send().acknowledgement
        assert [refusal.sequence for refusal in answer.refusals] == [3]
        assert raw.call("GetSnapshot", run="r").snapshot.rows == 8
        for count in (0, 65):
            first = {"join": {"run": "r", "writer_id": "other"}}
            error = raw.error("StreamBatches", first, batch_list(range(1, 1 + count)))
            assert error.code() == grpc.StatusCode.INVALID_ARGUMENT
            assert f"has {count} batches" in error.details()


def test_watch_of_a_large_job_lists_its_ranks_on_request():
    with Daemon() as daemon, Raw(daemon.address) as raw:
        raw.open()
        writers = [join(raw, rank, RANKS) for rank in range(RANKS - 1)]
        writers[5].send({"progress": {"dropped_rows": 4, "dropped_batches": 1}})

        def listed(rpc, **fields):
            snapshot = next(raw.start(rpc, [{"run": "r", **fields}])).snapshot
            assert (snapshot.dropped_rows, snapshot.absent_ranks, len(snapshot.tasks)) == (4, [RANKS - 1], 1)
            return [rank.rank for rank in snapshot.ranks]

        assert listed("WatchSnapshots") == [5]
        assert listed("WatchSnapshots", rank=7) == [7]
        assert listed("WatchSnapshots", list_ranks=True) == listed("GetSnapshot") == list(range(RANKS - 1))
        # Readers share the values, and not what they waited for in vain.
        assert len(raw.call("GetSnapshot", run="r", wait={"step": 1}).snapshot.missing_ranks) == RANKS
        assert not raw.call("GetSnapshot", run="r").snapshot.missing_ranks


def test_late_rows_show_in_the_cli_and_in_prometheus():
    with Daemon("--max-rank-wait-seconds=0.05", "--metrics-listen=127.0.0.1:0") as daemon, Raw(daemon.address) as raw:
        raw.open()
        fast, late = (join(raw, rank, 2) for rank in range(2))
        for writer, sequence in [(fast, 1), (fast, 2), (late, 1)]:
            writer.settle(batch(sequence))
        cli = Cli(daemon.address)
        snapshot = cli.json("get", "r")
        assert (snapshot["late_rows"], [rank["late_rows"] for rank in snapshot["ranks"]]) == (4, [0, 4])
        assert "late rows: 4\n" in cli.run("get", "r").stdout
        cli.run("check", "r", "late_rows == 4")
        assert Scrape(daemon).value("recmeter_run_late_rows_total") == 4
