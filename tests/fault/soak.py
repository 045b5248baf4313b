"""Opens, streams, closes and deletes 50 runs under 20 pollers, and fails unless the daemon's resources stay flat.

The first third of the time is warm-up. The rest is cut in three, and the last part's medians are compared with the
first's. It speaks gRPC itself, since 50 sender processes would take the machine from the daemon.
"""

import argparse
import asyncio
import collections
import contextlib
import json
import os
import random
import statistics
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any, NamedTuple

import grpc
import numpy as np

_ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(_ROOT / "tests"))

from support.daemon import Daemon  # noqa: E402
from support.protocol import pb  # noqa: E402

RUNS, POLLERS = 50, 20
BATCH_ROWS, WINDOW_ROWS = 2000, 10_000
BATCH_SECONDS = POLL_SECONDS = 0.25
CALL_TIMEOUT_SECONDS = 60
# Small, so that segments, checkpoints and history reach their bounds within the warm-up of a one-minute soak.
FLAGS = ("--segment-bytes", "131072", "--history-interval-ms", "2000", "--history-points", "8")


class Sample(NamedTuple):
    seconds: float
    resident_mib: float
    threads: int
    descriptors: int
    disk_mib: float


# The most that a median may grow, which allows for the runs' coming and going. Between the two parts of a ten-minute
# soak come about 1,800 streams, 900 deleted runs, 20,000 reads, and 48,000 batches of 1.4 GiB. So keeping a thread or
# a descriptor for one stream in 100, 1 KiB for each batch, or 2% of the log fails.
MOST_GROWTH = {"resident_mib": 32, "threads": 4, "descriptors": 16, "disk_mib": 24}


def open_channel(address: str) -> Any:
    return grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


def method(channel: Any, name: str, shape: str = "unary_unary") -> Any:
    """It takes serialized requests and gives parsed responses."""
    parse = getattr(pb, f"{name}Response").FromString
    return getattr(channel, shape)(f"/recmeter.v1.RecmeterService/{name}", response_deserializer=parse)


class Load:
    """Odd slots delete their run after each life. Even ones resume theirs from a checkpoint, for the whole soak."""

    def __init__(self, address: str) -> None:
        self.done: collections.Counter[str] = collections.Counter()
        self._channel = open_channel(address)
        self._address = address
        self._random = random.Random(0)
        generator = np.random.default_rng(0)
        scores = generator.random(BATCH_ROWS, np.float32)
        labels = (generator.random(BATCH_ROWS) < scores).astype(np.float32)
        columns = pb.TaskColumns(
            predictions=pb.Column(dtype="DTYPE_FLOAT32", data=scores.tobytes()),
            labels=pb.Column(dtype="DTYPE_FLOAT32", data=labels.tobytes()),
        )
        keys = pb.Column(dtype="DTYPE_INT64", data=generator.integers(100, size=BATCH_ROWS).tobytes())
        self._rows = {"rows": BATCH_ROWS, "tasks": [columns], "grouping_keys": keys}

    async def write(self, slot: int) -> None:
        run, step, checkpoint = f"soak-{slot}", 0, None
        await asyncio.sleep(self._random.uniform(0, 2))
        while True:
            await self._call("OpenRun", run=run, config={"tasks": [{"name": "click"}], "window_rows": WINDOW_ROWS})
            async with open_channel(self._address) as channel:
                checkpoint = await self._live(channel, run, step, checkpoint)
            step = checkpoint.step
            if slot % 2:
                await self._call("DeleteRun", run=run)
                step, checkpoint = 0, None

    async def poll(self) -> None:
        while True:
            await asyncio.sleep(self._random.uniform(0, 2 * POLL_SECONDS))
            run = f"soak-{self._random.randrange(RUNS)}"
            try:
                match self._random.randrange(6):
                    case 0:
                        await self._call("ListRuns")
                    case 1:
                        await self._call("GetHistory", run=run)
                    case 2:
                        request = pb.WatchSnapshotsRequest(run=run).SerializeToString()
                        watch = method(self._channel, "WatchSnapshots", "unary_stream")(request)
                        await watch.read()
                        watch.cancel()
                        self.done["WatchSnapshots"] += 1
                    case 3:
                        await self._call("GetSnapshot", run=run, metrics=["window.auc", "ne"])
                    case _:
                        await self._call("GetSnapshot", run=run, max_age={"seconds": 2})
            except grpc.RpcError as error:
                if error.code().name != "NOT_FOUND":  # Between two lives.
                    raise

    async def _live(self, channel: Any, run: str, step: int, checkpoint: Any) -> Any:
        """Plays one start of a job, checks the run's rows at its end, and returns its checkpoint."""
        stream = method(channel, "StreamBatches", "stream_stream")()

        async def say(**message: Any) -> None:
            await stream.write(pb.StreamBatchesRequest(**message).SerializeToString())

        await say(join=pb.Join(run=run, writer_id=uuid.uuid4().hex, membership={"world_size": 1}))
        joined = (await stream.read()).joined
        if checkpoint is not None:
            await self._call("RewindRun", run=run, attempt=joined.attempt, run_id=joined.run_id, checkpoint=checkpoint)
        batches = self._random.randrange(12, 40)
        checkpoint = pb.Checkpoint(attempt=joined.attempt, step=step + batches - 2)
        for sequence in range(1, batches + 1):
            await say(batch=pb.Batch(sequence=sequence, step=step + sequence, **self._rows))
            self.done["batches"] += 1
            if step + sequence == checkpoint.step:
                await say(progress=pb.Progress(checkpoint_steps=[checkpoint.step]))
            await asyncio.sleep(BATCH_SECONDS)
        await say(progress=pb.Progress(closed=True, sync=True))
        await stream.done_writing()
        while await stream.read() is not grpc.aio.EOF:
            pass
        self.done["streams"] += 1
        rows = (await self._call("GetSnapshot", run=run, metrics=["ne"])).snapshot.rows
        if rows != (step + batches) * BATCH_ROWS:
            raise RuntimeError(f"{run} has {rows} rows after {step + batches} batches of {BATCH_ROWS}")
        return checkpoint

    async def _call(self, rpc: str, **fields: Any) -> Any:
        request = getattr(pb, f"{rpc}Request")(**fields).SerializeToString()
        response = await method(self._channel, rpc)(request, timeout=CALL_TIMEOUT_SECONDS)
        self.done[rpc] += 1
        return response


