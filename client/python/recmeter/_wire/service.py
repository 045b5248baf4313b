"""How to reach the daemon's RPCs, over a blocking or an asyncio channel."""

from typing import Any
from urllib.parse import quote

import grpc

from recmeter._credentials import Secrets
from recmeter._wire.schema import pb

_PATH = "/recmeter.v1.RecmeterService/"


def open_channel(api: Any, server: str, secrets: Secrets) -> Any:
    """`api` is `grpc` or `grpc.aio`."""
    options = [
        ("grpc.max_receive_message_length", 256 << 20),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
        ("grpc.keepalive_time_ms", 20_000),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.enable_retries", 0),  # gRPC would keep copies of what the ring already keeps.
        ("grpc.enable_http_proxy", 0),  # A cluster's proxy leads to the internet, not to the daemon.
    ]
    if not secrets.tls:
        return api.insecure_channel(server, options)
    credentials = grpc.ssl_channel_credentials(secrets.roots, secrets.key, secrets.certificate)
    return api.secure_channel(server, credentials, options)


def metadata(run: str | None, secrets: Secrets) -> tuple[tuple[str, str], ...]:
    """Returns what a call carries beside its request."""
    routing = () if run is None else (("recmeter-run", quote(run, safe="")),)
    return routing if secrets.token is None else (*routing, ("authorization", f"Bearer {secrets.token}"))


def method(channel: Any, name: str, shape: str = "unary_unary") -> Any:
    """Returns a callable for an RPC. It takes serialized requests and gives parsed responses."""
    return getattr(channel, shape)(_PATH + name, response_deserializer=getattr(pb, f"{name}Response").FromString)


def describe_failure(server: str, error: Any) -> str:
    """Words a failed RPC for the user."""
    match error.code().name:
        case "UNAVAILABLE":
            return f"cannot reach recmeterd at {server} ({error.details()})"
        case "DEADLINE_EXCEEDED":
            return f"recmeterd at {server} did not answer in time"
        case code:
            return str(error.details() or code)
