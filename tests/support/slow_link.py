"""A relay on loopback that passes what clients send at a set rate."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator

_CHUNK_BYTES = 1 << 16


def _pass_on(source: socket.socket, target: socket.socket, bytes_per_second: float) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(_CHUNK_BYTES):
            target.sendall(data)
            time.sleep(len(data) / bytes_per_second)
    for end in (source, target):
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def slow_link(address: str, bytes_per_second: float) -> Iterator[str]:
    """Gives the address that leads to the daemon at `address`."""
    host, _, port = address.rpartition(":")

    def accept() -> None:
        with contextlib.suppress(OSError):
            while True:
                near = ends.enter_context(listener.accept()[0])
                far = ends.enter_context(socket.create_connection((host, int(port))))
                for arguments in ((near, far, bytes_per_second), (far, near, float("inf"))):
                    threading.Thread(target=_pass_on, args=arguments, daemon=True).start()

    with contextlib.ExitStack() as ends, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _CHUNK_BYTES)
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)
