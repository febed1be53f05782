"""What a worker does: train packs for a slice of time, and make all that is stored of each run."""

import math
import pickle
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import gdengine
from gdbase.clock import now_ms
from gdengine import Config, Layer, Result, State
from gdengine.config import PARAMETERS
from sweeps.execution.curves import stored_curves, thinned
from sweeps.model.files import model_files
from sweeps.planning.trials import Trained

if TYPE_CHECKING:
    from sweeps.table.split import Split

_MOST_OUTPUTS = 2**22  # predicted at once, to score
_LIVE_POINTS = 100

config_values = attrgetter(*PARAMETERS)  # a tuple pickles ten times as fast as a Config


class Saved(NamedTuple):
    """A training's state, which the driver passes on unread."""

    epoch: int
    state: bytes


class Assignment(NamedTuple):
    """One pack of a task."""

    keys: list[str]
    configs: list[tuple[Any, ...]]  # from `config_values`
    saved: list[Saved | None]  # where each continues from
    splits: list[int]  # which of the task's splits each trains on
    family: int  # equal for assignments whose runs can take over each other's lanes
    start_ms: int | None  # of an earlier slice
    keep_state: bool  # of finished trials too


@dataclass(frozen=True)
class Task:
    assignments: list[Assignment]
    seconds: float  # after which the training pauses
    timeout: float  # after which it is abandoned, even within an epoch
    curve_points: int | None


@dataclass
class Reply:
    """What became of an assignment. A trial that isn't in `trained` is still to finish."""

    trained: list[Trained] = field(default_factory=list)
    paused: list[Trained] = field(default_factory=list)  # with their curves so far, and no more
    saved: dict[str, Saved] = field(default_factory=dict)  # by key
    start_ms: int | None = None
    error: str | None = None


def perform(task: bytes, initial_weights: Sequence[Layer] | None, *splits: Split) -> bytes:
    """Take a pickled `Task`, and return a pickled `Reply` for each of its assignments.

    Ray passes bytes as they are, while it would treat each small array as a buffer of its own.
    """
    work: Task = pickle.loads(task)
    started = time.monotonic()
    replies = [Reply(start_ms=assignment.start_ms) for assignment in work.assignments]
    families = defaultdict(list)
    for assignment, reply in zip(work.assignments, replies, strict=True):
        families[assignment.family].append((assignment, reply))
    for index, family in enumerate(families.values()):
        spent = time.monotonic() - started
        if index and spent >= work.seconds:
            break
        try:
            _train(work, family, splits, initial_weights, spent)
        except TimeoutError:
            break
        except ImportError:  # the node's installation is at fault, not these packs
            raise
        except Exception as error:
            for _, reply in family:
                reply.trained, reply.saved, reply.error = [], {}, _describe(error)
    return pickle.dumps(replies, pickle.HIGHEST_PROTOCOL)


def _train(
    task: Task,
    family: list[tuple[Assignment, Reply]],
    splits: Sequence[Split],
    weights: Sequence[Layer] | None,
    spent: float,
) -> None:
    """Train a family's packs in one call of the engine, and fill in their replies."""
    start_ms = now_ms()
    keys, configs, saved, folds, replies = zip(
        *(
            (*run, reply)
            for assignment, reply in family
            for run in zip(
                assignment.keys,
                assignment.configs,
                assignment.saved,
                assignment.splits,
                strict=True,
            )
        ),
        strict=True,
    )
    states = {each: _read_state(each) for each in set(saved)}
    results = gdengine.train(
        [Config(**dict(zip(PARAMETERS, values, strict=True))) for values in configs],
        [split.x for split in splits],
        [split.y for split in splits],
        validation=[split.validation for split in splits],
        folds=folds,
        initial_weights=weights,
        resume=[states[each] for each in saved],
        keep_state=any(assignment.keep_state for assignment, _ in family),
        time_limit=max(task.seconds - spent, 0),
        timeout=max(task.timeout - spent, 0),
    )
    written: dict[int, Saved] = {}  # paused snapshots of one training share its state
    finished, end_ms = defaultdict(list), now_ms()
    for key, result, fold, reply in zip(keys, results, folds, replies, strict=True):
        reply.start_ms = reply.start_ms or start_ms
        if (state := result.state) is not None:
            if id(state) not in written:
                written[id(state)] = Saved(state.epoch, state.to_bytes())
            reply.saved[key] = written[id(state)]
        if result.outcome != "paused":
            finished[fold].append((key, result, reply))
        else:
            curves = thinned(_losses(result), _LIVE_POINTS)
            reply.paused.append(Trained(key, "paused", {}, curves, {}, reply.start_ms, end_ms))
    for fold, runs in finished.items():
        split = splits[fold]
        scores = _scores([result.network for _, result, _ in runs if result.network], split)
        for key, result, reply in runs:
            metrics = {"epochs_run": float(result.epochs_run)}
            curves, files = stored_curves(_losses(result), task.curve_points)
            if result.network is not None:
                metrics |= {"best_epoch": float(result.best_epoch), **next(scores)}
                files |= model_files(result.network, split.encoding)
            reply.trained.append(
                Trained(key, str(result.outcome), metrics, curves, files, reply.start_ms, end_ms)
            )


def _read_state(saved: Saved | None) -> State | None:
    """Return None for a state that this release can't read: the training then starts anew."""
    try:
        return None if saved is None else State.from_bytes(saved.state)
    except ValueError:
        return None


def _losses(result: Result) -> dict[str, NDArray[np.float64]]:
    if result.val_loss is None:
        return {"loss": result.loss}
    return {"loss": result.loss, "val_loss": result.val_loss}


def _scores(networks: list[gdengine.Network], split: Split) -> Iterator[dict[str, float]]:
    """Yield each network's finite scores."""
    x, y = split.validation or (split.x, split.y)
    at_once = max(_MOST_OUTPUTS // y.size, 1)
    for start in range(0, len(networks), at_once):
        scores = split.scores(gdengine.predict(networks[start : start + at_once], x))
        for row in zip(*(values.tolist() for values in scores.values()), strict=True):
            yield {name: v for name, v in zip(scores, row, strict=True) if math.isfinite(v)}


def _describe(error: Exception) -> str:
    """Return one line that says what was raised, and where."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    kind = "out of memory" if isinstance(error, MemoryError) else type(error).__name__
    message = " ".join(str(error).split())[:300]
    return f"{kind}: {message} ({Path(place.filename).name}:{place.lineno})"
