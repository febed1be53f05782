"""Reads a cluster's address and checks that something listens there. Ray would wait minutes."""

import socket
from urllib.parse import urlsplit

from gdbase.errors import InputError, ServiceError

TOKEN_REMEDY = (
    "Run `ray get-auth-token` on the head, and put the token in RAY_AUTH_TOKEN or in "
    "~/.ray/auth_token. If the cluster has no token, set RAY_AUTH_MODE=disabled."
)

_CONNECT_SECONDS = 3
_DEFAULT_PORTS = {"http": 80, "https": 443}


def reach(address: str) -> str:
    """Open and close a connection to `host:port` or an HTTP URL, and return the peer's IP."""
    host, port = host_and_port(address)
    try:
        with socket.create_connection((host, port), _CONNECT_SECONDS) as connection:
            return connection.getpeername()[0]
    except (OSError, UnicodeError) as error:
        raise ServiceError(
            f"Nothing answers at Ray's address {address} ({error}). Check that the head is running "
            "and --address or RAY_ADDRESS is right, or give neither to train on this machine."
        ) from None


def host_and_port(address: str) -> tuple[str, int]:
    if "@" in address or "?" in address:  # never repeated, as it may hold a secret
        raise InputError("Ray's address can't hold credentials. Put its token in RAY_AUTH_TOKEN.")
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
        if parts.hostname and port and (parts.scheme in _DEFAULT_PORTS or parts.netloc == address):
            return parts.hostname, port
    except ValueError:
        pass
    raise InputError(
        f"Ray's address is {address!r}. On a node of the cluster give its head as HOST:6379, and "
        "from anywhere else its Jobs API as http://HOST:8265."
    )
