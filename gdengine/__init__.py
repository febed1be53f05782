"""Train many small neural networks at once, on one core's vector instructions."""

from gdengine.config import Config
from gdengine.network import Layer, Network, check_layers, predict
from gdengine.result import Ending, Result
from gdengine.state import NUMERICS_VERSION, State
from gdengine.training import train, warm_up

__all__ = [
    "NUMERICS_VERSION",
    "Config",
    "Ending",
    "Layer",
    "Network",
    "Result",
    "State",
    "check_layers",
    "predict",
    "train",
    "warm_up",
]
