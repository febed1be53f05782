"""Every hyperparameter, declared once.

Validation, the grid file's JSON Schema, run keys, MLflow params and the reference page are all
derived from the fields of `Config`.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from numbers import Real
from operator import attrgetter
from typing import Any

MAX_EPOCHS = 10_000_000
MAX_LAYERS = 1_000
MAX_WEIGHTS = 100_000_000  # in one network
MAX_SEED = 2**32 - 1


@dataclass(frozen=True)
class Parameter:
    """The values that one field of `Config` accepts, and when it has an effect."""

    help: str
    kind: type | None = None  # int, float, bool or tuple (of widths); None for words alone
    low: float = -math.inf
    high: float = math.inf
    exclusive: tuple[float, ...] = ()  # the bounds that are not themselves allowed
    words: tuple[str | None, ...] = ()
    applies: Callable[[Config], bool] = lambda config: True
    per_run: bool = False  # runs that differ in it can share a pack

    def parse(self, value: Any) -> Any:
        """Return `value` in its one canonical form, or raise ValueError saying what is allowed."""
        if value is None or isinstance(value, str):
            if value in self.words:
                return value
        elif self.kind is bool:
            if isinstance(value, bool):
                return value
        elif self.kind is tuple:
            widths = value if isinstance(value, list | tuple) else [value]
            if len(widths) <= MAX_LAYERS and all(self._admits(width) for width in widths):
                return tuple(int(width) for width in widths)
        elif self.kind is not None and self._admits(value):
            return self.kind(value) + 0  # adding zero turns -0.0 into 0.0
        raise ValueError(f"must be {self.allowed}")

    def are_canonical(self, values: tuple[Any, ...]) -> bool:
        """Say if `parse` would accept all the values and leave them as they are."""
        types = set(map(type, values))
        if types <= {str, type(None)}:
            return set(values) <= set(self.words)
        if self.kind in (int, float) and types == {self.kind}:
            # Between allowed extremes, only NaN could be refused.
            values = (*{min(values), max(values)}, *(value for value in values if value != value))
        try:
            # Told apart by identity, as True == 1 and a list has no hash.
            for value in {id(value): value for value in values}.values():
                if repr(self.parse(value)) != repr(value):
                    return False
        except ValueError:
            return False
        return True

    def _admits(self, value: Any) -> bool:
        if not isinstance(value, (int, float, Real)) or isinstance(value, bool):
            return False
        number = value if isinstance(value, int) else float(value)
        return (
            max(self.low, -1e300) <= number <= min(self.high, 1e300)
            and number not in self.exclusive
            and (self.kind is float or number % 1 == 0)
        )

    @property
    def allowed(self) -> str:
        """The accepted values, in words."""
        bounds = [
            f"{strict if bound in self.exclusive else loose} {bound:,}"
            for bound, strict, loose in [
                (self.low, "above", "at least"),
                (self.high, "below", "at most"),
            ]
            if math.isfinite(bound)
        ]
        kinds: dict[type | None, list[str]] = {
            None: [],
            bool: ["true", "false"],
            int: [f"a whole number {' and '.join(bounds)}"],
            float: [f"a number {' and '.join(bounds)}"],
            tuple: [f"a list of up to {MAX_LAYERS:,} whole numbers, each {' and '.join(bounds)}"],
        }
        *others, last = kinds[self.kind] + [word or "none" for word in self.words]
        return f"{', '.join(others)} or {last}" if others else last


def _declare(default: Any, *args: Any, **kwargs: Any) -> Any:
    return field(default=default, metadata={"parameter": Parameter(*args, **kwargs)})


_per_run = partial(_declare, per_run=True)


def default_loss(output: str, classes: bool = False) -> str:
    """Return cross-entropy for probabilities of classes, which a softmax always gives, else mse."""
    return "cross_entropy" if output == "softmax" or (classes and output == "sigmoid") else "mse"


@dataclass(frozen=True, slots=True, kw_only=True)
class Config:
    """The hyperparameters of one run. `train` checks them with `checked`."""

    alpha: float = _per_run(0.01, "Learning rate.", float, low=0, exclusive=(0,))
    epochs: int = _per_run(100, "Passes over the training rows.", int, low=0, high=MAX_EPOCHS)
    seed: int = _per_run(
        0,
        "Draws the initial weights.",
        int,
        low=0,
        high=MAX_SEED,
        applies=lambda config: config.init != "zeros",
    )
    hidden: tuple[int, ...] = _declare(
        (), "Widths of the hidden layers.", tuple, low=1, high=1_000_000
    )
    activation: str = _declare(
        "sigmoid",
        "Units of the hidden layers.",
        words=("linear", "sigmoid", "tanh", "relu"),
        applies=lambda config: bool(config.hidden),
    )
    output: str = _declare(
        "linear", "Units of the output layer.", words=("linear", "sigmoid", "softmax")
    )
    loss: str | None = _declare(
        None,
        "What descent minimises, as a mean over rows.",
        words=("mse", "half_sse", "cross_entropy"),
    )
    batch_size: int | str = _declare(
        32, "Rows per step; 1 is online descent.", int, low=1, high=2**31 - 1, words=("full",)
    )
    shuffle: bool = _declare(
        True,
        "Draw a new row order for each epoch.",
        bool,
        applies=lambda config: config.batch_size != "full",
    )
    shuffle_seed: int | None = _per_run(
        None,
        "Draws the row orders. Follows `seed` unless it is given.",
        int,
        low=0,
        high=MAX_SEED,
        words=(None,),
        applies=lambda config: config.shuffle and config.batch_size != "full",
    )
    optimizer: str = _declare(
        "sgd", "The update rule, as PyTorch defines it.", words=("sgd", "momentum", "adam")
    )
    momentum: float = _per_run(
        0.9,
        "Share of the last step that the momentum optimizer keeps.",
        float,
        low=0,
        high=1,
        exclusive=(1,),
        applies=lambda config: config.optimizer == "momentum",
    )
    weight_decay: float = _per_run(0.0, "L2 penalty on the weights and biases.", float, low=0)
    decay: float = _per_run(
        1.0, "Multiplies alpha after each epoch.", float, low=0, high=1, exclusive=(0,)
    )
    scale_rate: float = _declare(
        0.0, "Learn a scale for each input, at this many times alpha; 0 for none.", float, low=0
    )
    init: str = _per_run(
        "xavier", "How initial weights are drawn.", words=("xavier", "he", "zeros", "gaussian")
    )
    bias: bool = _declare(True, "Give each unit a bias.", bool)
    class_weight: str | None = _declare(
        None, "Weigh rows so that each class counts equally.", words=("balanced", None)
    )
    tolerance: float | None = _per_run(
        None, "Stop at the first epoch whose loss is at most this.", float, low=0, words=(None,)
    )
    patience: int | None = _per_run(
        None,
        "Stop after this many epochs with no better val_loss, and keep the best weights.",
        int,
        low=1,
        high=MAX_EPOCHS,
        words=(None,),
    )
    dtype: str = _declare("float32", "Precision of the arithmetic.", words=("float32", "float64"))

    def __post_init__(self) -> None:
        if self.loss is None:
            object.__setattr__(self, "loss", default_loss(self.output))

    @property
    def order_seed(self) -> int:
        """The seed of the row orders."""
        return self.seed if self.shuffle_seed is None else self.shuffle_seed

    def checked(self) -> Config:
        """Return an equal config with canonical values, or raise ValueError naming the field."""
        values = {}
        for name, parameter in PARAMETERS.items():
            value = getattr(self, name)
            try:
                values[name] = parameter.parse(value)
            except ValueError as error:
                raise ValueError(f"{name} is {value!r}, but {error}.") from None
        self._check_loss()
        return replace(self, **values)

    def _check_loss(self) -> None:
        if self.loss == "cross_entropy" and self.output == "linear":
            raise ValueError(
                "loss cross_entropy needs probabilities, which a linear output doesn't give. "
                "Use output sigmoid or softmax, or loss mse."
            )


PARAMETERS: dict[str, Parameter] = {f.name: f.metadata["parameter"] for f in fields(Config)}
# What the snapshots of one training have in common.
all_but_epochs = attrgetter(*(name for name in PARAMETERS if name != "epochs"))
# What the runs of one pack have in common.
pack_key = attrgetter(*(name for name, parameter in PARAMETERS.items() if not parameter.per_run))


def check_all(configs: Iterable[Config]) -> list[Config]:
    """Return `checked` of each config. A grid repeats few values, so each is parsed only once."""
    if isinstance(configs, Config):
        raise ValueError("configs is one Config, but must be a list of them: write [config].")
    configs = list(configs)
    if not all(isinstance(config, Config) for config in configs):
        raise ValueError("configs must all be gdengine.Config objects.")
    columns = zip(*map(attrgetter(*PARAMETERS), configs), strict=True)
    if configs and not all(map(Parameter.are_canonical, PARAMETERS.values(), columns, strict=True)):
        return [config.checked() for config in configs]
    for config in configs:
        config._check_loss()
    return configs
