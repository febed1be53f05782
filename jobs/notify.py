"""Tell a web hook how a firing went."""

import queue
import threading
from typing import Any

TIMEOUT_SECONDS = 10.0


def post(url: str, document: dict[str, Any], timeout: float = TIMEOUT_SECONDS) -> str | None:
    """POST JSON once. Return None, or why it failed, in words that never quote the URL."""
    import requests

    outcome: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    def send() -> None:
        try:
            with requests.post(
                url, json=document, timeout=2 * timeout, allow_redirects=False, stream=True
            ) as response:
                status = response.status_code
            outcome.put(None if 200 <= status < 300 else f"HTTP status {status}")
        except (OSError, ValueError) as error:
            outcome.put(type(error).__name__)

    # requests limits each read, not the whole exchange, so a trickle could hold it for ever.
    threading.Thread(target=send, daemon=True).start()
    try:
        return outcome.get(timeout=timeout)
    except queue.Empty:
        return f"no answer in {timeout:g} s"
