"""The sender's entry point. Its arguments are the trainer's pid, the ring's descriptor and the socket's."""

import asyncio
import os
import signal
import sys
import threading
import time
from multiprocessing.connection import Connection

from recmeter._layout import Schema
from recmeter._memory import SharedMemory
from recmeter._messages import Answer, Claim, Request, Settings
from recmeter._ring import Ring
from recmeter._sender.backlog import Backlog
from recmeter._sender.link import Link
from recmeter._sender.requests import serve
from recmeter._sender.stream import Stream

_ORPHAN_FLUSH_SECONDS = 2.0


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    trainer_pid, ring_fd, socket_fd = map(int, sys.argv[1:])
    trainer = Connection(socket_fd)
    settings: Settings = trainer.recv()
    ring = Ring(SharedMemory(ring_fd), Schema(settings.config))
    backlog = Backlog(ring)
    threading.Thread(target=_exit_after_trainer, args=(trainer_pid, ring, backlog), daemon=True).start()
    asyncio.run(_send(settings, ring, backlog, trainer))


def _exit_after_trainer(trainer_pid: int, ring: Ring, backlog: Backlog) -> None:
    """Watches the pid, since forked workers keep the socket open. What a dead trainer left gets a moment to go out."""
    while os.getppid() == trainer_pid:
        time.sleep(0.1)
    deadline = time.monotonic() + _ORPHAN_FLUSH_SECONDS
    backlog.flush_through = ring.produced.read().sequence
    while not backlog.is_settled() and time.monotonic() < deadline:
        time.sleep(0.01)
    os._exit(0)


async def _send(settings: Settings, ring: Ring, backlog: Backlog, trainer: Connection) -> None:
    link = Link(settings, trainer)
    stream = Stream(link, ring, backlog)
    loop = asyncio.get_running_loop()
    answers: set[asyncio.Task[None]] = set()  # The loop alone would not keep them alive.

    async def answer(request_id: int, request: Request) -> None:
        link.tell_trainer(Answer(request_id, await serve(request, link, stream)))

    def receive() -> None:
        try:
            message = trainer.recv()
        except (EOFError, OSError):
            loop.remove_reader(trainer.fileno())
            return
        if isinstance(message, Claim):
            stream.amend(message)
            return
        task = loop.create_task(answer(*message))
        answers.add(task)
        task.add_done_callback(answers.discard)

    loop.add_reader(trainer.fileno(), receive)
    await asyncio.gather(stream.run(), link.keep_probing())
