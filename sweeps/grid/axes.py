"""Read the `grid` section: each key is one value, a list of values or a range."""

import math
import re
from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Any

from gdbase.errors import InputError
from gdbase.wording import Key, nearest, shown
from gdengine.config import PARAMETERS, Config, Parameter
from sweeps.table.preparation import PLAIN, PREPARATION_KEYS

MAX_RUNS = 1_000_000
HYPERPARAMETERS = PARAMETERS | PREPARATION_KEYS  # the engine's, and how its inputs are made
DEFAULTS = asdict(Config()) | PLAIN._asdict()
ALIASES = {"learning_rate": "alpha"}
RANGE_KEYS = ("from", "to", "count", "step", "log")
# Runs that differ only in these are repeats of one setting: averaged, never chosen between.
SEEDS = ("seed", "shuffle_seed")


@dataclass(frozen=True)
class Choices:
    """Distinct values, in the order written."""

    values: tuple[Any, ...]

    def at(self, position: float) -> Any:
        """Map a position in 0..1 to a value, giving each an equal share."""
        return self.values[min(int(position * len(self.values)), len(self.values) - 1)]


@dataclass(frozen=True)
class Interval:
    """Every value between two bounds. Only a search that samples can use one."""

    parameter: Parameter
    low: float
    high: float
    log: bool

    @property
    def values(self) -> tuple[Any, ...]:
        """The two ends: whatever holds for both holds for all between."""
        return self.parameter.parse(self.low), self.parameter.parse(self.high)

    def at(self, position: float) -> Any:
        """Map a position in 0..1 to a value, short enough to copy into a grid file."""
        if self.parameter.kind is float:
            value = _between(self.low, self.high, position, self.log)
            scale = min(value, self.high - self.low) or 1.0
            value = round(value, 4 - math.floor(math.log10(scale)))
        else:
            value = round(_between(self.low - 0.5, self.high + 0.5, position, self.log))
        return self.parameter.parse(min(max(value, self.low), self.high))


Axis = Choices | Interval


@dataclass(frozen=True)
class Block:
    """One mapping of the `grid` section: the product of its axes."""

    key: Key
    axes: dict[str, Axis]


def read_blocks(section: Any, *, sampled: bool) -> tuple[Block, ...]:
    """Read a mapping or a list of them. If `sampled`, a bare range is an `Interval`."""
    if not isinstance(section, list):
        return (_read_block(section, ("grid",), sampled),)
    if not section:
        raise InputError("is an empty list. Give at least one mapping of axes.", key=("grid",))
    blocks, values = [], 0
    for index, item in enumerate(section):
        blocks.append(_read_block(item, ("grid", index), sampled))
        values += sum(len(axis.values) - 1 for axis in blocks[-1].axes.values())
        _refuse_past_limit(values, ("grid", index))
    return tuple(blocks)


def _read_block(mapping: Any, key: Key, sampled: bool) -> Block:
    if not isinstance(mapping, dict):
        raise InputError("must be a mapping, such as `alpha: [0.01, 0.1]`.", key=key)
    axes: dict[str, Axis] = {}
    size = 1
    for written, value in mapping.items():
        name, place = ALIASES.get(written, written), (*key, written)
        if name not in HYPERPARAMETERS:
            hint = nearest(str(written), [*HYPERPARAMETERS, *ALIASES])
            raise InputError(f"unknown key. {hint}", key=place)
        if name in axes:
            raise InputError(f"is given under both of its names. Keep only {name}.", key=place)
        parameter = HYPERPARAMETERS[name]
        if isinstance(value, dict):
            continuous = sampled and name not in SEEDS
            axes[name] = _read_range(parameter, value, place, continuous)
        else:
            axes[name] = _read_choices(parameter, value, place)
        count = len(axes[name].values)
        size = size + count if sampled else size * count
        _refuse_past_limit(size, place)
    return Block(key, axes)


def _read_choices(parameter: Parameter, value: Any, key: Key) -> Choices:
    if not isinstance(value, list) or (parameter.kind is tuple and not value):
        return Choices((_parse(parameter, value, key),))
    if not value:
        raise InputError("is an empty list. Give at least one value, or remove the key.", key=key)
    if parameter.kind is tuple and len(value) > 1 and all(isinstance(v, int) for v in value):
        raise InputError(
            f"{value} is ambiguous. Write {[value]} for one network with these layers, "
            f"or {[[width] for width in value]} for networks of one layer each.",
            key=key,
        )
    parsed = (_parse(parameter, item, (*key, index)) for index, item in enumerate(value))
    return Choices(tuple(dict.fromkeys(parsed)))


