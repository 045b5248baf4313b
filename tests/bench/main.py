"""Measures recmeter beside its peers, and checks every result against an oracle.

A whole run on a GPU also rewrites the tables and the plot in docs/performance.md.
"""

import argparse
import json
import os
import sys
import time
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "client" / "python"))

from bench import (
    caller,
    disk,
    engines,
    files,
    history,
    ingest,
    join,
    neighbours,
    one_call,
    page,
    ranks,
    spread,
    storage,
    tables,
    trainer,
)
from bench.programs import usable_cores
from bench.sizes import Sizes

SECTIONS = {
    "caller": caller.caller,
    "evaluations": caller.evaluations,
    "many_tasks": caller.many_tasks,
    "trainer": trainer.trainer,
    "replays": engines.replays,
    "graphs": engines.graphs,
    "passes": engines.passes,
    "catalogue": engines.catalogue,
    "ingest": ingest.ingest,
    "ranks": ranks.ranks,
    "history": history.history,
    "storage": storage.storage,
    "disk": disk.disk,
    "spread": spread.spread,
    "neighbours": neighbours.neighbours,
    "join": join.join,
    "cpu_reads": engines.cpu_reads,
    "cpu": engines.cpu,
    "files": files.files,
    "one_call": one_call.one_call,
}


def describe_machine(on_gpu: bool) -> dict[str, Any]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return {
        "device": torch.cuda.get_device_name() if on_gpu else "no GPU",
        "processor": next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "CPU"),
        "cores": len(usable_cores()),
        **{name: metadata.version(name) for name in ("torch", "torchrec", "torchmetrics", "scikit-learn")},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to try the script; the figures mean little")
    parser.add_argument("--only", nargs="+", choices=list(SECTIONS), default=list(SECTIONS))
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results there")
    parser.add_argument("--publish", type=Path, metavar="FILE", help="measure nothing; put that JSON file in the docs")
    arguments = parser.parse_args()
    if arguments.publish:
        page.publish(json.loads(arguments.publish.read_text()))
        return
    os.environ.pop("RECMETER_SERVER", None)
    on_gpu = arguments.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("there is no CUDA device; try --device cpu --quick")
    backend = "gpu" if on_gpu else "cpu"
    sizes = Sizes(backend, 20_000, 1024, 0.02) if arguments.quick else Sizes(backend, 10_000_000, 65_536, 1)

    report: dict[str, Any] = {"machine": describe_machine(on_gpu)}
    print(tables.machine(report["machine"]))
    failures = []
    for name in arguments.only:
        start = time.monotonic()
        try:
            report[name] = SECTIONS[name](sizes)
        except Exception as error:  # The other sections are still worth their minutes.
            failures.append(error)
            print(f"\n{name} failed: {error!r}", file=sys.stderr, flush=True)
            continue
        if arguments.json:
            arguments.json.write_text(json.dumps(report, indent=1) + "\n")
        print(f"\n{name} ({time.monotonic() - start:.0f} s)\n\n{tables.SECTIONS[name](report[name])}", flush=True)
    if failures:
        raise failures[0]
    if on_gpu and not arguments.quick and set(arguments.only) == set(SECTIONS):
        page.publish(report)


if __name__ == "__main__":
    main()
