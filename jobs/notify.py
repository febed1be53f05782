"""Tell a web hook how a firing went."""

from typing import Any

from gdbase.patience import within

TIMEOUT_SECONDS = 10.0


def post(url: str, document: dict[str, Any], timeout: float = TIMEOUT_SECONDS) -> str | None:
    """POST JSON once. Return None, or why it failed, in words that never quote the URL."""
    import requests

    def send() -> int:
        with requests.post(
            url, json=document, timeout=2 * timeout, allow_redirects=False, stream=True
        ) as response:
            return response.status_code

    try:
        status = within(timeout, send)  # requests limits each read, and so not a trickle
    except TimeoutError:
        return f"no answer in {timeout:g} s"
    except (OSError, ValueError) as error:
        return type(error).__name__
    return None if 200 <= status < 300 else f"HTTP status {status}"
