"""What a worker does: train packs for a slice of time, and make all that is stored of each run."""

import math
import pickle
import time
import traceback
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
from sweeps.execution.curves import stored_curves
from sweeps.model.files import model_files
from sweeps.planning.trials import Trained

if TYPE_CHECKING:
    from sweeps.table.split import Split

_MOST_OUTPUTS = 2**22  # predicted at once, to score

config_values = attrgetter(*PARAMETERS)  # a tuple pickles ten times as fast as a Config


class Saved(NamedTuple):
    """A training's state, which the driver passes on unread."""

    epoch: int
    state: bytes


class Order(NamedTuple):
    """One pack of a task."""

    keys: list[str]
    configs: list[tuple[Any, ...]]  # from `config_values`
    saved: list[Saved | None]  # where each continues from
    split: int  # which of the task's splits
    start_ms: int | None  # of an earlier slice


@dataclass(frozen=True)
class Task:
    orders: list[Order]
    seconds: float  # after which the training pauses
    curve_points: int | None
    keep_state: bool  # of finished trials too


@dataclass
class Reply:
    """What became of an order. A trial that isn't in `trained` is still to finish."""

    trained: list[Trained] = field(default_factory=list)
    saved: dict[str, Saved] = field(default_factory=dict)  # by key
    start_ms: int | None = None
    error: str | None = None


def perform(task: bytes, initial_weights: Sequence[Layer] | None, *splits: Split) -> bytes:
    """Take a pickled `Task`, and return a pickled `Reply` for each of its orders.

    Ray passes bytes as they are, while it would treat each small array as a buffer of its own.
    """
    work: Task = pickle.loads(task)
    end = time.monotonic() + work.seconds
    replies: list[Reply] = []
    for order in work.orders:
        seconds = end - time.monotonic()
        if replies and seconds <= 0:
            replies.append(Reply(start_ms=order.start_ms))
            continue
        try:
            replies.append(_train(work, order, splits[order.split], initial_weights, seconds))
        except ImportError:  # the node's installation is at fault, not this pack
            raise
        except Exception as error:
            replies.append(Reply(error=_describe(error)))
    return pickle.dumps(replies, pickle.HIGHEST_PROTOCOL)


def _train(
    task: Task, order: Order, split: Split, weights: Sequence[Layer] | None, seconds: float
) -> Reply:
    start_ms = order.start_ms or now_ms()
    states = {saved: _read_state(saved) for saved in set(order.saved)}
    results = gdengine.train(
        [Config(**dict(zip(PARAMETERS, values, strict=True))) for values in order.configs],
        split.x,
        split.y,
        validation=split.validation,
        initial_weights=weights,
        resume=[states[saved] for saved in order.saved],
        keep_state=task.keep_state,
        time_limit=max(seconds, 0),
    )
    reply = Reply(start_ms=start_ms)
    written: dict[int, Saved] = {}  # paused snapshots of one training share its state
    finished = {}
    for key, result in zip(order.keys, results, strict=True):
        if (state := result.state) is not None:
            if id(state) not in written:
                written[id(state)] = Saved(state.epoch, state.to_bytes())
            reply.saved[key] = written[id(state)]
        if result.outcome != "paused":
            finished[key] = result
    scores = _scores([r.network for r in finished.values() if r.network is not None], split)
    end_ms = now_ms()
    for key, result in finished.items():
        metrics = {"epochs_run": float(result.epochs_run)}
        curves, files = stored_curves(_losses(result), task.curve_points)
        if result.network is not None:
            metrics |= {"best_epoch": float(result.best_epoch), **next(scores)}
            files |= model_files(result.network, split.encoding)
        outcome = str(result.outcome)
        reply.trained.append(Trained(key, outcome, metrics, curves, files, start_ms, end_ms))
    return reply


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
