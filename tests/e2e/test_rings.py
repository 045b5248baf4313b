"""A writer on the daemon's host that keeps its ring as docs/protocol.md says, and one that does not."""

import contextlib
import fcntl
import mmap
import os
import random
import socket
import struct
from pathlib import Path

import grpc
import pytest
from raw_calls import Raw, RawWriter, batch, eventually

from support.daemon import Daemon

FIRST, PUBLISHED = (16 << 10) + (1 << 20), 64
RING_BYTES = FIRST + (1 << 20)
HOST = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
VERSION, FLOAT32 = 2, 1


class RingWriter(RawWriter):
    def __init__(self, raw, run="r", writer="w", *, sealed=True, ticket=None):
        super().__init__(raw, run, writer, ring_offer={"host": HOST, "bytes": RING_BYTES})
        self.file = os.memfd_create("ring", os.MFD_ALLOW_SEALING)
        os.ftruncate(self.file, RING_BYTES)
        if sealed:
            fcntl.fcntl(self.file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        self.memory = mmap.mmap(self.file, 0)
        struct.pack_into("Q", self.memory, 0, VERSION)
        self.end = FIRST
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
            link.connect("\0" + self.joined.ring_door.socket)
            socket.send_fds(link, [(ticket or self.joined.ring_door.ticket).encode()], [self.file])

    def write(self, sequence, times=4096, rows=None):
        """The four rows with AUC 0.75, `times` over. A multiple of 4 keeps the columns aligned."""
        header = struct.pack("8q4B60x", 1, sequence, sequence, 1, rows or 4 * times, 0, 0, 0, FLOAT32, FLOAT32, 0, 0)
        record = header + struct.pack("4f", 0.875, 0.625, 0.375, 0.125) * times + struct.pack("4f", 1, 0, 1, 0) * times
        self.memory[self.end : self.end + len(record)] = record
        self.end += len(record)
        struct.pack_into("Q", self.memory, PUBLISHED, sequence)

    def let_read(self):
        return self.send({"progress": {"read_ring_from": FIRST}})

    def __del__(self):
        with contextlib.suppress(AttributeError):
            os.close(self.file)


@pytest.fixture
def raw(daemon):
    with Raw(daemon.address) as raw:
        raw.open("r", window=100_000)
        yield raw


def values(raw, run="r"):
    snapshot = raw.call("GetSnapshot", run=run, metrics=["window.auc"]).snapshot
    return snapshot.rows, snapshot.tasks[0].window[0].value


def test_batches_come_from_the_ring_and_a_message_waits_for_those_before_it(raw, daemon):
    writer = RingWriter(raw)
    writer.let_read()
    writer.write(1)
    writer.write(2)
    answer = writer.send({"progress": {"after_sequence": 2}})
    while answer.acknowledgement.progress_count < 2:
        answer = writer.send()
    assert answer.acknowledgement.accepted_through == 2
    assert values(raw) == (32_768, 0.75)
    writer.close()
    eventually(lambda: "memfd:ring" not in Path(f"/proc/{daemon.process.pid}/maps").read_text())


@pytest.mark.parametrize(("fault", "cause"), [({"sealed": False}, "shrinking"), ({"ticket": "0" * 32}, "ticket")])
def test_ring_that_could_shrink_or_has_no_ticket_is_not_read(raw, fault, cause):
    writer = RingWriter(raw, **fault)
    writer.write(1)
    with pytest.raises(grpc.RpcError) as error:
        writer.let_read()
    assert cause in error.value.details()
    assert values(raw)[0] == 0


def test_record_that_ends_outside_the_ring_ends_only_its_stream(raw):
    writer = RingWriter(raw)
    writer.write(1)
    writer.write(2, rows=1 << 40)
    writer.let_read()
    with pytest.raises(grpc.RpcError) as error:
        while True:
            writer.send()
    assert (error.value.code(), "record 2" in error.value.details()) == (grpc.StatusCode.INVALID_ARGUMENT, True)
    assert values(raw) == (16_384, 0.75)


def test_writer_that_scribbles_or_punches_holes_harms_no_other_run(raw):
    generator = random.Random(0)
    raw.open("other")
    other = RawWriter(raw, "other")
    for turn in range(1, 21):
        writer = RingWriter(raw, writer=f"w{turn}")
        for sequence in range(1, 8):
            writer.write(sequence)
        with contextlib.suppress(grpc.RpcError):
            writer.let_read()
        for _ in range(200):
            span = generator.choice([(0, 256), (FIRST, FIRST + 128), (FIRST, writer.end - 4096)])
            offset, size = generator.randrange(*span), generator.choice([1, 8, 4096])
            writer.memory[offset : offset + size] = generator.randbytes(size)
        writer.memory.madvise(mmap.MADV_REMOVE, FIRST, 1 << 16)
        other.settle(batch(turn))
        assert values(raw, "other") == (4 * turn, 0.75)
        assert 0 <= values(raw)[1] <= 1
        with contextlib.suppress(grpc.RpcError):
            writer.close()


def test_batch_past_the_limit_is_refused():
    with Daemon("--max-batch-bytes=100000") as daemon, Raw(daemon.address) as raw:
        raw.open()
        writer = RingWriter(raw)
        writer.write(1)
        answer = writer.let_read()
        while not answer.acknowledgement.refusals:
            answer = writer.send()
        assert "--max-batch-bytes" in answer.acknowledgement.refusals[0].message


def test_no_door_for_another_host_or_past_the_limit():
    with Daemon(f"--max-ring-bytes={20 << 20}") as daemon, Raw(daemon.address) as raw:
        raw.open()
        offers = [("elsewhere", RING_BYTES), (HOST, 21 << 20), (HOST, RING_BYTES), (HOST, RING_BYTES)]
        writers = [
            RawWriter(raw, writer=str(index), ring_offer={"host": host, "bytes": size})
            for index, (host, size) in enumerate(offers)
        ]
        assert [writer.joined.HasField("ring_door") for writer in writers] == [False, False, True, False]
        for writer in writers:
            writer.settle(batch(1))
            writer.close()
        assert values(raw) == (16, 0.75)