def _parse(parameter: Parameter, value: Any, key: Key) -> Any:
    if isinstance(value, str):
        value = value.strip().lower()
    try:
        return parameter.parse(None if value == "none" else value)
    except ValueError as error:
        several = isinstance(value, str) and ("," in value or " " in value)
        hint = " Decimals take a point, and lists brackets: [0.1, 0.2]." if several else ""
        if isinstance(value, str) and re.fullmatch(r"[\d.]+(e-?\d+)?", value):
            hint = " Remove the quotes."
        raise InputError(f"is {shown(value)}, but {error}.{hint}", key=key) from None


def _read_range(parameter: Parameter, spec: dict[str, Any], key: Key, continuous: bool) -> Axis:
    if parameter.kind not in (int, float, tuple):
        raise InputError(f"can't be a range. List values from: {parameter.allowed}.", key=key)
    for name in spec:
        if name not in RANGE_KEYS:
            raise InputError(f"unknown key. {nearest(str(name), RANGE_KEYS)}", key=(*key, name))
    log = spec.get("log", False)
    if not isinstance(log, bool):
        raise InputError("must be true or false.", key=(*key, "log"))
    start, end = (_bound(parameter, spec, name, key, log) for name in ("from", "to"))

    whole = parameter.kind is not float
    if "count" in spec and "step" in spec:
        raise InputError("has both count and step. Keep one.", key=key)
    if "count" in spec:
        count = _parse(Parameter("", int, low=1 + (start != end)), spec["count"], (*key, "count"))
        _refuse_past_limit(count, key)
        values = [_between(start, end, index / max(count - 1, 1), log) for index in range(count)]
    elif continuous and "step" not in spec and start != end:
        return Interval(parameter, min(start, end), max(start, end), log)
    elif log:
        raise InputError("a log range needs a count, such as `count: 8`, and no step.", key=key)
    elif "step" in spec or whole or (isinstance(start, int) and isinstance(end, int)):
        positive = Parameter("", int if whole else float, low=0, exclusive=(0,))
        values = _steps(start, end, _parse(positive, spec.get("step", 1), (*key, "step")), key)
    else:
        raise InputError(
            "needs a count or a step. Only a search that samples (random, tpe, or halving with "
            "trials) can do without.",
            key=key,
        )
    # Twelve digits drop the rounding error, so that another range through 0.3 finds its runs.
    inner = (round(value) if whole else float(f"{value:.12g}") for value in values[1:-1])
    low, high = sorted((start, end))
    numbers = dict.fromkeys([start, *(value for value in inner if low < value < high), end])
    if parameter.kind is tuple:
        return Choices(tuple((int(number),) for number in numbers))
    return Choices(tuple(map(int if whole else float, numbers)))


def _bound(parameter: Parameter, spec: dict[str, Any], name: str, key: Key, log: bool) -> float:
    if name not in spec:
        raise InputError(f"a range needs `{name}`, as in {{from: 1, to: 8}}.", key=key)
    value = spec[name]
    if not isinstance(value, int | float):
        raise InputError(f"is {shown(value)}, but must be a number.", key=(*key, name))
    if log and value <= 0:
        raise InputError(
            f"is {value}, but a log range needs bounds above 0. They are values, not exponents: "
            "write 1e-4 for ten to the minus four.",
            key=(*key, name),
        )
    _parse(parameter, value, (*key, name))
    return value


def _between(start: float, end: float, position: float, log: bool) -> float:
    if log:
        return math.exp(_between(math.log(start), math.log(end), position, False))
    return start + (end - start) * position


def _steps(start: float, end: float, step: float, key: Key) -> list[float]:
    count = math.ceil(abs(Decimal(str(end)) - Decimal(str(start))) / Decimal(str(step)))
    _refuse_past_limit(count + 1, key)
    stride = math.copysign(step, end - start)
    return [*(start + index * stride for index in range(count)), end]


def _refuse_past_limit(count: int, key: Key) -> None:
    if count > MAX_RUNS:
        raise InputError(
            f"takes the grid past the limit of {MAX_RUNS:,} runs. Use fewer values, or sample "
            "a bare range with `search: {method: random, trials: 200}`.",
            key=key,
        )
