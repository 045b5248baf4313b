"""What it costs a trainer merely to get its rows out, with PyTorch and a socket."""

import contextlib
import mmap
import os
import socket
import subprocess
import sys

import torch
from torch import Tensor

from bench import relay
from bench.programs import on_cores
from bench.trainer_meters import DAEMON_CORES, TRAINER_CORES, Meter, require
from bench.trainer_workload import TASKS, Workload
from support.waiting import wait_for


class ReferenceMeter(Meter):
    """Moves as many bytes as a step's rows have, and does nothing else.

    The step enqueues one copy, of a tensor that is ready, to page-locked shared memory. A process on the trainer's
    cores writes that memory to a loopback socket, and one on the daemon's reads it. Nothing is checked or computed.
    """

    def __init__(self, workload: Workload, stack: contextlib.ExitStack) -> None:
        super().__init__("only a copy and a socket", workload)
        self._source = torch.zeros(3 * 4 * len(TASKS) * workload.rows, dtype=torch.uint8, device=workload.device)
        memory_fd = os.memfd_create("relay")
        stack.callback(os.close, memory_fd)
        os.ftruncate(memory_fd, relay.HEADER_BYTES + relay.SLOTS * len(self._source))
        memory = mmap.mmap(memory_fd, 0)
        self._counts = memoryview(memory).cast("q")
        slots = torch.frombuffer(memory, dtype=torch.uint8, offset=relay.HEADER_BYTES)
        self._slots = slots.split(len(self._source))  # type: ignore[no-untyped-call]
        if self._source.is_cuda:
            runtime = torch.cuda.cudart()  # type: ignore[no-untyped-call]
            require(int(runtime.cudaHostRegister(slots.data_ptr(), len(slots), 0)) == 0, "cannot page-lock the slots")
            stack.callback(runtime.cudaHostUnregister, slots.data_ptr())

        with socket.create_server(("127.0.0.1", 0)) as server:
            near = socket.create_connection(server.getsockname())
            far, _ = server.accept()
        near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for role, end, cores in (("send", near, TRAINER_CORES), ("receive", far, DAEMON_CORES)):
            with end, on_cores(cores):
                fds = (memory_fd, end.fileno())
                command = [sys.executable, relay.__file__, role, *map(str, fds), str(len(self._source))]
                process = stack.enter_context(subprocess.Popen(command, pass_fds=fds))
                stack.callback(process.kill)

    def settle(self) -> None:
        wait_for(lambda: self._counts[relay.RECEIVED] >= self.steps, 0.001, f"{self.name}: the bytes stopped arriving")

    def check(self) -> dict[str, float]:
        received = self._counts[relay.RECEIVED]
        require(received == self.steps, f"{self.name}: {received} of {self.steps} batches arrived")
        return {"batches": received}

    def _update(self, predictions: Tensor, labels: Tensor, weights: Tensor) -> None:
        self._slots[(self.steps - 1) % relay.SLOTS].copy_(self._source, non_blocking=True)
        self._counts[relay.WRITTEN] = self.steps
