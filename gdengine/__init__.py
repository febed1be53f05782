"""Train many small neural networks at once, on one core's vector instructions."""

from gdengine.config import Config
from gdengine.network import Layer, Network, predict
from gdengine.result import Outcome, Result
from gdengine.state import NUMERICS_VERSION, State
from gdengine.training import train, warm_up

__all__ = [
    "NUMERICS_VERSION",
    "Config",
    "Layer",
    "Network",
    "Outcome",
    "Result",
    "State",
    "predict",
    "train",
    "warm_up",
]