def measure(pid: int, data_dir: Path, seconds: float) -> Sample:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    disk_bytes = 0
    for folder, _, names in os.walk(data_dir):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                disk_bytes += os.stat(os.path.join(folder, name)).st_size
    resident_mib = int(status["VmRSS"].split()[0]) / 1024
    return Sample(seconds, resident_mib, int(status["Threads"]), len(os.listdir(f"/proc/{pid}/fd")), disk_bytes / 2**20)


async def soak(daemon: Daemon, data_dir: Path, seconds: float) -> tuple[list[Sample], dict[str, int]]:
    load = Load(daemon.address)
    jobs = [*map(load.write, range(RUNS)), *(load.poll() for _ in range(POLLERS))]
    tasks = [asyncio.create_task(job) for job in jobs]
    samples: list[Sample] = []
    start = time.monotonic()
    print(*(f"{name:>13}" for name in Sample._fields))
    try:
        while time.monotonic() - start < seconds:
            ended, _ = await asyncio.wait(tasks, timeout=seconds / 200, return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                task.result()  # Only an error ends one.
            samples.append(measure(daemon.process.pid, data_dir, time.monotonic() - start))
            if len(samples) % 10 == 0:
                print(*(f"{value:13.0f}" for value in samples[-1]), flush=True)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return samples, dict(load.done)


def judge(samples: list[Sample], seconds: float) -> dict[str, dict[str, Any]]:
    early = [sample for sample in samples if 3 / 9 <= sample.seconds / seconds < 5 / 9]
    late = [sample for sample in samples if sample.seconds / seconds >= 7 / 9]
    verdicts = {}
    for name, most in MOST_GROWTH.items():
        first, last = (statistics.median(getattr(sample, name) for sample in part) for part in (early, late))
        verdicts[name] = {"early": first, "late": last, "most_growth": most, "flat": last - first <= most}
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=600, help="how long to run; at least 60")
    parser.add_argument("--backend", choices=["auto", "cpu", "gpu"], default="auto")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the samples and verdicts there")
    arguments = parser.parse_args()
    if not arguments.seconds >= 60:
        parser.error("--seconds must be at least 60, or the warm-up ends before the runs have filled")

    with tempfile.TemporaryDirectory() as folder:
        with Daemon("--data-dir", folder, "--log-level", "warning", *FLAGS, backend=arguments.backend) as daemon:
            try:
                samples, done = asyncio.run(soak(daemon, Path(folder), arguments.seconds))
            finally:
                print(daemon.log(), end="", file=sys.stderr)
        status = daemon.stop()

    verdicts = judge(samples, arguments.seconds)
    print(", ".join(f"{count} {name}" for name, count in sorted(done.items())))
    for name, verdict in verdicts.items():
        word = "flat" if verdict["flat"] else "GROWS"
        print(f"{name}: {verdict['early']:.1f} to {verdict['late']:.1f}, {word} (at most +{verdict['most_growth']})")
    # A daemon that hangs is flat too.
    busy = done.get("batches", 0) >= RUNS * arguments.seconds / BATCH_SECONDS / 4
    passed = status == 0 and busy and all(verdict["flat"] for verdict in verdicts.values())
    print("passed" if passed else f"FAILED; the daemon exited with {status}{'' if busy else ' and took few batches'}")
    if arguments.json:
        report = {"passed": passed, "done": done, "verdicts": verdicts, "samples": [s._asdict() for s in samples]}
        arguments.json.write_text(json.dumps(report, indent=1))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
