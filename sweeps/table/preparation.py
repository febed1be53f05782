"""The grid keys that choose how numbers become a network's inputs."""

from typing import NamedTuple

from gdengine.config import Parameter


class Preparation(NamedTuple):
    scaling: str = "standard"
    bins: int = 0


PLAIN = Preparation()

PREPARATION_KEYS = {
    "scaling": Parameter(
        "Scale numbers by mean and deviation, or by median and quartiles with a soft limit at 3.",
        words=("standard", "robust"),
    ),
    "bins": Parameter(
        "Also give each number as ramps between this many quantiles; 0 for none.",
        int,
        low=0,
        high=256,
    ),
}
