"""Giving up on a database or server that has gone silent, but not on one that is only busy."""

import functools
from collections.abc import Callable
from concurrent.futures import wait
from typing import Any

from gdbase.errors import ServiceError
from sweeps.tracking.background import in_background

QUIET_SECONDS = 5.0  # of waiting for a reply, after which the peer is asked whether it is there
_HEALTH_SECONDS = 10.0


class Watch:
    """Makes calls to the store at a URI. A call that is given up on may still take effect."""

    def __init__(self, secret_uri: str) -> None:
        self._uri = secret_uri
        self._silent = False

    def call[T](self, function: Callable[..., T], *arguments: Any, **named: Any) -> T:
        if self._uri.startswith("sqlite:"):
            return function(*arguments, **named)
        if self._silent:  # or calls would pile up behind the one that is stuck
            in_background(self._ask).result()
            self._silent = False
        reply = in_background(function, *arguments, **named)
        while not wait([reply], QUIET_SECONDS).done:
            try:
                in_background(self._ask).result()
            except ServiceError:
                if not reply.done():
                    self._silent = True
                    raise
        return reply.result()

    def over(self, client: object) -> Any:
        """Return a stand-in for `client` whose methods are watched."""
        watch = self

        class Watched:
            def __getattr__(self, name: str) -> Any:
                return functools.partial(watch.call, getattr(client, name))

        return Watched()

    def _ask(self) -> None:
        """Make a new connection, and await an answer: a frozen program's kernel accepts one too."""
        if self._uri.startswith(("http://", "https://")):
            from sweeps.tracking.session import Session

            Session(self._uri).send("GET", "/health", _HEALTH_SECONDS)
        elif self._uri.startswith("postgresql+psycopg2:"):
            from sweeps.tracking.sql.postgres import PostgresDatabase

            with PostgresDatabase(self._uri).connect():
                pass
