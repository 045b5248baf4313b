"""What a client shows to a locked daemon, and how it checks that daemon. The sender reads and checks the files."""

import base64
import os
from dataclasses import dataclass, field
from typing import Any

File = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Credentials:
    """A bearer token and TLS settings. Without any, the connection is plain and anonymous.

    Args:
        token: The bearer token.
        token_file: A file that holds just the token. It is read if `token` is not given.
        tls: Whether to use TLS. Each of the files below implies it.
        tls_ca: The PEM certificates to trust, instead of the system's roots.
        tls_cert: The client's PEM certificate chain, for mutual TLS.
        tls_key: Its private key.
    """

    token: str | None = field(default=None, repr=False)
    token_file: File | None = None
    tls: bool = False
    tls_ca: File | None = None
    tls_cert: File | None = None
    tls_key: File | None = None


def connection_settings(server: str | None, credentials: Credentials | None, timeout: float) -> dict[str, Any]:
    """For a sender. It takes from the environment what is None here."""
    given: dict[str, Any] | None = None
    if credentials is not None:
        if not isinstance(credentials, Credentials):
            raise TypeError(f"credentials must be a recmeter.Credentials, not a {type(credentials).__name__}")
        if not isinstance(credentials.token, str | None):
            raise TypeError(f"token must be a string, not a {type(credentials.token).__name__}")
        given = {"tls": bool(credentials.tls)}
        for name, value in vars(credentials).items():
            if value == "":  # Which must not mean plain text, or no token.
                raise ValueError(f"the credentials' {name} is empty; leave it out, or give None")
            if name != "tls" and value is not None:
                given[name] = base64.b64encode(os.fsencode(value)).decode()
    return {"server": server, "credentials": given, "timeout": timeout}
