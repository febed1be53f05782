"""Show a running sweep on stderr: a bar on a terminal, and now and then a line in a log."""

import sys
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

from gdbase.wording import printable
from sweeps.running.progress import Caption, Progress

if TYPE_CHECKING:
    from rich.live import Live

LINE_SECONDS = 5


class ProgressDisplay(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._live: Live | None = None
        self._caption, self._last_line = Caption(), time.monotonic()

    def say(self, text: str) -> None:
        print(
            printable(text), file=sys.stderr, flush=True
        )  # a live bar redirects this to above itself

    def update(self, progress: Progress) -> None:
        text, now = self._caption.of(progress), time.monotonic()
        if sys.stderr.isatty():
            self._draw(progress.work_done, text)
        elif now - self._last_line >= LINE_SECONDS or progress.done == progress.total:
            self._last_line = now
            self.say(text)

    def _draw(self, share: float, text: str) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Column, Table
        from rich.text import Text

        if self._live is None:
            live = Live(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._live = self.enter_context(live)
        line = Table.grid(Column(width=20), Column(no_wrap=True, ratio=1), padding=1, expand=True)
        line.add_row(ProgressBar(total=1, completed=share, width=20), Text(text))
        self._live.update(line)
