"""Writing runs on a thread while training goes on, and keeping them if the store goes away."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from types import TracebackType
from typing import Self

from gdbase.errors import ServiceError
from sweeps.tracking.background import in_background
from sweeps.tracking.entries import batches, size_of
from sweeps.tracking.spool import Spool
from sweeps.tracking.store import Run, Store

PATIENCE_SECONDS = 30.0  # how long `flush` waits for a store that is away
_RETRY_SECONDS = 1.0
_LINGER_SECONDS = 0.5  # how long a run waits for others to share its transaction
_LEAVING_SECONDS = 3.0  # after an interrupt or a deadline, what isn't stored by then goes to disk
_MOST_RUNS = 1024  # in a batch, which is otherwise about a second of writing
_BATCH_BYTES = 16 << 20
_HELD_BYTES = 64 << 20  # `add` blocks above this


class Recorder:
    """A context manager that takes finished runs and stores them in large batches.

    While the store is away, runs wait on disk and are retried. Leaving the context, also by an
    exception, stores what is held or leaves it on disk for `spool.replay`.
    """

    def __init__(self, store: Store, warn: Callable[[str], None]) -> None:
        self.ids: dict[str, str] = {}  # by key, of the runs written so far
        self._store = store
        self._warn = warn

        self._changed = threading.Condition()  # guards this group of fields
        self._held: deque[Run] = deque()  # a run leaves only once it is stored or on disk
        self._held_bytes = 0
        self._held_since = 0.0
        self._on_disk = 0
        self._flushing = False
        self._stop_at: float | None = None
        self._outage: ServiceError | None = None
        self._fatal: Exception | None = None

        self._spool: Spool | None = None  # the thread's own from here on
        self._batch_runs = store.fewest_runs
        self._retry_at = 0.0

    def __enter__(self) -> Self:
        if self._store.notice:
            self._warn(self._store.notice)
        self._working = in_background(self._work)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self.flush()
        finally:
            self._stop(_LEAVING_SECONDS)
        if not isinstance(error, ServiceError) and (self._held or self._on_disk):
            self._warn(self._whereabouts())

    def add(self, runs: Sequence[Run], deadline: float | None = None) -> None:
        """Take the runs. Block while too many are held, until a `time.monotonic` deadline."""
        with self._changed:
            if not self._held:
                self._held_since = time.monotonic()
            self._held.extend(runs)
            self._held_bytes += sum(map(size_of, runs))
            self._changed.notify_all()
            self._wait_until(lambda: self._held_bytes <= _HELD_BYTES, deadline)

    def flush(self, deadline: float | None = None) -> bool:
        """Return True once every run is in the store. Raise `ServiceError` if it stays away.

        A few seconds past the deadline, leave the rest on disk for `replay`, and return False.
        """
        if deadline is not None:
            deadline = max(deadline, time.monotonic()) + _LEAVING_SECONDS
        with self._changed:
            self._flushing = True
            self._changed.notify_all()
            try:
                if self._wait_until(lambda: not self._held and not self._on_disk, deadline):
                    return True
            finally:
                self._flushing = False
        self._stop(0)
        if self._held or self._on_disk:
            self._warn(f"The time is up. {self._whereabouts()}")
        self._held.clear()
        self._held_bytes, self._on_disk, self._spool, self._stop_at = 0, 0, None, None
        self._working = in_background(self._work)
        return False

    def _stop(self, seconds: float) -> None:
        with self._changed:
            self._stop_at = time.monotonic() + seconds
            self._changed.notify_all()
        self._working.result()

    def _wait_until(self, done: Callable[[], bool], deadline: float | None) -> bool:
        last_well = time.monotonic()
        while self._fatal is None and not done():
            if deadline is not None and time.monotonic() >= deadline:
                return False
            if self._outage is None:
                last_well = time.monotonic()
            elif time.monotonic() - last_well > PATIENCE_SECONDS:
                outage = self._outage
                self._changed.wait_for(lambda: not self._held, _LEAVING_SECONDS)  # until on disk
                raise ServiceError(f"{outage}\n{self._whereabouts()}")
            self._changed.wait(0.25)
        if self._fatal:
            raise self._fatal
        return True

    def _whereabouts(self) -> str:
        parts = []
        if self._spool is not None and self._on_disk:
            parts.append(
                f"{self._on_disk:,} finished runs are waiting in {self._spool.folder}; the next "
                "`sweep run` on this store writes them."
            )
        if self._held:
            parts.append(
                f"{len(self._held):,} finished runs could not be kept on disk; the next "
                "`sweep run` trains them again."
            )
        return " ".join(parts)

    def _work(self) -> None:
        try:
            while self._await_work():
                self._step()
        except Exception as error:  # raised again in the thread that adds runs
            with self._changed:
                self._fatal = error
                self._changed.notify_all()
        while self._held and self._set_aside(self._batch(_MOST_RUNS)):
            pass
        if self._spool is not None:
            self._spool.close()

    def _await_work(self) -> bool:
        """Wait until there is something to write, or return False if it is time to stop."""
        with self._changed:
            while self._stop_at is None:
                now = time.monotonic()
                full = (
                    len(self._held) >= self._store.fewest_runs or self._held_bytes >= _BATCH_BYTES
                )
                if self._held and (
                    full or self._flushing or now >= self._held_since + _LINGER_SECONDS
                ):
                    return True
                if self._on_disk and now >= self._retry_at:
                    return True
                self._changed.wait(0.1 if self._held or self._on_disk else None)
            return bool(self._held) and not self._outage and time.monotonic() < self._stop_at

    def _step(self) -> None:
        batch = self._batch(self._batch_runs)
        store_may_answer = time.monotonic() >= self._retry_at
        if batch and store_may_answer and self._write(batch):
            self._release(batch)
        elif batch and not self._set_aside(self._batch(_MOST_RUNS)):
            time.sleep(0.1)  # neither store nor disk takes them: they stay held
        elif not batch and self._spool is not None:
            self._write_from(self._spool)

    def _write_from(self, spool: Spool) -> None:
        runs = spool.peek()
        for start in range(0, len(runs), size := self._batch_runs):
            if self._stop_at is not None or not self._write(runs[start : start + size]):
                return
        spool.pop()
        with self._changed:
            self._on_disk = self._on_disk - len(runs) if spool else 0
            self._changed.notify_all()

    def _batch(self, most: int) -> list[Run]:
        with self._changed:
            self._held_since = time.monotonic()  # what comes meanwhile may wait for company
            return next(batches(self._held, most, _BATCH_BYTES), [])

    def _write(self, runs: Sequence[Run]) -> bool:
        began = time.monotonic()
        writing = in_background(self._store.write, runs)
        while not wait([writing], 0.1).done:
            if self._stop_at is not None and time.monotonic() >= self._stop_at:
                return False  # it may yet succeed, and writing the runs again will do no harm
        try:
            ids = writing.result()
        except ServiceError as error:
            if self._outage is None:
                self._warn(f"{error}\nFinished runs are kept until the store answers again.")
            self._outage = error
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            return False
        if self._outage is not None:
            self._warn(f"{self._store.uri} answers again.")
        self._outage = None
        self.ids.update(zip([run.key for run in runs], ids, strict=True))
        per_second = len(runs) / max(time.monotonic() - began, 1e-3)
        self._batch_runs = min(max(int(per_second), self._store.fewest_runs), _MOST_RUNS)
        return True

    def _set_aside(self, batch: Sequence[Run]) -> bool:
        try:
            if self._spool is None:
                self._spool = Spool.new(self._store)
            self._spool.push(batch)
        except OSError:
            return False
        with self._changed:
            self._on_disk += len(batch)
            self._release(batch)
        return True

    def _release(self, batch: Sequence[Run]) -> None:
        with self._changed:
            for _ in batch:
                self._held_bytes -= size_of(self._held.popleft())
            self._changed.notify_all()
