"""The protocol's messages, for tests that speak it without the client core."""

import subprocess
from types import SimpleNamespace

from google.protobuf import descriptor_pb2, descriptor_pool, duration_pb2, message_factory, timestamp_pb2

from support.daemon import ROOT

POOL = descriptor_pool.DescriptorPool()
for _module in (duration_pb2, timestamp_pb2):
    POOL.AddSerializedFile(_module.DESCRIPTOR.serialized_pb)
_compiled = subprocess.check_output(
    ["protoc", "-I", ROOT / "proto", "-o", "/dev/stdout", *sorted(ROOT.glob("proto/recmeter/v1/*.proto"))]
)
_files = descriptor_pb2.FileDescriptorSet.FromString(_compiled).file
for _file in _files:
    POOL.Add(_file)

_classes = message_factory.GetMessageClassesForFiles([file.name for file in _files], POOL)
pb = SimpleNamespace(**{name.removeprefix("recmeter.v1."): kind for name, kind in _classes.items()})
"""Each message class under its name, such as `pb.Batch`."""
