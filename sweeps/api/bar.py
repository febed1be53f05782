"""A progress bar for notebooks. It is plain HTML, so it needs no widget extension."""

import sys
import time
from html import escape
from typing import Any

from sweeps.running.progress import Caption, Progress

_REDRAW_SECONDS = 0.2


class NotebookBar:
    """Shows nothing outside a Jupyter kernel, and leaves nothing once closed."""

    def __init__(self) -> None:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        self._wanted = hasattr(shell, "kernel")
        self._caption, self._drawn = Caption(), 0.0
        self._handle: Any = None

    def update(self, progress: Progress) -> None:
        text, now = self._caption.of(progress), time.monotonic()
        if self._wanted and now - self._drawn >= _REDRAW_SECONDS:
            from IPython.display import display

            html = f'<progress value="{progress.work_done:.3f}"></progress> {escape(text)}'
            shown, self._drawn = {"text/html": html, "text/plain": text}, now
            if self._handle is None:
                self._handle = display(shown, raw=True, display_id=True)
            else:
                self._handle.update(shown, raw=True)

    def close(self) -> None:
        if self._handle is not None:
            self._handle.update({"text/html": "", "text/plain": ""}, raw=True)
