"""A training between two epochs: all that it needs to go on."""

import io
import json
import zipfile
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdengine.config import PARAMETERS, Config, all_but_epochs
from gdengine.kernels.records import RUN

# Raise this whenever a change to the engine changes the numbers that a run gives.
NUMERICS_VERSION = 1
FORMAT_VERSION = 1

Sizes = tuple[int, int, int, int]  # training rows, validation rows, inputs, outputs


@dataclass(frozen=True, slots=True, eq=False)
class State:
    """Pass it to `train` as `resume`. Only `epoch` and the conversions are public."""

    config: Config
    sizes: Sizes
    record: NDArray[Any] = field(repr=False)  # one RUN
    curve: NDArray[np.float64] = field(repr=False)  # (epoch + 1, 2)
    parameters: NDArray[Any] = field(repr=False)  # (slots, weights): current, kept, moments

    @property
    def epoch(self) -> int:
        """The number of epochs behind it."""
        return len(self.curve) - 1

    def check(self, config: Config, sizes: Sizes) -> None:
        """Raise ValueError unless `config` can continue this training on data of these sizes."""
        if all_but_epochs(self.config) != all_but_epochs(config):
            before, after = (replace(c, shuffle_seed=c.order_seed) for c in (self.config, config))
            for name, parameter in PARAMETERS.items():
                was, now = getattr(before, name), getattr(after, name)
                if name != "epochs" and was != now and parameter.applies(config):
                    raise ValueError(
                        f"The state was trained with {name} {was!r}, not {now!r}. "
                        "Only epochs may change; pass initial_weights to start a new training."
                    )
        if config.epochs < self.epoch:
            raise ValueError(
                f"The state is at epoch {self.epoch}, past the {config.epochs} that are asked for."
            )
        if sizes != self.sizes:
            raise ValueError(
                "The state was trained on other data: its training rows, validation rows, inputs "
                f"and outputs are {self.sizes}, not {sizes}."
            )

    def to_bytes(self) -> bytes:
        """Return the state as an .npz file, which holds no pickle."""
        header = {
            "format": FORMAT_VERSION,
            "numerics": NUMERICS_VERSION,
            "config": asdict(self.config),
            "sizes": self.sizes,
        }
        file = io.BytesIO()
        arrays = {"record": self.record, "curve": self.curve, "parameters": self.parameters}
        np.savez(file, allow_pickle=False, header=json.dumps(header), **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> State:
        """Read what `to_bytes` wrote. Raise ValueError if it is damaged or of another version."""
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as file:
                header = json.loads(file["header"].item())
                versions = header["format"], header["numerics"]
                if versions == (FORMAT_VERSION, NUMERICS_VERSION):
                    config, sizes = Config(**header["config"]).checked(), tuple(header["sizes"])
                    record = file["record"].astype(RUN, casting="no")
                    return cls(config, sizes, record, file["curve"], file["parameters"])
        except (EOFError, KeyError, OSError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise ValueError("These bytes are not a saved state, or are damaged.") from error
        raise ValueError(
            f"The state has format and numerics versions {versions}, but this engine has "
            f"{FORMAT_VERSION, NUMERICS_VERSION}. Use the release that wrote it, or train anew."
        )
