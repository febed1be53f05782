"""Trainings that can share packs, taken through their epochs together.

A cohort advances in rounds, which end where a snapshot is due or the clock must be read. In a round
the kernel works through the trainings that are still going, a pack at a time.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gdengine import initializers, packing
from gdengine.architecture import Widths, layer_views, weight_count
from gdengine.config import Config
from gdengine.examples import Examples
from gdengine.kernels.layouts.training import Feed
from gdengine.kernels.records import CONVERGED, DIVERGED, PART, RUN, RUNNING, STOPPED_EARLY, TICKET
from gdengine.kernels.workspace import TrainingWorkspace, training_layout
from gdengine.network import Network, unflatten
from gdengine.result import Ending, Result
from gdengine.state import State

CURRENT, KEPT = 0, 1  # slots of a training's parameters
OUTCOMES = {
    CONVERGED: Ending.CONVERGED,
    STOPPED_EARLY: Ending.STOPPED_EARLY,
    DIVERGED: Ending.DIVERGED,
}
CURVE_EPOCHS = 4096  # curves get room for this many at first, then twice as many, and so on


@dataclass(slots=True)
class Training:
    """One descent, and the runs that are snapshots of it."""

    config: Config
    examples: Examples
    state: State | None
    runs: list[tuple[int, Config]]  # with their places in the caller's list


class Snapshot(NamedTuple):
    """Some runs, and a copy of the training of each when it came due."""

    runs: list[tuple[int, int, Config]]  # training, place, config
    records: NDArray[Any]
    parameters: NDArray[Any]  # (runs, slots, weights); only the kept slot if no state is wanted


class Cohort:
    """Trainings with one pack key and fold key, all new or all resumed at one epoch."""

    def __init__(self, trainings: list[Training], initial: NDArray[Any] | None) -> None:
        self.trainings = trainings
        folds = list(dict.fromkeys(training.examples for training in trainings))
        examples = max(folds, key=lambda fold: fold.rows)
        config = trainings[0].config
        self.widths = (examples.inputs, *config.hidden, examples.outputs)
        self.batch = packing.batch_rows(config, examples.rows)
        self.config = replace(config, shuffle=config.shuffle and self.batch < examples.rows)
        self.feed = self._feed(folds)
        self.epoch_seconds = packing.epoch_seconds(
            config, examples.inputs, examples.outputs, examples.rows, examples.validation_rows
        )
        self.due: dict[int, list[tuple[int, int, Config]]] = defaultdict(list)  # by epochs
        self.last_epochs = np.zeros(len(trainings), np.int64)
        for index, training in enumerate(trainings):
            for place, run in training.runs:
                self.due[run.epochs].append((index, place, run))
            self.last_epochs[index] = max([run.epochs for _, run in training.runs])
        self._workspaces: dict[int, TrainingWorkspace] = {}  # by registers of runs

        count = weight_count(self.widths) + (self.widths[0] if config.scale_rate else 0)
        shape = (len(trainings), 2 + packing.MOMENTS[config.optimizer], count)
        self.parameters = np.zeros(shape, config.dtype)
        if states := [training.state for training in trainings if training.state]:
            self.epoch = states[0].epoch
            self.records = np.stack([state.record for state in states])
            self.curves = np.stack([state.curve for state in states])
            np.stack([state.parameters for state in states], out=self.parameters)
        else:
            configs = [training.config for training in trainings]
            self.epoch = -1
            self.records = _records(configs)
            self.curves = np.empty((len(configs), 0, 2))
            self._initialize(configs, initial)

        self._held: list[Any] = []  # arrays that only addresses lead to
        self.parts = np.array([self._parts(fold) for fold in folds], PART)
        places = {fold: place for place, fold in enumerate(folds)}
        self.tickets = tickets = np.zeros(len(trainings), TICKET)
        tickets["run"] = _addresses(self.records)
        tickets["parameters"] = _addresses(self.parameters)
        tickets["training"] = _addresses(self.parts)[[places[each.examples] for each in trainings]]
        tickets["validation"] = tickets["training"] + PART.itemsize
        tickets["order_seed"] = [training.config.order_seed for training in trainings]

    def train(
        self, deadline: float, cutoff: float, keep_state: bool
    ) -> Iterator[tuple[int, Result]]:
        """Yield each run's place and result.

        Past the deadline only one more epoch is trained, and past the cutoff it is abandoned.
        """
        snapshots = []
        first_epoch = max(self.epoch, 0)
        waiting = sorted(self.due, reverse=True)
        while waiting:
            going = (self.records["status"] == RUNNING) & (self.last_epochs > self.epoch)
            if waiting[-1] == self.epoch or not going.any():
                snapshots.append(self._snapshot(self.due[waiting.pop()], keep_state))
            elif self.epoch > first_epoch and time.monotonic() >= deadline:
                runs = [run for epochs in waiting for run in self.due[epochs]]
                snapshots.append(self._snapshot(runs, with_state=True))
                break
            else:
                self._round(np.flatnonzero(going), waiting[-1], deadline, cutoff)
        self.curves.flags.writeable = False
        for snapshot in snapshots:
            yield from self._results(snapshot, keep_state)

    def _initialize(self, configs: list[Config], given: NDArray[Any] | None) -> None:
        weights, scales = np.hsplit(self.parameters[:, CURRENT], [weight_count(self.widths)])
        scales[...] = 1
        if given is not None:
            weights[...] = given
            return
        for init in {config.init for config in configs}:
            members = [index for index, config in enumerate(configs) if config.init == init]
            seeds = [configs[index].seed for index in members]
            weights[members] = initializers.draw(init, seeds, self.widths)
        if not self.config.bias:
            for _, bias in layer_views(weights, self.widths):
                bias[...] = 0

    def _feed(self, folds: list[Examples]) -> Feed:
        config = self.config
        if packing.registers(self.widths, self.batch):
            orders = config.shuffle and _orders_differ([each.config for each in self.trainings])
            return Feed.APART if orders or len(folds) > 1 else Feed.DENSE
        (fold,) = folds
        if config.hidden and config.bias and self.batch > packing.FEW_ROWS and fold.sparse:
            return Feed.SPARSE if fold.sparse.stairs is None else Feed.STAIRS
        return Feed.DENSE

    def _parts(self, fold: Examples) -> list[tuple[Any, ...]]:
        """Return a fold's training and validation PART."""
        inputs, targets, stairs = [fold.training.x, fold.validation.x], fold.targets(self.config), 0
        if self.feed in (Feed.SPARSE, Feed.STAIRS) and fold.sparse:
            inputs = [fold.sparse.training, fold.sparse.validation]
            stairs = 0 if fold.sparse.stairs is None else fold.sparse.stairs.ctypes.data
        self._held.append(targets)
        return [
            (x.ctypes.data, y.ctypes.data, len(x), x.shape[1], stairs, 1 / max(len(x), 1))
            for x, y in zip(inputs, targets, strict=True)
        ]

    def _round(self, going: NDArray[np.intp], limit: int, deadline: float, cutoff: float) -> None:
        """Advance the given trainings by some epochs, but not past `limit`."""
        packs = -(-len(going) // packing.pack_size(self.config, self.widths[0], self.widths[-1]))
        # The cost is only an estimate, so the deadline is approached in ever shorter rounds.
        affordable = (deadline - time.monotonic()) / (4 * packs * self.epoch_seconds)
        epochs = int(min(max(affordable, 1), max(self.epoch, CURVE_EPOCHS)))
        last = min(max(self.epoch, 0) + epochs, limit)
        if self.epoch < 0 and packing.registers(self.widths, self.batch):
            last = 0  # a new run can't take over a lane beside runs that descend
        seconds = (last - self.epoch) * self.epoch_seconds

        self._extend_curves(last)
        self.records["curve"] = _addresses(self.curves)
        apart = int(self.parts["rows"].max()) if self.feed is Feed.APART else 0
        while len(going):  # a layout leaves the last few runs to a narrower one
            registers, fewest = packing.arrangement(
                self.widths, self.batch, self.config.dtype, len(going), apart
            )
            workspace, queue = self._workspace(registers), self.tickets[going]
            if registers:
                workspace.train(queue, last, fewest, packs * seconds, cutoff)
            else:
                for index in range(len(queue)):
                    workspace.train(queue[index : index + 1], last, fewest, seconds, cutoff)
            records = self.records[going]
            going = going[(records["status"] == RUNNING) & (records["epoch"] < last)]
        self.records["curve"], self.epoch = 0, last

    def _extend_curves(self, epoch: int) -> None:
        count, room, _ = self.curves.shape
        if epoch >= room:
            wanted = min(max(2 * epoch, CURVE_EPOCHS), int(self.last_epochs.max())) + 1
            curves = np.zeros((count, wanted, 2))
            curves[:, :room] = self.curves
            self.curves = curves

    def _workspace(self, registers: int) -> TrainingWorkspace:
        if registers not in self._workspaces:
            feed = Feed.DENSE if self.feed is Feed.APART and not registers else self.feed
            layout = training_layout(self.config, self.widths, self.batch, feed, registers)
            self._workspaces[registers] = TrainingWorkspace(layout, self.parts)
        return self._workspaces[registers]

    def _snapshot(self, runs: list[tuple[int, int, Config]], with_state: bool) -> Snapshot:
        trainings = [training for training, _, _ in runs]
        slots = slice(None) if with_state else slice(KEPT, KEPT + 1)
        return Snapshot(runs, self.records[trainings], self.parameters[trainings, slots])

    def _results(self, snapshot: Snapshot, keep_state: bool) -> Iterator[tuple[int, Result]]:
        runs, records, parameters = snapshot
        parameters.flags.writeable = False
        weights = parameters[:, min(KEPT, parameters.shape[1] - 1)]
        if self.config.scale_rate:
            weights = _scaled(weights, self.widths)
        # Saturated units can hide infinite weights from the loss.
        statuses = np.where(np.isfinite(weights).all(axis=1), records["status"], DIVERGED)
        epochs = records["epoch"]
        # A curve's last point is the only one that can be infinite.
        ends = self.curves[[training for training, _, _ in runs], epochs]
        points = epochs + np.isfinite(ends).all(axis=1)
        losses, val_losses = self.curves[:, :, 0], self.curves[:, :, 1]
        states: dict[int, State] = {}  # the runs of one training share one
        columns = zip(
            runs,
            unflatten(weights, self.widths, self.config.bias),
            *(column.tolist() for column in (statuses, epochs, records["best_epoch"], points)),
            strict=True,
        )
        for row, ((training, place, config), layers, status, epoch, best, end) in enumerate(
            columns
        ):
            examples = self.trainings[training].examples
            unfinished = Ending.PAUSED if epoch < config.epochs else Ending.COMPLETED
            outcome = OUTCOMES.get(status, unfinished)
            if (keep_state or outcome is Ending.PAUSED) and training not in states:
                saved = records[row, ...], self.curves[training, : epoch + 1], parameters[row]
                states[training] = State(config, examples.sizes, *saved)
            network = Network(layers, config.activation, config.output)
            yield (
                place,
                Result(
                    config,
                    outcome,
                    losses[training, :end],
                    val_losses[training, :end] if examples.validation_rows else None,
                    epoch,
                    best,
                    None if status == DIVERGED else network,
                    states.get(training),
                ),
            )


def warm(configs: list[Config], widths: Widths) -> None:
    """Load the kernels that trainings of one pack key begin with, on many dense rows."""
    config, batch = configs[0], packing.batch_rows(configs[0], rows=2**62)
    config = replace(config, shuffle=config.shuffle and config.batch_size != "full")
    apart = config.shuffle and _orders_differ(configs)
    registers, _ = packing.arrangement(widths, batch, config.dtype, len(configs), int(apart))
    feed = Feed.APART if apart and registers else Feed.DENSE
    layout = training_layout(config, widths, batch, feed, registers)
    TrainingWorkspace(layout, np.zeros((1, 2), PART))


def _orders_differ(configs: list[Config]) -> bool:
    # A run that takes the lane of one that has stopped is at another epoch than the rest.
    stopping = any(config.patience or config.tolerance is not None for config in configs)
    return stopping or len({config.order_seed for config in configs}) > 1


def _scaled(parameters: NDArray[Any], widths: Widths) -> NDArray[Any]:
    """Return (runs, weights) with the scales that follow them multiplied into the first layer."""
    weights, scales = np.hsplit(parameters.copy(), [weight_count(widths)])
    first, _ = next(layer_views(weights, widths))
    with np.errstate(all="ignore"):
        first *= scales[:, None]
    weights.flags.writeable = False
    return weights


def _addresses(array: NDArray[Any]) -> NDArray[np.intp]:
    return array.ctypes.data + np.arange(len(array)) * array.strides[0]


def _records(configs: list[Config]) -> NDArray[Any]:
    records = np.zeros(len(configs), RUN)
    records["epoch"], records["best_loss"] = -1, math.inf
    for name in ("alpha", "decay", "weight_decay", "momentum"):
        records[name] = [getattr(config, name) for config in configs]
    records["patience"] = [config.patience or 0 for config in configs]
    records["tolerance"] = [-1 if each.tolerance is None else each.tolerance for each in configs]
    return records
