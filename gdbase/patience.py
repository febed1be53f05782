"""A bound on a call that has none of its own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def within[T](seconds: float, call: Callable[[], T]) -> T:
    """Return what `call` does, or raise TimeoutError and leave it behind on its thread."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result(seconds)
