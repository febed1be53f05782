"""Where trainings continue from: in memory for this sweep, and as checkpoints for the next.

Nothing here decides a result. A training whose state is lost starts anew and ends the same.
"""

import os
import struct
import time
import zlib
from collections import OrderedDict, deque
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from gdengine import NUMERICS_VERSION, Layer
from gdengine.cache import cache_folder
from sweeps.execution.packs import training_of
from sweeps.execution.task import Saved
from sweeps.planning.settings import digest
from sweeps.planning.trials import Trial
from sweeps.planning.weights import weights_digest

_KEPT_BYTES = 512 * 2**20
_STORING_SECONDS = 60  # a checkpoint outlives its training by this, until the run is surely stored
_STALE_SECONDS = 14 * 24 * 3600
_FOLDER_BYTES = 2**30  # past this, the oldest checkpoints go
_HEADER = struct.Struct("<4sQI")  # format, epoch, CRC-32 of the state
_FORMAT = b"gdc1"


class States:
    """The latest state of each training of one data set."""

    def __init__(self, fingerprint: str, initial_weights: tuple[Layer, ...] | None) -> None:
        scope = f"{NUMERICS_VERSION} {fingerprint} {weights_digest(initial_weights)}"
        self._checkpoints = _Checkpoints("checkpoints", digest(scope)[:16])
        self._ends = _Checkpoints("ends", digest(scope)[:16])  # of long trainings
        self._paused: dict[Hashable, Saved] = {}
        self._kept: OrderedDict[Hashable, Saved] = OrderedDict()
        self._kept_bytes = 0
        self._finished: deque[tuple[float, Hashable]] = deque()

    def find(self, trials: Sequence[Trial]) -> list[Saved | None]:
        """Return for each trial the furthest state that hasn't passed its last epoch."""
        if not (self._paused or self._kept or self._checkpoints or self._ends):
            return [None] * len(trials)
        trainings = [training_of(trial) for trial in trials]
        known = {training: self._known(training) for training in set(trainings)}
        ends = {training: self._ends.read(training) for training in known}

        def furthest(training: Hashable, epochs: int) -> Saved | None:
            states = [saved for saved in known[training] if saved.epoch <= epochs]
            # A run that is asked for again as it was has been deleted or damaged: train it anew.
            if (end := ends[training]) and end.epoch < epochs:
                states.append(end)
            return max(states, default=None)

        return [furthest(each, t.config.epochs) for each, t in zip(trainings, trials, strict=True)]

    def _known(self, training: Hashable) -> list[Saved]:
        paused = self._paused.get(training) or self._checkpoints.read(training)
        return [saved for saved in (paused, self._kept.get(training)) if saved]

    def update(
        self,
        finished: Sequence[Trial],
        unfinished: Sequence[Trial],
        saved: dict[str, Saved],
        is_long: bool,
    ) -> None:
        """Take in a slice of one pack, with the states that it returned by trial key."""
        if not (saved or self._paused or self._checkpoints):
            return
        paused = {training_of(t): saved[t.key] for t in unfinished if t.key in saved}
        for training, state in paused.items():
            self._paused[training] = state
            self._checkpoints.write(training, state)
        now = time.monotonic()
        for trial in sorted(finished, key=lambda trial: trial.config.epochs):
            training = training_of(trial)
            if training not in paused:
                self._paused.pop(training, None)
                if training in self._checkpoints:
                    self._finished.append((now, training))
                if trial.key in saved:
                    self._keep(training, saved[trial.key])
                if trial.key in saved and is_long:
                    self._ends.write(training, saved[trial.key])
        self.tidy(now - _STORING_SECONDS)

    def tidy(self, before: float = float("inf")) -> None:
        """Remove the checkpoints of trainings that finished before this `time.monotonic()`."""
        while self._finished and self._finished[0][0] < before:
            _, training = self._finished.popleft()
            if training not in self._paused:
                self._checkpoints.remove(training)

    def _keep(self, training: Hashable, saved: Saved) -> None:
        if old := self._kept.pop(training, None):
            self._kept_bytes -= len(old.state)
        self._kept[training] = saved
        self._kept_bytes += len(saved.state)
        while self._kept_bytes > _KEPT_BYTES:
            self._kept_bytes -= len(self._kept.popitem(last=False)[1].state)


class _Checkpoints:
    """A file for each training. A full disk or a damaged file only costs training time."""

    def __init__(self, kind: str, scope: str) -> None:
        self._kind, self._scope = kind, scope
        self._names: set[str] = set()
        self._written = 0  # bytes, since the folder was last trimmed
        self._trim()

    def _trim(self) -> None:
        files = []
        with suppress(OSError):
            for path in self._folder.iterdir():
                with suppress(OSError):
                    files.append((path.stat(), path))
        self._names, self._written, total = set(), 0, 0
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
            over, total = total > _FOLDER_BYTES, total + status.st_size
            if over or status.st_mtime < time.time() - _STALE_SECONDS:
                with suppress(OSError):
                    path.unlink()
            elif path.name.startswith(self._scope):
                self._names.add(path.name)

    @cached_property
    def _folder(self) -> Path:
        return cache_folder(self._kind)

    def __bool__(self) -> bool:
        return bool(self._names)

    def __contains__(self, training: Hashable) -> bool:
        return bool(self._names) and self._name(training) in self._names

    def read(self, training: Hashable) -> Saved | None:
        if training in self:
            with suppress(OSError, struct.error):
                content = (self._folder / self._name(training)).read_bytes()
                version, epoch, checksum = _HEADER.unpack_from(content)
                state = content[_HEADER.size :]
                if version == _FORMAT and checksum == zlib.crc32(state):
                    return Saved(epoch, state)
        return None

    def write(self, training: Hashable, saved: Saved) -> None:
        name = self._name(training)
        with suppress(OSError):
            draft = self._folder / f"draft-{os.getpid()}-{name}"
            try:
                header = _HEADER.pack(_FORMAT, saved.epoch, zlib.crc32(saved.state))
                draft.write_bytes(header + saved.state)
                draft.replace(self._folder / name)
                self._names.add(name)
            finally:
                draft.unlink(missing_ok=True)
        self._written += len(saved.state)
        if self._written > _FOLDER_BYTES / 4:
            self._trim()

    def remove(self, training: Hashable) -> None:
        name = self._name(training)
        self._names.discard(name)
        with suppress(OSError):
            (self._folder / name).unlink()

    def _name(self, training: Hashable) -> str:
        return f"{self._scope}-{digest(repr(training))}"
