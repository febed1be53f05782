"""Training any mix of configs: checking them, and sorting them into cohorts."""

import math
import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray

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
    x: ArrayLike,
    y: ArrayLike,
    *,
    validation: tuple[ArrayLike, ArrayLike] | None = None,
    initial_weights: Sequence[Layer] | None = None,
    resume: Sequence[State | None] | None = None,
    keep_state: bool = False,
    time_limit: float | None = None,
) -> list[Result]:
    """Train a network for each config, on one core, and return the results in the same order.

    A result depends on its own config and the data alone, bit for bit on one machine. Configs that
    differ only in `epochs` are snapshots of one training. No argument is changed.

    Args:
        x: (rows, inputs).
        y: (rows, outputs), or (rows,) for one. Classes are one-hot, or one column of 0 and 1.
        validation: Held-out (x, y), for `val_loss` and `patience`.
        initial_weights: Layers that every run starts from, in place of `init` and `seed`.
        resume: For each config, a state to go on from, or None.
        keep_state: Give every result a state.
        time_limit: Seconds after which unfinished runs are paused at the end of an epoch. Each
            advances by at least one.

    Raises:
        ValueError: Before any training, naming the argument and what is wrong with it.
    """
    from gdengine.cohort import Cohort, Training  # here, as it loads LLVM

    if time_limit is not None and not time_limit >= 0:
        raise ValueError(f"time_limit is {time_limit}, but must be at least 0 seconds, or None.")
    deadline = time.monotonic() + (math.inf if time_limit is None else time_limit)
    configs = check_all(configs)
    states = [None] * len(configs) if resume is None else resume
    if len(states) != len(configs):
        raise ValueError(f"resume has {len(states)} entries, but there are {len(configs)} configs.")
    if not all(isinstance(state, State) for state in states if state is not None):
        raise ValueError("resume must hold states or None. Read saved ones with State.from_bytes.")
    dtypes = {config.dtype for config in configs}
    examples = {dtype: Examples(x, y, validation, dtype) for dtype in dtypes}

    trainings: dict[Hashable, Training] = {}
    groups: dict[Hashable, list[Training]] = defaultdict(list)
    for place, (config, state) in enumerate(zip(configs, states, strict=True)):
        if config.patience and validation is None:
            raise ValueError("patience watches val_loss, so it needs validation=(x, y).")
        if state:
            state.check(config, examples[config.dtype].sizes)
        key = (all_but_epochs(config), state)
        if (training := trainings.get(key)) is None:
            trainings[key] = training = Training(config, state, [])
            order = config.shuffle and config.batch_size != "full" and (config.order_seed,)
            groups[pack_key(config), order, state and state.epoch].append(training)
        training.runs.append((place, config))

    cohorts = []
    for group in groups.values():
        config = group[0].config
        rows = examples[config.dtype]
        rows.check(config)
        _check_size(config, rows.inputs, rows.outputs)
        initial = None if initial_weights is None else _given(initial_weights, config, rows)
        epochs = max([run.epochs for training in group for _, run in training.runs])
        cohorts += [(part, rows, initial) for part in _split(group, config, epochs, rows)]

    results: dict[int, Result] = {}
    for cohort in cohorts:
        results.update(Cohort(*cohort).train(deadline, keep_state))
    return [results[place] for place in range(len(configs))]


def warm_up(configs: Iterable[Config], inputs: int, outputs: int) -> None:
    """Compile, or load from the cache, the kernels that train and predict with these configs."""
    from gdengine.kernels import layouts
    from gdengine.kernels.workspace import Trainer

    groups: dict[Hashable, list[Config]] = defaultdict(list)
    for config in check_all(configs):
        groups[pack_key(config)].append(config)
    for config, *others in groups.values():
        _check_size(config, inputs, outputs)
        widths = (inputs, *config.hidden, outputs)
        batch = packing.batch_rows(config, rows=2**62)
        runs = len(set(map(all_but_epochs, [config, *others])))
        Trainer(layouts.choose(config, widths, batch, runs))
        predictor(widths, config.activation, config.output, config.dtype)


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
