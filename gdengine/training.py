"""Training any mix of configs: checking them, and sorting them into cohorts."""

import math
import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from gdengine import packing
from gdengine.architecture import weight_count
from gdengine.config import MAX_WEIGHTS, Config, all_but_epochs, check_all, pack_key
from gdengine.examples import Examples
from gdengine.network import Layer, check_layers, flatten, predictor
from gdengine.result import Result
from gdengine.state import State

COHORT_BYTES = 32 * 2**20  # of parameters and curves, unless one pack needs more


def train(
    configs: Iterable[Config],
    x: Any,
    y: Any,
    *,
    validation: Any = None,
    folds: Sequence[int] | None = None,
    initial_weights: Sequence[Layer] | None = None,
    resume: Sequence[State | None] | None = None,
    keep_state: bool = False,
    time_limit: float | None = None,
    timeout: float | None = None,
) -> list[Result]:
    """Train a network for each config, on one core, and return the results in the same order.

    A result depends on its own config and the data alone, bit for bit on one machine. Configs that
    differ only in `epochs` are snapshots of one training. No argument is changed.

    Args:
        x: (rows, inputs).
        y: (rows, outputs), or (rows,) for one. Classes are one-hot, or one column of 0 and 1.
        validation: Held-out (x, y), for `val_loss` and `patience`.
        folds: For each config, the number of its fold. `x`, `y` and `validation` are then lists
            with an entry for each fold.
        initial_weights: Layers that every run starts from, in place of `init` and `seed`.
        resume: For each config, a state to go on from, or None.
        keep_state: Give every result a state.
        time_limit: Seconds after which unfinished runs are paused at the end of an epoch. Each
            advances by at least one.
        timeout: Seconds after which training is abandoned, even within a long epoch.

    Raises:
        TimeoutError: At `timeout`.
        ValueError: Before any training, naming the argument and what is wrong with it.
    """
    from gdengine.cohort import Cohort, Training  # here, as it loads LLVM

    deadline, cutoff = _time("time_limit", time_limit), _time("timeout", timeout)
    configs = check_all(configs)
    states = [None] * len(configs) if resume is None else resume
    if len(states) != len(configs):
        raise ValueError(f"resume has {len(states)} entries, but there are {len(configs)} configs.")
    if not all(isinstance(state, State) for state in states if state is not None):
        raise ValueError("resume must hold states or None. Read saved ones with State.from_bytes.")
    data = _examples(configs, x, y, validation, folds)

    trainings: dict[Hashable, Training] = {}
    alike: dict[Hashable, list[Training]] = defaultdict(list)
    for place, (config, examples, state) in enumerate(zip(configs, data, states, strict=True)):
        if config.patience and not examples.validation_rows:
            raise ValueError("patience watches val_loss, so it needs validation=(x, y).")
        if state:
            state.check(config, examples.sizes)
        key = (all_but_epochs(config), examples, state)
        if (training := trainings.get(key)) is None:
            trainings[key] = training = Training(config, examples, state, [])
            alike[pack_key(config), examples, state and state.epoch].append(training)
        training.runs.append((place, config))

    groups: dict[Hashable, list[Training]] = defaultdict(list)
    for group in alike.values():
        config, examples, state = group[0].config, group[0].examples, group[0].state
        examples.check(config)
        _check_size(config, examples.inputs, examples.outputs)
        group.sort(key=lambda training: training.config.order_seed)  # neighbours can share rows
        fold = packing.fold_key(config, *examples.sizes) or examples
        groups[pack_key(config), fold, state and state.epoch] += group

    cohorts = []
    for group in groups.values():
        config, examples = group[0].config, group[0].examples
        initial = None if initial_weights is None else _given(initial_weights, config, examples)
        epochs = max([run.epochs for training in group for _, run in training.runs])
        cohorts += [(part, initial) for part in _split(group, config, epochs, examples)]

    results: dict[int, Result] = {}
    for cohort in cohorts:
        results.update(Cohort(*cohort).train(deadline, cutoff, keep_state))
    return [results[place] for place in range(len(configs))]


def warm_up(configs: Iterable[Config], inputs: int, outputs: int) -> None:
    """Compile, or load from the cache, the kernels that train and predict with these configs.

    Those that only sparse inputs, folds or the last few runs of a pack need are left for later.
    """
    from gdengine.cohort import warm

    groups: dict[Hashable, list[Config]] = defaultdict(list)
    for config in {all_but_epochs(config): config for config in check_all(configs)}.values():
        _check_size(config, inputs, outputs)
        groups[pack_key(config)].append(config)
    for group in groups.values():
        config = group[0]
        widths = (inputs, *config.hidden, outputs)
        warm(group, widths)
        predictor(widths, config.activation, config.output, config.dtype)


def _time(name: str, seconds: float | None) -> float:
    """Return the `time.monotonic()` that many seconds from now."""
    if seconds is not None and not seconds >= 0:
        raise ValueError(f"{name} is {seconds}, but must be at least 0 seconds, or None.")
    return math.inf if seconds is None else time.monotonic() + seconds


def _examples(
    configs: list[Config], x: Any, y: Any, validation: Any, folds: Sequence[int] | None
) -> list[Examples]:
    """Return the checked data of each config."""
    if folds is None:
        x, y, validation, folds = [x], [y], [validation], [0] * len(configs)
    validation = [None] * len(x) if validation is None else validation
    if not len(x) == len(y) == len(validation):
        raise ValueError("With folds, x, y and validation must each have an entry for every fold.")
    if len(folds) != len(configs) or not set(folds) <= set(range(len(x))):
        raise ValueError(f"folds must have a number from 0 to {len(x) - 1} for each config.")
    keys = [(fold, config.dtype) for fold, config in zip(folds, configs, strict=True)]
    made = {(i, dtype): Examples(x[i], y[i], validation[i], dtype) for i, dtype in set(keys)}
    return [made[key] for key in keys]


def _check_size(config: Config, inputs: int, outputs: int) -> None:
    count = weight_count((inputs, *config.hidden, outputs))
    if count > MAX_WEIGHTS:
        raise ValueError(
            f"hidden {list(config.hidden)} makes a network of {count:,} weights, but the limit is "
            f"{MAX_WEIGHTS:,}. Use narrower layers."
        )


def _given(layers: Sequence[Layer], config: Config, examples: Examples) -> NDArray[Any]:
    """Check `initial_weights` against a config, and return them flat."""
    widths = check_layers("initial_weights", layers, config.dtype)
    wanted = (examples.inputs, *config.hidden, examples.outputs)
    if widths != wanted:
        raise ValueError(
            f"initial_weights make a network of widths {widths}, but the data and hidden make one "
            f"of {wanted}. A weight has a row per output."
        )
    if not config.bias and any(bias is not None for _, bias in layers):
        raise ValueError("initial_weights have biases, but bias is False. Leave them out.")
    return flatten([layers], widths, config.dtype)[0]


def _split(
    group: list[Any], config: Config, epochs: int, examples: Examples
) -> Iterator[list[Any]]:
    """Cut trainings that can share packs into cohorts of whole packs and bounded memory."""
    pack = packing.pack_size(config, examples.inputs, examples.outputs)
    pack_bytes = packing.pack_bytes(config, examples.inputs, examples.outputs) + pack * 16 * epochs
    size = pack * max(1, COHORT_BYTES // pack_bytes)
    for first in range(0, len(group), size):
        yield group[first : first + size]
