"""Run a grid of small networks on Ray and record it in MLflow: `sweeps.run("grid.yaml")`."""

from typing import TYPE_CHECKING, Any

from gdbase.errors import InputError, ServiceError

if TYPE_CHECKING:
    from sweeps.running.driver import run

__all__ = ["InputError", "ServiceError", "run"]


def __getattr__(name: str) -> Any:
    # Workers, served models and `sweep --help` import this package too, and need no driver.
    if name == "run":
        from sweeps.running.driver import run

        return run
    raise AttributeError(f"module 'sweeps' has no attribute {name!r}")
