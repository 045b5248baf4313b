"""The daemon's RPCs with no client library in between. Requests are dictionaries."""

import base64
import queue
import struct
import time

import grpc
from google.protobuf import json_format, message_factory

from support.protocol import POOL

PATIENCE = 120

METHODS = POOL.FindServiceByName("recmeter.v1.RecmeterService").methods_by_name


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return result


def batch(sequence, times=1, **fields):
    """Four rows with AUC 0.75, `times` over."""

    def column(*values):
        return {"dtype": "DTYPE_FLOAT32", "data": base64.b64encode(struct.pack("<4f", *values) * times).decode()}

    task = {"predictions": column(0.875, 0.625, 0.375, 0.125), "labels": column(1, 0, 1, 0)}
    return {"batch": {"sequence": sequence, "rows": 4 * times, "tasks": [task], **fields}}


class Raw:
    def __init__(self, address, token=None):
        self.channel = grpc.insecure_channel(
            address, [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        )
        self.metadata = [("authorization", f"Bearer {token}")] if token else []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    def start(self, name, requests):
        """Starts any RPC as a stream, and returns the call, which iterates over the responses."""
        method = METHODS[name]
        request, response = map(message_factory.GetMessageClass, (method.input_type, method.output_type))
        return self.channel.stream_stream(
            f"/recmeter.v1.RecmeterService/{name}",
            lambda fields: json_format.ParseDict(fields, request()).SerializeToString(),
            response.FromString,
        )(iter(requests), timeout=PATIENCE, metadata=self.metadata)

    def call(self, name, **request):
        (response,) = self.start(name, [request])
        return response

    def error(self, name, *requests):
        call = self.start(name, requests)
        try:
            list(call)
        except grpc.RpcError as error:
            return error
        raise AssertionError(f"{name} succeeded")

    def open(self, run="r", window=1000, tasks=("t",)):
        config = {"tasks": [{"name": task} for task in tasks], "window_rows": window}
        return self.call("OpenRun", run=run, config=config).run


class RawWriter:
    """A stream that has joined a run."""

    def __init__(self, raw, run="r", writer="w", **join):
        self._requests = queue.SimpleQueue()
        self._call = raw.start("StreamBatches", iter(self._requests.get, None))
        self.joined = self.send({"join": {"run": run, "writer_id": writer, **join}}).joined

    def send(self, *messages):
        """Returns the next response."""
        for message in messages:
            self._requests.put(message)
        return next(self._call)

    def settle(self, message):
        """Sends a batch and waits until it is accepted."""
        response = self.send(message)
        while response.acknowledgement.accepted_through < message["batch"]["sequence"]:
            response = self.send()
        assert not response.acknowledgement.refusals

    def close(self):
        self._requests.put(None)
        list(self._call)
