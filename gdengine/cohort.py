"""Trainings that can share packs, taken through their epochs together.

A cohort advances in rounds. Each round fills packs with the trainings that are still going, so
lanes whose runs have stopped are soon given to others.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gdengine import initializers, packing
from gdengine.architecture import layer_views, weight_count
from gdengine.config import Config
from gdengine.examples import Examples
from gdengine.kernels import layouts
from gdengine.kernels.records import CONVERGED, DIVERGED, RUN, RUNNING, STOPPED_EARLY
from gdengine.kernels.workspace import Trainer
from gdengine.network import Network, unflatten
from gdengine.result import Ending, Result
from gdengine.state import State

CURRENT, KEPT = 0, 1  # slots of a training's parameters
OUTCOMES = {
    CONVERGED: Ending.CONVERGED,
    STOPPED_EARLY: Ending.STOPPED_EARLY,
    DIVERGED: Ending.DIVERGED,
}
# A pack's share of a round: long beside the cost of filling it, short beside a training.
ROUND_SECONDS = 0.01
ROUND_SECONDS_WITH_STOPPING = 0.002
CURVE_EPOCHS = 4096  # curves get room for this many at first, then twice as many, and so on


@dataclass(slots=True)
class Training:
    """One descent, and the runs that are snapshots of it."""

    config: Config
    state: State | None
    runs: list[tuple[int, Config]]  # with their places in the caller's list


class Snapshot(NamedTuple):
    """Some runs, and a copy of the training of each when it came due."""

    runs: list[tuple[int, int, Config]]  # training, place, config
    records: NDArray[Any]
    parameters: NDArray[Any]  # (runs, slots, weights); only the kept slot if no state is wanted


class Cohort:
    """Trainings with one pack key, all new or all resumed at one epoch."""

    def __init__(
        self, trainings: list[Training], examples: Examples, initial: NDArray[Any] | None
    ) -> None:
        self.config = config = trainings[0].config
        self.examples = examples
        self.widths = (examples.inputs, *config.hidden, examples.outputs)
        self.batch = packing.batch_rows(config, examples.rows)
        self.epoch_seconds = packing.epoch_seconds(
            config, examples.inputs, examples.outputs, examples.rows, examples.validation_rows
        )
        self.due: dict[int, list[tuple[int, int, Config]]] = defaultdict(list)  # by epochs
        self.last_epochs = np.zeros(len(trainings), np.int64)
        for index, training in enumerate(trainings):
            for place, run in training.runs:
                self.due[run.epochs].append((index, place, run))
            self.last_epochs[index] = max([run.epochs for _, run in training.runs])
        self._trainers: dict[Any, Trainer] = {}

        if states := [training.state for training in trainings if training.state]:
            self.epoch = states[0].epoch
            self.records = np.stack([state.record for state in states])
            self.curves = np.stack([state.curve for state in states])
            self.parameters = np.stack([state.parameters for state in states])
        else:
            configs = [training.config for training in trainings]
            self.epoch = -1
            self.records = _records(configs)
            self.curves = np.empty((len(configs), 0, 2))
            shape = (len(configs), 2 + packing.MOMENTS[config.optimizer], weight_count(self.widths))
            self.parameters = np.zeros(shape, config.dtype)
            self._initialize(configs, initial)

    def train(self, deadline: float, keep_state: bool) -> Iterator[tuple[int, Result]]:
        """Yield each run's place and result. Past the deadline, only one more epoch is trained."""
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
                self._round(np.flatnonzero(going), waiting[-1], deadline)
        self.curves.flags.writeable = False
        for snapshot in snapshots:
            yield from self._results(snapshot, keep_state)

    def _initialize(self, configs: list[Config], given: NDArray[Any] | None) -> None:
        weights = self.parameters[:, CURRENT]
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

    def _round(self, going: NDArray[np.intp], limit: int, deadline: float) -> None:
        """Advance the given trainings by some epochs, but not past `limit`."""
        records, parameters = self.records[going], self.parameters[going]
        packs = list(self._packs(len(going)))
        seconds = math.inf  # one pack has no lanes to win back, and ends when its runs have
        if len(packs) > 1 and packs[0][0].lanes > 1:
            stopping = records["patience"].any() or (records["tolerance"] >= 0).any()
            seconds = ROUND_SECONDS_WITH_STOPPING if stopping else ROUND_SECONDS
        # The cost is only an estimate, so the deadline is approached in ever shorter rounds.
        seconds = min(seconds, (deadline - time.monotonic()) / (4 * len(packs)))
        epochs = int(min(max(seconds / self.epoch_seconds, 1), max(self.epoch, CURVE_EPOCHS)))
        last = min(max(self.epoch, 0) + epochs, limit)

        self._extend_curves(last)
        records["curve"] = self.curves.ctypes.data + going * self.curves.strides[0]
        for trainer, pack in packs:
            trainer.set(first_epoch=self.epoch + 1, last_epoch=last)
            trainer.train(records[pack], parameters[pack], (last - self.epoch) * self.epoch_seconds)
        records["curve"] = 0
        self.records[going], self.parameters[going], self.epoch = records, parameters, last

    def _packs(self, count: int) -> Iterator[tuple[Trainer, slice]]:
        """Cut `count` trainings into packs: full ones, then what best suits the rest."""
        first = 0
        while first < count:
            trainer = self._trainer(count - first)
            for _ in range(max(1, (count - first) // trainer.lanes)):
                yield trainer, slice(first, first + trainer.lanes)
                first += trainer.lanes

    def _extend_curves(self, epoch: int) -> None:
        count, room, _ = self.curves.shape
        if epoch >= room:
            wanted = min(max(2 * epoch, CURVE_EPOCHS), int(self.last_epochs.max())) + 1
            curves = np.zeros((count, wanted, 2))
            curves[:, :room] = self.curves
            self.curves = curves

    def _trainer(self, runs: int) -> Trainer:
        """Return a workspace, pointed at the data, for a pack out of that many trainings."""
        config, examples = self.config, self.examples
        layout = layouts.choose(config, self.widths, self.batch, runs)
        if layout not in self._trainers:
            self._trainers[layout] = trainer = Trainer(layout)
            training_y, validation_y = examples.targets(config)
            trainer.set(
                training_x=examples.training.x,
                training_y=training_y,
                training_rows=examples.rows,
                validation_x=examples.validation.x,
                validation_y=validation_y,
                validation_rows=examples.validation_rows,
                in_order=np.arange(max(examples.rows, examples.validation_rows)),
                batch_rows=self.batch,
                batches=-(-examples.rows // self.batch),
            )
            if config.shuffle and self.batch < examples.rows:
                order = np.zeros(examples.rows, np.int64)
                trainer.set(shuffled=order, shuffle_seed=config.order_seed)
        return self._trainers[layout]

    def _snapshot(self, runs: list[tuple[int, int, Config]], with_state: bool) -> Snapshot:
        trainings = [training for training, _, _ in runs]
        slots = slice(None) if with_state else slice(KEPT, KEPT + 1)
        return Snapshot(runs, self.records[trainings], self.parameters[trainings, slots])

    def _results(self, snapshot: Snapshot, keep_state: bool) -> Iterator[tuple[int, Result]]:
        runs, records, parameters = snapshot
        examples = self.examples
        parameters.flags.writeable = False
        weights = parameters[:, min(KEPT, parameters.shape[1] - 1)]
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


def _records(configs: list[Config]) -> NDArray[Any]:
    records = np.zeros(len(configs), RUN)
    records["epoch"], records["best_loss"] = -1, math.inf
    for name in ("alpha", "decay", "weight_decay", "momentum"):
        records[name] = [getattr(config, name) for config in configs]
    records["patience"] = [config.patience or 0 for config in configs]
    records["tolerance"] = [-1 if each.tolerance is None else each.tolerance for each in configs]
    return records
